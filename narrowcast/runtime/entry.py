"""Generates the function that Python calls: it checks the arrays and allocates the results.

Arguments that are ready to use take no Python code at all. Any others go through
`Signature.bind`, which converts them or says what is wrong.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from narrowcast.lowering.llvm.emitter import ALLOCATE
from narrowcast.lowering.llvm.types import (
    BYTE,
    INT,
    NULL,
    POINTER,
    SIZE,
    VOID,
    advance,
    branch_unless,
    define,
    define_private,
    is_null,
    load_size,
    not_null,
    on_stack,
    select_at,
)
from narrowcast.runtime.program import ENTRY
from narrowcast.runtime.python_api import CONTIGUOUS_AND_ALIGNED, PythonApi, array_field
from narrowcast.signature import Parameter, Signature


def emit_entry(python: PythonApi, kernel: ir.Function, signature: Signature, early: int) -> None:
    """Define `ENTRY`. The kernel asks for `early` results before it starts its work.

    The GIL is released after those, so that a call normally gives it up and waits for it just once.
    """
    allocate = _emit_allocate(python, kernel.module, signature.results)
    builder = define(kernel.module, ENTRY, POINTER, POINTER, POINTER, POINTER)
    api, (_, args, kwargs) = partial(python.call, builder), builder.function.args
    arrays, converted = _arguments(python, builder, signature, args, kwargs)

    results = api("PyTuple_New", POINTER, SIZE(len(signature.results)))
    with builder.if_then(is_null(builder, results), likely=False):
        api("Py_DecRef", VOID, converted)
        builder.ret(NULL)
    context = _Context(python, builder, on_stack(builder, POINTER, 3))
    builder.store(results, context.results)
    builder.store(SIZE(early), context.early)
    values = [
        value
        for array, parameter in zip(arrays, signature.arguments)
        for value in _unpack(builder, array, parameter)
    ]
    context.release_when_due()
    message = builder.call(kernel, [*values, allocate, context.address])
    context.acquire()
    api("Py_DecRef", VOID, converted)

    with builder.if_then(not_null(builder, message), likely=False):
        api("Py_DecRef", VOID, results)
        # An empty message says that a service has raised an exception.
        is_empty = builder.icmp_unsigned("==", builder.load(message, typ=BYTE), BYTE(0))
        has_raised = not_null(builder, api("PyErr_Occurred", POINTER))
        with builder.if_then(builder.and_(is_empty, has_raised)):
            builder.ret(NULL)
        api("PyErr_Clear", VOID)
        text = api("PyBytes_FromString", POINTER, message)
        with builder.if_then(not_null(builder, text)):
            _call_python(python, builder, "fail", text, args, kwargs)
            api("Py_DecRef", VOID, text)
        builder.ret(NULL)
    builder.ret(results)


def _call_python(python: PythonApi, builder: ir.IRBuilder, function: str, *arguments: Any) -> Any:
    """The last argument is left out if it is null, as `kwargs` may be."""
    row = on_stack(builder, POINTER, len(arguments))
    for position, argument in enumerate(arguments):
        builder.store(argument, advance(builder, row, position, POINTER))
    count = builder.sub(SIZE(len(arguments)), builder.zext(is_null(builder, arguments[-1]), SIZE))
    return python.call(
        builder, "PyObject_Vectorcall", POINTER, python.named(function), row, count, NULL
    )


def _size(builder: ir.IRBuilder, array: Any, axis: int) -> Any:
    return load_size(builder, array_field(builder, array, "sizes"), axis)


def _unpack(builder: ir.IRBuilder, array: Any, parameter: Parameter) -> list[Any]:
    dynamic = [axis for axis, size in enumerate(parameter.shape) if size is None]
    return [array_field(builder, array, "data"), *(_size(builder, array, axis) for axis in dynamic)]


def _arguments(
    python: PythonApi, builder: ir.IRBuilder, signature: Signature, args: Any, kwargs: Any
) -> tuple[list[Any], Any]:
    """Arrays that fit the signature, and null or a new reference to a tuple that holds them."""
    api = partial(python.call, builder)
    slow, ready = builder.append_basic_block("slow"), builder.append_basic_block("ready")

    def expect(value: Any, wanted: Any, comparison: str = "==") -> None:
        branch_unless(builder, slow, builder.icmp_signed(comparison, value, wanted))

    positional = api("PyTuple_Size", SIZE, args)
    named = _either(
        builder,
        is_null(builder, kwargs),
        lambda: SIZE(0),
        lambda: api("PyDict_Size", SIZE, kwargs),
    )
    expect(builder.add(positional, named), SIZE(len(signature.arguments)))
    given: list[Any] = []
    for position, parameter in enumerate(signature.arguments):
        array = _either(
            builder,
            builder.icmp_signed("<", SIZE(position), positional),
            partial(api, "PyTuple_GetItem", POINTER, args, SIZE(position)),
            partial(api, "PyDict_GetItem", POINTER, kwargs, python.named(f"name{position}")),
        )
        field = partial(array_field, builder, array)
        expect(array, NULL, "!=")
        expect(field("type"), python.named("ndarray"))
        expect(field("dtype"), python.named(f"argument{position}"))
        expect(field("rank"), INT(len(parameter.shape)))
        expect(
            builder.and_(field("flags"), INT(CONTIGUOUS_AND_ALIGNED)), INT(CONTIGUOUS_AND_ALIGNED)
        )
        for axis, size in enumerate(parameter.shape):
            if size is not None:
                expect(_size(builder, array, axis), SIZE(size))
        given.append(array)
    fast = builder.block
    builder.branch(ready)

    builder.position_at_end(slow)
    bound = _call_python(python, builder, "bind", args, kwargs)
    with builder.if_then(is_null(builder, bound)):
        builder.ret(NULL)
    converted = [api("PyTuple_GetItem", POINTER, bound, SIZE(n)) for n in range(len(given))]
    slow = builder.block
    builder.branch(ready)

    builder.position_at_end(ready)
    *arrays, owner = [
        _merge(builder, (a, fast), (b, slow)) for a, b in zip([*given, NULL], [*converted, bound])
    ]
    return arrays, owner


def _merge(builder: ir.IRBuilder, *incoming: tuple[Any, Any]) -> Any:
    phi = builder.phi(incoming[0][0].type)
    for value, block in incoming:
        phi.add_incoming(value, block)
    return phi


def _either(builder: ir.IRBuilder, condition: Any, *choices: Callable[[], Any]) -> Any:
    incoming: list[tuple[Any, Any]] = []
    with builder.if_else(condition) as branches:
        for branch, choice in zip(branches, choices):
            with branch:
                incoming.append((choice(), builder.block))
    return _merge(builder, *incoming)


class _Context:
    """What the entry shares with `allocate` during one call."""

    def __init__(self, python: PythonApi, builder: ir.IRBuilder, address: Any) -> None:
        self.api, self.builder, self.address = partial(python.call, builder), builder, address
        self.results, self.early, self.thread = (
            advance(builder, address, n, SIZE) for n in range(3)
        )

    def release_when_due(self) -> None:
        builder = self.builder
        builder.store(NULL, self.thread)
        with builder.if_then(
            builder.icmp_signed("<=", builder.load(self.early, typ=SIZE), SIZE(0))
        ):
            builder.store(self.api("PyEval_SaveThread", POINTER), self.thread)

    def acquire(self) -> None:
        thread = self.builder.load(self.thread, typ=POINTER)
        with self.builder.if_then(not_null(self.builder, thread)):
            self.api("PyEval_RestoreThread", VOID, thread)


def _emit_allocate(python: PythonApi, module: ir.Module, results: Sequence[Parameter]) -> Any:
    builder = define_private(module, "allocate", ALLOCATE.return_type, *ALLOCATE.args)
    api, (address, position, sizes) = partial(python.call, builder), builder.function.args
    context = _Context(python, builder, address)
    dtypes = [python.named(f"result{number}") for number in range(len(results))]
    dtype = select_at(builder, position, dtypes, NULL)
    rank = select_at(builder, position, [INT(len(result.shape)) for result in results], INT(0))
    context.acquire()
    builder.store(NULL, context.thread)
    api("Py_IncRef", VOID, dtype)  # NumPy takes this reference over.
    kind = python.named("ndarray")
    array = api("PyArray_NewFromDescr", POINTER, kind, dtype, rank, sizes, NULL, NULL, INT(0), NULL)
    with builder.if_then(is_null(builder, array), likely=False):
        builder.ret(NULL)
    api("PyTuple_SetItem", INT, builder.load(context.results, typ=POINTER), position, array)
    data = array_field(builder, array, "data")
    builder.store(builder.sub(builder.load(context.early, typ=SIZE), SIZE(1)), context.early)
    context.release_when_due()
    builder.ret(data)
    return builder.function
