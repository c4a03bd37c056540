"""Element types as NumPy dtypes, and dense constants as arrays that share their bytes."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    Signedness,
    TensorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
)
from xdsl.ir import Attribute, SSAValue

from narrowcast.dialects.inference import UNKNOWN
from narrowcast.errors import Error

Array: TypeAlias = NDArray[Any]

HALVES = (f16, bf16)

_WIDTHS = (8, 16, 32, 64)
_ELEMENT_TYPES: dict[np.dtype[Any], Attribute] = {
    np.dtype(np.bool_): i1,
    np.dtype(np.float16): f16,
    np.dtype(ml_dtypes.bfloat16): bf16,
    np.dtype(np.float32): f32,
    np.dtype(np.float64): f64,
    **{np.dtype(f"int{width}"): IntegerType(width) for width in _WIDTHS},
    **{np.dtype(f"uint{width}"): IntegerType(width, Signedness.UNSIGNED) for width in _WIDTHS},
}
_DTYPES: dict[Attribute, np.dtype[Any]] = {
    **{element: dtype for dtype, element in _ELEMENT_TYPES.items()},
    **{IntegerType(width, Signedness.SIGNED): np.dtype(f"int{width}") for width in _WIDTHS},
    IndexType(): np.dtype(np.int64),
}


def dtype_of(element: Attribute) -> np.dtype[Any]:
    """The dtype that holds an element type; signless integers count as signed."""
    if element not in _DTYPES:
        if element == UNKNOWN:
            raise Error("a dtype is still unknown; run infer-types or amp-infer-unknown")
        raise Error(f"the element type {element} is not supported")
    return _DTYPES[element]


def element_type_of(dtype: DTypeLike) -> Attribute:
    if np.dtype(dtype) not in _ELEMENT_TYPES:
        raise Error(f"the dtype {np.dtype(dtype)} is not supported")
    return _ELEMENT_TYPES[np.dtype(dtype)]


def to_array(dense: DenseIntOrFPElementsAttr[Any]) -> Array:
    """A read-only view of a dense attribute."""
    dtype = dtype_of(dense.get_element_type())
    if dtype == np.bool_:  # xDSL stores true as -1, which is not a valid NumPy bool.
        return (np.frombuffer(dense.data.data, np.int8) != 0).reshape(dense.get_shape())
    return np.frombuffer(dense.data.data, dtype).reshape(dense.get_shape())


def to_dense(array: Array, element: Attribute | None = None) -> DenseIntOrFPElementsAttr[Any]:
    """`element` tells index from i64, which one dtype stands for."""
    tensor: TensorType[Any] = TensorType(element or element_type_of(array.dtype), array.shape)
    stored = -array.astype(np.int8) if array.dtype == np.bool_ else array
    return DenseIntOrFPElementsAttr(tensor, BytesAttr(stored.tobytes()))


def constant_op(array: Array, element: Attribute | None = None) -> arith.ConstantOp:
    return arith.ConstantOp(to_dense(array, element))


def constant_array(value: SSAValue) -> Array | None:
    """The contents of a value that is a tensor constant."""
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseIntOrFPElementsAttr):
        return to_array(op.value)
    return None
