"""The names that ops and values answer to."""

import copy

import numpy as np
import pytest
from onnx import helper
from support.jitter import jittered
from support.onnx_models import Graph
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.rewriter import Rewriter

import narrowcast
from narrowcast.dialects.value_names import written_name
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.transforms.names import Names
from narrowcast.transforms.quant_convert import QuantConvertPass

TEXT = """func.func @main(%x: f32 {narrowcast.name = "in/put"}, %y: f32 loc("why")) {
  %h = arith.negf %x : f32
  %h_2 = arith.negf %h : f32
  %h_2_1 = arith.negf %h_2 : f32 loc("h")
  %0 = arith.negf %h : f32 loc(fused["m.py":1:1, "dense:0"])
  %pair:2 = "test.op"() : () -> (f32, f32) loc("w[0]")
  %a, %b = "test.op"() : () -> (f32, f32)
  %step = arith.negf %x : f32 loc("layer")
  %end = arith.negf %step : f32 loc("layer")
  return loc("return")
} loc("model")"""


@pytest.mark.parametrize("copied", [lambda module: module, lambda module: module.clone().clone()])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("x", "x"),
        ("x:0", "x"),
        ("in/put", "x"),
        ("why", "y"),
        ("h", "h_2_1"),
        ("%h", "h"),
        ("h_2", "h_2"),
        ("h_2_1", "h_2_1"),
        ("0", "0"),
        ("%0", "0"),
        ("dense:0", "0"),
        ("pair", "pair#0"),
        ("pair:1", "pair#1"),
        ("pair#1", "pair#1"),
        ("w[0]", "pair#0"),
        ("w[0]:*", "pair#0 pair#1"),
        ("b", "b"),
        ("a:1", "b"),
        ("layer", "end"),
        ("h_*", "h_2 h_2_1"),
        ("[ab]", "a b"),
        ("w*:1", "pair#1"),
    ],
)
def test_values(copied, pattern, expected):
    assert " ".join(map(written_name, Names(copied(parse(TEXT))).values(pattern))) == expected


def test_ops_are_all_that_bear_the_name():
    names = Names(parse(TEXT))
    assert [written_name(op.result) for op in names.ops("layer")] == ["step", "end"]
    assert [op.name for op in names.ops("model")] == ["func.func"]
    assert names.ops("b") == names.ops("a:1") == [names.values("a")[0].op]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("layr", "nothing is named 'layr'; did you mean 'layer'"),
        ("h_3", "nothing is named 'h_3'; did you mean 'h_2'"),
        ("QQ*", r"nothing is named 'QQ\*'$"),
        ("pair:2", "'pair' has no result 2"),
        ("model", "'model' has no result$"),
    ],
)
def test_unknown_names(pattern, message):
    with pytest.raises(narrowcast.Error, match=message):
        Names(parse(TEXT)).values(pattern)


def test_a_name_follows_a_value_that_is_retyped_or_replaced():
    module = parse(TEXT)
    (old,) = Names(module).values("h_2")
    old = Rewriter.replace_value_with_new_type(old, old.type)
    first = arith.NegfOp(old.op.operands[0])
    Rewriter.replace_op(old.op, [first, last := arith.NegfOp(first)])
    assert Names(module).values("h_2") == [last.result]
    assert copy.deepcopy(last.result.name_hint).written == "h_2"


def test_jitter_does_not_take_a_name_over():
    module = jittered(
        TEXT.replace("return loc", '"test.op"(%end) : (f32) -> () return loc'), "layer"
    )
    assert list(map(written_name, Names(module).values("layer"))) == ["end"]


@pytest.fixture(params=["loaded", "imported", "quantized"])
def onnx_module(request, tmp_path):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.1, (1, 256, 64)).astype(np.float32) for name in "WR"}
    nodes = [
        helper.make_node("Identity", ["x.0"], ["x_1"]),
        helper.make_node("Transpose", ["x_1"], ["/swap/out:0"], "/swap", perm=[1, 0, 2]),
        helper.make_node("LSTM", ["/swap/out:0", "W", "R"], ["", "7", "c"], "rnn", hidden_size=64),
        helper.make_node("Identity", ["7"], ["<h>"], "last"),
    ]
    inputs = {"x.0": np.ones((2, 3, 64), np.float32)}
    graph = Graph(nodes, inputs, ["/swap/out:0", "<h>", "c"], weights, {"x.0": ["n", "t", 64]})
    module = narrowcast.load(graph.save(tmp_path))
    if request.param == "quantized":
        QuantConvertPass().apply(Context(), module)
    return module.clone() if request.param == "loaded" else parse(to_text(module, locations=True))


def test_onnx_names(onnx_module):
    names, (function,) = Names(onnx_module), onnx_module.ops
    swapped, hidden, cell = function.get_return_op().operands
    for value, patterns in (
        (function.args[0], ["x.0", "x_1"]),
        (swapped, ["/swap", "/swap:0", "/swap/out:0", "/swap*"]),
        (hidden, ["7", "rnn:1", "<h>", "last"]),
        (cell, ["c", "rnn:2"]),
    ):
        assert [names.values(pattern) for pattern in patterns] == [[value]] * len(patterns)
    assert names.values("rnn:*") == [hidden, cell]


def test_jitter_on_an_onnx_model_changes_only_what_is_named(onnx_module):
    x = np.ones((2, 3, 64), np.float32)
    swapped, hidden, cell = narrowcast.compile(onnx_module)(x)
    found = narrowcast.compile(jittered(onnx_module, "rnn:1", amount=0.5))(x)
    for actual, expected in zip(found, (swapped, hidden + np.float32(0.5), cell), strict=True):
        np.testing.assert_array_equal(actual, expected)
    noisy = narrowcast.compile(jittered(onnx_module, "*", seed_argument="seed"))(x, seed=1)
    assert 0 < np.abs(noisy[2] - cell).max() < 0.05
