"""The `tile-contractions` pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import to_dense
from narrowcast.dialects.builder import INDEX, Builder, Expr
from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.cpu.merged_rows import QUAD
from narrowcast.lowering.cpu.register_tiles import RegisterTiles, Upcoming
from narrowcast.lowering.cpu.share_work import move_here, share
from narrowcast.lowering.cpu.staged_tiles import StagedTiles
from narrowcast.lowering.cpu.steps import Sharing, Steps
from narrowcast.lowering.cpu.targets import HOST, Target, target_for
from narrowcast.lowering.cpu.tiles import OnPanel, Point, Strip, is_staged, panel_bytes, tile_shape
from narrowcast.lowering.cpu.work import contractions_in, is_too_small
from narrowcast.lowering.independence import has_checks
from narrowcast.lowering.indices import Index, ceil_divide, constant_of, emit_all, volume
from narrowcast.lowering.nests import (
    ValueMap,
    copy_ops,
    dependencies,
    erase,
    functions,
    loops,
    nest,
    nests_in,
    read,
)
from narrowcast.lowering.support import require_buffers

# This many rows of data stay in the second-level cache while all of the weights pass by.
_BAND_ROWS = 120

# An epilogue is often one long chain of dependent instructions. It takes a strip of several panels
# at once, to have several chains under way, as long as their weights stay cached for the next rows.
_STRIP_PANELS = 4
_STRIP_BYTES = 128 << 10


@dataclass(frozen=True)
class TileContractionsPass(ModulePass):
    """Split each nest that has contractions into register tiles, followed by their epilogue.

    A strip of weights serves a whole band of rows while it is cached. A loop that reuses the
    weights walks them forward and backward in turn, so that it starts on those still cached.

    With `parallel`, threads share out the tiles in their order: with few rows each gets a slice of
    the weights, the same at every step, and with many it gets bands of rows.
    """

    name = "tile-contractions"
    cpu: str = HOST
    parallel: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_for(self.cpu)
        for function in functions(op):
            require_buffers(function)
            near, far = (Steps(function, target, x) for x in (thresholds.NEAR, thresholds.FAR))
            consumers = [nest for nest in nests_in(function) if contractions_in(nest)]
            plans = [
                (near.sharing(x), far.sharing(x)) if self.parallel else None for x in consumers
            ]
            for consumer, near_and_far in zip(consumers, plans):
                _Tiling(consumer, target, near_and_far).emit()
                erase(consumer)


def _groups(first: Expr, last: Expr, size: Expr, body: Callable[[Expr, Expr, Expr], None]) -> None:
    """Call `body(group, first, last)` for each group of that size with its part of a range."""

    def group(number: Expr) -> None:
        body(number, (first - number * size).max(0), (last - number * size).min(size))

    first.builder.loop(first // size, (last + size - 1) // size, 1, group)


class _Tiling:
    def __init__(
        self,
        consumer: machine.NestOp,
        target: Target,
        near_and_far: tuple[Sharing, Sharing] | None,
    ) -> None:
        contractions, self.plans = contractions_in(consumer), near_and_far
        self.consumer, self.builder = consumer, Builder.before(consumer)
        self.column, self.width = contractions[0].column, contractions[0].width.value.data
        self.sizes = dict(zip(consumer.point, consumer.sizes))
        batch = dependencies([x for op in contractions for x in op.start], consumer)
        long = [index for index, size in self.sizes.items() if constant_of(size) != 1]
        self.row_axes = [index for index in long if index not in {self.column, *batch}]
        """All that share the weights. Their points, in order, are the rows."""
        self.rows = volume(self.sizes[index] for index in self.row_axes).emit(self.builder)
        self.columns = self.builder.expr(self.sizes[self.column])
        self.panels = ceil_divide(self.builder, self.columns, self.width)
        fitting = _STRIP_BYTES // max(1, sum(map(panel_bytes, contractions)))
        self.period = near_and_far[0].period if near_and_far else None
        if self.period:  # At least two threads get columns of each period.
            fitting = min(fitting, self.period // (2 * self.width))
        self.strip = max(1, min(_STRIP_PANELS, fitting, self.panels.estimate))
        staged = [op for op in contractions if is_staged(op, target)]
        self.height = min(tile_shape(op, target)[0] for op in contractions)
        if staged:
            self.height -= self.height % QUAD
        self.band_tiles = _BAND_ROWS // self.height
        static, band_rows = constant_of(self.rows.value), self.band_tiles * self.height
        self.heights = list(range(1, self.height + 1))
        """The numbers of rows that a tile may have."""
        if static is not None:
            band_rows = min(band_rows, static)
            self.heights = sorted({min(static, self.height), static % self.height} - {0})
        self.direct = [
            RegisterTiles(self.builder, op, consumer, self.strip, target)
            for op in contractions
            if op not in staged
        ]
        self.staged = [
            StagedTiles(
                self.builder, op, consumer, self.strip, target, self.rows, band_rows, self.heights
            )
            for op in staged
        ]
        self.kernels = [*self.direct, *self.staged]
        self.outer_axes = [x for x in self.sizes if x not in (*self.row_axes, self.column)]
        # Checks keep their order, so that the first to fail is the same for any number of threads.
        self.backward = None if has_checks(consumer) else self._is_odd_trip()

    def _is_odd_trip(self) -> Expr | None:
        loop = self.consumer.parent_op()
        if not isinstance(loop, scf.ForOp) or loop.lb.type != INDEX:
            return None
        trip = (self.builder.expr(loop.body.block.args[0]) - loop.lb) // loop.step
        return (trip & 1).compare("ne", 0)

    def _walk(self, count: Expr, body: Callable[[Expr], None]) -> None:
        def step(point: Sequence[Expr], _: object) -> None:
            (index,) = point
            body(index if self.backward is None else self.backward.select(count - 1 - index, index))

        loops(self.builder, [count], step)

    def emit(self) -> None:
        builder, plans = self.builder, self.plans
        strips = ceil_divide(builder, self.panels, self.strip)
        tiles = ceil_divide(builder, self.rows, self.height)
        count = volume([*(self.sizes[index] for index in self.outer_axes), tiles, strips])
        if plans is None or is_too_small(plans[0].work, plans[0].least) or count == 1:
            self._whole(strips.emit(builder))
        else:
            share(builder, count, *plans, partial(self._part, tiles, strips))

    def _part(self, tiles: Index, strips: Index, first: Expr, last: Expr) -> None:
        """A range of the tiles, numbered in the order of `_whole`."""
        builder = self.builder
        for kernel in self.kernels:
            for buffer in kernel.buffers:
                move_here(builder, buffer)

        def matrix(number: Expr, first: Expr, last: Expr) -> None:
            point = self._point_of(number, self.outer_axes)
            values = dict(zip(point, emit_all(builder, point.values())))

            def band(number: Expr, first: Expr, last: Expr) -> None:
                top = number * self.band_tiles
                length = (tiles.emit(builder) - top).min(self.band_tiles)
                tiles_from = self._band(values, top * self.height)

                def strip(number: Expr) -> None:
                    before = self._rank(number) * length
                    ends = (first - before).max(0), (last - before).min(length)
                    start, stop = ((top + end) * self.height for end in ends)
                    body = partial(tiles_from, number * self.strip)
                    builder.loop(start, stop, self.height, body)

                # Passing over the strips of others is quicker than dividing to find one's own.
                self._walk(strips.emit(builder), strip)

            _groups(first, last, (strips * self.band_tiles).emit(builder), band)

        if volume(self.sizes[index] for index in self.outer_axes) == 1:
            matrix(builder.constant(0), first, last)
        else:
            _groups(first, last, (tiles * strips).emit(builder), matrix)

    def _rank(self, strip: Expr) -> Expr:
        """Its place in the order in which strips are shared out.

        Going by their columns within a period, a thread makes the sums that it will go on to use.
        """
        if not self.period or self.panels.constant is None:
            return strip
        middles = (np.arange(0, self.panels.constant, self.strip) + self.strip / 2) * self.width
        ranks = np.argsort(np.argsort(middles % self.period, kind="stable"))
        table = self.builder.insert(machine.DataOp(to_dense(ranks, INDEX)))
        return read(self.builder, table.buffer, [strip])

    def _whole(self, strips: Expr) -> None:
        builder, outer, band_rows = self.builder, self.outer_axes, self.band_tiles * self.height

        def at(point: Sequence[Expr], _: object) -> None:
            values = dict(zip(outer, builder.values(point)))

            def band(top: Expr) -> None:
                bottom = (top + band_rows).min(self.rows)
                tiles_from = self._band(values, top)

                def strip(number: Expr) -> None:
                    tiles = partial(tiles_from, number * self.strip)
                    builder.loop(top, bottom, self.height, tiles)

                self._walk(strips, strip)

            builder.loop(0, self.rows, band_rows, band)

        loops(builder, [self.sizes[index] for index in outer], at)

    def _point_of(self, row: Expr, axes: Sequence[SSAValue]) -> Point:
        point = Point()
        for index in reversed(axes[1:]):
            quotient = row // self.sizes[index]
            point[index], row = Index.of(row) - Index.of(quotient) * self.sizes[index], quotient
        return point | dict.fromkeys(axes[:1], row)

    def _band(self, values: ValueMap, top: Expr) -> Callable[[Expr, Expr], None]:
        """Stage a band's rows. What is returned computes its tiles, by first panel and top row."""
        for kernel in self.staged:
            rows = (self.rows - top).min(self.band_tiles * self.height)
            kernel.stage(rows, lambda row: Point(values) | self._point_of(top + row, self.row_axes))
        return partial(self._tiles, values, top)

    def _tiles(self, values: ValueMap, band_top: Expr, first_panel: Expr, top: Expr) -> None:
        """One tile's height of rows, across one strip."""
        builder, rows = self.builder, (self.rows - top).min(self.height)
        panels = builder.constant(self.strip)
        if self.panels.constant is None or self.panels.constant % self.strip:
            panels = (self.panels.emit(builder) - first_panel).min(self.strip)

        def by_place(body: OnPanel) -> Callable[[Expr], None]:
            return lambda place: body(first_panel + place, place)

        def forward(body: OnPanel) -> None:
            builder.loop(0, panels, 1, by_place(body))

        def in_turns(body: OnPanel) -> None:
            self._walk(panels, by_place(body))

        strip = Strip(forward, in_turns)
        for kernel in self.staged:
            kernel.compute(values, top - band_top, rows, strip)
        if self.direct and self.heights:
            self._direct_tiles(values, top, rows, strip)
        self._epilogue(values, top, rows, first_panel * self.width)

    def _direct_tiles(self, values: ValueMap, top: Expr, rows: Expr, strip: Strip) -> None:
        builder, static = self.builder, constant_of(self.rows.value)
        # Rows that lie on several axes each have an address of their own anyway, so a kernel can
        # stand in for a lower one by repeating the last row. That saves compiling a few.
        repeats = static is None and len(self.row_axes) > 1
        numbers = [top + n for n in range(self.height)]
        numbers = [n.min(self.rows - 1) if repeats else n for n in numbers]
        points = [self._point_of(n, self.row_axes) for n in numbers]

        step = builder.constant(self.strip)
        step = step if self.backward is None else self.backward.select(-step, step)
        upcoming = Upcoming(step, top // self.height)

        def dispatch(height: int, *others: int) -> None:
            is_one_of_many = height == self.height and (static is None or static > height)

            def compute(panel: Expr, place: Expr) -> None:
                for kernel in self.direct:
                    later = upcoming if is_one_of_many else None
                    kernel.compute(values, points[:height], panel, place, later)

            run = partial(strip.in_turns, compute)
            if others:
                builder.branch(rows <= height, run, lambda: dispatch(*others))
            else:
                run()

        dispatch(
            *(n for n in self.heights if not repeats or n.bit_count() == 1 or n == self.height)
        )

    def _epilogue(self, outer: ValueMap, top: Expr, rows: Expr, left: Expr) -> None:
        builder, full = self.builder, self.strip * self.width

        def finish(row: Expr, column: Expr) -> None:
            values = outer | {self.column: (left + column).value}
            point = self._point_of(top + row, self.row_axes)
            values.update(zip(point, emit_all(builder, point.values())))
            for kernel in self.kernels:
                values.update(zip(kernel.op.sums, builder.values(kernel.sums(row, column))))
            rest = [op for op in self.consumer.block.ops if not isinstance(op, machine.ContractOp)]
            copy_ops(builder, rest[:-1], values)

        def across(columns: int | Expr) -> None:
            nest(builder, [rows, columns], finish)

        static = constant_of(self.columns.value)
        if static is None:
            across((self.columns - left).min(full))
        elif static < full or static % full == 0:
            across(min(static, full))
        else:
            is_full = left + full <= self.columns
            builder.branch(is_full, lambda: across(full), lambda: across(static % full))
