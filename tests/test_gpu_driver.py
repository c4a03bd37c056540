"""Starting the driver, its refusals, and the rules that the mock of it enforces."""

import ctypes.util
import gc
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver as cuda
from support.compiled import Lstm
from support.gpu import MockGpu, compiled_with, emulated, has_real_driver, mock_driver, mocked
from support.gpu.mock_cupy import MockCuPy
from support.gpu.mock_gpu import Kernel, Launch, Refusal, Stream
from support.gpu.programs import ADD, DOUBLE_UNTIL, rows
from support.isolated import run_isolated

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.gpu.pipeline import LowerToGpuPass
from narrowcast.runtime import jit
from narrowcast.runtime.cuda import dlpack, libraries
from narrowcast.runtime.cuda.driver import Device
from narrowcast.tools import cli

TYPEDEFS = Path("/usr/local/cuda/include/cudaTypedefs.h")


def compile_add(device="cuda", **options):
    return narrowcast.compile(parse(ADD), device=device, **options)


def gpu_with(capability=90, **fields):
    gpu = MockGpu(capability)
    vars(gpu).update(fields)
    return gpu


def test_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(narrowcast.Error, match="pip install 'cuda-bindings"):
        compile_add()


def print_refusal():
    try:
        compile_add()
    except narrowcast.Error as error:
        print(error)


def test_no_driver():
    if ctypes.util.find_library("cuda") or has_real_driver():
        pytest.skip("the NVIDIA driver is installed")
    assert "needs the NVIDIA driver" in run_isolated(print_refusal)


@pytest.mark.parametrize(
    ("gpu", "device", "message"),
    [
        (None, "cuda", "the NVIDIA driver finds no GPU"),
        (gpu_with(), "cuda:1", "there is no cuda:1"),
        (gpu_with(driver_version=11080), "cuda", "driver is too old; install one for CUDA 12.0"),
        (gpu_with(ptx_version=(7, 0)), "cuda", "driver is too old for our PTX"),
        (gpu_with(75), "cuda", r"\(Mock GPU\) is too old.* 7\.5, and narrowcast needs 8\.0"),
        (gpu_with(), "cuda:", "device must be"),
        (gpu_with(), "cuda:-1", "device must be"),
    ],
)
def test_what_cannot_run_is_refused(gpu, device, message):
    with mocked(gpu), pytest.raises(narrowcast.Error, match=message):
        compile_add(device)
    assert not mock_driver.current_context()


def test_a_cpu_name_is_refused():
    with pytest.raises(narrowcast.Error, match="cannot be combined with device='cuda'"):
        compile_add(cpu="haswell")


def test_the_drivers_log_explains_ptx_that_it_refuses():
    with mocked(MockGpu(80)), pytest.raises(narrowcast.Error, match=r"(?s)INVALID_PTX.*too new"):
        compiled_with(parse(ADD), LowerToGpuPass("sm_90"))


def test_weights_that_do_not_fit_leave_nothing_behind():
    with mocked(MockGpu(memory=200)) as gpu, pytest.raises(narrowcast.Error, match="no memory"):
        narrowcast.compile(Lstm("int8", 5, 7).module, device="cuda")
    gc.collect()
    assert (gpu.buffers, gpu.modules, gpu.refusals) == ({}, [], ["OUT_OF_MEMORY: out of memory"])


@pytest.mark.parametrize("capability", [80, 86, 90, 120])
def test_each_gpu_gets_code_that_it_can_run(capability):
    with mocked(MockGpu(capability)):
        program = compile_add()
    assert (program(rows(2), rows(2))[0] == 2 * rows(2)).all()


def test_the_default_gpu_is_the_current_one():
    with mocked(gpu_with(count=3)):
        assert Device(None).index == 0
        with Device(2).current():
            assert Device(None).index == 2


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("add.mlir").write_text(ADD)
    np.savez("in.npz", a=rows(2), b=rows(2))
    command = ["run", "add.mlir", "--inputs", "in.npz", "-o", "out.npz", "--device", "cuda"]
    with mocked(None):
        assert cli.main(command) == 1
    assert "finds no GPU" in capsys.readouterr().err
    assert not Path("out.npz").exists()
    with mocked(MockGpu()) as gpu:
        assert cli.main(command) == 0
    assert gpu.launches
    with np.load("out.npz") as results:
        assert (results["result0"] == 2 * rows(2)).all()


def test_a_branch_on_data_reads_it_back_and_cannot_be_captured(monkeypatch):
    program = emulated(parse(DOUBLE_UNTIL))
    assert program(np.float32([1, 2]), 20.0)[0].tolist() == [32, 64]
    monkeypatch.setitem(sys.modules, "cupy", cupy := MockCuPy(program.gpu))
    libraries.library_of.cache_clear()
    arrays = cupy.asarray(np.float32([1, 2])), cupy.asarray(np.array(20, np.float32))
    with (
        cupy.capturing(mock_driver.new_stream(program.gpu)),
        pytest.raises(narrowcast.Error, match="a CUDA graph cannot capture it"),
    ):
        program(*arrays)


@pytest.mark.parametrize("source", ["cuda-bindings", "the toolkit"])
def test_generated_code_calls_the_driver_as_it_is_declared(source, monkeypatch):
    if source == "cuda-bindings":
        text = Path(cuda.__file__).with_name("cydriver.pxd").read_text()
        pattern = r"CUresult {}\((.*?)\)"
    elif TYPEDEFS.exists():
        text, pattern = TYPEDEFS.read_text(), r"\*PFN_{}_v(?:\d{{4}}|11\d{{3}})\)\((.*?)\)"
    else:
        pytest.skip("needs the CUDA toolkit's headers")
    modules, optimized = [], jit.optimized
    monkeypatch.setattr(jit, "optimized", lambda *x: modules.append(x[0]) or optimized(*x))
    emulated(parse(DOUBLE_UNTIL))
    called = [function for function in modules[0].functions if function.name.startswith("cu")]
    assert len(called) == 5
    for function in called:
        declared = [
            "ptr" if re.search(r"\*|CU(context|stream|function) ", each) else "i64"
            for each in re.search(pattern.format(function.name), text)[1].split(",")
            if re.search(r"\*|CU(context|stream|function|deviceptr)|size_t", each)
            or pytest.fail(f"a parameter of unknown width: {each}")
        ]
        assert [*map(str, function.ftype.args)] == declared, function.name


def test_pytorchs_arrays_are_described_and_copied_rightly():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    library = libraries.library_of(torch.nn.Parameter)
    for dtype in map(np.dtype, [bool, "u1", "i1", "u2", "i4", "i8", "f2", "bfloat16", "f4", "f8"]):
        array, address = library.empty((3, 5), dtype, "cpu")
        capsule = library.capsule(array)
        tensor = dlpack.tensor_in(capsule)
        assert (tensor.data + tensor.offset, tensor.dtype) == (address, dlpack.dtype_word(dtype))
    parameter = torch.nn.Parameter(torch.rand(3, 5))
    assert library.gpu_of(parameter) is None
    assert dlpack.is_packed(library.capsule(parameter), 16)
    for view in parameter.T, parameter[1:], parameter[:, :2], parameter[0].expand(2, 5):
        assert not dlpack.is_packed(library.capsule(view), 16)
        copy = library.packed_copy(view)
        assert dlpack.is_packed(library.capsule(copy), 16)
        assert torch.equal(copy, view)


def test_pytorchs_host_tensors_are_host_arrays():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    add, ones = emulated(parse(ADD)), torch.ones(1, 3)
    np.testing.assert_array_equal(add(ones, ones)[0], np.float32([[2, 2, 2]]), strict=True)
    with pytest.raises(narrowcast.Error, match=r"'a' cannot be read.*detach"):
        add(torch.nn.Parameter(ones), ones)


FINE = Launch("k", (8, 1, 1), (256, 1, 1), (1, 1, 1), 48 << 10, False)
PTX = ".entry k(.param .u64 .ptr .align 16 a)\n.reqntid 256\n{"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shared": (48 << 10) + 1}, "more shared memory"),
        ({"block": (128, 1, 1)}, "threads"),
        ({"grid": (1, 65536, 1)}, "sizes"),
        ({"grid": (0, 1, 1)}, "sizes"),
        ({"cluster": (3, 1, 1)}, "cluster"),
        ({"grid": (16, 1, 1), "cluster": (16, 1, 1)}, "cluster"),
        ({"cooperative": True}, "resident together"),
    ],
)
def test_the_mock_refuses_launches_past_the_limits(change, message):
    gpu, kernel = MockGpu(multiprocessors=4), Kernel(None, "k", PTX)
    gpu.launch(Stream(), kernel, FINE, [])
    with pytest.raises(Refusal, match=message):
        gpu.launch(Stream(), kernel, FINE._replace(**change), [])


def test_the_mock_refuses_misuse_of_contexts_memory_and_streams():
    with mocked(MockGpu()) as gpu:
        device, array = Device(0), rows(1)

    def refused(message, action, *arguments):
        with pytest.raises(narrowcast.Error, match=message):
            action(*arguments)

    refused("no context is current", device.call, "cuMemAlloc", 12)
    with device.current():
        address = int(device.call("cuMemAlloc", 12))
        refused("out of bounds", device.upload, address + 1, array, 0)
        device.upload(address, array, 0)
        refused("in use by a stream", device.download, array, address, mock_driver.new_stream(gpu))
        refused("in use by a stream", device.call, "cuMemFree", address)
        device.call("cuStreamSynchronize", 0)
        device.call("cuMemFree", address)
        refused("not allocated", device.call, "cuMemFree", address)
