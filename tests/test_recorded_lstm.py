"""The LSTM ops against what MXNet returns; tests/recorded/README.md describes the files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.recurrent import build, converted, float_stack, int8_stack, op_names

import narrowcast
from narrowcast.dialects import quant
from narrowcast.dialects.recurrent import Stack

pytestmark = pytest.mark.recorded("quantized_lstm/*.npz")

PARAMETER_FORMS = {"constant": ["parameters"], "argument": []}


@pytest.fixture
def case(recorded_file):
    with np.load(recorded_file) as arrays:
        return dict(arrays)


def runs(module, inputs):
    """The results of the reference and of compiled code, each with a label."""
    yield "reference", narrowcast.reference(module)(*inputs)
    yield "compiled", narrowcast.compile(module)(*inputs)


def lstm_runs(case, make_stack, results, transform=lambda module: module):
    stack = Stack(int(case["state_size"]), int(case["num_layers"]), bool(case["bidirectional"]))
    arrays = {
        "data": case["data"],
        "parameters": case["parameters"],
        "h": case["state"],
        "c": case["state_cell"],
    }
    wanted = ["float_output", "float_state", "float_cell"][:results]
    for form, constants in PARAMETER_FORMS.items():
        module, inputs = build(make_stack(stack, results), arrays, constants=constants)
        for runner, outputs in runs(transform(module), inputs):
            for name, output in zip(wanted, outputs, strict=True):
                assert (output.dtype, output.shape) == (case[name].dtype, case[name].shape)
                yield f"{name}, {runner}, parameters as {form}", output, case[name]


def assert_int8_is_close(case, make_stack, transform=lambda module: module):
    results = 3 if case["state_outputs"] else 1
    for label, output, wanted in lstm_runs(case, make_stack, results, transform):
        # A final state is a single step, so its error varies more than the whole output's.
        limit = 0.01 if label.startswith("float_output") else 0.02
        assert np.linalg.norm(output - wanted) <= limit * np.linalg.norm(wanted), label


def test_quantize_asym(case):
    data = case["data"]
    module, inputs = build(lambda x: [quant.QuantizeAsymOp(x, per_row=False)], {"x": data})
    for runner, (quantized, scale, shift) in runs(module, inputs):
        if np.isfinite(case["scale"]).all():
            assert_array_equal(quantized, case["data_u8"], runner, strict=True)
            assert scale.tobytes() == case["scale"].tobytes(), runner
            assert shift.tobytes() == case["shift"].tobytes(), runner
        else:  # MXNet divides by the range of constant data; we have to give the data back.
            assert_allclose((quantized - shift) / scale, data, rtol=1e-6, err_msg=runner)


def test_float_lstm(case):
    for label, output, wanted in lstm_runs(case, float_stack, results=3):
        assert_allclose(output, wanted, rtol=0, atol=1e-5, err_msg=label)


def test_int8_lstm_with_one_scale(case):
    assert_int8_is_close(case, int8_stack)


def test_quant_convert(case):
    def convert(module):
        module = converted(module)
        assert "rnn.lstm" not in op_names(module)
        return module

    assert_int8_is_close(case, float_stack, convert)
