"""Finds the greatest or least of many floats by comparing integers.

x86 has no maximum that keeps NaNs and tells 0 from -0. Its stand-in is a chain of six instructions,
which the next term has to wait for.
"""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.nests import combiners, copy_ops, reduction, replace, term_ops

# There are this many NaNs of each sign. Shifted by that, those at the losing end wrap around.
_NANS = 2**23 - 1
_ON_INTEGERS: dict[type[Operation], tuple[type[Operation], int]] = {
    arith.MaximumfOp: (arith.MaxSIOp, -_NANS),
    arith.MinimumfOp: (arith.MinSIOp, _NANS),
}


def compare_as_integers(op: machine.ReduceOp) -> bool:
    """Replace a reduction by one of integers, if it is one extreme of f32."""
    match combiners(op):
        case [(combiner, term)] if type(combiner) in _ON_INTEGERS and term.type == f32:
            kind, shift = _ON_INTEGERS[type(combiner)]
        case _:
            return False
    builder = Builder.before(op)

    def rank(x: Expr) -> Expr:
        return _flipped(x.convert(arith.BitcastOp, i32)) + shift

    def step(point: Sequence[Expr], best: Sequence[Expr]) -> list[Expr]:
        values = dict(zip(op.point, builder.values(point)))
        copy_ops(builder, term_ops(op), values)
        return [best[0].apply(kind, rank(builder.expr(values.get(term, term))))]

    (best,) = reduction(builder, op.sizes, [rank(builder.expr(op.initial[0]))], step)
    replace(op, [_flipped(best - shift).convert(arith.BitcastOp, f32)])
    return True


def _flipped(bits: Expr) -> Expr:
    """From a sign and a magnitude to two's complement, or back."""
    return bits ^ ((bits >> 31) & (2**31 - 1))
