"""Rearranging the lanes of vectors."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerType,
    VectorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import dtype_of
from narrowcast.dialects.builder import INDEX, Builder, Expr, lanes_of, with_lanes

CACHE_LINE_BYTES = 64
_PREFETCH_AHEAD_BYTES = 2048


def bits_in(type: Attribute) -> int:
    """The room that a scalar or a vector takes in memory."""
    return 8 * dtype_of(get_element_type_or_self(type)).itemsize * (lanes_of(type) or 1)


def reinterpret(source: Expr, element: Attribute) -> Expr:
    type = with_lanes(element, bits_in(source.type) // bits_in(element))
    return source.builder.emit(vector.BitcastOp(source.value, type))


def shuffle(source: Expr, lanes: Sequence[int], second: Expr | None = None) -> Expr:
    """Pick lanes. Those of `second` are numbered on from those of `source`."""
    mask, type = DenseArrayBase.from_list(i64, lanes), VectorType(source.element_type, [len(lanes)])
    op = vector.ShuffleOp(source.value, (second or source).value, mask, result_type=type)
    return source.builder.emit(op)


def interleave(even: Expr, odd: Expr) -> list[Expr]:
    """Two vectors that take their lanes from the given ones in turn."""
    count = lanes_of(even.type) or 1
    order = [lane // 2 + lane % 2 * count for lane in range(2 * count)]
    return [shuffle(even, order[:count], odd), shuffle(even, order[count:], odd)]


def first_lane(source: Expr) -> Expr:
    return source.builder.emit(vector.ExtractOp(source.value, [0], source.element_type))


def any_lane(mask: Expr) -> Expr:
    """Whether a condition holds anywhere, be it a vector or a scalar."""
    if (lanes := lanes_of(mask.type)) is None:
        return mask
    bits = mask.builder.emit(vector.BitcastOp(mask.value, with_lanes(IntegerType(lanes), 1)))
    return first_lane(bits).compare("ne", 0)


def lane_numbers(builder: Builder, lanes: int, element: Attribute = INDEX) -> Expr:
    numbers = BytesAttr(np.arange(lanes, dtype=dtype_of(element)).tobytes())
    type = cast(Any, with_lanes(element, lanes))
    return builder.emit(arith.ConstantOp(DenseIntOrFPElementsAttr(type, numbers)))


def prefetch_after(builder: Builder, buffer: SSAValue, offset: Expr, count: int) -> None:
    """Ask for the elements that a loop, which now reads `count` at `offset`, will need later."""
    size = bits_in(buffer.type) // 8
    for start in range(0, count * size, CACHE_LINE_BYTES):
        ahead = offset + (start + _PREFETCH_AHEAD_BYTES) // size
        builder.insert(machine.PrefetchOp(buffer, ahead.value))


def leading_lanes(count: Expr, lanes: int) -> Expr:
    """A mask of the first `count` lanes."""
    narrow = count.min(lanes).convert(arith.IndexCastOp, i32)
    return lane_numbers(count.builder, lanes, i32) < narrow.splat(lanes)
