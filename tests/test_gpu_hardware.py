"""What only a real GPU can show. Everything here skips where there is none."""

import gc
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.comparisons import assert_same, assert_same_bits
from support.compiled import Lstm
from support.gpu import compiled_with, has_real_driver
from support.gpu.programs import ADD, DOUBLE_UNTIL, rows
from support.gpu_variants import CASES, TOLERANCE

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.gpu.targets import target_for
from narrowcast.runtime.cuda.driver import Device

pytestmark = pytest.mark.filterwarnings("default")


@pytest.fixture(scope="module", autouse=True)
def device():
    if not has_real_driver():
        pytest.skip("needs an NVIDIA GPU and its driver")
    try:
        return Device(None)
    except narrowcast.Error as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def layer():
    return Lstm("int8", inputs=96, hidden=130, bidirectional=True)


@pytest.fixture(scope="module")
def lstm(layer):
    return narrowcast.compile(layer.module, device="cuda")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch built with CUDA")
    return torch


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy")


def tensors(torch, arrays):
    return [torch.from_numpy(array).cuda() for array in arrays]


def fetched(tensors):
    return [tensor.cpu().numpy() for tensor in tensors]


@pytest.mark.parametrize("name", CASES)
def test_each_variant_agrees_with_the_reference_every_time(device, name):
    case = CASES[name]
    target = target_for(case.arch)
    if device.capability < target.capability:
        pytest.skip(f"needs a GPU for {target.name}")
    module, inputs = case.program()
    program = compiled_with(module, case.lowering)
    results = program(**inputs)
    assert_same(results, narrowcast.reference(module)(**inputs), TOLERANCE)
    for _ in range(5):
        assert_same_bits(program(**inputs), results)


@pytest.mark.parametrize(("steps", "batch"), [(9, 1), (5, 19), (0, 2), (2, 0)])
def test_numpy_arrays(layer, lstm, steps, batch):
    inputs = layer.inputs(steps, batch)
    assert_same(lstm(*inputs), narrowcast.reference(layer.module)(*inputs), 5e-3)


@pytest.mark.parametrize("hidden", [128, 256, 512, 1024])
def test_long_runs_of_large_layers_repeat_exactly(hidden):
    """A missing fence shows only now and then, and only with many blocks at work."""
    layer = Lstm("int8", inputs=64, hidden=hidden, bidirectional=True)
    program, on_cpu = (narrowcast.compile(layer.module, device=x) for x in ("cuda", "cpu"))
    for batch in 1, 150:
        inputs = layer.inputs(100, batch)
        results = program(*inputs)
        assert_same(results, on_cpu(*inputs), 5e-3)
        for _ in range(5):
            assert_same_bits(program(*inputs), results)


def test_a_branch_on_data():
    program = narrowcast.compile(parse(DOUBLE_UNTIL), device="cuda")
    assert program(np.float32([1, 2]), 20.0)[0].tolist() == [32, 64]


def test_pytorch_tensors_in_any_layout(torch):
    add, a = narrowcast.compile(parse(ADD), device="cuda"), rows(6)
    (whole,) = tensors(torch, [a])
    for key in np.s_[:], np.s_[::2], np.s_[1:], np.s_[:0]:
        assert_same_bits(fetched(add(whole[key], whole[key])), [2 * a[key]])
    assert_same_bits(fetched(add(torch.nn.Parameter(whole), a)), [2 * a])
    with pytest.raises(narrowcast.Error, match="'b' must have dtype float32, not float16"):
        add(whole, whole.half())


def test_pytorch_streams_order_the_calls_of_several_threads(torch, layer, lstm):
    def work(batch):
        inputs = layer.inputs(20, batch)
        with torch.cuda.stream(torch.cuda.Stream()):
            x, h, c = tensors(torch, inputs)
            late = torch.zeros_like(x)
            torch.cuda._sleep(50_000_000)  # On any other stream, the call would see the zeros.
            late.copy_(x)
            for results in [lstm(late, h, c) for _ in range(10)]:
                assert_same_bits(fetched(results), lstm(*inputs))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 2, 9, 33]))


def test_a_pytorch_graph_replays_on_new_data(torch, layer, lstm):
    inputs = layer.inputs(7, 3)
    x, h, c = tensors(torch, inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = lstm(x, h, c)
    for _ in range(3):
        inputs[0] *= -2
        x.mul_(-2)
        graph.replay()
        assert_same_bits(fetched(results), lstm(*inputs))


def test_cupy_arrays_streams_and_graphs(cupy, layer, lstm):
    inputs = layer.inputs(7, 3)
    expected, pool = lstm(*inputs), cupy.cuda.MemoryPool()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, h, c = map(cupy.asarray, inputs)
        assert_same_bits([each.get() for each in lstm(cupy.asfortranarray(x), h, c)], expected)
        with cupy.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            results = lstm(x, h, c)
            graph = stream.end_capture()
        graph.launch(stream)
        assert_same_bits([each.get() for each in results], expected)


def test_a_program_may_be_dropped_while_it_runs_and_leaks_nothing(torch, layer, lstm):
    inputs = layer.inputs(20, 2)
    arrays, expected = tensors(torch, inputs), lstm(*inputs)
    gc.collect()
    before = torch.cuda.memory_allocated()
    program = narrowcast.compile(layer.module, device="cuda")
    torch.cuda._sleep(50_000_000)
    results = program(*arrays)
    del program
    assert_same_bits(fetched(results), expected)
    del results
    assert torch.cuda.memory_allocated() == before


HUGE = """func.func @main(%count: index, %x: f32) -> tensor<?xf32> {
  %empty = tensor.empty(%count) : tensor<?xf32>
  %full = linalg.fill ins(%x : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  return %full : tensor<?xf32>
}"""


def test_running_out_of_memory_leaves_the_program_usable(torch):
    program = narrowcast.compile(parse(HUGE), device="cuda")
    for x in 2.0, torch.tensor(2.0).cuda():
        with pytest.raises(narrowcast.Error, match="no memory left"):
            program(1 << 40, x)
        assert program(3, x)[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    done = subprocess.run(
        [
            *("compute-sanitizer", "--tool", tool, "--error-exitcode", "1"),
            # cuda-bindings asks the driver for functions that an older one lacks.
            *("--report-api-errors", "no"),
            *(sys.executable, "-m", "pytest", "-q", __file__, "-k", "variant or numpy"),
        ],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert " passed" in done.stdout
