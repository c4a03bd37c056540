"""The data of a contraction, in the form that the register tiles take.

A dot product wants unsigned bytes. Signed ones are raised by 128 for it. Where it would saturate,
it is given each byte's distance from zero instead, and a mask that inverts the weight if the byte
is negative.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.cpu.dot_products import DotProduct
from narrowcast.lowering.cpu.products import Factor, sum_table
from narrowcast.lowering.indices import Index, indices_of
from narrowcast.lowering.nests import is_inside, nest, read
from narrowcast.lowering.tensors import empty, insert


class Rows:
    """Does any work on the data once, before the contraction, and not again for every column."""

    def __init__(self, factor: Factor, length: Index, dot_product: DotProduct | None) -> None:
        self.factor, self.length, self.in_groups = factor, length, dot_product is not None
        self.magnitudes = dot_product is not None and dot_product.takes_magnitudes
        on_bytes = self.in_groups and factor.value.type == i8
        self.shift = 128 * (factor.unsigned + self.magnitudes - 1) if on_bytes else 0
        """By how much a prepared byte is lower than the given one."""
        self.tables = () if self._is_ready() else self._tabulate()

    def at(self, builder: Builder, point: Sequence[Expr]) -> list[Expr]:
        if not self.tables:
            return [self.factor.evaluate(builder, point)]
        return [read(builder, table, point) for table in self.tables]

    def corrections(self, weights_offset: Expr | None) -> SSAValue | None:
        """What each row's sums lack, given that the packed weights are too low by an offset."""
        if not self.magnitudes and not weights_offset:
            return None
        builder = Builder.before(self.factor.nest)

        def term(point: Sequence[Expr]) -> Expr:
            parts: list[Expr] = []
            if self.magnitudes:  # An inverted weight is one less than its negative.
                parts.append(
                    reduce(Expr.__and__, self.at(builder, point)).convert(arith.ExtUIOp, i32)
                )
            if weights_offset:
                widen = arith.ExtUIOp if self.factor.unsigned else arith.ExtSIOp
                byte = self.factor.evaluate(builder, point).convert(widen, i32)
                offset = self.factor.offset(builder, 0)
                parts.append((byte if offset is None else byte + offset) * weights_offset)
            return reduce(Expr.__add__, parts)

        return sum_table(builder, self.factor.axes, self.factor.terms, term)

    def _is_ready(self) -> bool:
        """Whether the data is a plain read, of whole groups that lie together."""
        op, terms = self.factor.value.owner, self.factor.terms
        if self.magnitudes or self.shift or not isinstance(op, machine.ReadOp) or op.mask:
            return False
        indices, last = indices_of(op.indices), list(terms)[-1]
        others = {variable for index in indices for variable in index.variables}
        if any(is_inside(x, self.factor.nest) for x in others - {*self.factor.axes, *terms}):
            return False
        slopes = [index.slope(last) for index in indices]
        if any(last in slope.variables for slope in slopes):
            return False
        together = slopes == [*[0] * (len(slopes) - 1), 1] and self.length == Index.of(terms[last])
        return together or not self.in_groups

    def _tabulate(self) -> Sequence[SSAValue]:
        builder, element = Builder.before(self.factor.nest), self.factor.value.type
        *leading, terms = sizes = [*self.factor.axes.values(), *self.factor.terms.values()]

        def prepare(*point: Expr) -> list[Expr]:
            value = self.factor.evaluate(builder, point)
            if self.shift:
                value ^= -128
            return [value.apply(math.AbsIOp), value >> 7] if self.magnitudes else [value]

        def padding() -> SSAValue:
            pad = [*leading, self.length - terms]
            whole = empty(builder, element, [*leading, self.length])
            (zeros,) = nest(builder, pad, lambda *_: [builder.constant(0, element)])
            return insert(builder, zeros, whole, [*[0] * len(leading), terms], pad)

        if self.length == Index.of(terms):
            return nest(builder, sizes, prepare)
        padded = [padding() for _ in range(1 + self.magnitudes)]
        tables = nest(builder, sizes, prepare)
        return [insert(builder, *pair, [0] * len(sizes), sizes) for pair in zip(tables, padded)]
