"""The inner loops of a contraction, which keep a tile of sums in vector registers."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerType, bf16, f32, i8, i32, i64
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Expr, with_lanes
from narrowcast.lowering.cpu.tiles import Point, Tiles
from narrowcast.lowering.indices import Index, dot, row_major_strides, volume
from narrowcast.lowering.nests import ValueMap, loops, offset_of
from narrowcast.lowering.vectors import (
    first_lane,
    interleave,
    reinterpret,
    shuffle,
)

# A dot product takes several cycles, so this many sums must be under way to keep the units busy.
_INDEPENDENT_SUMS = 8

# The tiles that use a panel share the fetching of the next one, so that memory is never idle.
_FETCHING_TILES = 4


class Upcoming(NamedTuple):
    panels: Expr
    """How far it is to the next strip."""
    tile: Expr
    """The number of the tile among those that use this strip."""


def _from_matrices(sums: Sequence[Expr], rows: int, vectors: int) -> list[Expr]:
    """Each row's vectors in turn, from the sums that `DotProduct.two_rows` describes."""

    def vector(row: int, number: int) -> Expr:
        left, right = (sums[slot * vectors + number] for slot in (row & ~1, row | 1))
        if row | 1 < rows:
            return shuffle(left, [lane + row % 2 * 2 for lane in (0, 1, 4, 5)], right)
        return shuffle(left, [0, 2, 4, 6], right) + shuffle(left, [1, 3, 5, 7], right)

    return [vector(*place) for place in product(range(rows), range(vectors))]


class RegisterTiles(Tiles):
    """Reads the data where it lies."""

    @property
    def two_rows(self) -> Callable[[Expr, Expr, Expr], Expr] | None:
        return self.dot_product.two_rows if self.dot_product else None

    def compute(
        self,
        outer: ValueMap,
        row_points: Sequence[Point],
        panel: Expr,
        place: Expr,
        upcoming: Upcoming | None,
    ) -> None:
        """Some rows of one panel, which has that place in its strip."""
        values, rows = dict(outer), len(row_points)
        start = self._panel_start(values, panel)
        offsets = self._row_offsets([Point(values) | point for point in row_points])
        # Few rows leave registers for more columns at a time; the passes share those evenly.
        vectors = self.columns // self.lanes
        passes = -(-vectors // (self.max_rows // self._slots(rows) * self.max_vectors))
        span = self.lanes * -(-vectors // passes)

        def run(left: Expr, count: int) -> None:
            columns = range(0, count, self.lanes)
            ahead = None
            if upcoming and self.prefetches:
                part = (upcoming.tile % _FETCHING_TILES) * self.columns + left
                ahead = start + volume([*self.op.sizes, self.columns, upcoming.panels])
                ahead += volume([*self.op.sizes, part // _FETCHING_TILES])
            sums = self._accumulate(offsets, start + Index.of(left) * self.group, columns, ahead)
            if self._in_pairs(columns):
                sums = [half for pair in zip(sums[::2], sums[1::2]) for half in interleave(*pair)]
            if self.two_rows:
                sums = _from_matrices(sums, rows, len(columns))
            corners = [self._corner(left + column, place) for column in columns]
            for (row, corner), total in zip(product(range(rows), corners), sums):
                self._store(total, row, corner)

        whole, rest = divmod(self.columns, span)
        loops(self.builder, [whole], lambda number, _: run(number[0] * span, span))
        if rest:
            run(self.builder.constant(whole * span), rest)

    def _slots(self, rows: int) -> int:
        """The vectors of sums that some rows take for one vector of columns.

        Two rows that are multiplied together have a vector for each half of the columns instead.
        """
        return rows + rows % 2 if self.two_rows else rows

    def _row_offsets(self, points: Sequence[Point]) -> Sequence[Index]:
        """Of each row's data, in terms of the contraction's indices."""
        rows = [offset_of(self.data).substitute(point) for point in points]
        if (rows[-1] - rows[0]).constant is not None:
            return rows

        def from_register(offset: Index) -> Index:
            origin = offset.substitute(dict.fromkeys(self.op.point, 0))
            return (
                offset
                - origin
                + self.builder.emit(machine.OpaqueOp(origin.emit(self.builder).value))
            )

        return [*map(from_register, rows)]

    def _accumulate(
        self, rows: Sequence[Index], panel: Index, columns: range, ahead: Index | None
    ) -> Sequence[Expr]:
        builder, count = self.builder, self._slots(len(rows)) * len(columns)
        *outer, depth = self.op.sizes
        # Only integer sums are split into chains, as that would change how float sums round.
        splits = self.dot_product and self.dot_product.chained and self.element == i32
        chains = max(1, _INDEPENDENT_SUMS // count) if splits else 1
        unroll = max(chains, 2 if count < _INDEPENDENT_SUMS else 1)
        by_element = self.dot_product is not None and self.dot_product.by_element
        unroll = self.lanes if by_element else unroll
        chains = min(chains, unroll)
        stride = self.group * unroll
        zero = builder.constant(0, with_lanes(self.element, self.lanes))

        def sweep(slow: Sequence[Expr], sums: Sequence[Expr]) -> Sequence[Expr]:
            start = panel + dot(slow, row_major_strides([*self.op.sizes, self.columns]))
            at = dict(zip(self.op.point, slow))
            step = self._stepper([row.substitute(at) for row in rows], start, columns)

            def steps(term: Expr, *carried: Expr) -> list[Expr]:
                if ahead is not None:
                    done = dot([*slow, term], row_major_strides(self.op.sizes))
                    offset = ahead + done * (columns.stop // _FETCHING_TILES)
                    builder.insert(machine.PrefetchOp(self.op.panels, offset.emit(builder).value))
                parts: list[Sequence[Expr]] = [
                    carried[n : n + count] for n in range(0, len(carried), count)
                ]
                for n in range(unroll):
                    parts[n % chains] = step(
                        term + n * self.group if n else term,
                        *parts[n % chains],
                        lane=n if by_element else None,
                    )
                return [total for part in parts for total in part]

            whole = all(c % stride == 0 for c in Index.of(depth).terms.values())
            end = depth if whole else builder.expr(depth) // stride * stride
            parts = builder.loop(0, end, stride, steps, [*sums, *[zero] * (count * (chains - 1))])
            sums = [reduce(Expr.__add__, parts[n::count]) for n in range(count)]
            return sums if whole else builder.loop(end, depth, self.group, step, sums)

        return loops(builder, outer, sweep, [zero] * count)

    def _stepper(
        self, rows: Sequence[Index], panel: Index, columns: range
    ) -> Callable[..., Sequence[Expr]]:
        """A function `step(term, *sums)`, which adds one group of terms to each sum.

        With `lane`, that group has this place in a whole vector of each row's data.
        """
        builder, last = self.builder, self.op.point[-1]
        first_weight = panel.emit(builder)
        starts = [row.substitute({last: 0}).emit(builder) for row in rows]

        def step(term: Expr, *sums: Expr, lane: int | None = None) -> Sequence[Expr]:
            here = first_weight + term * self.columns
            together = 2 if self._in_pairs(columns) else 1

            @cache
            def load(column: int) -> Sequence[Expr]:
                return self._weights(here, column * self.group, together)

            def weights(row: int, column: int) -> Expr:
                if self.two_rows:
                    return load(column + row % 2 * self.lanes // 2)[0]
                number = column // self.lanes % together
                return load(column - number * self.lanes)[number]

            @cache
            def data(row: int) -> Expr:
                return self._data(starts[row] + (rows[row].slope(last) * term).emit(builder), lane)

            @cache
            def both(first: int) -> Expr:
                upper, lower = (reinterpret(data(row), i64) for row in (first, first + 1))
                return reinterpret(shuffle(upper, [0, 2], lower), i8)

            totals = dict(zip(product(range(self._slots(len(rows))), columns), sums))
            # The shorter side stays in registers while the longer one passes by.
            by_column = len(rows) < len(columns)
            by_column |= self.two_rows is not None or lane is not None
            for row, column in sorted(totals, key=lambda place: place[by_column]):
                total = totals[row, column]
                if self.two_rows and row | 1 < len(rows):
                    total = self.two_rows(total, both(row & ~1), weights(row, column))
                else:
                    own = data(min(row, len(rows) - 1))
                    total = self._multiply_add(total, own, weights(row, column))
                totals[row, column] = total
            return list(totals.values())

        return step

    def _in_pairs(self, columns: range) -> bool:
        """Whether one load gives two vectors: a bf16 is the upper half of an f32, so the even
        columns and the odd ones are each one instruction away."""
        widens = (get_element_type_or_self(self.op.panels.type), self.element) == (bf16, f32)
        return widens and not self.dot_product and len(columns) % 2 == 0

    def _weights(self, start: Expr, offset: int, vectors: int) -> Sequence[Expr]:
        count = self.lanes * self.group * vectors // (2 if self.two_rows else 1)
        weights = self._read_weights(start, offset, count)
        if vectors == 2:
            pairs = reinterpret(weights, i32)
            return [reinterpret(half, f32) for half in (pairs << 16, pairs & -0x10000)]
        if self.dot_product or weights.element_type == self.element:
            return [weights]
        return [weights.convert(arith.ExtFOp, self.element)]

    def _data(self, offset: Expr, lane: int | None) -> Expr:
        """One group of a row's terms, repeated for every column."""
        buffer = self.data.source
        if not self.dot_product:
            return self._read(buffer, offset, None).splat(self.lanes)
        word, element = (
            IntegerType(self.dot_product.group_bits),
            get_element_type_or_self(buffer.type),
        )
        if lane is not None:
            groups = self._read(buffer, offset - lane * self.group, self.lanes * self.group)
            return reinterpret(shuffle(reinterpret(groups, word), [lane] * self.lanes), element)
        group = first_lane(reinterpret(self._read(buffer, offset, self.group), word))
        return reinterpret(group.splat(2 if self.two_rows else self.lanes), element)

    def _multiply_add(self, total: Expr, data: Expr, weights: Expr) -> Expr:
        if self.dot_product:
            return self.dot_product.accumulate(total, data, weights)
        if total.is_float and self.target.has_fma:
            return data.apply(math.FmaOp, weights, total)
        return total + data * weights
