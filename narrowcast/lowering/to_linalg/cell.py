"""The LSTM cell, for one unit of one sample."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith

from narrowcast.dialects.activations import Activation
from narrowcast.dialects.builder import Expr
from narrowcast.dialects.quant import AnyLayer
from narrowcast.lowering.to_linalg.activations import clamp
from narrowcast.lowering.to_linalg.gates import GateReader, widened
from narrowcast.lowering.to_linalg.tensors import Tensor

_PEEPHOLE_ORDER = "iof"


def lstm_cell(
    op: AnyLayer,
    activations: Sequence[Activation],
    read_gate: GateReader,
    activate: Callable[[Activation, Expr], Expr],
    peepholes: Tensor | None,
    c: Expr,
) -> tuple[Expr, Expr]:
    """The next h and c, in a generic over samples n and units j. `peepholes` is [3, H]."""
    of_gate, of_candidate, of_cell = activations

    def gate(name: str, function: Activation, c: Expr) -> Expr:
        x = read_gate(op.form.gate_position(name))
        if peepholes is not None and name in _PEEPHOLE_ORDER:
            x += widened(peepholes[f"{_PEEPHOLE_ORDER.index(name)}j"]) * c
        if op.clip_limit is not None:
            x = clamp(x, -op.clip_limit, op.clip_limit)
        return activate(function, x)

    admitted = gate("i", of_gate, c)
    kept = 1.0 - admitted if op.is_coupled else gate("f", of_gate, c)
    # Only one of the two products may fuse with the sum, so that every kernel rounds alike.
    c = kept.apply(arith.MulfOp, c) + admitted * gate("g", of_candidate, c)
    return gate("o", of_gate, c) * activate(of_cell, c), c
