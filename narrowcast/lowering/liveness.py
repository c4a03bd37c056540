"""How long each value of a function is needed."""

from collections.abc import Iterator

from xdsl.dialects import scf, tensor
from xdsl.ir import Operation, SSAValue, Use

from narrowcast.dialects import machine
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.nests import all_ops, is_inside


class Timeline:
    """Numbers the ops as they stand. A nest counts as one op, with all that is inside it."""

    def __init__(self, function: Operation) -> None:
        self.start: dict[Operation, int] = {}
        self.end: dict[Operation, int] = {}
        self._number(function, 0)

    def _number(self, op: Operation, time: int) -> int:
        if not op.regions:
            self.start[op] = time
        elif isinstance(op, machine.LoopsOp):
            self.start.update(dict.fromkeys(all_ops(op), time))
        else:
            self.start[op] = time
            for inner in (x for region in op.regions for block in region.blocks for x in block.ops):
                time = self._number(inner, time + 1)
            time += 1
        self.end[op] = time
        return time

    def time_of(self, value: SSAValue, use: Use) -> int:
        """When a use is over. A loop needs what comes from outside it until its last trip ends."""
        time = self.start[use.operation]
        for outer in ancestors(use.operation):
            if is_inside(value, outer):
                break
            if isinstance(outer, scf.ForOp | scf.WhileOp) and outer in self.end:
                time = self.end[outer]
        return time

    def uses(self, value: SSAValue) -> Iterator[tuple[int, Use]]:
        """The uses of a value's contents, which excludes asking for its size."""
        return (
            (self.time_of(value, use), use)
            for use in value.uses
            if use.operation in self.start and not isinstance(use.operation, tensor.DimOp)
        )

    def last_use(self, value: SSAValue) -> int:
        return max((time for time, _ in self.uses(value)), default=-1)

    def is_ready(self, value: SSAValue, op: Operation) -> bool:
        """Whether a value that some op after `op`, in its block, uses can be used at `op` too."""
        owner = value.owner
        return not isinstance(owner, Operation) or self.start.get(owner, -1) < self.start[op]
