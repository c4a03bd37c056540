"""`narrowcast.sensitivity`, and the program whose layers are switched at run time."""

import json
import math
import sys

import numpy as np
import pytest
from onnx import helper
from support.comparisons import assert_same_bits
from support.onnx_models import Graph, lstm_graph, lstm_weights, normal
from support.studies import Inline, cancelling, chain, dense, worst_error

import narrowcast
from narrowcast.analysis.switches import switchable, switches_for
from narrowcast.frontends.mlir import parse
from narrowcast.runtime.prepare import prepare
from narrowcast.transforms.narrow_layers import narrow_layers

ONES = {"x": np.ones((4, 4), np.float32)}


def sensitivity(model, inputs, *arguments, **options):
    return narrowcast.sensitivity(model, inputs, *arguments, executor=Inline(), **options)


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def twenty_matmuls(folder):
    """Each is by the identity, but that number 13 scales by 1e5 and number 14 by 1e-5."""
    values = ["x", *(f"v{k}" for k in range(1, 21))]
    nodes = [
        helper.make_node("MatMul", [values[k - 1], f"w{k}"], [values[k]], name=f"/mm.{k}/MatMul")
        for k in range(1, 21)
    ]
    scales = {13: 1e5, 14: 1e-5}
    weights = {f"w{k}": np.eye(4, dtype=np.float32) * scales.get(k, 1) for k in range(1, 21)}
    return Graph(nodes, ONES, ["v20"], weights).save(folder)


def switched(model, forms):
    """A function of an assignment and the inputs, that runs the one switchable program."""
    prepared = switchable(prepare(narrowcast.load(model), None), forms, None)
    program = narrowcast.compile(prepared.module)
    return lambda assignment, inputs: program(*inputs.values(), switches_for(forms, assignment))


def test_an_overflow_is_named_first_and_pinning_it_cures_it(tmp_path):
    model = twenty_matmuls(tmp_path)
    result = sensitivity(model, ONES, "f16")
    first, second, *rest = strict_json(result.to_json())
    assert (first["name"], first["cause"]) == ("/mm.13/MatMul", "overflow")
    assert (second["name"], second["cause"]) == ("/mm.14/MatMul", "overflow")
    assert result.layers[0].error == math.inf
    assert first["error"] == second["error"] == sys.float_info.max
    assert len(rest) == 18
    assert all(row["error"] < 1e-6 and row["cause"] == "rounding" for row in rest)
    assert str(result).splitlines()[1].split() == [
        "/mm.13/MatMul",
        "matmul",
        "inf",
        "overflow",
    ]

    assert not np.isfinite(narrowcast.compile(model, "f16")(**ONES)[0]).any()
    pins = {first["name"]: "f32", second["name"]: "f32"}
    np.testing.assert_array_equal(narrowcast.compile(model, "f16", layers=pins)(**ONES)[0], 1)


def test_switches_that_are_off_change_no_bit(tmp_path):
    model = twenty_matmuls(tmp_path)
    run = switched(model, {f"/mm.{k}/MatMul": ["f16"] for k in range(1, 21)})
    plain = narrowcast.compile(model)
    for inputs in (ONES, {"x": normal(4, 4)}):
        assert_same_bits(run({}, inputs), plain(**inputs))


def test_a_switched_lstm_has_the_bits_of_the_real_one(tmp_path):
    graph = lstm_graph({"X": normal(5, 1, 16)}, lstm_weights(16, 16), dynamic=False)
    model = graph.save(tmp_path)
    run = switched(model, {"lstm": ["int8"]})
    for precision in ("f32", "int8"):
        real = narrowcast.compile(model, precision)(**graph.inputs)
        assert_same_bits(run({"lstm": precision}, graph.inputs), real)


def test_switches_change_no_bit_of_convolutions_that_are_otherwise_fused(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["y"], "wide", pads=[1, 1]),
        helper.make_node("Relu", ["y"], ["r"]),
        helper.make_node("Conv", ["r", "v"], ["z"], "point"),
    ]
    weights = {"w": normal(8, 4, 3), "b": normal(8), "v": normal(8, 8, 1)}
    graph = Graph(nodes, {"x": normal(1, 4, 6)}, ["z"], weights)
    model = graph.save(tmp_path)
    run = switched(model, {"wide": ["int8"], "point": ["bf16"]})
    assert_same_bits(run({}, graph.inputs), narrowcast.compile(model)(**graph.inputs))


def test_a_planted_cancellation_is_found_and_each_figure_is_that_of_real_narrowing():
    model, inputs = chain(cancelling(), rows=4), {"x": normal(4, 8)}
    result = sensitivity(model, inputs)
    assert {layer.name for layer in result.layers[:2]} == {"spread", "cancel"}
    assert result.layers[1].error > 20 * result.layers[2].error
    exact = narrowcast.reference(model)(**inputs)
    for layer in result:
        planted = layer.name in ("spread", "cancel")
        for precision, figure in layer.figures.items():
            assert figure.cause == ("amplified rounding" if planted else "rounding")
            narrow_layers(alone := model.clone(), {layer.name: precision})
            real = narrowcast.reference(alone)(**inputs)
            assert figure.error == pytest.approx(worst_error(real, exact), rel=0.05)


@pytest.mark.parametrize("where", ["data", "weights"])
def test_an_underflow_is_a_cause(where):
    data, weights = (1e-8, 1) if where == "data" else (1, 1e-9)
    model = chain({"faint": normal(4, 4) * weights}, rows=4)
    (layer,) = sensitivity(model, {"x": normal(4, 4) * np.float32(data)})
    assert layer.figures["f16"].error > 0.5
    assert layer.notes == "f16: underflow"


def test_data_that_shares_its_scale_with_an_outlier_underflows_in_int8():
    weights, x = normal(8, 4), normal(4, 8)
    weights[0], x[:, 0] = 0, 1e4
    (layer,) = sensitivity(chain({"dwarfed": weights}, rows=4), {"x": x}, "int8")
    assert (layer.worst.cause, layer.error > 0.5) == ("underflow", True)


def test_layers_in_loops_count_and_those_that_never_run_are_listed_last():
    matmul = ": (tensor<2x4xf32>, tensor<4x4xf32>) -> tensor<2x4xf32>"
    model = parse(f"""
    func.func @main(%x: tensor<2x4xf32>, %skip: i1, %n: index) -> tensor<2x4xf32> {{
      %w = arith.constant {dense(normal(4, 4))}
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %y = scf.if %skip -> (tensor<2x4xf32>) {{
        %never = scalar.matmul %x, %w {matmul}
        scf.yield %never : tensor<2x4xf32>
      }} else {{
        %last = scf.for %i = %0 to %n step %1 iter_args(%h = %x) -> (tensor<2x4xf32>) {{
          %looped = scalar.matmul %h, %w {matmul}
          scf.yield %looped : tensor<2x4xf32>
        }}
        scf.yield %last : tensor<2x4xf32>
      }}
      return %y : tensor<2x4xf32>
    }}""")
    inputs = {"x": normal(2, 4), "skip": False, "n": 3}
    looped, never = sensitivity(model, inputs, "bf16")
    real = narrowcast.compile(model, layers={"looped": "bf16"})(**inputs)
    exact = narrowcast.reference(model)(**inputs)
    assert looped.error == pytest.approx(worst_error(real, exact), rel=0.05)
    assert (never.name, never.worst.error) == ("never", None)
    assert never.notes == "not reached by these inputs"


def test_only_the_named_outputs_count_and_a_metric_sees_just_those():
    model = chain({"first": normal(4, 4), "second": normal(4, 4, seed=1)}, rows=4)
    samples = [{"x": normal(4, 4, seed=seed)} for seed in range(2)]
    first, second = sensitivity(model, samples, "bf16", outputs="early")
    assert (first.name, first.error > 1e-4, second.error) == ("first", True, 0)

    def undefined_if_moved(results, exact):
        assert len(results) == len(exact) == 1
        return 0.5 if np.array_equal(results[0], exact[0]) else math.nan

    result = sensitivity(model, samples, "bf16", outputs=["early"], metric=undefined_if_moved)
    assert [layer.error for layer in result] == [math.inf, 0.5]


def test_a_nan_that_the_model_gives_anyway_hides_no_error():
    x = normal(4, 4)
    x[0] = np.nan
    (layer,) = sensitivity(chain({"only": normal(4, 4)}, rows=4), {"x": x}, "bf16")
    assert 1e-4 < layer.error < 1e-2


def test_a_model_without_layers_says_so():
    model = parse(
        "func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> { return %x : tensor<4x4xf32> }"
    )
    result = sensitivity(model, ONES)
    assert strict_json(result.to_json()) == []
    assert "has no matmul" in str(result)
    assert "has no matmul" in result.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "f32"}, "precision must be one of f16, bf16, int8, not 'f32'"),
        ({"outputs": "z"}, "there is no output 'z'; the model has 'y', 'early'"),
        ({"outputs": []}, "there is no output to compare"),
        ({"metric": "l2"}, "metric must be a function"),
        ({"metric": lambda *_: None, "precision": "f16"}, "must return a number, not NoneType"),
        ({"executor": 2}, "executor must be a concurrent.futures.Executor"),
        ({"inputs": []}, "inputs has no samples"),
        ({"inputs": {"x": normal(3)}}, "inputs: argument 'x' must have rank 2"),
    ],
)
def test_bad_options_are_refused(options, message):
    options = {"inputs": ONES, "executor": Inline()} | options
    with pytest.raises(narrowcast.Error, match=message):
        narrowcast.sensitivity(chain({"only": normal(4, 4)}, rows=4), **options)
