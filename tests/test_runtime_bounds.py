"""Compiled code stays within bounds: of its arguments, of its stack and of its loops."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.compiled import SIGNEDNESS, Lstm, compile_text, exact_product, extreme_matrix, matmuls
from support.guards import guarded
from support.isolated import linux_only, run_isolated

import narrowcast

pytestmark = linux_only


def check_guarded(program, inputs, expected):
    for at_end in True, False:
        assert_same_bits(program(*(guarded(x, at_end) for x in inputs)), expected)


def read_past_the_end():
    array = guarded(np.zeros(5, np.uint8), True)
    ctypes.string_at(array.ctypes.data, 6)


def test_the_guard_page_catches_one_byte_too_many():
    with pytest.raises(AssertionError, match="Segmentation fault"):
        run_isolated(read_past_the_end)


def guarded_lstms(precision):
    lstm = Lstm(precision, bidirectional=True)
    program = narrowcast.compile(lstm.module)
    for steps, batch in (1, 1), (3, 1), (97, 1), (1, 7), (5, 13), (0, 3), (2, 0):
        inputs = lstm.inputs(steps, batch)
        check_guarded(program, inputs, program(*inputs))


@pytest.mark.parametrize("precision", ["int8", "f32"])
def test_lstms_stay_inside_their_arguments(precision):
    run_isolated(guarded_lstms, precision)


def guarded_matmuls():
    rng = np.random.default_rng(0)
    # Whole groups of four unsigned bytes are read where they lie, and the rest from a copy.
    shapes = [(1, 1, 1), (1, 13, 21), (7, 12, 21), (5, 3, 2), (13, 37, 67), (0, 5, 5), (3, 0, 5)]
    for left, right in [*SIGNEDNESS[1:3], (np.float32, np.float32)]:
        dynamic = narrowcast.compile(matmuls([(left, right, (None, None, None))]))
        static = narrowcast.compile(matmuls([(left, right, shape) for shape in shapes]))
        pairs = [
            (extreme_matrix(rng, left, rows, terms), extreme_matrix(rng, right, terms, columns))
            for rows, terms, columns in shapes
        ]
        products = [exact_product(*pair) for pair in pairs]
        check_guarded(static, [x for pair in pairs for x in pair], products)
        for pair, product in zip(pairs, products):
            check_guarded(dynamic, pair, [product])


def test_matmuls_stay_inside_their_arguments():
    run_isolated(guarded_matmuls)


RESHAPES = (
    "tensor.expand_shape %x [[0, 1]] output_shape [%n, %n] : tensor<?xf32> into tensor<?x?xf32>",
    "tensor.reshape %x(%shape) : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x?xf32>",
)


def reshape_to_a_product_that_wraps():
    for reshape in RESHAPES:
        program = compile_text(f"""
        func.func @main(%x: tensor<?xf32>, %n: index, %i: index) -> f32 {{
          %shape = tensor.from_elements %n, %n : tensor<2xindex>
          %square = {reshape}
          %element = tensor.extract %square[%i, %i] : tensor<?x?xf32>
          return %element : f32
        }}""")
        x = np.arange(4, dtype=np.float32)
        assert program(x, 2, 1) == (3,)
        with pytest.raises(narrowcast.Error):
            program(x[:0], 2**32, 2**20)


def test_sizes_whose_product_wraps_around_are_refused():
    run_isolated(reshape_to_a_product_that_wraps)


def step_past_the_greatest_integer():
    for type, greatest in ("i8", 2**7 - 1), ("index", 2**63 - 1):
        trips = compile_text(f"""
        func.func @main(%start: {type}, %stop: {type}, %step: {type}) -> i32 {{
          %zero = arith.constant 0 : i32
          %one = arith.constant 1 : i32
          %trips = scf.for %i = %start to %stop step %step iter_args(%n = %zero) -> i32 : {type} {{
            %next = arith.addi %n, %one : i32
            scf.yield %next : i32
          }}
          return %trips : i32
        }}""")
        assert trips(0, greatest, greatest - 1) == (2,)


def test_a_loop_ends_even_if_its_counter_would_overflow():
    run_isolated(step_past_the_greatest_integer)


def many_small_buffers_on_a_small_stack():
    count, type = 40, "tensor<2048xf32>"
    program = compile_text(
        f"func.func @main(%x: {type}, %i: index, %sum0: f32) -> f32 {{"
        + "".join(f"\n%t{n} = tensor.insert %sum0 into %x[%i] : {type}" for n in range(count))
        + "".join(
            f"\n%e{n} = tensor.extract %t{n}[%i] : {type}"
            f"\n%sum{n + 1} = arith.addf %sum{n}, %e{n} : f32"
            for n in range(count)
        )
        + f"\nreturn %sum{count} : f32 }}"
    )
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(program, np.zeros(2048, np.float32), 5, 1.0).result() == (count + 1,)


def test_the_stack_does_not_grow_with_the_program():
    run_isolated(many_small_buffers_on_a_small_stack)
