"""Generates the function that checks device arrays and enqueues a program's kernels.

Python calls it as `entry(allocate, workspace, *capsules)`, with the address of a workspace and a
DLPack capsule for each argument. It calls `allocate(position, *sizes)` for the address of each
result and of scratch that has to grow. It returns None, or a message as bytes, or else False, with
nothing done, if an argument is not ready to use.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from narrowcast.dialects.device import ALIGNMENT
from narrowcast.lowering.llvm.emitter import ALLOCATE
from narrowcast.lowering.llvm.launches import Word, call_driver, word_at
from narrowcast.lowering.llvm.loops import counting
from narrowcast.lowering.llvm.types import (
    BOOL,
    INT,
    NULL,
    POINTER,
    SIZE,
    VOID,
    advance,
    branch_unless,
    constant_text,
    define,
    define_private,
    is_null,
    load_size,
    not_null,
    on_stack,
    select_at,
)
from narrowcast.runtime.cuda import dlpack
from narrowcast.runtime.cuda.driver import Device
from narrowcast.runtime.program import ENTRY
from narrowcast.runtime.python_api import PythonApi
from narrowcast.signature import Parameter, Signature

_FIRST_CAPSULE = 2


def emit_entry(python: PythonApi, host: ir.Function, signature: Signature, device: Device) -> None:
    allocate = _emit_allocate(python, host.module, signature.results)
    builder = define(host.module, ENTRY, POINTER, POINTER, POINTER, POINTER)
    api, args = partial(python.call, builder), builder.function.args[1]

    def give(thing: object) -> None:
        api("Py_IncRef", VOID, symbol := python.object(thing))
        builder.ret(symbol)

    misfit = builder.append_basic_block("misfit")
    with builder.goto_block(misfit):
        api("PyErr_Clear", VOID)
        give(False)

    expect = partial(branch_unless, builder, misfit)
    count = SIZE(_FIRST_CAPSULE + len(signature.arguments))
    expect(builder.icmp_signed("==", api("PyTuple_Size", SIZE, args), count))
    name = constant_text(host.module, dlpack.CAPSULE_NAME.decode())
    values: list[Any] = []
    for position, parameter in enumerate(signature.arguments, _FIRST_CAPSULE):
        capsule = api("PyTuple_GetItem", POINTER, args, SIZE(position))
        tensor = api("PyCapsule_GetPointer", POINTER, capsule, name)
        expect(not_null(builder, tensor))
        values += _unpack(builder, expect, tensor, parameter, device.index)

    callback, address = (api("PyTuple_GetItem", POINTER, args, SIZE(n)) for n in range(2))
    workspace = api("PyLong_AsVoidPtr", POINTER, address)
    builder.store(callback, word_at(builder, workspace, Word.CALLER))
    thread = api("PyEval_SaveThread", POINTER)
    message = _in_context(builder, device, workspace, host, [*values, allocate, workspace])
    api("PyEval_RestoreThread", VOID, thread)
    with builder.if_then(is_null(builder, message), likely=True):
        give(None)
    with builder.if_then(not_null(builder, api("PyErr_Occurred", POINTER))):
        builder.ret(NULL)
    builder.ret(api("PyBytes_FromString", POINTER, message))


def _in_context(
    builder: ir.IRBuilder, device: Device, workspace: Any, host: Any, arguments: Sequence[Any]
) -> Any:
    """Call the host function with the GPU's context current, and leave the caller's as it was."""
    message = on_stack(builder, POINTER, 1)
    builder.store(constant_text(builder.module, "the GPU cannot be used"), message)
    context = builder.inttoptr(SIZE(device.context), POINTER)
    with builder.if_then(call_driver(builder, workspace, "cuCtxPushCurrent", context), likely=True):
        builder.store(builder.call(host, arguments), message)
        call_driver(builder, workspace, "cuCtxPopCurrent", on_stack(builder, POINTER, 1))
    return builder.load(message, typ=POINTER)


def _unpack(
    builder: ir.IRBuilder,
    expect: Callable[[Any], None],
    tensor: Any,
    parameter: Parameter,
    gpu: int,
) -> list[Any]:
    """The address and the dynamic sizes of a tensor, which must be packed and aligned."""
    equal = partial(builder.icmp_signed, "==")

    def field(name: str, type: Any) -> Any:
        return builder.load(advance(builder, tensor, getattr(dlpack.Tensor, name).offset), typ=type)

    for name, wanted in {
        "device_type": dlpack.CUDA,
        "device_index": gpu,
        "dtype": dlpack.dtype_word(parameter.dtype),
        "rank": len(parameter.shape),
    }.items():
        expect(equal(field(name, INT), INT(wanted)))
    sizes = [
        load_size(builder, field("shape", POINTER), axis) for axis in range(len(parameter.shape))
    ]
    is_empty = BOOL(0)
    for size, wanted in zip(sizes, parameter.shape):
        is_empty = builder.or_(is_empty, equal(size, SIZE(0)))
        if wanted is not None:
            expect(equal(size, SIZE(wanted)))
    address = builder.add(field("data", SIZE), field("offset", SIZE))
    with builder.if_then(builder.not_(is_empty)):
        expect(equal(builder.urem(address, SIZE(ALIGNMENT)), SIZE(0)))
        strides, step = field("strides", POINTER), SIZE(1)
        with builder.if_then(not_null(builder, strides)):
            for axis, size in reversed(list(enumerate(sizes))):
                is_packed = equal(load_size(builder, strides, axis), step)
                expect(builder.or_(equal(size, SIZE(1)), is_packed))
                step = builder.mul(step, size)
    dynamic = [size for size, wanted in zip(sizes, parameter.shape) if wanted is None]
    return [builder.inttoptr(address, POINTER), *dynamic]


def _emit_allocate(python: PythonApi, module: ir.Module, results: Sequence[Parameter]) -> Any:
    """Unlike a ctypes callback, this leaves any exception pending, for the entry to pass on."""
    builder = define_private(module, "allocate", ALLOCATE.return_type, *ALLOCATE.args)
    api, (workspace, position, sizes) = partial(python.call, builder), builder.function.args
    rank = select_at(builder, position, [SIZE(len(result.shape)) for result in results], SIZE(1))
    state, address = api("PyGILState_Ensure", INT), on_stack(builder, POINTER, 1)
    builder.store(NULL, address)
    numbers = api("PyTuple_New", POINTER, builder.add(rank, SIZE(1)))

    def put(index: Any, number: Any) -> None:
        api("PyTuple_SetItem", INT, numbers, index, api("PyLong_FromSsize_t", POINTER, number))

    with builder.if_then(not_null(builder, numbers)):
        put(SIZE(0), position)
        with counting(builder, SIZE(0), rank, SIZE(1)) as loop:
            size = load_size(builder, sizes, loop.index)
            put(builder.add(loop.index, SIZE(1)), size)
        with builder.if_then(is_null(builder, api("PyErr_Occurred", POINTER))):
            callback = builder.load(word_at(builder, workspace, Word.CALLER), typ=POINTER)
            answer = api("PyObject_CallObject", POINTER, callback, numbers)
            with builder.if_then(not_null(builder, answer)):
                builder.store(api("PyLong_AsVoidPtr", POINTER, answer), address)
                api("Py_DecRef", VOID, answer)
        api("Py_DecRef", VOID, numbers)
    api("PyGILState_Release", VOID, state)
    builder.ret(builder.load(address, typ=POINTER))
    return builder.function
