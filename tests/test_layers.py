"""Listing layers, giving them precisions by name, and telling what became of them."""

import numpy as np
import pytest
from onnx import helper
from support import recurrent
from support.comparisons import assert_same_bits
from support.int8 import dense
from support.onnx_models import Graph, lstm_weights, normal

import narrowcast
from narrowcast import npz
from narrowcast.analysis.accuracy import relative_error
from narrowcast.dialects.recurrent import Stack
from narrowcast.explanation import LayerPrecision, table
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.tools.cli import main
from narrowcast.transforms.int8.statistics import Observed
from narrowcast.transforms.layers import choose_layers, layers_of
from narrowcast.transforms.narrow_layers import narrow_layer, narrow_layers

NAMES = ["encoder/0", "encoder/1", "lstm", "head"]


@pytest.fixture
def graph(tmp_path, monkeypatch):
    """Two convolutions, an LSTM and a matmul in `model.onnx`, with inputs in `in.npz`."""
    monkeypatch.chdir(tmp_path)
    nodes = [
        helper.make_node("Conv", ["x", "k0"], ["a"], name="encoder/0", pads=[1, 1]),
        helper.make_node("Conv", ["a", "k1"], ["b"], name="encoder/1"),
        helper.make_node("Transpose", ["b"], ["c"], name="turn", perm=[2, 0, 1]),
        helper.make_node("LSTM", ["c", "W", "R", "B"], ["d"], name="lstm", hidden_size=8),
        helper.make_node("MatMul", ["d", "v"], ["y"], name="head"),
    ]
    constants = {"k0": normal(8, 4, 3) / 4, "k1": normal(8, 8, 1) / 4, "v": normal(8, 2)}
    graph = Graph(nodes, {"x": normal(2, 4, 30)}, ["y"], constants | lstm_weights(8, 8))
    graph.save(tmp_path)
    npz.write("in.npz", graph.inputs)
    return graph


def facts(layers):
    return [(layer.name, layer.kind, layer.precision, layer.weight_bytes) for layer in layers]


def precisions(layers):
    return " ".join(layer.precision for layer in layers)


def test_a_saved_file_has_the_layers_that_narrowing_reported(graph):
    module = narrowcast.load("model.onnx")
    outcomes = narrow_layers(module, dict(zip(NAMES, ["int8", "bf16", "f16", "f32"])))
    assert facts(outcomes) == [
        ("encoder/0", "convolution", "int8", 96),
        ("encoder/1", "convolution", "bf16", 128),
        ("lstm", "recurrent", "f16", 1024),
        ("head", "matmul", "f32", 64),
    ]
    assert facts(layers_of(parse(to_text(module, locations=True)))) == facts(outcomes)
    assert (
        relative_error(narrowcast.reference(module)(**graph.inputs)[0], graph.expected()[0]) < 0.03
    )


@pytest.mark.parametrize("precision", ["f16", "bf16", "int8"])
@pytest.mark.parametrize("position", range(4))
def test_one_layer_is_narrowed_alone(graph, position, precision):
    module = narrowcast.load("model.onnx")
    layer = layers_of(module)[position]
    assert layer.obstacle(precision) is None
    narrow_layer(module, layer, precision)
    assert [x.precision for x in layers_of(module)] == [
        precision if x == position else "f32" for x in range(4)
    ]


@pytest.mark.parametrize(
    ("rest", "wishes", "expected"),
    [
        ("int8", {}, "f32 f32 int8 f32"),
        ("int8", {"lstm": "f32", "head": "int8"}, "f32 f32 f32 int8"),
        ("f32", {"encoder/1": "f16", "encoder/*": "int8"}, "int8 f16 f32 f32"),
        ("f32", {"*": "int8", "e*": "bf16"}, "bf16 bf16 int8 int8"),
        ("f16", {"head": "f32", "lstm": "int8", "*/0": "bf16"}, "bf16 f16 int8 f32"),
    ],
)
def test_names_beat_globs_which_beat_the_rest(graph, rest, wishes, expected):
    module = narrowcast.load("model.onnx")
    assert precisions(narrow_layers(module, choose_layers(module, wishes), rest=rest)) == expected
    assert precisions(layers_of(module)) == expected


def test_layers_that_share_a_name_are_numbered():
    module = dense(normal(4, 4), "a", "a#1", "a", "b")
    assert [layer.name for layer in layers_of(module)] == ["a#2", "a#1", "a#3", "b"]
    assert choose_layers(module, {"a#3": "f16", "a": "int8"}) == {"a#2": "int8", "a#3": "f16"}


@pytest.mark.parametrize("precision", ["int8", "f16"])
@pytest.mark.parametrize("names", [["y"], ["y#1", "y#2"]])
def test_the_levels_of_a_stack_keep_its_ssa_name(precision, names):
    stack = Stack(4, num_layers=len(names))
    arrays = recurrent.stack_arrays(np.random.default_rng(0), stack, 3, 1, 4)
    module, _ = recurrent.build(recurrent.float_stack(stack), arrays, constants=["parameters"])
    layers_of(module)[0].op.results[0].name_hint = "y"
    narrow_layers(module, {"y": precision}, {"y": [Observed() for _ in names]})
    assert [(x.name, x.precision) for x in layers_of(module)] == [(x, precision) for x in names]
    assert list(choose_layers(module, {"y": "int8"})) == names


def test_a_layer_that_cannot_be_narrowed_says_why(caplog):
    module = dense(np.full((4, 4), 1e5, np.float32))
    cause = "it reads a constant that would overflow f16 (100000)"
    (layer,) = layers_of(module)
    assert [layer.obstacle(x) for x in ("f32", "f16", "bf16", "int8")] == [None, cause, None, None]
    assert narrow_layers(module, {"dense": "f16"}) == [
        LayerPrecision("dense", "matmul", "f32", 64, cause)
    ]
    narrow_layers(module, {"dense": "int8"})
    assert narrow_layers(module, {"dense": "f32"})[0].reason == "the model has it in int8"
    assert [record.text for record in caplog.records] == [
        f"scalar.matmul stays in f32: {cause}",
        "quant.matmul stays in int8: the model has it in int8",
    ]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"haed": "int8"}, "layers: nothing is named 'haed'; did you mean 'head'"),
        ({"decoder/*": "int8"}, r"layers: nothing is named 'decoder/\*'"),
        ({"turn": "int8"}, "'turn' names no matmul, .* the model has 'encoder/0', 'encoder/1'"),
        ({"head": "int4"}, "'head' must be one of f32, f16, bf16, int8, not 'int4'"),
        (["head"], "layers must be like"),
        ({"head": 8}, "layers must be like"),
    ],
)
def test_bad_choices(graph, layers, message):
    with pytest.raises(narrowcast.Error, match=message):
        narrowcast.compile("model.onnx", layers=layers)


def test_a_program_from_the_cache_tells_its_layers(graph, tmp_path, monkeypatch):
    monkeypatch.setenv("NARROWCAST_CACHE", str(tmp_path / "cache"))
    options = {"layers": {"encoder/*": "int8"}, "calibration": "in.npz"}
    first = narrowcast.compile("model.onnx", "int8", **options)
    monkeypatch.delattr(narrowcast, "_narrowed")
    second = narrowcast.compile("model.onnx", "int8", **options)
    assert precisions(first.layers) == "int8 int8 int8 f32"
    assert second.layers == first.layers
    assert_same_bits(second(**graph.inputs), first(**graph.inputs))


def test_run_explains(graph, capsys):
    flags = "--precision int8 --layer encoder/*=f16 --layer encoder/1=f32 --explain"
    assert main(f"run model.onnx --inputs in.npz -o out.npz {flags}".split()) == 0
    assert capsys.readouterr().out.splitlines() == [
        "layer      kind         precision  weight bytes  why",
        "encoder/0  convolution  f16                 192",
        "encoder/1  convolution  f32                 256  it was named to stay in f32",
        "lstm       recurrent    int8                512",
        "head       matmul       f32                  64  "
        "int8 takes only recurrent layers, unless a layer is named or tuned",
    ]
    assert relative_error(npz.read("out.npz")["y"], graph.expected()[0]) < 0.03


def test_bench_compares_named_layers_with_plain_f32(graph, capsys):
    flags = "--precision f32 --layer head=int8 --calibration in.npz --explain"
    assert main(f"bench model.onnx --inputs in.npz {flags}".split()) == 0
    lines = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines() if line}
    assert 1e-4 < float(lines["mixed"][-1]) < 0.03
    assert lines["head"][:3] == ["head", "matmul", "int8"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--layer haed=int8", "nothing is named 'haed'"),
        ("--layer head", "'head' is not of the form NAME=int8"),
        ("--precision int8 --calibration absent.npz", "absent.npz: cannot read it"),
    ],
)
def test_build_refuses_bad_flags(graph, flags, message, capsys, tmp_path):
    assert main(f"build model.onnx -o model.o {flags}".split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("model.[oh]"))


def test_a_name_cannot_steer_the_terminal():
    assert r"'a\x1b[2J\n'  matmul" in table([LayerPrecision("a\x1b[2J\n", "matmul", "f32", 0)])
