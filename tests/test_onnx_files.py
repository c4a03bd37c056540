"""What the ONNX importer tolerates in a file, and how it refuses the rest."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.comparisons import assert_same
from support.onnx_models import Graph, lstm_graph, lstm_weights, normal, save

import narrowcast
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.tools.cli import main


def small_lstm(constants=(), **attributes):
    return lstm_graph({"X": normal(3, 2, 4)}, lstm_weights(4, 2) | dict(constants), **attributes)


def refusal(path):
    with pytest.raises(narrowcast.Error) as caught:
        narrowcast.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


def assert_runs_as_small_lstm(path):
    graph = small_lstm()
    assert_same(narrowcast.reference(path)(**graph.inputs), graph.expected(), 1e-5)


@pytest.mark.parametrize("name", ["input:0", "/a/b.1", "0", "_1", 'q"\\\n', "größe 名", "self"])
def test_any_name_survives_the_text(tmp_path, name):
    node = helper.make_node("Transpose", [name], [f"{name}'"], name=name)
    graph = Graph([node], {name: normal(2, 3)}, [f"{name}'"])
    module = parse(to_text(narrowcast.load(graph.save(tmp_path)), locations=True))
    program = narrowcast.reference(module)
    assert [result.name for result in program.signature.results] == [f"{name}'"]
    assert_same(program(**graph.inputs), [graph.inputs[name].T])
    [transpose] = [op for op in module.walk() if op.name == "scalar.transpose"]
    assert transpose.location.desc.data == name


def test_an_initializer_listed_as_an_input_is_a_constant(tmp_path):
    graph = small_lstm()
    graph.inputs |= graph.constants
    path = graph.save(tmp_path)
    assert [argument.name for argument in narrowcast.reference(path).signature.arguments] == ["X"]
    assert_runs_as_small_lstm(path)


def test_wrong_output_shapes_and_unused_domains_are_tolerated(tmp_path):
    model = small_lstm().model()
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("Y", TensorProto.FLOAT, [9, 9]))
    model.graph.value_info.append(helper.make_tensor_value_info("Y_h", TensorProto.INT8, [1]))
    model.opset_import.append(helper.make_opsetid("com.example", 99))
    model.graph.node[0].domain = "ai.onnx"
    assert_runs_as_small_lstm(save(model, tmp_path))


def test_named_absent_and_negative_sizes_are_dynamic(tmp_path):
    graph = Graph([], {"x": normal(1, 1, 1, 2)}, ["x"], shapes={"x": ["T", None, -1, 2]})
    [argument] = narrowcast.reference(graph.save(tmp_path)).signature.arguments
    assert argument.shape == (None, None, None, 2)


def test_everything_unsupported_is_listed_at_once(tmp_path):
    graph = small_lstm(opset=13, layout=1, colour="red")
    branch = helper.make_graph([helper.make_node("Det", ["Y"], ["e"])], "branch", [], [])
    graph.nodes += [
        helper.make_node("RoiAlign", ["Y", "W"], ["a"], name="first"),
        helper.make_node("RoiAlign", ["Y", "W"], ["b"]),
        helper.make_node("If", ["Y"], ["c"], then_branch=branch),
        helper.make_node("Gelu", ["Y"], ["g"]),
        helper.make_node("Resize", ["Y"], ["r"], mode="cubic"),
        helper.make_node("LSTM", ["Y"], ["d"], domain="com.example"),
        helper.make_node("Constant", [], ["s"], value_string="text"),
    ]
    model = graph.model()
    model.graph.sparse_initializer.add().values.name = "sparse"
    assert refusal(save(model, tmp_path)).splitlines()[1:] == [
        "  attribute 'colour' of LSTM: 'lstm'",
        "  attribute 'layout' of LSTM, which opset 13 lacks: 'lstm'",
        "  attribute 'value_string' of Constant: 's'",
        "  attribute mode='cubic' of Resize: 'r'",
        "  op 'Det': 'e'",
        "  op 'Gelu' at opset 13: 'g'",
        "  op 'LSTM' of domain 'com.example': 'd'",
        "  op 'RoiAlign': 'first' and 1 more",
        "  sparse initializers: 'sparse'",
    ]


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (small_lstm(hidden_size=3), "R must have the shape [1, 12, 3], not [1, 8, 2]"),
        (small_lstm(hidden_size=0), "hidden_size is 0"),
        (small_lstm(hidden_size=2.0), "attribute hidden_size: it must be of type INT"),
        (small_lstm(direction="up"), "direction is 'up'"),
        (small_lstm(direction="bidirectional"), "axis 0 of input_weights is 1, but must be 2"),
        (small_lstm(layout=2), "layout must be 0 or 1"),
        (small_lstm(clip=-1.0), "clip is -1.0"),
        (small_lstm(activations=["Tanh"]), "activations needs 3 names, not 1"),
        (small_lstm(activations=["Tanh", "Tanh", "Gelu"]), "no activation 'Gelu'"),
        (small_lstm({"W": normal(1, 8, 5)}), "axis 2 of input_weights is 5, but must be 4"),
        (small_lstm({"R": normal(8, 2)}), "must have rank 3"),
        (small_lstm({"B": normal(1, 8)}), "axis 1 of bias is 8"),
        (small_lstm({"P": np.zeros((1, 6))}), "must hold f32"),
        (small_lstm({"sequence_lens": np.array([3, 3])}), "must hold i32"),
    ],
)
def test_an_inconsistent_lstm_is_named(tmp_path, graph, cause):
    message = refusal(graph.save(tmp_path))
    assert "LSTM node 'lstm': " in message
    assert cause in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda g: g.initializer.pop(), "no input, initializer or earlier node defines 'B'"),
        (lambda g: g.initializer.append(g.initializer[0]), "'W' is defined twice"),
        (lambda g: g.initializer[0].dims.append(2), "initializer 'W': cannot read its data"),
        (lambda g: g.initializer[0].dims.append(-1), "negative size"),
        (lambda g: setattr(g.initializer[0], "data_type", 8), "STRING is not supported"),
        (lambda g: g.input[0].type.tensor_type.ClearField("shape"), "'X': it declares no shape"),
        (lambda g: g.input[0].ClearField("type"), "only tensors"),
        (lambda g: g.node[0].input.append("X"), "9 inputs; the most is 8"),
        (lambda g: g.node[0].output.append("Z"), "4 outputs; the most is 3"),
        (lambda g: g.node[0].attribute.append(g.node[0].attribute[0]), "given twice"),
        (lambda g: g.node.append(helper.make_node("Constant", [], ["k"])), "exactly one value"),
        (lambda g: g.output.add(name="Z"), "defines 'Z'"),
        (lambda g: g.ClearField("output"), "no outputs"),
    ],
)
def test_an_inconsistent_graph_is_refused(tmp_path, damage, cause):
    model = small_lstm().model()
    damage(model.graph)
    assert cause in refusal(save(model, tmp_path))


@pytest.mark.parametrize("contents", [b"", b"not a model\n", b"PK\3\4" + bytes(99)])
def test_another_kind_of_file_is_refused(tmp_path, contents):
    path = tmp_path / "model.onnx"
    path.write_bytes(contents)
    assert "not an ONNX model" in refusal(path)


def test_a_path_that_is_no_model_is_refused(tmp_path):
    assert "cannot read it" in refusal(tmp_path / "absent.onnx")
    assert "must end in .mlir or .onnx" in refusal(tmp_path / "model.pt")
    (tmp_path / "folder.onnx").mkdir()
    assert "cannot read it" in refusal(tmp_path / "folder.onnx")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = small_lstm().save(tmp_path)
    contents = path.read_bytes()
    for size in range(len(contents)):
        path.write_bytes(contents[:size])
        refusal(path)


def test_a_damaged_byte_gives_a_module_or_an_error(tmp_path):
    graph = small_lstm(direction="reverse", activations=["Elu"] * 3, activation_alpha=[0.5])
    graph.nodes.append(helper.make_node("Squeeze", ["Y", "axes"], ["Z"]))
    graph.constants["axes"] = np.array([1])
    path = graph.save(tmp_path)
    contents, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for position in range(len(contents)):
        damaged = bytearray(contents)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            narrowcast.load(path)
        except narrowcast.Error:
            refused += 1
    assert 0 < refused < len(contents)


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in `weights.bin` beside it."""
    path = tmp_path / "model" / "model.onnx"
    path.parent.mkdir()
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(small_lstm().model(), path, **options)
    return path


def test_external_data_is_found_beside_the_model(external, monkeypatch):
    assert_runs_as_small_lstm(external)
    monkeypatch.chdir(external.parent)
    assert_runs_as_small_lstm(external.name)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_elsewhere_is_refused(external, tmp_path, way):
    moved = (external.parent / "weights.bin").rename(tmp_path / "weights.bin")
    (external.parent / "link.bin").symlink_to(moved)
    location = {"relative": "../weights.bin", "absolute": str(moved), "link": "link.bin"}[way]
    model = onnx.load(external, load_external_data=False)
    for tensor in model.graph.initializer:
        [entry] = [entry for entry in tensor.external_data if entry.key == "location"]
        entry.value = location
    assert "outside the model's folder" in refusal(save(model, external.parent))


def test_a_damaged_key_of_external_data_is_refused(external):
    external.write_bytes(external.read_bytes().replace(b"offset", b"offsex"))
    assert "the unknown key 'offsex'" in refusal(external)


def test_short_or_missing_external_data_is_refused(external):
    weights = external.parent / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:10])
    assert "initializer 'W': cannot read its data" in refusal(external)
    weights.unlink()
    assert "initializer 'W': its data, 'weights.bin', is not in the model's" in refusal(external)


def test_the_command_gives_one_line_for_a_bad_file(external, capsys):
    (external.parent / "weights.bin").unlink()
    cut, text = external.with_name("cut.onnx"), external.with_name("text.onnx")
    cut.write_bytes(external.read_bytes()[:100])
    text.write_text("<html>Not Found</html>")
    for path in (external, cut, text):
        assert main(["import", str(path)]) == 1
        assert capsys.readouterr() == ("", f"narrowcast: error: {refusal(path)}\n")


def test_an_opset_that_is_newer_than_onnx_gets_a_remark(tmp_path, caplog):
    graph = small_lstm(opset=999)
    results = narrowcast.reference(graph.save(tmp_path))(**graph.inputs)
    assert_same(results, small_lstm().expected(), 1e-6)
    assert "the ops of opset 999 are read as" in caplog.text


def with_functions(*bodies):
    """Function k is `local.f{k}`, from x to y, and the graph calls the first."""
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    return onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18, "local": 1]>'
        "g (float[N] x) => (float[N] y) { y = local.f0 <slope = 0.5> (x) }"
        + "".join(f"{header} f{k} <slope> (x) => (y) {{ {body} }}" for k, body in enumerate(bodies))
    )


def test_a_model_may_define_functions(tmp_path):
    model = with_functions(
        "t = local.f1(x) y = LeakyRelu <alpha: float = @slope> (t)", "y = Neg(x)"
    )
    results = narrowcast.reference(save(model, tmp_path))(np.float32([2, -3]))
    assert_same(results, [np.float32([-1, 3])])


def test_functions_without_end_are_refused(tmp_path):
    assert "more than 16 deep" in refusal(save(with_functions("y = local.f0(x)"), tmp_path))
    calls = [" ".join(f"{name} = local.f{k}(x)" for name in "abcdefghiy") for k in range(1, 10)]
    assert "expand to more than" in refusal(save(with_functions(*calls, "y = Neg(x)"), tmp_path))
