"""Compiles a module into something to call."""

from __future__ import annotations

import ctypes
import weakref
from functools import partial
from itertools import takewhile
from typing import Any

from llvmlite import ir
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import Array
from narrowcast.errors import Error
from narrowcast.lowering.cpu.pipeline import LowerToCpuPass
from narrowcast.lowering.inline_calls import InlineCallsPass
from narrowcast.lowering.llvm.emitter import emit_function
from narrowcast.lowering.llvm.scratch import release_name
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.runtime import jit
from narrowcast.runtime.constants import Constants
from narrowcast.runtime.entry import ENTRY, emit_entry
from narrowcast.runtime.python_api import PythonApi, builtin_function
from narrowcast.signature import Signature, find_entry
from narrowcast.transforms.quant_convert import QuantConvertPass

PRECISIONS: dict[str, list[ModulePass]] = {"f32": [], "int8": [QuantConvertPass()]}

_KERNEL = "kernel"


class Program(partial[tuple[Array, ...]]):
    """Compiled code. Call it with arrays, by position or name, for a tuple of fresh arrays.

    Being a `partial` takes a call to the generated entry point without running any Python.
    """

    signature: Signature

    def __repr__(self) -> str:
        arguments, results = (
            ", ".join(map(str, x)) for x in (self.signature.arguments, self.signature.results)
        )
        return f"<narrowcast.Program ({arguments}) -> ({results})>"

    def __reduce__(self) -> Any:
        raise TypeError("machine code cannot be copied or pickled; compile the model again instead")


def compile_module(module: ModuleOp, precision: str, cpu: str, entry: str | None) -> Program:
    """Compile a verified module, which is used up."""
    if precision not in PRECISIONS:
        raise Error(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    target = jit.runnable_machine(cpu)
    function = find_entry(module, entry)
    signature, name = Signature.of(function), function.sym_name.data
    function.sym_visibility = None
    steps = (
        InlineCallsPass(name),
        *PRECISIONS[precision],
        ConvertToLinalgPass(),
        LowerToCpuPass(cpu),
    )
    for step in steps:
        step.apply(Context(), module)
    function = find_entry(module, name)

    code = ir.Module()
    constants, python = Constants(code), PythonApi(code)
    kernel = emit_function(code, function, _KERNEL, constants.add)
    kernel.linkage = "private"
    prologue = takewhile(lambda op: not op.regions, function.body.block.ops)
    emit_entry(python, kernel, signature, sum(isinstance(op, machine.ResultOp) for op in prologue))
    weights, addresses = constants.place()
    library = jit.load(
        target.emit_object(jit.optimized(code, target)),
        addresses | python.addresses,
        [ENTRY, release_name(_KERNEL)],
    )
    program = Program(builtin_function(library[ENTRY], [_Code(library), weights, python.objects]))
    program.signature = signature
    return program


class _Code:
    """Frees the kernel's scratch memory before its code goes."""

    def __init__(self, library: Any) -> None:
        release = ctypes.CFUNCTYPE(None)(library[release_name(_KERNEL)])
        weakref.finalize(self, lambda: (release(), library.close())).atexit = False
