"""What rounding does to a constant."""

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, f32, f64
from xdsl.ir import Attribute, SSAValue

from narrowcast.dialects.arrays import Array, constant_array, dtype_of
from narrowcast.dialects.inference import Known

# A constant has vanished if even its largest element is left with fewer bits than this.
_FEWEST_BITS = 4


def float_constant(value: SSAValue) -> Array | None:
    """The contents of an f32 or f64 constant, be it a tensor or a scalar."""
    op, dtype = value.owner, Known.of(value).dtype
    if not isinstance(op, arith.ConstantOp) or dtype is None or dtype not in (f32, f64):
        return None
    if isinstance(op.value, FloatAttr):
        return np.array(op.value.value.data, dtype_of(dtype))
    return constant_array(value)


def rounded(array: Array, half: Attribute) -> Array:
    with np.errstate(all="ignore"):
        return array.astype(dtype_of(half))


def is_exact(array: Array, half: Attribute) -> bool:
    # The first few elements settle this for almost all weights.
    parts = array.ravel()[:16], array
    return all(np.array_equal(rounded(x, half).astype(x.dtype), x, equal_nan=True) for x in parts)


def damage(array: Array, half: Attribute) -> str | None:
    """What would go visibly wrong, in words that can follow "a constant that would"."""
    largest = np.abs(array).max(where=np.isfinite(array), initial=0)
    if np.isinf(rounded(np.asarray(largest), half)):
        return f"overflow {half} ({largest:.6g})"
    smallest = float(np.uint16(1).view(dtype_of(half)))  # The least subnormal.
    if float(largest) < smallest * 2**_FEWEST_BITS and not is_exact(array, half):
        return f"vanish in {half} (at most {largest:.6g})"
    return None
