"""The values that casts give, compiled for several CPUs and in the reference."""

import math
from functools import partial

import numpy as np
import pytest
from support.amp import CASTABLE, DTYPES, Function, tensor
from support.comparisons import assert_same_values
from support.passes import transformed
from support.upstream import needs_upstream, run_upstream

import narrowcast
from narrowcast.dialects import machine
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.cpu.pipeline import LowerToCpuPass
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.reference import Reference

FLOATS = [*CASTABLE, "f64"]
INTEGERS = [name for name in DTYPES if name not in FLOATS]


@pytest.fixture(params=["reference", "lowered", "x86-64", "haswell", "host"])
def runner(request):
    def compiled(cpu, module):
        try:
            return narrowcast.compile(module, cpu=cpu)
        except narrowcast.Error as error:
            if cpu and f"cpu={cpu!r} cannot run here" in str(error):
                pytest.skip(str(error))
            raise

    return {
        "reference": narrowcast.reference,
        "lowered": lambda module: narrowcast.reference(transformed(module, ConvertToLinalgPass())),
        "host": partial(compiled, None),
    }.get(request.param, partial(compiled, request.param))


def every_pattern(name):
    return np.arange(1 << 16, dtype=np.uint16).view(DTYPES[name])


def singles():
    """Random bits, and every tie of f16 and of bf16 with its two neighbours."""
    finite = np.append(every_pattern("f16")[:0x7C00].astype(np.float32), np.float32(1 << 16))
    half_ties = ((finite[:-1] + finite[1:]) / 2).view(np.uint32)
    ties = np.concatenate([half_ties, (np.arange(1 << 15, dtype=np.uint32) << 16) + 0x8000])
    random = np.random.default_rng(0).integers(0, 1 << 31, 100_003, np.uint32)
    # A NaN whose payload lies in the bits that are dropped must not become an infinity.
    special = np.array([0, 1, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF], np.uint32)
    positive = np.concatenate([ties - 1, ties, ties + 1, random, special])
    return np.concatenate([positive, positive | 1 << 31]).view(np.float32)


def all_casts(dtypes):
    """A module that casts an f16, a bf16 and an f32 argument to each of the dtypes."""
    function = Function()
    arguments = [function.argument(tensor(old, [None])) for old in CASTABLE]
    results = [function.cast(x, new, tensor(new, [None])) for x in arguments for new in dtypes]
    return function.module(results)


def test_casts_between_floats_equal_numpy(runner):
    inputs = every_pattern("f16"), every_pattern("bf16"), singles()
    results = iter(runner(all_casts(FLOATS))(*inputs))
    for given in inputs:
        for new in FLOATS:
            with np.errstate(all="ignore"):
                wanted = given.astype(np.float32).astype(DTYPES[new])
            assert_same_values([next(results)], [wanted], f"{given.dtype} to {new}")


def edges():
    powers = np.float32([2.0**k for k in (0, 7, 8, 15, 16, 31, 32, 63, 64, 100)])
    near = [powers, powers - 0.5, powers + 1, np.nextafter(powers, 0), np.nextafter(powers, np.inf)]
    positive = np.concatenate([*near, np.float32([0, 1e-40, 2.5, 3.999, np.inf, np.nan])])
    signalling = np.uint32([0x7F800001]).view(np.float32)
    with np.errstate(all="ignore"):
        return [np.r_[positive, -positive, signalling].astype(DTYPES[old]) for old in CASTABLE]


def assert_saturated(inputs, results):
    results = iter(results)
    for given in inputs:
        for new in INTEGERS:
            limits = np.iinfo(DTYPES[new])
            numbers = [0 if math.isnan(x) else x for x in given.tolist()]
            wanted = [int(min(max(x, limits.min), limits.max)) for x in numbers]
            assert_same_values([next(results)], [np.array(wanted, DTYPES[new])], f"to {new}")


def test_casts_to_integers_truncate_and_saturate(runner):
    assert_saturated(edges(), runner(all_casts(INTEGERS))(*edges()))


@needs_upstream
def test_upstream_saturates_as_we_do():
    function = Function()
    given = edges()[-1]
    x = function.argument(tensor("f32", given.shape))
    module = function.module([function.cast(x, new, tensor(new, given.shape)) for new in INTEGERS])
    assert_saturated([given], run_upstream(transformed(module, ConvertToLinalgPass()), [given]))


def test_other_dtypes_pass_unchanged(runner):
    inputs = [np.float64([0.1, 1e300]), np.int64([-1, 2**53 + 1]), np.uint8([0, 255])]
    function = Function()
    types = [tensor(name, [2]) for name in ("f64", "i64", "ui8")]
    cast = [function.cast(function.argument(type), "f16", type) for type in types]
    results = runner(function.module(function.multicast(cast, True, types)))(*inputs)
    assert_same_values(results, inputs)


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("run", [narrowcast.reference, narrowcast.compile])
def test_a_wide_factor_is_not_narrowed_whatever_its_rank(shape, run):
    function, unknown = Function(), tensor(None, None)
    operands = [function.argument(tensor("f16", [1])), function.argument(tensor("f32", shape))]
    wide = function.multicast(operands, False, [unknown] * 2)
    module = function.module(function.op("scalar.elementwise", 'kind = "mul"', wide, [unknown]))
    (result,) = run(module)(np.float16([0.01]), np.full(shape, 65536, np.float32))
    assert_same_values([result], [np.float32([655.5])])


def test_casts_fuse_with_their_producer_and_consumer():
    function, unknown = Function(), tensor(None, None)
    wide = function.cast(function.argument(tensor("f16", [None])), "f32", unknown)
    (square,) = function.op("scalar.elementwise", 'kind = "mul"', [wide, wide], [unknown])
    module = function.module([function.cast(square, "bf16", unknown)])
    ops = list(transformed(module, ConvertToLinalgPass(), LowerToCpuPass("haswell")).walk())
    assert sum(isinstance(op, machine.ResultOp) for op in ops) == 1
    assert not [op.name for op in ops if "alloc" in op.name]


UNDECIDED = """func.func @main(%w: tensor<4x!amp.unknown>) -> tensor<4xf16> {
  %half = amp.cast %w to f16 : tensor<4x!amp.unknown> -> tensor<4xf16>
  return %half : tensor<4xf16>
}"""


@pytest.mark.parametrize("run", [narrowcast.reference, narrowcast.compile])
def test_an_unknown_argument_is_refused_with_the_cure(run):
    with pytest.raises(narrowcast.Error, match=r"<input>:1:1: .*'w'.*infer-types.*amp-infer-unk"):
        run(parse(UNDECIDED))


def test_the_interpreter_refuses_an_unknown_dtype():
    function = Function()
    middle = function.cast(function.argument(tensor("f32", [1])), "f16", tensor(None, [1]))
    module = function.module([function.cast(middle, "f16", tensor("f16", [1]))])
    with pytest.raises(narrowcast.Error, match=r"<input>:2:.*amp.cast: .*run infer-types"):
        Reference(module)(np.float32([1]))
