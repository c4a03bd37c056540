"""Each elementwise kind, conversion and reduction on each dtype, at the edges of its range."""

import math

import ml_dtypes
import numpy as np
import pytest
from support.comparisons import assert_equal
from support.passes import transformed
from support.scalar import RUNNERS, UPSTREAM_PASSES, Function
from support.upstream import needs_upstream, run_upstream

import narrowcast
from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import element_type_of
from narrowcast.lowering.to_linalg import ConvertToLinalgPass

BF16 = ml_dtypes.bfloat16
FLOATS = [np.float16, BF16, np.float32, np.float64]
DTYPES = [*FLOATS, np.int8, np.int32, np.int64, np.uint8, np.uint64, np.bool_]
by_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: np.dtype(dtype).name)

# The kinds that call a math library, whose last bits are free.
INEXACT = {"exp", "expm1", "log", "log1p", "erf", "sigmoid", "softplus", "pow", "atan2"}
INEXACT |= {f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")}


def letter(dtype):
    return "f" if dtype in FLOATS else np.dtype(dtype).kind


def edges(dtype):
    if dtype in FLOATS:
        limits = ml_dtypes.finfo(dtype)
        sizes = np.array(
            [0, limits.smallest_subnormal, 0.3, 0.5, 1, 2.5, 7, 80, limits.max, np.inf]
        )
        return np.array([*sizes, *-sizes, np.nan]).astype(dtype)
    if dtype == np.bool_:
        return np.array([False, True])
    limits = np.iinfo(dtype)
    numbers = [limits.min, -7, -2, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.max]
    return np.array([n for n in numbers if n >= limits.min], dtype)


def kinds_program(dtype):
    """Each kind that takes the dtype, on every pair of edge values."""
    f, values = Function(), edges(dtype)
    x, y = f.argument(values[:, None]), f.argument(values)
    z, condition = f.argument(np.roll(values, 3)), f.argument(np.arange(len(values)) % 2 == 0)
    kinds = [name for name, kind in scalar.KINDS.items() if letter(dtype) in kind.takes]
    operands = {name: [x, y, z, y][: scalar.KINDS[name].arity] for name in kinds}
    operands["select"] = [condition, x, y]
    results = [f.add(scalar.ElementwiseOp(name, *operands[name])) for name in kinds]
    return kinds, f.module(results), f.arrays


def assert_kinds_agree(kinds, results, expected):
    for kind, found, wanted in zip(kinds, results, expected, strict=True):
        try:
            assert_equal([found], [wanted], ulps=4 * (kind in INEXACT))
        except AssertionError as error:
            error.add_note(kind)
            raise


@by_dtype
def test_compiled_kinds_agree_with_the_reference(dtype):
    kinds, module, arrays = kinds_program(dtype)
    expected, results = (run(module)(*arrays) for run in RUNNERS)
    assert_kinds_agree(kinds, results, expected)


@by_dtype
def test_lowered_kinds_agree_with_the_reference(dtype):
    kinds, module, arrays = kinds_program(dtype)
    lowered = transformed(module, ConvertToLinalgPass())
    results, expected = (narrowcast.reference(each)(*arrays) for each in (lowered, module))
    assert_kinds_agree(kinds, results, expected)


@needs_upstream
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint8, np.bool_])
def test_upstream_runs_every_kind(dtype):
    kinds, module, arrays = kinds_program(dtype)
    results = run_upstream(transformed(module, ConvertToLinalgPass()), arrays, UPSTREAM_PASSES)
    assert_kinds_agree(kinds, results, narrowcast.reference(module)(*arrays))


@pytest.mark.parametrize("run", RUNNERS)
def test_kinds_that_numpy_lacks(run):
    least = -(2**31)
    rows = [
        ("relu", np.float32, [[-2, 3, np.nan]], [0, 3, np.nan]),
        ("sigmoid", np.float32, [[-200, -30, 0, 200]], [0, math.exp(-30), 0.5, 1]),
        ("softplus", np.float32, [[-30, 0, 200]], [math.exp(-30), math.log(2), 200]),
        ("erf", np.float32, [[-1, 9]], [-0.8427007929, 1]),
        ("trunc_div", np.int32, [[-7, 7, 7, least], [2, -2, 0, -1]], [-3, -3, 0, least]),
        ("pow", np.int32, [[2, -1, 1, 0, 3], [-1, -3, -2, -1, 4]], [0, -1, 1, 0, 81]),
        ("scaled_add", np.int32, [[1], [2], [10], [100]], [210]),
    ]
    f = Function()
    results = [
        f.add(scalar.ElementwiseOp(kind, *(f.argument(dtype(x)) for x in operands)))
        for kind, dtype, operands, _ in rows
    ]
    expected = [dtype(values) for _, dtype, _, values in rows]
    assert_equal(run(f.module(results))(*f.arrays), expected, ulps=2)


def converted(array, dtype):
    """`astype`, except where that leaves the result open."""
    if array.dtype.type in FLOATS and letter(dtype) in "iu":
        limits = np.iinfo(dtype)
        numbers = np.nan_to_num(array.astype(np.float64)).tolist()
        return np.array([min(max(int(x), limits.min), limits.max) for x in numbers], dtype)
    with np.errstate(over="ignore"):
        return array.astype(dtype)


@pytest.mark.parametrize("run", RUNNERS)
@by_dtype
def test_conversions(dtype, run):
    f = Function()
    x = f.argument(edges(dtype))
    module = f.module([f.add(scalar.ConvertOp(x, element_type_of(to))) for to in DTYPES])
    assert_equal(run(module)(*f.arrays), [converted(edges(dtype), to) for to in DTYPES])


@pytest.mark.parametrize("run", RUNNERS)
@by_dtype
def test_reductions_of_pairs(dtype, run):
    f, values = Function(), edges(dtype)
    pairs = np.stack(np.broadcast_arrays(values[:, None], values))
    x = f.argument(pairs)
    functions = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
    module = f.module([f.add(scalar.ReduceOp(kind, x, [0])) for kind in functions])
    with np.errstate(all="ignore"):
        expected = [function(*pairs) for function in functions.values()]
    assert_equal(run(module)(pairs), expected)


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_narrow_floats_accumulate_in_f32(dtype, run):
    """A sum of ones stops growing at 2048 in f16 and 256 in bf16, and f16 ends at 65504."""
    f = Function()
    ones, large = (f.argument(np.full(4096, number, dtype), dynamic=True) for number in (1, 256))
    ops = [scalar.ReduceOp("sum", ones), scalar.ReduceOp("mean", large), scalar.DotOp(ones, ones)]
    ops.append(scalar.DotOp(large, large, element_type_of(np.float32)))
    results = run(f.module(list(map(f.add, ops))))(*f.arrays)
    assert_equal(results, [dtype(4096), dtype(256), dtype(4096), np.float32(2**28)])


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_check_non_finite_looks_at_the_products(dtype, run):
    f = Function()
    inputs = [f.argument(dtype(1)), f.argument(np.ones(40, dtype), dynamic=True)]
    function = run(f.module(f.add(scalar.CheckNonFiniteOp(inputs, f.argument(np.float32(1))))))
    largest = ml_dtypes.finfo(dtype).max
    for last, scale, flag in [(largest, 0.5, 0), (largest, 2, 1), (np.nan, 1, 1), (-np.inf, 0, 1)]:
        vector = np.array([*range(39), last], dtype)
        with np.errstate(all="ignore"):
            expected = [dtype(3 * scale), vector * dtype(scale), np.int32(flag)]
        assert_equal(function(dtype(3), vector, np.float32(scale)), expected)
    assert function(dtype(np.inf), np.ones(0, dtype), np.float32(1))[2] == 1


def test_long_sums_in_the_reference_are_rounded_once():
    f, count = Function(), 2**20
    x = f.argument(np.full((count, 2), 0.1, np.float32))
    ones = f.argument(np.ones(count, np.float32))
    ops = scalar.ReduceOp("sum", x, [0]), scalar.ReduceToOp("sum", x, [2]), scalar.DotOp(ones, x)
    results = narrowcast.reference(f.module(list(map(f.add, ops))))(*f.arrays)
    assert_equal(results, [f.arrays[0][0] * count] * 3)
