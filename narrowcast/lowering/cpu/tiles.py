"""What the kernels of a contraction share: where its weights lie, and where its sums go."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr, with_lanes
from narrowcast.lowering.cpu.dot_products import DotProduct
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.indices import Index, IndexLike, dot, emit_all, row_major_strides, volume
from narrowcast.lowering.nests import ValueMap, copy_ops, maker_of, ops_for, read
from narrowcast.lowering.vectors import CACHE_LINE_BYTES, bits_in, prefetch_after

# Weights beyond this size come from the last cache or from memory, which the CPU's own prefetching
# does not keep up with.
_PREFETCH_FROM_BYTES = 512 << 10

Point = dict[SSAValue, IndexLike]

OnPanel = Callable[[Expr, Expr], None]


class Strip(NamedTuple):
    """Two ways to call a body with each panel of a strip, and its place there."""

    forward: Callable[[OnPanel], None]
    in_turns: Callable[[OnPanel], None]
    """Backward on every other trip of the loop around the contraction."""


def panel_bytes(op: machine.ContractOp) -> int:
    elements = volume([*op.sizes, len(op.sums), op.width.value.data]).estimate
    return elements * bits_in(op.panels.type) // 8


def dot_product_of(op: machine.ContractOp, target: Target) -> DotProduct | None:
    types = op.yielded[0].type, get_element_type_or_self(op.panels.type)
    return target.dot_product_for(*types) if op.group.value.data > 1 else None


def is_staged(op: machine.ContractOp, target: Target) -> bool:
    dot_product = dot_product_of(op, target)
    return dot_product is not None and dot_product.word_pairs is not None


def tile_shape(op: machine.ContractOp, target: Target) -> tuple[int, int]:
    """The most rows, and vectors of sums in each, that stay in registers."""
    on_bytes = dot_product_of(op, target) is not None and op.yielded[0].type == i8
    rows, vectors = target.byte_tile if on_bytes else target.tile
    in_panel = len(op.sums) * op.width.value.data // target.lanes(op.sums[0].type)
    # One pass, and not 2 + 1.
    return (rows * 2 // 3, 3) if (vectors, in_panel) == (2, 3) else (rows, vectors)


class Tiles:
    """Computes tiles of one `machine.contract` into a small buffer, for the epilogue to read."""

    def __init__(
        self,
        builder: Builder,
        op: machine.ContractOp,
        consumer: machine.NestOp,
        strip: int,
        target: Target,
    ) -> None:
        self.builder, self.op, self.target = builder, op, target
        self.width, self.group = op.width.value.data, op.group.value.data
        self.element = op.sums[0].type
        self.lanes = target.lanes(self.element)
        self.columns = len(op.sums) * self.width
        self.dot_product = dot_product_of(op, target)
        self.max_rows, self.max_vectors = tile_shape(op, target)
        data = maker_of(op.yielded[0])
        assert isinstance(data, machine.ReadOp)
        self.data = data
        total_columns = Index.of(consumer.sizes[consumer.point.index(op.column)]).estimate
        self.prefetches = panel_bytes(op) * total_columns // self.width >= _PREFETCH_FROM_BYTES
        self.buffers: list[machine.AllocOp] = []
        """Each thread needs its own."""
        self._start_ops = ops_for(op.start, consumer)
        self._strip_width = strip * self.width
        sizes = [self.max_rows, len(op.sums), self._strip_width]
        self._strides = row_major_strides(sizes)
        self._tile = self._allocate(sizes, self.element)

    def sums(self, row: Expr, column: Expr) -> list[Expr]:
        places = [(row, number, column) for number in range(len(self.op.sums))]
        return [read(self.builder, self._tile, [dot(place, self._strides)]) for place in places]

    def _allocate(self, sizes: Sequence[IndexLike], element: Attribute) -> SSAValue:
        op = self.builder.insert(machine.AllocOp(emit_all(self.builder, sizes), element))
        self.buffers.append(op)
        return op.buffer

    def _panel_start(self, values: ValueMap, panel: Expr) -> Index:
        """`values` gains what the offset is computed from."""
        copy_ops(self.builder, self._start_ops, values)
        start = values.get(self.op.start[0], self.op.start[0])
        return volume([*self.op.sizes, self.columns, panel]) + start

    def _corner(self, column: Expr, place: Expr) -> Expr:
        """Where the first row's sum goes, for a column of the panel at that place in its strip."""
        if len(self.op.sums) > 1:
            column = column // self.width * self._strip_width + column % self.width
        return place * self.width + column

    def _load(self, row: IndexLike, corner: Expr) -> Expr:
        offset = self._strides[0] * row + corner
        return self._read(self._tile, offset.emit(self.builder), self.lanes)

    def _store(self, total: Expr, row: IndexLike, corner: Expr) -> None:
        self._write(total, self._tile, self._strides[0] * row + corner)

    def _write(self, value: Expr, buffer: SSAValue, offset: Index) -> None:
        self.builder.insert(machine.WriteOp(value.value, buffer, offset.emit(self.builder).value))

    def _read(self, buffer: SSAValue, offset: Expr, lanes: int | None) -> Expr:
        type = with_lanes(buffer.type, lanes)
        return self.builder.emit(machine.ReadOp(buffer, [offset.value], None, type))

    def _read_weights(self, start: Expr, offset: int, count: int) -> Expr:
        """The first read of each cache line from `start` on also asks for a later one."""
        at, offset_bytes = start + offset, offset * bits_in(self.op.panels.type) // 8
        if self.prefetches and offset_bytes % CACHE_LINE_BYTES == 0:
            prefetch_after(self.builder, self.op.panels, at, count)
        return self._read(self.op.panels, at, count)
