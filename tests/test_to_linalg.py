"""`convert-to-linalg` keeps the numbers: in the reference, in upstream MLIR and when compiled."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest
from support.comparisons import assert_equal
from support.recurrent import (
    build,
    converted,
    float_layer,
    float_stack,
    int8_stack,
    layer_arrays,
    op_names,
    stack_arrays,
    uniform,
)
from support.upstream import needs_upstream, run_upstream
from xdsl.context import Context
from xdsl.parser import Parser

import narrowcast
from narrowcast.dialects import quant
from narrowcast.dialects.activations import PARAMETERS, Activation
from narrowcast.dialects.recurrent import LayerForm, Stack
from narrowcast.dialects.weights import quantize_weights
from narrowcast.errors import Error
from narrowcast.frontends.mlir import new_context, parse, to_text, verify
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.reference import Reference

WAIST = {"builtin", "func", "arith", "math", "linalg", "tensor", "scf", "cf"}
WEIGHTS = ("input_weights", "recurrent_weights", "bias", "peepholes", "projection")


def lowered(module):
    module = module.clone()
    ConvertToLinalgPass().apply(Context(), module)
    verify(module)
    assert {name.split(".")[0] for name in op_names(module)} <= WAIST
    return module


def by_reference(module, inputs):
    return Reference(module)(*inputs)


@pytest.fixture(params=[by_reference, pytest.param(run_upstream, marks=needs_upstream)])
def run(request):
    return request.param


def assert_agree(results, expected, int8):
    """Equal but for float rounding.

    In int8 that now and then tips one rounding of h, which moves the rest of that sample by up to
    a step of 1/127.
    """
    for ours, theirs in zip(results, expected, strict=True):
        assert ours.dtype == theirs.dtype
        unit = float(ml_dtypes.finfo(ours.dtype).eps)
        tight = unit if ours.itemsize == 2 else 100 * unit
        ours, theirs = ours.astype(float), theirs.astype(float)
        np.testing.assert_allclose(ours, theirs, tight, 1 / 127 if int8 else tight, strict=True)
        assert np.sum(~np.isclose(ours, theirs, tight, tight, equal_nan=True)) <= 0.05 * ours.size


def check(run, module, inputs):
    int8 = any(name.startswith("quant.") for name in op_names(module))
    assert_agree(run(lowered(module), inputs), by_reference(module, inputs), int8)


def laid_out(arrays, form):
    """Arrays in the default layouts moved to the form's, and their axes of steps and batch."""
    layouts = {"data": ("tni", form.data_layout), "lengths": ("n", "n")}
    layouts |= dict.fromkeys(["initial_h", "initial_c"], ("dnh", form.state_layout))
    arrays, dynamic = dict(arrays), {}
    for name in layouts.keys() & arrays.keys():
        default, layout = layouts[name]
        arrays[name] = arrays[name].transpose([default.index(axis) for axis in layout]).copy()
        dynamic[name] = [position for position, axis in enumerate(layout) if axis in "tn"]
    return arrays, dynamic


def random_layer(seed, steps=None, batch=None):
    rng = np.random.default_rng(seed)
    form = LayerForm(
        "".join(rng.permutation(list("ifgo"))),
        ["forward", "reverse", "bidirectional"][seed % 3],
        str(rng.choice(["tni", "nti"])),
        "".join(rng.permutation(list("tdnh"))),
        str(rng.choice(["dnh", "ndh"])),
    )
    drawn_steps, drawn_batch, inputs, hidden = map(int, rng.choice([1, 2, 3, 5, 7], 4))
    steps, batch = drawn_steps if steps is None else steps, drawn_batch if batch is None else batch
    arrays = layer_arrays(rng, form.directions, steps, batch, inputs, hidden)
    arrays["lengths"] = rng.integers(0, steps + 1, batch, np.int32)
    for name in ("bias", "lengths", "initial_h", "initial_c"):
        if rng.random() < 0.4:
            del arrays[name]
    arrays, dynamic = laid_out(arrays, form)
    # Any mixture of static and dynamic sizes is valid, even for the weights.
    dynamic = {name: [a for a in axes if rng.random() < 0.8] for name, axes in dynamic.items()}
    dynamic["recurrent_weights"] = [axis for axis in range(3) if rng.random() < 0.3]
    constants = WEIGHTS if rng.random() < 0.5 else ()
    return build(float_layer(form), arrays, constants=constants, dynamic=dynamic)


@pytest.fixture(params=["f32", "int8"])
def precision(request):
    return converted if request.param == "int8" else lambda module: module


@pytest.mark.parametrize("seed", range(9))
def test_random_layers(run, precision, seed):
    module, inputs = random_layer(seed)
    check(run, precision(module), inputs)


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0), (0, 0), (11, 20), (3, 97)])
@pytest.mark.parametrize("seed", [2, 5])
def test_no_chunks_and_several(run, precision, seed, steps, batch):
    module, inputs = random_layer(seed, steps, batch)
    check(run, precision(module), inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("coupled", [False, True])
def test_peepholes_projection_and_clip(run, dtype, coupled):
    rng = np.random.default_rng(0)
    form = LayerForm("iofg", "bidirectional")
    arrays = layer_arrays(rng, 2, 4, 3, 2, 5) | {
        "recurrent_weights": uniform(rng, 5, 2, 20, 3),
        "initial_h": uniform(rng, 1, 2, 3, 3),
        "peepholes": uniform(rng, 1, 2, 15),
        "projection": uniform(rng, 1, 2, 3, 5),
    }
    arrays = {name: array.astype(dtype) for name, array in arrays.items()}
    arrays, dynamic = laid_out(arrays | {"lengths": np.int32([4, 0, 2])}, form)
    check(run, *build(float_layer(form, clip=0.5, coupled=coupled), arrays, dynamic=dynamic))


@pytest.mark.parametrize("name", PARAMETERS)
def test_activations(run, name):
    arrays = layer_arrays(np.random.default_rng(0), 2, 2, 3, 3, 4)
    arrays["data"][1, 2, 0] = np.nan
    own, tanh = Activation.of(name, 0.25, 0.75), Activation("tanh")
    activations = [own, tanh, own, tanh, own, tanh]
    form = LayerForm("iofg", "bidirectional")
    check(run, *build(float_layer(form, activations=activations), arrays))


@pytest.mark.parametrize(
    ("make", "stack", "results"),
    [
        (float_stack, Stack(3, 2, True, projection_size=2), 3),
        (int8_stack, Stack(3, 2, True), 3),
        (int8_stack, Stack(4), 1),
    ],
)
@pytest.mark.parametrize("constants", [(), ("parameters",)])
def test_stacks(run, make, stack, results, constants):
    arrays = stack_arrays(np.random.default_rng(0), stack, 4, 2, 5)
    dynamic = {"data": (0, 1), "h": (1,), "c": (1,)}
    check(run, *build(make(stack, results), arrays, constants=constants, dynamic=dynamic))


def int8_layer_arrays(layout):
    form = LayerForm("ifgo", "bidirectional", layout)
    arrays, dynamic = laid_out(layer_arrays(np.random.default_rng(0), 2, 5, 30, 3, 2), form)
    w, w_steps = quantize_weights(arrays["input_weights"])
    r, r_steps = quantize_weights(arrays["recurrent_weights"])
    weights = {"w": w, "w_steps": w_steps, "r": r, "r_steps": r_steps}
    return form, {"data": arrays["data"]} | weights, dynamic


@pytest.mark.parametrize("layout", ["tni", "nti"])
@pytest.mark.parametrize("per_row", [False, True])
def test_data_that_arrives_quantized(run, layout, per_row):
    form, arrays, dynamic = int8_layer_arrays(layout)
    quantizer, inputs = build(
        lambda x: [quant.QuantizeAsymOp(x, per_row=per_row)], {"x": arrays["data"]}
    )
    arrays |= zip(("data", "scale", "shift"), by_reference(quantizer, inputs))

    def make_ops(data, scale, shift, w, w_steps, r, r_steps):
        return [quant.LayerOp((data, scale, shift), (w, w_steps), (r, r_steps), form)]

    check(run, *build(make_ops, arrays, dynamic=dynamic | {"scale": (0, 1)}))


@pytest.mark.parametrize("calibrated", [None, (-1.0, 2.0)])
@pytest.mark.parametrize("per_row", [False, True])
def test_a_layer_takes_over_the_quantization_of_its_data(run, per_row, calibrated):
    form, arrays, dynamic = int8_layer_arrays("nti")

    def make_ops(data, w, w_steps, r, r_steps):
        quantize = quant.QuantizeAsymOp(data, per_row=per_row, calibrated=calibrated)
        return [quantize, quant.LayerOp(quantize.results, (w, w_steps), (r, r_steps), form)]

    check(run, *build(make_ops, arrays, dynamic=dynamic))


def awkward_rows():
    special = [0.0, -0.0, 3.0, -3.0, 1e-35, 1e-44, 3e38, -3e38, np.inf, -np.inf, np.nan]
    pairs = np.float32(list(itertools.product(special, repeat=2)))
    rng = np.random.default_rng(0)
    ordinary = rng.standard_normal((40, 4)) * 10.0 ** rng.integers(-20, 20, (40, 1))
    return np.concatenate([np.tile(pairs, 2), ordinary], dtype=np.float32)


@pytest.mark.parametrize(
    "x",
    [
        awkward_rows(),
        awkward_rows()[-6:].reshape(2, 3, 4),
        np.float32([1, 2, 4]),
        np.zeros((2, 0), np.float32),
        np.zeros((0, 2), np.float32),
    ],
    ids=["awkward", "rank 3", "rank 1", "empty rows", "no rows"],
)
@pytest.mark.parametrize(
    "make_op",
    [
        lambda x: quant.QuantizeAsymOp(x, per_row=True),
        lambda x: quant.QuantizeAsymOp(x, per_row=False),
        lambda x: quant.QuantizeAsymOp(x, per_row=True, calibrated=(-1.0, 5.0)),
        quant.QuantizeWeightsOp,
    ],
    ids=["rows", "tensor", "calibrated", "weights"],
)
def test_quantization_is_bit_exact(run, make_op, x):
    module, inputs = build(lambda x: [make_op(x)], {"x": x}, dynamic={"x": range(3)})
    assert_equal(run(lowered(module), inputs), by_reference(module, inputs))


def test_a_scalar_is_one_group(run):
    module, inputs = build(
        lambda x: [quant.QuantizeAsymOp(x, per_row=False)], {"x": np.array(2, np.float32)}
    )
    assert_equal(run(lowered(module), inputs), by_reference(module, inputs))


def dynamic_layer(precision, steps, batch, direction="forward", **extra):
    form = LayerForm("ifgo", direction)
    arrays = layer_arrays(np.random.default_rng(0), form.directions, steps, batch, 3, 5) | extra
    arrays, dynamic = laid_out(arrays, form)
    module, inputs = build(float_layer(form), arrays, constants=WEIGHTS, dynamic=dynamic)
    return precision(module), inputs


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("operand", [0, 1], ids=["data", "h"])
def test_nan_and_inf_show_in_their_own_sample_only(run, operand, poison):
    module, inputs = dynamic_layer(converted, 3, 3)
    module = lowered(module)
    clean = by_reference(module, inputs)
    inputs[operand][0, 1, 2] = poison
    results = run(module, inputs)
    assert all(np.isnan(result[..., 1, :]).all() for result in results)
    assert_agree([x[..., ::2, :] for x in results], [x[..., ::2, :] for x in clean], int8=True)


def test_bits_depend_on_neither_the_batch_nor_the_chunks(precision):
    module, inputs = dynamic_layer(precision, 9, 40, "bidirectional")
    program = Reference(lowered(module))
    alone = program(*(x[:, 7:8] for x in inputs))
    assert_equal(alone, [x[..., 7:8, :] for x in program(*inputs)])


def test_the_printed_text_stands_alone(precision):
    module, inputs = dynamic_layer(precision, 3, 2, "reverse", lengths=np.int32([3, 1]))
    module = lowered(module)
    text = to_text(module)
    assert not re.search(r"[<x ][su]i\d", text)
    assert_equal(by_reference(parse(text), inputs), by_reference(module, inputs))


@needs_upstream
@pytest.mark.parametrize("seed", [2, 3, 4])
def test_the_compiler_and_upstream_run_one_text_to_the_same_numbers(precision, seed):
    module, inputs = random_layer(seed, steps=11, batch=20)
    module = parse(to_text(lowered(precision(module))))
    results = narrowcast.compile(module)(*inputs)
    assert_agree(results, run_upstream(module, inputs), int8=precision is converted)


def test_only_the_output_grows_with_the_steps(precision):
    module, _ = dynamic_layer(precision, 2, 1)
    returned = module.ops.first.body.block.last_op
    allocated = [
        op.tensor.type for op in lowered(module).ops.first.body.ops if op.name == "tensor.empty"
    ]
    sequences = [type for type in allocated if sum(size < 0 for size in type.get_shape()) > 1]
    assert sequences == [returned.operands[0].type]


def test_an_empty_batch_runs_no_steps(precision):
    module, (data, h, c) = dynamic_layer(precision, 1, 0)
    y, _, _ = Reference(lowered(module))(data.reshape(10**12, 0, 3), h, c)
    assert y.shape == (10**12, 1, 0, 5)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, np.zeros((1, 3, 5), np.float32), "axis 1 of initial_h must equal the batch of data"),
        (2, np.zeros((1, 1, 5), np.float32), "axis 1 of initial_c must equal the batch of data"),
        (3, np.int32([1]), "axis 0 of lengths must equal the batch of data"),
        (3, np.int32([1, 5]), "lengths must be from 0 to the number of steps"),
        (3, np.int32([-1, 4]), "lengths must be from 0 to the number of steps"),
    ],
)
def test_sizes_are_checked_at_run_time(precision, position, value, message):
    module, inputs = dynamic_layer(precision, 4, 2, lengths=np.int32([4, 0]))
    inputs[position] = value
    with pytest.raises(Error, match=message):
        Reference(lowered(module))(*inputs)


def test_unsigned_user_code_looks_the_same_to_callers(run):
    text = """
        func.func @main(%x: tensor<2xui8>) -> (tensor<2xui8>, tensor<2xui8>) {
          %table = arith.constant dense<[200, 7]> : tensor<2xui8>
          %sum = linalg.add ins(%x, %table : tensor<2xui8>, tensor<2xui8>)
                            outs(%x : tensor<2xui8>) -> tensor<2xui8>
          func.return %sum, %table : tensor<2xui8>, tensor<2xui8>
        }"""
    module = Parser(new_context(), text).parse_module()
    results = run(lowered(module), [np.uint8([50, 250])])
    assert_equal(results, [np.uint8([250, 1]), np.uint8([200, 7])])
