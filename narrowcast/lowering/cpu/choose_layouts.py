"""The `choose-layouts` pass."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.cpu.products import MIN_COLUMNS
from narrowcast.lowering.factors import Factor, column_axis, factors_of
from narrowcast.lowering.fuse_nests import ORDERED, fuse_views, only_moves
from narrowcast.lowering.indices import Index, constant_of, indices_of, volume
from narrowcast.lowering.nests import (
    combiners,
    functions,
    inline,
    maker_of,
    nest,
    outer_ops,
    read,
    reduction,
    replace,
)
from narrowcast.lowering.shapes import Shapes, Window
from narrowcast.lowering.tensors import cast, empty, insert

# A convolution of fewer channels reads them where they lie.
_MIN_CHANNELS = 16

_T = TypeVar("_T")

_Order = Sequence[int]
"""For each axis of the stored tensor, the axis of the original that it is."""


@dataclass(frozen=True)
class ChooseLayoutsPass(ModulePass):
    """Store a convolution's result with its channels last, and what is computed from it likewise.

    The register tiles want the axis along which constant weights vary in their lanes. Elementwise
    ops, reductions, paddings and concatenations then follow the layout of what they read, so a
    network is transposed only where a result or a reshape needs it.
    """

    name = "choose-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            layouts = _Layouts()
            for inner in list(outer_ops(function)):
                layouts.visit(inner)
            if layouts.moved:
                fuse_views(function)


def _in_order(items: Sequence[_T], order: _Order) -> list[_T]:
    return [items[axis] for axis in order]


def _restored(items: Sequence[_T], order: _Order) -> list[_T]:
    return [items[order.index(axis)] for axis in range(len(order))]


def _with_last(axis: int, rank: int) -> _Order:
    return [*(other for other in range(rank) if other != axis), axis]


def _read_instead(op: machine.ReadOp, stored: SSAValue, order: _Order) -> None:
    op.operands = [stored, *_in_order(op.indices, order), *([op.mask] if op.mask else [])]


@dataclass(frozen=True)
class _Lanes:
    """The choice for one nest."""

    axis: int
    """The one to put last."""
    factors: Mapping[Operation, Factor]
    """The factor that an op helps to compute, if weights have decided the axis."""
    is_light: bool
    """Whether the nest does too little to repay a copy of a tensor."""


class _Layouts:
    def __init__(self) -> None:
        self.shapes = Shapes()
        self.moved: set[SSAValue] = set()
        """The tensors that are stored in an order of our choice."""
        self.stored: dict[SSAValue, tuple[SSAValue, _Order]] = {}
        """For the stand-in of each, which has the original order: that tensor and its order."""

    def visit(self, op: Operation) -> None:
        if isinstance(op, tensor.InsertSliceOp):
            self._insert(op)
        elif isinstance(op, tensor.CastOp) and op.source in self.stored:
            self._stand_in(op.dest, *self.stored[op.source])
        elif isinstance(op, machine.NestOp):
            lanes = self._choose_lanes(op)
            if lanes and not lanes.is_light:
                self._line_up_reads(op, lanes)
            self._reductions(op)
            if lanes:
                self._nest(op, lanes.axis)
        elif isinstance(op, machine.LoopsOp):
            self._reductions(op)

    def _consecutive_axis(self, op: machine.LoopsOp) -> int | None:
        """The axis along which most reads of moved tensors are consecutive."""
        votes = Counter(
            axis
            for inner in op.walk()
            if isinstance(inner, machine.ReadOp) and inner.source in self.moved
            for axis, index in enumerate(op.point)
            if Index.of(inner.indices[-1]).slope(index) == 1
        )
        return max(votes, key=votes.__getitem__, default=None)

    def _reductions(self, op: machine.LoopsOp) -> None:
        for inner in list(op.walk(region_first=True)):
            if isinstance(inner, machine.ReduceOp):
                self._reduce(inner)

    def _reduce(self, op: machine.ReduceOp) -> None:
        axis = self._consecutive_axis(op)
        if axis is None and constant_of(op.sizes[-1]) == 1:
            axis = column_axis(op)
        if axis is None or axis == len(op.sizes) - 1 or not combiners(op):
            return
        builder, order = Builder.before(op), _with_last(axis, len(op.sizes))

        def body(point: Sequence[Expr], carried: Sequence[Expr]) -> list[SSAValue]:
            return inline(builder, op.block, [*_restored(point, order), *carried])

        replace(op, reduction(builder, _in_order(op.sizes, order), op.initial, body))

    def _choose_lanes(self, op: machine.NestOp) -> _Lanes | None:
        pairs = [
            pair for x in op.block.ops if isinstance(x, machine.ReduceOp) for pair in factors_of(x)
        ]
        if (axis := _weights_axis(op, pairs)) is not None:
            factors = {x: factor for pair in pairs for factor in pair for x in factor.ops}
            lanes = _Lanes(axis, factors, is_light=len(pairs[0][0].terms) == 1)
        elif (axis := self._consecutive_axis(op)) is not None:
            lanes = _Lanes(axis, {}, is_light=only_moves(op))
        else:
            return None
        # A result that is needed in its own order would have to be moved back at once.
        return None if lanes.is_light and not any(map(_may_move, op.outputs)) else lanes

    def _line_up_reads(self, op: machine.NestOp, lanes: _Lanes) -> None:
        for inner in [x for x in op.walk() if isinstance(x, machine.ReadOp)]:
            if (factor := lanes.factors.get(inner)) is None:
                self._line_up(inner, op, op.point[lanes.axis])
            elif not factor.is_constant:
                channel, count = max(factor.terms.items(), key=lambda x: Index.of(x[1]).estimate)
                if Index.of(count).estimate >= _MIN_CHANNELS:
                    self._line_up(inner, op, channel)

    def _line_up(self, op: machine.ReadOp, user: machine.NestOp, index: SSAValue) -> None:
        """Read from a copy in which `index` steps to the next element. That beats gathering."""
        indices, sizes = indices_of(op.indices), self.shapes.of(op.source)
        axes = [axis for axis, each in enumerate(indices) if index in each.variables]
        if (
            len(axes) != 1
            or indices[axes[0]] != Index.of(index)
            or volume(sizes[axes[0] + 1 :]) == 1
        ):
            return
        around = [x for x in ancestors(op) if isinstance(x, machine.LoopsOp)]
        reads = volume(size for loops in around for size in loops.sizes).estimate
        counters = {counter for loops in around for counter in loops.point}
        if volume(sizes).estimate > reads or any(x.variables - counters for x in indices):
            return  # It reads only a part.
        order = _with_last(axes[0], len(sizes))
        copy = self._reordered(Builder.before(user), op.source, order)
        maker_of(copy).attributes[ORDERED] = UnitAttr()
        _read_instead(op, copy, order)
        self.moved.add(copy)

    def _nest(self, op: machine.NestOp, axis: int) -> None:
        if axis == len(op.sizes) - 1:
            return
        builder, order = Builder.before(op), _with_last(axis, len(op.sizes))
        results = nest(
            builder,
            _in_order(op.sizes, order),
            lambda *point: inline(builder, op.block, _restored(point, order)),
        )
        if not only_moves(op):
            maker_of(results[0]).attributes[ORDERED] = UnitAttr()
        for old, new in zip(op.outputs, results):
            self._stand_in(old, new, order)

    def _insert(self, op: tensor.InsertSliceOp) -> None:
        window = Window.of(op)
        if len(window.kept) != len(window.sizes) or any(step != 1 for step in window.strides):
            return
        if op.dest in self.stored:
            order = self.stored[op.dest][1]
        elif op.source in self.stored and isinstance(op.dest.owner, tensor.EmptyOp):
            order = self.stored[op.source][1]
        else:
            return
        builder = Builder.before(op)
        part, whole = (self._reordered(builder, value, order) for value in (op.source, op.dest))
        offsets, sizes = _in_order(window.offsets, order), _in_order(window.sizes, order)
        self._stand_in(op.result, insert(builder, part, whole, offsets, sizes), order)

    def _reordered(self, builder: Builder, value: SSAValue, order: _Order) -> SSAValue:
        if value in self.stored and self.stored[value][1] == order:
            return self.stored[value][0]
        sizes = _in_order(self.shapes.of(value), order)
        if isinstance(value.owner, tensor.EmptyOp):
            return empty(builder, get_element_type_or_self(value.type), sizes)
        return nest(builder, sizes, lambda *at: [read(builder, value, _restored(at, order))])[0]

    def _stand_in(self, old: SSAValue, new: SSAValue, order: _Order) -> None:
        """Point the reads of `old` to `new`, and its other uses to a transposition of that."""
        for user in [use.operation for use in old.uses]:
            if isinstance(user, machine.ReadOp):
                _read_instead(user, new, order)
        builder = Builder.before(maker_of(old))
        sizes = _restored(self.shapes.of(new), order)
        (view,) = nest(builder, sizes, lambda *at: [read(builder, new, _in_order(at, order))])
        old.replace_all_uses_with(stand_in := cast(builder, view, old.type))
        self.moved.add(new)
        self.stored[stand_in] = new, order


def _may_move(value: SSAValue) -> bool:
    """Whether some use takes the tensor in any order."""
    for use in value.uses:
        match user := use.operation:
            case machine.ReadOp():
                return True
            case tensor.CastOp() if _may_move(user.dest):
                return True
            case tensor.InsertSliceOp() if _is_being_built(user.dest):
                return True
            case _:
                pass
    return False


def _is_being_built(value: SSAValue) -> bool:
    while isinstance(op := value.owner, tensor.InsertSliceOp):
        value = op.dest
    return isinstance(op, tensor.EmptyOp | machine.NestOp)


def _weights_axis(op: machine.NestOp, pairs: Sequence[tuple[Factor, Factor]]) -> int | None:
    """The last axis along which only a constant factor of each product varies."""
    for axis in reversed(range(len(op.sizes)) if pairs else ()):
        varying = [[x for x in pair if op.point[axis] in x.axes] for pair in pairs]
        if Index.of(op.sizes[axis]).estimate >= MIN_COLUMNS and all(
            len(factors) == 1 and factors[0].is_constant for factors in varying
        ):
            return axis
    return None
