"""A layer's activation functions in `arith` and `math` ops. Each gives NaN for NaN."""

from collections.abc import Callable

from xdsl.dialects import math

from narrowcast.dialects.activations import Activation
from narrowcast.dialects.builder import Expr


def clamp(x: Expr, low: float, high: float) -> Expr:
    return (x > high).select(high, (x < low).select(low, x))


def sigmoid_from(tanh_of_half: Expr) -> Expr:
    return tanh_of_half * 0.5 + 0.5


def _softplus(x: Expr) -> Expr:
    """In this form the exponential cannot overflow."""
    return x.max(0.0) + (-x.apply(math.AbsFOp)).apply(math.ExpOp).apply(math.Log1pOp)


_FUNCTIONS: dict[str, Callable[[Expr, Activation], Expr]] = {
    "sigmoid": lambda x, _: sigmoid_from((x * 0.5).apply(math.TanhOp)),
    "tanh": lambda x, _: x.apply(math.TanhOp),
    "relu": lambda x, _: (x < 0.0).select(0.0, x),
    "affine": lambda x, f: x * f.alpha + f.beta,
    "leaky_relu": lambda x, f: (x < 0.0).select(x * f.alpha, x),
    "thresholded_relu": lambda x, f: (x < f.alpha).select(0.0, x),
    "scaled_tanh": lambda x, f: (x * f.beta).apply(math.TanhOp) * f.alpha,
    "hard_sigmoid": lambda x, f: clamp(x * f.alpha + f.beta, 0.0, 1.0),
    "elu": lambda x, f: (x < 0.0).select(x.apply(math.ExpM1Op) * f.alpha, x),
    "softsign": lambda x, _: x / (x.apply(math.AbsFOp) + 1.0),
    "softplus": lambda x, _: _softplus(x),
}


def activate(function: Activation, x: Expr) -> Expr:
    return _FUNCTIONS[function.name](x, function)
