"""Moving work, by fusion, hoisting or folding, neither outruns a check nor adds a failure."""

import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.compiled import compile_text
from support.isolated import run_isolated

import narrowcast

VECTOR, MATRIX = "tensor<?xf32>", "tensor<?x?xf32>"
CONSTANTS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index"

PRODUCERS = {
    "sum": f"""linalg.generic {{
        indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
        iterator_types = ["parallel", "reduction"]}} ins(%x : {MATRIX}) outs(%v : {VECTOR}) {{
      ^bb0(%a: f32, %s: f32):
        %t = arith.addf %a, %s : f32
        linalg.yield %t : f32
      }} -> {VECTOR}""",
    "elementwise": f"math.cos %v : {VECTOR}",
}


def each_element(body):
    return f"""linalg.generic {{
        indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
        outs(%v : {VECTOR}) {{
      ^bb0(%old: f32):
        %i = linalg.index 0 : index
        {body}
        linalg.yield %new : f32
      }} -> {VECTOR}"""


def gather_far_out_of_bounds(producer):
    body = f"%j = arith.muli %i, %k : index\n%new = tensor.extract %y[%j] : {VECTOR}"
    program = compile_text(f"""
    func.func @main(%x: {MATRIX}, %v: {VECTOR}, %k: index) -> {VECTOR} {{
      %y = {PRODUCERS[producer]}
      %r = {each_element(body)}
      return %r : {VECTOR}
    }}""")
    x, v = np.ones((9, 50), np.float32), np.zeros(9, np.float32)
    assert program(x, v, 1)[0].tolist() == [50 if producer == "sum" else 1] * 9
    with pytest.raises(narrowcast.Error, match="index 0 is out of bounds"):
        program(x, v, 1 << 36)


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_fused_producer_waits_for_the_check_of_its_index(producer):
    run_isolated(gather_far_out_of_bounds, producer)


def test_sizes_in_a_loop_without_trips_do_not_matter():
    program = compile_text(f"""
    func.func @main(%x: {MATRIX}, %w: {MATRIX}, %n: index, %k: index) -> {MATRIX} {{
      {CONSTANTS}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> {MATRIX} {{
        %e = tensor.extract_slice %w[0, 0][%k, %k][1, 1] : {MATRIX} to {MATRIX}
        %t = linalg.matmul ins(%s, %e : {MATRIX}, {MATRIX}) outs(%s : {MATRIX}) -> {MATRIX}
        scf.yield %t : {MATRIX}
      }}
      return %r : {MATRIX}
    }}""")
    x, w = np.ones((3, 8), np.float32), np.ones((9, 8), np.float32)
    assert_same_bits(program(x, w, 2, 8), [x * 81])
    for size in -100, -1, 1 << 40:
        assert_same_bits(program(x, w, 0, size), [x])


def test_a_constant_divided_by_zero_is_zero_like_any_other():
    program = compile_text(f"""
    func.func @main() -> index {{
      {CONSTANTS}
      %r = arith.divsi %c1, %c0 : index
      return %r : index
    }}""")
    assert program()[0] == 0


def test_a_slice_cannot_have_a_stride_of_zero():
    program = compile_text(f"""
    func.func @main(%v: {VECTOR}, %stride: index) -> tensor<2xf32> {{
      %r = tensor.extract_slice %v[1][2][%stride] : {VECTOR} to tensor<2xf32>
      return %r : tensor<2xf32>
    }}""")
    v = np.arange(4, dtype=np.float32)
    assert program(v, -1)[0].tolist() == [1, 0]
    with pytest.raises(narrowcast.Error, match="the slice is out of bounds"):
        program(v, 0)


def test_a_body_may_hold_its_own_table():
    body = """%table = arith.constant dense<[5.0, 7.0, 9.0]> : tensor<3xf32>
        %new = tensor.extract %table[%i] : tensor<3xf32>"""
    program = compile_text(f"""
    func.func @main(%v: {VECTOR}) -> {VECTOR} {{
      %r = {each_element(body)}
      return %r : {VECTOR}
    }}""")
    assert program(np.zeros(2, np.float32))[0].tolist() == [5, 7]
