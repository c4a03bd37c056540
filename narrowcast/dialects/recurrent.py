"""What the float and the int8 recurrent ops share: one layer, and a stack of layers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import prod

from xdsl.dialects.builtin import I64, IntegerAttr, StringAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import opt_prop_def, opt_result_def, prop_def, result_def, var_result_def
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects.activated import ActivatedOp
from narrowcast.dialects.activations import Activation
from narrowcast.dialects.cells import CELLS, CellKind
from narrowcast.dialects.inference import ANY_TENSOR, is_settled
from narrowcast.dialects.shapes import UNINFERRED, Axis, Expected, Shape, ShapedOp, Size, expect
from narrowcast.dialects.syntax import CallSyntax

MAX_LAYERS = 1024
MAX_STATE_SIZE = 1 << 20

STEPS = Size("steps")
BATCH = Size("batch")
INPUT = Size("input size")
HIDDEN = Size("hidden size")
PROJECTED = Size("projection size")

# Whether each direction walks the steps backward.
_BACKWARD = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@dataclass(frozen=True)
class LayerForm:
    """How a layer walks its steps and lays out its tensors. Each field is a property of the op.

    A layout names the axes in order: t steps, n batch, i input, d direction, h hidden unit.
    """

    gate_order: str
    direction: str = "forward"
    data_layout: str = "tni"
    output_layout: str = "tdnh"
    state_layout: str = "dnh"
    cell: str = "lstm"
    linear_before_reset: bool = False

    @property
    def kind(self) -> CellKind:
        return CELLS[self.cell]

    @property
    def gates(self) -> int:
        return len(self.kind.gates)

    @property
    def gate_rows(self) -> Size:
        """The number of rows in each matrix of weights."""
        return Size(HIDDEN.name, self.gates)

    @property
    def backward(self) -> tuple[bool, ...]:
        """For each direction, whether it goes from the last step to the first."""
        return _BACKWARD[self.direction]

    @property
    def directions(self) -> int:
        return len(self.backward)

    @property
    def state_products(self) -> tuple[str, ...]:
        """The gates of each product with R that a step takes."""
        is_reset_first = self.cell == "gru" and not self.linear_before_reset
        return ("zr", "g") if is_reset_first else (self.kind.gates,)

    def gate_position(self, gate: str) -> int:
        """Which block of the weights' rows belongs to the gate with this letter."""
        return self.gate_order.index(gate)

    def gate_slice(self, gate: str, hidden: int) -> slice:
        start = self.gate_position(gate) * hidden
        return slice(start, start + hidden)

    def properties(self) -> dict[str, Attribute]:
        return {
            name: StringAttr(value) if isinstance(value, str) else UnitAttr()
            for name, value in asdict(self).items()
            if value is not False
        }

    def verify(self) -> None:
        choices: dict[str, Sequence[str]] = {
            "cell": tuple(CELLS),
            "direction": tuple(_BACKWARD),
            "data_layout": ("tni", "nti"),
            "state_layout": ("dnh", "ndh"),
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise VerifyException(
                    f"(C4) {name} is {value!r}, but must be {' or '.join(map(repr, allowed))}"
                )
        for name, letters in {"gate_order": self.kind.gates, "output_layout": "tdnh"}.items():
            if sorted(value := getattr(self, name)) != sorted(letters):
                raise VerifyException(
                    f"(C4) {name} is {value!r}, but must be a permutation of {letters!r}"
                )
        if self.linear_before_reset and self.cell != "gru":
            raise VerifyException(f"(C4) linear_before_reset is for a gru, not for an {self.cell}")


class RecurrentOp(ShapedOp, CallSyntax, ABC):
    """One layer or a stack of them."""

    @property
    def input_size(self) -> int:
        return self.static_sizes()[INPUT.name]

    def verify_static(self, *needed: Size) -> None:
        sizes = self.static_sizes()
        # Until the types are settled, inference may still find a size.
        is_final = all(map(is_settled, (*self.operand_types, *self.result_types)))
        for size in needed:
            if is_final and size.name not in sizes:
                raise VerifyException(f"(C5) the {size} must be static in the type of some operand")
            if sizes.get(size.name) == 0:
                raise VerifyException(f"(C5) the {size} must be at least 1")


class LayerBase(RecurrentOp, ActivatedOp, ABC):
    """The interface of `rnn.layer` and `quant.layer`.

    Both have the operands `data`, `input_weights` and `recurrent_weights`, and the optional `bias`,
    `lengths`, `initial_h` and `initial_c`. Use `AnyLayer` from `dialects.quant` to annotate either.
    """

    output = result_def(ANY_TENSOR)
    final_h = result_def(ANY_TENSOR)
    final_c = opt_result_def(ANY_TENSOR)

    cell = prop_def(StringAttr)
    gate_order = prop_def(StringAttr)
    direction = prop_def(StringAttr, default_value=StringAttr(LayerForm.direction))
    data_layout = prop_def(StringAttr, default_value=StringAttr(LayerForm.data_layout))
    output_layout = prop_def(StringAttr, default_value=StringAttr(LayerForm.output_layout))
    state_layout = prop_def(StringAttr, default_value=StringAttr(LayerForm.state_layout))
    linear_before_reset = opt_prop_def(UnitAttr)

    @property
    def form(self) -> LayerForm:
        layouts = self.data_layout.data, self.output_layout.data, self.state_layout.data
        is_linear = self.linear_before_reset is not None
        return LayerForm(
            self.gate_order.data, self.direction.data, *layouts, self.cell.data, is_linear
        )

    @property
    @abstractmethod
    def element_type(self) -> Attribute:
        """The float type of the bias, the states and the results."""

    @property
    def hidden_size(self) -> int:
        """The size of c and of each gate."""
        return self.static_sizes()[HIDDEN.name]

    @property
    def output_axis(self) -> Size:
        return HIDDEN

    @property
    def output_size(self) -> int:
        """The size of h: the projection size if there is one, or else the hidden size."""
        return self.static_sizes()[self.output_axis.name]

    def activations_of(self, direction: int) -> tuple[Activation, ...]:
        """The functions that the cell applies in the direction of an index."""
        usual = self.form.kind.activations
        return self.stated_activations[direction * len(usual) :][: len(usual)] or usual

    @property
    def has_usual_activations(self) -> bool:
        return self.stated_activations in ((), self.form.kind.activations * self.form.directions)

    @property
    def activation_count(self) -> int:
        return len(self.form.kind.activations) * self.form.directions

    @property
    def is_coupled(self) -> bool:
        return False

    def axes(self, layout: str, units: Size = HIDDEN) -> list[Axis]:
        """The sizes that a layout's letters stand for."""
        sizes = {"t": STEPS, "n": BATCH, "i": INPUT, "d": self.form.directions, "h": units}
        return [sizes[letter] for letter in layout]

    @staticmethod
    def _grouped(form: LayerForm, types: Sequence[Attribute] | None) -> list[Sequence[Attribute]]:
        """Result types for a constructor; absent ones are left for `infer_result_types`."""
        if types is None:
            form.verify()
            types = [UNINFERRED] * (1 + len(form.kind.states))
        return [types[:1], types[1:2], types[2:]]

    def verify_cell(self, **only_for_lstm: object) -> None:
        """The keywords are the op's options that no other cell has, or None for absent ones."""
        form = self.form
        form.verify()
        if len(self.results) != (wanted := 1 + len(form.kind.states)):
            raise VerifyException(
                f"(C4) the cell {form.cell!r} gives {wanted} results, not {len(self.results)}"
            )
        for name, value in only_for_lstm.items():
            if value is not None and form.cell != "lstm":
                raise VerifyException(f"(C4) the cell {form.cell!r} takes no {name}")

    def _expected_options(
        self,
        bias: SSAValue | None,
        lengths: SSAValue | None,
        initial_h: SSAValue | None,
        initial_c: SSAValue | None,
    ) -> list[Expected]:
        form, element = self.form, self.element_type
        return expect(
            ("bias", bias, element, [form.directions, Size(HIDDEN.name, 2 * form.gates)]),
            ("lengths", lengths, i32, [BATCH]),
            ("initial_h", initial_h, element, self.axes(form.state_layout, self.output_axis)),
            ("initial_c", initial_c, element, self.axes(form.state_layout)),
        )

    def expected_results(self) -> list[Expected]:
        form, element = self.form, self.element_type
        return expect(
            ("output", self.output, element, self.axes(form.output_layout, self.output_axis)),
            ("final_h", self.final_h, element, self.axes(form.state_layout, self.output_axis)),
            ("final_c", self.final_c, element, self.axes(form.state_layout)),
        )


@dataclass(frozen=True)
class Part:
    """Where one operand of one layer lies in the flat parameters: a run for each direction."""

    offsets: tuple[int, ...]
    shape: Shape

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Stack:
    """The properties of a stack of layers, and the layout of its flat parameters."""

    state_size: int
    num_layers: int = 1
    bidirectional: bool = False
    projection_size: int | None = None

    @property
    def layer_form(self) -> LayerForm:
        direction = "bidirectional" if self.bidirectional else "forward"
        return LayerForm("ifgo", direction, output_layout="tndh")

    @property
    def directions(self) -> int:
        return self.layer_form.directions

    @property
    def output_size(self) -> int:
        """The size of h in one direction."""
        return self.projection_size or self.state_size

    def parts(self, input_size: int) -> list[dict[str, Part]]:
        """For each layer, its parameters by the name of `rnn.layer`'s operand."""
        rows, directions = self.layer_form.gates * self.state_size, self.directions
        end = 0

        def take(shapes: dict[str, Shape]) -> dict[str, Part]:
            nonlocal end
            stride = sum(map(prod, shapes.values()))
            parts: dict[str, Part] = {}
            start, end = end, end + directions * stride
            for name, shape in shapes.items():
                parts[name] = Part(tuple(range(start, end, stride)), shape)
                start += prod(shape)
            return parts

        later: dict[str, Shape] = {"recurrent_weights": (rows, self.output_size)}
        if self.projection_size:
            later["projection"] = (self.projection_size, self.state_size)
        widths = [input_size] + [directions * self.output_size] * (self.num_layers - 1)
        layers = [take({"input_weights": (rows, width), **later}) for width in widths]
        return [weights | take({"bias": (2 * rows,)}) for weights in layers]

    @property
    def parameter_count(self) -> Size:
        # The last bias ends the vector, and only the first layer depends on the input size.
        last = self.parts(input_size=0)[-1]["bias"]
        per_input = self.directions * self.layer_form.gates * self.state_size
        return Size(INPUT.name, per_input, last.offsets[-1] + last.size)

    def properties(self) -> dict[str, Attribute | None]:
        projection = self.projection_size
        return {
            "state_size": IntegerAttr(self.state_size, i64),
            "num_layers": IntegerAttr(self.num_layers, i64),
            "bidirectional": UnitAttr() if self.bidirectional else None,
            "projection_size": None if projection is None else IntegerAttr(projection, i64),
        }

    def verify(self) -> None:
        for name, value, limit in (
            ("state_size", self.state_size, MAX_STATE_SIZE),
            ("num_layers", self.num_layers, MAX_LAYERS),
            ("projection_size", self.projection_size, MAX_STATE_SIZE),
        ):
            if value is not None and not 1 <= value <= limit:
                raise VerifyException(f"(C4) {name} is {value}, but must be from 1 to {limit}")


class StackBase(RecurrentOp, ABC):
    """The interface of `rnn.lstm` and `quant.lstm`.

    Both have the operands `data`, `parameters`, `initial_h` and `initial_c`.
    """

    output = result_def(ANY_TENSOR)
    final_states = var_result_def(ANY_TENSOR)

    state_size = prop_def(IntegerAttr[I64])
    num_layers = prop_def(IntegerAttr[I64])
    bidirectional = opt_prop_def(UnitAttr)

    def __init__(
        self,
        operands: Sequence[SSAValue],
        stack: Stack,
        result_types: Sequence[Attribute] | None = None,
    ) -> None:
        """Without `result_types` there are three results, with inferred types."""
        output, *states = result_types or [UNINFERRED] * 3
        super().__init__(
            operands=operands, result_types=[output, states], properties=stack.properties()
        )
        if result_types is None:
            self.infer_result_types()

    @property
    def stack(self) -> Stack:
        return Stack(
            self.state_size.value.data, self.num_layers.value.data, self.bidirectional is not None
        )

    @property
    @abstractmethod
    def element_type(self) -> Attribute:
        """The float type of the parameters, the states and the results."""

    def _expected_states(self, which: str, states: Sequence[SSAValue]) -> list[Expected]:
        stack = self.stack
        count = stack.num_layers * stack.directions
        return [
            Expected(f"{which}_{name}", state, self.element_type, (count, BATCH, size))
            for state, name, size in zip(states, "hc", (stack.output_size, stack.state_size))
        ]

    def _expected_parameters(self, parameters: SSAValue) -> Expected:
        return Expected("parameters", parameters, self.element_type, (self.stack.parameter_count,))

    def expected_results(self) -> list[Expected]:
        width = self.stack.directions * self.stack.output_size
        return [
            Expected("output", self.output, self.element_type, (STEPS, BATCH, width)),
            *self._expected_states("final", self.final_states),
        ]

    def verify_stack(self) -> None:
        self.stack.verify()
        if len(self.results) not in (1, 3):
            raise VerifyException(
                f"(C6) there are {len(self.results)} results; give the output alone, "
                "or the output and both final states"
            )
        self.verify_types()
        self.verify_static(INPUT)
