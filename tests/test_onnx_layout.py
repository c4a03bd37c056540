"""Constant, Identity, Transpose, Reshape, Squeeze and Unsqueeze."""

import math

import numpy as np
import pytest
from onnx import helper
from support.comparisons import assert_same
from support.onnx_models import Graph, normal
from support.passes import transformed

import narrowcast
from narrowcast.lowering.cpu.pipeline import LowerToCpuPass
from narrowcast.lowering.to_linalg import ConvertToLinalgPass


@pytest.fixture(params=["reference", "compile"])
def build(request):
    return getattr(narrowcast, request.param)


def one_op(op, shape, declared, parameter=None, opset=16, **attributes):
    constants = {} if parameter is None else {"p": np.array(parameter, np.int64)}
    node = helper.make_node(op, ["x", *constants], ["y"], name="it", **attributes)
    return Graph([node], {"x": normal(*shape)}, ["y"], constants, {"x": list(declared)}, opset)


TN = ("T", "N")
CASES = {
    "identity": one_op("Identity", (2, 3), TN),
    "reverse the axes": one_op("Transpose", (2, 3, 4), (*TN, 4)),
    "rotate the axes": one_op("Transpose", (2, 3, 4), (*TN, 4), perm=[1, 2, 0]),
    "join directions": one_op("Reshape", (2, 3, 2, 4), (*TN, 2, 4), [0, 0, -1]),
    "split directions": one_op("Reshape", (2, 3, 8), (*TN, 8), [0, 0, 2, 4]),
    "join steps and batch": one_op("Reshape", (2, 3, 4), (*TN, 4), [-1, 4]),
    "regroup": one_op("Reshape", (2, 3, 4), (*TN, 4), [0, 6, -1]),
    "copy in the middle": one_op("Reshape", (2, 3, 4), (*TN, 4), [-1, 0, 2]),
    "fixed sizes": one_op("Reshape", (2, 3, 4), (*TN, 4), [3, 2, 4]),
    "to rank 0": one_op("Reshape", (1, 1), TN, []),
    "from rank 0": one_op("Reshape", (), (), [1, -1]),
    "allowzero": one_op("Reshape", (0, 3, 4), (0, 3, 4), [0, 5], allowzero=1),
    "squeeze": one_op("Squeeze", (2, 1, 3, 4), ("T", 1, "N", 4), [1]),
    "squeeze both ends": one_op("Squeeze", (1, 2, 3, 1), (1, *TN, 1), [-1, 0]),
    "squeeze a dynamic axis": one_op("Squeeze", (2, 1, 4), (*TN, 4), [1]),
    "squeeze all": one_op("Squeeze", (1, 2, 1), (1, 2, 1)),
    "squeeze by attribute": one_op("Squeeze", (1, 2), (1, "N"), opset=11, axes=[0]),
    "unsqueeze": one_op("Unsqueeze", (2, 3), TN, [-1, 0, 2]),
    "unsqueeze by attribute": one_op("Unsqueeze", (2, 3), TN, opset=11, axes=[1]),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(build, tmp_path, name):
    graph = CASES[name]
    assert_same(build(graph.save(tmp_path))(**graph.inputs), graph.expected())


@pytest.mark.parametrize("name", CASES)
def test_an_op_on_a_constant_is_folded(tmp_path, name):
    graph = CASES[name]
    folded = Graph(graph.nodes, {}, ["y"], graph.constants | graph.inputs, opset=graph.opset)
    module = narrowcast.load(folded.save(tmp_path))
    assert [op.name for op in module.walk()][2:] == ["arith.constant", "func.return"]
    assert_same(narrowcast.reference(module)(), graph.expected())


def test_the_first_reshape_has_its_shape_as_an_attribute(tmp_path):
    node = helper.make_node("Reshape", ["x"], ["y"], shape=[0, -1])
    x = normal(2, 3, 4)
    program = narrowcast.reference(Graph([node], {"x": x}, ["y"], opset=1).save(tmp_path))
    assert_same(program(x), [x.reshape(2, 12)])


def test_random_reshapes(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(200):
        factors = rng.choice([1, 1, 2, 3], 6)
        old, new = (
            [math.prod(part.tolist()) for part in np.split(factors, cuts)]
            for cuts in (np.sort(rng.integers(0, 7, rng.integers(0, 5))) for _ in range(2))
        )
        declared = [None if rng.random() < 0.5 else size for size in old]
        asked = [
            0 if old[k : k + 1] == [n] and rng.random() < 0.7 else n for k, n in enumerate(new)
        ]
        if rng.random() < 0.6:
            asked[rng.integers(len(asked))] = -1
        graph = one_op("Reshape", old, declared, asked)
        results = narrowcast.reference(graph.save(tmp_path))(**graph.inputs)
        assert_same(results, [graph.inputs["x"].reshape(new)])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("fixed sizes", (2, 2, 4)), ("regroup", (2, 2, 4)), ("squeeze a dynamic axis", (2, 2, 4))],
)
def test_sizes_that_misfit_in_the_call_are_an_error(build, tmp_path, name, shape):
    program = build(CASES[name].save(tmp_path))
    with pytest.raises(narrowcast.Error, match=r"'it'.*(reshape|remove_axis)"):
        program(normal(*shape))


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (one_op("Transpose", (2, 3), TN, perm=[0, 0]), "not a permutation"),
        (one_op("Reshape", (2, 3), (2, 3), [4, -1]), "cannot reshape"),
        (one_op("Reshape", (2, 3), TN, [2**62, 2**62]), "no tensor can"),
        (one_op("Reshape", (2, 3), TN, [0, -1], allowzero=1), "cannot reshape"),
        (one_op("Reshape", (2, 3), TN, [-1, -1]), "cannot reshape"),
        (one_op("Reshape", (2, 3), TN, [0, 0, 0]), "copies a size that"),
        (one_op("Reshape", (2, 3), TN, [[2, 3]]), "must be a list of integers"),
        (one_op("Reshape", (2, 3), TN, [1] * 99), "past the limit of 32"),
        (one_op("Reshape", (2, 3), TN), "lacks its input shape"),
        (one_op("Reshape", (2, 3), TN, opset=1), "has no shape"),
        (one_op("Squeeze", (2, 3), (2, 3), [0]), "axis 0 of .* is not 1"),
        (one_op("Unsqueeze", (2, 3), TN, [0, -4]), "name one twice"),
        (one_op("Unsqueeze", (2, 3), TN, [3]), "there is no axis 3"),
        (one_op("Unsqueeze", (2, 3), TN, opset=11), "lacks its attribute axes"),
    ],
)
def test_an_inconsistent_node_is_named(tmp_path, graph, cause):
    with pytest.raises(narrowcast.Error, match=rf"model\.onnx: \w+ node 'it': .*{cause}"):
        narrowcast.load(graph.save(tmp_path))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_pads_given_in_the_call_make_little_code(tmp_path, mode):
    """Each size is then a sum, and the strides are products of those."""
    x, pads = normal(3, 3, 3, 3, 3), np.int64([1, -1, 0, 2, 1, 2, 1, 1, 0, -1])
    nodes = [
        helper.make_node("Pad", ["x", "pads"], ["padded"], mode=mode),
        helper.make_node("Neg", ["padded"], ["y"]),
    ]
    path = Graph(nodes, {"x": x, "pads": pads}, ["y"], {}, {"x": "ABCDE"}).save(tmp_path)
    passes = ConvertToLinalgPass(), LowerToCpuPass(parallel=True)
    module = transformed(narrowcast.load(path), *passes)
    assert len(list(module.walk())) < 15_000
    expected = -np.pad(x[:, 1:, :, :, :-1], pads.clip(0).reshape(2, 5).T, mode)
    np.testing.assert_array_equal(narrowcast.compile(path)(x, pads)[0], expected)


def test_computed_axes_are_refused(tmp_path):
    graph = one_op("Unsqueeze", (2, 3), TN, [0])
    graph.inputs["p"] = graph.constants.pop("p")
    with pytest.raises(narrowcast.Error, match="its axes must be a constant"):
        narrowcast.load(graph.save(tmp_path))


def test_squeezing_without_axes_keeps_the_dynamic_ones(build, tmp_path):
    program = build(one_op("Squeeze", (2, 1, 3), ("T", 1, 3)).save(tmp_path))
    assert_same(program(normal(2, 1, 3)), [normal(2, 1, 3)[:, 0]])
    with pytest.raises(narrowcast.Error, match="the dynamic axis 0 must not be 1"):
        program(normal(1, 1, 3))


def test_every_form_of_constant(tmp_path):
    forms = {
        "value": helper.make_tensor("", 9, [2], [True, False]),
        "value_float": 1.5,
        "value_floats": [0.5, -2.0],
        "value_int": 3,
        "value_ints": [2**40, -1],
    }
    nodes = [helper.make_node("Constant", [], [k], **{k: v}) for k, v in forms.items()]
    graph = Graph(nodes, {}, list(forms))
    assert_same(narrowcast.reference(graph.save(tmp_path))(), graph.expected())
