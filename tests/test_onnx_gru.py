"""ONNX's GRU and RNN nodes against ONNX Runtime, and what their ops can do besides."""

import itertools

import numpy as np
import pytest
from support.comparisons import assert_same
from support.onnx_models import normal, recurrent_graph, recurrent_weights
from support.passes import transformed
from support.recurrent import build, converted, float_layer, op_names
from support.upstream import needs_upstream, run_upstream

import narrowcast
from narrowcast.dialects import rnn
from narrowcast.dialects.recurrent import LayerForm
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.reference.rnn import matrix_inputs

KINDS = [("GRU", {"linear_before_reset": 0}), ("GRU", {"linear_before_reset": 1}), ("RNN", {})]
ACTIVATIONS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "HardSigmoid": 2}


def random_node(seed, plain=False):
    """A graph, and its results from ONNX Runtime, which takes only layout 0."""
    rng = np.random.default_rng(seed)

    def chance(probability=0.5):
        return rng.random() < probability

    op, attributes = KINDS[seed % 3]
    attributes = attributes | {"direction": ("forward", "reverse", "bidirectional")[seed // 3 % 3]}
    directions = 2 if attributes["direction"] == "bidirectional" else 1
    steps, batch, size, hidden = (int(rng.integers(1, top)) for top in (6, 9, 20, 20))
    if not plain and chance(0.3):
        attributes["clip"] = rng.uniform(0.1, 1)
    if not plain and chance():
        names = rng.choice(list(ACTIVATIONS), directions * (2 if op == "GRU" else 1)).tolist()
        attributes["activations"] = names
        if count := names.count("HardSigmoid"):
            attributes["activation_alpha"] = rng.uniform(0.1, 0.6, count).tolist()
            attributes["activation_beta"] = rng.uniform(0.1, 0.6, count).tolist()
    weights = recurrent_weights(op, size, hidden, directions, seed)
    optional = {
        "B": weights.pop("B"),
        "sequence_lens": rng.integers(0, steps + 1, batch, np.int32),
        "initial_h": normal(directions, batch, hidden, seed=1) / 2,
    }
    inputs, constants = {"X": normal(steps, batch, size)}, {}
    for name, array in (weights | {k: v for k, v in optional.items() if chance(0.7)}).items():
        (inputs if chance() else constants)[name] = array
    y, h = recurrent_graph(op, inputs, constants, **attributes).expected()
    if chance():
        attributes["layout"] = 1
        for arrays, name in itertools.product([inputs, constants], ["X", "initial_h"]):
            if name in arrays:
                arrays[name] = arrays[name].swapaxes(0, 1)
        y, h = y.transpose(2, 0, 1, 3), h.swapaxes(0, 1)
    return recurrent_graph(op, inputs, constants, dynamic=chance(), **attributes), [y, h]


@pytest.mark.parametrize(
    ("runner", "seeds"), [(narrowcast.reference, range(120)), (narrowcast.compile, range(9))]
)
def test_random_nodes_agree_with_onnxruntime(runner, seeds, tmp_path):
    for seed in seeds:
        graph, expected = random_node(seed)
        # Unbounded activations make large values.
        tolerance = 1e-5 * max(1, *(np.abs(array).max() for array in expected))
        assert_same(runner(graph.save(tmp_path))(**graph.inputs), expected, tolerance)


@pytest.mark.parametrize("seed", range(9, 18, 2))
def test_random_nodes_in_int8(seed, tmp_path):
    graph, expected = random_node(seed, plain=True)
    module = converted(narrowcast.load(graph.save(tmp_path)))
    assert "rnn.layer" not in op_names(module)
    exact = narrowcast.reference(module)(**graph.inputs)
    assert_same(exact, expected, 0.03)
    # The faster tanh may round a few of h's elements the other way.
    assert_same(narrowcast.compile(module)(**graph.inputs), exact, 3e-3)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Tanh", "Sigmoid", "Softsign", "Relu"]}),
        ("GRU", {"clip": 0.3, "linear_before_reset": 1}),
        ("RNN", {"activations": ["Relu", "Sigmoid"]}),
    ],
)
def test_activations_and_clip_in_int8(op, attributes, tmp_path):
    inputs, weights = {"X": normal(6, 3, 12)}, recurrent_weights(op, 12, 20, 2)
    graph = recurrent_graph(op, inputs, weights, direction="bidirectional", **attributes)
    module = converted(narrowcast.load(graph.save(tmp_path)))
    assert "rnn.layer" not in op_names(module)
    exact = narrowcast.reference(module)(**inputs)
    assert_same(exact, graph.expected(), 0.03)
    assert_same(narrowcast.compile(module)(**inputs), exact, 3e-3)


def test_weights_in_f16(tmp_path):
    op, attributes = KINDS[1]
    graph = recurrent_graph(
        op, {"X": normal(9, 3, 20)}, recurrent_weights(op, 20, 24), **attributes
    )
    results = narrowcast.compile(graph.save(tmp_path), precision="f16")(**graph.inputs)
    assert 1e-5 < np.abs(results[0] - graph.expected()[0]).max() < 0.005


def test_a_one_way_rnn_may_name_two_activations(tmp_path):
    weights = recurrent_weights("RNN", 4, 5)
    graph = recurrent_graph("RNN", {"X": normal(3, 2, 4)}, weights, activations=["Relu", "Tanh"])
    assert_same(narrowcast.reference(graph.save(tmp_path))(**graph.inputs), graph.expected(), 1e-5)


def gru_arrays(order="zrg"):
    weights = recurrent_weights("GRU", 4, 5)
    rows = np.concatenate([np.arange(5) + 5 * "zrg".index(gate) for gate in order])
    return {
        "data": normal(3, 2, 4),
        "input_weights": weights["W"][:, rows],
        "recurrent_weights": weights["R"][:, rows],
        "bias": weights["B"][:, np.concatenate([rows, rows + 15])],
    }


@pytest.mark.parametrize(("order", "is_linear"), [("rgz", False), ("gzr", False), ("grz", True)])
def test_gates_in_any_order(order, is_linear):
    def module(order):
        form = LayerForm(order, cell="gru", linear_before_reset=is_linear)
        return build(float_layer(form), gru_arrays(order))

    (usual, inputs), (permuted, permuted_inputs) = module("zrg"), module(order)
    expected = narrowcast.reference(usual)(*inputs)
    assert_same(narrowcast.reference(permuted)(*permuted_inputs), expected, 1e-6)
    assert_same(narrowcast.compile(permuted)(*permuted_inputs), expected, 1e-6)


@needs_upstream
@pytest.mark.parametrize(("order", "is_linear"), [("rgz", False), ("zrg", True)])
def test_upstream_mlir_runs_the_lowered_gru(order, is_linear):
    form = LayerForm(order, cell="gru", linear_before_reset=is_linear)
    module, inputs = build(float_layer(form), gru_arrays(order))
    results = run_upstream(transformed(module, ConvertToLinalgPass()), inputs)
    assert_same(results, narrowcast.reference(module)(*inputs), 1e-6)


def test_matrix_inputs_leave_out_padding_and_follow_the_reset_gate():
    arrays = gru_arrays() | {"lengths": np.array([3, 1], np.int32)}
    module, inputs = build(float_layer(LayerForm("zrg", cell="gru")), arrays)
    [op] = [op for op in module.walk() if isinstance(op, rnn.LayerOp)]
    data, z, r, g = matrix_inputs(op, inputs)
    y, _ = narrowcast.reference(module)(*inputs)
    x = arrays["data"][[0, 0, 1, 2], [0, 1, 0, 0]]
    h = np.concatenate([np.zeros((2, 5), np.float32), y[:2, 0, 0]])
    [w], [u], [bias] = inputs[1:4]
    reset = 1 / (1 + np.exp(-(x @ w.T + h @ u.T + bias[:15] + bias[15:])[:, 5:10]))
    assert [each.rows.start for each in (data, z, r, g)] == [0, 0, 5, 10]
    assert_same([data.inputs, z.inputs, r.inputs, g.inputs], [x, h, h, reset * h], 1e-6)
