"""Casts as elementwise generics, which fuse with their neighbours."""

from typing import Any, cast

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, f32, f64
from xdsl.ir import Attribute, SSAValue

from narrowcast.dialects import amp
from narrowcast.dialects.arrays import dtype_of
from narrowcast.dialects.builder import Expr
from narrowcast.dialects.shapes import shape_of, type_of
from narrowcast.lowering.to_linalg.tensors import Tensor, TensorBuilder, loops_over


def convert_float(x: Expr, dtype: Attribute) -> Expr:
    """A float as another, rounded once, or as a saturated integer, which comes out signless."""
    if x.type == dtype:
        return x
    if x.type not in (f32, f64):
        return convert_float(x.convert(arith.ExtFOp, f32), dtype)
    if isinstance(dtype, IntegerType):
        return _saturate(x, dtype_of(cast(Any, dtype)))
    return x.convert(arith.ExtFOp if dtype == f64 else arith.TruncFOp, dtype)


def _saturate(x: Expr, dtype: np.dtype[Any]) -> Expr:
    """`arith` leaves the result open for a NaN or a number out of range, so none may reach it."""
    limits, real = np.iinfo(dtype), dtype_of(x.type).type
    end = real(limits.max + 1)
    last = float(np.nextafter(end, real(0)))
    bounded = x.compare("ord", x).select(x, 0.0).max(limits.min).min(last)
    kind = arith.FPToSIOp if dtype.kind == "i" else arith.FPToUIOp
    whole = bounded.convert(kind, IntegerType(limits.bits))
    return whole if int(last) == limits.max else (x >= float(end)).select(limits.max, whole)


def _converted(b: TensorBuilder, input: SSAValue, dtype: Attribute) -> Tensor:
    sizes = enumerate(shape_of(input))
    shape = [b.dim(input, axis) if size == DYNAMIC_INDEX else size for axis, size in sizes]
    source = b.shaped(input, shape)
    loops = loops_over(source)
    return b.map(loops, lambda: [convert_float(source[loops], dtype)])[0]


def lower_casts(b: TensorBuilder, op: amp.CastOp | amp.MulticastOp) -> list[Tensor | SSAValue]:
    def lower(input: SSAValue, result: SSAValue) -> Tensor | SSAValue:
        old, new = type_of(input).element_type, type_of(result).element_type
        if old == new or not result.uses:
            return input
        # The result's type is signless by now, and the property is not.
        return _converted(b, input, op.dtype if isinstance(op, amp.CastOp) else new)

    return list(map(lower, op.operands, op.results))
