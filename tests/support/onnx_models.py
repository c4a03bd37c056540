"""Small ONNX models for tests, and what ONNX Runtime makes of them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

LSTM_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
LSTM_OUTPUTS = ("Y", "Y_h", "Y_c")
PUBLIC_MODELS = Path(__file__).parents[3] / "shared" / "models"


@dataclass
class Graph:
    """`inputs` are sample arrays; each is declared with its own shape unless `shapes` has one."""

    nodes: list
    inputs: dict
    outputs: list
    constants: dict = field(default_factory=dict)
    shapes: dict = field(default_factory=dict)
    opset: int = 16

    def model(self):
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                self.shapes.get(name, array.shape),
            )
            for name, array in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        constants = [numpy_helper.from_array(np.asarray(v), k) for k, v in self.constants.items()]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def save(self, folder):
        return save(self.model(), folder)

    def expected(self, **inputs):
        """ONNX Runtime's results for the sample inputs, or for those given instead."""
        return onnxruntime_results(self.model().SerializeToString(), self.inputs | inputs)


def save(model, folder):
    path = Path(folder, "model.onnx")
    path.write_bytes(model.SerializeToString())
    return path


def onnxruntime_results(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def public_model(name):
    path = PUBLIC_MODELS / f"{name}.onnx"
    if not path.exists():
        pytest.skip(f"the public model {path} is absent")
    return path


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def lstm_weights(inputs, hidden, directions=1, seed=0, gates=4):
    rng = np.random.default_rng(seed)
    rows = gates * hidden
    shapes = {"W": (rows, inputs), "R": (rows, hidden), "B": (2 * rows,)}
    return {
        name: (rng.uniform(-1, 1, (directions, *shape)) / hidden**0.5).astype(np.float32)
        for name, shape in shapes.items()
    }


def lstm_graph(inputs, constants, outputs=LSTM_OUTPUTS, dynamic=True, opset=16, **attributes):
    """One LSTM node on arrays that go by ONNX's names; `dynamic` frees the steps and the batch."""
    arrays = inputs | constants
    attributes = {"hidden_size": arrays["R"].shape[-1]} | attributes
    node = helper.make_node(
        "LSTM",
        [name if name in arrays else "" for name in LSTM_INPUTS],
        [name if name in outputs else "" for name in LSTM_OUTPUTS],
        name="lstm",
        **attributes,
    )
    data, state = ("NT.", "N..") if attributes.get("layout") else ("TN.", ".N.")
    axes = {"X": data, "initial_h": state, "initial_c": state, "sequence_lens": "N"}
    shapes = {
        name: [size if axis == "." else axis for axis, size in zip(axes[name], array.shape)]
        for name, array in inputs.items()
        if dynamic and name in axes
    }
    return Graph([node], inputs, list(outputs), constants, shapes, opset)


def recurrent_graph(op, inputs, constants, **options):
    """As `lstm_graph`, for the op LSTM, GRU or RNN."""
    if op == "LSTM":
        return lstm_graph(inputs, constants, **options)
    graph = lstm_graph(inputs, constants, LSTM_OUTPUTS[:2], **options)
    [node] = graph.nodes
    node.op_type, node.name = op, op.lower()
    del node.input[6:], node.output[2:]
    return graph


def recurrent_weights(op, inputs, hidden, directions=1, seed=0):
    return lstm_weights(inputs, hidden, directions, seed, {"LSTM": 4, "GRU": 3, "RNN": 1}[op])


def stacked_graph(x, layers):
    """Bidirectional layers, joined as exporters join them."""
    nodes, constants, data = [], {"shape": np.array([0, 0, -1])}, "X"
    for index, weights in enumerate(layers):
        if index:
            nodes.append(helper.make_node("Transpose", [data], [f"T{index}"], perm=[0, 2, 1, 3]))
            nodes.append(helper.make_node("Reshape", [f"T{index}", "shape"], [f"X{index}"]))
            data = f"X{index}"
        named = {f"{name}{index}": array for name, array in weights.items()}
        form = {"hidden_size": weights["R"].shape[-1], "direction": "bidirectional"}
        nodes.append(helper.make_node("LSTM", [data, *named], [f"Y{index}"], **form))
        constants, data = constants | named, f"Y{index}"
    return Graph(nodes, {"X": x}, [data], constants, {"X": ["T", "N", x.shape[-1]]})
