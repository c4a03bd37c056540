"""The life of the pool: when workers start and sleep, and what they survive."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from llvmlite import ir
from support.c_programs import c_program, output_of, tool
from support.comparisons import assert_same_bits
from support.isolated import run_isolated
from support.threads import (
    assert_shared_and_same,
    needs_threads,
    share_small_work,
    until,
    with_worker,
    workers,
)

import narrowcast
from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.llvm.types import SIZE
from narrowcast.runtime import jit, linker
from narrowcast.runtime.threads import cores, jobs_taken
from narrowcast.runtime.threads.distance import measure_distance
from narrowcast.runtime.threads.memory import Routine, Seat, Shared, State
from narrowcast.runtime.threads.pool import Pool
from narrowcast.runtime.threads.systems import system_for
from narrowcast.tools.cli import main

pytestmark = needs_threads

DATA = Path(__file__).parent / "data" / "build"
TANH = DATA / "tanh.mlir"
LARGE = np.linspace(-3, 3, 1_000_003, dtype=np.float32)


def tanh(threads):
    """A program, and a check that a worker helps it to the right result."""
    expected = narrowcast.compile(TANH, threads=1)(LARGE)
    program = narrowcast.compile(TANH, threads=threads)
    return program, partial(assert_shared_and_same, program, [LARGE], expected)


def start_and_sleep():
    share_small_work(pytest.MonkeyPatch())
    thresholds.WAKE_WORK = 10**6  # One large call then wakes them all.
    program = narrowcast.compile(TANH, threads=7)
    for _ in range(2000):
        program(LARGE[:1000])
    narrowcast.compile(TANH, threads=1)(LARGE)
    assert not workers()

    # Programs come and go, and share the workers.
    for _ in range(3):
        program, check = tanh(7)
        check(worker=6)
        del program, check
        gc.collect()
        assert len(workers()) == 6
    until(lambda: time.sleep(0.01) or all(x["State"] == "S (sleeping)" for x in workers()))
    asleep = workers()
    time.sleep(0.1)
    for field in "State", "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches":
        assert [x[field] for x in workers()] == [x[field] for x in asleep]
    tanh(7)[1](worker=6)


def test_workers_start_for_large_work_only_and_sleep_when_idle():
    run_isolated(start_and_sleep)


def share_by_distance(near_look, retry_work, is_shared):
    thresholds.NEAR_LOOK, thresholds.RETRY_WORK = near_look, retry_work
    program, check = tanh(2)
    for _ in range(thresholds.SLOW_LOOKS):
        check()  # Large work is shared at any distance, and measures it.
    middling, before = LARGE[:50_000], jobs_taken(1)
    if is_shared:
        with_worker(1, partial(program, middling), times=3 * thresholds.SLOW_LOOKS)
    else:
        for _ in range(2000):
            program(middling)
        assert jobs_taken(1) == before


@pytest.mark.parametrize(
    ("near_look", "retry_work", "is_shared"),
    [(2**62, 2**62, True), (-1, 2**62, False), (-1, 10**9, True)],
    ids=["near", "far", "far but tried again"],
)
def test_middling_work_is_shared_only_with_near_cores(near_look, retry_work, is_shared):
    run_isolated(share_by_distance, near_look, retry_work, is_shared)


def share_among_distant_cores():
    thresholds.NEAR_LOOK, thresholds.WAKE_WORK = -1, 10**6
    thresholds.FAR = thresholds.FAR._replace(share=100 * thresholds.MICROSECOND)
    program, check = tanh(7)
    for _ in range(thresholds.SLOW_LOOKS):
        check()
    before = jobs_taken(6)
    with_worker(1, partial(program, LARGE), times=50)
    assert jobs_taken(6) == before


def test_large_work_takes_fewer_distant_cores():
    run_isolated(share_among_distant_cores)


@pytest.mark.parametrize(
    ("near_look", "state", "expected"),
    [(-1, State.TAKEN, 6), (2**62, State.IDLE, 0), (2**62, State.OFFERED, 5)],
    ids=["slow", "quick", "before the worker came"],
)
def test_slow_looks_count_only_in_a_row(monkeypatch, near_look, state, expected):
    monkeypatch.setattr(thresholds, "NEAR_LOOK", near_look)
    module, machine = ir.Module(), jit.target_machine("generic")
    b = Routine(Pool(module, system_for(None)).memory, "look", SIZE)
    b.function.linkage = ""
    b.shared.set(Shared.SLOW_LOOKS, 5)
    b.seat(1).set(Seat.STATE, state)
    measure_distance(b, b.seat(1))
    b.ret(b.shared.get(Shared.SLOW_LOOKS))
    code = linker.link(machine.emit_object(jit.optimized(module, machine)), {}, ["look"])
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(code["look"])() == expected


def count_default_workers(quota_file):
    cores.QUOTA_FILE = quota_file
    program, allowed = narrowcast.compile(TANH), sorted(os.sched_getaffinity(0))
    for count in 1, 2:
        os.sched_setaffinity(0, allowed[:count])
        for _ in range(5):
            program(LARGE)
        print(len(workers()), end=" ")


@pytest.mark.parametrize(
    ("quota", "expected"), [("max 100000", "0 1 "), ("150000 100000", "0 0 "), (None, "0 1 ")]
)
def test_the_default_follows_the_affinity_and_the_quota(tmp_path, quota, expected):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    if quota:
        (tmp_path / "cpu.max").write_text(quota + "\n")
    assert run_isolated(count_default_workers, str(tmp_path / "cpu.max")) == expected


def fork_and_exit_while_busy():
    program, check = tanh(3)
    check()

    def keep_calling():
        while True:
            program(LARGE)

    threading.Thread(target=keep_calling, daemon=True).start()
    for _ in range(5):
        time.sleep(0.002)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            assert not workers()
            check(worker=2)
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_a_forked_child_gets_workers_of_its_own_and_python_can_exit():
    run_isolated(fork_and_exit_while_busy)


def call_under_signals():
    _, check = tanh(3)
    caught = []
    signal.signal(signal.SIGALRM, lambda *_: caught.append(True))
    signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
    until(lambda: check() or len(caught) > 20)
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
    for number in signal.SIGALRM, signal.SIGINT, signal.SIGTERM:
        assert {int(x["SigBlk"], 16) >> (number - 1) & 1 for x in workers()} == {1}


def test_signals_go_to_the_programs_own_threads():
    run_isolated(call_under_signals)


def test_many_callers_share_the_pool():
    programs = [narrowcast.compile(TANH, threads=n) for n in (1, 2, 5, 1 << 70)]
    inputs = [LARGE[n : n + 200_000 + 7 * n] for n in range(6)]

    def call(x):
        expected = programs[0](x)
        for program in programs[1:3] * 15:
            assert_same_bits(program(x), expected)

    with ThreadPoolExecutor(len(inputs)) as callers:
        list(callers.map(call, inputs))
    assert_same_bits(programs[3](LARGE[:9]), programs[0](LARGE[:9]))


def test_a_program_from_the_cache_has_threads_without_the_compiler(tmp_path):
    code = f"""
import sys, numpy, narrowcast
from narrowcast.runtime.threads import jobs_taken
narrowcast.version.fingerprint = lambda: "1"
narrowcast.version.is_edited = lambda: False
program = narrowcast.compile({str(TANH)!r}, threads=2)
while not jobs_taken(1):
    assert (program(numpy.full(1 << 20, 99, "f"))[0] == 1).all()
print(sorted({{"xdsl", "narrowcast.lowering.llvm"}} & set(sys.modules)))"""
    environment = os.environ | {"NARROWCAST_CACHE": str(tmp_path)}
    said = [output_of(sys.executable, "-c", code, env=environment, timeout=120) for _ in range(2)]
    assert said == ["['narrowcast.lowering.llvm', 'xdsl']\n", "[]\n"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    tool("cc")
    folder = tmp_path_factory.mktemp("threads")
    with pytest.MonkeyPatch.context() as patch:
        # One call is then enough to start seven threads, on any CPU and however long the pauses.
        share_small_work(patch)
        patch.setattr(thresholds, "WAKE_WORK", 10**6)
        assert main(["build", str(TANH), "-o", str(folder / "libtanh.so"), "--threads", "3"]) == 0
    return c_program(folder, DATA / "threads.c", "-ldl", "-pthread", "-rdynamic")


@pytest.mark.parametrize("name", ["counts", "unload", "forks", "callers", "refused"])
def test_a_library_has_a_pool_of_its_own(library, name):
    assert output_of(library, library.with_name("libtanh.so"), name, timeout=120) == ""


def test_any_linker_runs_a_librarys_code_for_loading_and_unloading(tmp_path):
    # Only some linkers turn the older `.ctors` and `.dtors` into these.
    narrowcast.build(TANH, tmp_path / "tanh.o")
    sections = output_of(tool("readelf"), "--sections", tmp_path / "tanh.o")
    assert {"INIT_ARRAY", "FINI_ARRAY"} <= set(sections.split())


def test_a_library_for_one_thread_has_no_pool(tmp_path):
    narrowcast.build(TANH, tmp_path / "one.o", threads=1)
    symbols = output_of(tool("nm"), tmp_path / "one.o")
    assert "one_set_threads" in symbols
    assert "pthread" not in symbols
