"""Recurrent layers in floating point.

T is the number of steps, N the batch, I the input size, H the hidden size, D the number of
directions, and P the projection size, or H where there is no projection.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import (
    I64,
    IntegerAttr,
    UnitAttr,
    bf16,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
)
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects.activations import Activation
from narrowcast.dialects.inference import ANY_TENSOR, UNKNOWN
from narrowcast.dialects.recurrent import (
    BATCH,
    HIDDEN,
    INPUT,
    PROJECTED,
    STEPS,
    LayerBase,
    LayerForm,
    Stack,
    StackBase,
)
from narrowcast.dialects.shapes import Axis, Expected, Size, expect, type_of


def _verify_float(data: SSAValue) -> None:
    if type_of(data).element_type not in (f16, bf16, f32, f64, UNKNOWN):
        raise VerifyException(f"(C1) data is {data.type}, but must hold f16, bf16, f32 or f64")


@irdl_op_definition
class LstmOp(StackBase):
    """A stack of L LSTM layers with flat parameters: the float twin of `quant.lstm`.

    `data` is [T, N, I], `initial_h` [L*D, N, P] and `initial_c` [L*D, N, H], with the row
    `layer * D + direction`. The results are the output [T, N, D*P], forward half first, and
    optionally the final h and c. `parameters` holds, for each layer and in it each direction,
    Wx [4H, In], Wh [4H, P] and, with a projection, Wp [P, H]; then, in the same order, the two
    biases [4H]. In is I for the first layer and D*P after it. The gate order is i, f, g, o.

    - (C1) All tensors hold the same one of f16, bf16, f32 and f64.
    - (C2), (C3) Ranks and sizes are as above; a dynamic size agrees with any.
    - (C4) `state_size` and `projection_size` are from 1 to 2^20, and `num_layers` from 1 to 1024.
    - (C5) I is at least 1, and the type of `data` or of `parameters` gives it.
    - (C6) There are one or three results.
    """

    name = "rnn.lstm"

    data = operand_def(ANY_TENSOR)
    parameters = operand_def(ANY_TENSOR)
    initial_h = operand_def(ANY_TENSOR)
    initial_c = operand_def(ANY_TENSOR)

    projection_size = opt_prop_def(IntegerAttr[I64])

    @property
    def stack(self) -> Stack:
        size = self.projection_size
        return replace(super().stack, projection_size=None if size is None else size.value.data)

    @property
    def element_type(self) -> Attribute:
        return type_of(self.data).element_type

    def expected_operands(self) -> list[Expected]:
        return [
            Expected("data", self.data, self.element_type, (STEPS, BATCH, INPUT)),
            self._expected_parameters(self.parameters),
            *self._expected_states("initial", [self.initial_h, self.initial_c]),
        ]

    def verify_(self) -> None:
        _verify_float(self.data)
        self.verify_stack()


@irdl_op_definition
class LayerOp(LayerBase):
    """One LSTM, GRU or plain recurrent layer, in one or two directions.

    The `cell` has G gates: "lstm" has i, f, g and o, "gru" has z, r and g, and "rnn" has g. `data`
    is [T, N, I], `input_weights` W [D, G*H, I] and `recurrent_weights` R [D, G*H, P], with H rows
    for each gate, in `gate_order`.

    These are optional: `bias` [D, 2*G*H] (Bw, then Br), `lengths` [N] of i32 and `initial_h`
    [D, N, P] (zeros if absent). An LSTM may also have `initial_c` [D, N, H] (likewise), `peepholes`
    [D, 3H] (for i, o and f, whatever `gate_order` is) and `projection` Wp [D, P, H]. The results
    are the output [T, D, N, P], the final h and, of an LSTM, the final c. The layouts permute the
    axes of data, output and states.

    Each gate starts as its part of x W^T + Bw + h R^T + Br. F, A and K are the activations of a
    direction, by default sigmoid, tanh and tanh; a GRU has F and A, and a plain cell has A.

        lstm:  i = F(clip(i + Pi * c))
               f = 1 - i if coupled else F(clip(f + Pf * c))
               c = f * c + i * A(clip(g))
               h = F(clip(o + Po * c)) * K(c), and then h = h Wp^T if there is a projection
        gru:   z, r = F(clip(z)), F(clip(r))
               g = x Wg^T + Bwg + r * (h Rg^T + Brg)     with `linear_before_reset`
               g = x Wg^T + Bwg + (r * h) Rg^T + Brg     without
               h = z * h + (1 - z) * A(clip(g))
        rnn:   h = A(clip(g))

    - `clip` bounds those arguments to [-clip, clip] and keeps NaN. It bounds neither c nor K's
      argument.
    - A sample of length L has the steps 0 to L-1, so the reverse direction starts at L-1. Its data
      after that has no effect and its output there is 0. Its final states are those after its own
      last step; with a length of 0 they are zeros, not the initial ones. A length outside [0, T]
      is an error at run time.
    - Without `lengths`, and with T = 0, the final states are the initial ones.
    - `activations` lists those of each direction in turn. `alpha` and `beta` have one number for
      each name, even one that takes none; if absent, each function has its own default.
    - f16 and bf16 are computed in f32, states included, and only the results are rounded.

    Constraints:

    - (C1) All tensors but `lengths` hold the same one of f16, bf16, f32 and f64. Beside f32, each
      of W, R and Wp may hold f16 or bf16.
    - (C2), (C3) Ranks and sizes are as above; a dynamic size agrees with any.
    - (C4) `cell` is "lstm", "gru" or "rnn", and the op has only that cell's operands, options and
      results; `direction` is "forward", "reverse" or "bidirectional"; `data_layout` is "tni" or
      "nti"; `state_layout` is "dnh" or "ndh"; `gate_order` is a permutation of the cell's gates
      and `output_layout` one of "tdnh".
    - (C5) I, H and P are at least 1, and the type of some operand gives each.
    - (C6) `activations` has a known name for each function of each direction, and `alpha` and
      `beta` a finite number for each.
    - (C7) `clip` is positive.
    """

    name = "rnn.layer"

    data = operand_def(ANY_TENSOR)
    input_weights = operand_def(ANY_TENSOR)
    recurrent_weights = operand_def(ANY_TENSOR)
    bias = opt_operand_def(ANY_TENSOR)
    lengths = opt_operand_def(ANY_TENSOR)
    initial_h = opt_operand_def(ANY_TENSOR)
    initial_c = opt_operand_def(ANY_TENSOR)
    peepholes = opt_operand_def(ANY_TENSOR)
    projection = opt_operand_def(ANY_TENSOR)

    coupled = opt_prop_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        data: SSAValue,
        input_weights: SSAValue,
        recurrent_weights: SSAValue,
        form: LayerForm,
        *,
        bias: SSAValue | None = None,
        lengths: SSAValue | None = None,
        initial_h: SSAValue | None = None,
        initial_c: SSAValue | None = None,
        peepholes: SSAValue | None = None,
        projection: SSAValue | None = None,
        activations: Sequence[Activation] = (),
        clip: float | None = None,
        coupled: bool = False,
        result_types: Sequence[Attribute] | None = None,
    ) -> None:
        """`activations` is empty or covers all directions. Absent result types are inferred."""
        properties: dict[str, Attribute | None] = {
            **form.properties(),
            **self.activation_properties(activations, clip),
            "coupled": UnitAttr() if coupled else None,
        }
        optional = [bias, lengths, initial_h, initial_c, peepholes, projection]
        super().__init__(
            operands=[data, input_weights, recurrent_weights, *optional],
            result_types=self._grouped(form, result_types),
            properties=properties,
        )
        if result_types is None:
            self.infer_result_types()

    @property
    def element_type(self) -> Attribute:
        return type_of(self.data).element_type

    @property
    def output_axis(self) -> Size:
        return HIDDEN if self.projection is None else PROJECTED

    @property
    def is_coupled(self) -> bool:
        return self.coupled is not None

    def expected_operands(self) -> list[Expected]:
        element, directions, units = self.element_type, self.form.directions, self.output_axis

        def weights(
            name: str, value: SSAValue | None, *axes: Size
        ) -> tuple[str, SSAValue | None, Attribute, list[Axis]]:
            own = element if value is None else type_of(value).element_type
            is_narrow = element == f32 and own in (f16, bf16)
            return name, value, own if is_narrow else element, [directions, *axes]

        required = expect(
            ("data", self.data, element, self.axes(self.form.data_layout)),
            weights("input_weights", self.input_weights, self.form.gate_rows, INPUT),
            weights("recurrent_weights", self.recurrent_weights, self.form.gate_rows, units),
        )
        shared = self._expected_options(self.bias, self.lengths, self.initial_h, self.initial_c)
        own = expect(
            ("peepholes", self.peepholes, element, [directions, Size(HIDDEN.name, 3)]),
            weights("projection", self.projection, PROJECTED, HIDDEN),
        )
        return required + shared + own

    def verify_(self) -> None:
        self.verify_cell(
            initial_c=self.initial_c,
            peepholes=self.peepholes,
            projection=self.projection,
            coupled=self.coupled,
        )
        _verify_float(self.data)
        self.verify_types()
        self.verify_static(INPUT, HIDDEN, self.output_axis)
        self.verify_activations(self.activation_count, constraint=6)


Rnn = Dialect("rnn", [LstmOp, LayerOp])
