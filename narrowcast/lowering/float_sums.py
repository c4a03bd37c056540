"""Keeps float sums accurate, however many terms they have."""

from collections.abc import Sequence
from math import inf, prod

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, f32
from xdsl.ir import SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import HALVES
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.indices import constant_of
from narrowcast.lowering.nests import (
    combiners,
    copy_ops,
    erase,
    inline,
    loops,
    maker_of,
    reduction,
    replace,
    term_ops,
)

_BLOCK_TERMS = 1024
_IS_BLOCK = "machine.block"


def _terms(op: machine.ReduceOp) -> list[SSAValue]:
    """What each accumulator adds; nothing unless all are float sums."""
    found = combiners(op) or []
    return [term for _, term in found if all(isinstance(add, arith.AddfOp) for add, _ in found)]


def sum_halves_in_f32(op: machine.ReduceOp) -> Sequence[SSAValue]:
    """The totals of a reduction that has no users yet. A sum in bf16 would stall at 256 ones."""
    terms, builder = _terms(op), Builder.before(op)
    if not terms or any(term.type not in HALVES for term in terms):
        return op.totals

    def widened(value: SSAValue) -> Expr:
        if isinstance(product := value.owner, arith.MulfOp):
            return builder.expr(product.lhs).convert(arith.ExtFOp, f32) * builder.expr(
                product.rhs
            ).convert(arith.ExtFOp, f32)
        return builder.expr(value).convert(arith.ExtFOp, f32)

    def step(point: Sequence[Expr], sums: Sequence[Expr]) -> list[Expr]:
        values = dict(zip(op.point, builder.values(point)))
        copy_ops(builder, term_ops(op), values)
        return [total + widened(values.get(term, term)) for total, term in zip(sums, terms)]

    initial = [builder.expr(value).convert(arith.ExtFOp, f32) for value in op.initial]
    totals = reduction(builder, op.sizes, initial, step)
    rounded = [
        total.convert(arith.TruncFOp, type).value for total, type in zip(totals, op.result_types)
    ]
    erase(op)
    return rounded


def is_long_sum(op: machine.ReduceOp) -> bool:
    sizes = [constant_of(size) for size in op.sizes]
    count = prod(inf if size is None else size for size in sizes)
    return count > 2 * _BLOCK_TERMS and _IS_BLOCK not in op.attributes and bool(_terms(op))


def split_sum(op: machine.ReduceOp, lanes: int = 8) -> None:
    """Sum blocks of terms, and carry the rounding errors of adding those up.

    Narrower vectors get shorter blocks, so that no lane adds more terms.
    """
    builder, count = Builder.before(op), len(op.totals)
    size, terms = builder.expr(op.sizes[-1]), _BLOCK_TERMS * min(lanes, 8) // 8

    def row(outer: Sequence[Expr], carried: Sequence[Expr]) -> list[Expr]:
        def block(start: Expr, *state: Expr) -> list[Expr]:
            def step(inner: Sequence[Expr], sums: Sequence[Expr]) -> list[SSAValue]:
                return inline(builder, op.block, [*outer, start + inner[0], *sums])

            length = (size - start).min(terms)
            parts = reduction(builder, [length], [x.like(-0.0) for x in state[:count]], step)
            maker_of(parts[0].value).attributes[_IS_BLOCK] = UnitAttr()
            totals = [total + part for total, part in zip(state, parts)]
            lost = map(_rounding_error, state, parts, totals)
            return [*totals, *map(Expr.__add__, state[count:], lost)]

        return builder.loop(0, size, terms, block, carried)

    zeros = [builder.constant(0, type) for type in op.result_types]
    state = loops(builder, op.sizes[:-1], row, [*op.initial, *zeros])
    # An infinite total makes its error a NaN, and a total of -0.0 must stay that.
    replace(
        op,
        [
            (error.compare("one", 0.0)).select(total + error, total)
            for total, error in zip(state, state[count:])
        ],
    )


def _rounding_error(a: Expr, b: Expr, total: Expr) -> Expr:
    """Exactly `a + b - total`, by Knuth's two-sum."""
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)
