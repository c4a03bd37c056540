"""Compiles a module into something to call."""

from __future__ import annotations

import ctypes
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from llvmlite import ir
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from narrowcast import world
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
from narrowcast.runtime.host import emit_services
from narrowcast.runtime.python_api import PythonApi, builtin_function
from narrowcast.services import needs_world
from narrowcast.signature import Signature, find_entry
from narrowcast.transforms.amp_convert import AmpConvertPass
from narrowcast.transforms.quant_convert import QuantConvertPass

PRECISIONS: dict[str, list[ModulePass]] = {
    "f32": [],
    "f16": [AmpConvertPass("f16")],
    "bf16": [AmpConvertPass("bf16")],
    "int8": [QuantConvertPass()],
}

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
    if needs_world(module):
        world.join()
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
    emit_services(python, code, module)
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
    # The cycle collector cannot see into an array. It would free the code before running the
    # finalizers in the same cycle, which may still call it.
    owned = np.array([_Code(library, [weights, python.objects])], object)
    program = Program(builtin_function(library[ENTRY], [owned]))
    program.signature = signature
    return program


class _Code:
    """Owns the machine code and what it refers to, and frees its scratch memory at the end."""

    def __init__(self, library: Any, needed: list[object]) -> None:
        self._library, self._needed = library, needed
        self._release = ctypes.CFUNCTYPE(None)(library[release_name(_KERNEL)])

    def __del__(self) -> None:
        self._release()
