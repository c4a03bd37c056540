"""The `tensor` dialect."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.shapes import shape_of
from narrowcast.dialects.upstream import axis_groups, kept_axes, merge
from narrowcast.errors import Error
from narrowcast.reference.in_place import writable
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, integers, meaning


def _zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
        raise Error(f"no tensor can have the shape {list(shape)}")
    return np.zeros(shape, dtype)


def _allocate(result: SSAValue, sizes: Values) -> Array:
    stated = shape_of(result)
    if stated.count(DYNAMIC_INDEX) != len(sizes):
        raise Error(f"{len(sizes)} sizes do not fit the type {result.type}")
    return _zeros(merge(stated, iter(integers(sizes))), dtype_in(result))


@meaning(tensor.EmptyOp)
def empty(interpreter: Interpreter, op: tensor.EmptyOp, operands: Values) -> Values:
    return (_allocate(op.tensor, operands),)


@meaning(tensor.SplatOp)
def splat(interpreter: Interpreter, op: tensor.SplatOp, operands: Values) -> Values:
    result = _allocate(op.result, operands[1:])
    result[...] = operands[0]
    return (result,)


@meaning(tensor.FromElementsOp)
def from_elements(interpreter: Interpreter, op: tensor.FromElementsOp, operands: Values) -> Values:
    return (_reshaped(np.array(operands, dtype_in(op.result)), shape_of(op.result)),)


@meaning(tensor.CastOp)
def cast(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    return operands  # The interpreter checks every result against its type.


@meaning(tensor.DimOp)
def dim(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    source, axis = operands
    return (element_at(interpreter, np.array(source.shape, np.int64), (axis,)),)


def _reshaped(source: Array, shape: Sequence[int]) -> Array:
    if min(shape, default=0) < 0 or math.prod(shape) != source.size:
        raise Error(f"cannot reshape {list(source.shape)} to {list(shape)}")
    return source.reshape(shape)


def _collapsed(
    shape: Sequence[int], op: tensor.CollapseShapeOp | tensor.ExpandShapeOp
) -> list[int]:
    groups = axis_groups(op)
    if groups and sum(map(len, groups)) != len(shape):
        raise Error(f"the groups {groups} do not cover the shape {list(shape)}")
    return [math.prod(shape[axis] for axis in group) for group in groups]


@meaning(tensor.CollapseShapeOp)
def collapse(interpreter: Interpreter, op: tensor.CollapseShapeOp, operands: Values) -> Values:
    return (_reshaped(operands[0], _collapsed(operands[0].shape, op)),)


@meaning(tensor.ExpandShapeOp)
def expand(interpreter: Interpreter, op: tensor.ExpandShapeOp, operands: Values) -> Values:
    source = operands[0]
    shape = merge(op.static_output_shape.get_values(), iter(integers(operands[1:])))
    if _collapsed(shape, op) != list(source.shape):
        raise Error(f"cannot expand {list(source.shape)} to {shape}")
    return (_reshaped(source, shape),)


@meaning(tensor.ReshapeOp)
def reshape(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    return (_reshaped(operands[0], integers(operands[1])),)


@meaning(tensor.ConcatOp)
def concatenate(interpreter: Interpreter, op: tensor.ConcatOp, operands: Values) -> Values:
    axis = op.dim.value.data
    if len({part.shape[:axis] + part.shape[axis + 1 :] for part in operands}) > 1:
        raise Error(f"cannot join the shapes {[list(part.shape) for part in operands]}")
    return (np.concatenate(operands, axis),)


@meaning(tensor.PadOp)
def pad(interpreter: Interpreter, op: tensor.PadOp, operands: Values) -> Values:
    source, dynamic = operands[0], iter(integers(operands[1:]))
    low = merge(op.static_low.get_values(), dynamic)
    high = merge(op.static_high.get_values(), dynamic)
    if min(low + high, default=0) < 0:
        raise Error(f"the padding {low}, {high} must not be negative")
    result = _zeros([sum(parts) for parts in zip(low, source.shape, high)], source.dtype)
    (result[...],) = interpreter.run_region(op.region, np.indices(result.shape, sparse=True))
    result[tuple(slice(start, start + size) for start, size in zip(low, source.shape))] = source
    return (result,)


def _window(op: tensor.ExtractSliceOp | tensor.InsertSliceOp, whole: Array, rest: Values) -> Array:
    """A view of the part of `whole` that the op selects."""
    dynamic = iter(integers(rest))
    offsets, sizes, strides = (
        merge(static.get_values(), dynamic)
        for static in (op.static_offsets, op.static_sizes, op.static_strides)
    )
    fault = Error(
        f"the slice at {offsets} with sizes {sizes} and strides {strides} "
        f"is out of bounds for the shape {list(whole.shape)}"
    )
    if not len(offsets) == len(sizes) == len(strides) == whole.ndim:
        raise fault
    slices: list[slice] = []
    for first, size, stride, extent in zip(offsets, sizes, strides, whole.shape):
        last = first + (size - 1) * stride
        if size == 0 and 0 <= first <= extent:
            slices.append(slice(0))
        elif size > 0 and stride != 0 and 0 <= first < extent and 0 <= last < extent:
            slices.append(slice(first, last + stride if last + stride >= 0 else None, stride))
        else:
            raise fault
    return whole[(*slices, ...)]


@meaning(tensor.ExtractSliceOp)
def extract_slice(interpreter: Interpreter, op: tensor.ExtractSliceOp, operands: Values) -> Values:
    window = _window(op, np.asarray(operands[0]), operands[1:])
    # A copy, because a loop may go on to change the source in place.
    return (window.reshape([window.shape[axis] for axis in kept_axes(op)]).copy(),)


@meaning(tensor.InsertSliceOp)
def insert_slice(interpreter: Interpreter, op: tensor.InsertSliceOp, operands: Values) -> Values:
    part, result = operands[0], writable(op, op.dest, operands[1])
    window = _window(op, result, operands[2:])
    if list(part.shape) != [window.shape[axis] for axis in kept_axes(op)]:
        raise Error(f"a tensor of shape {list(part.shape)} does not fill {list(window.shape)}")
    window[...] = part.reshape(window.shape)
    return (result,)


def element_at(interpreter: Interpreter, source: Array, indices: Values) -> Any:
    if len(indices) != source.ndim:
        raise Error(f"{len(indices)} indices do not fit the shape {list(source.shape)}")
    for axis, (index, extent) in enumerate(zip(indices, source.shape)):
        if interpreter.anywhere((index < 0) | (index >= extent)):
            raise Error(f"an index is out of bounds on axis {axis} of {list(source.shape)}")
    if source.size == 0:
        return np.zeros((), source.dtype)
    # Lanes that do not count may still be out of bounds.
    return source[tuple(np.clip(i, 0, extent - 1) for i, extent in zip(indices, source.shape))]


@meaning(tensor.ExtractOp)
def extract(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    return (element_at(interpreter, np.asarray(operands[0]), operands[1:]),)


@meaning(tensor.InsertOp)
def insert(interpreter: Interpreter, op: tensor.InsertOp, operands: Values) -> Values:
    result = writable(op, op.dest, operands[1])
    element_at(interpreter, result, operands[2:])  # For its check of the indices.
    result[tuple(integers(operands[2:]))] = operands[0]
    return (result,)
