"""Loads and stores: of scalars, of consecutive or scattered lanes, and under a mask."""

from typing import Any

from llvmlite import ir

from narrowcast.lowering.llvm.types import (
    BOOL,
    BYTE,
    INT,
    VOID,
    advance,
    call,
    element_of,
    on_stack,
    shaped_like,
    uniform,
)


def frozen(builder: Any, offset: Any) -> Any:
    """The same number, which no analysis sees through."""
    instruction = ir.Instruction(builder.block, offset.type, "freeze", [offset])
    builder._insert(instruction)
    return instruction


def _stored(type: Any) -> Any:
    """A boolean takes a byte, as in NumPy."""
    return shaped_like(type, BYTE) if element_of(type) == BOOL else type


def _is_vector(value: Any) -> bool:
    return isinstance(value.type, ir.VectorType)


def _lanes_mask(type: Any, mask: Any | None) -> Any:
    return uniform(shaped_like(type, BOOL), 1) if mask is None else mask


def load(builder: ir.IRBuilder, buffer: Any, offset: Any, mask: Any | None, type: Any) -> Any:
    stored = _stored(type)
    address, zero = advance(builder, buffer, offset, element_of(stored)), stored(None)
    if mask is None and not _is_vector(offset):
        value = builder.load(address, typ=stored, align=1)
    elif isinstance(type, ir.VectorType):
        name = "llvm.masked.gather" if _is_vector(offset) else "llvm.masked.load"
        arguments = [address, _lanes_mask(type, mask), zero]
        value = call(builder, name, stored, arguments, stored, address.type)
    else:
        # Reading a stack variable in its stead needs no branch.
        spare = on_stack(builder, stored, 1)
        builder.store(zero, spare)
        value = builder.load(builder.select(mask, address, spare), typ=stored, align=1)
    return value if stored == type else builder.icmp_unsigned("!=", value, zero)


def store(builder: ir.IRBuilder, value: Any, buffer: Any, offset: Any, mask: Any | None) -> None:
    value = builder.zext(value, _stored(value.type))
    address = advance(builder, buffer, offset, element_of(value.type))
    if mask is None and not _is_vector(offset):
        builder.store(value, address, align=1)
    else:
        name = "llvm.masked.scatter" if _is_vector(offset) else "llvm.masked.store"
        arguments = [value, address, _lanes_mask(value.type, mask)]
        call(builder, name, VOID, arguments, value.type, address.type)


def prefetch(builder: ir.IRBuilder, buffer: Any, offset: Any, element: Any) -> None:
    address = advance(builder, buffer, offset, element)
    for_reading, into_all_caches, as_data = INT(0), INT(3), INT(1)
    call(
        builder,
        "llvm.prefetch",
        VOID,
        [address, for_reading, into_all_caches, as_data],
        address.type,
    )
