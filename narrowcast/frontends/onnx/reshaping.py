"""Any change of shape as a `tensor.collapse_shape` and a `tensor.expand_shape`.

The axes at either end that keep their sizes are left alone. Those between are collapsed into one,
which is then expanded; either step is left out where it would do nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue

from narrowcast.errors import Error
from narrowcast.frontends.onnx.node import Emitter, Value, shape_text
from narrowcast.frontends.onnx.protos import check_rank

INFERRED = -1
_MAX_ELEMENTS = 2**59


@dataclass(frozen=True)
class SizeOf:
    """The size of one of the source's dynamic axes."""

    axis: int


Size: TypeAlias = int | SizeOf


def sizes_of(value: Value) -> list[Size]:
    return [SizeOf(axis) if n == DYNAMIC_INDEX else n for axis, n in enumerate(value.shape)]


def reshaped(emitter: Emitter, source: Value, new: Sequence[Size]) -> Value:
    """`source` with the sizes `new`, of which one may be `INFERRED`."""
    check_rank(len(new))
    old = sizes_of(source)
    sizes = _resolve(emitter, source, new)
    shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
    if source.array is not None:
        return Value(array=source.array.reshape(shape))
    if old == sizes:
        return source
    value = emitter.operand(source)

    def cast(shape: Sequence[int]) -> SSAValue:
        type = TensorType(source.element, shape)
        return value if value.type == type else emitter.emit(tensor.CastOp(value, type))

    def collapse(groups: Sequence[Sequence[int]], shape: Sequence[int]) -> SSAValue:
        return emitter.emit(
            tensor.CollapseShapeOp.build(
                operands=[value],
                result_types=[TensorType(source.element, shape)],
                properties={"reassociation": _reassociation(groups)},
            )
        )

    def expand(groups: Sequence[Sequence[int]]) -> SSAValue:
        dynamic = [
            emitter.size(source, size.axis) if isinstance(size, SizeOf) else size
            for size in sizes
            if not isinstance(size, int)
        ]
        type = TensorType(source.element, shape)
        return emitter.emit(
            tensor.ExpandShapeOp(value, dynamic, _reassociation(groups), shape, type)
        )

    if not new:
        value = cast([1] * len(old))
        return Value(collapse([], []))
    if not old:
        return Value(expand([]))
    front, back = _unchanged_ends(old, sizes)
    if len(old) - front - back > 1:
        value = collapse(_groups(len(old), front, back), _merged(source.shape, front, back))
    value = cast(_merged(shape, front, back))
    if len(new) - front - back > 1:
        value = expand(_groups(len(new), front, back))
    return Value(value)


def _resolve(emitter: Emitter, source: Value, new: Sequence[Size]) -> list[Size | SSAValue]:
    """Work out the inferred size and check the element count: now if possible, else in the call."""
    asked = [DYNAMIC_INDEX if isinstance(size, SizeOf) else size for size in new]
    misfit = f"{shape_text(source.shape)} cannot be reshaped to {shape_text(asked)}"
    have = math.prod(size for size in source.shape if size != DYNAMIC_INDEX)
    need = math.prod(size for size in new if isinstance(size, int) and size != INFERRED)
    largest = math.prod(size for size in new if isinstance(size, int) and size > 0)
    infers = INFERRED in new
    if max(have, largest) > _MAX_ELEMENTS or (infers and need == 0):
        raise Error(misfit)
    spent = [size for size in sizes_of(source) if isinstance(size, SizeOf) and size not in new]
    if not spent:
        if have % need if infers else have != need:
            raise Error(misfit)
        return [have // need if size == INFERRED else size for size in new]

    common = math.gcd(have, need) or 1
    have, need = have // common, need // common
    count, *factors = [emitter.size(source, size.axis) for size in spent]
    for factor in factors if have == 1 else [*factors, emitter.index(have)]:
        count = emitter.emit(arith.MuliOp(count, factor))
    if not infers:
        emitter.require_equal(count, need, misfit)
    elif need != 1:
        divisor = emitter.index(need)
        emitter.require_equal(emitter.emit(arith.RemUIOp(count, divisor)), 0, misfit)
        count = emitter.emit(arith.DivUIOp(count, divisor))
    return [count if size == INFERRED else size for size in new]


def _unchanged_ends(old: Sequence[Size], new: Sequence[Size | SSAValue]) -> tuple[int, int]:
    """How many axes to leave alone at the front and at the back; some remain between."""
    most = min(len(old), len(new)) - 1
    front = back = 0
    # Beside a size of 0 the other sizes need not multiply to the same number.
    while front < most and old[front] == new[front] != 0:
        front += 1
    while front + back < most and old[-1 - back] == new[-1 - back] != 0:
        back += 1
    return front, back


def _groups(rank: int, front: int, back: int) -> list[list[int]]:
    alone = [[axis] for axis in range(rank)]
    return [*alone[:front], list(range(front, rank - back)), *alone[rank - back :]]


def _merged(shape: Sequence[int], front: int, back: int) -> list[int]:
    groups = [[shape[axis] for axis in group] for group in _groups(len(shape), front, back)]
    return [DYNAMIC_INDEX if DYNAMIC_INDEX in group else math.prod(group) for group in groups]


def _reassociation(groups: Sequence[Sequence[int]]) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    return ArrayAttr(ArrayAttr[IntegerAttr](IntegerAttr(a, i64) for a in group) for group in groups)
