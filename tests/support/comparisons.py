"""The ways to compare two lists of results. Each wants the same count, dtypes and shapes."""

import ml_dtypes
import numpy as np


def assert_same_bits(results, expected):
    def bits(arrays):
        return [(array.dtype, array.shape, array.tobytes()) for array in arrays]

    assert bits(results) == bits(expected)


def assert_same_values(results, expected, label=""):
    """Bit for bit, except that any NaN equals any other."""

    def bits(x):
        if x.dtype.kind in "iu":
            return x
        with np.errstate(invalid="ignore"):
            return np.where(np.isnan(x), np.nan, x).astype(x.dtype).view(f"u{x.itemsize}")

    for found, wanted in zip(results, expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), label
        np.testing.assert_array_equal(bits(found), bits(wanted), label)


def assert_equal(results, expected, ulps=0):
    """Within so many relative epsilons. A NaN equals a NaN, and 0 equals -0."""
    for k, (found, wanted) in enumerate(zip(results, map(np.asarray, expected), strict=True)):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), f"result {k}"
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(found, wanted, f"result {k}")
            continue
        limits = ml_dtypes.finfo(wanted.dtype)
        np.testing.assert_allclose(
            found.astype(np.float64),
            wanted.astype(np.float64),
            rtol=ulps * float(limits.eps),
            atol=ulps * float(limits.smallest_subnormal),
            err_msg=f"result {k}",
        )


def assert_same(results, expected, tolerance=0.0):
    """Within an absolute tolerance, and with no NaN."""
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(
            found, wanted, rtol=0, atol=tolerance, equal_nan=False, strict=True
        )
