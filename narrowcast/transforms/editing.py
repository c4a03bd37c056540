"""The few edits that several passes share."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from narrowcast.dialects import quant
from narrowcast.dialects.arrays import Array, constant_op
from narrowcast.dialects.upstream import LoopNestOp, indexing_maps
from narrowcast.dialects.weights import quantize_weights

OpT = TypeVar("OpT", bound=Operation)


def definitions_first(
    root: Operation, is_leaf: Callable[[Operation], bool] = lambda op: False
) -> Iterator[Operation]:
    """Like `walk`, but an op comes before its users, however the text orders the blocks."""
    yield root
    for region in () if is_leaf(root) else root.regions:
        for block in _dominators_first(region):
            for op in block.ops:
                yield from definitions_first(op, is_leaf)


def _dominators_first(region: Region) -> Iterator[Block]:
    seen: set[Block] = set()
    for start in region.blocks:
        pending = [start]
        while pending:
            if (block := pending.pop()) not in seen:
                seen.add(block)
                yield block
                pending += reversed(block.last_op.successors) if block.last_op else ()


def reduction_loops(op: LoopNestOp) -> set[int]:
    """The loops along which some result stays in place."""
    outputs = indexing_maps(op)[-len(op.results) :]
    return {loop for map in outputs for loop in set(range(map.num_dims)) - map.used_dims()}


def generic_like(op: LoopNestOp, body: Region) -> linalg.GenericOp:
    """A `linalg.generic` with the operands, loops and result types of a named op on tensors."""
    maps, summed, inputs = indexing_maps(op), reduction_loops(op), -len(op.results)
    return linalg.GenericOp(
        op.operands[:inputs],
        op.operands[inputs:],
        body,
        [AffineMapAttr(map) for map in maps],
        [
            IteratorTypeAttr.reduction() if loop in summed else IteratorTypeAttr.parallel()
            for loop in range(maps[0].num_dims)
        ],
        op.result_types,
    )


class Replacement:
    """Inserts the ops that take the place of one op, at its location."""

    def __init__(self, op: Operation, point: InsertPoint | None = None) -> None:
        self.op = op
        self.point = point or InsertPoint.before(op)

    def insert(self, new: OpT) -> OpT:
        new.location = self.op.location
        Rewriter.insert_op(new, self.point)
        return new

    def insert_successor(self, new: OpT) -> OpT:
        """Insert an op that does the old one's work, and so keeps its discardable attributes."""
        new.attributes.update(self.op.attributes)
        return self.insert(new)

    def value(self, source: SSAValue | Array) -> SSAValue:
        """A value as it is, or an array as a constant."""
        return source if isinstance(source, SSAValue) else self.insert(constant_op(source)).result

    def quantized_rows(self, data: SSAValue) -> Sequence[SSAValue]:
        """(values, scale, shift), with a scale for each step and sample."""
        return self.insert(quant.QuantizeAsymOp(data, per_row=True)).results

    def quantized_weights(self, weights: SSAValue | Array) -> Sequence[SSAValue]:
        """(values, steps); those of an array are constants."""
        if isinstance(weights, SSAValue):
            return self.insert(quant.QuantizeWeightsOp(weights)).results
        return [self.value(array) for array in quantize_weights(weights)]

    def finish(self, results: Sequence[SSAValue | None]) -> None:
        """Erase the old op, and the constants that only it used. None suits an unused result."""
        sources = dict.fromkeys(operand.owner for operand in self.op.operands)
        Rewriter.replace_op(self.op, (), results)
        for source in sources:
            if isinstance(source, arith.ConstantOp) and not source.result.uses:
                Rewriter.erase_op(source)
