"""Any number of threads gives the same bits and the same errors."""

import ctypes
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from onnx.helper import make_node
from support.comparisons import assert_same_bits
from support.compiled import compile_text
from support.isolated import run_isolated
from support.linalg_programs import random_program
from support.onnx_models import Graph, normal, recurrent_graph, recurrent_weights
from support.threads import (
    assert_shared_and_same,
    needs_threads,
    share_small_work,
    with_worker,
    workers,
)

import narrowcast
from narrowcast.lowering.cpu import share_work, thresholds
from narrowcast.runtime.options import Options
from narrowcast.runtime.program import load
from narrowcast.runtime.threads import jobs_taken

pytestmark = needs_threads


def recurrence(op, hidden, shapes, directions=1):
    direction = "bidirectional" if directions == 2 else "reverse"
    weights = recurrent_weights(op, 37, hidden, directions)
    graph = recurrent_graph(op, {"X": normal(*shapes[0], 37)}, weights, direction=direction)
    return graph, [[normal(*shape, 37)] for shape in shapes]


def single(node, shapes, declared, **constants):
    graph = Graph([node], {"x": normal(*shapes[0])}, ["y"], constants, {"x": declared})
    return graph, [[normal(*shape)] for shape in shapes]


def batched_matmul():
    inputs = {"x": normal(5, 131, 67), "w": normal(5, 67, 301)}
    return Graph([make_node("MatMul", ["x", "w"], ["y"])], inputs, ["y"]), [[*inputs.values()]]


CASES = {
    "int8 lstm": lambda: recurrence("LSTM", 421, [(21, 1), (7, 19)]),
    "gru": lambda: recurrence("GRU", 301, [(21, 1), (3, 130)]),
    "int8 bidirectional": lambda: recurrence("LSTM", 45, [(301, 1), (40, 5)], directions=2),
    "matmul": lambda: single(
        make_node("MatMul", ["x", "w"], ["y"]),
        [(1, 259), (13, 259), (251, 259)],
        ["M", 259],
        w=normal(259, 1001),
    ),
    "batched matmul": batched_matmul,
    "convolution": lambda: single(
        make_node("Conv", ["x", "w"], ["y"], pads=[1, 1, 1, 1]),
        [(1, 19, 23, 29), (3, 19, 23, 11)],
        ["N", 19, 23, "W"],
        w=normal(45, 19, 3, 3),
    ),
    "elementwise": lambda: single(make_node("Tanh", ["x"], ["y"]), [(300_007,)], ["N"]),
    "rows": lambda: single(make_node("Softmax", ["x"], ["y"]), [(1, 100_003), (307, 401)], "MN"),
    "columns": lambda: single(
        make_node("ReduceSum", ["x", "axes"], ["y"]),
        [(1, 1003, 300), (37, 131, 70)],
        "LMN",
        axes=np.int64([1]),
    ),
    "transpose": lambda: single(
        make_node("Transpose", ["x"], ["y"], perm=[0, 2, 1]), [(1, 701, 433), (67, 59, 71)], "LMN"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_any_number_of_threads_gives_the_same_bits(name, tmp_path, monkeypatch):
    share_small_work(monkeypatch)
    graph, calls = CASES[name]()
    module = narrowcast.load(graph.save(tmp_path))
    precision = "int8" if name.startswith("int8") else "f32"
    alone = narrowcast.compile(module, precision, threads=1)
    expected = [alone(*inputs) for inputs in calls]
    code = narrowcast._object_code(module, Options(precision))  # The count is bound on loading.
    for threads in 2, 3, 7:
        program, beyond = load(replace(code, threads=threads)), jobs_taken(threads)
        for inputs, results in zip(calls, expected):
            # A small layer has a thread for each direction, and no more.
            last = 1 if name == "int8 bidirectional" else min(threads - 1, 2)
            assert_shared_and_same(program, inputs, results, last)
        assert jobs_taken(threads) == beyond


def test_products_in_three_nested_loops_are_shared(monkeypatch):
    share_small_work(monkeypatch)
    rows, weights, body = "tensor<?x64xf32>", "tensor<64x64xf32>", ""
    for n in 3, 2, 1:
        body = f"""
        %loop{n} = scf.for %i{n} = %zero to %trips step %one iter_args(%old{n} = %new{n - 1})
            -> {rows} {{
          %new{n} = linalg.matmul ins(%old{n}, %w : {rows}, {weights}) outs(%new0 : {rows})
              -> {rows}
          {body}
          scf.yield {f"%loop{n + 1}" if body else f"%new{n}"} : {rows}
        }}"""
    program = compile_text(
        f"""func.func @main(%new0: {rows}, %trips: index) -> {rows} {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %w = arith.constant dense<0.015625> : {weights}
          {body}
          return %loop1 : {rows}
        }}""",
        threads=2,
    )
    ones = np.ones((301, 64), np.float32)
    assert_shared_and_same(program, [ones, 2], [ones * (1 + 2 + 4 + 8)])  # Each product adds 1.


PART = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 3)
RUN = ctypes.CFUNCTYPE(ctypes.c_void_p, PART, ctypes.c_void_p, *[ctypes.c_int64] * 7)


@pytest.fixture
def backward(monkeypatch):
    """Stands in for the pool, to show for certain if a part needs one before it. Lists the jobs."""
    counts = []

    @RUN
    def run(body, captures, count, *_):
        counts.append(count)
        messages = [body(captures, n, n + 1, 0) for n in reversed(range(count))]
        return next(filter(None, reversed(messages)), None)

    monkeypatch.setattr(
        "narrowcast.runtime.threads.pool_address", lambda _: ctypes.cast(run, ctypes.c_void_p).value
    )
    share_small_work(monkeypatch, 1)
    return counts


# Each trip of the outer loop updates a row of the table, in place, from SOURCE. %top is always 0.
ROWS = """
func.func @main(%x: tensor<4x99xf32>, %steps: index) -> tensor<4x99xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %four = arith.constant 4 : index
  %y = scf.for %row = %zero to %four step %one iter_args(%table = %x) -> tensor<4x99xf32> {
    %top = arith.divui %row, %four : index
    %first = tensor.extract_slice SOURCE [1, 99] [1, 1] : tensor<4x99xf32> to tensor<99xf32>
    %last = scf.for %step = %zero to %steps step %one iter_args(%old = %first) -> tensor<99xf32> {
      %new = arith.addf %old, %old : tensor<99xf32>
      scf.yield %new : tensor<99xf32>
    }
    %updated = tensor.insert_slice %last into %table[TARGET, 0] [1, 99] [1, 1]
        : tensor<99xf32> into tensor<4x99xf32>
    scf.yield %updated : tensor<4x99xf32>
  }
  return %y : tensor<4x99xf32>
}"""


@pytest.mark.parametrize(
    ("source", "target", "are_independent"),
    [
        ("%x[%row, 0]", "%row", True),
        ("%table[0, 0]", "%row", False),
        ("%x[%row, 0]", "%top", False),
    ],
)
def test_only_independent_trips_are_shared(backward, source, target, are_independent):
    text, x = ROWS.replace("SOURCE", source).replace("TARGET", target), normal(4, 99)
    assert_same_bits(compile_text(text)(x, 3), compile_text(text, threads=1)(x, 3))
    assert (4 in backward) == are_independent  # No other job has as many parts as there are rows.


def cut_everything(seeds):
    share_small_work(pytest.MonkeyPatch(), 1)
    thresholds.WAKE_WORK = 1
    thresholds.LONG_SHARE = thresholds.NANOSECOND
    share_work._VECTOR_GRAIN = 3
    for seed in seeds:
        module, arguments = random_program(seed, ["f32", "i32", "f64"][seed % 3])
        expected = narrowcast.compile(module, threads=1)(*arguments)
        program = narrowcast.compile(module, threads=2 + seed % 4)
        for _ in range(5):
            assert_same_bits(program(*arguments), expected)
    assert len(workers()) == 4


def test_random_programs_can_be_cut_anywhere():
    run_isolated(cut_everything, [*range(8)])


GATHERS = """
func.func @main(%table: tensor<?xf32>, %i: tensor<?xindex>, %j: tensor<?xindex>) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %n = tensor.dim %i, %zero : tensor<?xindex>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %y = linalg.generic {
      indexing_maps = [affine_map<(n) -> (n)>, affine_map<(n) -> (n)>, affine_map<(n) -> (n)>],
      iterator_types = ["parallel"]}
      ins(%i, %j : tensor<?xindex>, tensor<?xindex>) outs(%empty : tensor<?xf32>) {
  ^bb0(%a: index, %b: index, %old: f32):
    %left = tensor.extract %table[%a] : tensor<?xf32> loc("left")
    %right = tensor.extract %table[%b] : tensor<?xf32> loc("right")
    %quotient = arith.divf %left, %right : f32
    linalg.yield %quotient : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""


@pytest.fixture(scope="module")
def gathers():
    return compile_text(GATHERS, threads=1), compile_text(GATHERS, threads=3)


# The longer is cut into more pieces than there are threads.
@pytest.mark.parametrize("length", [200_001, 4_000_001])
@pytest.mark.parametrize(
    ("left", "right", "first"),
    [(0.99, None, "left"), (0.9, 0.5, "right"), (0.4, 0.7, "left"), (0.5, 0.01, "right")],
)
def test_a_failure_is_the_one_that_one_thread_meets(gathers, length, left, right, first):
    table, good = normal(5), np.zeros(length, np.int64)
    bad = good.copy(), good.copy()
    for indices, place in zip(bad, (left, right)):
        if place is not None:
            indices[int(place * length)] = 5
    alone, program = gathers
    with pytest.raises(narrowcast.Error, match=first) as expected:
        alone(table, *bad)

    def fail():
        with pytest.raises(narrowcast.Error) as raised:
            program(table, *bad)
        assert str(raised.value) == str(expected.value)

    with_worker(1, fail)
    assert (program(table, good, good)[0] == 1).all()


@contextmanager
def rounding_down():
    libm, downward = ctypes.CDLL("libm.so.6"), 0x400
    assert libm.fesetround(downward) == 0
    try:
        yield
    finally:
        libm.fesetround(0)


def test_workers_round_as_their_caller_does(gathers):
    alone, program = gathers
    inputs = [normal(999), *np.random.default_rng(0).integers(0, 999, (2, 200_001))]
    nearest = alone(*inputs)
    assert_shared_and_same(program, inputs, nearest)
    with rounding_down():
        lower = alone(*inputs)
        assert_shared_and_same(program, inputs, lower)
    assert (lower[0] < nearest[0])[-100:].any()
    assert_shared_and_same(program, inputs, nearest)
