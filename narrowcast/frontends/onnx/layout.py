"""Converters for constants, and for the ops that only rearrange a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, TensorType, i64
from xdsl.dialects.linalg.ops import TransposeOp

from narrowcast.errors import Error
from narrowcast.frontends.onnx.node import Converter, Node, Value, shape_text
from narrowcast.frontends.onnx.reshaping import INFERRED, Size, reshaped, sizes_of

_CONSTANT_DTYPES: dict[str, Any] = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def constant(node: Node) -> Sequence[Value]:
    if len(node.attributes) != 1:
        raise Error(f"it must have exactly one value, not {len(node.attributes)}")
    [(name, value)] = node.attributes.items()
    return [Value(array=np.asarray(value, _CONSTANT_DTYPES[name]))]


def identity(node: Node) -> Sequence[Value]:
    return [node.inputs["input"]]


def transpose(node: Node) -> Sequence[Value]:
    data = node.inputs["data"]
    axes = list(range(len(data.shape)))
    order: list[int] = node.attributes.get("perm", axes[::-1])
    if sorted(order) != axes:
        raise Error(f"perm {order} is not an order of the axes of {shape_text(data.shape)}")
    if order == axes:
        return [data]
    if data.array is not None:
        return [Value(array=data.array.transpose(order))]
    dynamic = [node.size(data, axis) for axis in order if data.shape[axis] == DYNAMIC_INDEX]
    type = TensorType(data.element, [data.shape[axis] for axis in order])
    empty = node.emit(tensor.EmptyOp(dynamic, type))
    permutation = DenseArrayBase.from_list(i64, order)
    return [Value(node.emit(TransposeOp(node.operand(data), empty, permutation)))]


def reshape(node: Node) -> Sequence[Value]:
    data, shape = node.inputs["data"], node.integers("shape")
    if shape is None:
        raise Error("it has no shape")
    if shape.count(INFERRED) > 1 or any(size < INFERRED for size in shape):
        raise Error(f"its shape {shape} may have one -1 and no other negative size")
    old, new = sizes_of(data), list[Size](shape)
    if not node.flag("allowzero"):
        if 0 in shape[len(old) :]:
            raise Error(f"its shape {shape} copies a size that {shape_text(data.shape)} lacks")
        new = [size or old[axis] for axis, size in enumerate(shape)]
    return [reshaped(node, data, new)]


def squeeze(node: Node) -> Sequence[Value]:
    data, listed = node.inputs["data"], node.integers("axes")
    if listed:
        axes = _distinct_axes(listed, len(data.shape))
    elif DYNAMIC_INDEX in data.shape:
        raise Error(f"without axes, the rank that {shape_text(data.shape)} squeezes to is unknown")
    else:
        axes = [axis for axis, size in enumerate(data.shape) if size == 1]
    if any(data.shape[axis] not in (1, DYNAMIC_INDEX) for axis in axes):
        raise Error(f"the axes {listed} of {shape_text(data.shape)} do not all have size 1")
    kept = [size for axis, size in enumerate(sizes_of(data)) if axis not in axes]
    return [reshaped(node, data, kept)]


def unsqueeze(node: Node) -> Sequence[Value]:
    data, listed = node.inputs["data"], node.integers("axes") or []
    sizes = sizes_of(data)
    for axis in _distinct_axes(listed, len(sizes) + len(listed)):
        sizes.insert(axis, 1)
    return [reshaped(node, data, sizes)]


def _distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    """In rising order, counted from the front."""
    distinct = sorted({axis % rank for axis in axes if -rank <= axis < rank})
    if len(distinct) != len(axes):
        raise Error(f"{list(axes)} are not distinct axes of a tensor of rank {rank}")
    return distinct


CONVERTERS = {
    "Constant": Converter(constant, _CONSTANT_DTYPES),
    "Identity": Converter(identity),
    # consumed_inputs was a hint for reusing buffers, and has no effect on values.
    "Reshape": Converter(reshape, ["allowzero", "shape", "consumed_inputs"]),
    "Squeeze": Converter(squeeze, ["axes"]),
    "Transpose": Converter(transpose, ["perm"]),
    "Unsqueeze": Converter(unsqueeze, ["axes"]),
}
