"""ONNX's LSTM node in floating point, against ONNX's own cases and ONNX Runtime."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support.comparisons import assert_same
from support.onnx_models import LSTM_OUTPUTS, lstm_graph, lstm_weights, normal, save, stacked_graph

import narrowcast

TOLERANCE = 1e-5
ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


@pytest.fixture(params=["reference", "compile"])
def build(request):
    return getattr(narrowcast, request.param)


@pytest.fixture
def check(build, tmp_path):
    def check(graph, expected=None, tolerance=TOLERANCE):
        results = build(graph.save(tmp_path))(**graph.inputs)
        assert_same(results, graph.expected() if expected is None else expected, tolerance)

    return check


def test_onnx_node_tests(build, tmp_path):
    # Importing one op's module generates its cases; collect_testcases would generate every op's.
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import lstm  # noqa: F401

    cases = [case for case in node._NodeTestCases if case.name.startswith("test_lstm")]
    assert len(cases) >= 4
    for case in cases:
        [(inputs, expected)] = case.data_sets
        assert_same(build(save(case.model, tmp_path))(*inputs), expected, TOLERANCE)


def random_node(seed):
    """A graph, and its results from ONNX Runtime, which takes only layout 0."""
    rng = np.random.default_rng(seed)

    def chance(probability=0.5):
        return rng.random() < probability

    steps, batch, size, hidden = (int(rng.integers(1, top)) for top in (7, 9, 20, 20))
    attributes = {"direction": ("forward", "reverse", "bidirectional")[seed % 3]}
    directions = 2 if attributes["direction"] == "bidirectional" else 1
    if chance(0.3):
        attributes["clip"] = rng.uniform(0.1, 1)
    if chance(0.3):
        attributes["input_forget"] = 1
    if chance():
        names = rng.choice(list(ACTIVATIONS), 3 * directions).tolist()
        attributes["activations"] = names
        for position, key in enumerate(["activation_alpha", "activation_beta"]):
            if count := sum(ACTIVATIONS[name] > position for name in names):
                attributes[key] = rng.uniform(0.1, 0.6, count).tolist()
    weights = lstm_weights(size, hidden, directions, seed)
    optional = {
        "B": weights.pop("B"),
        "sequence_lens": rng.integers(0, steps + 1, batch, np.int32),
        "initial_h": normal(directions, batch, hidden, seed=1) / 2,
        "initial_c": normal(directions, batch, hidden, seed=2) / 2,
        "P": normal(directions, 3 * hidden) / 4,
    }
    inputs, constants = {"X": normal(steps, batch, size)}, {}
    for name, array in (weights | {k: v for k, v in optional.items() if chance(0.6)}).items():
        (inputs if chance() else constants)[name] = array
    expected = lstm_graph(inputs, constants, **attributes).expected()
    if chance():
        attributes["layout"] = 1
        for arrays, name in itertools.product([inputs, constants], ["X", "initial_h", "initial_c"]):
            if name in arrays:
                arrays[name] = arrays[name].swapaxes(0, 1)
        y, *states = expected
        expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    return lstm_graph(inputs, constants, dynamic=chance(), **attributes), expected


@pytest.mark.parametrize(
    ("build", "seed"),
    [*(("reference", seed) for seed in range(150)), *(("compile", seed) for seed in range(12))],
    indirect=["build"],
)
def test_random_nodes_agree_with_onnxruntime(check, seed):
    graph, expected = random_node(seed)
    # Unbounded activations make large values.
    check(graph, expected, TOLERANCE * max(1, *(np.abs(array).max() for array in expected)))


@pytest.mark.parametrize("outputs", [["Y"], ["Y_h"], ["Y_c"], ["Y_c", "Y"]], ids=",".join)
def test_any_outputs_in_any_order(check, outputs):
    inputs, weights = {"X": normal(3, 2, 4)}, lstm_weights(4, 5)
    everything = dict(zip(LSTM_OUTPUTS, lstm_graph(inputs, weights).expected()))
    check(lstm_graph(inputs, weights, outputs), [everything[name] for name in outputs])


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [(1, {"output_sequence": 1}), (7, {}), (14, {"layout": 0}), (22, {"hidden_size": None})],
)
@pytest.mark.parametrize("build", ["reference"], indirect=True)
def test_every_version_of_the_node(check, opset, attributes):
    inputs, weights = {"X": normal(3, 2, 4)}, lstm_weights(4, 5)
    expected = lstm_graph(inputs, weights).expected()
    check(lstm_graph(inputs, weights, opset=opset, **attributes), expected)


@pytest.mark.parametrize(
    ("build", "dtype", "tolerance"),
    [
        ("reference", np.float64, 1e-5),
        ("compile", np.float64, 1e-5),
        ("reference", np.float16, 2**-10),
        ("compile", np.float16, 2**-10),
        ("reference", ml_dtypes.bfloat16, 2**-7),
        ("compile", ml_dtypes.bfloat16, 2**-7),
    ],
    indirect=["build"],
)
def test_other_float_types(check, dtype, tolerance):
    """The results are below 2, so a tolerance is one unit in their last place."""

    def graph(*dtypes):
        arrays = {"X": normal(3, 2, 4)} | lstm_weights(4, 5)
        for each in dtypes:
            arrays = {name: array.astype(each) for name, array in arrays.items()}
        return lstm_graph({"X": arrays.pop("X")}, arrays, opset=22)

    expected = graph(dtype, np.float32).expected()
    check(graph(dtype), [array.astype(dtype) for array in expected], tolerance)


@pytest.mark.parametrize("build", ["reference"], indirect=True)
def test_activations_take_defaults_once_the_values_run_out(check):
    names = ["hardsigmoid", "Elu", "LeakyRelu"]
    inputs, weights = {"X": normal(3, 2, 4)}, lstm_weights(4, 5)
    check(lstm_graph(inputs, weights, activations=names, activation_alpha=[0.3]))


def test_values_that_no_activation_takes_get_a_remark(tmp_path, caplog):
    graph = lstm_graph({"X": normal(3, 2, 4)}, lstm_weights(4, 5), activation_beta=[0.5])
    narrowcast.load(graph.save(tmp_path))
    assert "'lstm': remark: no activation takes the last values of activation_beta" in caplog.text


def test_hidden_size_fixes_weights_of_unknown_size(build, tmp_path):
    graph = lstm_graph({"X": normal(3, 2, 4)} | lstm_weights(4, 5), {})
    graph.shapes |= {"W": ["D", "G", "I"], "R": ["D", "G", "H"], "B": [None, None]}
    program = build(graph.save(tmp_path))
    assert_same(program(**graph.inputs), graph.expected(), TOLERANCE)
    with pytest.raises(narrowcast.Error, match="hidden_size is 5"):
        program(**graph.inputs | lstm_weights(4, 6))


def test_weights_behind_constant_nodes_and_layout_ops(check):
    weights = lstm_weights(4, 5)
    graph = lstm_graph({"X": normal(3, 2, 4)}, dict(weights))
    graph.constants |= {"kernel": graph.constants.pop("W")[0].T, "axes": np.array([0])}
    graph.nodes[:0] = [
        helper.make_node("Transpose", ["kernel"], ["rows"]),
        helper.make_node("Unsqueeze", ["rows", "axes"], ["W"]),
    ]
    check(graph)


def test_stacked_layers_take_any_steps_and_batch(build, tmp_path):
    graph = stacked_graph(normal(5, 2, 3), [lstm_weights(3, 4, 2), lstm_weights(8, 4, 2)])
    program = build(graph.save(tmp_path))
    for x in (normal(5, 2, 3), normal(1, 1, 3), normal(2, 7, 3)):
        assert_same(program(x), graph.expected(X=x), TOLERANCE)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_the_steps_is_an_error(build, tmp_path, length):
    inputs = {"X": normal(3, 2, 4), "sequence_lens": np.array([3, length], np.int32)}
    program = build(lstm_graph(inputs, lstm_weights(4, 5)).save(tmp_path))
    with pytest.raises(narrowcast.Error, match="length"):
        program(**inputs)


def test_a_state_for_another_batch_is_an_error(build, tmp_path):
    weights = lstm_weights(4, 5) | {"initial_h": normal(1, 2, 5)}
    program = build(lstm_graph({"X": normal(3, 2, 4)}, weights).save(tmp_path))
    with pytest.raises(narrowcast.Error, match="axis 1 of"):
        program(normal(3, 9, 4))
