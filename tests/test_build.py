"""`narrowcast build`: libraries, object files and their headers, used from C."""

import ctypes
import platform
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from support.c_programs import STRICT, c_program, output_of, tool
from support.comparisons import assert_same_bits
from support.compiled import Lstm
from support.onnx_models import Graph

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.cpu.host import CAPABILITIES, host_features
from narrowcast.lowering.cpu.targets import CPUS
from narrowcast.lowering.llvm import scratch
from narrowcast.runtime.library.cpu_check import FLAGS, required_features
from narrowcast.tools.cli import main

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs x86-64 Linux"
)

DATA = Path(__file__).parent / "data" / "build"
UPDATE = DATA / "update.mlir"


def checks_program(folder, cpu=None):
    narrowcast.build(UPDATE, folder / "one.o", cpu=cpu)
    narrowcast.build(UPDATE, folder / "two.o", cpu=cpu)
    wrap = "-Wl,--wrap=malloc,--wrap=aligned_alloc,--wrap=free"
    return c_program(folder, DATA / "checks.c", "one.o", "two.o", wrap, "-pthread")


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    return checks_program(tmp_path_factory.mktemp("checks"))


@pytest.mark.parametrize(
    "name",
    ["reuse", "own_memory", "bad_arguments", "overlaps", "failures", "threads", "two_models"],
)
def test_from_c(checks, name):
    assert output_of(checks, name) == ""


def test_a_call_that_finds_all_scratch_in_use_frees_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_KEPT_TABLES", 0)
    assert output_of(checks_program(tmp_path), "failures") == ""


@pytest.mark.parametrize("cpu", ["x86-64", "nehalem", "haswell", "alderlake", "sapphirerapids"])
def test_a_cpu_runs_the_code_or_says_what_it_lacks(tmp_path, cpu):
    missing = [feature for feature in required_features(cpu) if not host_features()[feature]]
    said = output_of(checks_program(tmp_path, cpu), "cpu")
    assert said.startswith(f"this CPU lacks {missing[0]};" if missing else "ran")


def test_the_refusal_itself_needs_no_new_instruction(tmp_path):
    qemu, program = tool("qemu-x86_64-static"), checks_program(tmp_path, "haswell")
    said = output_of(qemu, "-cpu", "qemu64", program, "cpu")
    assert said.startswith("this CPU lacks avx2;")
    assert output_of(qemu, "-cpu", "max", program, "cpu") == "ran\n"
    assert output_of(qemu, "-cpu", "max,-fma", program, "cpu").startswith("this CPU lacks fma;")
    # The CPU has AVX2, but its registers would not be saved.
    assert "lacks avx2" in output_of(qemu, "-cpu", "max,-xsave", program, "cpu")


def test_every_feature_of_every_cpu_can_be_checked():
    assert {feature for cpu in CPUS for feature in required_features(cpu)} == {
        *FLAGS,
        *CAPABILITIES,
    }


def call_library(path, name, program, arrays):
    """Through ctypes, on arguments that all have a dynamic size."""
    words = [word for array in arrays for word in (array.ctypes.data, *array.shape)]
    inputs = np.array(words, np.int64)
    results = np.zeros(sum(3 + len(x.shape) for x in program.signature.results), np.int64)
    run = getattr(ctypes.CDLL(str(path)), f"{name}_run")
    assert run(inputs.ctypes.data_as(ctypes.c_void_p), results.ctypes, None) == 0
    fields = iter(results.tolist())
    for result in program.signature.results:
        address, count, _, *shape = (next(fields) for _ in range(3 + len(result.shape)))
        data = ctypes.string_at(address, count * result.dtype.itemsize)
        yield np.frombuffer(data, result.dtype).reshape(shape)


def test_a_library_stands_alone_and_gives_the_same_bits(tmp_path, monkeypatch):
    tool("cc")
    # The linker is told the path of a temporary file.
    (awkward := tmp_path / 'a "b"\\\né$').mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    model, path = Lstm("f32"), tmp_path / "lib2 nets,v1.so"
    assert narrowcast.build(model.module, path, "int8") == tmp_path / "lib2 nets,v1.h"
    program = narrowcast.compile(model.module, "int8")
    for shape in (5, 3), (0, 2):
        arrays = model.inputs(*shape)
        assert_same_bits(call_library(path, "model_2_nets_v1", program, arrays), program(*arrays))
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of(tool("readelf"), "-d", path))
    assert "libc.so.6" in needed
    assert set(needed) <= {"libc.so.6", "libm.so.6"}
    exported = output_of(tool("nm"), "-D", "--defined-only", "-j", path).split()
    functions = "free_results", "free_scratch", "run", "set_threads", "stop_threads"
    assert exported == [f"model_2_nets_v1_{x}" for x in functions]
    assert not any(awkward.iterdir())


def test_any_name_is_harmless_in_c_and_cpp(tmp_path):
    names = ["*/ #error x /*", "a\n#error y", "z\\", "??/", "int", "class", "linux", "NULL", "名"]
    names += ["a.b", "a_b", "a_b_10", "__x__", "0", "x" * 5000, "x" * 5001, "{name}"]
    dtypes = [np.float32, np.float16, np.float64, np.bool_, np.uint8, np.int64]
    inputs = {name: np.zeros(2, dtypes[n % 6]) for n, name in enumerate(names)}
    nodes = [helper.make_node("Identity", [name], [f"{name}!"]) for name in names]
    model = Graph(nodes, inputs, [f"{name}!" for name in names]).save(tmp_path)
    headers = [
        narrowcast.build(model, tmp_path / "names.o"),
        narrowcast.build(parse("func.func @main() { return }"), tmp_path / "empty.o"),
    ]
    text = headers[0].read_text("ascii")
    assert len(set(re.findall(r"\} ((?:in|out)_\w+);", text))) == 2 * len(names)
    (source := tmp_path / "main.c").write_text(
        '#include "names.h"\n#include "empty.h"\n#include "names.h"\n'
        "int main(void) { return empty_run(0, 0, 0) + !names_run(0, 0, 0); }\n"
    )
    output_of(c_program(tmp_path, source, "names.o", "empty.o"))
    flags = ["-std=gnu++11", *STRICT, "-o", "main"]
    output_of(tool("c++"), *flags, source, "names.o", "empty.o", cwd=tmp_path)


COLLECTIVE = """
func.func private @rank() -> tensor<i32> attributes {narrowcast.service = "rank"}
func.func @main() -> tensor<i32> {
  %rank = func.call @rank() : () -> tensor<i32>
  return %rank : tensor<i32>
}"""


@pytest.mark.parametrize(
    ("words", "compiler", "cause"),
    [
        ("m.mlir -o old.dll", "", "must end in .so or .o"),
        ("m.mlir -o old.o --name 2x", "", "name must be a letter"),
        ("m.mlir -o old.o --cpu haswel", "", "try one of haswell"),
        ("m.mlir -o mine.o", "", "mine.h: narrowcast did not write it"),
        ("m.mlir -o absent/new.o", "", "cannot write it"),
        ("absent.mlir -o old.o", "", "absent.mlir"),
        ("world.mlir -o old.o", "", "collectives needs Python"),
        ("m.mlir -o old.so", "absent-cc", "needs a C compiler, and 'absent-cc' was not found"),
        ("m.mlir -o old.so", "false", "false could not link the library"),
    ],
)
def test_a_failure_leaves_everything_as_it_was(
    tmp_path, monkeypatch, capsys, words, compiler, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", compiler)
    files = {"m.mlir": UPDATE.read_text(), "world.mlir": COLLECTIVE, "mine.h": "int mine;"}
    files |= {"old.o": "old", "old.so": "old", "old.h": "/* Written by narrowcast build. */"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert main(["build", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_an_object_file_needs_no_compiler_and_can_be_built_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "absent-cc")
    for name in "first", "second":
        assert main(["build", str(UPDATE), "-o", str(tmp_path / "m.o"), "--name", name]) == 0
        assert f"{name}_run(" in (tmp_path / "m.h").read_text()
        assert f"{name}_run".encode() in (tmp_path / "m.o").read_bytes()
