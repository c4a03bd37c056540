"""Elementary functions in f64 arithmetic: a C library takes no vectors, and a GPU has none."""

import math as constants
from collections.abc import Callable
from fractions import Fraction
from functools import cache

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, f64, i32, i64

from narrowcast.dialects.builder import Expr
from narrowcast.lowering import approximations
from narrowcast.lowering.approximations import clamp, polynomial
from narrowcast.lowering.vectors import any_lane

_LN_2 = constants.log(2)
# The first part has few enough digits for its multiples to be exact.
_LN_2_PARTS = 0.6931471803691238, 1.9082149292705877e-10
_MANTISSA_BITS = 52
_PI = constants.pi
# Likewise, for the multiples that an ordinary angle needs. Both are positive, which keeps a -0.
_PI_PARTS = 3.1415926534682512, 1.2154201013012384e-10
_ORDINARY_ANGLE = 2.0**20
# Adding this leaves the nearest integer in a float's last bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS


def _abs(x: Expr) -> Expr:
    return x.apply(math.AbsFOp)


def _root(x: Expr) -> Expr:
    return x.apply(math.SqrtOp)


def _signed(magnitude: Expr, like: Expr) -> Expr:
    return magnitude.apply(math.CopySignOp, like)


def _nearest(x: Expr) -> Expr:
    return x.apply(math.RoundEvenOp)


def _bits(x: Expr) -> Expr:
    return x.convert(arith.BitcastOp, i64)


def _small_expm1(x: Expr) -> Expr:
    return x * polynomial(x, [1 / constants.factorial(n) for n in range(1, 15)])


def _times_power_of_two(x: Expr, twos: Expr) -> Expr:
    """In two factors, as one could not reach the subnormals."""
    exponent = twos.convert(arith.FPToSIOp, i32)
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        x *= ((part + 1023).convert(arith.ExtUIOp, i64) << _MANTISSA_BITS).convert(
            arith.BitcastOp, f64
        )
    return x


def exp(x: Expr) -> Expr:
    x = clamp(x, 750.0)
    twos = _nearest(x * (1 / _LN_2))
    rest = x - twos * _LN_2_PARTS[0] - twos * _LN_2_PARTS[1]
    return _times_power_of_two(_small_expm1(rest) + 1.0, twos)


def exp2(x: Expr) -> Expr:
    twos = _nearest(x := clamp(x, 1100.0))
    return _times_power_of_two(_small_expm1((x - twos) * _LN_2) + 1.0, twos)


def expm1(x: Expr) -> Expr:
    return (_abs(x) < 0.4).select(_small_expm1(x), exp(x) - 1.0)


def _logarithm(x: Expr, join: Callable[[Expr, Expr], Expr]) -> Expr:
    """`join(n, log(m))`, where x = m * 2^n and m is between the roots of a half and of two."""
    is_tiny = x < 2.0**-1022
    bits = _bits(is_tiny.select(x * 2.0**_MANTISSA_BITS, x))
    exponent = (bits - _bits(x.like(0.5**0.5))) >> _MANTISSA_BITS
    m = (bits - (exponent << _MANTISSA_BITS)).convert(arith.BitcastOp, f64)
    twos = exponent.convert(arith.TruncIOp, i32).convert(arith.SIToFPOp, f64)
    twos = is_tiny.select(twos - _MANTISSA_BITS, twos)
    ratio = (m - 1.0) / (m + 1.0)
    finite = join(twos, ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 25, 2)]))
    special = x.compare("oeq", 0.0).select(-constants.inf, (x < 0.0).select(constants.nan, x))
    return ((x > 0.0) & (x < constants.inf)).select(finite, special)


def log(x: Expr) -> Expr:
    return _logarithm(x, lambda twos, rest: rest + twos * _LN_2_PARTS[1] + twos * _LN_2_PARTS[0])


def log2(x: Expr) -> Expr:
    return _logarithm(x, lambda twos, rest: rest * (1 / _LN_2) + twos)


def log10(x: Expr) -> Expr:
    return log(x) * (1 / constants.log(10))


def log1p(x: Expr) -> Expr:
    return approximations.log1p(x, log)


def tanh(x: Expr) -> Expr:
    growth = expm1(_abs(clamp(x, 20.0)) * 2.0)
    return _signed(growth / (growth + 2.0), x)


def cosh(x: Expr) -> Expr:
    root = exp(_abs(x) * 0.5)  # The whole power would overflow before the result does.
    return root * 0.5 * root + 0.5 / root / root


def sinh(x: Expr) -> Expr:
    return tanh(x) * cosh(x)


def _large_or(x: Expr, moderate: Expr) -> Expr:
    """asinh and acosh are both log(2x) where the square of x would overflow."""
    return (x > 1e100).select(log(x) + _LN_2, moderate)


def asinh(x: Expr) -> Expr:
    a = _abs(x)
    return _signed(_large_or(a, log1p(a + a * a / (_root(a * a + 1.0) + 1.0))), x)


def acosh(x: Expr) -> Expr:
    above = x - 1.0
    return _large_or(x, log1p(above + _root(above) * _root(x + 1.0)))


def atanh(x: Expr) -> Expr:
    a = _abs(x)
    return _signed(log1p(a * 2.0 / (1.0 - a)) * 0.5, x)


def cbrt(x: Expr) -> Expr:
    a = _abs(x)
    guess = exp2(log2(a) * (1 / 3))
    better = guess + (a / (guess * guess) - guess) * (1 / 3)
    return ((a > 0.0) & (a < constants.inf)).select(_signed(better, x), x)


def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = _abs(y), _abs(x)
    is_steep = rise > run
    slope = is_steep.select(run, rise) / is_steep.select(rise, run)
    slope = rise.compare("oeq", run).select((run > 0.0).select(x.like(1.0), 0.0), slope)
    half = slope / (_root(slope * slope + 1.0) + 1.0)
    quarter = half / (_root(half * half + 1.0) + 1.0)
    series = [(-1) ** n * 4 / (2 * n + 1) for n in range(12)]
    angle = (slope < 1e-9).select(slope, quarter * polynomial(quarter * quarter, series))
    angle = is_steep.select(_PI / 2 - angle, angle)
    return _signed((_bits(x) < 0).select(_PI - angle, angle), y)


def atan(x: Expr) -> Expr:
    return atan2(x, x.like(1.0))


def asin(x: Expr) -> Expr:
    return atan2(x, _root((1.0 - x) * (1.0 + x)))


def acos(x: Expr) -> Expr:
    return atan2(_root((1.0 - x) * (1.0 + x)), x)


def power(base: Expr, exponent: Expr) -> Expr:
    """Good to the digits of an f32 only."""
    size = _abs(base)
    magnitude = size.compare("oeq", 1.0).select(1.0, exp2(exponent * log2(size)))
    is_whole = _nearest(exponent).compare("oeq", exponent)
    is_odd = is_whole & _nearest(exponent * 0.5).compare("one", exponent * 0.5)
    result = is_odd.select(_signed(magnitude, base), magnitude)
    is_complex = (base < 0.0) & (size < constants.inf) & (is_whole ^ 1)
    return exponent.compare("oeq", 0.0).select(1.0, is_complex.select(constants.nan, result))


@cache
def _parts_of_turn() -> list[float]:
    """1 / 2π in parts of 28 bits, whose products with an f32 are exact."""

    def arc_cotangent(x: int) -> Fraction:
        return Fraction(sum(Fraction((-1) ** (n // 2), n * x**n) for n in range(1, 121, 2)))

    rest, parts = 1 / (32 * arc_cotangent(5) - 8 * arc_cotangent(239)), list[float]()
    for bits in range(28, 225, 28):
        parts.append(constants.floor(rest * 2**bits) / 2**bits)
        rest -= Fraction(parts[-1])
    return parts


def _sine_and_cosine(x: Expr) -> tuple[Expr, Expr]:
    """Of a number that is an f32, however large."""
    turns = x.like(-0.0)
    for part in _parts_of_turn():
        product = x * part
        turns += product - _nearest(product)
        turns -= _nearest(turns)
    quarters = _nearest(turns * 4.0)
    rest = x.compare("oeq", 0.0).select(x, (turns - quarters * 0.25) * (2 * _PI))
    even, odd = (
        polynomial(rest * rest, [(-1) ** n / constants.factorial(2 * n + k) for n in range(7)])
        for k in (0, 1)
    )
    quadrant = quarters.convert(arith.FPToSIOp, i32)

    def sine(quadrant: Expr) -> Expr:
        magnitude = (quadrant & 1).compare("ne", 0).select(even, odd * rest)
        return (quadrant & 2).compare("ne", 0).select(-magnitude, magnitude)

    return sine(quadrant), sine(quadrant + 1)


def _ordinary_sine(x: Expr, phase: float = 0.0) -> Expr:
    """sin(x + phase * π), of an f32 up to `_ORDINARY_ANGLE`."""
    halves = x * (1 / _PI)
    shifted = (halves + phase if phase else halves) + _ROUNDER
    halves = shifted - _ROUNDER - phase if phase else shifted - _ROUNDER
    rest = x - halves * _PI_PARTS[0] - halves * _PI_PARTS[1]
    series = [(-1) ** n / constants.factorial(2 * n + 1) for n in range(8)]
    magnitude = rest * polynomial(rest * rest, series)
    return (_bits(magnitude) ^ (_bits(shifted) << 63)).convert(arith.BitcastOp, f64)


def _of_any_angle(x: Expr, ordinary: Expr, general: Callable[[Expr, Expr], Expr]) -> Expr:
    """The long way, `general(sine, cosine)`, is taken only if some lane needs it."""
    is_large = _abs(x) > _ORDINARY_ANGLE

    def mended() -> list[Expr]:
        return [is_large.select(general(*_sine_and_cosine(x)), ordinary)]

    return x.builder.branch(any_lane(is_large), mended, lambda: [ordinary])[0]


def sin(x: Expr) -> Expr:
    return _of_any_angle(x, _ordinary_sine(x), lambda sine, _: sine)


def cos(x: Expr) -> Expr:
    return _of_any_angle(x, _ordinary_sine(x, 0.5), lambda _, cosine: cosine)


def tan(x: Expr) -> Expr:
    return _of_any_angle(x, _ordinary_sine(x) / _ordinary_sine(x, 0.5), Expr.__truediv__)


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    f"math.{function.__name__}": function
    for function in (
        *(exp, exp2, expm1, log, log2, log10, log1p, cbrt, sinh, cosh, tanh),
        *(asinh, acosh, atanh, asin, acos, atan, atan2),
    )
}
"""By the name of the op that each computes, to the digits of an f64."""

SHORT_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{f"math.{function.__name__}": function for function in (sin, cos, tan)},
    **dict.fromkeys(("math.powf", "math.fpowi"), power),
}
"""These serve for f32 only."""


def through_f64(function: Callable[..., Expr], *operands: Expr) -> Expr:
    """One of these functions on f32 or f64. A power may be an integer."""
    wide = [
        x
        if x.element_type == f64
        else x.convert(arith.ExtFOp if x.is_float else arith.SIToFPOp, f64)
        for x in operands
    ]
    result = function(*wide)
    return result.convert(arith.TruncFOp, f32) if operands[0].element_type == f32 else result
