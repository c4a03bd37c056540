"""The random mode of `introduce-jitter`: its statistics, and the same bits wherever it runs."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comparisons import assert_same_bits
from support.jitter import both_ways, jittered
from support.upstream import needs_upstream, run_upstream
from xdsl.context import Context

import narrowcast
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
PAIRS = [(own, dtype) for own in DTYPES for dtype in DTYPES]
COUNT = 1 << 16
# Five standard deviations of a correlation, or of a mean in units of the spread.
CHANCE = 5 / np.sqrt(COUNT)


def identity(*types):
    arguments = ", ".join(f"%x{k}: {type}" for k, type in enumerate(types))
    values, listed = ", ".join(f"%x{k}" for k in range(len(types))), ", ".join(types)
    return f"func.func @main({arguments}) -> ({listed}) {{ return {values} : {listed} }}"


@cache
def all_types(dtype):
    module = identity(*(f"tensor<?x{own}>" for own in DTYPES))
    return both_ways(jittered(module, "x*", dtype=dtype, seed_argument="seed"))


def perturbed(x, own, dtype, seed=1):
    inputs = [x if name == own else np.zeros(0, DTYPES[name]) for name in DTYPES]
    return all_types(dtype)(*inputs, seed=seed)[list(DTYPES).index(own)]


def coarser(own, dtype):
    return max((ml_dtypes.finfo(DTYPES[name]) for name in (own, dtype)), key=lambda i: float(i.eps))


def relative_error(y, x):
    return (y.astype(np.float64) - x.astype(np.float64)) / x.astype(np.float64)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def log_uniform(own):
    rng = np.random.default_rng(0)
    return (rng.choice([-1, 1], COUNT) * 2 ** rng.uniform(-8, 8, COUNT)).astype(DTYPES[own])


def assert_independent(*errors):
    assert all(np.std(each) > 0 for each in errors)
    correlations = np.corrcoef([each.ravel() for each in errors]) - np.eye(len(errors))
    assert np.abs(correlations).max() < 5 / np.sqrt(errors[0].size)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_the_error_is_as_large_as_a_real_rounding(dtype):
    x = log_uniform("f64")
    real = relative_error(x.astype(DTYPES[dtype]), x)
    assert rms(relative_error(perturbed(x, "f64", dtype), x)) == pytest.approx(rms(real), rel=0.03)


@pytest.mark.parametrize(("own", "dtype"), PAIRS)
def test_the_error_is_bounded_and_never_vanishes(own, dtype):
    x, limits = log_uniform(own), coarser(own, dtype)
    errors, roundoff = relative_error(perturbed(x, own, dtype), x), float(limits.eps) / 2
    is_own = limits.dtype == DTYPES[own]
    assert np.abs(errors).max() <= (2 if is_own else 1) * roundoff
    # A real rounding is off by a quarter of a unit on average, and the mean unit is 1 / ln 2.
    assert np.abs(errors).mean() == pytest.approx(roundoff / 4 / np.log(2), rel=0.06)


@pytest.mark.parametrize(("own", "dtype"), PAIRS)
@pytest.mark.parametrize("kind", ["one", "below two", "negative"])
def test_the_error_has_no_bias_even_at_a_power_of_two(own, dtype, kind):
    number = {"one": 1, "below two": 2 - float(ml_dtypes.finfo(DTYPES[own]).eps), "negative": -3}
    x = np.full(COUNT, number[kind], DTYPES[own])
    errors = relative_error(perturbed(x, own, dtype), x)
    assert abs(errors.mean()) < CHANCE * errors.std()


def test_the_error_is_uniform():
    x = np.ones(COUNT)
    bound = 0.75 * 2.0**-11
    counts, _ = np.histogram(perturbed(x, "f64", "f16") - 1, 64, (-bound, bound))
    assert counts.sum() == COUNT
    assert np.sum((counts - COUNT / 64) ** 2 / (COUNT / 64)) < 120  # Chi-square, 63 degrees.


@pytest.mark.parametrize(("own", "dtype"), PAIRS)
def test_special_values_stay_and_finite_ones_stay_finite(own, dtype):
    limits = ml_dtypes.finfo(DTYPES[own])
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan] * 100, DTYPES[own])
    assert_same_bits([perturbed(special, own, dtype)], [special])
    edges = np.array([limits.max, limits.min, limits.tiny, limits.smallest_subnormal] * 100)
    assert np.isfinite(perturbed(edges.astype(DTYPES[own]), own, dtype)).all()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(PAIRS), st.integers(-(2**63), 2**63 - 1), st.integers(0, 300))
def test_any_finite_bits_move_by_at_most_a_unit(pair, seed, count):
    own, dtype = pair
    itemsize = np.dtype(DTYPES[own]).itemsize
    x = np.frombuffer(np.random.default_rng(abs(seed)).bytes(count * itemsize), DTYPES[own])
    with np.errstate(invalid="ignore"):
        x = x[np.isfinite(x)]
    before, after = x.astype(np.float64), perturbed(x, own, dtype, seed).astype(np.float64)
    smallest = float(ml_dtypes.finfo(DTYPES[own]).smallest_subnormal)
    unit = np.maximum(np.abs(before) * float(coarser(own, dtype).eps), smallest)
    assert (np.abs(after - before) <= unit).all()


def test_seeds_values_and_elements_are_independent():
    module = jittered(identity(*["tensor<?x?xf32>"] * 2), "x0,x1", seed_argument="seed")
    program, x = both_ways(module), np.ones((256, 256), np.float32)
    errors = [y - 1 for seed in (0, 1, 2, 2**32, -1) for y in program(x, x, seed=seed)]
    shifted = [np.roll(errors[0], n, axis) for n in (1, 2, 16) for axis in (0, 1)]
    assert_independent(*errors, *shifted, errors[0].T)


def test_a_fixed_seed_keeps_the_signature_and_gives_the_bits_of_that_argument():
    text, x = identity("tensor<5x?x3xf32>"), np.ones((5, 4, 3), np.float32)
    variable = both_ways(jittered(text, "x0", seed_argument="noise"))
    assert_same_bits(both_ways(jittered(text, "x0"))(x), variable(x, noise=0))
    assert_same_bits(both_ways(jittered(text, "x0", seed=-(2**40)))(x), variable(x, -(2**40)))


def test_a_value_has_the_same_error_whatever_else_is_named():
    text, x = identity("tensor<64xf32>", "tensor<64xf32>"), np.ones(64, np.float32)
    alone, together = (narrowcast.reference(jittered(text, n))(x, x) for n in ("x1", "x0,x1,x1"))
    assert_same_bits(alone, [x, together[1]])


def test_a_second_run_shares_the_seed_and_adds_an_independent_error():
    once = jittered(identity("tensor<?xf64>"), "x0", seed_argument="seed")
    twice = jittered(parse(to_text(once)), "x0", seed_argument="seed")
    first, both = (narrowcast.reference(each)(np.ones(COUNT), 3)[0] for each in (once, twice))
    assert_independent(first - 1, both / first - 1)


# Each program makes at least %n copies of %x with %v, so that each copy should have its own error.
_FILL = """
  !t = tensor<4096xf64>
  func.func @main(%x: f64, %n: index) -> !t {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %zero = arith.constant 0.0 : f64
    %e = tensor.empty() : !t
    %zeros = linalg.fill ins(%zero : f64) outs(%e : !t) -> !t
    {}
    return %r : !t
  }}
  func.func @outer(%x: f64) -> f64 {{
    %y = func.call @inner(%x) : (f64) -> f64
    return %y : f64
  }}
  func.func private @inner(%x: f64) -> f64 {{
    %w = arith.mulf %x, %x : f64
    return %w : f64
  }}"""
_LOOP = """%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %zeros) -> !t {{
      {}
      %next = tensor.insert %v into %t[%i] : !t
      scf.yield %next : !t
    }}"""
REPETITIONS = {
    "for": ("v", _LOOP.format("%v = arith.mulf %x, %x : f64")),
    "calls": ("w", _LOOP.format("%v = func.call @outer(%x) : (f64) -> f64")),
    "if": (
        "u",
        _LOOP.format("""%is = arith.cmpi sge, %i, %c0 : index
        %v = scf.if %is -> (f64) {
          %u = arith.mulf %x, %x : f64
          scf.yield %u : f64
        } else {
          scf.yield %zero : f64
        }"""),
    ),
    "nested loops and a tensor": (
        "v",
        """%c8 = arith.constant 8 : index
        %r = scf.for %i = %c0 to %n step %c64 iter_args(%t = %zeros) -> !t {
          %s = scf.for %j = %c0 to %c64 step %c8 iter_args(%u = %t) -> !t {
            %v = tensor.splat %x : tensor<8xf64>
            %at = arith.addi %i, %j : index
            %next = "tensor.insert_slice"(%v, %u, %at) <{
                static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 8>,
                static_strides = array<i64: 1>, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>}>
                : (tensor<8xf64>, !t, index) -> !t
            scf.yield %next : !t
          }
          scf.yield %s : !t
        }""",
    ),
    "while": (
        "v,u",
        """%count, %r, %last = scf.while (%i = %c0, %t = %zeros) : (index, !t) -> (index, !t, f64) {
          %more = arith.cmpi slt, %i, %n : index
          %u = arith.mulf %x, %x : f64
          scf.condition(%more) %i, %t, %u : index, !t, f64
        } do {
        ^bb0(%j: index, %s: !t, %v: f64):
          %next = tensor.insert %v into %s[%j] : !t
          %k = arith.addi %j, %c1 : index
          scf.yield %k, %next : index, !t
        }""",
    ),
    "generic": (
        "v",
        """%r = linalg.generic {indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>],
            iterator_types = ["parallel"]} ins(%x : f64) outs(%zeros : !t) {
        ^bb0(%v: f64, %old: f64):
          linalg.yield %v : f64
        } -> !t""",
    ),
}


@pytest.mark.parametrize("kind", REPETITIONS)
def test_each_trip_has_its_own_error(kind):
    names, body = REPETITIONS[kind]
    text = _FILL.format(body)
    program = narrowcast.compile(jittered(text, names, seed_argument="seed"))
    (first,), (second,) = program(1.0, 4096, seed=0), program(1.0, 4096, seed=1)
    assert len(set(first)) > 4090
    assert np.abs(first - 1).max() < 2**-10
    assert_independent(first, second, *(np.roll(first, n) for n in (1, 8, 64)))
    (fixed,) = both_ways(jittered(text, names))(1.0, 16)
    assert_same_bits([fixed[:16]], [first[:16]])


def test_a_public_callee_keeps_its_signature_under_a_fixed_seed():
    module = jittered(_FILL.format(REPETITIONS["calls"][1]), "w", seed=5)
    assert 0 < abs(both_ways(module, entry="outer")(1.0)[0] - 1) < 2**-11


def test_errors_inside_a_reduction_add_up_as_independent_ones():
    text = """func.func @main(%x: tensor<?x100xf64>, %zeros: tensor<?xf64>) -> tensor<?xf64> {
      %sums = linalg.reduce ins(%x : tensor<?x100xf64>) outs(%zeros : tensor<?xf64>)
          dimensions = [1] (%term: f64, %sum: f64) {
        %new = arith.addf %sum, %term : f64
        linalg.yield %new : f64
      }
      return %sums : tensor<?xf64>
    }"""
    module = jittered(text, "term,sums,zeros", dtype="f64")
    assert narrowcast.reference(module)(np.ones((1, 100)), np.zeros(1))[0] == pytest.approx(100)
    module = jittered(text, "term")
    inputs = np.ones((4096, 100)), np.zeros(4096)
    (sums,) = narrowcast.compile(module)(*inputs)
    np.testing.assert_allclose(sums, narrowcast.reference(module)(*inputs)[0], rtol=1e-14)
    assert rms(sums - 100) == pytest.approx(10 * 0.75 * 2**-11 / np.sqrt(3), rel=0.05)


def test_scalars_and_rank_zero_tensors_of_every_type_move():
    types = [form.format(own) for own in DTYPES for form in ("{}", "tensor<{}>")]
    program = both_ways(jittered(identity(*types), "*", seed_argument="seed"))
    inputs = [np.array(1.5, dtype) for dtype in DTYPES.values() for _ in range(2)]
    results = np.array([list(map(float, program(*inputs, seed))) for seed in range(64)])
    assert (results.min(0) < 1.5).all()
    assert (results.max(0) > 1.5).all()


@needs_upstream
@pytest.mark.parametrize("options", [{"dtype": "bf16"}, {"dtype": "f64"}, {"amount": 0.1}])
def test_upstream_gives_the_same_bits(options):
    module = jittered(identity(*(f"tensor<?x?x{own}>" for own in DTYPES)), "*", **options)
    inputs = [log_uniform(own)[:60].reshape(4, 15) for own in DTYPES]
    expected = both_ways(module)(*inputs)
    ConvertToLinalgPass().apply(Context(), module)
    assert_same_bits(run_upstream(module, inputs), expected)
    assert not any(map(np.array_equal, inputs, expected))


@needs_upstream
@pytest.mark.parametrize("kind", ["calls", "while"])
def test_upstream_follows_the_seed_through_calls_and_loops(kind):
    names, body = REPETITIONS[kind]
    text = _FILL.format(f"%x = arith.constant 1.0 : f64 %n = arith.constant 4096 : index {body}")
    module = jittered(text.replace("@main(%x: f64, %n: index)", "@main()"), names)
    assert_same_bits(run_upstream(module, []), narrowcast.compile(module)())
