"""The `tile-contractions` pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.lowering.builder import Builder, Expr
from narrowcast.lowering.cpu.register_tiles import RegisterTiles
from narrowcast.lowering.cpu.targets import HOST, Target, target_for
from narrowcast.lowering.indices import ceil_divide, constant_of
from narrowcast.lowering.nests import (
    ValueMap,
    copy_ops,
    dependencies,
    erase,
    functions,
    loops,
    nest,
    nests_in,
)
from narrowcast.lowering.simplify import remove_unused

# This many rows of data stay in the second-level cache while all of the weights pass by.
_BAND_ROWS = 120


@dataclass(frozen=True)
class TileContractionsPass(ModulePass):
    """Split each nest that has contractions into register tiles, each followed by its epilogue.

    One panel of weights serves a whole band of rows while it is cached. A loop that reuses the
    weights walks the panels forward and backward in turn, so that it starts on those still cached.
    """

    name = "tile-contractions"
    cpu: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_for(self.cpu)
        for function in functions(op):
            for consumer in nests_in(function):
                if found := [x for x in consumer.block.ops if isinstance(x, machine.ContractOp)]:
                    _Tiling(consumer, found, target).emit()
                    erase(consumer)
            remove_unused(function)


class _Tiling:
    def __init__(
        self, consumer: machine.NestOp, contractions: Sequence[machine.ContractOp], target: Target
    ) -> None:
        self.consumer, self.builder = consumer, Builder.before(consumer)
        self.column, self.width = contractions[0].column, contractions[0].width.value.data
        self.sizes = dict(zip(consumer.point, consumer.sizes))
        batch = dependencies([x for op in contractions for x in op.start], consumer)
        long = [index for index, size in self.sizes.items() if constant_of(size) != 1]
        self.row = next((i for i in reversed(long) if i not in {self.column, *batch}), None)
        self.rows = self.builder.expr(self.sizes[self.row] if self.row else 1)
        self.kernels = [
            RegisterTiles(self.builder, op, consumer, self.row, target) for op in contractions
        ]
        self.height = min(kernel.max_rows for kernel in self.kernels)
        self.backward = self._is_odd_trip(contractions[0].panels)

    def _is_odd_trip(self, panels: SSAValue) -> Expr | None:
        loop = self.consumer.parent_op()
        if not isinstance(loop, scf.ForOp) or loop.lb.type != self.rows.type:
            return None
        trip = (self.builder.expr(loop.body.block.args[0]) - loop.lb) // loop.step
        return (trip & 1).compare("ne", 0)

    def emit(self) -> None:
        builder = self.builder
        outer = [index for index in self.sizes if index not in (self.row, self.column)]
        blocks = ceil_divide(builder, self.sizes[self.column], self.width).emit(builder)
        band_rows = _BAND_ROWS // self.height * self.height

        def at(point: Sequence[Expr], _: object) -> None:
            values = dict(zip(outer, builder.values(point)))

            def band(top: Expr) -> None:
                bottom = (top + band_rows).min(self.rows)

                def panel(block: Expr) -> None:
                    if self.backward is not None:
                        block = self.backward.select(blocks - 1 - block, block)
                    builder.loop(
                        top, bottom, self.height, lambda row: self._tile(values, row, block)
                    )

                builder.loop(0, blocks, 1, panel)

            builder.loop(0, self.rows, band_rows, band)

        loops(builder, [self.sizes[index] for index in outer], at)

    def _tile(self, values: ValueMap, row: Expr, block: Expr) -> None:
        builder, static = self.builder, constant_of(self.rows.value)
        count = (self.rows - row).min(self.height)
        if static is None:
            heights = [1, *range(self.height, 1, -1)][: self.height]
        else:
            heights = sorted({min(static, self.height), static % self.height} - {0})

        def dispatch(first: int, *others: int) -> None:
            def run() -> None:
                for kernel in self.kernels:
                    kernel.compute(values, row, first, block)

            if others:
                builder.branch(count.compare("eq", first), run, lambda: dispatch(*others))
            else:
                run()

        if heights:
            dispatch(*heights)
        left = block * self.width
        columns = builder.expr(self.sizes[self.column])
        full, rest = divmod(constant_of(columns.value) or -1, self.width)

        def epilogue(width: int | Expr) -> None:
            nest(builder, [count, width], lambda i, j: self._finish(values, row, left, i, j))

        if full > 0 and rest == 0:
            epilogue(self.width)
        elif full == 0:
            epilogue(rest)
        else:
            last = columns - left if full < 0 else rest
            is_full = left + self.width <= columns
            builder.branch(is_full, lambda: epilogue(self.width), lambda: epilogue(last))

    def _finish(self, outer: ValueMap, top: Expr, left: Expr, row: Expr, column: Expr) -> None:
        values = outer | {self.column: (left + column).value}
        if self.row:
            values[self.row] = (top + row).value
        for kernel in self.kernels:
            values.update(zip(kernel.op.sums, self.builder.values(kernel.sums(row, column))))
        rest = [op for op in self.consumer.block.ops if not isinstance(op, machine.ContractOp)]
        copy_ops(self.builder, rest[:-1], values)
