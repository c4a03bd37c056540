"""Contractions, windows, rankings and rearranging: every form agrees with the reference."""

import numpy as np
import pytest
from support.comparisons import assert_equal
from support.compiled import compile_text
from support.passes import transformed
from support.scalar import RUNNERS, UPSTREAM_PASSES, Function, at_rank1
from support.tensor_cases import CASES, Cases
from support.upstream import needs_upstream, run_upstream
from xdsl.dialects.builtin import i32
from xdsl.transforms.canonicalize import CanonicalizePass

import narrowcast
from narrowcast.dialects import scalar
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


def program(case, seed, count):
    cases = Cases(seed)
    module = cases.module(case, count)
    return module, cases.f.arrays, narrowcast.reference(module)(*cases.f.arrays)


@each_case
def test_passes_keep_the_results(case):
    module, arrays, expected = program(case, seed=0, count=12)
    lifted, folded = at_rank1(parse(to_text(module))), transformed(module, CanonicalizePass())
    for form in (lifted, folded, transformed(module, ConvertToLinalgPass())):
        assert_equal(narrowcast.reference(form)(*arrays), expected)


@each_case
def test_compiled_code_agrees(case):
    module, arrays, expected = program(case, seed=1, count=5)
    assert_equal(narrowcast.compile(module)(*arrays), expected)


@needs_upstream
@each_case
def test_upstream_runs_the_lowered_text(case):
    module, arrays, expected = program(case, seed=2, count=5)
    lowered = transformed(module, ConvertToLinalgPass())
    assert_equal(run_upstream(lowered, arrays, UPSTREAM_PASSES), expected)


@pytest.mark.parametrize("run", RUNNERS)
def test_rankings_order_ties_and_nan(run):
    f = Function()
    x = f.argument(np.float32([2, np.nan, 5, 2, np.nan, -np.inf]))
    y = f.argument(np.int32([7, 1, 7, 1]))
    results = [f.add(scalar.TopKOp(kind, x, 5, 0))[1] for kind in ("max", "min")]
    for source, kind, last in ((x, "min", False), (y, "max", False), (y, "min", True)):
        results.append(f.add(scalar.ArgReduceOp(kind, source, 0, last=last)))
    assert_equal(run(f.module(results))(*f.arrays), [[1, 4, 2, 0, 3], [5, 0, 3, 2, 1], 1, 0, 3])


def test_top_k_sorts_a_long_row():
    f, row = Function(), np.random.default_rng(0).permutation(50_000)
    best, _ = f.add(scalar.TopKOp("min", f.argument(row, dynamic=True), len(row), 0))
    assert_equal(narrowcast.compile(f.module(best))(row), [np.arange(len(row))])


@pytest.mark.parametrize("run", RUNNERS)
def test_sizes_wrap_in_i32(run):
    f = Function()
    shape = f.add(scalar.ShapeOfOp(f.argument(np.zeros((0, 2**31 + 5), np.int8), dynamic=True)))
    narrow = f.add(scalar.ConvertOp(shape, i32))
    is_negative = f.add(scalar.ElementwiseOp("lt", narrow, f.constant(np.int32(0))))
    expected = [np.int32([0, 5 - 2**31]), [False, True]]
    assert_equal(run(f.module([narrow, is_negative]))(*f.arrays), expected)


def ones(*shape):
    return np.ones(shape, np.float32)


MISFITS = {
    "do not line up": (scalar.MatmulOp, ones(2, 3), ones(4, 2)),
    "do not broadcast": (scalar.MatmulOp, ones(2, 1, 1), ones(3, 1, 1)),
    "shapes do not": (
        lambda a, b: scalar.ElementwiseOp("add", a, b, strict=True),
        ones(1),
        ones(2),
    ),
    "window does not fit": (scalar.ConvOp, ones(1, 1, 2), ones(1, 1, 3)),
    "does not fit the weights": (scalar.ConvOp, ones(1, 2, 3), ones(1, 1, 3)),
    "axis [01]": (lambda a, b: scalar.ConcatOp([a, b], 0), ones(2, 1), ones(2, 3)),
    "out of range": (lambda x, at: scalar.TakeOp(x, at, 1), ones(0, 3), np.array([0, -4])),
    "loses more": (lambda x, by: scalar.PadOp("constant", x, by), ones(2), np.array([-3, 3])),
    "to repeat": (lambda x, by: scalar.PadOp("reflect", x, by), ones(0), np.array([1, 0])),
    "too large": (lambda x, by: scalar.PadOp("edge", x, by), ones(1), np.array([2**63 - 1] * 2)),
    "step is 0": (scalar.RangeOp, *np.array([0, 1, 0])),
    "too long": (scalar.RangeOp, *np.array([-(2**63), 2**63 - 1, 1])),
    "range is too": (scalar.RangeOp, *np.float32([0, np.nan, 1])),
    "has no max": (lambda x: scalar.ArgReduceOp("max", x, 0), ones(0)),
    "to keep": (lambda x, k: scalar.TopKOp("max", x, k, 0), ones(2), np.array(3)),
}


@pytest.mark.parametrize("cause", MISFITS)
def test_what_does_not_fit_is_an_error_at_run_time(cause):
    build, *arrays = MISFITS[cause]
    f = Function()
    module = f.module(f.add(build(*(f.argument(array, dynamic=True) for array in arrays))))
    for run in RUNNERS:
        function = run(module)
        with pytest.raises(narrowcast.Error, match=rf"scalar\.\w+: .*{cause}"):
            function(*f.arrays)


@pytest.mark.parametrize("kind", ["add", "sub", "mul"])
def test_static_sizes_wrap_in_i64(kind):
    number = -(2**63) + 1 if kind == "sub" else 2**63 - 1
    program = compile_text(f"""
      func.func @main(%x: tensor<3xf32>) -> tensor<1xi64> {{
        %size = "scalar.shape_of"(%x) : (tensor<3xf32>) -> tensor<1xi64>
        %k = arith.constant dense<{number}> : tensor<1xi64>
        %y = scalar.elementwise "{kind}" %size, %k : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
        return %y : tensor<1xi64>
      }}""")
    expected = 2**63 - 3 if kind == "mul" else -(2**63) + 2
    assert program(np.zeros(3, np.float32))[0].tolist() == [expected]


def test_a_product_of_sizes_too_long_to_expand():
    cube, shape = "tensor<?x?x?x?xf32>", (1, 2, 1, 3)
    program = compile_text(f"""
      func.func @main(%a: {cube}, %b: {cube}) -> tensor<?xf32> {{
        %c = scalar.pad "constant" %a by [1, 1, 1, 1, 0, 0, 0, 0] : ({cube}) -> {cube}
        %d = scalar.reshape %c to [-1] : ({cube}) -> tensor<?xf32>
        %e = scalar.pad "constant" %b by [1, 1, 1, 1, 0, 0, 0, 0] : ({cube}) -> {cube}
        %f = scalar.reshape %e to [-1] : ({cube}) -> tensor<?xf32>
        %g = scalar.add_axis %d at [1] : (tensor<?xf32>) -> tensor<?x1xf32>
        %h = scalar.elementwise "mul" %g, %f : (tensor<?x1xf32>, tensor<?xf32>) -> tensor<?x?xf32>
        %y = scalar.reshape %h to [-1] : (tensor<?x?xf32>) -> tensor<?xf32>
        return %y : tensor<?xf32>
      }}""")
    x = np.arange(1, 7, dtype=np.float32).reshape(shape)
    padded = np.pad(x, [(1, 0)] * 4)
    np.testing.assert_array_equal(program(x, x)[0], np.outer(padded, padded).ravel())
