"""Recurrent layers that compute in int8.

T is the number of steps, N the batch, I the input size, H the hidden size and D the number of
directions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import (
    f32,
    i8,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects import rnn
from narrowcast.dialects.activations import Activation
from narrowcast.dialects.inference import ANY_TENSOR, Implied
from narrowcast.dialects.quant.quantize import expected_scale, is_per_row, one_group, u8
from narrowcast.dialects.recurrent import (
    BATCH,
    HIDDEN,
    INPUT,
    STEPS,
    LayerBase,
    LayerForm,
    StackBase,
)
from narrowcast.dialects.shapes import (
    Expected,
    expect,
)

# A sum of this many products of a u8 and an i8 always fits in i32.
MAX_SUM_LENGTH = 1 << 16


def longest_sum(op: LayerBase | StackBase) -> int:
    """The most products that any gate of the op adds up from one matrix."""
    sizes = op.static_sizes()
    if isinstance(op, LayerBase):
        state = sizes.get(op.output_axis.name, 0)
    else:
        state = op.stack.output_size * (op.stack.directions if op.stack.num_layers > 1 else 1)
    return max(sizes.get(INPUT.name, 0), state)


def _verify_sums(op: LayerBase | StackBase, constraint: str) -> None:
    if (length := longest_sum(op)) > MAX_SUM_LENGTH:
        raise VerifyException(
            f"({constraint}) a row of {length} weights could overflow its i32 sum; the limit is "
            f"{MAX_SUM_LENGTH}, so keep this layer in float"
        )


@irdl_op_definition
class LstmOp(StackBase):
    """`rnn.lstm` in int8, with no projection, on data from `quant.quantize_asym`.

    `data` is [T, N, I], and `scale` and `shift` are both [1] or both [T, N]. The parameters, the
    states and the results are f32 and laid out as in `rnn.lstm`. Each layer is a `quant.layer` on
    weights rounded as by `quant.quantize_weights`. The input of each layer after the first is
    quantized for each step and sample.

    - (C1) `data` holds ui8, and the others f32.
    - (C2), (C3) Ranks and sizes are as above; a dynamic size agrees with any.
    - (C4) `state_size` is from 1 to 2^20, and `num_layers` from 1 to 1024.
    - (C5) I is at least 1, and the type of `data` or of `parameters` gives it.
    - (C6) There are one or three results.
    - (C7) No row of weights is longer than 65,536, so that sums are exact in i32.
    """

    name = "quant.lstm"

    data = operand_def(ANY_TENSOR)
    parameters = operand_def(ANY_TENSOR)
    initial_h = operand_def(ANY_TENSOR)
    initial_c = operand_def(ANY_TENSOR)
    scale = operand_def(ANY_TENSOR)
    shift = operand_def(ANY_TENSOR)

    @property
    def element_type(self) -> Attribute:
        return f32

    def default_types(self) -> Implied:
        return one_group(self.scale, self.shift)

    def expected_operands(self) -> list[Expected]:
        axes = (STEPS, BATCH, INPUT)
        return [
            Expected("data", self.data, u8, axes),
            self._expected_parameters(self.parameters),
            *self._expected_states("initial", [self.initial_h, self.initial_c]),
            *expected_scale(self.scale, self.shift, axes),
        ]

    def verify_(self) -> None:
        self.verify_stack()
        _verify_sums(self, "C7")


@irdl_op_definition
class LayerOp(LayerBase):
    """`rnn.layer` in int8, without peepholes, projection or coupling.

    `data` stands for `(data - shift) / scale`; `scale` and `shift` are both [1], or both have the
    data's shape less its last axis. Each row of the i8 weights stands for itself times its entry in
    `input_steps` or `recurrent_steps` [D, G*H]. Before each step, each sample's h is quantized:

        m = max|h|
        hq = roundeven(h * (127 / max(m, 1e-30))) as i8, with the step m / 127

    If h holds a NaN or an infinity, that step is NaN. With exact i32 sums over each row of W and R:

        gates = (sum(data * W) - shift * sum(W)) * input_steps / scale + bias
              + sum(hq * R) * recurrent_steps * m / 127

    A GRU without `linear_before_reset` quantizes r * h in the same way. The rest is `rnn.layer` in
    f32. Neither the h in the results nor the one that a GRU carries over is quantized.

    - (C1) `data` holds ui8, the weights i8, `lengths` i32, and the others f32.
    - (C2), (C3) Ranks and sizes are as above and in `rnn.layer`; a dynamic size agrees with any.
    - (C4) The properties, and what each cell may have, are as in `rnn.layer`.
    - (C5) I and H are at least 1, and the type of some operand gives each.
    - (C6) I and H are at most 65,536, so that sums are exact in i32.
    - (C7), (C8) The activations and the clip are as in `rnn.layer`.
    """

    name = "quant.layer"

    data = operand_def(ANY_TENSOR)
    scale = operand_def(ANY_TENSOR)
    shift = operand_def(ANY_TENSOR)
    input_weights = operand_def(ANY_TENSOR)
    input_steps = operand_def(ANY_TENSOR)
    recurrent_weights = operand_def(ANY_TENSOR)
    recurrent_steps = operand_def(ANY_TENSOR)
    bias = opt_operand_def(ANY_TENSOR)
    lengths = opt_operand_def(ANY_TENSOR)
    initial_h = opt_operand_def(ANY_TENSOR)
    initial_c = opt_operand_def(ANY_TENSOR)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        data: Sequence[SSAValue],
        input_weights: Sequence[SSAValue],
        recurrent_weights: Sequence[SSAValue],
        form: LayerForm,
        *,
        bias: SSAValue | None = None,
        lengths: SSAValue | None = None,
        initial_h: SSAValue | None = None,
        initial_c: SSAValue | None = None,
        activations: Sequence[Activation] = (),
        clip: float | None = None,
        result_types: Sequence[Attribute] | None = None,
    ) -> None:
        """`data` is (values, scale, shift), and each of the weights is (values, steps)."""
        optional = [bias, lengths, initial_h, initial_c]
        super().__init__(
            operands=[*data, *input_weights, *recurrent_weights, *optional],
            result_types=self._grouped(form, result_types),
            properties=form.properties() | self.activation_properties(activations, clip),
        )
        if result_types is None:
            self.infer_result_types()

    @property
    def element_type(self) -> Attribute:
        return f32

    @property
    def per_row(self) -> bool:
        """Whether each step of each sample has its own scale and shift."""
        return is_per_row(self.scale, len(self.form.data_layout))

    def default_types(self) -> Implied:
        return one_group(self.scale, self.shift)

    def expected_operands(self) -> list[Expected]:
        axes, rows = self.axes(self.form.data_layout), [self.form.directions, self.form.gate_rows]
        weights = expect(
            ("input_weights", self.input_weights, i8, [*rows, INPUT]),
            ("input_steps", self.input_steps, f32, rows),
            ("recurrent_weights", self.recurrent_weights, i8, [*rows, HIDDEN]),
            ("recurrent_steps", self.recurrent_steps, f32, rows),
        )
        return [
            *expect(("data", self.data, u8, axes)),
            *expected_scale(self.scale, self.shift, axes),
            *weights,
            *self._expected_options(self.bias, self.lengths, self.initial_h, self.initial_c),
        ]

    def verify_(self) -> None:
        self.verify_cell(initial_c=self.initial_c)
        self.verify_types()
        self.verify_static(INPUT, HIDDEN)
        _verify_sums(self, "C6")
        self.verify_activations(self.activation_count, constraint=7)


AnyLayer: TypeAlias = rnn.LayerOp | LayerOp
AnyStack: TypeAlias = rnn.LstmOp | LstmOp
