"""`precision="int8"` on whole ONNX files: it reaches every recurrent layer, and stays close."""

from functools import cache

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from support.comparisons import assert_same
from support.onnx_models import (
    Graph,
    normal,
    onnxruntime_results,
    public_model,
    recurrent_graph,
    recurrent_weights,
)

import narrowcast

CLOSE = 0.03
# The number of recurrent weights in each layer.
RECURRENT_WEIGHTS = {
    "silero_lstm": [512 * 256],
    "silero_sequence": [512 * 256],
    "silero_streaming": [512 * 256] * 2,
    "dtln_1": [512 * 385, 512 * 256],
    "dtln_2": [512 * 384, 512 * 256],
}


def int8(path):
    return narrowcast.compile(path, precision="int8")


def recurrent_layers(program):
    return [(x.precision, x.weight_bytes) for x in program.layers if x.kind == "recurrent"]


@pytest.mark.parametrize("linear_before_reset", [0, 1])
def test_a_gru_is_stored_in_int8_and_does_not_drift(linear_before_reset, tmp_path):
    weights = recurrent_weights("GRU", 64, 64)
    inputs = {"X": normal(1000, 1, 64)}
    graph = recurrent_graph("GRU", inputs, weights, linear_before_reset=linear_before_reset)
    program = int8(graph.save(tmp_path))
    assert recurrent_layers(program) == [("int8", (weights["W"].nbytes + weights["R"].nbytes) // 4)]
    results, expected = program(**inputs), graph.expected()
    assert_same(results, expected, CLOSE)
    errors = np.abs(results[0] - expected[0])
    assert errors[-100:].mean() < 1.5 * errors[:100].mean()


def test_a_wide_gru_does_not_depend_on_its_batch(tmp_path):
    x = normal(10, 2, 128)
    graph = recurrent_graph("GRU", {"X": x}, recurrent_weights("GRU", 128, 128))
    program = int8(graph.save(tmp_path))
    assert recurrent_layers(program) == [("int8", 2 * 384 * 128)]
    results = program(x)
    assert_same(results, graph.expected(), CLOSE)
    loud = program(np.concatenate([x * 1000, x, x * 1000, x], axis=1))
    assert_same([each[..., 2:4, :] for each in loud], results)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_a_batch_first_gru_is_the_transposed_model(precision, tmp_path):
    weights = recurrent_weights("GRU", 5, 4)
    steps_first = recurrent_graph("GRU", {"X": normal(3, 2, 5)}, weights)
    plain = narrowcast.compile(steps_first.save(tmp_path), precision=precision)
    graph = recurrent_graph("GRU", {"X": normal(2, 3, 5)}, weights, layout=1)
    batch_first = narrowcast.compile(graph.save(tmp_path), precision=precision)
    assert [each.precision for each in batch_first.layers] == [precision]
    for x in (normal(2, 3, 5), normal(3, 3, 5)):
        y, h = batch_first(x)
        assert y.shape == (len(x), 3, 1, 4)
        results = [y.transpose(1, 2, 0, 3), h.swapaxes(0, 1)]
        assert_same(results, plain(x.swapaxes(0, 1)))
        assert_same(results, steps_first.expected(X=x.swapaxes(0, 1).copy()), CLOSE)


def test_layers_in_branches_and_loops(tmp_path):
    def floats(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [5, 2, 64])

    def nodes(name, data):
        inputs = [data, *(f"{name}_{each}" for each in "WRB")]
        return [
            helper.make_node("LSTM", inputs, [f"{name}_all"], name=name, hidden_size=64),
            helper.make_node("Squeeze", [f"{name}_all", "axes"], [f"{name}_y"]),
        ]

    branches = {
        f"{name}_branch": helper.make_graph(nodes(name, "X"), name, [], [floats(f"{name}_y")])
        for name in ("then", "else")
    }
    trip = helper.make_tensor_value_info("trip", TensorProto.INT64, [])
    go = helper.make_tensor_value_info("go", TensorProto.BOOL, [])
    body = helper.make_graph(
        nodes("again", "carried"), "body", [trip, go, floats("carried")], [go, floats("again_y")]
    )
    constants = {
        f"{name}_{key}": array
        for seed, name in enumerate(["then", "else", "again"])
        for key, array in recurrent_weights("LSTM", 64, 64, seed=seed).items()
    }
    graph = Graph(
        [
            helper.make_node("If", ["flag"], ["chosen"], **branches),
            helper.make_node("Loop", ["trips", "", "chosen"], ["looped"], body=body),
        ],
        {"X": normal(5, 2, 64), "flag": np.array(True)},
        ["chosen", "looped"],
        constants | {"axes": [1], "trips": 3},
    )
    program = int8(graph.save(tmp_path))
    assert recurrent_layers(program) == [("int8", 2 * 256 * 64)] * 3
    for flag in map(np.array, (True, False)):
        assert_same(program(graph.inputs["X"], flag), graph.expected(flag=flag), CLOSE)


@cache
def public_program(name):
    return int8(public_model(name))


def public_inputs(name):
    with np.load(public_model(name).with_suffix(".npz")) as arrays:
        return dict(arrays)


def streamed(run, frames):
    """The probability of speech in each frame [N, 576], with the state fed back."""
    state, probabilities = np.zeros((2, frames.shape[1], 128), np.float32), []
    for frame in frames:
        probability, state = run({"input": frame, "state": state, "sr": np.array(16000)})
        probabilities.append(probability[:, 0])
    return np.stack(probabilities)


@pytest.mark.parametrize("name", RECURRENT_WEIGHTS)
def test_public_models(name):
    program, inputs = public_program(name), public_inputs(name)
    assert recurrent_layers(program) == [("int8", size) for size in RECURRENT_WEIGHTS[name]]
    assert all(each.reason for each in program.layers if each.precision != "int8")
    ours, theirs = program(**inputs)[0], onnxruntime_results(public_model(name), inputs)[0]
    assert np.linalg.norm(ours - theirs) <= 0.02 * np.linalg.norm(theirs)
    if name == "silero_sequence":
        assert ours.size == 1875
        assert np.sum((ours > 0.5) != (theirs > 0.5)) <= 1


def test_streaming_silero_keeps_its_decisions_and_does_not_hear_a_neighbour():
    program = public_program("silero_streaming")
    frames = public_inputs("silero_sequence")["input"][:, None]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(public_model("silero_streaming"), options)
    ours = streamed(lambda inputs: program(**inputs), frames)
    theirs = streamed(lambda inputs: session.run(None, inputs), frames)
    assert 0 < np.sum(theirs > 0.5) < theirs.size == 1875
    assert np.sum((ours > 0.5) != (theirs > 0.5)) <= 1
    pair = np.concatenate([frames[:200], frames[:200] * 100], axis=1)
    assert_same([streamed(lambda inputs: program(**inputs), pair)[:, :1]], [ours[:200]])

    narrow_band = {"input": frames[80, :, ::2].copy(), "state": normal(2, 1, 128) / 4}
    narrow_band["sr"] = np.array(8000)
    assert_same(program(**narrow_band), session.run(None, narrow_band), CLOSE)
