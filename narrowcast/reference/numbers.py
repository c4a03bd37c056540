"""The readings of a signless integer, and conversions that round once."""

from typing import Any

import ml_dtypes
import numpy as np

from narrowcast.dialects.arrays import Array


def signed(value: Any) -> Array:
    """The same bits as a signed integer; for i1, true is -1."""
    array = np.asarray(value)
    return -array.astype(np.int8) if array.dtype == np.bool_ else array.view(f"i{array.itemsize}")


def unsigned(value: Any) -> Array:
    array = np.asarray(value)
    return array.view(f"u{array.itemsize}")


def width_of(dtype: np.dtype[Any]) -> int:
    return 1 if dtype == np.bool_ else 8 * dtype.itemsize


def wrap(integer: Any, dtype: np.dtype[Any]) -> Array:
    """The low bits of an integer."""
    array = np.asarray(integer & 1 if dtype == np.bool_ else integer)
    return array.astype(dtype, copy=False)


def double(value: Any) -> Array:
    return np.asarray(value).astype(np.float64)


def to_odd(nearest: Array, error: Array) -> Array:
    """Round to odd, given the nearest float and what it misses.

    Rounding that again, to a type with two or more bits fewer, is as good as rounding once.
    """
    away = np.nextafter(nearest, np.copysign(np.inf, error).astype(nearest.dtype))
    return np.where((np.abs(error) > 0) & (unsigned(nearest) & 1 == 0), away, nearest)


def to_float(value: Any, dtype: np.dtype[Any]) -> Array:
    """The nearest float to an integer or a float, ties to even."""
    array = np.asarray(value)
    if dtype != ml_dtypes.bfloat16:
        return array.astype(dtype)
    # ml_dtypes rounds to f32 on the way, so whatever is inexact before that is rounded to odd.
    if array.dtype.kind in "iu" and array.itemsize == 8:
        odd = np.where(array & 0x7FF != 0, (array >> 11 | 1) << 11, array)
        array = np.where(np.abs(double(array)) >= 2.0**53, odd, array)
    wide = double(array)
    single = wide.astype(np.float32)
    return to_odd(single, wide - single).astype(dtype)
