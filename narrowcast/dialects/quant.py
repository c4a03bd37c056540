"""Quantization to eight bits, and recurrent layers that compute in int8.

T is the number of steps, N the batch, I the input size, H the hidden size and D the number of
directions.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite
from typing import TypeAlias

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    Float32Type,
    FloatAttr,
    IntegerType,
    Signedness,
    TensorType,
    f32,
    i8,
)
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
)
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects import rnn
from narrowcast.dialects.inference import ANY_TENSOR, Implied, Known
from narrowcast.dialects.recurrent import (
    BATCH,
    GATE_ROWS,
    HIDDEN,
    INPUT,
    STEPS,
    LayerBase,
    LayerForm,
    Stack,
    StackBase,
)
from narrowcast.dialects.shapes import (
    UNINFERRED,
    Axis,
    Expected,
    ShapedOp,
    Size,
    expect,
    shape_of,
)
from narrowcast.dialects.syntax import CallSyntax

u8 = IntegerType(8, Signedness.UNSIGNED)

# A sum of this many products of a u8 and an i8 always fits in i32.
MAX_SUM_LENGTH = 1 << 16
# Below this, dividing by a range could overflow f32.
TINY = 1e-30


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


def _first_shape(*values: SSAValue) -> tuple[int, ...] | None:
    return next((shape for each in values if (shape := Known.of(each).shape) is not None), None)


def _free_axes(shape: Sequence[int] | None, rows: Sequence[int] | None) -> list[Axis] | None:
    """Axes for a shape, or failing that for one whose rows are known."""
    if shape is None and rows is not None:
        shape = (*rows, DYNAMIC_INDEX)
    return None if shape is None else [Size(f"size {index}") for index in range(len(shape))]


def _is_per_row(scale: SSAValue, data_rank: int) -> bool:
    return shape_of(scale) != (1,) and len(shape_of(scale)) == data_rank - 1


def _expected_scale(
    scale: SSAValue, shift: SSAValue, data_axes: Sequence[Axis] | None
) -> list[Expected]:
    ranked = next((each for each in (scale, shift) if Known.of(each).shape is not None), None)
    axes: Sequence[Axis] | None = None
    if ranked is not None and data_axes is not None:
        axes = data_axes[:-1] if _is_per_row(ranked, len(data_axes)) else [1]
    return expect(("scale", scale, f32, axes), ("shift", shift, f32, axes))


def _one_group(scale: SSAValue, shift: SSAValue) -> Implied:
    """Where no type picks the granularity, the whole tensor has one scale."""
    is_open = _first_shape(scale, shift) is None
    return [(each, Known(shape=(1,))) for each in (scale, shift) if is_open]


@irdl_op_definition
class QuantizeAsymOp(ShapedOp, CallSyntax):
    """Map each group of f32 values onto 0 to 255, so that x is about `(q - shift) / scale`.

    If `scale` and `shift` are `tensor<1xf32>`, the whole input is one group. If they have the
    input's shape less its last axis, each row is a group. `tensor<1xf32>` always means one group,
    even beside an input [?, K], which may then have any number of rows. In f32, with no fused
    operations, and with min and max the group's own or else the calibrated properties:

        half = max * 0.5 - min * 0.5
        if half < 1e-30: widen min and max to include 0, and compute half again
        scale, shift = 127.5 / half, 255 - max * scale      or 1, 0 if half is still below 1e-30
        q = clamp(roundeven(x * scale + shift), 0, 255)

    An empty group has min = max = 0 unless calibrated. A group that holds a NaN or an infinity,
    calibrated or not, gets NaN for its scale and shift and 0 for every q.

    - (C1) `quantized` holds ui8, and the others f32.
    - (C2), (C3) `quantized` has the input's shape, and `scale` and `shift` the same one of the two
      shapes above; a dynamic size agrees with any.
    - (C4) `min` and `max` come together, are finite and are in order.
    """

    name = "quant.quantize_asym"

    input = operand_def(ANY_TENSOR)
    quantized = result_def(ANY_TENSOR)
    scale = result_def(ANY_TENSOR)
    shift = result_def(ANY_TENSOR)

    min = opt_prop_def(FloatAttr[Float32Type])
    max = opt_prop_def(FloatAttr[Float32Type])

    def __init__(
        self, input: SSAValue, *, per_row: bool, calibrated: tuple[float, float] | None = None
    ) -> None:
        shape = shape_of(input)
        scale = TensorType(f32, shape[:-1] if per_row else (1,))
        limits = [FloatAttr(limit, f32) for limit in calibrated or ()]
        super().__init__(
            operands=[input],
            result_types=[TensorType(u8, shape), scale, scale],
            properties=dict(zip(("min", "max"), limits)),
        )

    @property
    def per_row(self) -> bool:
        return _is_per_row(self.scale, len(shape_of(self.input)))

    @property
    def calibrated(self) -> tuple[float, float] | None:
        if self.min is None or self.max is None:
            return None
        return self.min.value.data, self.max.value.data

    @property
    def _axes(self) -> list[Axis] | None:
        rows = _first_shape(self.scale, self.shift)
        may_be_one_group = rows in ((1,), (DYNAMIC_INDEX,))
        shape = _first_shape(self.input, self.quantized)
        return _free_axes(shape, None if may_be_one_group else rows)

    def default_types(self) -> Implied:
        return _one_group(self.scale, self.shift)

    def expected_operands(self) -> list[Expected]:
        return expect(("input", self.input, f32, self._axes))

    def expected_results(self) -> list[Expected]:
        axes = self._axes
        quantized = expect(("quantized", self.quantized, u8, axes))
        return quantized + _expected_scale(self.scale, self.shift, axes)

    def verify_(self) -> None:
        self.verify_types()
        if (self.min is None) != (self.max is None):
            raise VerifyException("(C4) a calibrated range needs both min and max")
        low, high = self.calibrated or (0.0, 0.0)
        if not (isfinite(low) and isfinite(high) and low <= high):
            raise VerifyException(f"(C4) the range [{low}, {high}] must be finite and in order")


@irdl_op_definition
class QuantizeWeightsOp(ShapedOp, CallSyntax):
    """Round each row of f32 weights [..., K] to i8, so that w is about `q * step`.

        step = max|row| / 127
        q = clamp(roundeven(w / step), -127, 127)

    A row that holds a NaN or an infinity has the step NaN. Where the step is 0 or NaN, q is 0.

    - (C1) `quantized` holds i8, and the others f32.
    - (C2), (C3) `quantized` has the weights' shape, and `steps` that shape less its last axis; a
      dynamic size agrees with any.
    - (C4) The weights have at least one axis.
    """

    name = "quant.quantize_weights"

    weights = operand_def(ANY_TENSOR)
    quantized = result_def(ANY_TENSOR)
    steps = result_def(ANY_TENSOR)

    def __init__(self, weights: SSAValue) -> None:
        super().__init__(operands=[weights], result_types=[UNINFERRED] * 2)
        self.infer_result_types()

    @property
    def _axes(self) -> list[Axis] | None:
        return _free_axes(_first_shape(self.weights, self.quantized), _first_shape(self.steps))

    def expected_operands(self) -> list[Expected]:
        return expect(("weights", self.weights, f32, self._axes))

    def expected_results(self) -> list[Expected]:
        axes = self._axes
        return expect(
            ("quantized", self.quantized, i8, axes), ("steps", self.steps, f32, axes and axes[:-1])
        )

    def verify_(self) -> None:
        if Known.of(self.weights).shape == ():
            raise VerifyException("(C4) the weights have rank 0, so they have no rows")
        self.verify_types()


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

    def __init__(
        self,
        data: SSAValue,
        parameters: SSAValue,
        initial_h: SSAValue,
        initial_c: SSAValue,
        scale: SSAValue,
        shift: SSAValue,
        stack: Stack,
        result_types: Sequence[Attribute] | None = None,
    ) -> None:
        """Without `result_types` there are three results, with inferred types."""
        output, *states = result_types or [UNINFERRED] * 3
        super().__init__(
            operands=[data, parameters, initial_h, initial_c, scale, shift],
            result_types=[output, states],
            properties=stack.properties(),
        )
        if result_types is None:
            self.infer_result_types()

    @property
    def element_type(self) -> Attribute:
        return f32

    def default_types(self) -> Implied:
        return _one_group(self.scale, self.shift)

    def expected_operands(self) -> list[Expected]:
        axes = (STEPS, BATCH, INPUT)
        return [
            Expected("data", self.data, u8, axes),
            self._expected_parameters(self.parameters),
            *self._expected_states("initial", [self.initial_h, self.initial_c]),
            *_expected_scale(self.scale, self.shift, axes),
        ]

    def verify_(self) -> None:
        self.verify_stack()
        _verify_sums(self, "C7")


@irdl_op_definition
class LayerOp(LayerBase):
    """`rnn.layer` in int8, without peepholes, projection, clip, coupling or other activations.

    `data` stands for `(data - shift) / scale`; `scale` and `shift` are both [1], or both have the
    data's shape less its last axis. Each row of the i8 weights stands for itself times its entry in
    `input_steps` or `recurrent_steps` [D, 4H]. Before each step, each sample's h is quantized:

        m = max|h|
        hq = roundeven(h * (127 / max(m, 1e-30))) as i8, with the step m / 127

    If h holds a NaN or an infinity, that step is NaN. With exact i32 sums over each row of W and R:

        gates = (sum(data * W) - shift * sum(W)) * input_steps / scale + bias
              + sum(hq * R) * recurrent_steps * m / 127

    The rest is `rnn.layer` in f32. The h in the results is not quantized.

    - (C1) `data` holds ui8, the weights i8, `lengths` i32, and the others f32.
    - (C2), (C3) Ranks and sizes are as above and in `rnn.layer`; a dynamic size agrees with any.
    - (C4) The properties are as in `rnn.layer`.
    - (C5) I and H are at least 1, and the type of some operand gives each.
    - (C6) I and H are at most 65,536, so that sums are exact in i32.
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
        result_types: Sequence[Attribute] | None = None,
    ) -> None:
        """`data` is (values, scale, shift), and each of the weights is (values, steps)."""
        optional = [bias, lengths, initial_h, initial_c]
        super().__init__(
            operands=[*data, *input_weights, *recurrent_weights, *optional],
            result_types=result_types or [UNINFERRED] * 3,
            properties=form.properties(),
        )
        if result_types is None:
            form.verify()
            self.infer_result_types()

    @property
    def element_type(self) -> Attribute:
        return f32

    @property
    def per_row(self) -> bool:
        """Whether each step of each sample has its own scale and shift."""
        return _is_per_row(self.scale, len(self.form.data_layout))

    def default_types(self) -> Implied:
        return _one_group(self.scale, self.shift)

    def expected_operands(self) -> list[Expected]:
        axes, rows = self.axes(self.form.data_layout), [self.form.directions, GATE_ROWS]
        weights = expect(
            ("input_weights", self.input_weights, i8, [*rows, INPUT]),
            ("input_steps", self.input_steps, f32, rows),
            ("recurrent_weights", self.recurrent_weights, i8, [*rows, HIDDEN]),
            ("recurrent_steps", self.recurrent_steps, f32, rows),
        )
        return [
            *expect(("data", self.data, u8, axes)),
            *_expected_scale(self.scale, self.shift, axes),
            *weights,
            *self._expected_options(self.bias, self.lengths, self.initial_h, self.initial_c),
        ]

    def verify_(self) -> None:
        self.form.verify()
        self.verify_types()
        self.verify_static(INPUT, HIDDEN)
        _verify_sums(self, "C6")


AnyLayer: TypeAlias = rnn.LayerOp | LayerOp
AnyStack: TypeAlias = rnn.LstmOp | LstmOp

Quant = Dialect("quant", [QuantizeAsymOp, QuantizeWeightsOp, LstmOp, LayerOp])
