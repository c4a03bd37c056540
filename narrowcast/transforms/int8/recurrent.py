"""Recurrent layers: what keeps them from int8, and their int8 form."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from narrowcast.dialects import quant, rnn
from narrowcast.dialects.arrays import constant_array
from narrowcast.dialects.shapes import type_of
from narrowcast.transforms.editing import Replacement
from narrowcast.transforms.expand_layers import expand_stack
from narrowcast.transforms.int8.quantizer import Layout, Quantizer
from narrowcast.transforms.int8.statistics import Observed

_FROM_0_TO_1 = ("sigmoid", "hard_sigmoid")


def obstacles(op: rnn.LstmOp | rnn.LayerOp) -> Iterator[str]:
    """What the op has that its int8 twin lacks."""
    if op.element_type != f32:
        yield f"{op.element_type} data (only f32)"
    elif isinstance(op, rnn.LayerOp):
        held = {type_of(each).element_type for each in (op.input_weights, op.recurrent_weights)}
        yield from sorted(f"{element} weights (only f32)" for element in held - {f32})
    if (length := quant.longest_sum(op)) > quant.MAX_SUM_LENGTH:
        yield f"rows of {length} weights (at most {quant.MAX_SUM_LENGTH})"
    if (op.projection_size if isinstance(op, rnn.LstmOp) else op.projection) is not None:
        yield "a projection"
    if isinstance(op, rnn.LstmOp):
        return
    if op.peepholes is not None:
        peepholes = constant_array(op.peepholes)
        if peepholes is None or peepholes.any():
            yield "peepholes"
    if op.is_coupled:
        yield "coupled input and forget gates"
    # In either case a rounding error could grow without bound.
    activations = [op.activations_of(index) for index in range(op.form.directions)]
    if op.form.gates > 1 and any(own[0].name not in _FROM_0_TO_1 for own in activations):
        yield f"gates other than {' and '.join(_FROM_0_TO_1)}"
    if any(each.name == "thresholded_relu" for own in activations for each in own):
        yield "thresholded_relu, which jumps"


def convert(
    op: rnn.LstmOp | rnn.LayerOp, quantizer: Quantizer, observed: Sequence[Observed]
) -> list[Operation]:
    if isinstance(op, rnn.LayerOp):
        return [_convert_layer(op, quantizer, observed[0] if observed else Observed())]
    if not observed:
        return [_convert_stack(op)]
    # A `quant.lstm` rounds its own parameters, always to nearest.
    levels = [each for each in expand_stack(op) if isinstance(each, rnn.LayerOp)]
    return [_convert_layer(level, quantizer, seen) for level, seen in zip(levels, observed)]


def _convert_stack(op: rnn.LstmOp) -> Operation:
    edit = Replacement(op)
    data, scale, shift = edit.quantized_rows(op.data)
    operands = [data, op.parameters, op.initial_h, op.initial_c, scale, shift]
    new = quant.LstmOp(operands, op.stack, op.result_types)
    edit.finish(edit.insert_successor(new).results)
    return new


def _convert_layer(op: rnn.LayerOp, quantizer: Quantizer, observed: Observed) -> Operation:
    edit = Replacement(op)
    input_weights, recurrent_weights = (
        quantizer.weights(edit, getattr(op, name), Layout.ROWS, observed.moments.get(name, {}))
        for name in ("input_weights", "recurrent_weights")
    )
    new = quant.LayerOp(
        quantizer.data(edit, op.data, observed),
        input_weights,
        recurrent_weights,
        op.form,
        bias=op.bias,
        lengths=op.lengths,
        initial_h=op.initial_h,
        initial_c=op.initial_c,
        activations=() if op.has_usual_activations else op.stated_activations,
        clip=op.clip_limit,
        result_types=op.result_types,
    )
    edit.finish(edit.insert_successor(new).results)
    return new
