"""Models that other converters to f16 have broken, as `scalar` ops and as linalg."""

import numpy as np
import pytest
from support import mixed
from support.comparisons import assert_same
from support.mixed import apply, branch, by_rows, constant, constants_in, dot, loop, program
from support.number_types import HALVES
from support.onnx_models import normal
from xdsl.dialects import tensor
from xdsl.dialects.builtin import f32, i1

import narrowcast
from narrowcast.dialects import amp, scalar
from narrowcast.frontends.mlir import parse, to_text

# bf16 has three bits fewer.
CLOSE = {"f16": 0.005, "bf16": 0.04}


@pytest.fixture(params=HALVES)
def dtype(request):
    return request.param


@pytest.fixture(params=["scalar", "linalg"])
def written(request):
    return mixed.in_linalg if request.param == "linalg" else lambda module: module


@pytest.fixture
def check(dtype, written):
    """Checks the results with and without narrow constants, and returns the default's module."""

    def check(module, inputs, expected, tolerance=1e-4):
        module, expected = written(module), [np.array(each, np.float32) for each in expected]
        converted = mixed.converted(module, dtype)
        for function in (
            narrowcast.compile(module, dtype),
            narrowcast.reference(converted),
            narrowcast.reference(mixed.converted(module, dtype, constants=True)),
        ):
            assert_same(function(*inputs), expected, tolerance)
        return converted

    return check


def test_a_cast_from_integers_keeps_its_target(check):
    inputs = np.array([[1, 2]]), np.array([[100_001, 0]])

    def body(*integers):
        weights = constant([[1, 2], [3, 4]])
        return [dot(scalar.ConvertOp(each, f32).result, weights) for each in integers]

    check(program(body, *inputs), inputs, [[[7, 10]], [[100_001, 200_002]]], tolerance=0)


def test_a_fully_masked_row_is_not_nan(check, dtype):
    x = np.ones((2, 1), np.float32)

    def body(x):
        scores = dot(x, constant([[-20, -21, -22]]))
        masks = [constant([[0, 0, k], [k, k, k]]) for k in (-1e9, -3.4e38)]
        return [mixed.softmax(apply("add", scores, mask)) for mask in masks]

    converted = check(program(body, x), [x], [[[0.7311, 0.2689, 0], [1 / 3] * 3]] * 2)
    assert len(constants_in(converted, dtype)) == 1


def test_an_epsilon_and_small_squares_do_not_vanish(check):
    x = np.array([[0, 0], [3e-5, 4e-5]], np.float32)

    def body(x):
        norms = apply("sqrt", by_rows("sum", apply("mul", x, x)))
        return [apply("div", x, apply("max", norms, constant(e))) for e in (1e-12, [1e-12])]

    check(program(body, x), [x], [[[0, 0], [0.6, 0.8]]] * 2, tolerance=1e-6)


def test_layer_normalization_does_not_overflow(check, dtype):
    x = np.array([[300, -300, 600, -600]], np.float32)
    module = program(lambda x: [mixed.normalized(dot(x, constant(np.eye(4))))], x)
    converted = check(module, [x], [[[0.6325, -0.6325, 1.2649, -1.2649]]])
    assert len(constants_in(converted, dtype)) == 1


def test_squares_of_a_widened_input_do_not_overflow(check, dtype):
    x = np.array([320, 640], HALVES[dtype])

    def body(x):
        wide = apply("relu", amp.CastOp(x, f32).result)
        return [apply("mul", wide, wide), dot(wide, wide)]

    check(program(body, x), [x], [[102_400, 409_600], 512_000], tolerance=0)


def test_sums_go_past_the_narrow_range_and_precision(check):
    x = np.full((1, 4099), 32, np.float32)
    check(program(lambda x: [dot(x, constant(np.ones((4099, 1))))], x), [x], [[[131_168]]], 0)


@pytest.mark.parametrize("constants", [False, True])
def test_a_second_run_changes_nothing(dtype, written, constants):
    def body(x):
        weights = constant(normal(4, 4))
        return [dot(mixed.softmax(dot(x, weights)), weights)]

    once = mixed.converted(written(program(body, normal(2, 4))), dtype, constants=constants)
    text = to_text(once)
    assert text.count("amp.cast") == 2
    for module in (once, parse(text)):
        assert to_text(mixed.converted(module, dtype, constants=constants)) == text


@pytest.mark.parametrize("which", [True, False])
def test_branches_and_loops_agree_on_their_types(check, dtype, which):
    inputs, w, bias = (normal(2, 4), np.array(which)), normal(4, 4) / 2, normal(4)

    def body(x, which):
        def gemm(x):
            return apply("add", dot(x, constant(w)), constant(bias))

        outer = constant(w)
        chosen = branch(tensor.ExtractOp(which, [], i1), x, gemm, lambda x: x)
        return [chosen, loop(3, x, lambda h: dot(h, outer))]

    x = inputs[0]
    expected = [x @ w + bias if which else x, x @ w @ w @ w]
    converted = check(program(body, *inputs), inputs, expected, CLOSE[dtype])
    assert len(constants_in(converted, dtype)) == 2


@pytest.mark.parametrize("source", ["constant", "stored constant", "argument"])
def test_a_shared_weight_is_narrowed_once(dtype, source):
    w, x = np.linalg.qr(normal(64, 64))[0], normal(2, 64)

    def body(x, identity, given):
        weights = given if source == "argument" else constant(w)
        for _ in range(50):
            x = dot(x, weights)
        pinned = dot(identity, weights)
        pinned.name_hint = "pinned"
        return [loop(3, x, lambda h: dot(h, weights)), pinned]

    inputs = x, np.eye(64, dtype=np.float32), w
    options = {"keep": "pinned", "constants": source == "stored constant"}
    module = mixed.converted(program(body, *inputs), dtype, **options)
    values = (value for op in module.walk() for value in op.results)
    (copy,) = (value for value in values if str(value.type) == f"tensor<64x64x{dtype}>")
    assert copy.owner.parent_op().name == "func.func"
    assert copy.uses.get_length() == 51

    builds = [narrowcast.reference, narrowcast.compile][: 2 if source == "constant" else 1]
    for build in builds:
        chained, pinned = build(module)(*inputs)
        assert_same([pinned], [w])
        # The weight's one rounding error acts at each of the 53 steps.
        assert_same([chained], [x @ np.linalg.matrix_power(w, 53)], 10 * CLOSE[dtype])


def test_a_resource_is_converted_printed_and_run(dtype):
    module = parse("""
        func.func @main(%x: tensor<2x2xf32>) -> (tensor<2xf32>) {
          %w = arith.constant dense_resource<blob> : tensor<2xf32>
          %y = scalar.dot %x, %w : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }
        {-# dialect_resources: {builtin: {blob: "0x040000000000803F000000C0"}} #-}""")
    again = parse(to_text(mixed.converted(module, dtype)))
    assert len(constants_in(again, dtype)) == 1
    for build in (narrowcast.reference, narrowcast.compile):
        assert build(again)(np.eye(2, dtype=np.float32))[0].tolist() == [1, -2]


def test_data_is_never_clamped():
    x = np.array([[1e5, 1]], np.float32)
    module = program(lambda x: [dot(x, constant([[1], [1]]))], x)
    assert narrowcast.compile(module, "f16")(x)[0].tolist() == [[np.inf]]


def test_stored_constants_halve_the_file(dtype):
    def body(x):
        return [
            apply("add", dot(x, constant(normal(128, 128))), constant(normal(128, 128, seed=1)))
        ]

    module = program(body, normal(128, 128))
    sizes = [len(to_text(mixed.converted(module, dtype, constants=c))) for c in (False, True)]
    assert np.array(sizes) / len(to_text(module)) == pytest.approx([0.75, 0.5], abs=0.01)
