"""Conv, the pools and the rankings, with random attributes, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from support.comparisons import assert_same
from support.onnx_models import Graph, normal
from support.tensor_cases import Cases

import narrowcast


def window(cases):
    """Spatial sizes, and attributes on whose meaning ONNX Runtime follows the specification."""
    sizes, kernel, options = cases.geometry()
    if "auto_pad" in options:  # It dilates no such window, and may pad by a negative amount.
        strides = list(map(min, options["strides"], kernel))
        options = {"auto_pad": options["auto_pad"].upper(), "strides": strides}
    return sizes, options | {"kernel_shape": kernel}


def conv(cases):
    sizes, options = window(cases)
    group, channels, outputs = cases.numbers(1, 3, 3)
    weights = normal(group * outputs, channels, *options["kernel_shape"])
    constants = [weights, normal(group * outputs)][: cases.number(1, 2)]
    return "Conv", [2, group * channels, *sizes], constants, 1, options | {"group": group}


def max_pool(cases):
    sizes, options = window(cases)
    options |= {"ceil_mode": cases.number(0, 1), "storage_order": cases.number(0, 1)}
    return "MaxPool", [2, 3, *sizes], [], cases.number(1, 2), options


def average_pool(cases):
    sizes, options = window(cases)
    options |= {"ceil_mode": cases.number(0, 1), "count_include_pad": cases.number(0, 1)}
    return "AveragePool", [2, 3, *sizes], [], 1, options


def lp_pool(cases):
    sizes, options = window(cases)
    return "LpPool", [2, 3, *sizes], [], 1, options | {"p": cases.number(1, 3)}


def ranking(cases):
    shape = cases.shape(least=1)
    axis = cases.axis(shape)
    if cases.flip():
        k = np.array([cases.number(1, shape[axis])])
        return "TopK", shape, [k], 2, {"axis": axis, "largest": cases.number(0, 1)}
    options = {"axis": axis, "keepdims": cases.number(0, 1)}
    return cases.pick(["ArgMax", "ArgMin"]), shape, [], 1, options


def graph_of(case, count, seed=0):
    cases, graph = Cases(seed), Graph([], {}, [], opset=19)
    for n in range(count):
        op, shape, arrays, outputs, options = case(cases)
        constants = {f"w{n}_{k}": array for k, array in enumerate(arrays)}
        results = [f"y{n}_{k}" for k in range(outputs)]
        graph.nodes.append(helper.make_node(op, [f"x{n}", *constants], results, **options))
        graph.inputs[f"x{n}"] = normal(*shape, seed=n)
        graph.shapes[f"x{n}"] = [cases.pick([size, None]) for size in shape]
        graph.constants |= constants
        graph.outputs += results
    return graph


@pytest.mark.parametrize("case", [conv, max_pool, average_pool, lp_pool, ranking])
def test_the_reference_agrees_with_onnxruntime(case, tmp_path):
    graph = graph_of(case, count=40)
    run = narrowcast.reference(narrowcast.load(graph.save(tmp_path)))
    assert_same(run(**graph.inputs), graph.expected(), 1e-5)


@pytest.mark.parametrize(
    ("op", "constants", "options", "cause"),
    [
        ("Conv", [(4, 2, 3)], {"kernel_shape": [2]}, r"kernel_shape is \[2\], but W is"),
        ("Conv", [(4, 2, 3), (1,)], {}, r"B is \[1\], but W is \[4, 2, 3\]"),
        ("Conv", [(4, 2, 3)], {"pads": [1, 1], "auto_pad": "VALID"}, "both pads and the auto_pad"),
        ("Conv", [(4, 2, 3)], {"auto_pad": "SAME"}, "'SAME' is not one of"),
        ("Conv", [(4, 3, 3)], {}, "does not fit the weights"),
        ("MaxPool", [], {"kernel_shape": [2], "strides": [0]}, "strides must be from 1"),
        ("LpPool", [], {"kernel_shape": [2], "p": 0}, "p must be positive"),
    ],
)
def test_a_wrong_node_is_refused_by_name(op, constants, options, cause, tmp_path):
    arrays = {f"w{k}": normal(*shape) for k, shape in enumerate(constants)}
    node = helper.make_node(op, ["x", *arrays], ["y"], name="layer", **options)
    with pytest.raises(narrowcast.Error, match=f"layer.*{cause}"):
        narrowcast.load(Graph([node], {"x": normal(1, 2, 9)}, ["y"], arrays).save(tmp_path))
