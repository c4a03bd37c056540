"""How far results are from the exact ones."""

import math

import numpy as np
from numpy.typing import ArrayLike


def relative_error(result: ArrayLike, exact: ArrayLike) -> float:
    """The L2 norm of the difference over that of `exact`; NaN if either holds a NaN."""
    result, exact = np.asarray(result, np.float64), np.asarray(exact, np.float64)
    with np.errstate(all="ignore"):
        distance, size = float(np.linalg.norm(result - exact)), float(np.linalg.norm(exact))
    if size == 0:
        return distance and distance * math.inf
    return distance / size
