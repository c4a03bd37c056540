"""Products of two arguments that turn out too thin to repay packing, for `pack-weights`."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith, math, scf
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.cpu.products import MIN_COLUMNS, Product, is_zero
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.factors import Factor
from narrowcast.lowering.indices import Index, constant_of, volume
from narrowcast.lowering.nests import ValueMap, copy_ops, maker_of, nest, read, reduction, replace

# With fewer terms than this, adding up the lanes takes longer than a panel's padding.
_MIN_TERMS = 32

_Total = Callable[[Builder, ValueMap], Expr]
"""Computes a product's total in a copy of its nest, whose values it is given."""


def bypass_packing(product: Product, target: Target) -> None:
    """Put the product's nest in a branch, beside plain ones for a few columns and for one row."""
    data, weights, consumer = product.data, product.weights, product.data.nest
    is_alone = [x for op in consumer.block.ops if op.regions for x in op.results] == [product.total]
    is_float = isinstance(product.total.type, AnyFloat) and not product.dot_product
    if not is_alone or not is_float or len(data.terms) != 1 or not consumer.results:
        return
    *_, (column, columns) = weights.axes.items()
    ((term, terms),) = data.terms.items()
    # Otherwise these columns may be a layer's rows, whose number must not show in their bits.
    if data.is_constant or not _runs_along(weights, column):
        return
    if constant_of(columns) is None and _runs_along(data, term):
        builder = Builder.before(consumer)
        is_narrow = (builder.expr(columns) < MIN_COLUMNS) & (builder.expr(terms) >= _MIN_TERMS)
        _branch_off(product, is_narrow, partial(_by_terms, product))
    rows = volume(
        n for index, n in zip(consumer.point, consumer.sizes) if index not in weights.axes
    )
    if target.has_fma and list(rows.terms.values()) == [1] and rows.constant is None:
        is_single = rows.emit(Builder.before(consumer)) <= 1
        _branch_off(product, is_single, lambda _: partial(_in_order, product))


def _runs_along(factor: Factor, index: SSAValue) -> bool:
    reads = [op for op in factor.ops if isinstance(op, machine.ReadOp) and op.indices]
    return any(Index.of(op.indices[-1]).slope(index) == 1 for op in reads)


def _branch_off(product: Product, condition: Expr, prepare: Callable[[Builder], _Total]) -> None:
    consumer, builder = product.data.nest, condition.builder

    def plain() -> Sequence[SSAValue]:
        total, values = prepare(builder), ValueMap()
        copy_ops(builder, [consumer], values)
        old = maker_of(values[product.total])
        replace(old, [total(Builder.before(old), values)])
        return [values[result] for result in consumer.results]

    otherwise = Block()
    regions = builder.region((), plain), Region(otherwise)
    branch = builder.insert(scf.IfOp(condition.value, consumer.result_types, *regions))
    for old, new in zip(consumer.results, branch.results):
        old.replace_all_uses_with(new)
    consumer.detach()
    otherwise.add_op(consumer)
    Builder(InsertPoint.at_end(otherwise), consumer.location).insert(scf.YieldOp(*consumer.results))


def _point(builder: Builder, factor: Factor, values: ValueMap, term: Expr) -> list[Expr]:
    return [*(builder.expr(values[index]) for index in factor.axes), term]


def _widened(product: Product, factor: Expr) -> Expr:
    type = product.total.type
    return factor if factor.type == type else factor.convert(arith.ExtFOp, type)


def _sum(
    product: Product,
    builder: Builder,
    values: ValueMap,
    add: Callable[[Expr, Expr, Expr], Expr],
    weight_at: Callable[[Sequence[Expr]], Expr],
) -> Expr:
    """Like a contraction, this starts from zero and adds the initial value last."""

    def step(point: Sequence[Expr], sums: Sequence[Expr]) -> list[Expr]:
        datum = product.data.evaluate(builder, _point(builder, product.data, values, *point))
        weight = weight_at(_point(builder, product.weights, values, *point))
        return [add(sums[0], datum, _widened(product, weight))]

    zero = builder.constant(0, product.total.type)
    sizes = [values.get(size, size) for size in product.data.reduce.sizes]
    (total,) = reduction(builder, sizes, [zero], step)
    initial = values.get(product.initial, product.initial)
    return total if is_zero(initial) else total + initial


def _in_order(product: Product, builder: Builder, values: ValueMap) -> Expr:
    """The very operations of a register tile, so that a lone row gets the bits of one of many."""

    def add(total: Expr, datum: Expr, weight: Expr) -> Expr:
        return datum.apply(math.FmaOp, weight, total)

    return _sum(product, builder, values, add, partial(product.weights.evaluate, builder))


def _by_terms(product: Product, outside: Builder) -> _Total:
    """With each column copied to consecutive memory, `vectorize` puts the terms in the lanes."""
    weights, flags = product.weights, arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])
    sizes = [*weights.axes.values(), *weights.terms.values()]
    (table,) = nest(outside, sizes, lambda *point: [weights.evaluate(outside, point)])

    def add(total: Expr, datum: Expr, weight: Expr) -> Expr:
        return total.apply(
            arith.AddfOp, datum.apply(arith.MulfOp, weight, flags=flags), flags=flags
        )

    return lambda builder, values: _sum(
        product, builder, values, add, partial(read, builder, table)
    )
