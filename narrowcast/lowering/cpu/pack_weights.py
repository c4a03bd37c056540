"""The `pack-weights` pass."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects import arith, math, scf
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from narrowcast.dialects import machine
from narrowcast.lowering.builder import INDEX, Builder, Expr
from narrowcast.lowering.cpu.dot_products import GROUP
from narrowcast.lowering.cpu.products import Factor, Product, column_axis, products_of
from narrowcast.lowering.cpu.targets import HOST, Target, target_for
from narrowcast.lowering.indices import (
    Index,
    IndexLike,
    ceil_divide,
    constant_of,
    emit_all,
    indices_of,
)
from narrowcast.lowering.nests import (
    ValueMap,
    copy_ops,
    functions,
    is_inside,
    nest,
    nests_in,
    read,
    reduction,
)
from narrowcast.lowering.shapes import Checks, Shapes
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.tensors import empty, insert

# Vectors of sums per row: enough for independent chains, few enough to leave room for more rows.
_PANEL_VECTORS = 4

# With fewer columns than this, it is faster to put the terms of one sum in the lanes.
_MIN_COLUMNS = 4


@dataclass(frozen=True)
class PackWeightsPass(ModulePass):
    """Turn matrix products into `machine.contract`, on weights laid out in the order of their use.

    Products in one nest that share their data share a contraction, with their weights interleaved.
    The packing is a nest outside as many loops as possible, so constant weights fold. Bytes get the
    signedness that the target's dot product wants, and sums of rows or columns make up for it.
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
        for product in products_of(consumer, op) if isinstance(op, machine.ReduceOp) else ():
            weights = product.weights
            layout = indices_of(op.sizes), tuple(weights.axes), weights.unsigned, product.total.type
            groups[product.data.form, layout].append(product)
    column = column_axis(consumer)
    if not groups or column is None:
        return
    columns = Index.of(consumer.sizes[column]).estimate
    lanes = max(target.lanes(group[0].total.type) for group in groups.values())
    vectors = min(max(1, _PANEL_VECTORS // max(map(len, groups.values()))), -(-columns // lanes))
    for group in groups.values():
        contraction = _Contraction(group, column, vectors * lanes, target, shapes)
        if columns >= _MIN_COLUMNS and contraction.repays_packing():
            contraction.emit()


def _evaluate(
    builder: Builder, factor: Factor, point: Sequence[Expr], terms: Sequence[Expr]
) -> Expr:
    """The factor at a point, given along its own axes only."""
    values: ValueMap = dict(zip(_indices(factor), builder.values([*point, *terms])))
    copy_ops(builder, factor.ops, values)
    return builder.expr(values.get(factor.value, factor.value))


def _indices(factor: Factor) -> list[SSAValue]:
    return [*(factor.nest.point[axis] for axis in factor.axes), *factor.reduce.point]


class _Contraction:
    def __init__(
        self, products: list[Product], column: int, width: int, target: Target, shapes: Shapes
    ) -> None:
        self.products, self.column, self.width, self.shapes = products, column, width, shapes
        self.data, self.weights = products[0].data, products[0].weights
        self.consumer, self.depth = self.data.nest, self.data.reduce.sizes
        self.on_bytes = products[0].on_bytes
        self.group = GROUP if self.on_bytes else 1
        self.magnitudes = self.on_bytes and target.dot_product.takes_magnitudes
        # What must be added to a byte, as the instruction is given it, to get its true value.
        self.data_offset = self.on_bytes * 128 * (self.data.unsigned + self.magnitudes - 1)
        self.weights_offset = 128 * self.weights.unsigned
        self.home = self._outermost_place()
        self.groups = ceil_divide(Builder.before(self.home), self.depth[-1], self.group)
        self.padding = self.groups * self.group - self.depth[-1]

    def _sizes(self, factor: Factor) -> list[SSAValue]:
        return [self.consumer.sizes[axis] for axis in factor.axes]

    def _point(self, factor: Factor) -> list[SSAValue]:
        return [self.consumer.point[axis] for axis in factor.axes]

    def _weights_inputs(self) -> list[SSAValue]:
        used = {value for product in self.products for value in product.weights.inputs}
        outer = [value for value in used if not is_inside(value, self.consumer)]
        return [*outer, *self._sizes(self.weights), *self.depth]

    def _outermost_place(self) -> Operation:
        place: Operation = self.consumer
        while isinstance(loop := place.parent_op(), scf.ForOp):
            if any(is_inside(value, loop) for value in self._weights_inputs()):
                break
            place = loop
        return place

    def repays_packing(self) -> bool:
        """Whether the packed weights are used more than once."""
        rows = [n for axis, n in enumerate(self.consumer.sizes) if axis not in self.weights.axes]
        return (
            self.home is not self.consumer
            or any(constant_of(size) != 1 for size in rows)
            or all(isinstance(x.owner, arith.ConstantOp) for x in self._weights_inputs())
        )

    def emit(self) -> None:
        panels = self._panels()
        builder = Builder(InsertPoint.at_start(self.consumer.block), self.consumer.location)
        data = self._prepared_data()
        point = [builder.expr(index) for index in self._point(self.data)]
        body = builder.region(
            [INDEX] * len(self.depth), lambda *terms: data(builder, point, terms), machine.YieldOp
        )
        *batch, column = self._point(self.weights)
        start = [*batch, *[builder.value(0)] * (len(self.shapes.of(panels)) - len(batch))]
        types = [product.total.type for product in self.products]
        sizes = [*self.depth[:-1], *emit_all(Builder.before(self.home), [self.groups * self.group])]
        op = machine.ContractOp(
            sizes, panels, start, column, types, body, width=self.width, group=self.group
        )
        builder.insert(op)
        row_sums = self._row_sums(data)
        for product, total in zip(self.products, op.sums):
            after = Builder.before(product.weights.reduce)
            parts = [after.expr(total)]
            if not _is_zero(product.initial):
                parts.append(after.expr(product.initial))
            if row_sums:
                parts.append(read(after, row_sums, self._point(self.data)))
            if self.data_offset:
                parts.append(read(after, self._column_sums(product), self._point(self.weights)))
            product.total.replace_all_uses_with(reduce(Expr.__add__, parts).value)

    def _stored_weight(
        self, builder: Builder, factor: Factor, point: Sequence[Expr], valid: Sequence[Expr] = ()
    ) -> Expr:
        """A weight as the panels hold it; zero unless all of `valid` hold."""
        values: ValueMap = dict(zip(_indices(factor), builder.values(point)))
        for op in factor.ops:
            if not isinstance(op, machine.ReadOp):
                copy_ops(builder, [op], values)
                continue
            at = [values.get(index, index) for index in op.indices]
            guards = [*valid, *([builder.expr(values.get(op.mask, op.mask))] if op.mask else [])]
            if self.home is not self.consumer:
                guards += self._bounds_guards(builder, op, at, factor)
            mask = reduce(Expr.__and__, guards) if guards else None
            values[op.result] = read(builder, op.source, at, mask).value
        weight = builder.expr(values[factor.value] if factor.value in values else factor.value)
        if self.weights_offset:
            weight ^= -128
        return reduce(Expr.__and__, valid).select(weight, 0) if valid else weight

    def _bounds_guards(
        self, builder: Builder, op: machine.ReadOp, at: Sequence[SSAValue], factor: Factor
    ) -> list[Expr]:
        """Outside its loop a read comes before the checks that vouch for it, so it guards itself."""
        sizes = indices_of([*self._sizes(factor), *self.depth])
        static = {i: n.constant for i, n in zip(_indices(factor), sizes) if n.constant is not None}
        guards: list[Expr] = []
        for old, new, extent in zip(op.indices, at, self.shapes.of(op.source)):
            low, high = Index.of(old).bounds(static) or (-1, 0)
            if low < 0 or high >= (extent.constant or 0):
                guards.append(Checks(builder, op).within(Index.of(new), extent))
        return guards

    def _panels(self) -> SSAValue:
        builder = Builder(InsertPoint.before(self.home), self.consumer.location)
        *batch, columns = self._sizes(self.weights)
        *outer, terms = self.depth
        blocks, groups = ceil_divide(builder, columns, self.width), self.groups
        leading, trailing = [*batch, blocks, *outer, groups], [self.width, self.group]

        def pack(factor: Factor) -> SSAValue:
            def body(*point: Expr) -> list[Expr]:
                block, *slow, group, lane, member = point[len(batch) :]
                column, term = block * self.width + lane, group * self.group + member
                ragged = [
                    (column, columns, blocks * self.width),
                    (term, terms, groups * self.group),
                ]
                valid = [index < size for index, size, padded in ragged if padded != Index.of(size)]
                at = [*point[: len(batch)], column, *slow, term]
                return [self._stored_weight(builder, factor, at, valid)]

            return nest(builder, [*leading, *trailing], body)[0]

        if len(self.products) == 1:
            return pack(self.weights)
        panels = empty(builder, self.weights.value.type, [*leading, len(self.products), *trailing])
        for number, product in enumerate(self.products):
            offsets: list[IndexLike] = [*[0] * len(leading), number, 0, 0]
            panels = insert(
                builder, pack(product.weights), panels, offsets, [*leading, 1, *trailing]
            )
        return panels

    def _column_sums(self, product: Product) -> SSAValue:
        builder = Builder(InsertPoint.before(self.home), self.consumer.location)

        def term(point: Sequence[Expr], terms: Sequence[Expr]) -> Expr:
            weight = self._stored_weight(builder, product.weights, [*point, *terms])
            return weight.convert(arith.ExtSIOp, i32)

        return self._sums(builder, product.weights, term, self.data_offset)

    def _row_sums(self, data: "_Reader") -> SSAValue | None:
        if not self.magnitudes and not self.weights_offset:
            return None
        builder = Builder.before(self.consumer)

        def term(point: Sequence[Expr], terms: Sequence[Expr]) -> Expr:
            parts: list[Expr] = []
            if self.magnitudes:
                # Where the data is negative, xor gave -weight - 1, which falls short by this.
                magnitude, flip = data(builder, point, terms)
                parts.append((magnitude & flip).convert(arith.ExtUIOp, i32))
            if self.weights_offset:
                widen = arith.ExtUIOp if self.data.unsigned else arith.ExtSIOp
                true_value = _evaluate(builder, self.data, point, terms).convert(widen, i32)
                parts.append(true_value * self.weights_offset)
            return reduce(Expr.__add__, parts)

        return self._sums(builder, self.data, term, 1)

    def _sums(
        self,
        builder: Builder,
        factor: Factor,
        term: Callable[[Sequence[Expr], Sequence[Expr]], Expr],
        times: int,
    ) -> SSAValue:
        def body(*point: Expr) -> list[Expr]:
            zero = builder.constant(0, i32)
            (total,) = reduction(
                builder, self.depth, [zero], lambda terms, sums: [sums[0] + term(point, terms)]
            )
            return [total * times]

        return nest(builder, self._sizes(factor), body)[0]

    def _prepared_data(self) -> "_Reader":
        """The data as the kernel takes it: plain reads, of whole groups that are consecutive.

        Any work on it is done beforehand, and not again for every column.
        """

        def compute(builder: Builder, point: Sequence[Expr], terms: Sequence[Expr]) -> list[Expr]:
            element = _evaluate(builder, self.data, point, terms)
            if self.data_offset:
                element ^= -128
            return [element.apply(math.AbsIOp), element >> 7] if self.magnitudes else [element]

        if not self.magnitudes and not self.data_offset and self._data_is_ready():
            return compute
        outside, rank = Builder.before(self.consumer), len(self.data.axes)
        *leading, terms = sizes = [*self._sizes(self.data), *self.depth]
        padded: list[SSAValue] = []
        if self.padding != 0:
            origin, element = [0] * len(leading), self.data.value.type
            for _ in range(1 + self.magnitudes):
                whole = empty(outside, element, [*leading, self.padding + terms])
                pad = [*leading, self.padding]
                (zeros,) = nest(outside, pad, lambda *_: [outside.constant(0, element)])
                padded.append(insert(outside, zeros, whole, [*origin, terms], pad))
        tables = nest(outside, sizes, lambda *point: compute(outside, point[:rank], point[rank:]))
        if padded:
            origin = [0] * len(sizes)
            tables = [insert(outside, *pair, origin, sizes) for pair in zip(tables, padded)]
        return lambda builder, point, terms: [read(builder, x, [*point, *terms]) for x in tables]

    def _data_is_ready(self) -> bool:
        op, loops = self.data.value.owner, _indices(self.data)
        if not isinstance(op, machine.ReadOp) or op.mask or self.padding != 0:
            return False
        indices = indices_of(op.indices)
        others = {variable for index in indices for variable in index.variables} - set(loops)
        if any(is_inside(variable, self.consumer) for variable in others):
            return False
        slopes = [index.slope(loops[-1]) for index in indices]
        return self.group == 1 or slopes == [*[0] * (len(slopes) - 1), 1]


_Reader = Callable[[Builder, Sequence[Expr], Sequence[Expr]], list[Expr]]


def _is_zero(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, arith.ConstantOp) and getattr(op.value, "value").data == 0
