"""Finds the tensors that a loop may update in place.

Without this, a loop that fills a tensor one slice at a time would copy all of it at every step.
"""

import numpy as np
from xdsl.dialects import scf, tensor
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from narrowcast.dialects.arrays import Array

# These keep no reference to the array that they read.
_READERS = (tensor.DimOp, tensor.ExtractOp, tensor.ExtractSliceOp)


def writable(op: Operation, operand: SSAValue, array: Array) -> Array:
    """An operand's array for `op` to change: itself if nothing else can see it, or else a copy."""
    return array if _is_handed_over(operand, op) else np.array(array)


def carries_privately(loop: scf.ForOp, position: int) -> bool:
    """Whether each iteration yields an array that nothing else refers to."""
    end = loop.body.block.last_op
    if end is None:
        return False
    yielded = end.operands[position]
    return isinstance(yielded, OpResult) and _is_handed_over(yielded, end)


def _is_handed_over(value: SSAValue, op: Operation) -> bool:
    """Whether `op` is the last to see an array that only this value of a loop's body holds."""
    block = op.parent_block()
    if block is None or not isinstance(loop := block.parent_op(), scf.ForOp):
        return False
    others = [use.operation for use in value.uses]
    others.remove(op)
    if not all(
        isinstance(other, _READERS) and other.parent is block and other.is_before_in_block(op)
        for other in others
    ):
        return False
    if isinstance(value, BlockArgument):
        return value.block is block and carries_privately(loop, value.index - 1)
    if not isinstance(value, OpResult) or value.op.parent is not block:
        return False
    if isinstance(value.op, scf.ForOp):
        return carries_privately(value.op, value.index)
    return isinstance(value.op, tensor.InsertOp | tensor.InsertSliceOp)
