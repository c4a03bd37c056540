"""The inner loops for bytes on x86 without VNNI, where multiplying them as they are can saturate.

Rows are merged, four at a time, into three of 16 bits. A row that is left over stays in bytes: the
instruction gets their magnitudes, and each weight is inverted where the data is negative.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import product
from math import gcd

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import i8, i16, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import Array, to_array
from narrowcast.dialects.builder import Builder, Expr, with_lanes
from narrowcast.lowering.cpu.merged_rows import MERGED, QUAD, block_terms, merge, separate
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.cpu.tiles import Point, Strip, Tiles
from narrowcast.lowering.indices import (
    Index,
    IndexLike,
    constant_of,
    dot,
    row_major_strides,
    volume,
)
from narrowcast.lowering.nests import ValueMap, loops, nest, offset_of, read, reduction
from narrowcast.lowering.vectors import CACHE_LINE_BYTES, first_lane, reinterpret, shuffle

# With fewer terms, separating the sums takes longer than merging the rows has saved.
_MERGE_FROM_TERMS = 72

# Room for a whole band spares small products the sizing of a buffer, but long rows would waste it.
_WHOLE_BAND_TERMS = 4096

_UNROLL = 2
_VECTORS_SEPARATED_AT_ONCE = 4

_Step = Callable[..., Sequence[Expr]]


class StagedTiles(Tiles):
    """The data of a whole band of rows is rewritten once, for all the panels."""

    def __init__(
        self,
        builder: Builder,
        op: machine.ContractOp,
        consumer: machine.NestOp,
        strip: int,
        target: Target,
        rows: Expr,
        band_rows: int,
        heights: Collection[int],
    ) -> None:
        """`heights` has the numbers of rows that a tile may turn out to have."""
        super().__init__(builder, op, consumer, strip, target)
        self.terms = volume(op.sizes)
        merges = self.terms.estimate >= _MERGE_FROM_TERMS
        self._quads = sorted({height // QUAD for height in heights if merges} - {0})
        self._has_singles = not merges or any(height % QUAD for height in heights)
        if self._quads:
            self._block = block_terms(self._known_weights())
            self._merged = self._allocate([self._room(rows, band_rows), MERGED, self.terms], i16)
            self._halves = self._allocate([self._quads[-1] * MERGED, self.columns, 2], i32)
        if self._has_singles:
            singles = QUAD - 1 if merges else band_rows
            self._magnitudes = self._allocate([singles, self.terms], i8)
            self._masks = self._allocate([singles, self.terms], i8)
            self._excesses = self._allocate([singles], i32)

    def _room(self, rows: Expr, band_rows: int) -> IndexLike:
        """For how many quads."""
        is_short = self.terms.constant is not None and self.terms.constant <= _WHOLE_BAND_TERMS
        if is_short or constant_of(rows.value) is not None:
            return band_rows // QUAD
        return rows.min(band_rows) // QUAD

    def _known_weights(self) -> Array | None:
        data, terms = self.op.panels.owner, self.terms.constant
        if not isinstance(data, machine.DataOp) or not terms:
            return None
        weights, panel = to_array(data.value), terms * self.columns
        if any(n % panel for n in (weights.size, *Index.of(self.op.start[0]).terms.values())):
            return None
        return weights.reshape(-1, terms // self.group, self.columns, self.group)

    def _merged_among(self, rows: Expr) -> Expr:
        return rows // QUAD * QUAD if self._quads else self.builder.constant(0)

    def stage(self, rows: Expr, point_of: Callable[[Expr], Point]) -> None:
        """Prepare a band, whose rows are numbered from 0."""
        builder, sizes, merged = self.builder, self.op.sizes, self._merged_among(rows)

        def reader(row: Expr) -> Callable[[Sequence[Expr]], Expr]:
            offset = offset_of(self.data).substitute(point_of(row))
            return lambda term: read(
                builder, self.data.source, [offset.substitute(dict(zip(self.op.point, term)))]
            )

        def place(row: Expr, term: Sequence[Expr]) -> Index:
            return self.terms * row + dot(term, row_major_strides(sizes))

        def stage_quad(quad: Expr) -> None:
            readers = [reader(quad * QUAD + n) for n in range(QUAD)]

            def at(*term: Expr) -> None:
                for n, word in enumerate(merge([byte(term) for byte in readers])):
                    self._write(word, self._merged, place(quad * MERGED + n, term))

            nest(builder, sizes, at)

        def stage_single(single: Expr) -> None:
            byte = reader(merged + single)

            def at(*term: Expr) -> None:
                x = byte(term)
                self._write(x.apply(math.AbsIOp), self._magnitudes, place(single, term))
                self._write(x >> 7, self._masks, place(single, term))

            def add(term: Sequence[Expr], total: Sequence[Expr]) -> list[Expr]:
                """An inverted weight is one less than its negative."""
                return [total[0] + byte(term).min(0).convert(arith.ExtSIOp, i32)]

            nest(builder, sizes, at)
            (excess,) = reduction(builder, sizes, [builder.constant(0, i32)], add)
            self._write(excess, self._excesses, Index.of(single))

        if self._quads:
            builder.loop(0, rows // QUAD, 1, stage_quad)
        if self._has_singles:
            builder.loop(0, rows - merged, 1, stage_single)

    def compute(self, outer: ValueMap, top: Expr, rows: Expr, strip: Strip) -> None:
        """Some staged rows from `top` on, across a strip."""
        builder, merged = self.builder, self._merged_among(rows)

        def merged_rows(quads: int, panel: Expr, place: Expr) -> None:
            start = self._panel_start(dict(outer), panel)
            self._multiply_merged(top // QUAD, quads, start, place)

        def single_rows(panel: Expr, place: Expr) -> None:
            start = self._panel_start(dict(outer), panel)

            def row(number: Expr) -> None:
                single = number - merged if self._quads else top + number
                self._multiply_single(single, number, start, place)

            builder.loop(merged, rows, 1, row)

        for quads in self._quads:
            # Each block of weights is fetched during the one before it in memory.
            run = partial(strip.forward, partial(merged_rows, quads))
            builder.branch(merged.compare("eq", quads * QUAD), run)
        if self._has_singles:
            builder.branch(merged < rows, partial(strip.in_turns, single_rows))

    def _group_of(self, buffer: SSAValue, offset: Index, word: Attribute) -> Expr:
        """A group of one row's terms, which is one `word`, repeated across a vector."""
        terms = self._read(buffer, offset.emit(self.builder), self.group)
        repeated = first_lane(reinterpret(terms, word)).splat(self.target.lanes(word))
        return reinterpret(repeated, get_element_type_or_self(buffer.type))

    def _sweep(
        self,
        first: Expr,
        last: Expr,
        count: int,
        step: _Step,
        at_each_trip: Callable[[Expr], None] = lambda _: None,
    ) -> list[Expr]:
        """`count` vectors of sums, to which `step(term, *sums)` adds each group of terms."""
        builder, stride = self.builder, _UNROLL * self.group

        def unrolled(term: Expr, *sums: Expr) -> Sequence[Expr]:
            at_each_trip(term)
            for n in range(0, stride, self.group):
                sums = tuple(step(term + n, *sums))
            return sums

        whole = all(c % stride == 0 for c in self.terms.terms.values())
        end = last if whole else last // stride * stride
        zero = builder.constant(0, with_lanes(i32, self.lanes))
        sums = builder.loop(first, end, stride, unrolled, [zero] * count)
        return sums if whole else builder.loop(end, last, self.group, step, sums)

    def _multiply_merged(self, first_quad: Expr, quads: int, panel: Index, place: Expr) -> None:
        """A group of 16-bit terms takes two lanes, so each column's sum comes in two halves."""
        builder, rows, halves = self.builder, range(quads * MERGED), (0, self.lanes // 2)
        word_pairs = self.dot_product.word_pairs if self.dot_product else None
        assert word_pairs is not None
        terms = self.terms.emit(builder)

        def step(left: Expr, term: Expr, *sums: Expr) -> list[Expr]:
            here = (panel + dot([left, term], [self.group, self.columns])).emit(builder)
            count = self.lanes // 2 * self.group
            narrow = [self._read(self.op.panels, here + n * self.group, count) for n in halves]
            weights = [x.convert(arith.ExtSIOp, i16) for x in narrow]
            starts = (self.terms * (first_quad * MERGED + row) + term for row in rows)
            data = (self._group_of(self._merged, start, i64) for start in starts)
            pairs = ((x, w) for x in data for w in weights)
            return [total + word_pairs(*pair) for total, pair in zip(sums, pairs)]

        def block(first: Expr) -> None:
            last = (first + self._block).min(terms)

            def fetch(left: Expr, term: Expr) -> None:
                """As far into the next block as the work is into this one."""
                done = dot([left, term - first], [last - first, self.lanes])
                ahead = (panel + Index.of(last) * self.columns + done).emit(builder)
                for n in range(0, _UNROLL * self.group * self.lanes, CACHE_LINE_BYTES):
                    builder.insert(machine.PrefetchOp(self.op.panels, (ahead + n).value))

            def vector(left: Expr) -> None:
                count = len(rows) * len(halves)
                sums = self._sweep(first, last, count, partial(step, left), partial(fetch, left))
                for (row, column), total in zip(product(rows, halves), sums):
                    self._write(total, self._halves, self._halves_of(row, left + column))

            builder.loop(0, self.columns, self.lanes, vector)
            self._add_block(quads, first > 0, place)

        builder.loop(0, terms.max(1), self._block, block)

    def _halves_of(self, row: IndexLike, column: IndexLike) -> Index:
        return dot([row, column], [2 * self.columns, 2])

    def _add_block(self, quads: int, has_earlier: Expr, place: Expr) -> None:
        """Separating is a long chain of instructions, so several vectors go through it together."""
        builder, lanes = self.builder, self.lanes
        wide = gcd(self.columns, _VECTORS_SEPARATED_AT_ONCE * lanes)
        columns = range(0, wide, lanes)

        def add(point: Sequence[Expr], _: object) -> None:
            quad, left = point[0], point[1] * wide

            def merged(row: int) -> Expr:
                at = self._halves_of(quad * MERGED + row, left).emit(builder)
                both = self._read(self._halves, at, 2 * wide)
                return shuffle(both, range(0, 2 * wide, 2)) + shuffle(both, range(1, 2 * wide, 2))

            rows = separate(*map(merged, range(MERGED)))
            sums = [shuffle(row, range(n, n + lanes)) for row in rows for n in columns]
            corners = [self._corner(left + n, place) for n in columns]
            places = [*product((quad * QUAD + row for row in range(QUAD)), corners)]

            def added() -> list[Expr]:
                return [total + self._load(*at) for total, at in zip(sums, places)]

            for total, at in zip(builder.branch(has_earlier, added, lambda: sums), places):
                self._store(total, *at)

        loops(builder, [quads, self.columns // wide], add)

    def _multiply_single(self, single: Expr, row: Expr, panel: Index, place: Expr) -> None:
        builder, columns = self.builder, range(0, self.columns, self.lanes)
        assert self.dot_product
        accumulate, count = self.dot_product.accumulate, self.lanes * self.group

        def step(term: Expr, *sums: Expr) -> list[Expr]:
            here = (panel + Index.of(term) * self.columns).emit(builder)
            magnitudes = self._group_of(self._magnitudes, self.terms * single + term, i32)
            mask = self._group_of(self._masks, self.terms * single + term, i32)
            weights = (self._read_weights(here, n * self.group, count) for n in columns)
            return [accumulate(total, magnitudes, x ^ mask) for total, x in zip(sums, weights)]

        sums = self._sweep(builder.constant(0), self.terms.emit(builder), len(columns), step)
        excess = read(builder, self._excesses, [single]).splat(self.lanes)
        for column, total in zip(columns, sums):
            self._store(total - excess, row, self._corner(builder.constant(column), place))
