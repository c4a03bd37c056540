"""Each compiled scalar op against the reference, and the accuracy of functions and sums."""

import math
from functools import partial
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from support.number_types import DTYPES, FLOATS, INTEGERS, elementwise, samples, ulps

import narrowcast
from narrowcast.frontends.mlir import parse

CPUS = [None, "generic"]


def compare(source, lines, targets, cpu, x, y, allowed=0):
    module = elementwise(source, lines, targets)
    found, expected = narrowcast.compile(module, cpu=cpu)(x, y), narrowcast.reference(module)(x, y)
    for line, target, one, other in zip(lines, targets, found, expected):
        if target in FLOATS:
            assert ulps(one, other) <= allowed, line
        else:
            np.testing.assert_array_equal(one, other, line)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", FLOATS)
def test_exact_float_ops(name, cpu):
    binary = "arith.addf arith.subf arith.mulf arith.divf arith.maximumf arith.minimumf"
    unary = (
        "arith.negf math.absf math.ceil math.floor math.round math.roundeven math.trunc math.sqrt"
    )
    lines = [f"{op} %a, %b : {name}" for op in [*binary.split(), "math.copysign"]]
    lines += [f"{op} %a : {name}" for op in unary.split()]
    tests = [
        f"arith.cmpf {how}, %a, %b : {name}" for how in ("oeq", "olt", "one", "uge", "uno", "true")
    ]
    targets = [name] * len(lines) + ["i1"] * len(tests)
    compare(name, lines + tests, targets, cpu, samples(name, 0), samples(name, 1))


@pytest.mark.parametrize("name", FLOATS)
def test_float_functions(name):
    unary = "acos acosh asin asinh atan atanh cbrt cos cosh erf exp exp2 expm1 log log10 log1p log2"
    lines = [f"math.{op} %a : {name}" for op in f"{unary} rsqrt sin sinh tan tanh".split()]
    lines += [f"math.{op} %a, %b : {name}" for op in ("atan2", "powf")]
    allowed = 8 if name in ("f32", "f64") else 1
    compare(name, lines, [name] * len(lines), None, samples(name, 0), samples(name, 1), allowed)


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_ops(name):
    binary = "addi subi muli andi ori xori minsi maxsi minui maxui"
    divisions = "divsi divui remsi remui floordivsi ceildivsi ceildivui"
    lines = [f"arith.{op} %a, %b : {name}" for op in f"{binary} {divisions}".split()]
    lines += [f"math.{op} %a : {name}" for op in ("absi", "ctlz", "cttz", "ctpop")]
    x, y = samples(name, 0), samples(name, 1)
    compare(name, lines, [name] * len(lines), None, x, np.where(y == 0, 3, y))
    small = [f"{op} %a, %b : {name}" for op in ("arith.shli", "arith.shrsi", "arith.shrui")]
    compare(name, [*small, f"math.ipowi %a, %b : {name}"], [name] * 4, None, x, y & 7)
    compare(name, [f"math.ipowi %a, %b : {name}"], [name], None, (x % 7 - 3) | 1, y)


def test_division_by_zero_does_not_crash():
    module = elementwise(
        "i32", [f"arith.{op} %a, %b : i32" for op in ("divsi", "remui")], ["i32"] * 2
    )
    for result in narrowcast.compile(module)(np.int32([7, -7]), np.int32([0, 0])):
        assert result.tolist() == [0, 0]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS])
def test_conversions_to_floats_round_once(name, cpu):
    x, width = samples(name, 0), np.dtype(DTYPES[name]).itemsize
    if name in INTEGERS:
        pairs = [(op, target) for op in ("sitofp", "uitofp") for target in FLOATS]
    else:
        sizes = {target: np.dtype(DTYPES[target]).itemsize for target in FLOATS}
        pairs = [("extf" if n > width else "truncf", t) for t, n in sizes.items() if n != width]
    # Just above a tie of the narrow type, where rounding twice would go down.
    if name == "f64":
        x = np.append(x, [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 2**-25 + 2**-70, 65519.999999])
    if name in ("i32", "i64"):
        x = np.append(x, np.array([(257 << (8 * width - 10)) + 1], x.dtype))
    lines = [f"arith.{op} %a : {name} to {target}" for op, target in pairs]
    compare(name, lines, [target for _, target in pairs], cpu, x, x)


@pytest.mark.parametrize("cpu", CPUS)
def test_f32_functions_are_good_to_a_few_last_places(cpu):
    functions = {
        "exp": (np.exp, 2),
        "log": (np.log, 2),
        "tanh": (np.tanh, 6),
        "erf": (np.vectorize(math.erf), 7),
        "expm1": (np.expm1, 4),
        "log1p": (np.log1p, 4),
        **{name: (getattr(np, name), 1) for name in ("sin", "tan", "atan", "exp2")},
    }
    lines = [f"math.{name} %a : f32" for name in functions] + ["math.tanh %a fastmath<afn> : f32"]
    spans = [np.linspace(-bound, bound, 40_001, dtype=np.float32) for bound in (1.5, 10, 110)]
    x = np.concatenate([samples("f32", 0, 20_000), *spans])
    module = elementwise("f32", lines, ["f32"] * len(lines))
    *results, quick = narrowcast.compile(module, cpu=cpu)(x, x)
    with np.errstate(all="ignore"):
        wide = x.astype(float)
        for found, (name, (function, allowed)) in zip(results, functions.items()):
            assert ulps(found, function(wide)) <= allowed, name
        np.testing.assert_allclose(quick, np.tanh(wide), rtol=1.5e-5, atol=1e-44)
        assert set(quick[np.abs(wide) > 6]) == {-1, 1}


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("kind", ["maximumf", "minimumf"])
def test_an_extreme_keeps_any_nan_and_the_sign_of_zero(kind, cpu):
    module = parse(f"""
      func.func @main(%x: tensor<?x?xf32>, %start: tensor<?xf32>) -> tensor<?xf32> {{
        %y = linalg.reduce {{ arith.{kind} }} ins(%x : tensor<?x?xf32>)
            outs(%start : tensor<?xf32>) dimensions = [1]
        return %y : tensor<?xf32>
      }}""")
    program, rng = narrowcast.compile(module, cpu=cpu), np.random.default_rng(0)
    ends = np.uint32([0, 1, 0x3F800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF])
    numbers = np.concatenate([ends, ends | 1 << 31]).view(np.float32)
    pairs = np.array([*product(numbers, repeat=2)])
    for length in 1, 2, 9, 77:
        # Each row has one number once, perhaps as its start, and another everywhere else.
        x = np.repeat(pairs[:, :1], length + 1, axis=1)
        x[np.arange(len(x)), rng.integers(0, length + 1, len(x))] = pairs[:, 1]
        (found,) = program(x[:, 1:].copy(), x[:, 0].copy())
        for pair, extreme in zip(pairs.tolist(), found.tolist()):
            pick = max if kind == "maximumf" else min
            expected = pick(pair, key=lambda n: (n, math.copysign(1, n)))
            assert repr(extreme) == repr(math.nan if np.isnan(pair).any() else expected)


def total(name):
    return parse(f"""
      func.func @main(%x: tensor<?x{name}>) -> tensor<{name}> {{
        %zero = arith.constant dense<-0.0> : tensor<{name}>
        %sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<?x{name}>)
            outs(%zero : tensor<{name}>) dimensions = [0]
        return %sum : tensor<{name}>
      }}""")


@pytest.mark.parametrize(
    "run", [narrowcast.compile, partial(narrowcast.compile, cpu="generic"), narrowcast.reference]
)
def test_long_sums_stay_accurate(run):
    add = run(total("f32"))
    for x in np.full(1 << 22, 0.1, np.float32), np.random.default_rng(0).random(3_000_001, "f"):
        assert add(x)[0] == pytest.approx(x.sum(dtype=float), rel=3e-7)
    assert add(np.float32([1] * 5000 + [np.inf]))[0] == np.inf
    assert np.signbit(add(np.full(5000, -0.0, np.float32))[0])
    assert run(total("bf16"))(np.ones(4096, ml_dtypes.bfloat16))[0] == 4096
