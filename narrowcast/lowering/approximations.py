"""Elementary functions of f32, in plain arithmetic that works on vectors.

The coefficients are minimax fits of the relative error.
"""

import math as constants
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, i32

from narrowcast.dialects.builder import Expr

# The first part has few enough digits for its multiples to be exact.
_LOG_2 = 0.693359375, constants.log(2) - 0.693359375
_MANTISSA_BITS = 23
# Adding this leaves the nearest integer in a float's last bits, with the biases of two exponents.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 2 * 127


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The constant term comes first."""
    *lower, second, leading = coefficients
    total = (x if leading == 1 else x * leading) + second
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total


def clamp(x: Expr, limit: float) -> Expr:
    """Into [-limit, limit]; a NaN stays."""
    below = (x > limit).select(limit, x)
    return (below < -limit).select(-limit, below)


@dataclass(frozen=True)
class _OddRatio:
    """x P(x²) / Q(x²), for a function that is as good as 1 from `limit` on."""

    limit: float
    numerator: Sequence[float]
    denominator: Sequence[float]

    def __call__(self, x: Expr) -> Expr:
        x = clamp(x, self.limit)
        square = x * x
        return x * polynomial(square, self.numerator) / polynomial(square, self.denominator)


# Within 1.5e-5, which is far below the rounding of an int8 layer. At its limit it is exactly 1,
# with or without fma, and its leading coefficient of 1 saves a product.
quick_tanh = _OddRatio(
    5.9513, (689.2368, 78.47945, 1.0), (689.23682, 308.18454, 11.882466, 0.035994794)
)

# These two have passed 1 at their limits.
_TANH = _OddRatio(
    9.5,
    (1.0, 0.1337750115, 0.003491292145, 2.05341233e-05, 1.324290792e-08),
    (1.0, 0.4671082142, 0.02586092067, 0.0003278423912, 7.732482589e-07),
)
_ERF = _OddRatio(
    4.3,
    (1.128379167, 0.1909922707, 0.05280123876, 0.003783840883, 0.0002840725804, 2.029469828e-06),
    (1.0, 0.5025953924, 0.1143284019, 0.01500685496, 0.001164677166, 3.783616939e-05),
)


def tanh(x: Expr) -> Expr:
    return clamp(_TANH(x), 1.0)


def erf(x: Expr) -> Expr:
    return clamp(_ERF(x), 1.0)


def exp(x: Expr) -> Expr:
    x = clamp(x, 105.0)  # Beyond this the result is 0 or inf.
    shifted = x * (1 / constants.log(2)) + _ROUNDER
    twos = shifted - _ROUNDER
    rest = x - twos * _LOG_2[0] - twos * _LOG_2[1]
    # In pairs of terms, for a shorter chain of instructions that wait for each other.
    square = rest * rest
    high = square * 0.001381460213 + polynomial(rest, (0.04166838789, 0.008368715277))
    series = square * high + polynomial(rest, (0.4999999345, 0.1666652064))
    # Two powers of two, as one could not reach the subnormals.
    exponents = shifted.convert(arith.BitcastOp, i32)
    first = (exponents >> 1) << _MANTISSA_BITS
    second = (exponents << _MANTISSA_BITS) - first
    one, other = (bits.convert(arith.BitcastOp, f32) for bits in (first, second))
    return ((square * series + rest) * one + one) * other


def log(x: Expr) -> Expr:
    is_tiny = x < 2.0**-126
    bits = is_tiny.select(x * 2.0**_MANTISSA_BITS, x).convert(arith.BitcastOp, i32)
    # x = 2^exponent * (1 + rest), with the second factor between the roots of a half and of two.
    exponent = (bits - 0x3F3504F3) >> _MANTISSA_BITS
    rest = (bits - (exponent << _MANTISSA_BITS)).convert(arith.BitcastOp, f32) - 1.0
    twos = is_tiny.select(exponent - _MANTISSA_BITS, exponent).convert(arith.SIToFPOp, f32)
    series = (
        *(-0.5, 0.333333317, -0.2500082115, 0.2000122737, -0.1662335335),
        *(0.1420174285, -0.1316020816, 0.1276170448, -0.07634590287),
    )
    small = (rest * rest).apply(arith.MulfOp, polynomial(rest, series)) + twos * _LOG_2[1]
    finite = small + rest + twos * _LOG_2[0]
    special = x.compare("oeq", 0.0).select(-constants.inf, (x < 0.0).select(constants.nan, x))
    return ((x > 0.0) & (x < constants.inf)).select(finite, special)


def expm1(x: Expr) -> Expr:
    series = polynomial(x, [1 / constants.factorial(n) for n in range(1, 10)])
    return (x.apply(math.AbsFOp) < 0.7).select(x * series, exp(x) - 1.0)


def log1p(x: Expr, log: Callable[[Expr], Expr] = log) -> Expr:
    """The ratio makes up for the rounding of the sum."""
    total = x + 1.0
    is_itself = total.compare("oeq", 1.0) | x.compare("oeq", constants.inf)
    return is_itself.select(x, log(total) * (x / (total - 1.0)))
