"""The `expand-halves` pass."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32, f64, i16, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects.arrays import HALVES
from narrowcast.dialects.builder import Builder, Expr, kind_of, lanes_of, with_lanes
from narrowcast.lowering.nests import functions, replace

_ONLY_MOVE_BITS = ("arith.constant", "arith.bitcast", "arith.select")
_SIGN_BIT = -0x8000


@dataclass(frozen=True)
class ExpandHalvesPass(ModulePass):
    """Compute on f16 and bf16 in f32, rounding after each op, and convert with integer arithmetic.

    Conversions round to nearest even, with subnormals. LLVM would leave some to a library that may
    be missing, and others to an instruction that flushes subnormals. With `native-f16`, the target
    converts between f16 and f32 by itself.
    """

    name = "expand-halves"
    native_f16: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for inner in list(function.walk()):
                kind = kind_of(inner)
                if kind.startswith(("arith.", "math.")) and kind not in _ONLY_MOVE_BITS:
                    types = (*inner.operand_types, *inner.result_types)
                    if any(get_element_type_or_self(type) in HALVES for type in types):
                        replace(inner, [self._expand(inner, kind.partition(".")[2])])

    def _expand(self, op: Operation, kind: str) -> Expr:
        builder, wanted = Builder.before(op), get_element_type_or_self(op.results[0].type)
        first, *_ = operands = [builder.expr(value) for value in op.operands]
        if kind in ("negf", "absf"):
            bits = _bits(first, i16)
            return _bits(bits ^ _SIGN_BIT if kind == "negf" else bits & ~_SIGN_BIT, wanted)
        if kind in ("sitofp", "uitofp"):
            return self._narrow(_from_integer(first, signed=kind == "sitofp"), wanted)
        operands = [self._widen(x) if x.element_type in HALVES else x for x in operands]
        # f32 has enough digits that rounding twice does no harm, except in an fma.
        if kind == "fma" or (kind, wanted) == ("extf", f64):
            operands = [x.convert(arith.ExtFOp, f64) for x in operands]
        if kind in ("extf", "truncf"):
            result = operands[0]
        else:
            wide = operands[0].element_type if wanted in HALVES else wanted
            result = builder.emit(
                op.create(
                    operands=builder.values(operands),
                    result_types=[with_lanes(wide, lanes_of(first.type))],
                    properties=op.properties,
                    attributes=op.attributes,
                )
            )
        return self._narrow(result, wanted) if wanted in HALVES else result

    def _widen(self, x: Expr) -> Expr:
        if x.element_type == f16 and self.native_f16:
            return x.convert(arith.ExtFOp, f32)
        bits = _bits(x, i16).convert(arith.ExtUIOp, i32)
        return _bits(bits << 16, f32) if x.element_type == bf16 else _f16_to_f32(bits)

    def _narrow(self, x: Expr, half: Attribute) -> Expr:
        if x.element_type == f64:
            x = _round_to_odd(x)
        if half == f16 and self.native_f16:
            return x.convert(arith.TruncFOp, f16)
        bits = _f32_to_bf16(x) if half == bf16 else _f32_to_f16(x)
        return _bits(bits.convert(arith.TruncIOp, i16), half)


def _bits(x: Expr, element: Attribute) -> Expr:
    return x.convert(arith.BitcastOp, element)


def _drop_bits(bits: Expr, count: int) -> Expr:
    """Shift right, rounding to nearest even. A carry moves on into the exponent, as it should."""
    biased = bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)
    return biased.apply(arith.ShRUIOp, count)


def _f32_to_bf16(x: Expr) -> Expr:
    bits = _bits(x, i32)
    quiet = bits.apply(arith.ShRUIOp, 16) | 0x40
    return x.compare("uno", x).select(quiet, _drop_bits(bits, 16))


def _f32_to_f16(x: Expr) -> Expr:
    bits = _bits(x, i32)
    magnitude = bits & 0x7FFFFFFF
    normal = _drop_bits(magnitude - ((127 - 15) << 23), 13).min(0x7C00)
    # The last place of 0.5 is the least subnormal f16, so the addition does the rounding.
    subnormal = _bits(_bits(magnitude, f32) + 0.5, i32) & 0x7FF
    finite = (magnitude < ((127 - 14) << 23)).select(subnormal, normal)
    return (magnitude > 0x7F800000).select(0x7E00, finite) | ((bits >> 16) & 0x8000)


def _f16_to_f32(bits: Expr) -> Expr:
    magnitude = bits & 0x7FFF
    rebias = (magnitude >= 0x7C00).select(bits.like((255 - 31) << 23), (127 - 15) << 23)
    subnormal = _bits(magnitude.convert(arith.SIToFPOp, f32) * 2.0**-24, i32)
    unsigned = (magnitude < 0x400).select(subnormal, (magnitude << 13) + rebias)
    return _bits(unsigned | ((bits & 0x8000) << 16), f32)


def _round_to_odd(x: Expr) -> Expr:
    """An f64 as an f32 whose last bit tells if it is inexact, so that it can be rounded again."""
    nearest = x.convert(arith.TruncFOp, f32)
    back, bits = nearest.convert(arith.ExtFOp, f64), _bits(nearest, i32)
    toward_zero = (back.apply(math.AbsFOp) > x.apply(math.AbsFOp)).select(bits - 1, bits)
    return _bits(back.compare("one", x).select(toward_zero | 1, bits), f32)


def _from_integer(x: Expr, *, signed: bool) -> Expr:
    """An integer as a float that rounds to a half just as the integer itself does."""
    if x.element_type == i64:
        is_long = (x + (1 << 53) if signed else x).compare("uge", 1 << (53 + signed))
        x = is_long.select((x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF, x)
    wide = f64 if x.element_type in (i32, i64) else f32
    return x.convert(arith.SIToFPOp if signed else arith.UIToFPOp, wide)
