"""Builds an LSTM, compiles it to int8, and prints its speed and its error beside float32."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import narrowcast
from narrowcast.analysis.bench import measure, table

STEPS, INPUTS, HIDDEN = 100, 256, 256


def lstm_model(rng: np.random.Generator) -> onnx.ModelProto:
    """One layer with random weights, for any number of steps and any batch."""
    shapes = {"W": (1, 4 * HIDDEN, INPUTS), "R": (1, 4 * HIDDEN, HIDDEN), "B": (1, 8 * HIDDEN)}
    weights = [
        numpy_helper.from_array(np.float32(rng.uniform(-1, 1, shape) / HIDDEN**0.5), name)
        for name, shape in shapes.items()
    ]
    node = helper.make_node("LSTM", ["x", *shapes], ["y"], name="lstm", hidden_size=HIDDEN)
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["T", "N", INPUTS])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["T", 1, "N", HIDDEN])
    return helper.make_model(helper.make_graph([node], "demo", [x], [y], weights))


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lstm.onnx")
        onnx.save(lstm_model(rng), path)
        module = narrowcast.load(path)

    x = rng.standard_normal((STEPS, 1, INPUTS), np.float32)
    program = narrowcast.compile(module, precision="int8")
    (y,) = program(x=x)
    print(f"An LSTM in int8: x {x.shape} -> y {y.shape}\n")
    print(table(measure(module, {"x": x}, "int8")))


if __name__ == "__main__":
    main()
