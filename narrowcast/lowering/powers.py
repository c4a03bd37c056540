"""Powers of integers, which LLVM has no instruction for."""

from xdsl.dialects import arith, math

from narrowcast.dialects.builder import Expr
from narrowcast.lowering.vectors import bits_in


def unsigned_power(base: Expr, exponent: Expr) -> Expr:
    """By squaring, so that it wraps around as a product does."""

    def step(_: Expr, power: Expr, square: Expr, bits: Expr) -> list[Expr]:
        factor = (bits & 1).compare("ne", 0).select(square, 1)
        return [power * factor, square * square, bits.apply(arith.ShRUIOp, 1)]

    width = bits_in(base.element_type)
    return base.builder.loop(0, width, 1, step, [base.like(1), base, exponent])[0]


def signed_power(base: Expr, exponent: Expr) -> Expr:
    """A negative power is 0 unless the base is 1 or -1. `math.ipowi` leaves that of 0 open."""
    power = unsigned_power(base, exponent)
    return ((exponent < 0) & base.apply(math.AbsIOp).compare("ne", 1)).select(0, power)
