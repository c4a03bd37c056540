"""Programs over time: references, memory, threads, forks and their end."""

import ctypes
import gc
import mmap
import os
import sys
import threading
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from llvmlite import ir
from support.comparisons import assert_same_bits
from support.compiled import Lstm, compile_text
from support.isolated import linux_only, run_isolated

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.runtime import jit
from narrowcast.runtime.options import Options
from narrowcast.runtime.program import load

# It has a result and scratch memory in hand by the time that a wrong %j fails the call.
UPDATE = """
func.func @main(%x: tensor<?xf32>, %i: index, %j: index) -> (tensor<?xf32>, f32) {
  %negated = arith.negf %x : tensor<?xf32>
  %nine = arith.constant 9.0 : f32
  %updated = tensor.insert %nine into %x[%i] : tensor<?xf32>
  %element = tensor.extract %updated[%j] : tensor<?xf32>
  return %negated, %element : tensor<?xf32>, f32
}"""
X = np.arange(4096, dtype=np.float32)
STRIDED, DOUBLE = X[::2], X.astype(np.float64)
ZERO, OUTSIDE = np.array(0), np.array(-1)
CALLS = {
    "by position": lambda f: f(X, ZERO, ZERO),
    "by name": lambda f: f(j=ZERO, i=ZERO, x=X),
    "converted": lambda f: f(STRIDED, ZERO, j=0),
    "wrong dtype": lambda f: f(DOUBLE, ZERO, ZERO),
    "wrong count": lambda f: f(X, i=ZERO),
    "failed check": lambda f: f(X, ZERO, OUTSIDE),
    "converted and failed": lambda f: f(STRIDED, ZERO, j=OUTSIDE),
}


@pytest.fixture(scope="module")
def update():
    return compile_text(UPDATE)


@pytest.fixture(scope="module")
def lstm():
    model = Lstm("int8", bidirectional=True)
    return model, narrowcast.compile(model.module)


def repeat(call, program, times):
    for _ in range(times):
        with suppress(narrowcast.Error):
            call(program)
    gc.collect()


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_calls_leak_no_references_or_objects(update, call):
    watched = X, STRIDED, DOUBLE, ZERO, OUTSIDE, X.dtype, np.ndarray, update, update.signature
    repeat(call, update, 10)
    before = list(map(sys.getrefcount, watched))
    tracemalloc.start()
    try:
        repeat(call, update, 1000)
        # NumPy spells a dtype by looking up attributes with fresh strings. Python's cache of such
        # lookups keeps some hundreds of them, as their addresses happen to fall.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert list(map(sys.getrefcount, watched)) == before
    assert kept < 16 * 1000  # No object is smaller than 16 bytes.


def test_only_the_caller_holds_a_result(update):
    results = update(X, ZERO, ZERO)
    references = list(map(weakref.ref, results))
    del results
    assert [reference() for reference in references] == [None, None]


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in ("arena", "a", "b", "c", "mapped", "d", "e", "used", "f", "g")
    )


@pytest.fixture
def allocated():
    """A function that tells how many bytes `malloc` has handed out."""
    query = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc")
    query.restype = _MallocInfo

    def measure():
        gc.collect()
        info = query()
        return info.used + info.mapped

    return measure


def test_scratch_memory_does_not_grow_with_calls(update, allocated):
    def work(_):
        for call in CALLS.values():
            repeat(call, update, 200)

    work(0)  # The first conversion imports a part of NumPy.
    before = allocated()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert allocated() - before < 20 * X.nbytes


def test_scratch_memory_goes_with_the_program_or_at_once_if_huge(allocated):
    program, megabyte = compile_text(UPDATE), 1 << 20
    huge = np.zeros(16 * megabyte, np.float32)
    before = allocated()
    program(huge, 0, 0)
    assert allocated() - before < megabyte
    program(huge[: 2 * megabyte], 0, 0)
    assert allocated() - before > 7 * megabyte
    del program
    assert allocated() - before < megabyte


def test_code_that_was_optimized_and_loaded_leaves_little_behind(allocated):
    code, machine = narrowcast._object_code(parse(UPDATE), Options()), jit.runnable_machine("host")
    first = load(code)
    before = allocated()
    for _ in range(640):
        jit.optimized(ir.Module(), machine)
        load(code)
    assert allocated() - before < 640 * 3500
    assert first(X, 0, 0)[1] == 9


def load_between_holes():
    """Leave a few pages free, gigabytes away from all other free addresses."""
    code, kept = narrowcast._object_code(parse(UPDATE), Options()), []
    for holes in range(1, 6):
        pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(2000)]
        kept += [pages, mmap.mmap(-1, 2 << 30, prot=0)]
        for page in pages[-2::-2][:holes]:
            page.close()
        kept.append(program := load(code))
        assert program(X, 0, 0)[1] == 9


@linux_only
def test_code_loads_into_a_fragmented_address_space():
    run_isolated(load_between_holes)


def test_an_lstms_scratch_memory_does_not_grow_with_its_steps(lstm, allocated):
    # A direction that runs on a worker has scratch memory of its own, from whichever call it is.
    model, _ = lstm
    program = narrowcast.compile(model.module, threads=1)
    short, long = model.inputs(200, 2), model.inputs(20_000, 2)
    program(*short)
    before = allocated()
    program(*long)
    assert allocated() - before < 20_000


def test_threads_get_the_same_bits(lstm):
    model, program = lstm
    inputs = [model.inputs(*shape) for shape in ((300, 1), (40, 7), (150, 2), (9, 33))]
    expected = [program(*arrays) for arrays in inputs]

    def work(first):
        for n in range(first, first + 100):
            assert_same_bits(program(*inputs[n % 4]), expected[n % 4])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_threads_may_compile_at_once():
    def work(n):
        return compile_text(UPDATE.replace("9.0", f"{n}.0"))(X, 0, 0)[1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == list(range(8))


def test_the_gil_is_released_during_work(lstm):
    model, program = lstm
    inputs, go, ran = model.inputs(5000, 4), threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    # The interpreter now takes the GIL from nobody, so `other` runs only if a call gives it up.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(500):
            if not ran:
                program(*inputs)
        ran_meanwhile = bool(ran)
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


def test_a_program_outlives_its_module_and_other_programs():
    model = Lstm("f32")
    program, inputs = narrowcast.compile(model.module), model.inputs(3, 2)
    expected, module = program(*inputs), weakref.ref(model.module)
    del model
    compile_text(UPDATE)
    gc.collect()
    assert module() is None
    assert_same_bits(program(*inputs), expected)


def test_results_outlive_a_program_that_goes_in_a_cycle():
    program = compile_text(UPDATE)
    program.cycle = program
    results, reference = program(X, 0, 0), weakref.ref(program)
    del program
    gc.collect()
    assert reference() is None
    assert_same_bits(results, [-X, np.float32(9)])


class Stream:
    """Calls its program one last time when it goes."""

    def __init__(self):
        self.program, self.x, self.cycle = compile_text(UPDATE), X, self

    def __del__(self):
        print(self.program(self.x, 0, 0)[1])


def drop_a_stream():
    Stream()
    gc.collect()


def test_a_finalizer_in_the_same_cycle_can_still_call():
    assert run_isolated(drop_a_stream) == "9.0\n"


def keep_calling(program, inputs):
    """Start a thread that spends nearly all of its time in the compiled code."""
    started = threading.Event()

    def work():
        while True:
            program(*inputs)
            started.set()

    threading.Thread(target=work, daemon=True).start()
    started.wait()


def exit_while_busy():
    sys.stream = Stream()
    keep_calling(compile_text(UPDATE), (np.zeros(1 << 22, np.float32), ZERO, ZERO))


def test_python_can_exit_with_programs_alive_and_running():
    assert run_isolated(exit_while_busy) in ("", "9.0\n")  # Python need not finalize at exit.


def fork_while_busy():
    model = Lstm("int8")
    program, inputs = narrowcast.compile(model.module), model.inputs(5, 3)
    expected = program(*inputs)
    keep_calling(program, model.inputs(5000, 3))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        assert_same_bits(program(*inputs), expected)
        del program
        print(compile_text(UPDATE)(X, 0, 0)[1], flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert_same_bits(program(*inputs), expected)


@linux_only
def test_a_forked_child_can_call_and_compile():
    assert run_isolated(fork_while_busy) == "9.0\n"
