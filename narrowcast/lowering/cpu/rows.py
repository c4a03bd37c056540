"""The data of a contraction, in the form that the register tiles take.

A dot product wants bytes of one signedness, and the others are moved by 128 for it.
"""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Operation, SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr
from narrowcast.lowering.cpu.dot_products import DotProduct
from narrowcast.lowering.cpu.products import sum_table
from narrowcast.lowering.factors import Factor
from narrowcast.lowering.indices import Index, indices_of, volume
from narrowcast.lowering.nests import ValueMap, copy_ops, is_inside, nest, read
from narrowcast.lowering.shapes import Shapes, Sizes
from narrowcast.lowering.tensors import empty, insert


class Rows:
    """Does any work on the data once, before the contraction, and not again for every column."""

    def __init__(
        self, factor: Factor, length: Index, dot_product: DotProduct | None, shapes: Shapes
    ) -> None:
        self.factor, self.length, self.in_groups = factor, length, dot_product is not None
        on_bytes = self.in_groups and factor.value.type == i8
        signed = dot_product is not None and dot_product.signed_data
        self.shift = 128 * (factor.unsigned + signed - 1) if on_bytes else 0
        """By how much a prepared byte is lower than the given one."""
        self.window = self._plain_read()
        """The read whose indices the table takes, unless it has the factor's own axes."""
        terms = volume([*factor.axes.values(), *factor.terms.values()]).estimate
        if self.window and self.window.result is factor.value and not self.shift:
            self.table = self.window.source
        elif self.window and volume(sizes := shapes.of(self.window.source)).estimate < terms:
            self.table = self._tabulate_source(self.window, sizes)
        else:
            self.window, self.table = None, self._tabulate()

    def at(self, builder: Builder, point: Sequence[Expr]) -> list[Expr]:
        values = dict(zip([*self.factor.axes, *self.factor.terms], point))
        indices = (
            [Index.of(x).substitute(values) for x in self.window.indices] if self.window else point
        )
        return [read(builder, self.table, indices)]

    def corrections(self, weights_offset: Expr | None) -> SSAValue | None:
        """What each row's sums lack, given that the packed weights are too low by an offset."""
        if not weights_offset:
            return None
        builder = Builder.before(self.factor.nest)

        def term(point: Sequence[Expr]) -> Expr:
            widen = arith.ExtUIOp if self.factor.unsigned else arith.ExtSIOp
            byte = self.factor.evaluate(builder, point).convert(widen, i32)
            offset = self.factor.offset(builder, 0)
            return (byte if offset is None else byte + offset) * weights_offset

        return sum_table(builder, self.factor.axes, self.factor.terms, term)

    def _plain_read(self) -> machine.ReadOp | None:
        """The one read that the data follows from, if it is of whole groups that lie together."""
        factor = self.factor
        reads = [op for op in factor.ops if isinstance(op, machine.ReadOp)]
        if len(reads) != 1 or (op := reads[0]).mask or factor.value.type == INDEX:
            return None
        if any(INDEX in x.operand_types for x in self._after(op)):
            return None
        indices, last = indices_of(op.indices), list(factor.terms)[-1]
        others = {variable for index in indices for variable in index.variables}
        if any(is_inside(x, factor.nest) for x in others - {*factor.axes, *factor.terms}):
            return None
        slopes = [index.slope(last) for index in indices]
        if any(last in slope.variables for slope in slopes):
            return None
        together = slopes == [*[0] * (len(slopes) - 1), 1]
        whole = self.length == Index.of(factor.terms[last])
        return op if (together and whole) or not self.in_groups else None

    def _after(self, op: machine.ReadOp) -> list[Operation]:
        """The factor's ops, but for a read and its indices."""
        return [x for x in self.factor.ops if x is not op and INDEX not in x.result_types]

    def _prepared(self, value: Expr) -> list[Expr]:
        return [value ^ -128 if self.shift else value]

    def _tabulate_source(self, window: machine.ReadOp, sizes: Sizes) -> SSAValue:
        """Each element once, where the windows of a convolution overlap."""
        builder = Builder.before(self.factor.nest)

        def prepare(*point: Expr) -> list[Expr]:
            values: ValueMap = {window.result: read(builder, window.source, point).value}
            copy_ops(builder, self._after(window), values)
            return self._prepared(builder.expr(values[self.factor.value]))

        return nest(builder, sizes, prepare)[0]

    def _tabulate(self) -> SSAValue:
        builder, element = Builder.before(self.factor.nest), self.factor.value.type
        *leading, terms = sizes = [*self.factor.axes.values(), *self.factor.terms.values()]

        def prepare(*point: Expr) -> list[Expr]:
            return self._prepared(self.factor.evaluate(builder, point))

        def padding() -> SSAValue:
            pad = [*leading, self.length - terms]
            whole = empty(builder, element, [*leading, self.length])
            (zeros,) = nest(builder, pad, lambda *_: [builder.constant(0, element)])
            return insert(builder, zeros, whole, [*[0] * len(leading), terms], pad)

        if self.length == Index.of(terms):
            return nest(builder, sizes, prepare)[0]
        padded = padding()
        return insert(builder, nest(builder, sizes, prepare)[0], padded, [0] * len(sizes), sizes)
