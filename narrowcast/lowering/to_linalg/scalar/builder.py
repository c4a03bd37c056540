"""Follows sizes from op to op, so that those known to agree need no check and no gather."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsolatedFromAbove

from narrowcast.dialects import quant
from narrowcast.dialects.arrays import Array, constant_array
from narrowcast.dialects.builder import INDEX, Expr, after_definition
from narrowcast.dialects.scalar.base import letter_of
from narrowcast.dialects.scalar.sizes import padded
from narrowcast.dialects.shapes import shape_of, stated
from narrowcast.dialects.upstream import merge
from narrowcast.errors import OperationError
from narrowcast.lowering.indices import INDEX_ARITHMETIC, constant_of
from narrowcast.lowering.to_linalg.scalar.extents import (
    Condition,
    choose,
    either,
    equal,
    identical,
    settled,
)
from narrowcast.lowering.to_linalg.scalar.facts import (
    ANY_INDEX,
    ANY_SIZE,
    Bounds,
    Facts,
    is_index_arithmetic,
)
from narrowcast.lowering.to_linalg.scalar.numbers import Rule, width_of
from narrowcast.lowering.to_linalg.tensors import (
    Extent,
    Index,
    Span,
    Tensor,
    TensorBuilder,
    Window,
    loop_names,
)

_Axis = tuple[SSAValue, int]

_ADOPTED = (arith.ConstantOp, *INDEX_ARITHMETIC, arith.DivUIOp, arith.MinSIOp, arith.MaxSIOp)
_MAX_DEPTH = 48
"""Arithmetic that is deeper than this stays opaque, which keeps it within Python's stack."""


class ScalarBuilder(TensorBuilder):
    """Lowers one op after another, in the order of the text. Integers keep their signedness."""

    def __init__(self, first: Operation) -> None:
        super().__init__(InsertPoint.before(first))
        self.op = first
        self.lowered: dict[SSAValue, Tensor] = {}
        self.contents: dict[SSAValue, Array] = {}
        """The elements, each a size or a condition, of the tensors that `sizes.py` follows."""
        self.arithmetic: list[Operation] = []
        """The index arithmetic, much of which ends up unused."""
        self._facts: dict[Block | None, Facts] = {}
        self._sizes: dict[_Axis, Extent] = {}
        self._joined: dict[SSAValue, frozenset[SSAValue]] = {}

    def move_to(self, op: Operation) -> None:
        self.op, self.point, self.location = op, InsertPoint.before(op), op.location

    @property
    def facts(self) -> Facts:
        return self._facts_in(self.op.parent)

    def _facts_in(self, block: Block | None) -> Facts:
        if block not in self._facts:
            owner = block.parent_op() if block else None
            is_open = owner is not None and not owner.has_trait(IsolatedFromAbove)
            self._facts[block] = (
                self._facts_in(owner.parent).nested() if owner and is_open else Facts()
            )
        return self._facts[block]

    def emit(self, op: Operation) -> Expr:
        """Index arithmetic is folded and shared, except in the regions that are being built."""
        if self.point.block is not self.op.parent or not is_index_arithmetic(op):
            return super().emit(op)
        if (known := self.facts.recall(op)) is not None:
            op.drop_all_references()
            return self.expr(known, op.results[0].type)
        self.facts.record(op)
        self.arithmetic.append(op)
        return super().emit(op)

    def bounds(self, number: Extent) -> Bounds:
        return (
            Bounds(number, number) if isinstance(number, int) else self.facts.bounds(number.value)
        )

    def know_size(self, size: Extent, least: int = 0) -> None:
        if isinstance(size, Expr):
            self.facts.narrow(size.value, Bounds(least, ANY_SIZE.high))

    def check(self, condition: Condition, cause: str) -> None:
        """A check that static sizes fail is an error at once; any other waits for the run."""
        if condition is False:
            raise OperationError(self.op, f"{self.op.name}: {cause}")
        if isinstance(condition, Expr) and not self.bounds(condition).low:
            self.require(condition, f"{self.op.name}: {cause}")
            self.facts.assume(condition.value)

    def agreed(self, sizes: Sequence[Extent], cause: str) -> Extent:
        """One of several sizes that must be equal; a static one if there is any."""
        size = min(sizes, key=lambda each: isinstance(each, Expr))
        for other in sizes:
            self.check(equal(other, size), cause)
        return size

    def operand(self, value: SSAValue) -> Tensor:
        if value in self.lowered:
            return self.lowered[value]
        if isinstance(op := value.owner, tensor.EmptyOp):
            shape = [self.adopted(size) for size in merge(shape_of(value), op.dynamic_sizes)]
            for size in shape:
                self.check(size >= 0, "a size is negative")
            return self.shaped(value, shape)
        return self.shaped(value, [self._size((value, k)) for k in range(len(shape_of(value)))])

    def adopted(self, number: SSAValue | int, depth: int = _MAX_DEPTH) -> Extent:
        """An index that the program computes itself, in terms of the sizes that are followed."""
        if isinstance(number, int):
            return number
        if number in self.facts.values:
            return settled(self.expr(self.facts.values[number]))
        op, new = number.owner, self.expr(number)
        if axis := _measured(number):
            return self._size(axis)
        if depth and isinstance(op, _ADOPTED) and number.type == INDEX:
            operands = [self.value(self.adopted(x, depth - 1)) for x in op.operands]
            new = self.emit(op.clone(dict(zip(op.operands, operands))))
        self.facts.values[number] = new.value
        return settled(new)

    def known_elements(self, value: SSAValue) -> Array | None:
        """The contents of a tensor of sizes, which the program may have put together itself."""
        if value in self.contents or not isinstance(op := value.owner, tensor.FromElementsOp):
            return self.contents.get(value)
        casts = [x.owner for x in op.elements if isinstance(x.owner, arith.IndexCastOp)]
        if len(casts) < len(op.elements) or set(op.operand_types) != {i64}:
            return None
        return np.array([self.adopted(x.input) for x in casts], object).reshape(shape_of(value))

    def _size(self, axis: _Axis) -> Extent:
        chain = [axis]
        while (size := self._known_size(chain[-1])) is None:
            if (source := _same_size(*chain[-1])) is None:
                size = self._measure(*chain[-1])
                break
            chain.append(source)
        self._sizes.update(dict.fromkeys(chain, size))
        return size

    def _known_size(self, axis: _Axis) -> Extent | None:
        value, position = axis
        if value in self.lowered:
            return self.lowered[value].shape[position]
        size = shape_of(value)[position]
        return self._sizes.get(axis) if size == DYNAMIC_INDEX else size

    def _measure(self, value: SSAValue, axis: int) -> Expr:
        """The `tensor.dim` follows the definition, so that it serves every use."""
        point = after_definition(value)
        return self.expr(TensorBuilder(point, self.location).dim(value, axis))

    def integers(self, value: SSAValue, length: int | None = None) -> Sequence[Extent]:
        """The elements of a constant or of a short tensor, which may have to be of some length."""
        source = self.operand(value)
        if length is not None:
            self.check(equal(source.shape[0], length), f"{length} numbers are needed")
        if (sizes := self.known_elements(value)) is not None:
            return sizes.ravel().tolist()
        if (array := constant_array(value)) is not None:
            return [min(number, ANY_INDEX.high) for number in array.ravel().tolist()]
        shape = stated(source.shape) if length is None else (length,)
        self.check(DYNAMIC_INDEX not in shape, "the length of the target must be static")
        return [as_index(self.element_at(source, point)) for point in np.ndindex(shape)]

    def position(self, loop: int) -> Expr:
        """How far a loop of the generic that is being built has come."""
        return self.emit(linalg.IndexOp(loop))

    def part(self, source: Tensor, window: Window) -> Tensor:
        """A slice, which may be empty or the whole."""
        shape = source.shape_of(window)
        if 0 in shape or 0 in source.shape:
            return self.empty(shape, source.element)
        is_whole = all(
            isinstance(part, Span) and part.step == 1 and identical(part.size, size)
            for part, size in zip(source.parts(window), source.shape)
        )
        return source if is_whole else source.slice(window)

    def common_shape(self, tensors: Sequence[Tensor]) -> list[Extent]:
        """What the tensors broadcast to."""
        return self.broadcast([t.shape for t in tensors])

    def broadcast(self, shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
        rank = max(map(len, shapes))
        return [reduce(self._join, sizes) for sizes in zip(*(padded(x, rank) for x in shapes))]

    def _join(self, a: Extent, b: Extent) -> Extent:
        if self.covers(a, b):
            return a
        if self.covers(b, a):
            return b
        if isinstance(b, int):
            a, b = b, a
        is_one = equal(a, 1)
        self.check(either(is_one, self.stretches(b, a)), "the shapes do not broadcast")
        size = choose(is_one, lambda: b, lambda: a)
        if isinstance(size, Expr) and not identical(size, a) and not identical(size, b):
            self._joined[size.value] = self._parts(a) | self._parts(b)
        return size

    def _parts(self, size: Extent) -> frozenset[SSAValue]:
        """The dynamic sizes of which this one is the broadcast."""
        assert isinstance(size, Expr)
        return self._joined.get(size.value, frozenset([size.value]))

    def covers(self, whole: Extent, size: Extent) -> bool:
        """Whether `size` is known to be 1 or `whole`."""
        if isinstance(size, int) or isinstance(whole, int):
            return size in (1, whole)
        return self._parts(size) <= self._parts(whole)

    def stretches(self, size: Extent, to: Extent) -> Condition:
        return self.covers(to, size) or either(equal(size, to), equal(size, 1))

    def generate(
        self,
        shape: Sequence[Extent],
        element: Attribute,
        inputs: Sequence[Tensor],
        body: Rule | Callable[[], Expr],
    ) -> Tensor:
        """`body(*elements)` at each point. The inputs are known to broadcast to `shape`."""
        loops = loop_names(len(shape))
        distinct = {t.value: t for t in inputs}
        reads = {value: self.stretched(t, shape) for value, t in distinct.items()}
        output = self.empty(shape, element)

        def point(_: Expr) -> list[Expr]:
            return [body(*(self.read(*reads[t.value]) for t in inputs))]

        return self.update(loops, [(output, loops)], point)[0]

    def stretched(self, source: Tensor, shape: Sequence[Extent]) -> tuple[Tensor, Index]:
        """How a generic over `shape` reads a tensor."""
        extra = len(shape) - len(source.shape)
        wanted = [1 if size == 1 else to for size, to in zip(source.shape, shape[extra:])]
        doubtful = [
            to != 1 and not self.covers(size, to) and self.bounds(size).low <= 1
            for size, to in zip(source.shape, wanted)
        ]
        if any(doubtful):
            source = self._gathered(source, wanted, doubtful)
        loops = loop_names(len(shape))[extra:]
        index = ["0" if size == 1 != to else k for k, size, to in zip(loops, wanted, shape[extra:])]
        return self.shaped(source.value, wanted), index

    def _gathered(self, source: Tensor, shape: Sequence[Extent], doubtful: list[bool]) -> Tensor:
        """No indexing map can say that an axis is read at 0 if its size turns out to be 1."""
        steps = [
            choose(equal(size, to), lambda: 1, lambda: 0) if is_doubtful else None
            for size, to, is_doubtful in zip(source.shape, shape, doubtful)
        ]

        def element() -> Expr:
            point = [self.position(axis) for axis in range(len(shape))]
            return self.element_at(
                source, [k if s is None else k * s for k, s in zip(point, steps)]
            )

        return self.generate(shape, source.element, [], element)


def as_index(number: Expr) -> Expr:
    if letter_of(number.type) == "u":
        wide = number if width_of(number) == 64 else number.convert(arith.ExtUIOp, i64)
        number = wide.apply(arith.MinUIOp, ANY_INDEX.high)
    return number.convert(arith.IndexCastOp, INDEX)


def _same_size(value: SSAValue, axis: int) -> _Axis | None:
    """An axis of an earlier tensor that this one equals, by the meaning of another dialect's op."""
    if not isinstance(value, OpResult):
        return None
    op = value.op
    if isinstance(op, tensor.EmptyOp):
        return _measured(op.dynamic_sizes[shape_of(value)[:axis].count(DYNAMIC_INDEX)])
    if isinstance(op, linalg.GenericOp):
        return op.outputs[value.index], axis
    if isinstance(op, quant.QuantizeAsymOp) and (value is op.quantized or op.leading_axes):
        return op.input, axis
    if op.dialect_name() == "amp":
        return op.operands[value.index], axis
    if op.dialect_name() in ("arith", "math") or isinstance(op, tensor.CastOp):
        return op.operands[-1], axis
    return None


def _measured(size: SSAValue) -> _Axis | None:
    if isinstance(op := size.owner, tensor.DimOp):
        axis = constant_of(op.index)
        if axis is not None and 0 <= axis < len(shape_of(op.source)):
            return op.source, axis
    return None
