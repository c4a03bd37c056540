"""Conversions between dtypes that round once and leave nothing open."""

from typing import Any

import ml_dtypes
import numpy as np

from narrowcast.dialects.arrays import Array


def unsigned(value: Any) -> Array:
    array = np.asarray(value)
    return array.view(f"u{array.itemsize}")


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


def saturate(value: Any, dtype: np.dtype[Any]) -> Array:
    """A float as an integer: truncated, and held to the dtype's range. NaN gives 0."""
    wide, limits = double(value), np.iinfo(dtype)
    # The largest 64-bit integer is not a float, but the power of two after it is.
    above = wide >= float(limits.max + 1)
    inside = np.where(above | np.isnan(wide), 0, np.maximum(wide, limits.min))
    return np.where(above, dtype.type(limits.max), inside.astype(dtype))


def convert(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind not in "iub":
        return to_float(array, dtype)
    if dtype.kind != "b" and array.dtype.kind not in "iub":
        return saturate(array, dtype)
    return array.astype(dtype)
