"""Where a tensor's elements lie in a flat buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from xdsl.ir import Attribute, SSAValue
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.indices import (
    Index,
    IndexLike,
    compact,
    dot,
    emit_all,
    indices_of,
    row_major_strides,
)
from narrowcast.lowering.nests import nest, read
from narrowcast.lowering.shapes import Sizes, Window, collapse


@dataclass(eq=False)
class Buffer:
    memory: SSAValue
    writable: bool
    tenants: dict[SSAValue, int] = field(default_factory=dict[SSAValue, int])
    """The tensors that lie in it, and until when each is needed."""

    @property
    def element(self) -> Attribute:
        return get_element_type_or_self(self.memory.type)


@dataclass(frozen=True)
class View:
    buffer: Buffer
    offset: Index
    strides: Sizes
    sizes: Sizes = field(compare=False)

    @classmethod
    def whole(cls, memory: SSAValue, sizes: Sizes, *, writable: bool) -> View:
        return cls(Buffer(memory, writable), Index.of(0), row_major_strides(sizes), sizes)

    @classmethod
    def allocate(cls, builder: Builder, element: Attribute, sizes: Sizes) -> View:
        sizes = indices_of(compact(builder, sizes))
        memory = builder.emit(machine.AllocOp(emit_all(builder, sizes), element))
        return cls.whole(memory.value, sizes, writable=True)

    @property
    def is_packed(self) -> bool:
        """Whether it fills the start of its buffer, in row-major order."""
        flat = self.collapsed([range(len(self.sizes))])
        return flat is not None and flat.strides == (1,) and self.offset == 0

    def address(self, indices: Sequence[IndexLike]) -> Index:
        return self.offset + dot(indices, self.strides)

    def sliced(self, window: Window) -> View:
        strides = tuple(self.strides[axis] * window.strides[axis] for axis in window.kept)
        return View(self.buffer, self.address(window.offsets), strides, window.kept_sizes)

    def expanded(self, groups: Sequence[Sequence[int]], sizes: Sizes) -> View:
        strides = [
            stride * inner
            for stride, group in zip(self.strides, groups)
            for inner in row_major_strides([sizes[axis] for axis in group])
        ]
        return replace(self, strides=tuple(strides) or row_major_strides(sizes), sizes=sizes)

    def collapsed(self, groups: Sequence[Sequence[int]]) -> View | None:
        """The view with each group of axes joined, unless a group has gaps."""
        strides: list[Index] = []
        for group in groups:
            long = [axis for axis in group if self.sizes[axis] != 1]
            for outer, inner in pairwise(long):
                if self.strides[outer] != self.strides[inner] * self.sizes[inner]:
                    return None
            strides.append(self.strides[long[-1]] if long else Index.of(1))
        return replace(self, strides=tuple(strides), sizes=collapse(self.sizes, groups))

    def write(self, builder: Builder, element: SSAValue, indices: Sequence[IndexLike]) -> None:
        offset = self.address(indices).emit(builder).value
        builder.insert(machine.WriteOp(element, self.buffer.memory, offset))

    def fill_from(self, builder: Builder, source: View) -> View:
        def move(*point: Expr) -> None:
            element = read(builder, source.buffer.memory, [source.address(point)])
            self.write(builder, element.value, point)

        if source != self:
            nest(builder, self.sizes, move)
        return self

    def copy(self, builder: Builder) -> View:
        return View.allocate(builder, self.buffer.element, self.sizes).fill_from(builder, self)
