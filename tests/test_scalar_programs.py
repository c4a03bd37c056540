"""Whole programs: stacking scalars, control flow, fusion, and faults that only a run can find."""

import itertools

import numpy as np
import pytest
from support.comparisons import assert_equal
from support.passes import transformed
from support.scalar import RUNNERS, Function, at_rank1
from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType, f32

import narrowcast
from narrowcast.dialects import machine, scalar
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.convert_to_nests import ConvertToNestsPass
from narrowcast.lowering.fuse_nests import FuseNestsPass, FuseViewsPass
from narrowcast.lowering.simplify import SimplifyPass
from narrowcast.lowering.to_linalg import ConvertToLinalgPass

by_runner = pytest.mark.parametrize("run", RUNNERS)


@by_runner
@pytest.mark.parametrize("dynamic", [False, True])
def test_sums_of_rank_0_can_be_stacked(run, dynamic):
    f = Function()
    x = f.argument(np.float32([1, 2, 3]), dynamic)
    sums = [f.add(scalar.ReduceOp("sum", x)) for _ in range(4)]
    parts = [f.add(scalar.AddAxisOp(total, [0])) for total in sums]
    module = f.module([sums[0], f.add(tensor.ConcatOp(parts, 0, TensorType(f32, [4])))])
    for form in (module, at_rank1(module)):
        assert_equal(run(form)(*f.arrays), [np.float32(6), np.float32([6, 6, 6, 6])])


COLLATZ = """
func.func private @next(%n: tensor<i32>) -> tensor<i32> {
  %one = arith.constant dense<1> : tensor<i32>
  %three = arith.constant dense<3> : tensor<i32>
  %bit = scalar.elementwise "and" %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %odd = scalar.convert %bit to i1 : (tensor<i32>) -> tensor<i1>
  %is_odd = tensor.extract %odd[] : tensor<i1>
  %next = scf.if %is_odd -> (tensor<i32>) {
    %up = scalar.elementwise "mul_add" %n, %three, %one
      : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<i32>
    scf.yield %up : tensor<i32>
  } else {
    %down = scalar.elementwise "shift_right" %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    scf.yield %down : tensor<i32>
  }
  return %next : tensor<i32>
}
func.func @main(%start: tensor<i32>) -> (tensor<i32>, tensor<i1>, tensor<0xi64>) {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %end, %steps = scf.while (%n = %start, %k = %zero)
      : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>) {
    %more = scalar.elementwise "gt" %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %go = tensor.extract %more[] : tensor<i1>
    scf.condition(%go) %n, %k : tensor<i32>, tensor<i32>
  } do {
  ^bb0(%n: tensor<i32>, %k: tensor<i32>):
    %next = func.call @next(%n) : (tensor<i32>) -> tensor<i32>
    %count = scalar.elementwise "add" %k, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    scf.yield %next, %count : tensor<i32>, tensor<i32>
  }
  %is_scalar = scalar.is_scalar %steps : (tensor<i32>) -> tensor<i1>
  %shape = scalar.shape_of %end : (tensor<i32>) -> tensor<0xi64>
  return %steps, %is_scalar, %shape : tensor<i32>, tensor<i1>, tensor<0xi64>
}
"""


@by_runner
def test_scalars_pass_through_calls_and_control_flow(run):
    module = parse(COLLATZ)
    for form in (module, at_rank1(module)):
        assert_equal(run(form)(np.int32(27)), [np.int32(111), np.True_, np.zeros(0, np.int64)])


def test_a_chain_of_ops_becomes_one_loop():
    f = Function()
    x, bias = f.argument(np.ones((5, 8), np.float32), [True, False]), f.argument(np.float32(1))
    half = f.add(
        scalar.SubtensorOp(
            f.add(scalar.ElementwiseOp("add", x, bias)), [slice(None), slice(0, 8, 2)]
        )
    )
    other = f.add(scalar.SubtensorOp(x, [slice(None), slice(4, None)]))
    y = f.add(scalar.ElementwiseOp("mul", f.add(scalar.ElementwiseOp("relu", half)), other))
    passes = ConvertToLinalgPass, ConvertToNestsPass, SimplifyPass, FuseViewsPass, FuseNestsPass
    fused = transformed(f.module(y), *(each() for each in passes))
    assert sum(isinstance(op, machine.NestOp) for op in fused.walk()) == 1


@by_runner
def test_one_program_broadcasts_whichever_size_is_1(run):
    f = Function()
    x, y = (f.argument(np.zeros(2, np.int32), dynamic=True) for _ in range(2))
    total = f.add(scalar.ElementwiseOp("add", x, y))
    function = run(f.module(f.add(scalar.ElementwiseOp("mul", total, x))))
    for sizes in [(1, 40), (40, 1), (40, 40), (1, 1), (0, 1), (1, 0), (0, 0)]:
        a, b = (np.arange(2, size + 2, dtype=np.int32) for size in sizes)
        assert_equal(function(a, b), [(a + b) * a])
    for sizes in [(2, 3), (0, 2), (2, 0)]:
        with pytest.raises(narrowcast.Error, match="do not broadcast"):
            function(*(np.zeros(size, np.int32) for size in sizes))


EXTREMES = [-(2**63), -4, -3, -1, 0, 1, 2, 3, 2**63 - 1]


@by_runner
def test_slices_with_any_ends_and_steps(run):
    f = Function()
    x = f.argument(np.arange(3), dynamic=True)
    bounds = [f.argument(np.int64(0)) for _ in range(3)]
    function = run(f.module(f.add(scalar.SubtensorOp(x, [slice(*bounds)]))))
    for size, start, stop, step in itertools.product([0, 3], EXTREMES, EXTREMES, EXTREMES):
        arguments = np.arange(size), *map(np.int64, (start, stop, step))
        if step:
            assert function(*arguments)[0].tolist() == list(range(size))[start:stop:step]
        else:
            with pytest.raises(narrowcast.Error, match="the step on axis 0 is 0"):
                function(*arguments)


@by_runner
@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint8, np.uint64])
def test_an_index_out_of_range_is_an_error(run, dtype):
    f = Function()
    module = f.module(f.add(scalar.SubtensorOp(f.argument(np.arange(3)), [f.argument(dtype(0))])))
    function, limits = run(at_rank1(module)), np.iinfo(dtype)
    assert_equal(function(np.arange(3), dtype(2)), [np.int64(2)])
    for index in [3, limits.max, *([-4, limits.min] if limits.min else [])]:
        with pytest.raises(narrowcast.Error, match="out of range on axis 0"):
            function(np.arange(3), dtype(index))


@by_runner
@pytest.mark.parametrize("op", [scalar.ReshapeOp, scalar.BroadcastOp])
def test_a_target_cannot_wrap_around_or_exhaust_memory(run, op):
    f = Function()
    x = f.argument(np.zeros(1, np.float32), dynamic=True)
    function = run(f.module(f.add(op(x, f.argument(np.int64([1, 1]))))))
    targets = [[2**32, 2**32], [2**63 - 1] * 2, [2**27, 2**27], [-1, -1], [-2, 0], [0, -1]]
    for size, target in itertools.product([0, 1], targets):
        with pytest.raises(narrowcast.Error):
            function(np.zeros(size, np.float32), np.int64(target))


@by_runner
def test_a_result_must_fit_its_stated_type(run):
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<2xf32> {
      %y = scalar.subtensor %x[1:] : (tensor<?xf32>) -> tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    function = run(parse(text))
    assert_equal(function(np.float32([1, 2, 3])), [np.float32([2, 3])])
    with pytest.raises(narrowcast.Error, match="does not fit the type tensor<2xf32>"):
        function(np.float32([1, 2]))
