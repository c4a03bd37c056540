"""The few edits that the passes on recurrent layers share."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from narrowcast.dialects import quant
from narrowcast.dialects.arrays import Array, constant_op
from narrowcast.dialects.weights import quantize_weights

OpT = TypeVar("OpT", bound=Operation)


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
