"""`amp-convert` and the precisions f16 and bf16: the table, recurrent layers, random programs."""

import random

import ml_dtypes
import numpy as np
import pytest
from support import mixed, recurrent
from support.comparisons import assert_same
from support.linalg_programs import random_program
from support.mixed import apply, constant, constants_in, dot, program
from support.number_types import HALVES
from support.onnx_models import lstm_graph, lstm_weights, normal
from support.upstream import needs_upstream, run_upstream

import narrowcast
from narrowcast import npz
from narrowcast.analysis.accuracy import relative_error
from narrowcast.dialects import rnn, scalar
from narrowcast.dialects.recurrent import Stack
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.tools.cli import main
from narrowcast.transforms.amp_convert import kinds


@pytest.fixture(params=HALVES)
def dtype(request):
    return request.param


def rounded(array, dtype):
    return array.astype(HALVES[dtype]).astype(np.float32)


def epsilon(dtype):
    return float(ml_dtypes.finfo(HALVES[dtype]).eps)


def test_the_table_has_every_op_of_ours_and_no_other():
    ours = {op.name for dialect in (scalar.Scalar, rnn.Rnn) for op in dialect.operations}
    assert {name for name in kinds.KINDS if name.startswith(("scalar.", "rnn."))} == ours
    assert kinds.SCALAR_FUNCTIONS.keys() <= scalar.KINDS.keys()
    assert kinds.VIEWS <= kinds.OP_NAMES
    assert kinds.POLICIES.keys() == set(kinds.Kind)


@pytest.mark.parametrize(
    "name", [name for name, kind in kinds.SCALAR_FUNCTIONS.items() if kind is kinds.Kind.MOVEMENT]
)
def test_what_counts_as_movement_commutes_with_rounding(name, dtype):
    kind = scalar.KINDS[name]
    operands = [normal(1000, seed=seed) for seed in range(kind.arity)]
    if name == "select":
        operands[0] = operands[0] > 0
    before = kind.compute(*(x if x.dtype == bool else rounded(x, dtype) for x in operands))
    assert_same([before], [rounded(kind.compute(*operands), dtype)])


def test_an_onnx_lstm_has_narrow_weights_and_nothing_else_rounded(tmp_path, dtype):
    inputs = {"X": normal(20, 3, 24), "initial_c": 1000 * normal(2, 3, 32)}
    weights = lstm_weights(24, 32, directions=2)
    graph = lstm_graph(inputs, weights, direction="bidirectional")
    narrow = weights | {name: rounded(weights[name], dtype) for name in "WR"}
    expected = lstm_graph(inputs, narrow, direction="bidirectional").expected()

    path = graph.save(tmp_path)
    converted = mixed.converted(narrowcast.load(path), dtype)
    assert len(constants_in(converted, dtype)) == 2
    for function in (narrowcast.compile(path, dtype), narrowcast.reference(converted)):
        results = function(**inputs)
        assert max(map(relative_error, results, expected)) < 1e-5
        assert 1e-5 < relative_error(results[0], graph.expected()[0]) < epsilon(dtype)


def test_the_cell_state_keeps_its_range_and_precision(tmp_path, dtype):
    weights = {"W": np.full((1, 4, 1), 20, np.float32), "R": np.zeros((1, 4, 1), np.float32)}
    inputs = {"X": np.ones((301, 1, 1), np.float32), "initial_c": np.float32([[[100_000]]])}
    _, _, c = narrowcast.compile(lstm_graph(inputs, weights).save(tmp_path), dtype)(**inputs)
    assert c.item() == pytest.approx(100_301, rel=1e-4)


@pytest.mark.parametrize("constants", [(), ["parameters"]], ids=["argument", "constant"])
def test_a_stack_with_a_projection(dtype, constants):
    stack = Stack(8, 2, bidirectional=True, projection_size=5)
    arrays = recurrent.stack_arrays(np.random.default_rng(0), stack, 4, 2, 6)
    module, inputs = recurrent.build(recurrent.float_stack(stack), arrays, constants=constants)
    results = narrowcast.reference(mixed.converted(module, dtype))(*inputs)
    assert_same(narrowcast.compile(module, dtype)(*inputs), results, 1e-5)
    errors = list(map(relative_error, results, narrowcast.reference(module)(*inputs)))
    assert 1e-5 < max(errors) < epsilon(dtype)


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    graph = lstm_graph({"X": normal(3, 2, 16)}, lstm_weights(16, 16), ["Y"])
    graph.save(tmp_path)
    np.savez("in.npz", **graph.inputs)
    for dtype in HALVES:
        assert main(f"run model.onnx --inputs in.npz -o out --precision {dtype}".split()) == 0
        error = relative_error(npz.read("out")["Y"], graph.expected()[0])
        assert epsilon(dtype) / 16 < error < epsilon(dtype)
    assert main(f"bench model.onnx --inputs in.npz --precision {dtype}".split()) == 0
    precision, *_, shown = capsys.readouterr().out.splitlines()[-1].split()
    assert (precision, float(shown)) == (dtype, pytest.approx(error, rel=0.1))


def random_network(seed):
    """Layers of one width, with shared weights, loops and skips, that do not amplify errors."""
    choose, rng = random.Random(seed).choice, np.random.default_rng(seed)
    width = choose([8, 13, 32])
    inputs = [rng.standard_normal((choose([1, 4, 7]), width), np.float32)]
    inputs.append(np.linalg.qr(rng.standard_normal((width, width), np.float32))[0])

    def body(x, given):
        flat = constant(np.linalg.qr(rng.standard_normal((width, width)))[0].ravel())
        matrices = [given, scalar.ReshapeOp(flat, [width, width]).result]

        def layer(x, depth=0):
            steps = [
                *[lambda: dot(x, choose(matrices))] * 3,
                lambda: apply(choose(["add", "max"]), x, constant(rng.standard_normal(width))),
                lambda: apply(choose(["tanh", "sigmoid", "neg", "abs"]), x),
                lambda: apply("add", x, mixed.softmax(x)),
            ]
            if depth < 2:
                steps += [
                    lambda: mixed.loop(2, x, lambda h: layer(layer(h, depth + 1), depth + 1)),
                    lambda: apply("max", x, layer(x, depth + 1)),
                ]
            return choose(steps)()

        x = dot(x, matrices[1])
        for _ in range(6):
            x = layer(x)
        return [x]

    return program(body, *inputs), inputs


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_stay_close_to_f32(seed, dtype):
    module, inputs = random_network(seed)
    (exact,) = narrowcast.reference(module)(*inputs)
    module = mixed.in_linalg(module) if seed % 2 else module
    converted = mixed.converted(module, dtype, constants=seed % 3 == 0)
    (ours,) = narrowcast.reference(converted)(*inputs)
    assert 0 < relative_error(ours, exact) < 3 * epsilon(dtype)
    if seed < 4:
        # Sums in another order can tip the odd rounding the other way.
        (compiled,) = narrowcast.compile(converted)(*inputs)
        assert relative_error(compiled, ours) < epsilon(dtype) / 4


@pytest.mark.parametrize("seed", [*range(28), 128])
def test_random_linalg_on_small_integers_keeps_its_results(seed):
    """f16 holds these numbers exactly, so even the boldest policy may not change them."""
    module, inputs = random_program(seed)
    by_name = {"narrow": "v*1,v*4", "keep": "v*2", "constants": True}
    options = [by_name, {}, {"narrow_ops": "*"}, {"constants": True}][seed % 4]
    converted = mixed.converted(module, "f16", **options)
    text = to_text(converted)
    assert to_text(mixed.converted(parse(text), "f16", **options)) == to_text(parse(text))
    expected = narrowcast.reference(module)(*inputs)
    for build in [narrowcast.reference, narrowcast.compile][: 2 if seed < 6 else 1]:
        assert_same(build(converted)(*inputs), expected)


@needs_upstream
def test_upstream_mlir_runs_the_converted_named_ops():
    module = parse("""
        !x = tensor<1x2x5x5xf32>  !w = tensor<3x2x3x3xf32>  !y = tensor<1x3x2x2xf32>
        !rows = tensor<3x4xf32>  !m = tensor<4x4xf32>
        func.func @main(%x: !x, %w: !w, %y: !y, %m: !m, %c: !rows) -> !rows {
          %conv = linalg.conv_2d_nchw_fchw
            {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>}
            ins(%x, %w : !x, !w) outs(%y : !y) -> !y
          %rows = tensor.collapse_shape %conv [[0, 1], [2, 3]] : !y into !rows
          %empty = tensor.empty() : !m
          %mt = linalg.transpose ins(%m : !m) outs(%empty : !m) permutation = [1, 0]
          %out = linalg.matmul ins(%rows, %mt : !rows, !m) outs(%c : !rows) -> !rows
          return %out : !rows
        }""")
    inputs = normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(1, 3, 2, 2), normal(4, 4), normal(3, 4)
    converted = mixed.in_linalg(mixed.converted(module, "f16"))
    ours = narrowcast.reference(converted)(*inputs)
    assert_same(run_upstream(converted, inputs), ours, 1e-5)  # The order of the sums differs.
    assert 1e-5 < relative_error(ours[0], narrowcast.reference(module)(*inputs)[0]) < 1e-3


def test_a_long_chain_of_views_needs_no_deep_recursion():
    def body(x):
        weights = constant(normal(2, 2))
        for _ in range(1500):
            weights = scalar.CopyOp(weights).result
        return [dot(x, weights)]

    module = mixed.converted(program(body, normal(2, 2)), "f16")
    assert (len(constants_in(module, "f16")), len(constants_in(module, "f32"))) == (1, 0)
