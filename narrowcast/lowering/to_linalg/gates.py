"""What the gates of one direction are made of: the two projections, in float and in int8.

Making either class emits the work that depends on the weights alone, so do it outside the loops.
"""

from collections.abc import Callable, Mapping
from typing import Protocol, TypeAlias

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute

from narrowcast.dialects import quant, rnn
from narrowcast.dialects.activations import Activation
from narrowcast.dialects.recurrent import GATES
from narrowcast.lowering.builder import Expr
from narrowcast.lowering.to_linalg.activations import activate, sigmoid_from
from narrowcast.lowering.to_linalg.chunks import QuantizedRows, Rows
from narrowcast.lowering.to_linalg.quantize import quantize_state
from narrowcast.lowering.to_linalg.tensors import Index, Span, Tensor, TensorBuilder

GateReader: TypeAlias = Callable[[int], Expr]
"""In a generic over samples n and units j: the value of the gate at a position."""


class Gates(Protocol):
    def from_input(self, steps: Span) -> Tensor:
        """The share of the data and the bias, [rows, 4H]."""
        ...

    def from_state(self, h: Tensor) -> GateReader:
        """The share of h."""
        ...

    def activate(self, function: Activation, x: Expr) -> Expr:
        """Apply a function to the sum of the two shares, or to the cell."""
        ...


def working_type(element: Attribute) -> Attribute:
    """The type that a layer computes in."""
    return f64 if element == f64 else f32


def widened(x: Expr) -> Expr:
    type = working_type(x.type)
    return x if x.type == type else x.convert(arith.ExtFOp, type)


def contract(
    b: TensorBuilder,
    rows: Tensor,
    weights: Tensor,
    read_row: Callable[[Expr], Expr] = widened,
    read_weight: Callable[[Expr], Expr] = widened,
    total: Attribute | None = None,
) -> Tensor:
    """The product of rows [R, K] with the transpose of weights [J, K] or [G, J, K]."""
    columns: Index = "gj"[1 - len(weights.shape) :]

    def add_product(sum: Expr) -> list[Expr]:
        with b.contracting():
            return [sum + read_row(rows["rk"]) * read_weight(weights[[*columns, "k"]])]

    total = total or working_type(rows.element)
    return b.reduce(["r", *columns], "k", total, [0], add_product)[0]


def _by_gate(weights: Tensor, hidden: int) -> Tensor:
    return weights.expand(0, [GATES, hidden])


class FloatGates:
    def __init__(
        self, b: TensorBuilder, op: rnn.LayerOp, weights: Mapping[str, Tensor], rows: Rows
    ) -> None:
        self._b, self._rows = b, rows
        self._input_weights = weights["input_weights"]
        self._recurrent_weights = _by_gate(weights["recurrent_weights"], op.hidden_size)
        self._bias = None
        if "bias" in weights:
            both = weights["bias"].expand(0, [2, GATES * op.hidden_size])
            (self._bias,) = b.map("j", lambda: [widened(both["0j"]) + widened(both["1j"])])

    def from_input(self, steps: Span) -> Tensor:
        sums, bias = contract(self._b, self._rows(steps), self._input_weights), self._bias
        if bias is None:
            return sums
        with self._b.contracting():
            return self._b.map("rj", lambda: [sums["rj"] + bias["j"]])[0]

    def from_state(self, h: Tensor) -> GateReader:
        sums = contract(self._b, h, self._recurrent_weights).named("gh")
        return lambda position: sums[f"n{position}j"]

    def activate(self, function: Activation, x: Expr) -> Expr:
        return activate(function, x)


def _signed(x: Expr) -> Expr:
    return x.convert(arith.ExtSIOp, i32)


def _unsigned(x: Expr) -> Expr:
    return x.convert(arith.ExtUIOp, i32)


def _float(x: Expr) -> Expr:
    return x.convert(arith.SIToFPOp, f32)


def _row_sums(b: TensorBuilder, weights: Tensor) -> Tensor:
    def add_weight(sum: Expr) -> list[Expr]:
        return [sum + _signed(weights["jk"])]

    (sums,) = b.reduce("j", "k", i32, [0], add_weight)
    return b.map("j", lambda: [_float(sums["j"])])[0]


class Int8Gates:
    """A sigmoid is computed from tanh(x / 2), so the shares of those gates come out halved."""

    def __init__(
        self,
        b: TensorBuilder,
        op: quant.LayerOp,
        weights: Mapping[str, Tensor],
        rows: QuantizedRows,
    ) -> None:
        self._b, self._rows = b, rows
        hidden = op.hidden_size
        factors = b.table(
            np.array([1 if g == "g" else 0.5 for g in op.form.gate_order], np.float32)
        )

        def halved(steps: Tensor) -> Tensor:
            by_gate = _by_gate(steps, hidden)
            return b.map("gj", lambda: [by_gate["gj"] * factors["g"]])[0]

        self._input_weights = weights["input_weights"]
        self._input_steps = halved(weights["input_steps"]).collapse(2)
        self._row_sums = _row_sums(b, self._input_weights).named("row_sums")
        self._recurrent_weights = _by_gate(weights["recurrent_weights"], hidden)
        self._recurrent_steps = halved(weights["recurrent_steps"])
        self._bias = None
        if "bias" in weights:
            both = weights["bias"].expand(0, [2, GATES, hidden])
            (bias,) = b.map("gj", lambda: [(both["0gj"] + both["1gj"]) * factors["g"]])
            self._bias = bias.collapse(2)

    def from_input(self, steps: Span) -> Tensor:
        quantized, scaling = self._rows(steps)
        sums = contract(self._b, quantized, self._input_weights, _unsigned, _signed, i32)
        group = "r"[: len(scaling.shift.shape)]

        def dequantized() -> list[Expr]:
            centred = _float(sums["rj"]) - scaling.shift[group] * self._row_sums["j"]
            share = centred * (scaling.step[group] * self._input_steps["j"])
            return [share if self._bias is None else share + self._bias["j"]]

        with self._b.contracting():
            return self._b.map("rj", dequantized)[0]

    def from_state(self, h: Tensor) -> GateReader:
        quantized, step = quantize_state(self._b, h)
        sums = contract(self._b, quantized, self._recurrent_weights, _signed, _signed, i32)
        sums.named("gh")
        return lambda position: (
            _float(sums[f"n{position}j"]) * (step["n"] * self._recurrent_steps[f"{position}j"])
        )

    def activate(self, function: Activation, x: Expr) -> Expr:
        # Rounding to eight bits hides the error of a faster tanh.
        approximate = arith.FastMathFlagsAttr([FastMathFlag.APPROX_FUNC])
        tanh = x.apply(math.TanhOp, fastmath=approximate)
        return sigmoid_from(tanh) if function.name == "sigmoid" else tanh
