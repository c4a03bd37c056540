"""Libraries for each AArch64 family, cross-compiled here and run under qemu."""

import ctypes
import platform
import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from support.aarch64 import EMULATED, Library
from support.c_programs import tool
from support.comparisons import assert_same, assert_same_bits
from support.compiled import SIGNEDNESS, exact_product, extreme_matrix, matmuls
from support.isolated import run_isolated
from support.number_types import HALVES, elementwise, half_matmul, samples, ulps
from support.onnx_models import normal, recurrent_weights
from support.onnx_text import Written
from xdsl.context import Context

import narrowcast
from narrowcast.lowering.cpu import host, targets
from narrowcast.lowering.cpu.pipeline import LowerToCpuPass
from narrowcast.lowering.llvm import llvm_text
from narrowcast.runtime import jit
from narrowcast.runtime.options import Options
from narrowcast.runtime.prepare import narrow, prepare
from narrowcast.tools.cli import main

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs x86-64 Linux"
)

NEON, DOTPROD, I8MM = EMULATED
ARM_CPUS = {cpu: target for cpu, target in targets.CPUS.items() if target.architecture == host.ARM}
PRODUCTS = {NEON: {"smull", "sadalp"}, DOTPROD: {"sdot"}, I8MM: {"usdot", "usmmla"}}
BYTES = matmuls([(np.uint8, np.int8, (3, 8, 4))])


def instructions(text):
    return re.findall(r"^ *\w+:\t(\S+)\t?(.*)", text, re.MULTILINE)


def inner_loops(text):
    """The text of each loop that has no other branch in it."""
    for found in re.finditer(r"^ *(\w+):\t(?:b\.\w+\t|cbn?z\t\w+, )(\w+) <", text, re.MULTILINE):
        if int(found[2], 16) < int(found[1], 16):
            body = text[text.rindex(f" {found[2]}:\t", 0, found.start()) : found.start()]
            if not re.search(r"\t(b|b\.\w+|[ct]bn?z|ret)\s", body):
                yield body


def assert_tight_loops(text, products):
    """Those that do little but multiply keep their sums in registers, and copy none."""
    assert products <= {name for name, _ in instructions(text)}
    loops = [x for x in inner_loops(text) if re.search(rf"\t({'|'.join(products)})\t", x)]
    assert len(loops) >= 5
    for loop in loops:
        assert not re.search(r"\tst[rp]\t|\t(ldr|ldp)\tq.*\[sp|\tmov\tv\d+\.16b", loop), loop


def test_each_family_is_covered():
    assert {ARM_CPUS[cpu] for cpu in EMULATED} == set(ARM_CPUS.values())


@pytest.mark.parametrize("cpu", EMULATED)
def test_int8_products_are_exact_at_every_height(cpu, tmp_path):
    rng = np.random.default_rng(0)
    module = matmuls([(*pair, (None, None, None)) for pair in SIGNEDNESS])
    sizes = [(1, 1), (3, 5), (16, 32), (37, 67), (0, 9)]
    cases = [
        [
            (extreme_matrix(rng, left, rows, terms), extreme_matrix(rng, right, terms, columns))
            for left, right in SIGNEDNESS
        ]
        for rows in range(14)
        for terms, columns in sizes
    ]
    for a, b in ("min", "min"), ("min", "max"), ("max", "min"), ("max", "max"):
        ends = [((x, getattr(np.iinfo(x), a)), (y, getattr(np.iinfo(y), b))) for x, y in SIGNEDNESS]
        cases.append(
            [(np.full((7, 600), p, x), np.full((600, 9), q, y)) for (x, p), (y, q) in ends]
        )
    library = Library(tmp_path, module, cpu, threads=1)
    calls = [[matrix for pair in pairs for matrix in pair] for pairs in cases]
    for results, pairs in zip(library.run(calls), cases, strict=True):
        assert_same_bits(results, [exact_product(*pair) for pair in pairs])
    assert_tight_loops(library.assembly(), PRODUCTS[cpu])


@pytest.mark.parametrize("cpu", EMULATED)
def test_products_with_constant_weights_are_exact(cpu, tmp_path):
    rng = np.random.default_rng(1)
    # Where the terms are whole groups, the data is read in place, up to the end of its memory.
    sizes = [(1, 40, 70), (2, 13, 21), (3, 24, 5), (7, 36, 12)]
    pairs = [
        (extreme_matrix(rng, left, rows, terms), extreme_matrix(rng, right, terms, columns))
        for (left, right), (rows, terms, columns) in zip(SIGNEDNESS, sizes)
    ]
    module = matmuls([(a.dtype, b, size) for (a, b), size in zip(pairs, sizes)])
    [results] = Library(tmp_path, module, cpu).run([[a for a, _ in pairs]])
    assert_same_bits(results, [exact_product(*pair) for pair in pairs])


def test_float_products_keep_their_sums_in_registers(tmp_path):
    rng = np.random.default_rng(2)
    weights = extreme_matrix(rng, np.float32, 37, 67)
    library = Library(tmp_path, matmuls([(np.float32, weights, (None, 37, 67))]), DOTPROD)
    calls = [[extreme_matrix(rng, np.float32, rows, 37)] for rows in range(14)]
    for results, [data] in zip(library.run(calls), calls, strict=True):
        assert_same_bits(results, [exact_product(data, weights)])
    assert_tight_loops(text := library.assembly(), {"fmla"})
    assert re.search(r"\tfmla\t.*\.s\[0\]", text)


@pytest.mark.parametrize("name", HALVES)
def test_products_of_halves(name, tmp_path):
    rng = np.random.default_rng(3)
    weights, x = rng.integers(-127, 128, (16, 75)), rng.integers(-127, 128, (7, 16))
    library = Library(tmp_path, half_matmul(name, weights.astype(HALVES[name])), NEON, threads=1)
    calls = [[x[:n].astype(HALVES[name]), np.zeros((n, 75), np.float32)] for n in range(8)]
    for n, [found] in enumerate(library.run(calls)):
        np.testing.assert_array_equal(found, x[:n] @ weights)


@pytest.fixture(scope="module")
def network():
    """An LSTM, a GRU and a convolution, side by side, and some calls."""
    constants = {
        f"{op}_{name}": array
        for op in ("LSTM", "GRU")
        for name, array in recurrent_weights(op, 13, 21).items()
    }
    written = Written(
        "float[T, 3, 13] x, float[1, 8, 5, 6] image",
        "lstm, gru, conv",
        """lstm = LSTM<hidden_size=21>(x, LSTM_W, LSTM_R, LSTM_B)
        gru = GRU<hidden_size=21, linear_before_reset=1>(x, GRU_W, GRU_R, GRU_B)
        conv = Conv<pads=[1, 1, 1, 1]>(image, kernels)""",
        kernels=normal(10, 8, 3, 3) / 8,
        **constants,
    )
    return written.module(), [[normal(steps, 3, 13), normal(1, 8, 5, 6)] for steps in (1, 5)]


@pytest.mark.parametrize(
    ("precision", "cpus", "tolerance"),
    # A last bit can tip the rounding of h to int8, which moves a gate by up to |weight| / 127.
    [("int8", EMULATED, 21**-0.5 / 127), ("f32", [I8MM], 1e-5)],
)
def test_layers_agree_with_the_reference_and_x86(network, precision, cpus, tolerance, tmp_path):
    module, calls = network
    options = {"layers": {"*": precision}, "threads": 1}
    native = narrowcast.compile(module, **options)
    assert [layer.precision for layer in native.layers] == [precision] * 3
    narrow(prepared := prepare(module.clone(), None), Options(**options))
    reference = narrowcast.reference(prepared.module)
    for cpu in cpus:
        library = Library(tmp_path, module, cpu, **options)
        for results, inputs in zip(library.run(calls), calls, strict=True):
            assert_same(results, reference(*inputs), tolerance)
            if targets.target_for(targets.HOST).has_fma:
                assert_same_bits(results, native(*inputs))
        text = library.assembly()
        assert re.search(r"\tfmin\tv", text)
        # A call for each element, as for tanh or a rounding, would be many times slower.
        called = set(re.findall(r"\tbl\t\w+ <([a-z]\w*)@plt", text))
        assert called <= {"aligned_alloc", "malloc", "free", "getauxval", "memcpy", "memset"}


@pytest.mark.parametrize(
    ("source", "targets"),
    [("f32", ["f16", "bf16"]), ("f64", ["f16", "bf16"]), ("f16", ["f32"]), ("bf16", ["f32"])],
)
def test_halves_convert_as_in_the_reference(source, targets, tmp_path):
    kind = "extf" if source in HALVES else "truncf"
    module = elementwise(source, [f"arith.{kind} %a : {source} to {x}" for x in targets], targets)
    library, x = Library(tmp_path, module, NEON), samples(source, 0)
    calls = [[part, part] for part in (x, *(x[1003 : 1003 + n] for n in range(1, 21)))]
    reference = narrowcast.reference(module)
    for results, inputs in zip(library.run(calls), calls, strict=True):
        for found, expected in zip(results, reference(*inputs), strict=True):
            assert ulps(found, expected) == 0
    names = {name for name, _ in instructions(library.assembly())}
    assert source == "bf16" or {"extf": "fcvtl", "truncf": "fcvtn"}[kind] in names


def test_threads_give_the_same_bits(tmp_path):
    rng = np.random.default_rng(4)
    weights, data = extreme_matrix(rng, np.int8, 512, 512), extreme_matrix(rng, np.uint8, 250, 512)
    module, counts = matmuls([(np.uint8, weights, (250, 512, 512))]), []
    expected = (data.astype(float) @ weights.astype(float)).astype(np.int32)
    for threads in 1, 3:
        library = Library(tmp_path, module, I8MM, threads=threads)
        for results in library.run([[data]] * 3):
            assert_same_bits(results, [expected])
        counts.append(library.threads)
    assert counts[1] == counts[0] + 2


@pytest.mark.parametrize(
    ("built", "running", "lacks"),
    [(DOTPROD, NEON, "dotprod"), (I8MM, NEON, "dotprod"), (I8MM, DOTPROD, "i8mm")],
)
def test_an_older_cpu_says_what_it_lacks(built, running, lacks, tmp_path):
    arrays = np.ones((3, 8), np.uint8), np.ones((8, 4), np.int8)
    done = Library(tmp_path, BYTES, built).attempt([arrays], running)
    assert done.returncode == 1
    assert done.stderr.decode().startswith(f"this CPU lacks {lacks};")


def test_an_object_file_needs_no_cross_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "missing")
    (model := tmp_path / "model.mlir").write_text(str(BYTES))
    assert main(["build", str(model), "--cpu", "apple-m2", "-o", str(tmp_path / "m.o")]) == 0
    assert (tmp_path / "m.o").read_bytes()[18] == 183  # EM_AARCH64
    assert "must have: dotprod, i8mm, neon." in (tmp_path / "m.h").read_text()


def test_a_library_needs_one(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", tool("cc"))
    with pytest.raises(narrowcast.Error, match="'cc' does not link for aarch64; name a cross"):
        narrowcast.build(BYTES, tmp_path / "m.so", cpu=I8MM)
    assert not any(tmp_path.iterdir())


def test_code_for_another_architecture_is_not_run():
    with pytest.raises(narrowcast.Error, match="it is for aarch64 and this machine is x86_64"):
        narrowcast.compile(BYTES, cpu=NEON)


def test_llvm_text_names_the_architecture():
    module = BYTES.clone()
    LowerToCpuPass(I8MM).apply(Context(), module)
    assert 'target triple = "aarch64-unknown-linux-gnu"' in llvm_text(module)


@pytest.mark.parametrize(
    ("capabilities", "cpu"),
    [({16: 0x8FF}, NEON), ({16: 0x10119FFF}, DOTPROD), ({16: 0xDFFFFFFF, 26: 0x1F201}, I8MM)],
)
def test_an_aarch64_host_gets_the_best_family(capabilities, cpu, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(ctypes, "CFUNCTYPE", lambda *_: lambda _: lambda k: capabilities.get(k, 0))
    monkeypatch.setattr(targets, "host_features", host.host_features.__wrapped__)
    assert targets.target_for(targets.HOST) == ARM_CPUS[cpu]


# LLVM picks these instructions for this sum of products only if the CPU has them.
PROBE = """define i32 @f(<16 x i8> %a, <16 x i8> %b) {{
  %x = {}ext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add(<16 x i32> %products)
  ret i32 %sum
}}"""


def probe_every_cpu():
    for cpu, target in ARM_CPUS.items():
        machine = jit.target_machine(cpu, architecture=host.ARM)  # LLVM warns of an unknown name.
        for feature, sign, instruction in ("dotprod", "s", "\tsdot"), ("i8mm", "z", "\tusdot"):
            text = machine.emit_assembly(llvm.parse_assembly(PROBE.format(sign)))
            assert (instruction in text) == (feature in target.features), f"{cpu}, {feature}"


def test_llvm_puts_each_cpu_in_the_same_family():
    run_isolated(probe_every_cpu)
