"""xDSL copies all of an op's operands to replace one, so replacing each in turn is quadratic."""

from collections.abc import Iterable
from typing import Self

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation, SSAValue

_MANY_OPERANDS = 64


class ParkedOperands:
    """Takes the operands from those of `ops` that have many, and gives each a user of its own.

    Values may be replaced meanwhile. The end of a `with` restores all the ops.
    """

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._holders: dict[Operation, list[Operation]] = {}
        for op in ops:
            if len(op.operands) > _MANY_OPERANDS:
                self._holders[op] = [UnrealizedConversionCastOp.get([x], []) for x in op.operands]
                op.operands = ()

    @classmethod
    def among_users(cls, values: Iterable[SSAValue]) -> Self:
        return cls([use.operation for value in values for use in value.uses])

    def restore(self, op: Operation) -> None:
        if holders := self._holders.pop(op, None):
            op.operands = [holder.operands[0] for holder in holders]
            for holder in holders:
                holder.drop_all_references()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for op in list(self._holders):
            self.restore(op)
