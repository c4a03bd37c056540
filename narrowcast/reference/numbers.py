"""The readings of a signless integer."""

from typing import Any

import numpy as np

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.conversions import double, to_float, to_odd, unsigned

__all__ = ["double", "signed", "to_float", "to_odd", "unsigned", "width_of", "wrap"]


def signed(value: Any) -> Array:
    """The same bits as a signed integer; for i1, true is -1."""
    array = np.asarray(value)
    return -array.astype(np.int8) if array.dtype == np.bool_ else array.view(f"i{array.itemsize}")


def width_of(dtype: np.dtype[Any]) -> int:
    return 1 if dtype == np.bool_ else 8 * dtype.itemsize


def wrap(integer: Any, dtype: np.dtype[Any]) -> Array:
    """The low bits of an integer."""
    array = np.asarray(integer & 1 if dtype == np.bool_ else integer)
    return array.astype(dtype, copy=False)
