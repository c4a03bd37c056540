"""The meaning of the `rnn` ops, on the reference, against ONNX Runtime where it has them."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from support.recurrent import (
    build,
    converted,
    float_layer,
    float_stack,
    layer_arrays,
    stack_arrays,
    uniform,
)

from narrowcast.dialects.activations import PARAMETERS, Activation
from narrowcast.dialects.recurrent import LayerForm, Stack
from narrowcast.errors import Error
from narrowcast.reference import Reference

ONNX_INPUTS = [
    "data",
    "input_weights",
    "recurrent_weights",
    "bias",
    "lengths",
    "initial_h",
    "initial_c",
    "peepholes",
]
BOTH_WAYS = LayerForm("iofg", "bidirectional")


def sample(directions=2):
    rng = np.random.default_rng(0)
    arrays = layer_arrays(rng, directions, steps=5, batch=4, inputs=3, hidden=6)
    arrays["data"] *= 2
    arrays["initial_c"] *= 3
    return arrays, uniform(rng, 1, directions, 18)


def run(arrays, form=BOTH_WAYS, **options):
    module, inputs = build(float_layer(form, **options), arrays)
    return Reference(module)(*inputs)


def assert_like_onnxruntime(results, arrays, direction="bidirectional", **attributes):
    inputs = [name if name in arrays else "" for name in ONNX_INPUTS]
    node = helper.make_node(
        "LSTM", inputs, ["y", "h", "c"], hidden_size=6, direction=direction, **attributes
    )
    graph = helper.make_graph(
        [node],
        "lstm",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)
    for ours, theirs in zip(results, wanted, strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [[5, 5, 5, 5], [3, 0, 5, 1], [2, 1, 1, 2], [0, 0, 0, 0]])
def test_directions_and_lengths(direction, lengths):
    form = LayerForm("iofg", direction)
    arrays, _ = sample(form.directions)
    arrays["lengths"] = np.int32(lengths)
    for index, length in enumerate(lengths):
        arrays["data"][length:, index] = np.nan
    assert_like_onnxruntime(run(arrays, form), arrays, direction)


def test_absent_operands_are_zeros():
    arrays = {name: sample()[0][name] for name in ONNX_INPUTS[:3]}
    assert_like_onnxruntime(run(arrays), arrays)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("clip", [None, 0.5])
def test_peepholes_clip_and_coupling(clip, coupled):
    arrays, arrays["peepholes"] = sample()
    results = run(arrays, clip=clip, coupled=coupled)
    assert_like_onnxruntime(results, arrays, clip=clip, input_forget=int(coupled))


@pytest.mark.parametrize("given", [(), (0.3, 0.7)], ids=["defaults", "given"])
@pytest.mark.parametrize("name", PARAMETERS)
def test_activations(name, given):
    arrays, _ = sample()
    plain, special = Activation("tanh"), Activation.of(name, *given)
    activations = [Activation("sigmoid"), special, plain, Activation("sigmoid"), plain, special]
    if name == "thresholded_relu" and not given:
        given = (1.0,)  # ONNX's default, which ONNX Runtime's LSTM does not apply by itself.
    numbers = zip(("activation_alpha", "activation_beta"), given, PARAMETERS[name])
    assert_like_onnxruntime(
        run(arrays, activations=activations),
        arrays,
        activations=[each.name.title().replace("_", "") for each in activations],
        **{attribute: [number] * 2 for attribute, number, _ in numbers},
    )


@pytest.mark.parametrize("transform", [lambda module: module, converted], ids=["f32", "int8"])
def test_layouts_and_gate_order_only_move_numbers(transform):
    arrays, _ = sample()
    arrays["lengths"] = np.int32([3, 0, 5, 1])
    moved = arrays | {
        name: arrays[name].swapaxes(0, 1) for name in ("data", "initial_h", "initial_c")
    }
    for name in ("input_weights", "recurrent_weights", "bias"):
        gates = arrays[name].reshape(4 if name == "bias" else 2, 4, -1)
        moved[name] = gates[:, [0, 2, 3, 1]].reshape(arrays[name].shape)

    def results(form, operands):
        module, inputs = build(float_layer(form), operands)
        return Reference(transform(module))(*inputs)

    y, h, c = results(BOTH_WAYS, arrays)
    wanted = y.transpose(2, 3, 0, 1), h.swapaxes(0, 1), c.swapaxes(0, 1)
    form = LayerForm("ifgo", "bidirectional", "nti", "nhtd", "ndh")
    for result, expected in zip(results(form, moved), wanted):
        assert_allclose(result, expected, atol=1e-6)


def test_the_projection_follows_each_directions_weights():
    stack = Stack(state_size=3, bidirectional=True, projection_size=2)
    arrays = stack_arrays(np.random.default_rng(0), stack, steps=1, batch=1, inputs=5)
    module, inputs = build(float_stack(stack), arrays)
    output, _, _ = Reference(module)(*inputs)

    *weights, biases = np.split(arrays["parameters"], np.cumsum([60, 24, 6] * 2))
    for direction, bias in enumerate(biases.reshape(2, 2, 12).sum(axis=1)):
        wx, wh, wp = weights[3 * direction : 3 * direction + 3]
        x, h, c = arrays["data"][0, 0], arrays["h"][direction, 0], arrays["c"][direction, 0]
        gates = (wx.reshape(12, 5) @ x + wh.reshape(12, 2) @ h + bias).reshape(4, 3)
        i, f, _, o = 1 / (1 + np.exp(-gates))
        wanted = wp.reshape(2, 3) @ (o * np.tanh(f * c + i * np.tanh(gates[2])))
        assert_allclose(output.reshape(2, 2)[direction], wanted, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_round_only_the_results(dtype):
    narrow = {name: array.astype(dtype) for name, array in sample()[0].items()}
    wide = {name: array.astype(np.float32) for name, array in narrow.items()}
    for result, wanted in zip(run(narrow), run(wide)):
        assert_array_equal(result, wanted.astype(dtype), strict=True)


def test_no_steps_leave_the_states_as_they_are():
    arrays, _ = sample()
    output, h, c = run(arrays | {"data": arrays["data"][:0]})
    assert output.shape == (0, 2, 4, 6)
    assert_array_equal([h, c], [arrays["initial_h"], arrays["initial_c"]])


@pytest.mark.parametrize("length", [-1, 6])
def test_a_length_out_of_range_is_refused(length):
    with pytest.raises(Error, match=f"a length is {length}, but must be from 0 to the 5 steps"):
        run(sample()[0] | {"lengths": np.int32([1, length, 1, 1])})


def test_a_batch_of_one_does_not_broadcast():
    arrays, _ = sample()
    arrays["initial_c"] = arrays["initial_c"][:, :1]
    module, inputs = build(float_layer(BOTH_WAYS), arrays, dynamic={"initial_c": [1]})
    with pytest.raises(Error, match=r"axis 1 of initial_c is 1, but must be 4 \(batch, from data"):
        Reference(module)(*inputs)
