"""`device="cuda"` from end to end, on the real cuda-bindings over a mock driver."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.compiled import Lstm
from support.gpu import emulated, mock_cupy, mock_driver
from support.gpu.programs import ADD, rows

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.runtime.cuda import libraries, workspace

LSTM = Lstm("int8", inputs=5, hidden=7)


@pytest.fixture(scope="module")
def add():
    return emulated(parse(ADD))


@pytest.fixture(scope="module")
def lstm():
    return emulated(LSTM.module)


@pytest.fixture
def cupy_for(monkeypatch):
    """Gives a program's GPU a CuPy, and checks that the driver has nothing to complain of."""
    gpus = []

    def install(program):
        monkeypatch.setitem(sys.modules, "cupy", mock_cupy.MockCuPy(program.gpu))
        libraries.library_of.cache_clear()
        program.gpu.refusals.clear()
        gpus.append(program.gpu)
        return sys.modules["cupy"]

    yield install
    for gpu in gpus:
        gpu.synchronize()
        assert gpu.refusals == []
    assert not mock_driver.current_context()


def fetched(arrays):
    return [array.get() for array in arrays]


@pytest.mark.parametrize(("steps", "batch"), [(3, 2), (6, 3), (1, 1), (0, 2), (2, 0)])
def test_host_and_device_arrays_give_the_reference_results(lstm, cupy_for, steps, batch):
    cupy, inputs = cupy_for(lstm), LSTM.inputs(steps, batch)
    results = lstm(*inputs)
    for result, expected in zip(results, narrowcast.reference(LSTM.module)(*inputs), strict=True):
        assert type(result) is np.ndarray
        np.testing.assert_allclose(result, expected, atol=5e-3, strict=True)
    assert_same_bits(fetched(lstm(*map(cupy.asarray, inputs))), results)


def test_a_call_on_device_arrays_only_launches_on_the_callers_stream(lstm, cupy_for):
    cupy, gpu = cupy_for(lstm), lstm.gpu
    with cupy.on_stream(mock_driver.new_stream(gpu)) as stream:
        inputs = [*map(cupy.asarray, LSTM.inputs(2, 2))]
        lstm(*inputs)
        gpu.calls.clear()
        before = set(gpu.buffers)
        results = lstm(*inputs)
        assert set(gpu.buffers) - before == {result.data.ptr for result in results}
        assert set(gpu.calls) == {"cuLaunchKernelEx"}
        assert [each for each in gpu.streams.values() if each.pending] == [stream]


def test_weights_go_up_once_and_host_calls_reuse_their_memory(lstm):
    inputs = LSTM.inputs(2, 2)
    first = lstm(*inputs)
    lstm.gpu.calls.clear()
    second = lstm(*inputs)
    assert lstm.gpu.calls.count("cuMemcpyHtoDAsync") == len(inputs)
    assert "cuMemAlloc" not in lstm.gpu.calls
    assert_same_bits(first, second)
    assert not np.shares_memory(first[0], second[0])


@pytest.mark.parametrize(
    "key", [np.s_[::2], np.s_[::-1], np.s_[1:], np.s_[4:], np.s_[:1], np.s_[:0], np.s_[:, ::-1]]
)
def test_any_strides_and_alignment(add, cupy_for, key):
    cupy, a = cupy_for(add), rows(6)
    assert_same_bits(add(a[key], a[key]), [2 * a[key]])
    view = cupy.asarray(a)[key]
    assert_same_bits(fetched(add(view, b=view)), [2 * a[key]])


def test_host_arguments_join_device_ones(add, cupy_for):
    cupy, a, b = cupy_for(add), rows(4), rows(4, 1)
    expected = a + b
    results = add(a, cupy.asarray(b))
    a[...] = 0
    assert_same_bits(fetched(results), [expected])


def test_every_dtype_crosses_dlpack(cupy_for):
    dtypes = {"i1": np.bool_, "i8": np.int8, "ui8": np.uint8, "i32": np.int32, "i64": np.int64}
    dtypes |= {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f64": np.float64}
    types = [f"tensor<2x{name}>" for name in dtypes] + ["tensor<f32>"]
    names = [f"%x{n}" for n in range(len(types))]
    arguments, listed = ", ".join(map("{}: {}".format, names, types)), ", ".join(types)
    text = f"func.func @main({arguments}) -> ({listed}) {{ return {', '.join(names)} : {listed} }}"
    program = emulated(parse(text))
    arrays = [np.array([0, 3]).astype(dtype) for dtype in dtypes.values()] + [np.float32(5)[...]]
    assert_same_bits(program(*arrays), arrays)
    assert_same_bits(fetched(program(*map(cupy_for(program).asarray, arrays))), arrays)


def test_bad_device_arguments_are_refused(add, cupy_for):
    cupy = cupy_for(add)
    good, elsewhere = cupy.asarray(rows(2)), cupy.asarray(rows(2))
    elsewhere.device.id = 1
    foreign = type("Array", (), {"__dlpack_device__": lambda self: (2, 0)})()
    launched = len(add.gpu.launches)
    for bad, message in [
        (cupy.asarray(rows(2).view(np.int32)), "'b' must have dtype float32, not int32"),
        (good[0], "'b' must have rank 2"),
        (good[:, :2], r"'b' must have shape \[\?, 3\], not \[2, 2\]"),
        (elsewhere, "'b' is on cuda:1, and the program on cuda:0"),
        (foreign, "'b' is on the GPU, but of the type Array; wrap it with torch.from_dlpack"),
        (rows(2).astype(np.float64), "'b' must have dtype float32, not float64"),
        (cupy.asarray(rows(3)), r"called with a \[2, 3\], b \[3, 3\]"),
    ]:
        with pytest.raises(narrowcast.Error, match=message):
            add(good, bad)
    with pytest.raises(narrowcast.Error, match="'b' is missing"):
        add(good)
    assert len(add.gpu.launches) == launched


def test_threads_and_streams_share_no_scratch(lstm, cupy_for):
    cupy, together = cupy_for(lstm), threading.Barrier(3)

    def work(batch):
        inputs = LSTM.inputs(2, batch)
        arrays, pending = [*map(cupy.asarray, inputs)], []
        together.wait()
        for handle in 2, mock_driver.new_stream(lstm.gpu), mock_driver.new_stream(lstm.gpu):
            with cupy.on_stream(handle) as stream:
                pending.append(lstm(*arrays))
                assert stream.pending
        return arrays, pending, lstm(*inputs)

    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(work, [1, 2, 3]))
    lstm.gpu.synchronize()
    for _, pending, expected in outcomes:
        for results in pending:
            assert_same_bits(fetched(results), expected)


def test_a_graph_replays_on_new_data_with_scratch_of_its_own(lstm, cupy_for):
    cupy, handle, inputs = cupy_for(lstm), mock_driver.new_stream(lstm.gpu), LSTM.inputs(2, 2)
    arrays = [*map(cupy.asarray, inputs)]
    with cupy.on_stream(handle):
        fetched(lstm(*arrays))
    with cupy.capturing(handle) as replay:
        results = lstm(*arrays)
        with pytest.raises(narrowcast.Error, match="'arg1' must be on the GPU for a CUDA graph"):
            lstm(arrays[0], *inputs[1:])
    inputs[0] *= -2
    arrays[0].view[...] = inputs[0]
    with cupy.on_stream(handle):
        beside = lstm(*arrays)
        replay_elsewhere = threading.Thread(target=replay)
        replay_elsewhere.start()
        replay_elsewhere.join()
        assert_same_bits(fetched(beside), lstm(*inputs))
    assert_same_bits(fetched(results), lstm(*inputs))


def test_a_dropped_program_finishes_its_work_and_frees_everything(cupy_for):
    program = emulated(LSTM.module)
    cupy, gpu, inputs = cupy_for(program), program.gpu, LSTM.inputs(2, 1)
    expected = program(*inputs)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(program, *inputs).result()
        results = program(*map(cupy.asarray, inputs))
        del program
        assert gpu.modules == []
        assert_same_bits(fetched(results), expected)
        del results
        assert gpu.buffers == {}


def test_huge_buffers_are_not_kept(add, monkeypatch):
    monkeypatch.setattr(workspace, "_MAX_KEPT_BYTES", 1000)
    add(rows(100), rows(100))
    assert all(buffer.bytes.size <= 1000 for buffer in add.gpu.buffers.values())


def test_running_out_of_memory_at_any_point_is_an_error_and_leaks_nothing(cupy_for):
    program = emulated(LSTM.module)
    cupy, gpu, inputs = cupy_for(program), program.gpu, LSTM.inputs(3, 2)
    for arrays in inputs, [*map(cupy.asarray, inputs)]:
        gc.collect()
        gpu.memory, failures = 0, 0
        held = set(gpu.buffers)
        while True:
            try:
                program(*arrays)
                break
            except narrowcast.Error as error:
                message = str(error)
            assert "no memory left" in message
            assert set(gpu.buffers) <= held
            gpu.memory += 48
            failures += 1
        assert failures > 3
    assert set(gpu.refusals) == {"OUT_OF_MEMORY: out of memory"}
    gpu.refusals.clear()


def test_an_interrupt_during_allocation_passes_through(add, cupy_for, monkeypatch):
    cupy = cupy_for(add)
    a = cupy.asarray(rows(2))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(cupy, "empty", interrupt)
    with pytest.raises(KeyboardInterrupt):
        add(a, a)
