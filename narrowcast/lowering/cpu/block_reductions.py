"""The `block-reductions` pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.factors import column_axis
from narrowcast.lowering.indices import Index
from narrowcast.lowering.nests import (
    captures,
    copy_ops,
    functions,
    inline,
    nest,
    nests_in,
    ops_for,
    read,
    reduction,
    replace,
)
from narrowcast.lowering.simplify import simplify

# The CPU's prefetcher follows this many rows at once.
_BLOCK_ROWS = 8

# A smaller matrix stays cached however it is walked, and a narrower one is walked only once.
_MIN_ROWS, _MIN_COLUMNS, _MIN_ELEMENTS = 64, 33, 1 << 14


@dataclass(frozen=True)
class BlockReductionsPass(ModulePass):
    """Take a reduction down the columns of a large matrix a few rows at a time.

    Otherwise each vector would walk all the way down, and touch a new page at every step. The terms
    keep their order.
    """

    name = "block-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for consumer in nests_in(function):
                inner = [x for x in consumer.block.ops if x.regions]
                if len(inner) == 1 and isinstance(inner[0], machine.ReduceOp):
                    _block(consumer, inner[0])
            simplify(function)


def _goes_down_columns(consumer: machine.NestOp, op: machine.ReduceOp) -> bool:
    if (axis := column_axis(consumer)) is None or not consumer.results:
        return False
    rows, columns = Index.of(op.sizes[0]), Index.of(consumer.sizes[axis])
    for size, least in (rows, _MIN_ROWS), (columns, _MIN_COLUMNS), (rows * columns, _MIN_ELEMENTS):
        if size.constant is not None and size.constant < least:
            return False
    return any(
        Index.of(x.indices[-1]).slope(consumer.point[axis]) == 1
        and any(op.point[0] in Index.of(index).variables for index in x.indices[:-1])
        for x in op.block.ops
        if isinstance(x, machine.ReadOp) and x.indices
    )


def _block(consumer: machine.NestOp, op: machine.ReduceOp) -> None:
    if not _goes_down_columns(consumer, op):
        return
    builder, rows = Builder.before(consumer), op.sizes[0]
    needed = ops_for(captures(op), consumer)

    def prepare(point: Sequence[Expr]) -> dict[SSAValue, SSAValue]:
        values = dict(zip(consumer.point, builder.values(point)))
        copy_ops(builder, needed, values)
        return values

    def start(*point: Expr) -> list[SSAValue]:
        values = prepare(point)
        return [values.get(value, value) for value in op.initial]

    def advance(top: Expr, *partials: Expr) -> Sequence[SSAValue]:
        count = (builder.expr(rows) - top).min(_BLOCK_ROWS)

        def at(*point: Expr) -> list[Expr]:
            values = prepare(point)

            def step(terms: Sequence[Expr], totals: Sequence[Expr]) -> list[SSAValue]:
                return inline(builder, op.block, [top + terms[0], *terms[1:], *totals], values)

            so_far = [read(builder, partial.value, point) for partial in partials]
            return reduction(builder, [count, *op.sizes[1:]], so_far, step)

        return nest(builder, consumer.sizes, at)

    totals = builder.loop(0, rows, _BLOCK_ROWS, advance, nest(builder, consumer.sizes, start))
    replace(op, [read(Builder.before(op), total.value, consumer.point) for total in totals])
