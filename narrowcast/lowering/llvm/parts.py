"""How the body of a `machine.parallel` becomes a function, and how that is called.

Work that repays more than one thread goes to the outside function `SHARE`. That takes a `Job`,
calls its body on ranges that cover the count, and returns the earliest range's message, or null.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from llvmlite import ir

from narrowcast.lowering.llvm.scratch import ALIGNMENT
from narrowcast.lowering.llvm.types import BYTE, POINTER, SIZE, advance, call, on_stack

SHARE = "narrowcast_share"

PART = ir.FunctionType(POINTER, [POINTER, SIZE, SIZE, SIZE])
"""Takes the captures, the ends of a range and its thread's seat. Returns null or a message."""


class Job(NamedTuple):
    body: Any
    captures: Any
    count: Any
    work: Any
    threads: Any
    """The most that are of use: from 2 to the count."""
    far_threads: Any
    """No more than these are of use on cores that are far apart. It may be 0."""
    inner_threads: Any
    """The most that the jobs inside the body could use, if this one left the pool to them."""
    seat: Any
    """The caller's, which is 0 unless it is a worker."""

    @staticmethod
    def types() -> list[Any]:
        return [PART.as_pointer(), POINTER, *[SIZE] * 6]


class Captures:
    """The values that a body takes from around it, side by side. Constants need no place."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._places: dict[int, tuple[Any, int]] = {}
        self.size = 0
        for value in values:
            if (
                not isinstance(value, ir.Constant | ir.GlobalValue)
                and id(value) not in self._places
            ):
                self._places[id(value)] = value, self.size
                self.size += 8 * (value.type.count if isinstance(value.type, ir.VectorType) else 1)

    def store(self, builder: ir.IRBuilder, address: Any) -> None:
        for value, offset in self._places.values():
            builder.store(value, advance(builder, address, offset), align=8)

    def load(self, builder: ir.IRBuilder, address: Any, value: Any) -> Any:
        """What stands for `value` in the body."""
        if id(value) not in self._places:
            return value
        _, offset = self._places[id(value)]
        return builder.load(advance(builder, address, offset), typ=value.type, align=8)


class CaptureRoom:
    """Stack memory that all the jobs of a function use in turn, in cache lines of its own."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._size, self.address = 0, on_stack(builder, BYTE, 0)
        self.address.align = ALIGNMENT

    def fit(self, captures: Captures) -> Any:
        self._size = max(self._size, -(-captures.size // ALIGNMENT) * ALIGNMENT)
        self.address.allocated_type = ir.ArrayType(BYTE, self._size)
        return self.address


def run_parts(
    builder: ir.IRBuilder,
    body: Any,
    captures: Any,
    count: Any,
    work: Any,
    share: int,
    far: Any,
    inner: Any,
    seat: Any,
) -> Any:
    """The message. Small work costs one comparison and a direct call."""
    threads = call(builder, "llvm.smin", SIZE, [count, builder.sdiv(work, SIZE(share))], SIZE)
    job = Job(body, captures, count, work, threads, far, inner, seat)
    ends: list[tuple[Any, Any]] = []
    with builder.if_else(builder.icmp_signed(">", threads, SIZE(1))) as (shared, alone):
        with shared:
            ends.append((call(builder, SHARE, POINTER, job), builder.block))
        with alone:
            ends.append((builder.call(body, [captures, SIZE(0), count, seat]), builder.block))
    message = builder.phi(POINTER)
    for end in ends:
        message.add_incoming(*end)
    return message
