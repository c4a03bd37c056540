"""Builds `tensor` ops and `linalg.generic` in index notation.

    b.map("nj", lambda: [x["nj"] * scale["n"]])

A letter names a loop and a digit is a constant index; in a list, an index may also be a sum such
as "2*x+k". Each tensor that a body reads becomes an input of the generic, and gives its loops their
sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import Any, TypeAlias

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    TensorType,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from narrowcast.dialects.arrays import Array, constant_op
from narrowcast.dialects.builder import Builder, Expr, tensor_of
from narrowcast.dialects.shapes import stated, type_of
from narrowcast.dialects.upstream import Mixed, collapse_op, insert_slice_op, reassociation
from narrowcast.lowering.tensors import cast

Extent: TypeAlias = int | Expr
"""A size or a position: a Python number if it is static."""

Index: TypeAlias = Sequence[str]
Groups: TypeAlias = Sequence[Sequence[int]]
Body: TypeAlias = Callable[..., Sequence[Expr]]


@dataclass(frozen=True)
class Span:
    """A run of positions along one axis."""

    start: Extent
    size: Extent
    step: Extent = 1


Window: TypeAlias = Mapping[int, Extent | Span]
"""Part of a tensor, by axis. A single position drops its axis; an axis left out is taken whole."""


@dataclass(frozen=True)
class Tensor:
    """A tensor value and its sizes, so that no `tensor.dim` is needed to find them again."""

    builder: TensorBuilder
    value: SSAValue
    shape: tuple[Extent, ...]

    @property
    def element(self) -> Attribute:
        return type_of(self.value).element_type

    def __getitem__(self, index: Index) -> Expr:
        """An element, inside the body of a generic."""
        return self.builder.read(self, index)

    def holding(self, value: SSAValue | Expr) -> Tensor:
        """Another value of this shape."""
        return Tensor(self.builder, self.builder.value(value), self.shape)

    def named(self, name: str) -> Tensor:
        self.value.name_hint = name
        return self

    def parts(self, window: Window) -> list[Extent | Span]:
        """What the window takes of each axis."""
        return [window.get(axis, Span(0, size)) for axis, size in enumerate(self.shape)]

    def shape_of(self, window: Window) -> list[Extent]:
        return [part.size for part in self.parts(window) if isinstance(part, Span)]

    def slice(self, window: Window) -> Tensor:
        shape = self.shape_of(window)
        op = tensor.ExtractSliceOp(self.value, *self._lists(window), _type(self.element, shape))
        return self.builder.tensor(op, shape)

    def with_slice(self, window: Window, part: Tensor) -> Tensor:
        op = insert_slice_op(part.value, self.value, *self._lists(window))
        return self.builder.tensor(op, self.shape)

    def collapse(self, axes: int) -> Tensor:
        """Merge the first few axes into one."""
        if 0 in self.shape[:axes]:  # Upstream cannot bufferize the collapse of ?x0.
            return self.builder.empty([0, *self.shape[axes:]], self.element)
        shape = [reduce(lambda a, b: a * b, self.shape[:axes]), *self.shape[axes:]]
        joined = self.builder.joined(self.value, _groups(0, axes, len(self.shape)))
        return Tensor(self.builder, joined, tuple(shape))

    def expand(self, axis: int, sizes: Sequence[int]) -> Tensor:
        """Split an axis of static size."""
        shape = [*self.shape[:axis], *sizes, *self.shape[axis + 1 :]]
        groups: Groups = _groups(axis, len(sizes), len(shape)) if self.shape else []
        return self.builder.split(self.value, groups, shape)

    def _lists(self, window: Window) -> tuple[Mixed, Mixed, Mixed]:
        """The offsets, sizes and strides."""
        spans = [part if isinstance(part, Span) else Span(part, 1) for part in self.parts(window)]
        # Upstream refuses every static offset into an axis of static size 0.
        offsets = [
            self.builder.value(span.start) if size == 0 else _mixed(span.start)
            for span, size in zip(spans, self.shape)
        ]
        sizes = [_mixed(span.size) for span in spans]
        steps = [_mixed(span.step) for span in spans]
        return offsets, sizes, steps


Access: TypeAlias = tuple[Tensor, Index]


@dataclass
class _Generic:
    """A generic whose body is built, and whose outputs are still to be given."""

    block: Block
    inputs: list[Access] = field(default_factory=list[Access])
    yielded: Sequence[Expr] = ()

    def shape(self, loops: Index) -> list[Extent]:
        sizes = {loop: size for t, index in self.inputs for loop, size in zip(index, t.shape)}
        return [sizes[loop] for loop in loops]


class TensorBuilder(Builder):
    _generic: _Generic

    @contextmanager
    def contracting(self) -> Generator[None]:
        """Let products and sums fuse for a while."""
        outside, self.flags = self.flags, arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])
        try:
            yield
        finally:
            self.flags = outside

    def tensor(self, op: Any, shape: Sequence[Extent]) -> Tensor:
        """Insert an op whose result has this shape."""
        return Tensor(self, self.emit(op).value, tuple(shape))

    def table(self, array: Array) -> Tensor:
        return self.tensor(constant_op(array), array.shape)

    def vector(self, sizes: Sequence[Extent]) -> Tensor:
        """Sizes as a tensor of i64."""
        numbers = [self.expr(size).convert(arith.IndexCastOp, i64).value for size in sizes]
        op = tensor.FromElementsOp(*numbers, result_type=TensorType(i64, [len(sizes)]))
        return self.tensor(op, [len(sizes)])

    def empty(self, shape: Sequence[Extent], element: Attribute) -> Tensor:
        return self.tensor(tensor.EmptyOp(_dynamic(shape), _type(element, shape)), shape)

    def full(self, shape: Sequence[Extent], number: float | Expr, element: Attribute) -> Tensor:
        scalar = self.value(number, element)
        return self.tensor(linalg.FillOp([scalar], [self.empty(shape, element).value]), shape)

    def dim(self, value: SSAValue, axis: int) -> Expr:
        return self.emit(tensor.DimOp(value, self.value(axis)))

    def element_at(self, source: Tensor, point: Sequence[Extent]) -> Expr:
        return self.emit(tensor.ExtractOp(source.value, self.values(point), source.element))

    def scalar(self, source: Tensor) -> Expr:
        """The element of a tensor of rank 0."""
        return self.element_at(source, ())

    def cast(self, value: SSAValue, type: Any) -> SSAValue:
        return cast(self, value, type)

    def shaped(self, value: SSAValue, shape: Sequence[Extent]) -> Tensor:
        """A value whose sizes are known to be these."""
        type = _type(type_of(value).element_type, shape)
        return Tensor(self, self.cast(value, type), tuple(shape))

    def joined(self, value: SSAValue, groups: Groups) -> SSAValue:
        """Merge each group of axes into one."""
        return self.emit(collapse_op(value, groups, _joined_type(type_of(value), groups))).value

    def split(self, value: SSAValue, groups: Groups, shape: Sequence[Extent]) -> Tensor:
        """Split each axis into a group of the axes of `shape`."""
        type = _type(type_of(value).element_type, shape)
        if not groups:  # Stock xDSL's verifier refuses an `expand_shape` of rank 0.
            return self.full(shape, self.scalar(self.shaped(value, ())), type.element_type)
        if any(len(_dynamic([shape[axis] for axis in group])) > 1 for group in groups):
            # Upstream cannot lower the split of one axis into several of dynamic size.
            operands = [value, self.vector(shape).value]
            return self.tensor(
                tensor.ReshapeOp.build(operands=operands, result_types=[type]), shape
            )
        source = self.cast(value, _joined_type(type, groups))
        lists = reassociation(groups)
        op = tensor.ExpandShapeOp(source, _dynamic(shape), lists, type.get_shape(), type)
        return self.tensor(op, shape)

    def carry(
        self, stop: Extent, step: Extent, body: Callable[..., Sequence[Tensor]], *initial: Tensor
    ) -> list[Tensor]:
        """A loop from 0 whose body is `body(index, *tensors)`."""

        def on_values(index: Expr, *carried: Expr) -> list[SSAValue]:
            return [t.value for t in body(index, *map(Tensor.holding, initial, carried))]

        results = self.loop(0, stop, step, on_values, [t.value for t in initial])
        return list(map(Tensor.holding, initial, results))

    def read(self, source: Tensor, index: Index) -> Expr:
        generic = self._generic
        for (earlier, at), argument in zip(generic.inputs, generic.block.args):
            if earlier is source and at == index:
                return Expr(self, argument)
        argument = generic.block.insert_arg(source.element, len(generic.inputs))
        generic.inputs.append((source, index))
        return Expr(self, argument)

    def map(self, loops: Index, body: Body) -> list[Tensor]:
        """New tensors, indexed by `loops`, of what `body()` returns."""
        generic = self._build((), body)
        outputs = [(self.empty(generic.shape(loops), x.type), loops) for x in generic.yielded]
        for output, _ in outputs:
            generic.block.insert_arg(output.element, len(generic.block.args))
        return self._finish(generic, loops, outputs)

    def reduce(
        self, kept: Index, reduced: Index, element: Attribute, initial: Sequence[float], body: Body
    ) -> list[Tensor]:
        """New tensors, indexed by `kept`, where `body(*totals)` adds one term to each total."""
        generic = self._build([element] * len(initial), body)
        outputs = [(self.full(generic.shape(kept), number, element), kept) for number in initial]
        return self._finish(generic, [*kept, *reduced], outputs)

    def update(self, loops: Index, outputs: Sequence[Access], body: Body) -> list[Tensor]:
        """Overwrite each element of the outputs with `body(*old_elements)`."""
        return self._finish(self._build([t.element for t, _ in outputs], body), loops, outputs)

    def _build(self, old: Sequence[Attribute], body: Body) -> _Generic:
        generic = self._generic = _Generic(Block(arg_types=old))
        with self.inside(generic.block):
            generic.yielded = body(*[Expr(self, argument) for argument in generic.block.args])
            self.insert(linalg.YieldOp(*self.values(generic.yielded)))
        del self._generic
        return generic

    def _finish(self, generic: _Generic, loops: Index, outputs: Sequence[Access]) -> list[Tensor]:
        parallel, reduction = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
        op = linalg.GenericOp(
            [t.value for t, _ in generic.inputs],
            [t.value for t, _ in outputs],
            Region(generic.block),
            [_indexing_map(loops, index) for _, index in [*generic.inputs, *outputs]],
            [parallel if loop in outputs[0][1] else reduction for loop in loops],
            [t.value.type for t, _ in outputs],
        )
        return [t.holding(result) for (t, _), result in zip(outputs, self.insert(op).results)]


def loops_over(source: Tensor) -> Index:
    """A loop name for each axis."""
    return loop_names(len(source.shape))


def loop_names(rank: int) -> list[str]:
    return [f"d{axis}" for axis in range(rank)]


def _indexing_map(loops: Index, index: Index) -> AffineMapAttr:
    def term(text: str) -> AffineExpr:
        factor, _, name = text.rpartition("*")
        if name.isdigit():
            return AffineExpr.constant(int(name))
        loop = AffineExpr.dimension(loops.index(name))
        return loop if factor in ("", "1") else loop * int(factor)

    results = tuple(reduce(AffineExpr.__add__, map(term, x.split("+"))) for x in index)
    return AffineMapAttr(AffineMap(len(loops), 0, results))


def _type(element: Attribute, shape: Sequence[Extent]) -> TensorType[Attribute]:
    return tensor_of(element, *stated(shape))


def _dynamic(shape: Sequence[Extent]) -> list[SSAValue]:
    return [size.value for size in shape if isinstance(size, Expr)]


def _mixed(extent: Extent) -> int | SSAValue:
    return extent if isinstance(extent, int) else extent.value


def _groups(first: int, count: int, rank: int) -> Groups:
    """Join `count` of `rank` axes and leave the others alone."""
    before, after = range(first), range(first + count, rank)
    return [*([k] for k in before), range(first, first + count), *([k] for k in after)]


def _joined_type(type: TensorType[Attribute], groups: Groups) -> TensorType[Attribute]:
    shape = type.get_shape()
    parts = [[shape[axis] for axis in group] for group in groups]
    sizes = [DYNAMIC_INDEX if DYNAMIC_INDEX in part else prod(part) for part in parts]
    return TensorType(type.element_type, sizes)
