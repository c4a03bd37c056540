"""LLVM's types and constants for ours, and calls of intrinsics."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, bf16, f16, f32, f64
from xdsl.ir import Attribute
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects.builder import lanes_of
from narrowcast.errors import Error

BOOL, BYTE, INT, SIZE = (ir.IntType(width) for width in (1, 8, 32, 64))
POINTER, VOID = ir.PointerType(), ir.VoidType()
NULL = POINTER(None)


class BFloatType(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = BFloatType()


@cache
def llvm_type(type: Attribute) -> Any:
    if lanes := lanes_of(type):
        return ir.VectorType(llvm_type(get_element_type_or_self(type)), lanes)
    match type:
        case MemRefType():
            return POINTER
        case IndexType():
            return SIZE
        case IntegerType():
            return ir.IntType(type.bitwidth)
        case _ if type in (f16, bf16):  # As their bits: LLVM must do no arithmetic on them.
            return ir.IntType(16)
        case _ if type in (f32, f64):
            return ir.FloatType() if type == f32 else ir.DoubleType()
        case _:
            raise Error(f"the type {type} cannot be compiled")


def element_of(type: Any) -> Any:
    return type.element if isinstance(type, ir.VectorType) else type


def shaped_like(type: Any, element: Any) -> Any:
    return ir.VectorType(element, type.count) if isinstance(type, ir.VectorType) else element


def uniform(type: Any, number: float) -> Any:
    """A scalar, or a vector with one number in all lanes."""
    return type([type.element(number)] * type.count if isinstance(type, ir.VectorType) else number)


def _suffix(type: Any) -> str:
    if isinstance(type, ir.VectorType):
        return f"v{type.count}{_suffix(type.element)}"
    return "p0" if isinstance(type, ir.PointerType) else type.intrinsic_name


def call(
    builder: ir.IRBuilder, name: str, result: Any, arguments: Sequence[Any], *overloads: Any
) -> Any:
    """Call an intrinsic or an outside function, declaring it on first use."""
    name = ".".join([name, *map(_suffix, overloads)])
    if name not in builder.module.globals:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        ir.Function(builder.module, signature, name)
    return builder.call(builder.module.globals[name], arguments)


def define(module: ir.Module, name: str, result: Any, *parameters: Any) -> ir.IRBuilder:
    """Start a function."""
    function = ir.Function(module, ir.FunctionType(result, parameters), name)
    function.attributes.add("nounwind")
    return ir.IRBuilder(function.append_basic_block())


def define_private(module: ir.Module, name: str, result: Any, *parameters: Any) -> ir.IRBuilder:
    """Start a function that only its own module calls."""
    builder = define(module, name, result, *parameters)
    builder.function.linkage = "private"
    return builder


def variable(module: ir.Module, name: str, type: Any, initial: Any = None) -> Any:
    """A global that is private if it has an initial value, and otherwise defined elsewhere."""
    new = ir.GlobalVariable(module, type, name)
    new.type = POINTER
    if initial is not None:
        new.initializer, new.linkage = initial, "private"
    return new


def constant_bytes(module: ir.Module, name: str, contents: bytes) -> Any:
    type = ir.ArrayType(BYTE, len(contents))
    new = variable(module, module.get_unique_name(name), type, type(bytearray(contents)))
    new.global_constant = True
    return new


def constant_text(module: ir.Module, text: str) -> Any:
    """A C string."""
    return constant_bytes(module, "message", text.encode(errors="replace") + b"\0")


def set_attribute(function: ir.Function, name: str, value: str) -> None:
    """llvmlite's own `add` knows no attributes with values."""
    set[str].add(function.attributes, f'"{name}"="{value}"')


def is_null(builder: ir.IRBuilder, pointer: Any) -> Any:
    return builder.icmp_unsigned("==", pointer, NULL)


def not_null(builder: ir.IRBuilder, pointer: Any) -> Any:
    return builder.icmp_unsigned("!=", pointer, NULL)


def select_at(builder: ir.IRBuilder, position: Any, choices: Sequence[Any], otherwise: Any) -> Any:
    """`choices[position]`, or `otherwise` if there is no such choice."""
    for number, choice in enumerate(choices):
        is_chosen = builder.icmp_signed("==", position, SIZE(number))
        otherwise = builder.select(is_chosen, choice, otherwise)
    return otherwise


def branch_unless(builder: ir.IRBuilder, otherwise: Any, condition: Any) -> None:
    """Go on in a new block if `condition` holds, and else jump to the block `otherwise`."""
    following = builder.append_basic_block()
    builder.cbranch(condition, following, otherwise)
    builder.position_at_end(following)


def checked_product(builder: ir.IRBuilder, first: int, factors: Sequence[Any]) -> tuple[Any, Any]:
    """The product, and whether it overflows or has a negative factor."""
    product, is_wrong = SIZE(first), BOOL(0)
    for factor in factors:
        pair = ir.LiteralStructType([SIZE, BOOL])
        both = call(builder, "llvm.smul.with.overflow", pair, [product, factor], SIZE)
        product, overflows = builder.extract_value(both, 0), builder.extract_value(both, 1)
        negative = builder.icmp_signed("<", factor, SIZE(0))
        is_wrong = builder.or_(is_wrong, builder.or_(overflows, negative))
    return product, is_wrong


def advance(builder: ir.IRBuilder, pointer: Any, count: Any, element: Any = BYTE) -> Any:
    """The address `count` elements on."""
    count = SIZE(count) if isinstance(count, int) else count
    address = builder.gep(pointer, [count], source_etype=element)
    address.type = shaped_like(count.type, POINTER)
    return address


def load_size(builder: ir.IRBuilder, sizes: Any, position: Any) -> Any:
    """An element of an array of 64-bit numbers."""
    return builder.load(advance(builder, sizes, position, SIZE), typ=SIZE)


def on_stack(builder: ir.IRBuilder, element: Any, count: int) -> Any:
    """An array that lasts for the whole call."""
    entry, here = builder.function.entry_basic_block, builder.block
    builder.position_at_start(entry)
    memory = builder.alloca(ir.ArrayType(element, count))
    builder.position_at_end(here)
    memory.type = POINTER
    return memory


def store_atomic(builder: ir.IRBuilder, value: Any, address: Any, ordering: str) -> None:
    """Store a 64-bit word. llvmlite's own method takes no opaque pointer."""
    store = ir.StoreAtomicInstr(builder.block, value, address, ordering, 8)
    builder._insert(store)  # pyright: ignore[reportPrivateUsage]
