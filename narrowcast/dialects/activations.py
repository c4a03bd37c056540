"""The functions that a recurrent layer may apply to its gates and its cell."""

from __future__ import annotations

from dataclasses import dataclass

# Each function's parameters, alpha and then beta, with their defaults. Those are the defaults of
# the ONNX operator of the same name; where ONNX has no such operator, ONNX Runtime uses 0.
PARAMETERS: dict[str, tuple[float, ...]] = {
    "sigmoid": (),  # 1 / (1 + exp(-x))
    "tanh": (),
    "relu": (),  # max(x, 0)
    "affine": (0.0, 0.0),  # alpha * x + beta
    "leaky_relu": (0.01,),  # alpha * x if x < 0 else x
    "thresholded_relu": (1.0,),  # 0 if x < alpha else x
    "scaled_tanh": (0.0, 0.0),  # alpha * tanh(beta * x)
    "hard_sigmoid": (0.2, 0.5),  # min(max(alpha * x + beta, 0), 1)
    "elu": (1.0,),  # alpha * (exp(x) - 1) if x < 0 else x
    "softsign": (),  # x / (1 + |x|)
    "softplus": (),  # log(1 + exp(x))
}


@dataclass(frozen=True)
class Activation:
    """A function from `PARAMETERS`. A parameter that it does not take is 0. NaN gives NaN."""

    name: str
    alpha: float = 0.0
    beta: float = 0.0

    @classmethod
    def of(cls, name: str, alpha: float | None = None, beta: float | None = None) -> Activation:
        """Fill in the defaults, and drop parameters that the function does not take."""
        pairs = zip((alpha, beta), PARAMETERS[name])
        return cls(name, *(default if given is None else given for given, default in pairs))


# For the gates i, f and o; for the candidate g; for the cell on its way to h.
LSTM_ACTIVATIONS = (Activation("sigmoid"), Activation("tanh"), Activation("tanh"))
