"""The sizes of tensors as polynomials, and the run-time checks that make them trustworthy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from xdsl.dialects import cf, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, TensorType, UnitAttr, i64
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr, after_definition, tensor_of
from narrowcast.dialects.shapes import shape_of
from narrowcast.dialects.upstream import (
    LoopNestOp,
    SliceOp,
    axis_groups,
    kept_axes,
    merge,
)
from narrowcast.errors import place_of
from narrowcast.lowering.indices import Index, IndexLike, constant_of, indices_of, volume

Sizes = tuple[Index, ...]

_RESIZED = "machine.resized"
_CANONICAL = "machine.size"


def is_tensor(value: SSAValue) -> bool:
    return type(value.type) is TensorType


def tensor_type(element: Attribute, sizes: Sequence[IndexLike]) -> TensorType[Any]:
    known = [size.constant for size in indices_of(sizes)]
    return tensor_of(element, *[DYNAMIC_INDEX if n is None or n < 0 else n for n in known])


@dataclass(frozen=True)
class Window:
    """The part of a tensor that a slice op selects, with one entry per axis of that tensor."""

    offsets: Sizes
    sizes: Sizes
    strides: Sizes
    kept: Sequence[int]

    @classmethod
    def of(cls, op: SliceOp) -> "Window":
        return cls(
            indices_of(merge(op.static_offsets.get_values(), op.offsets)),
            indices_of(merge(op.static_sizes.get_values(), op.sizes)),
            indices_of(merge(op.static_strides.get_values(), op.strides)),
            kept_axes(op),
        )

    @property
    def kept_sizes(self) -> Sizes:
        return tuple(self.sizes[axis] for axis in self.kept)

    def locate(self, indices: Sequence[IndexLike]) -> Sizes:
        """Where an element of the slice lies in the whole tensor."""
        moves = dict(zip(self.kept, indices))
        return tuple(
            offset + stride * moves.get(axis, 0)
            for axis, (offset, stride) in enumerate(zip(self.offsets, self.strides))
        )


class Shapes:
    """Derives sizes from the ops that made a tensor, down to `tensor.dim` of arguments."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, Sizes] = {}
        self._has_checks = cache(_has_checks)  # Each of a branch's results asks.

    def of(self, value: SSAValue) -> Sizes:
        # Chains of updates can be far longer than Python's stack is deep.
        chain = [value]
        while chain[-1] not in self._known and (source := _shaped_like(chain[-1])):
            chain.append(source)
        for link in reversed(chain):
            if link not in self._known:
                self._known[link] = tuple(
                    derived if stated == DYNAMIC_INDEX else Index.of(stated)
                    for stated, derived in zip(shape_of(link), self.derive(link))
                )
        return self._known[value]

    def derive(self, value: SSAValue) -> Sizes:
        """The sizes that the operands imply, whatever the type claims."""
        match op := value.owner:
            case machine.NestOp() | machine.HostOp():
                return indices_of(op.sizes)
            case scf.IfOp() if alternatives := self.nests_behind(value):
                return self.of(alternatives[0])
            case tensor.EmptyOp():
                return indices_of(merge(shape_of(value), op.operands))
            case tensor.ExtractSliceOp():
                return Window.of(op).kept_sizes
            case tensor.ExpandShapeOp():
                static = op.static_output_shape.get_values()
                return indices_of(merge(static, op.dynamic_output_shape))
            case tensor.CollapseShapeOp():
                return collapse(self.of(op.src), axis_groups(op))
            case _ if source := _shaped_like(value):
                return self.of(source)
            case _:
                return tuple(
                    Index.of(_dimension(value, axis) if size == DYNAMIC_INDEX else size)
                    for axis, size in enumerate(shape_of(value))
                )

    def nests_behind(self, value: SSAValue) -> list[OpResult]:
        """For a branch's result, what each way makes for it alone, if all are nests of one box.

        No way has a check of its own, which the sizes might rely on.
        """
        found: list[OpResult] = []
        pending = [value]
        while pending:
            if not isinstance(made := pending.pop(), OpResult):
                return []
            if isinstance(made.op, machine.NestOp):
                found.append(made)
                continue
            if not isinstance(made.op, scf.IfOp):
                return []
            for block in (region.block for region in made.op.regions):
                assert block.last_op is not None
                pending.append(yielded := block.last_op.operands[made.index])
                is_own = yielded.has_one_use() and yielded.owner.parent is block
                if not is_own or self._has_checks(block):
                    return []
        return found if len({tuple(x.op.operands) for x in found}) == 1 else []


def _has_checks(block: Block) -> bool:
    return any(type(op) is cf.AssertOp for op in block.ops)


def collapse(sizes: Sizes, groups: Sequence[Sequence[int]]) -> Sizes:
    return tuple(volume(sizes[axis] for axis in group) for group in groups)


def keeps_shape(loop: scf.ForOp, position: int) -> bool:
    resized = loop.attributes.get(_RESIZED)
    return not isinstance(resized, DenseArrayBase) or position not in resized.get_values()


def mark_resized(loop: scf.ForOp) -> None:
    """Note which carried tensors may change shape. Inner loops must have been marked before."""
    block = loop.body.block
    assert block.last_op is not None
    resized = [
        position
        for position, (argument, value) in enumerate(zip(block.args[1:], block.last_op.operands))
        if is_tensor(value)
        and DYNAMIC_INDEX in shape_of(value)
        and not _is_update_of(value, argument)
    ]
    if resized:
        loop.attributes[_RESIZED] = DenseArrayBase.from_list(i64, resized)


def _is_update_of(value: SSAValue, original: SSAValue) -> bool:
    pending: list[SSAValue | None] = [value]
    seen: set[SSAValue | None] = {original}
    while pending:
        if (link := pending.pop()) not in seen:
            if not isinstance(link, OpResult):
                return False
            seen.add(link)
            pending += _updated_by(link)
    return True


def _updated_by(value: OpResult) -> list[SSAValue | None]:
    """On each path, the tensor whose shape it keeps."""
    op, position = value.op, value.index
    if isinstance(op, scf.IfOp):
        ends = [region.block.last_op for region in op.regions]
        return [end and end.operands[position] for end in ends]
    if isinstance(op, LoopNestOp):
        return [op.operands[position - len(op.results)]]
    if op.dialect_name() in ("arith", "math"):
        return [next(filter(is_tensor, op.operands), None)]
    return [None if isinstance(op, tensor.CollapseShapeOp) else _shaped_like(value)]


def _shaped_like(value: SSAValue) -> SSAValue | None:
    """The tensor whose sizes decide those of `value`."""
    match op := value.owner:
        case tensor.InsertSliceOp() | tensor.InsertOp():
            return op.dest
        case tensor.CastOp() | tensor.CollapseShapeOp():
            return op.operands[0]
        case scf.ForOp() if isinstance(value, OpResult) and keeps_shape(op, value.index):
            return op.iter_args[value.index]
        case Block() if isinstance(loop := op.parent_op(), scf.ForOp):
            assert isinstance(value, BlockArgument)
            return loop.iter_args[value.index - 1] if keeps_shape(loop, value.index - 1) else None
        case _:
            return None


def forget_sizes(values: Sequence[SSAValue]) -> None:
    """Before they are replaced, since their `tensor.dim` will not follow the new definitions."""
    for use in (use for value in values for use in value.uses):
        use.operation.attributes.pop(_CANONICAL, None)


def _dimension(value: SSAValue, axis: int) -> SSAValue:
    """The one `tensor.dim` that stands for this size. It directly follows the definition."""
    for use in value.uses:
        op = use.operation
        if (
            isinstance(op, tensor.DimOp)
            and _CANONICAL in op.attributes
            and constant_of(op.index) == axis
        ):
            return op.result
    builder = Builder(after_definition(value))
    return builder.emit(tensor.DimOp(value, builder.value(axis), {_CANONICAL: UnitAttr()})).value


def are_in_order(*indices: IndexLike) -> bool:
    """Whether these are constants, of which none is greater than the next."""
    numbers = [index.constant for index in indices_of(indices)]
    return all(a is not None and b is not None and a <= b for a, b in pairwise(numbers))


@dataclass(frozen=True)
class Checks:
    """Emits the conditions that `op` needs, except those that are known to hold."""

    builder: Builder
    op: Operation

    def require(self, condition: Expr, cause: str) -> None:
        self.builder.require(condition, f"{place_of(self.op)}: {self.op.name}: {cause}")

    def same(self, first: Sequence[Index], second: Sequence[Index], cause: str) -> None:
        for a, b in zip(first, second, strict=True):
            if a != b:
                self.require(a.emit(self.builder).compare("eq", b.emit(self.builder)), cause)

    def not_negative(self, sizes: Sequence[Index]) -> None:
        for size in sizes:
            if size.constant is None or size.constant < 0:
                self.require(size.emit(self.builder) >= 0, "a size is negative")

    def within(self, index: Index, size: Index) -> Expr:
        """Whether `0 <= index < size`."""
        return index.emit(self.builder).compare("ult", size.emit(self.builder))

    def window(self, window: Window, whole: Sizes) -> None:
        for axis, extent in enumerate(whole):
            first, size, stride = window.offsets[axis], window.sizes[axis], window.strides[axis]
            if (first, size, stride) == (0, extent, 1) or (
                stride == 1 and are_in_order(0, first, first + size, extent)
            ):
                continue
            # Compared so that no sum can overflow; a stride then has at most `extent` steps.
            fits = self.within(first, extent + 1) & self.within(
                size, extent + 1 - (first if stride == 1 else 0)
            )
            if stride != 1:
                count = size.emit(self.builder)
                ends = self.within(first, extent) & self.within(first + (size - 1) * stride, extent)
                short = self.within(stride + extent, extent * 2) | (count < 2)
                # With a stride of 0 the elements would coincide, and an update would change all.
                moves = stride.emit(self.builder).compare("ne", 0)
                fits &= ends & short & moves | (count < 1)
            self.require(fits, f"the slice is out of bounds on axis {axis}")
