"""Builds small modules of `rnn` and `quant` ops for tests."""

import numpy as np
from support.passes import transformed
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Block, Region

from narrowcast.dialects import quant, rnn
from narrowcast.dialects.arrays import constant_op, element_type_of
from narrowcast.frontends.mlir import verify
from narrowcast.transforms.expand_layers import ExpandLayersPass
from narrowcast.transforms.quant_convert import QuantConvertPass


def build(make_ops, arrays, *, constants=(), dynamic=None):
    """A module whose @main returns the results of the last of `make_ops(**values)`, and its inputs.

    Each array is an argument, unless `constants` names it. `dynamic` gives arguments' dynamic axes.
    """
    block, values, inputs = Block(), {}, []
    for name, array in arrays.items():
        if name in constants:
            block.add_op(constant_op(array))
            values[name] = block.last_op.result
        else:
            axes = (dynamic or {}).get(name, ())
            shape = [DYNAMIC_INDEX if axis in axes else n for axis, n in enumerate(array.shape)]
            type = TensorType(element_type_of(array.dtype), shape)
            values[name] = block.insert_arg(type, len(inputs))
            inputs.append(array)
    block.add_ops(make_ops(**values))
    results = block.last_op.results
    block.add_op(func.ReturnOp(*results))
    module = ModuleOp([func.FuncOp("main", (block.arg_types, results.types), Region(block))])
    verify(module)
    return module, inputs


def converted(module):
    """A copy after `quant-convert`, however small its layers are."""
    return transformed(module, QuantConvertPass())


def expanded(module):
    return transformed(module, ExpandLayersPass())


def op_names(module):
    return {op.name for op in module.walk()}


def float_stack(stack, results=3):
    def make_ops(data, parameters, h, c):
        inferred = rnn.LstmOp([data, parameters, h, c], stack)
        types = inferred.result_types[:results]
        inferred.erase()
        return [rnn.LstmOp([data, parameters, h, c], stack, types)]

    return make_ops


def int8_stack(stack, results=3):
    """With one scale for all of the data, as MXNet has it."""

    def make_ops(data, parameters, h, c):
        (twin,) = float_stack(stack, results)(data, parameters, h, c)
        twin.erase()
        quantize = quant.QuantizeAsymOp(data, per_row=False)
        q, scale, shift = quantize.results
        operands = [q, parameters, h, c, scale, shift]
        return [quantize, quant.LstmOp(operands, stack, twin.result_types)]

    return make_ops


def float_layer(form, **options):
    def make_ops(data, input_weights, recurrent_weights, **optional):
        return [rnn.LayerOp(data, input_weights, recurrent_weights, form, **optional, **options)]

    return make_ops


def uniform(rng, hidden, *shape):
    return (rng.uniform(-1, 1, shape) / np.sqrt(hidden)).astype(np.float32)


def stack_arrays(rng, stack, steps, batch, inputs):
    count = stack.parameter_count
    rows = stack.num_layers * stack.directions
    return {
        "data": rng.standard_normal((steps, batch, inputs), np.float32),
        "parameters": uniform(rng, stack.state_size, count.factor * inputs + count.offset),
        "h": uniform(rng, 1, rows, batch, stack.output_size),
        "c": uniform(rng, 1, rows, batch, stack.state_size),
    }


def layer_arrays(rng, directions, steps, batch, inputs, hidden):
    """Operands of `rnn.layer` in its default layouts."""
    return {
        "data": rng.standard_normal((steps, batch, inputs), np.float32),
        "input_weights": uniform(rng, hidden, directions, 4 * hidden, inputs),
        "recurrent_weights": uniform(rng, hidden, directions, 4 * hidden, hidden),
        "bias": uniform(rng, hidden, directions, 8 * hidden),
        "initial_h": uniform(rng, 1, directions, batch, hidden),
        "initial_c": uniform(rng, 1, directions, batch, hidden),
    }
