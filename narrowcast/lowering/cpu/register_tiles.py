"""The inner loops of a contraction, which keep a tile of sums in vector registers."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

from xdsl.dialects import math
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import SSAValue

from narrowcast.dialects import machine
from narrowcast.lowering.builder import Builder, Expr, with_lanes
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.cpu.widen import Widener
from narrowcast.lowering.indices import Index, ceil_divide, dot, row_major_strides
from narrowcast.lowering.nests import ValueMap, copy_ops, loops, ops_for, read
from narrowcast.lowering.vectors import first_lane, leading_lanes, reinterpret

# A dot product takes several cycles, so this many sums must be under way to keep the units busy.
_INDEPENDENT_SUMS = 8


class RegisterTiles:
    """Computes tiles of one `machine.contract` into a small buffer, where the epilogue reads them."""

    def __init__(
        self,
        builder: Builder,
        op: machine.ContractOp,
        consumer: machine.NestOp,
        row: SSAValue | None,
        target: Target,
    ) -> None:
        self.builder, self.op, self.row, self.target = builder, op, row, target
        self.width, self.group = op.width.value.data, op.group.value.data
        self.element = op.sums[0].type
        self.lanes = target.lanes(self.element)
        self.columns = len(op.sums) * self.width
        self.max_rows, self.max_vectors = target.byte_tile if self.group > 1 else target.tile
        self.data_ops = ops_for(op.yielded, consumer)
        self.start_ops = ops_for(op.start, consumer)
        self.groups = ceil_divide(builder, op.sizes[-1], self.group)
        sizes = builder.values([self.max_rows, self.columns])
        self.tile = builder.emit(machine.AllocOp(sizes, self.element)).value

    def sums(self, row: Expr, column: Expr) -> list[Expr]:
        first = Index.of(row) * self.columns + column
        return [
            read(self.builder, self.tile, [first + n]) for n in range(0, self.columns, self.width)
        ]

    def compute(self, values: ValueMap, top: Expr, rows: int, block: Expr) -> None:
        values = dict(values)
        copy_ops(self.builder, self.start_ops, values)
        start = Index.of(values.get(self.op.start[0], self.op.start[0]))
        points = [values | ({self.row: (top + n).value} if self.row else {}) for n in range(rows)]
        # Few rows leave registers for more columns at a time.
        span = self.lanes * (self.max_rows // rows * self.max_vectors)
        for left in range(0, self.columns, span):
            columns = range(left, min(left + span, self.columns), self.lanes)
            sums = self._accumulate(points, start, block, columns)
            for (row, column), total in zip(product(range(rows), columns), sums):
                offset = self.builder.value(row * self.columns + column)
                self.builder.insert(machine.WriteOp(total.value, self.tile, offset))

    def _accumulate(
        self, points: Sequence[ValueMap], start: Index, block: Expr, columns: range
    ) -> Sequence[Expr]:
        builder, count = self.builder, len(points) * len(columns)
        *outer, depth = self.op.sizes
        strides = row_major_strides([1, *outer, self.groups, self.columns * self.group])
        # Integer sums can be split into chains without changing the result; float sums cannot.
        chains = (
            max(1, _INDEPENDENT_SUMS // count)
            if self.group > 1 and self.target.dot_product.chained
            else 1
        )
        unroll = max(chains, 2 if count <= 8 else 1)
        static = Index.of(depth).constant

        def sweep(slow: Sequence[Expr], sums: Sequence[Expr]) -> Sequence[Expr]:
            def step(group: Expr, sums: Sequence[Expr], mask: Expr | None = None) -> list[Expr]:
                offset = start + dot([block, *slow, group], strides)
                weights = [self._weights(offset + column * self.group) for column in columns]
                old, new = iter(sums), list[Expr]()
                for point in points:
                    data = self._data(
                        point | dict(zip(self.op.point, builder.values(slow))), group, mask
                    )
                    new += [self._multiply_add(next(old), data, vector) for vector in weights]
                return new

            def steps(first: Expr, *carried: Expr) -> list[Expr]:
                parts = [list(carried[n : n + count]) for n in range(0, len(carried), count)]
                for n in range(unroll):
                    parts[n % chains] = step(first + n, parts[n % chains])
                return [total for part in parts for total in part]

            whole = builder.expr(depth) // self.group
            unrolled = whole // unroll * unroll
            extra = [sums[0].like(0)] * (count * (chains - 1))
            parts = builder.loop(0, unrolled, unroll, steps, [*sums, *extra])
            sums = [reduce(Expr.__add__, parts[n::count]) for n in range(count)]
            if unroll > 1 and (static is None or static // self.group % unroll):
                sums = builder.loop(unrolled, whole, 1, lambda group, *old: step(group, old), sums)
            if self.group > 1 and (static is None or static % self.group):
                mask = leading_lanes(builder.expr(depth) % self.group, self.group)
                sums = builder.loop(
                    whole,
                    self.groups.emit(builder),
                    1,
                    lambda group, *old: step(group, old, mask),
                    sums,
                )
            return sums

        zero = builder.constant(0, with_lanes(self.element, self.lanes))
        return loops(builder, outer, sweep, [zero] * count)

    def _weights(self, offset: Index) -> Expr:
        type = with_lanes(self.op.panels.type, self.lanes * self.group)
        at = offset.emit(self.builder).value
        return self.builder.emit(machine.ReadOp(self.op.panels, [at], None, type))

    def _data(self, values: ValueMap, group: Expr, mask: Expr | None) -> list[Expr]:
        """One group of a row's terms, repeated for every column."""
        if self.group == 1:
            values[self.op.point[-1]] = group.value
            copy_ops(self.builder, self.data_ops, values)
            return [self.builder.expr(values.get(x, x)).splat(self.lanes) for x in self.op.yielded]
        widener = Widener(
            self.builder, values, self.op.point[-1], group * self.group, self.group, mask
        )
        widener.copy(self.data_ops)
        words = [first_lane(reinterpret(widener.vector(x), i32)) for x in self.op.yielded]
        return [reinterpret(word.splat(self.lanes), i8) for word in words]

    def _multiply_add(self, total: Expr, data: Sequence[Expr], weights: Expr) -> Expr:
        if self.group > 1:
            signed = reduce(Expr.__xor__, data[1:], weights)
            return self.target.dot_product.accumulate(total, data[0], signed)
        if total.is_float and self.target.has_fma:
            return data[0].apply(math.FmaOp, weights, total)
        return total + data[0] * weights
