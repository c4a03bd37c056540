"""The pool's memory, and a builder for the functions that work on it. All zeros is a new pool."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from enum import IntEnum
from functools import reduce
from typing import Any

from llvmlite import ir

from narrowcast.lowering.llvm.types import (
    INT,
    POINTER,
    SIZE,
    advance,
    call,
    on_stack,
    store_atomic,
)
from narrowcast.runtime.threads import MAX_THREADS

BLOCK_WORDS = 16
"""Processors fetch cache lines in pairs."""

_CLOCK_MONOTONIC = 1


class Shared(IntEnum):
    """The words at the start. Those of the first block belong to the caller that set `BUSY`."""

    BUSY = 0
    WORKERS = 1
    REFUSED = 2
    """The seats for which the system would give no thread."""
    CORES = 3
    QUOTA = 4
    BACKLOG = 5
    """The work that has come without a break since workers were last woken."""
    BREAK = 6
    """The time from which more work counts as coming after a break."""
    SLOW_LOOKS = 7
    """How many looks at a worker's seat in a row have taken long."""
    FORGONE = 8
    """The work that has stayed with its caller because of that."""
    AWAKE = BLOCK_WORDS
    NEXT_PIECE = 2 * BLOCK_WORDS
    SEATS = 3 * BLOCK_WORDS


class Seat(IntEnum):
    """A block for each thread; the first is the caller's. A job goes over in one cache line."""

    STATE = 0
    BODY = 1
    CAPTURES = 2
    COUNT = 3
    PIECES = 4
    DRAWS = 5
    """Whether there are more pieces than the one that has the seat's number."""
    MODE = 6
    MESSAGE = 7
    FAILED_PIECE = 8
    ASLEEP = 9
    THREAD = 10
    JOBS = 11
    """How many jobs the worker has taken."""


class State(IntEnum):
    IDLE = 0
    OFFERED = 1
    TAKEN = 2
    QUIT = 3


POOL_WORDS = Shared.SEATS + MAX_THREADS * BLOCK_WORDS


def word(number: Any) -> Any:
    return SIZE(int(number)) if isinstance(number, int) else number


class Words:
    """A row of 64-bit words, which other threads may use too."""

    def __init__(self, builder: ir.IRBuilder, address: Any) -> None:
        self.builder, self.address = builder, address

    def at(self, position: Any) -> Any:
        return advance(self.builder, self.address, word(position), SIZE)

    def get(self, position: int, ordering: str = "monotonic", type: Any = SIZE) -> Any:
        return self.builder.load_atomic(self.at(position), ordering, 8, typ=type)

    def pointer(self, position: int) -> Any:
        return self.get(position, type=POINTER)

    def set(self, position: Any, value: Any, ordering: str = "monotonic") -> None:
        store_atomic(self.builder, word(value), self.at(position), ordering)

    def update(self, position: int, operation: str, value: Any) -> Any:
        """Gives the old value."""
        return self.builder.atomic_rmw(operation, self.at(position), word(value), "seq_cst")

    def swap(self, position: int, old: int, new: int) -> Any:
        """Whether the word was `old`, and is now `new`."""
        both = self.builder.cmpxchg(self.at(position), word(old), word(new), "acquire", "acquire")
        return self.builder.extract_value(both, 1)


class Routine(ir.IRBuilder):
    """Builds a private function. Where it takes a word, a Python integer will do."""

    def __init__(self, pool: Any, name: str, result: Any, *parameters: Any) -> None:
        function = ir.Function(pool.parent, ir.FunctionType(result, parameters), name)
        function.linkage = "private"
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())
        self.shared = Words(self, pool)

    def seat(self, number: Any) -> Words:
        start = self.shared.at(Shared.SEATS)
        return Words(self, advance(self, start, self.mul(word(number), SIZE(BLOCK_WORDS)), SIZE))

    def test(self, left: Any, comparison: str, right: Any) -> Any:
        return self.icmp_signed(comparison, word(left), word(right))

    def when(self, left: Any, comparison: str, right: Any) -> Any:
        return self.if_then(self.test(left, comparison, right))

    def least(self, *numbers: Any) -> Any:
        return reduce(lambda a, b: self.select(self.test(a, "<", b), a, b), map(word, numbers))

    def local(self, *initial: Any) -> Words:
        words = Words(self, on_stack(self, SIZE, len(initial)))
        for position, value in enumerate(initial):
            words.set(position, value)
        return words

    @contextmanager
    def repeat(self) -> Generator[Callable[[Any], None]]:
        """A loop, and a function that leaves it if a condition holds."""
        head, after = self.append_basic_block("repeat"), self.append_basic_block("done")
        self.branch(head)
        self.position_at_end(head)

        def leave_if(condition: Any) -> None:
            following = self.append_basic_block()
            self.cbranch(condition, after, following)
            self.position_at_end(following)

        yield leave_if
        self.branch(head)
        self.position_at_end(after)

    def libc(self, name: str, *arguments: Any) -> Any:
        """Call a function that returns an `int`."""
        return self.sext(call(self, name, INT, arguments), SIZE)

    def variadic(self, name: str, result: Any, fixed: int, *arguments: Any) -> Any:
        if name not in self.module.globals:
            types = [argument.type for argument in arguments[:fixed]]
            ir.Function(self.module, ir.FunctionType(result, types, var_arg=True), name)
        return self.call(self.module.globals[name], arguments)

    def now(self) -> Any:
        """In picoseconds. It wraps around, so only differences mean anything."""
        time = self.local(0, 0)
        self.libc("clock_gettime", INT(_CLOCK_MONOTONIC), time.address)
        return self.add(self.mul(time.get(0), SIZE(10**12)), self.mul(time.get(1), SIZE(1000)))
