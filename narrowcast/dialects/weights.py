"""Weights as arrays, for the passes that fold constants and for the reference alike."""

import numpy as np

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.recurrent import Part


def quantize_weights(weights: Array) -> tuple[Array, Array]:
    """What `quant.quantize_weights` computes: the i8 weights, and each row's step."""
    with np.errstate(all="ignore"):
        largest = np.abs(weights).max(axis=-1, keepdims=True, initial=0)
        steps = np.where(np.isfinite(largest), largest / np.float32(127), np.float32("nan"))
        # A subnormal step is so coarse that a quotient can pass 127.
        rounded = np.clip(np.rint(weights / steps), -127, 127)
        return np.where(steps > 0, rounded, 0).astype(np.int8), steps[..., 0]


def gather(parameters: Array, part: Part) -> Array:
    """One operand of one layer, out of a stack's flat parameters."""
    runs = [parameters[start : start + part.size] for start in part.offsets]
    return np.stack(runs).reshape(-1, *part.shape)
