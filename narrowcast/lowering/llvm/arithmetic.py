"""The LLVM instructions for `arith` and `math` ops, on scalars and vectors alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute

from narrowcast.lowering.llvm.types import BOOL, INT, call, element_of, shaped_like, uniform

_INSTRUCTIONS = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "andi": "and_", "ori": "or_", "xori": "xor"},
    **{"shli": "shl", "shrui": "lshr", "shrsi": "ashr", "select": "select"},
    **{"addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv", "negf": "fneg"},
}
_CASTS = {
    **{"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"},
    **{"sitofp": "sitofp", "uitofp": "uitofp", "bitcast": "bitcast"},
}
_DIVISIONS = {"divsi": "sdiv", "divui": "udiv", "remsi": "srem", "remui": "urem"}
_SAME_NAME = (
    "acos asin atan atan2 ceil copysign cos cosh ctpop exp exp2 floor fma log log10 log2 "
    "round roundeven sin sinh sqrt tan tanh trunc"
)
_INTRINSICS = {
    **{"minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax"},
    **{"minimumf": "minimum", "maximumf": "maximum", "minnumf": "minnum", "maxnumf": "maxnum"},
    **{"absf": "fabs", "powf": "pow"},
    **{name: name for name in _SAME_NAME.split()},
}
# These take a flag that would make the result for one input poison.
_FLAGGED_INTRINSICS = {"absi": "abs", "ctlz": "ctlz", "cttz": "cttz"}
_C_LIBRARY = ("acosh", "asinh", "atanh", "cbrt", "erf", "expm1", "log1p")


def arithmetic(
    builder: ir.IRBuilder,
    name: str,
    operands: Sequence[Any],
    type: Any,
    properties: Mapping[str, Attribute],
) -> Any | None:
    """The result of the op called `name`, without its dialect; None if there is no such op."""
    if name in _INSTRUCTIONS:
        if name.startswith("sh"):  # A shift by the width or more would be poison.
            operands = [
                operands[0],
                builder.and_(operands[1], uniform(type, element_of(type).width - 1)),
            ]
        return getattr(builder, _INSTRUCTIONS[name])(*operands)
    if name == "extf" and isinstance(element_of(operands[0].type), ir.IntType):
        return builder.fpext(builder.bitcast(operands[0], shaped_like(type, ir.HalfType())), type)
    if name == "truncf" and isinstance(element_of(type), ir.IntType):
        return builder.bitcast(builder.fptrunc(operands[0], shaped_like(type, ir.HalfType())), type)
    if name in _CASTS:
        return getattr(builder, _CASTS[name])(operands[0], type)
    if name in _DIVISIONS:
        return _divide(builder, _DIVISIONS[name], *operands)
    if name in _INTRINSICS:
        return call(builder, f"llvm.{_INTRINSICS[name]}", type, operands, type)
    if name in _FLAGGED_INTRINSICS:
        return call(builder, f"llvm.{_FLAGGED_INTRINSICS[name]}", type, [*operands, BOOL(0)], type)
    if name in _C_LIBRARY:
        return _lane_by_lane(builder, name, operands[0])
    if name in ("fptosi", "fptoui"):
        return _to_integer(builder, name, operands[0], type)
    if name == "index_cast":
        widens = element_of(type).width > element_of(operands[0].type).width
        return (builder.sext if widens else builder.trunc)(operands[0], type)
    if name == "fpowi":
        return call(
            builder, "llvm.pow", type, [operands[0], builder.sitofp(operands[1], type)], type
        )
    if isinstance(predicate := properties.get("predicate"), IntegerAttr):
        return _compare(builder, name, predicate.value.data, *operands)
    return None


def _compare(builder: ir.IRBuilder, name: str, predicate: int, lhs: Any, rhs: Any) -> Any:
    if name == "cmpf":
        instruction = ir.FCMPInstr(
            builder.block, arith.CMPF_COMPARISON_OPERATIONS[predicate], lhs, rhs
        )
    else:
        instruction = ir.ICMPInstr(
            builder.block, arith.CMPI_COMPARISON_OPERATIONS[predicate], lhs, rhs
        )
    return _insert(builder, instruction)


def _insert(builder: Any, instruction: Any) -> Any:
    builder._insert(instruction)
    return instruction


def _divide(builder: ir.IRBuilder, instruction: str, dividend: Any, divisor: Any) -> Any:
    """The CPU traps on x / 0 and on the least integer / -1. Here they give 0 and wrap around."""
    zero, one, minus_one = (uniform(divisor.type, number) for number in (0, 1, -1))
    is_zero = builder.icmp_signed("==", divisor, zero)
    dividend, divisor = (
        builder.select(is_zero, zero, dividend),
        builder.select(is_zero, one, divisor),
    )
    if instruction.startswith("s"):
        negates = builder.icmp_signed("==", divisor, minus_one)
        dividend = builder.select(negates, builder.sub(zero, dividend), dividend)
        divisor = builder.select(negates, one, divisor)
    return getattr(builder, instruction)(dividend, divisor)


def _to_integer(builder: ir.IRBuilder, name: str, number: Any, type: Any) -> Any:
    """Out of range, the result is some integer: never poison, which could steer an address."""
    if element_of(type).width >= INT.width:
        return _freeze(builder, getattr(builder, name)(number, type))
    wide = shaped_like(type, INT)
    if isinstance(number, ir.CallInstr) and number.callee.name.startswith("llvm.roundeven"):
        # One instruction does both, and baseline x86-64 has none for the rounding alone.
        whole = call(builder, "llvm.lrint", wide, number.args, wide, number.type)
    else:
        whole = builder.fptosi(number, wide)
    return builder.trunc(_freeze(builder, whole), type)


class _Freeze(ir.Instruction):
    """llvmlite has no class for this instruction; the base class prints it rightly."""


def _freeze(builder: ir.IRBuilder, value: Any) -> Any:
    instruction = _Freeze(builder.block, value.type, "freeze", [value])
    return _insert(builder, instruction)


def _lane_by_lane(builder: ir.IRBuilder, name: str, source: Any) -> Any:
    if not isinstance(source.type, ir.VectorType):
        suffix = "f" if isinstance(source.type, ir.FloatType) else ""
        return call(builder, name + suffix, source.type, [source])
    result = source
    for lane in map(INT, range(source.type.count)):
        element = _lane_by_lane(builder, name, builder.extract_element(source, lane))
        result = builder.insert_element(result, element, lane)
    return result
