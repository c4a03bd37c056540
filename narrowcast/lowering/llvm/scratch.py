"""A function's scratch memory: one block per slot, which grows on demand and outlives the call.

Keeping the blocks spares each call both `malloc` and the page faults of fresh memory. A call that
finds them in use by another thread works on blocks of its own, and frees those when it ends.
"""

from typing import Any

from llvmlite import ir

from narrowcast.lowering.llvm.loops import counting
from narrowcast.lowering.llvm.types import (
    BYTE,
    NULL,
    POINTER,
    SIZE,
    VOID,
    advance,
    call,
    define,
    on_stack,
    variable,
)

ALIGNMENT = 64

# One huge input must not hold its memory for the life of the program.
_MAX_KEPT_BYTES = 32 << 20

_SLOT = ir.LiteralStructType([POINTER, SIZE])


def _fields(builder: ir.IRBuilder, table: Any, slot: Any) -> tuple[Any, Any]:
    """The addresses of a slot's block and of its capacity."""
    block = advance(builder, table, slot, _SLOT)
    return block, advance(builder, block, 1, POINTER)


def release_name(symbol: str) -> str:
    """The function that frees what `symbol` keeps between calls."""
    return f"release.{symbol}"


class Scratch:
    """Claims the blocks where `builder` stands, which is the start of a function."""

    def __init__(self, builder: ir.IRBuilder, slots: int) -> None:
        self.builder, self.slots = builder, slots
        module, name = builder.module, builder.function.name
        table_type = ir.ArrayType(_SLOT, slots)
        self.kept = variable(module, f"scratch.{name}", table_type, table_type(None))
        self.busy = variable(module, f"busy.{name}", BYTE, BYTE(0))
        self.trim = self._define_trim(f"trim.{name}")
        self.grow = self._define_grow(f"grow.{name}")
        release = define(module, release_name(name), VOID)
        release.call(self.trim, [self.kept, SIZE(0)])
        release.ret_void()

        own = on_stack(builder, _SLOT, slots)
        was_busy = builder.atomic_rmw("xchg", self.busy, BYTE(1), "acquire")
        self.has_kept = builder.icmp_unsigned("==", was_busy, BYTE(0))
        with builder.if_then(builder.not_(self.has_kept), likely=False):
            builder.store(table_type(None), own)
        self.table = builder.select(self.has_kept, self.kept, own)

    def block(self, slot: int, size: Any) -> Any:
        """At least `size` bytes, or null."""
        builder = self.builder
        block, capacity = _fields(builder, self.table, slot)
        too_small = builder.icmp_unsigned(">=", size, builder.load(capacity, typ=SIZE))
        with builder.if_then(too_small, likely=False):
            builder.call(self.grow, [block, size])
        return builder.load(block, typ=POINTER)

    def leave(self) -> None:
        builder = self.builder
        limit = builder.select(self.has_kept, SIZE(_MAX_KEPT_BYTES), SIZE(0))
        builder.call(self.trim, [self.table, limit])
        with builder.if_then(self.has_kept, likely=True):
            builder.atomic_rmw("xchg", self.busy, BYTE(0), "release")

    def _define_grow(self, name: str) -> ir.Function:
        builder = define(self.builder.module, name, VOID, POINTER, SIZE)
        function = builder.function
        function.linkage = "private"
        function.attributes.add("noinline")
        (block, capacity), size = _fields(builder, function.args[0], 0), function.args[1]
        call(builder, "free", VOID, [builder.load(block, typ=POINTER)])
        rounded = builder.and_(builder.add(size, SIZE(ALIGNMENT)), SIZE(-ALIGNMENT))
        memory = call(builder, "aligned_alloc", POINTER, [SIZE(ALIGNMENT), rounded])
        builder.store(memory, block)
        failed = builder.icmp_unsigned("==", memory, NULL)
        builder.store(builder.select(failed, SIZE(0), rounded), capacity)
        builder.ret_void()
        return function

    def _define_trim(self, name: str) -> ir.Function:
        """Frees the blocks of a table that are larger than a limit."""
        builder = define(self.builder.module, name, VOID, POINTER, SIZE)
        function = builder.function
        function.linkage = "private"
        table, limit = function.args
        with counting(builder, SIZE(0), SIZE(self.slots), SIZE(1)) as loop:
            block, capacity = _fields(builder, table, loop.index)
            too_large = builder.icmp_unsigned(">", builder.load(capacity, typ=SIZE), limit)
            with builder.if_then(too_large, likely=False):
                call(builder, "free", VOID, [builder.load(block, typ=POINTER)])
                builder.store(_SLOT(None), block)
        builder.ret_void()
        return function
