"""A function's scratch memory: blocks that grow on demand and outlive the call.

Keeping the blocks spares each call both `malloc` and the page faults of fresh memory. Calls that
run at the same time each claim a table of blocks from a pool. One that finds them all in use works
on blocks of its own, and frees those when it ends.
"""

from collections.abc import Mapping
from typing import Any

from llvmlite import ir

from narrowcast.lowering.llvm.loops import counting
from narrowcast.lowering.llvm.types import (
    NULL,
    POINTER,
    SIZE,
    VOID,
    advance,
    call,
    define,
    define_private,
    is_null,
    on_stack,
    store_atomic,
    variable,
)

ALIGNMENT = 64

# One huge input must not hold its memory for the life of the program.
_MAX_KEPT_BYTES = 32 << 20
_KEPT_TABLES = 64

# A table is a row of words: whether it is in use, whether it has a block that is not to be kept,
# and then each block's address and capacity.
_BUSY, _HAS_HUGE, _FIRST_BLOCK = range(3)


def _word(builder: ir.IRBuilder, table: Any, position: Any) -> Any:
    return advance(builder, table, position, SIZE)


def _room_for(size: int) -> int:
    return (size + ALIGNMENT) & -ALIGNMENT


def arena_offsets(sizes: Mapping[int, int]) -> tuple[dict[int, int], int]:
    """Places in one block for as many slots as fit in what is kept, and that block's size."""
    offsets: dict[int, int] = {}
    end = 0
    for slot in sorted(sizes, key=sizes.__getitem__):
        if _room_for(end + _room_for(sizes[slot])) > _MAX_KEPT_BYTES:
            break
        offsets[slot], end = end, end + _room_for(sizes[slot])
    return offsets, end


def release_name(symbol: str) -> str:
    """The function that frees what `symbol` keeps between calls. It spares any call under way."""
    return f"release.{symbol}"


class Scratch:
    """Claims a table where `builder` stands, which is the start of a function.

    The search starts at the thread's `seat`, so that a table and its blocks stay with one core.
    """

    def __init__(self, builder: ir.IRBuilder, slots: int, seat: Any) -> None:
        self.builder, self.slots = builder, slots
        module, name = builder.module, builder.function.name
        if not slots:
            define(module, release_name(name), VOID).ret_void()
            return
        # Whole cache lines, so that no two threads write to the same one.
        self.words = _room_for(8 * (_FIRST_BLOCK + 2 * slots)) // 8
        pool_type = ir.ArrayType(SIZE, _KEPT_TABLES * self.words)
        self.pool = variable(module, f"scratch.{name}", pool_type, pool_type(None))
        self.pool.align = ALIGNMENT
        self.trim = self._define_trim(f"trim.{name}")
        self.grow = self._define_grow(f"grow.{name}")
        self._define_release(release_name(name))
        self.own = on_stack(builder, SIZE, self.words)
        self.table = builder.call(self._define_claim(f"claim.{name}"), [self.own, seat])

    def block(self, slot: int, size: Any) -> Any:
        """At least `size` bytes, or null."""
        builder = self.builder
        block = _word(builder, self.table, _FIRST_BLOCK + 2 * slot)
        capacity = builder.load(_word(builder, block, 1), typ=SIZE)
        with builder.if_then(builder.icmp_unsigned(">=", size, capacity), likely=False):
            builder.call(self.grow, [self.table, block, size])
        return builder.load(block, typ=POINTER)

    def also_release(self, other: "Scratch") -> None:
        """Have this function's release do that of a private one which it calls."""
        mine, theirs = (
            each.builder.module.globals[release_name(each.builder.function.name)]
            for each in (self, other)
        )
        theirs.linkage = "private"
        builder = ir.IRBuilder()
        builder.position_at_start(mine.entry_basic_block)
        builder.call(theirs, [])

    def leave(self) -> None:
        if not self.slots:
            return
        builder = self.builder
        has_huge = builder.load(_word(builder, self.table, _HAS_HUGE), typ=SIZE)
        is_own = builder.icmp_unsigned("==", self.table, self.own)
        must_free = builder.or_(is_own, builder.icmp_unsigned("!=", has_huge, SIZE(0)))
        with builder.if_then(must_free, likely=False):
            limit = builder.select(is_own, SIZE(0), SIZE(_MAX_KEPT_BYTES))
            builder.call(self.trim, [self.table, limit])
        store_atomic(builder, SIZE(0), _word(builder, self.table, _BUSY), "release")

    def _private(self, name: str, result: Any, *parameters: Any) -> ir.IRBuilder:
        return define_private(self.builder.module, name, result, *parameters)

    def _try_table(self, builder: ir.IRBuilder, number: Any) -> tuple[Any, Any]:
        """A table of the pool, and whether it was free and is now ours."""
        table = _word(builder, self.pool, builder.mul(number, SIZE(self.words)))
        was_busy = builder.atomic_rmw("xchg", _word(builder, table, _BUSY), SIZE(1), "acquire")
        return table, builder.icmp_unsigned("==", was_busy, SIZE(0))

    def _define_claim(self, name: str) -> ir.Function:
        """Gives the first free table from a seat's on, or else its first argument, emptied."""
        builder = self._private(name, POINTER, POINTER, SIZE)
        own, seat = builder.function.args
        with counting(builder, seat, SIZE(_KEPT_TABLES), SIZE(1)) as loop:
            table, is_ours = self._try_table(builder, loop.index)
            with builder.if_then(is_ours, likely=True):
                builder.ret(table)
        with counting(builder, SIZE(0), SIZE(self.words), SIZE(1)) as loop:
            builder.store(SIZE(0), _word(builder, own, loop.index))
        builder.ret(own)
        return builder.function

    def _define_release(self, name: str) -> None:
        builder = define(self.builder.module, name, VOID)
        with counting(builder, SIZE(0), SIZE(_KEPT_TABLES), SIZE(1)) as loop:
            table, is_ours = self._try_table(builder, loop.index)
            with builder.if_then(is_ours):
                builder.call(self.trim, [table, SIZE(0)])
                store_atomic(builder, SIZE(0), _word(builder, table, _BUSY), "release")
        builder.ret_void()

    def _define_grow(self, name: str) -> ir.Function:
        builder = self._private(name, VOID, POINTER, POINTER, SIZE)
        table, block, size = builder.function.args
        call(builder, "free", VOID, [builder.load(block, typ=POINTER)])
        rounded = builder.and_(builder.add(size, SIZE(ALIGNMENT)), SIZE(-ALIGNMENT))
        memory = call(builder, "aligned_alloc", POINTER, [SIZE(ALIGNMENT), rounded])
        builder.store(memory, block)
        failed = is_null(builder, memory)
        builder.store(builder.select(failed, SIZE(0), rounded), _word(builder, block, 1))
        with builder.if_then(builder.icmp_unsigned(">", rounded, SIZE(_MAX_KEPT_BYTES))):
            builder.store(SIZE(1), _word(builder, table, _HAS_HUGE))
        builder.ret_void()
        return builder.function

    def _define_trim(self, name: str) -> ir.Function:
        """Frees the blocks of a table that are larger than a limit."""
        builder = self._private(name, VOID, POINTER, SIZE)
        table, limit = builder.function.args
        end = SIZE(_FIRST_BLOCK + 2 * self.slots)
        with counting(builder, SIZE(_FIRST_BLOCK), end, SIZE(2)) as loop:
            block = _word(builder, table, loop.index)
            capacity = _word(builder, block, 1)
            with builder.if_then(
                builder.icmp_unsigned(">", builder.load(capacity, typ=SIZE), limit)
            ):
                call(builder, "free", VOID, [builder.load(block, typ=POINTER)])
                builder.store(NULL, block)
                builder.store(SIZE(0), capacity)
        builder.store(SIZE(0), _word(builder, table, _HAS_HUGE))
        builder.ret_void()
        return builder.function
