"""What is known of the index arithmetic built so far, so that equal sizes are one value."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from narrowcast.dialects.builder import INDEX
from narrowcast.dialects.scalar.sizes import MAX_ELEMENTS
from narrowcast.lowering.indices import INDEX_ARITHMETIC, Index, constant_of


class Bounds(NamedTuple):
    low: int
    high: int

    def within(self, other: Bounds) -> bool:
        return other.low <= self.low and self.high <= other.high


ANY_INDEX = Bounds(-(2**63), 2**63 - 1)
ANY_SIZE = Bounds(0, MAX_ELEMENTS)

# Where `lhs - rhs` lies if a comparison holds.
_FAR = 2**64
_DIFFERENCES = {
    arith.CMPI_COMPARISON_OPERATIONS.index(predicate): Bounds(low, high)
    for predicate, low, high in (
        *(("eq", 0, 0), ("slt", -_FAR, -1), ("sle", -_FAR, 0)),
        *(("sgt", 1, _FAR), ("sge", 0, _FAR)),
    )
}


def is_index_arithmetic(op: Operation) -> bool:
    if op.dialect_name() != "arith" or len(op.results) != 1:
        return False
    types = {*op.operand_types, *op.result_types}
    return types <= {INDEX, i1} or isinstance(op, arith.IndexCastOp)


@dataclass(frozen=True)
class Facts:
    """What holds at the point that the lowering has reached in one block."""

    values: ChainMap[Hashable, SSAValue] = field(default_factory=ChainMap[Hashable, SSAValue])
    ranges: ChainMap[SSAValue, Bounds] = field(default_factory=ChainMap[SSAValue, Bounds])

    def nested(self) -> Facts:
        """For a block inside this one. What is learned there stays there."""
        return Facts(self.values.new_child(), self.ranges.new_child())

    def bounds(self, value: SSAValue) -> Bounds:
        """A condition counts as 0 or 1."""
        if (number := constant_of(value)) is not None:
            number = number & 1 if value.type == i1 else number
            return Bounds(number, number)
        if value in self.ranges:
            return self.ranges[value]
        if value.type == i1:
            return Bounds(0, 1)
        return ANY_SIZE if isinstance(value.owner, tensor.DimOp) else ANY_INDEX

    def narrow(self, value: SSAValue, bounds: Bounds) -> None:
        old = self.bounds(value)
        low, high = max(old.low, bounds.low), min(old.high, bounds.high)
        if low <= high:  # Otherwise a check is bound to fail.
            self.ranges[value] = Bounds(low, high)

    def assume(self, condition: SSAValue) -> None:
        """Learn from a check."""
        self.narrow(condition, Bounds(1, 1))
        if isinstance(op := condition.owner, arith.CmpiOp) and op.lhs.type == INDEX:
            gap, other = _DIFFERENCES.get(op.predicate.value.data), self.bounds(op.rhs)
            if gap:
                self.narrow(op.lhs, Bounds(other.low + gap.low, other.high + gap.high))

    def recall(self, op: Operation) -> SSAValue | int | None:
        """A number or an earlier value that the result of `op` is equal to."""
        if not isinstance(op, arith.ConstantOp):
            if (operand := self._chosen_operand(op)) is not None:
                return operand
            if (bounds := self._result_bounds(op)).low == bounds.high:
                return bounds.low
        key = _key(op)
        if isinstance(key, Index):
            if key.constant is not None:
                return (key.constant - ANY_INDEX.low) % 2**64 + ANY_INDEX.low  # It wraps around.
            if len(key.variables) == 1 and key == Index.of(variable := key.variables.pop()):
                # A polynomial that is too large to expand has its own result as its variable.
                return None if variable.owner is op else variable
        return self.values.get(key)

    def record(self, op: Operation) -> None:
        self.values[_key(op)] = op.results[0]
        self.narrow(op.results[0], self._result_bounds(op))

    def _difference(self, lhs: SSAValue, rhs: SSAValue) -> Bounds:
        a, b = self.bounds(lhs), self.bounds(rhs)
        gap = Bounds(a.low - b.high, a.high - b.low)
        exact = (Index.of(lhs) - rhs).constant
        # Polynomials that differ by a constant still do if neither can have wrapped around.
        if exact == 0 or (exact is not None and max(-gap.low, gap.high, abs(exact)) < 2**63):
            return Bounds(exact, exact)
        return gap

    def _chosen_operand(self, op: Operation) -> SSAValue | None:
        match op:
            case arith.SelectOp():
                condition = self.bounds(op.cond)
                if condition.low or op.lhs is op.rhs:
                    return op.lhs
                return None if condition.high else op.rhs
            case arith.MinSIOp() | arith.MaxSIOp():
                gap, is_max = self._difference(op.lhs, op.rhs), isinstance(op, arith.MaxSIOp)
                if gap.low >= 0 or gap.high <= 0:
                    return op.lhs if (gap.low >= 0) == is_max else op.rhs
                return None
            case _:
                return None

    def _result_bounds(self, op: Operation) -> Bounds:
        if isinstance(op, arith.CmpiOp):
            holds = _DIFFERENCES.get(op.predicate.value.data) if op.lhs.type == INDEX else None
            if holds is None:
                return Bounds(0, 1)
            gap = self._difference(op.lhs, op.rhs)
            return Bounds(gap.within(holds), gap.low <= holds.high and holds.low <= gap.high)
        if len(op.operands) < 2 or op.results[0].type != INDEX:
            return ANY_INDEX
        a, b = map(self.bounds, op.operands[-2:])
        match op:
            case arith.AddiOp():
                ends = [a.low + b.low, a.high + b.high]
            case arith.SubiOp():
                ends = [a.low - b.high, a.high - b.low]
            case arith.MuliOp():
                ends = [x * y for x in a for y in b]
            case arith.DivUIOp() if a.low >= 0 and b.low > 0:
                ends = [a.low // b.high, a.high // b.low]
            case arith.RemUIOp() if b.low > 0:
                ends = [0, b.high - 1]
            case arith.MinSIOp():
                ends = list(map(min, a, b))
            case arith.MaxSIOp():
                ends = list(map(max, a, b))
            case arith.SelectOp():
                ends = [*a, *b]
            case _:
                ends = ANY_INDEX
        bounds = Bounds(min(ends), max(ends))
        return bounds if bounds.within(ANY_INDEX) else ANY_INDEX


def _key(op: Operation) -> Hashable:
    """The same for ops that give the same result."""
    if isinstance(op, INDEX_ARITHMETIC):
        return Index.of(op.result)
    numbers = [x.value.data for x in op.properties.values() if isa(x, IntegerAttr)]
    return op.name, *op.operands, *numbers, *op.result_types
