"""Runs a module with upstream MLIR, which shares no code with narrowcast."""

import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from xdsl.dialects.builtin import TensorType

from narrowcast.frontends.mlir import to_text
from narrowcast.signature import Signature, find_entry

OPT, RUNNER = "mlir-opt-22", "mlir-runner-22"
BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries"
PIPELINE = [
    BUFFERIZE,
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]

needs_upstream = pytest.mark.skipif(
    not (shutil.which(OPT) and shutil.which(RUNNER))
    and not os.environ.get("NARROWCAST_REQUIRE_MLIR"),
    reason=f"{OPT} and {RUNNER} are not installed",
)


def run_upstream(module, inputs, first_passes=()):
    """The results of the module's printed text. The entry takes and returns tensors."""
    entry = find_entry(module)
    text = to_text(module).rstrip().removesuffix("}") + _caller(entry, inputs) + "}"
    lowered = _run([OPT, *first_passes, *PIPELINE], text)
    libraries = Path(shutil.which(RUNNER)).resolve().parents[1] / "lib"
    runtime = min(libraries.glob("libmlir_c_runner_utils.*"))
    command = [RUNNER, "-e=caller", "--entry-point-result=void", f"--shared-libs={runtime}"]
    numbers = map(int, _run(command, lowered).split())
    results = []
    for result in Signature.of(entry).results:
        shape = [next(numbers) for _ in result.shape]
        bits = np.fromiter(numbers, np.int64, math.prod(shape))
        results.append(bits.astype(f"u{result.dtype.itemsize}").view(result.dtype).reshape(shape))
    return tuple(results)


def _run(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def _caller(entry, inputs):
    """A function that calls `entry` on constants, and prints each result's sizes and bits."""
    lines = ["func.func @caller() {", "%zero = arith.constant 0 : index"]
    lines += ["%one = arith.constant 1 : index"]
    for k, (array, type) in enumerate(zip(inputs, entry.function_type.inputs, strict=True)):
        static = TensorType(type.element_type, array.shape)
        contents = f'"0x{array.tobytes().hex()}"' if array.size else ""
        if array.dtype == np.bool_ and array.size:  # In hex, upstream packs them eight to a byte.
            contents = str(array.tolist()).lower()
        lines += [f"%given{k} = arith.constant dense<{contents}> : {static}"]
        lines += [f"%in{k} = tensor.cast %given{k} : {static} to {type}"]
    types = list(entry.function_type.outputs)
    arguments = ", ".join(f"%in{k}" for k in range(len(inputs)))
    lines += [
        f"%out:{len(types)} = func.call @{entry.sym_name.data}({arguments}) : {entry.function_type}"
    ]
    for k, type in enumerate(types):
        lines += ["scf.execute_region {", *_printing(f"%out#{k}", type), "scf.yield", "}"]
    return "\n".join([*lines, "return", "}"])


def _printing(value, type):
    axes = range(type.get_num_dims())
    for axis in axes:
        yield f"%axis{axis} = arith.constant {axis} : index"
        yield f"%size{axis} = tensor.dim {value}, %axis{axis} : {type}"
        yield f"vector.print %size{axis} : index"
    for axis in axes:
        yield f"scf.for %i{axis} = %zero to %size{axis} step %one {{"
    element, width = type.element_type, type.element_type.bitwidth
    yield f"%x = tensor.extract {value}[{', '.join(f'%i{axis}' for axis in axes)}] : {type}"
    yield f"%bits = arith.bitcast %x : {element} to i{width}"
    yield f"vector.print %bits : i{width}"
    yield "}" * len(axes)
