"""Unrolled cells become layers, whoever spelled them, and compute what they did before."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.cells import Speller
from support.comparisons import assert_same
from support.onnx_models import Graph, normal
from support.onnx_text import Written
from support.passes import transformed
from support.recurrent import op_names

import narrowcast
from narrowcast.dialects import rnn
from narrowcast.dialects.shapes import shape_of
from narrowcast.transforms.layers import choose_layers, layers_of
from narrowcast.transforms.raise_cells import RaiseCellsPass

CELLS = ["lstm", "gru"]


@pytest.fixture
def raised(tmp_path):
    """The module after the pass, once it is known to agree with ONNX Runtime."""

    def raised(graph):
        module = transformed(narrowcast.load(graph.save(tmp_path)), RaiseCellsPass(remarks=True))
        assert_same(narrowcast.reference(module)(**graph.inputs), graph.expected(), 2e-6)
        return module

    return raised


def layers(module):
    return [op for op in module.walk() if isinstance(op, rnn.LayerOp)]


def one_cell(cell, seed, batch=3, dynamic=False, **sizes):
    speller = Speller(seed, **sizes)
    inputs = speller.arrays(cell, batch)
    return speller, speller.graph(inputs, getattr(speller, cell)(*inputs), dynamic)


@pytest.mark.parametrize("cell", CELLS)
def test_any_spelling_is_raised(raised, cell, caplog):
    for seed in range(30):
        _, graph = one_cell(cell, seed, batch=1 + seed % 3, dynamic=seed % 2, inputs=5 + seed % 5)
        module = raised(graph)
        assert [op.form.cell for op in layers(module)] == [cell], (seed, caplog.text)
        assert not op_names(module) & {"scalar.matmul", "scalar.elementwise"}, seed
    assert not caplog.text


@pytest.mark.parametrize(("cell", "seed"), [("gru", 0), ("gru", 1)])
def test_a_raised_cell_compiles_in_int8(cell, seed, tmp_path):
    _, graph = one_cell(cell, seed, dynamic=True, inputs=20, hidden=24)
    program = narrowcast.compile(graph.save(tmp_path), precision="int8")
    assert [(each.kind, each.precision) for each in program.layers] == [("recurrent", "int8")]
    for batch in (1, 7):
        inputs = Speller(0, 20, 24).arrays(cell, batch)
        assert_same(program(**inputs), graph.expected(**inputs), 0.03)


def test_a_state_of_one_row_is_still_broadcast(tmp_path):
    speller = Speller(0)
    shares = [speller.product("x", 5, 24), speller.product("h", 6, 24)]
    speller.gates = lambda x, h, count: speller.split(speller.node("Add", *shares), range(4))[
        :count
    ]
    inputs = speller.arrays("lstm", 3)
    graph = speller.graph(inputs, speller.lstm(*inputs))
    graph.shapes = {name: [None, array.shape[1]] for name, array in inputs.items()}
    program = narrowcast.compile(graph.save(tmp_path))
    assert [each.kind for each in program.layers] == ["recurrent"]
    for short in ("", "x", "h", "c", "hc", "xh"):
        given = inputs | {name: inputs[name][:1] for name in short}
        assert_same(program(**given), graph.expected(**given), 2e-6)
    with pytest.raises(narrowcast.Error, match="broadcast"):
        program(**inputs | {"h": inputs["h"][:2]})


@pytest.mark.parametrize("starts_at_zero", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_steps_share_one_copy_of_their_weights(raised, cell, starts_at_zero):
    for seed in range(6):
        speller = Speller(seed, inputs=6)
        inputs = speller.arrays(cell, 2) | {"x": normal(3, 2, 6)}
        states = list(inputs)[1:]
        if starts_at_zero:
            states = [speller.constant(inputs.pop(name) * 0) for name in states]
        for step in range(3):
            speller.restart()
            states = getattr(speller, cell)(speller.node("Gather", "x", step), *states)
        module = raised(speller.graph(inputs, states))
        steps = layers(module)
        assert len(steps) == 3, seed
        assert len({(op.input_weights, op.recurrent_weights) for op in steps}) == 1, seed
        assert "scalar.matmul" not in op_names(module)


def test_the_state_is_told_from_an_input_of_its_size(raised):
    for seed in range(8):
        speller = Speller(seed, inputs=6)
        h, c = (speller.node("Gather", "state", k) for k in range(2))
        inputs = {"x": normal(3, 6), "state": normal(2, 3, 6)}
        module = raised(speller.graph(inputs, speller.lstm("x", h, c)))
        [layer] = layers(module)
        assert layer.data.owner.operands[0] is module.body.block.first_op.args[0]


def test_a_layer_answers_to_the_names_of_its_matmuls(raised):
    speller, graph = one_cell("gru", 1)
    module = raised(graph)
    products = [node for node in speller.nodes if node.op_type in ("Gemm", "MatMul")]
    [layer] = layers_of(module)
    assert len(products) > 1
    assert layer.name == next(node.name for node in products if node.input[0] == "x")
    for node in products:
        assert choose_layers(module, {node.name: "int8"}) == {layer.name: "int8"}


def test_a_cell_in_a_loop(raised):
    speller = Speller(2)
    inputs = speller.arrays("lstm", 2) | {"x": normal(4, 2, 5)}
    results = speller.lstm(speller.node("Gather", "x", "t"), "h_in", "c_in")
    states = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [2, 6]) for x in ("h_in", "c_in")]
    t = helper.make_tensor_value_info("t", TensorProto.INT64, [])
    go = helper.make_tensor_value_info("go", TensorProto.BOOL, [])
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [2, 6]) for x in results]
    body = helper.make_graph(speller.nodes, "body", [t, go, *states], [go, *outputs])
    loop = helper.make_node("Loop", ["trips", "", "h", "c"], ["hn", "cn"], body=body)
    module = raised(Graph([loop], inputs, ["hn", "cn"], speller.constants | {"trips": 4}))
    [layer] = layers(module)
    assert layer.parent_op().name in ("scf.for", "scf.while")
    assert shape_of(layer.input_weights) == (1, 24, 5)
    assert layer.input_weights.owner.parent_op().name == "func.func"


def leak(speller, graph):
    graph.outputs.append(speller.inner)


def weights_as_input(speller, graph):
    name = next(node.input[1] for node in speller.nodes if node.op_type in ("Gemm", "MatMul"))
    graph.inputs[name] = graph.constants.pop(name)


def added(array):
    """Adds a new input, or else the given constant, to the argument of the first sigmoid."""

    def spoil(speller, graph):
        at, node = next((k, x) for k, x in enumerate(speller.nodes) if x.op_type == "Sigmoid")
        speller.nodes.insert(at, helper.make_node("Add", [node.input[0], "extra"], ["sum"]))
        node.input[0] = "sum"
        (graph.inputs if array is None else graph.constants)["extra"] = (
            normal(3, 6) if array is None else array
        )

    return spoil


def reverse_rows(speller, graph):
    at, node = next((k, x) for k, x in enumerate(speller.nodes) if x.op_type == "Sigmoid")
    bounds = [speller.constant([x]) for x in (-1, -9, 0, -1)]
    speller.nodes.insert(at, helper.make_node("Slice", [node.input[0], *bounds], ["flipped"]))
    node.input[0] = "flipped"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (leak, "a value inside it is also used elsewhere"),
        (weights_as_input, "its weights are not a constant"),
        (added(None), "a gate adds an argument"),
        (added(normal(3, 1)), "its bias differs between samples"),
        (reverse_rows, "a gate adds the result of scalar.subtensor"),
    ],
)
def test_a_near_miss_stays_and_says_why_if_int8_was_asked_for(raised, spoil, reason, caplog):
    speller, graph = one_cell("lstm", 3)
    spoil(speller, graph)
    module = raised(graph)
    assert not layers(module)
    assert [reason in record.message for record in caplog.records] == [True]


def test_only_int8_brings_remarks(tmp_path, caplog):
    speller, graph = one_cell("gru", 0)
    leak(speller, graph)
    narrowcast.compile(graph.save(tmp_path))
    assert not caplog.text
    narrowcast.compile(graph.save(tmp_path), precision="int8")
    assert "looks like a recurrent cell" in caplog.text


@pytest.mark.parametrize("cell", CELLS)
def test_no_changed_node_leads_to_a_wrong_result(raised, cell):
    """Whatever a mutant is raised to, or not, the fixture compares with ONNX Runtime."""
    others = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Sigmoid": "Tanh", "Tanh": "Sigmoid"}
    outcomes = set()
    for seed in range(36):
        speller, graph = one_cell(cell, seed, batch=6, inputs=6)
        node = speller.pick(*(node for node in speller.nodes if node.op_type in others))
        if seed % 3 == 0 and len(node.input) == 2:
            node.input[:] = node.input[::-1]
        else:
            node.op_type = others[node.op_type]
        outcomes.add(len(layers(raised(graph))))
    assert outcomes == {0, 1}


def projected_lstm(transposed, gate="Sigmoid"):
    """A loop whose gates add their step of an input projection."""
    layout = "Transpose <perm = [1, 0, 2]>" if transposed else "Identity"
    return Written(
        "float[A, B, 5] x, float[N, 4] h0, int64 steps",
        "h, c",
        f"""xw = MatMul(x, w) biased = Add(b, xw) all = {layout} (biased)
            h, c = Loop (steps, "", h0, h0) <body = e (int64 t, bool on, p, q) => (go, h1, c1) {{
              go = Identity(on) step = Gather(all, t) hr = MatMul(p, r) sum = Add(step, hr)
              i0, f0, g0, o0 = Split <axis = 1, num_outputs = 4> (sum)
              i = Sigmoid(i0) f = Sigmoid(f0) g = Tanh(g0) o = {gate}(o0)
              kept = Mul(f, q) new = Mul(i, g) c1 = Add(kept, new)
              s = Tanh(c1) h1 = Mul(o, s) }}>""",
        w=normal(5, 16),
        r=normal(4, 16),
        b=normal(16),
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_a_cell_takes_over_its_share_of_an_input_projection(transposed):
    model = projected_lstm(transposed)
    module = transformed(model.module(), RaiseCellsPass(projections=True))
    assert len(layers(module)) == 1
    assert "scalar.matmul" not in op_names(module)
    inputs = normal(3, 3, 5), normal(3, 4), np.array(3)
    assert_same(narrowcast.reference(module)(*inputs), model.expected(*inputs), 2e-6)
    assert not layers(transformed(model.module(), RaiseCellsPass()))


def test_a_projection_stays_whole_if_no_cell_takes_it():
    model = projected_lstm(True, gate="Relu")
    module = transformed(model.module(), RaiseCellsPass(projections=True))
    assert module.is_structurally_equivalent(model.module())
