"""Recognizes the reductions that are matrix products, for `pack-weights`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Operation, SSAValue

from narrowcast.dialects import machine
from narrowcast.lowering import nests
from narrowcast.lowering.builder import Builder, Expr
from narrowcast.lowering.indices import constant_of
from narrowcast.lowering.nests import combiners, copy_ops, dependencies, ops_for, reduction
from narrowcast.lowering.simplify import is_scalar_arithmetic

_MULTIPLY = {arith.AddfOp: arith.MulfOp, arith.AddiOp: arith.MuliOp}


@dataclass(frozen=True)
class Factor:
    """One side of a product, as a function of the indices of its nest and its reduction."""

    value: SSAValue
    nest: machine.NestOp
    reduce: machine.ReduceOp
    unsigned: bool = False

    @cached_property
    def inputs(self) -> set[SSAValue]:
        return dependencies([self.value], self.nest)

    @cached_property
    def ops(self) -> list[Operation]:
        return ops_for([self.value], self.nest)

    @property
    def axes(self) -> dict[SSAValue, SSAValue]:
        """The indices of the nest along which it varies, and their sizes."""
        return {i: size for i, size in zip(self.nest.point, self.nest.sizes) if i in self.inputs}

    @property
    def terms(self) -> dict[SSAValue, SSAValue]:
        """The indices of the reduction, and their sizes."""
        return dict(zip(self.reduce.point, self.reduce.sizes))

    def evaluate(self, builder: Builder, point: Sequence[Expr]) -> Expr:
        """Its value at a point of `axes` and `terms`."""
        values = dict(zip([*self.axes, *self.terms], builder.values(point)))
        copy_ops(builder, self.ops, values)
        return builder.expr(values.get(self.value, self.value))

    @property
    def form(self) -> Hashable:
        """Equal for factors that compute the same thing in different reductions."""
        names: dict[SSAValue, Hashable] = {index: n for n, index in enumerate(self.reduce.point)}
        steps: list[Hashable] = []
        for op in self.ops:
            operands = tuple(names.get(value, value) for value in op.operands)
            names.update((result, (len(steps), result.index)) for result in op.results)
            steps.append((op.name, operands, tuple(op.result_types), tuple(op.properties.items())))
        return tuple(steps), names.get(self.value, self.value), self.unsigned


@dataclass(frozen=True)
class Product:
    """One total of a reduction: `initial` plus the sum of `data` times `weights`."""

    total: SSAValue
    initial: SSAValue
    data: Factor
    weights: Factor

    @property
    def on_bytes(self) -> bool:
        return self.data.value.type != self.total.type


def sum_table(
    builder: Builder,
    axes: Mapping[SSAValue, SSAValue],
    terms: Mapping[SSAValue, SSAValue],
    term: Callable[[Sequence[Expr]], Expr],
    times: int,
) -> SSAValue:
    """A tensor over `axes` that holds a multiple of the sum of an i32 over `terms`."""

    def body(*outer: Expr) -> list[Expr]:
        def add(inner: Sequence[Expr], sums: Sequence[Expr]) -> list[Expr]:
            return [sums[0] + term([*outer, *inner])]

        return [reduction(builder, [*terms.values()], [builder.constant(0, i32)], add)[0] * times]

    return nests.nest(builder, [*axes.values()], body)[0]


def column_axis(nest: machine.NestOp) -> int | None:
    long = [axis for axis, size in enumerate(nest.sizes) if constant_of(size) != 1]
    return long[-1] if long else None


def products_of(nest: machine.NestOp, reduce: machine.ReduceOp) -> list[Product]:
    """The reduction's totals, if each is a product whose weights alone vary along the columns."""
    axis, found = column_axis(nest), combiners(reduce)
    plain = (machine.ReadOp, machine.YieldOp)
    if axis is None or not found:
        return []
    if not all(is_scalar_arithmetic(op) or isinstance(op, plain) for op in reduce.block.ops):
        return []
    column, products = nest.point[axis], list[Product]()
    for (combiner, term), total, initial in zip(found, reduce.totals, reduce.initial):
        if type(term.owner) is not _MULTIPLY.get(type(combiner)):
            return []
        assert isinstance(term.owner, Operation)
        factors = _factors(term.owner.operands, nest, reduce)
        data, weights = sorted(factors, key=lambda factor: column in factor.axes)
        if column in data.axes or column not in weights.axes:
            return []
        if any(op.regions or op.parent_op() not in (nest, reduce) for op in data.ops + weights.ops):
            return []
        products.append(Product(total, initial, data, weights))
    return products


def _factors(
    values: Sequence[SSAValue], nest: machine.NestOp, reduce: machine.ReduceOp
) -> list[Factor]:
    """Both factors; as bytes, where both are bytes that were widened to 32 bits."""
    widenings = [
        op
        for op in (value.owner for value in values)
        if isinstance(op, arith.ExtSIOp | arith.ExtUIOp)
        and (op.input.type, op.result.type) == (i8, i32)
    ]
    if len(widenings) < len(values):
        return [Factor(value, nest, reduce) for value in values]
    return [Factor(op.input, nest, reduce, isinstance(op, arith.ExtUIOp)) for op in widenings]
