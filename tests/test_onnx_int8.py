"""What a quantized ONNX LSTM promises. Most of these have gone wrong in other quantizers."""

import platform

import llvmlite.binding
import numpy as np
import pytest
from onnx import helper, numpy_helper
from support.comparisons import assert_same
from support.onnx_models import lstm_graph, lstm_weights, normal, public_model, stacked_graph

import narrowcast
from narrowcast.frontends.mlir import new_context
from narrowcast.transforms.quant_convert import QuantConvertPass

CLOSE = 0.03


def quantized(path):
    """The module with every layer in int8."""
    module = narrowcast.load(path)
    layers = [op.name for op in module.walk()].count("rnn.layer")
    QuantConvertPass().apply(new_context(), module)
    names = [op.name for op in module.walk()]
    assert names.count("quant.layer") == layers > 0
    assert "rnn.layer" not in names
    return module


@pytest.fixture(params=["reference", "compile"])
def build(request):
    return getattr(narrowcast, request.param)


@pytest.fixture
def int8(build, tmp_path):
    return lambda graph: build(quantized(graph.save(tmp_path)))


@pytest.fixture(params=["f32", "int8"])
def either_precision(request, build, int8, tmp_path):
    return int8 if request.param == "int8" else lambda graph: build(graph.save(tmp_path))


def full(shape, value):
    return np.full(shape, value, np.float32)


def uniform_graph(x, hidden, w, r):
    weights = {"W": full((1, 4 * hidden, x.shape[-1]), w), "R": full((1, 4 * hidden, hidden), r)}
    return lstm_graph({"X": x}, weights)


def test_error_does_not_build_up_over_a_long_sequence(int8):
    graph = lstm_graph({"X": normal(1000, 1, 64)}, lstm_weights(64, 64))
    assert_same(int8(graph)(**graph.inputs), graph.expected(), CLOSE)


def test_the_cell_state_is_not_clipped(int8):
    graph = uniform_graph(full((300, 1, 1), 1), hidden=1, w=10, r=0)
    _, _, c = int8(graph)(**graph.inputs)
    assert c.item() == pytest.approx(297.96, rel=0.01)


def host_runs(cpu):
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    features = llvmlite.binding.get_host_cpu_features()
    return cpu == "x86-64" or all(features.get(name) for name in ("avx2", "fma", "f16c", "bmi2"))


@pytest.mark.parametrize("cpu", ["x86-64", "haswell", None])
def test_sums_of_the_largest_products_do_not_saturate(tmp_path, cpu):
    if cpu and not host_runs(cpu):
        pytest.skip(f"this machine cannot run code for {cpu}")
    graph = uniform_graph(full((1, 1, 64), 1), hidden=1, w=1 / 64, r=0)
    module = quantized(graph.save(tmp_path))
    results = narrowcast.compile(module, cpu=cpu)(**graph.inputs)
    assert results[1].item() == pytest.approx(0.3696, abs=1e-3)
    assert_same(results, narrowcast.reference(module)(**graph.inputs), 1e-3)


@pytest.mark.parametrize("batch", [2, 7, 13])
def test_a_sample_does_not_depend_on_its_batch_or_padding(int8, batch):
    x = normal(5, 1, 16)
    program = int8(lstm_graph({"X": x}, lstm_weights(16, 16)))
    alone = program(x)[0]
    beside = program(np.concatenate([x, *[x * 1000] * (batch - 2), x], axis=1))[0]
    loud = program(np.concatenate([x * 1000, x], axis=1))[0]
    padded = program(np.concatenate([x, full((3, 1, 16), 1e4)]))[0]
    assert_same([beside[:, :, :1], beside[:, :, -1:], loud[:, :, 1:], padded[:5]], [alone] * 4)


def test_silero_does_not_hear_a_louder_neighbour(build):
    path = public_model("silero_lstm")
    with np.load(path.with_suffix(".npz")) as inputs:
        x, h, c = inputs["x"][:200], inputs["h"], inputs["c"]
    program = build(quantized(path))
    pair = [np.concatenate([array, array * 100], axis=1) for array in (x, h, c)]
    assert_same([result[..., :1, :] for result in program(*pair)], program(x, h, c))


def test_constant_data_gives_finite_results(int8):
    program = int8(uniform_graph(full((2, 1, 4), 0), hidden=2, w=0.125, r=0.25))
    assert_same([program(full((2, 1, 4), 0))[1]], [full((1, 1, 2), 0)])
    assert_same([program(full((2, 1, 4), 3))[1]], [full((1, 1, 2), 0.7613)], CLOSE)


def test_a_second_layer_reads_both_directions(int8):
    layers = [lstm_weights(3, 4, 2), lstm_weights(8, 4, 2, seed=1)]
    for weights in layers:
        for array in weights.values():
            array[1] = array[0] / 10
    graph = stacked_graph(normal(5, 2, 3), layers)
    [y], [expected] = int8(graph)(**graph.inputs), graph.expected()
    assert y.shape == (5, 2, 2, 4)
    for direction in range(2):
        # The backward half is small, so it is held to its own size.
        scale = np.abs(expected[:, direction]).max()
        assert_same([y[:, direction]], [expected[:, direction]], CLOSE * scale)


def test_a_sequence_may_be_cut_into_calls(int8):
    x, h, c = normal(20, 1, 128), full((1, 1, 128), 0.5), full((1, 1, 128), 3)
    graph = lstm_graph({"X": x, "initial_h": h, "initial_c": c}, lstm_weights(128, 128))
    program = int8(graph)
    whole = program(x, h, c)
    steps = []
    for step in x:
        y, h, c = program(step[None], h, c)
        steps.append(y)
    assert_same([np.concatenate(steps), h, c], whole, 1e-6)
    assert_same(whole, graph.expected(), CLOSE)


def test_one_program_takes_any_steps_and_batch(int8):
    graph = lstm_graph({"X": normal(1, 1, 8)}, lstm_weights(8, 16))
    program = int8(graph)
    for x in (normal(1, 1, 8), normal(7, 3, 8), normal(200, 2, 8)):
        assert_same(program(x), graph.expected(X=x), CLOSE)


def test_batch_first_is_the_transposed_model(either_precision):
    weights = lstm_weights(5, 4)
    steps_first = lstm_graph({"X": normal(3, 2, 5)}, weights)
    plain = either_precision(steps_first)
    batch_first = either_precision(lstm_graph({"X": normal(2, 3, 5)}, weights, layout=1))
    for x in (normal(2, 3, 5), normal(3, 3, 5)):
        y, h, c = batch_first(x)
        assert y.shape == (len(x), 3, 1, 4)
        results = [y.transpose(1, 2, 0, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)]
        assert_same(results, plain(x.swapaxes(0, 1)))
        assert_same(results, steps_first.expected(X=x.swapaxes(0, 1).copy()), CLOSE)


def test_weights_in_constant_nodes_become_int8(build, tmp_path):
    graph = lstm_graph({"X": normal(4, 2, 64)}, lstm_weights(64, 64))
    for name in "WR":
        value = numpy_helper.from_array(graph.constants.pop(name))
        graph.nodes.insert(0, helper.make_node("Constant", [], [name], value=value))
    module = quantized(graph.save(tmp_path))
    constants = [str(op.results[0].type) for op in module.walk() if op.name == "arith.constant"]
    assert constants.count("tensor<1x256x64xi8>") == 2
    assert "tensor<1x256x64xf32>" not in constants
    assert_same(build(module)(**graph.inputs), graph.expected(), CLOSE)


def test_a_layer_left_in_float_says_why(tmp_path, caplog):
    weights = lstm_weights(64, 64) | {"P": normal(1, 192)}
    graph = lstm_graph({"X": normal(4, 2, 64)}, weights)
    program = narrowcast.compile(graph.save(tmp_path), precision="int8")
    assert "'lstm'" in caplog.text
    assert "peephole" in caplog.text
    assert_same(program(**graph.inputs), graph.expected(), 1e-5)


def test_lengths_and_weights_as_inputs(int8):
    lengths = np.array([5, 0, 2], np.int32)
    inputs = {"X": normal(5, 3, 9), "sequence_lens": lengths} | lstm_weights(9, 17, 2)
    graph = lstm_graph(inputs, {}, direction="bidirectional")
    assert_same(int8(graph)(**inputs), graph.expected(), CLOSE)


def test_nan_and_inf_stay_in_their_sample(either_precision, request):
    x = normal(6, 8, 16)
    program = either_precision(lstm_graph({"X": x}, lstm_weights(16, 16)))
    clean = program(x)
    others = [0, 1, 2, 4, 5, 6, 7]
    for value in (np.nan, np.inf, -np.inf):
        spoiled = x.copy()
        spoiled[2, 3, 5] = value
        results = program(spoiled)
        assert_same([r[..., others, :] for r in results], [r[..., others, :] for r in clean])
        assert_same([results[0][:2]], [clean[0][:2]])
        # In float, an infinite input only saturates the gates.
        if np.isnan(value) or request.node.callspec.params["either_precision"] == "int8":
            assert np.isnan(results[0][2:, :, 3]).all()


def test_empty_sequences_and_batches(either_precision):
    def inputs(steps, batch):
        states = {"initial_h": normal(2, batch, 5), "initial_c": normal(2, batch, 5, seed=1)}
        return {"X": normal(steps, batch, 4), **states}

    graph = lstm_graph(inputs(1, 1), lstm_weights(4, 5, 2), direction="bidirectional")
    program = either_precision(graph)
    for steps, batch in ((0, 3), (3, 0), (0, 0)):
        x, h, c = inputs(steps, batch).values()
        assert_same(program(x, h, c), [full((steps, 2, batch, 5), 0), h, c])
