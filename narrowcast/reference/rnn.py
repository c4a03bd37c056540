"""The `rnn` dialect, and the walk over layers and steps that `quant` shares with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from narrowcast.dialects import rnn
from narrowcast.dialects.activations import LSTM_ACTIVATIONS, Activation
from narrowcast.dialects.arrays import Array
from narrowcast.dialects.recurrent import GATES, LayerBase, LayerForm, Stack
from narrowcast.dialects.shapes import ShapedOp, solve
from narrowcast.dialects.weights import gather
from narrowcast.errors import Error
from narrowcast.reference.interpreter import Interpreter, Values, meaning

# An op's operands by name; an absent one has no entry.
Operands: TypeAlias = dict[str, Array]
# For one direction: the input's share of the gates at all steps, and a function for h's share.
Products: TypeAlias = Callable[[Operands, int], tuple[Array, Callable[[Array], Array]]]

_FUNCTIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "sigmoid": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "relu": lambda x, alpha, beta: np.maximum(x, 0),
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "leaky_relu": lambda x, alpha, beta: np.where(x < 0, alpha * x, x),
    "thresholded_relu": lambda x, alpha, beta: np.where(x < alpha, 0, x),
    "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "elu": lambda x, alpha, beta: np.where(x < 0, alpha * np.expm1(x), x),
    "softsign": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "softplus": lambda x, alpha, beta: np.logaddexp(x, 0),
}


def named_operands(op: ShapedOp, operands: Values) -> Operands:
    """The operands by name, once their sizes are known to agree."""
    pairs = list(zip(op.expected_operands(), operands, strict=True))
    _, conflicts = solve((expected, np.shape(array)) for expected, array in pairs)
    if conflicts:
        raise Error(conflicts[0])
    return {expected.name: np.asarray(array) for expected, array in pairs}


def permuted(array: Array, layout: str, wanted: str) -> Array:
    return array.transpose([layout.index(letter) for letter in wanted])


def _widened(array: Array) -> Array:
    return array.astype(np.float64 if array.dtype == np.float64 else np.float32, copy=False)


def _apply(activation: Activation, x: Array) -> Array:
    return _FUNCTIONS[activation.name](x, activation.alpha, activation.beta)


@dataclass(frozen=True)
class Layer:
    """All that a layer's meaning depends on, apart from its operands."""

    form: LayerForm
    products: Products
    activations: Sequence[Sequence[Activation]] = (LSTM_ACTIVATIONS, LSTM_ACTIVATIONS)
    clip: float | None = None
    coupled: bool = False

    @classmethod
    def of(cls, op: LayerBase, products: Products) -> "Layer":
        activations = [op.activations_of(index) for index in range(op.form.directions)]
        return cls(op.form, products, activations, op.clip_limit, op.is_coupled)

    def run(self, operands: Operands) -> tuple[Array, Array, Array]:
        """The output and the final states. Tensors come and go in the form's layouts."""
        form, operands = self.form, dict(operands)
        dtype = operands.get("scale", operands["data"]).dtype
        operands["data"] = permuted(operands["data"], form.data_layout, "tni")
        steps, batch, _ = operands["data"].shape
        _, rows, units = operands["recurrent_weights"].shape
        for name, size in ("initial_h", units), ("initial_c", rows // GATES):
            zeros = np.zeros((form.directions, batch, size), dtype)
            given = operands.get(name)
            operands[name] = zeros if given is None else permuted(given, form.state_layout, "dnh")
        for length in operands.get("lengths", ()):
            if not 0 <= length <= steps:
                raise Error(f"a length is {length}, but must be from 0 to the {steps} steps")

        walks = [self._walk(operands, direction) for direction in range(form.directions)]
        output, h, c = (np.stack(each).astype(dtype, copy=False) for each in zip(*walks))
        return (
            permuted(output, "dtnh", form.output_layout),
            permuted(h, "dnh", form.state_layout),
            permuted(c, "dnh", form.state_layout),
        )

    def _walk(self, operands: Operands, direction: int) -> tuple[Array, Array, Array]:
        """One direction's output [T, N, P], final h and final c."""
        own = {
            name: _widened(operands[name][direction])
            for name in ("bias", "initial_h", "initial_c", "peepholes", "projection")
            if name in operands
        }
        from_input, from_state = self.products(operands, direction)
        if "bias" in own:
            from_input = from_input + own["bias"].reshape(2, -1).sum(axis=0)
        h, c, lengths = own["initial_h"], own["initial_c"], operands.get("lengths")
        steps = range(len(from_input))
        output = np.zeros((len(steps), *h.shape), h.dtype)
        for step in reversed(steps) if self.form.backward[direction] else steps:
            gates = from_input[step] + from_state(h)
            new_h, new_c = self._cell(gates, c, own.get("peepholes"), self.activations[direction])
            if "projection" in own:
                new_h = new_h @ own["projection"].T
            live = True if lengths is None else (step < lengths)[:, None]
            output[step] = np.where(live, new_h, 0)
            h, c = np.where(live, new_h, h), np.where(live, new_c, c)
        started = True if lengths is None else (lengths > 0)[:, None]
        return output, np.where(started, h, 0), np.where(started, c, 0)

    def _cell(
        self, gates: Array, c: Array, peepholes: Array | None, activations: Sequence[Activation]
    ) -> tuple[Array, Array]:
        on_gates, on_candidate, on_cell = activations
        size = c.shape[-1]

        def gate(name: str, activation: Activation, cell: Array | None = None) -> Array:
            start = self.form.gate_position(name) * size
            x = gates[:, start : start + size]
            if peepholes is not None and cell is not None:
                x = x + peepholes.reshape(3, size)["iof".index(name)] * cell
            return _apply(activation, x if self.clip is None else np.clip(x, -self.clip, self.clip))

        i = gate("i", on_gates, c)
        f = 1 - i if self.coupled else gate("f", on_gates, c)
        c = f * c + i * gate("g", on_candidate)
        return gate("o", on_gates, c) * _apply(on_cell, c), c


def run_stack(
    stack: Stack, operands: Operands, run_layer: Callable[[int, Operands], Sequence[Array]]
) -> tuple[Array, Array, Array]:
    """Feed each layer's output to the next. `run_layer` takes a layer's index and operands."""
    data = operands["data"]
    steps, batch, input_size = data.shape
    states: list[Sequence[Array]] = []
    for index, parts in enumerate(stack.parts(input_size)):
        rows = slice(index * stack.directions, (index + 1) * stack.directions)
        own = {name: gather(operands["parameters"], part) for name, part in parts.items()}
        own |= {name: operands[name][rows] for name in ("initial_h", "initial_c")}
        output, *final = run_layer(index, own | {"data": data})
        data = output.reshape(steps, batch, stack.directions * stack.output_size)
        states.append(final)
    h, c = map(np.concatenate, zip(*states))
    return data, h, c


def _float_products(operands: Operands, direction: int) -> tuple[Array, Callable[[Array], Array]]:
    weights = _widened(operands["input_weights"][direction])
    recurrent = _widened(operands["recurrent_weights"][direction])
    return _widened(operands["data"]) @ weights.T, lambda h: h @ recurrent.T


@meaning(rnn.LayerOp)
def layer(interpreter: Interpreter, op: rnn.LayerOp, operands: Values) -> Values:
    return Layer.of(op, _float_products).run(named_operands(op, operands))


@meaning(rnn.LstmOp)
def lstm(interpreter: Interpreter, op: rnn.LstmOp, operands: Values) -> Values:
    plain = Layer(op.stack.layer_form, _float_products)
    results = run_stack(op.stack, named_operands(op, operands), lambda _, own: plain.run(own))
    return results[: len(op.results)]
