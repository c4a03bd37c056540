"""The `pack-weights` pass."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import HALVES
from narrowcast.dialects.builder import INDEX, Builder, Expr
from narrowcast.dialects.shapes import shape_of
from narrowcast.lowering.cpu.panels import Panels
from narrowcast.lowering.cpu.products import MIN_COLUMNS, Product, is_zero, products_of
from narrowcast.lowering.cpu.rows import Rows
from narrowcast.lowering.cpu.targets import HOST, Target, target_for
from narrowcast.lowering.cpu.thin_products import bypass_packing
from narrowcast.lowering.factors import column_axis
from narrowcast.lowering.indices import (
    Index,
    constant_of,
    emit_all,
    indices_of,
)
from narrowcast.lowering.nests import (
    functions,
    nests_in,
    read,
)
from narrowcast.lowering.shapes import Shapes
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.vectors import bits_in

# A narrower panel is worth it where it saves this share of the work, which would be on padding.
_TOLERATED_PADDING = 0.04


@dataclass(frozen=True)
class PackWeightsPass(ModulePass):
    """Turn matrix products into `machine.contract`, on weights laid out in the order of their use.

    Products in one nest that share their data share a contraction, with their weights interleaved.
    The packing is a nest outside as many loops as possible, so constant weights fold. Bytes get the
    signedness that the target's dot product wants, and sums of rows or columns make up for it.

    Where floats would be packed anew for each product, a branch does without if there turn out to
    be only a few columns, or one row. That row gets the same bits either way.
    """

    name = "pack-weights"
    cpu: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_for(self.cpu)
        for function in functions(op):
            shapes = Shapes()
            for consumer in nests_in(function):
                _pack(consumer, target, shapes)
            simplify(function)


def _pack(consumer: machine.NestOp, target: Target, shapes: Shapes) -> None:
    groups: dict[Hashable, list[Product]] = defaultdict(list)
    for op in consumer.block.ops:
        for product in (
            products_of(consumer, op, target) if isinstance(op, machine.ReduceOp) else ()
        ):
            weights = product.weights
            layout = indices_of(weights.reduce.sizes), tuple(weights.axes), product.total.type
            encoding = weights.value.type, weights.unsigned, weights.zero_point
            groups[product.data.form, layout, encoding].append(product)
    column = column_axis(consumer)
    if not groups or column is None:
        return
    columns = Index.of(consumer.sizes[column]).estimate
    lanes = max(target.lanes(group[0].total.type) for group in groups.values())
    vectors = _panel_vectors(consumer, -(-columns // lanes), [*groups.values()], target)
    for group in groups.values():
        panels = Panels([product.weights for product in group], shapes)
        if columns >= MIN_COLUMNS and _repays_packing(panels):
            if panels.home is consumer and not panels.is_constant:
                bypass_packing(group[0], target)
            _contract(group, panels, vectors * lanes)


def _panel_vectors(
    consumer: machine.NestOp, needed: int, groups: Sequence[Sequence[Product]], target: Target
) -> int:
    """The vectors of one product in a panel: as many as do not waste work on the last panel."""
    widest = max(1, min(needed, *(_vectors_per_product(group, target) for group in groups)))
    # A single row has only the panel's width to keep the units busy.
    sums = 3 if sum(constant_of(size) != 1 for size in consumer.sizes) == 1 else 2
    choices = range(widest, min(widest, -(-sums // min(map(len, groups)))) - 1, -1)
    padded = {vectors: -(-needed // vectors) * vectors for vectors in choices}
    return next(n for n in choices if padded[n] <= min(padded.values()) * (1 + _TOLERATED_PADDING))


def _vectors_per_product(products: Sequence[Product], target: Target) -> int:
    # With one row, 16-bit weights arrive faster than four chains of float sums can take them.
    vectors = target.panel_vectors * (2 if products[0].weights.value.type in HALVES else 1)
    return vectors // len(products)


def _repays_packing(panels: Panels) -> bool:
    """Whether the packed weights are used more than once."""
    consumer = panels.consumer
    rows = [size for index, size in zip(consumer.point, consumer.sizes) if index not in panels.axes]
    is_reused = panels.is_constant or panels.home is not consumer
    return is_reused or any(constant_of(size) != 1 for size in rows)


def _contract(products: Sequence[Product], panels: Panels, width: int) -> None:
    first, consumer = products[0], panels.consumer
    dot_product = first.dot_product
    group = dot_product.group_bits // bits_in(first.weights.value.type) if dot_product else 1
    packed, length = panels.pack(width, group)
    rows = Rows(first.data, length, dot_product, panels.shapes)
    outside = Builder.before(consumer)
    corrections = rows.corrections(first.weights.offset(outside, 128 * first.weights.unsigned))
    data_offset = first.data.offset(outside, rows.shift)
    sizes = emit_all(outside, [*first.data.reduce.sizes[:-1], length])

    builder = Builder(InsertPoint.at_start(consumer.block), consumer.location)
    row = [builder.expr(index) for index in first.data.axes]
    body = builder.region(
        [INDEX] * len(sizes), lambda *terms: rows.at(builder, [*row, *terms]), machine.YieldOp
    )
    *batch, column = panels.axes
    start = [*batch, *[builder.value(0)] * (len(shape_of(packed)) - len(batch))]
    types = [product.total.type for product in products]
    op = machine.ContractOp(sizes, packed, start, column, types, body, width=width, group=group)
    for product, total in zip(products, builder.insert(op).sums):
        after = Builder.before(product.weights.reduce)
        parts = [total, *([] if is_zero(product.initial) else [product.initial])]
        if corrections:
            parts.append(read(after, corrections, row).value)
        if data_offset:
            parts.append(panels.column_sum(after, product.weights, data_offset).value)
        product.total.replace_all_uses_with(reduce(Expr.__add__, map(after.expr, parts)).value)
