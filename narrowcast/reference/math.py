"""The `math` dialect. Float functions are computed in f64 and rounded to the result's type."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.dialects import math as ops
from xdsl.ir import Operation

from narrowcast.dialects.arrays import Array
from narrowcast.errors import Error
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, meaning
from narrowcast.reference.numbers import double, signed, to_float, to_odd, unsigned, width_of, wrap
from narrowcast.reference.shapes import require_same_shapes


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.copysign(np.abs(x - whole) >= 0.5, x)


def _inverse_square_root(x: Array) -> Array:
    return 1 / np.sqrt(x)


_ON_FLOATS: dict[type[Operation], Callable[..., Any]] = {
    ops.AbsFOp: np.abs,
    ops.AcosOp: np.arccos,
    ops.AcoshOp: np.arccosh,
    ops.AsinOp: np.arcsin,
    ops.AsinhOp: np.arcsinh,
    ops.Atan2Op: np.arctan2,
    ops.AtanOp: np.arctan,
    ops.AtanhOp: np.arctanh,
    ops.CbrtOp: np.cbrt,
    ops.CeilOp: np.ceil,
    ops.CopySignOp: np.copysign,
    ops.CosOp: np.cos,
    ops.CoshOp: np.cosh,
    ops.ErfOp: np.vectorize(math.erf, otypes=[np.float64]),
    ops.Exp2Op: np.exp2,
    ops.ExpM1Op: np.expm1,
    ops.ExpOp: np.exp,
    ops.FPowIOp: np.power,
    ops.FloorOp: np.floor,
    ops.Log10Op: np.log10,
    ops.Log1pOp: np.log1p,
    ops.Log2Op: np.log2,
    ops.LogOp: np.log,
    ops.PowFOp: np.power,
    ops.RoundEvenOp: np.rint,
    ops.RoundOp: _round_half_away,
    ops.RsqrtOp: _inverse_square_root,
    ops.SinOp: np.sin,
    ops.SinhOp: np.sinh,
    ops.SqrtOp: np.sqrt,
    ops.TanOp: np.tan,
    ops.TanhOp: np.tanh,
    ops.TruncOp: np.trunc,
}


def _leading_zeros(x: Array) -> Array:
    bits = unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return width_of(x.dtype) - np.bitwise_count(bits)


def _trailing_zeros(x: Array) -> Array:
    bits = unsigned(x)
    return np.minimum(np.bitwise_count(~bits & (bits - 1)), width_of(x.dtype))


def _population(x: Array) -> Array:
    return np.bitwise_count(unsigned(x))


def _magnitude(x: Array) -> Array:
    return np.abs(signed(x))


_ON_INTEGERS: dict[type[Operation], Callable[[Array], Array]] = {
    ops.AbsIOp: _magnitude,
    ops.CountLeadingZerosOp: _leading_zeros,
    ops.CountTrailingZerosOp: _trailing_zeros,
    ops.CtPopOp: _population,
}


@meaning(*_ON_FLOATS)
def on_floats(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    return (to_float(_ON_FLOATS[type(op)](*map(double, operands)), dtype_in(op.results[0])),)


@meaning(*_ON_INTEGERS)
def on_integers(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    return (wrap(_ON_INTEGERS[type(op)](np.asarray(operands[0])), dtype_in(op.results[0])),)


@meaning(ops.IPowIOp)
def integer_power(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    base, exponent = map(signed, operands)
    if interpreter.anywhere((base == 0) & (exponent < 0)):
        raise Error("division by zero")
    # A negative power truncates to 0, except of 1 and -1, where only its parity counts.
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    vanishes = (exponent < 0) & (np.abs(base) != 1)
    return (wrap(np.where(vanishes, 0, power), dtype_in(op.results[0])),)


@meaning(ops.FmaOp)
def fused_multiply_add(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    a, b, c = map(double, operands)
    dtype = dtype_in(op.results[0])
    if dtype == np.float64:
        return (np.vectorize(_exact_fma, otypes=[dtype])(a, b, c),)
    product = a * b  # Exact, since the factors have at most 24 bits each.
    total = product + c
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    return (to_float(to_odd(np.asarray(total), error), dtype),)


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c  # The latter knows the sign of a zero.
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
