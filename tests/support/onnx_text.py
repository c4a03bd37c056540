"""Models in ONNX's text syntax. Outputs need no types."""

from pathlib import Path

import numpy as np
import onnx.parser
from onnx import numpy_helper
from support.comparisons import assert_same
from support.onnx_models import onnxruntime_results

import narrowcast
from narrowcast.frontends.onnx.graph import import_model


class Written:
    """Lists of Python integers become i64 constants, and those of floats f32 ones."""

    def __init__(self, inputs, outputs, nodes, opset=18, **constants):
        header = f'<ir_version: 9, opset_import: ["": {opset}]>'
        self.model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {nodes} }}")
        for name, value in constants.items():
            array = np.asarray(value)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            self.model.graph.initializer.append(numpy_helper.from_array(array, name))

    def module(self):
        return import_model(self.model, Path())

    def ops(self):
        return [op.name for op in self.module().walk()]

    def result_types(self):
        return [str(type) for type in self.module().body.block.first_op.function_type.outputs]

    def expected(self, *inputs):
        fed = {value.name: np.asarray(x) for value, x in zip(self.model.graph.input, inputs)}
        return onnxruntime_results(self.model.SerializeToString(), fed)

    def check(self, *calls, compiled=True, tolerance=1e-5):
        """Each call is a list of inputs, for which we must give what ONNX Runtime does."""
        builders = [narrowcast.reference, narrowcast.compile][: 1 + compiled]
        programs = [build(self.module()) for build in builders]
        for inputs in calls:
            expected = self.expected(*inputs)
            for program in programs:
                assert_same(program(*map(np.asarray, inputs)), expected, tolerance)
