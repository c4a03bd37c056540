"""Affine expressions, and the ops of the `affine` dialect that only evaluate them."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import affine
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from narrowcast.reference.interpreter import Interpreter, Values, meaning

_OPERATORS: dict[AffineBinaryOpKind, Callable[[Any, Any], Any]] = {
    AffineBinaryOpKind.Add: np.add,
    AffineBinaryOpKind.Mul: np.multiply,
    AffineBinaryOpKind.Mod: np.mod,
    AffineBinaryOpKind.FloorDiv: np.floor_divide,
    AffineBinaryOpKind.CeilDiv: lambda a, b: -(-a // b),
}


def evaluate(expr: AffineExpr, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
    """The value of an expression on index arrays that broadcast together."""
    match expr:
        case AffineDimExpr():
            return dims[expr.position]
        case AffineSymExpr():
            return symbols[expr.position]
        case AffineBinaryOpExpr():
            sides = evaluate(expr.lhs, dims, symbols), evaluate(expr.rhs, dims, symbols)
            return _OPERATORS[expr.kind](*sides)
        case _:
            return np.int64(expr.eval((), ()))


@meaning(affine.ApplyOp, affine.MinOp)
def smallest_result(
    interpreter: Interpreter, op: affine.ApplyOp | affine.MinOp, operands: Values
) -> Values:
    map = op.map.data
    dims, symbols = operands[: map.num_dims], operands[map.num_dims :]
    return (reduce(np.minimum, [evaluate(expr, dims, symbols) for expr in map.results]),)
