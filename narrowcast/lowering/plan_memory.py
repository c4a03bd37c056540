"""The `plan-memory` pass."""

import heapq
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import dtype_of
from narrowcast.lowering.indices import volume
from narrowcast.lowering.liveness import Timeline
from narrowcast.lowering.nests import functions, is_inside, outer_ops

_MAX_STACK_BYTES = 8192


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Allocate outside loops, and give buffers that are never needed together the same slot.

    Results are allocated before the work starts, where their sizes allow it.
    """

    name = "plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for inner in list(outer_ops(function)):
                if isinstance(inner, machine.BufferOp):
                    _hoist(inner)
            _assign_slots(function)


def first_work(function: func.FuncOp) -> Operation | None:
    return next((op for op in function.body.block.ops if op.regions), None)


def _hoist(op: machine.BufferOp) -> None:
    place: Operation = op
    while isinstance(loop := place.parent_op(), scf.ForOp):
        if any(is_inside(size, loop) for size in op.sizes):
            break
        place = loop
    if isinstance(op, machine.ResultOp) and isinstance(function := op.parent_op(), func.FuncOp):
        work, makers = first_work(function), [size.owner for size in op.sizes]
        if work and work.is_before_in_block(op):
            if all(not isinstance(x, Operation) or x.is_before_in_block(work) for x in makers):
                place = work
    if place is not op and place.parent is not None:
        op.detach()
        place.parent.insert_op_before(op, place)


def _needed_until(buffer: SSAValue, timeline: Timeline) -> int:
    """A buffer that a branch yields lives on as the result of the `scf.if`."""
    until = timeline.last_use(buffer)
    for use in buffer.uses:
        if isinstance(use.operation, scf.YieldOp) and (branches := use.operation.parent_op()):
            until = max(until, _needed_until(branches.results[use.index], timeline))
    return until


def _assign_slots(function: func.FuncOp) -> None:
    timeline, slots = Timeline(function), 0
    # Buffers of a small static size share slots only with each other, as those go on the stack.
    busy: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
    for op in outer_ops(function):
        if isinstance(op, machine.AllocOp):
            pool = busy[stack_bytes(op) is not None]
            if pool and pool[0][0] < timeline.start[op]:
                _, slot = heapq.heappop(pool)
            else:
                slot, slots = slots, slots + 1
            op.slot = IntegerAttr(slot, i64)
            heapq.heappush(pool, (_needed_until(op.buffer, timeline), slot))


def stack_bytes(op: machine.AllocOp) -> int | None:
    """The buffer's size, if that is static and small."""
    count = volume(op.sizes).constant
    if count is None:
        return None
    size = count * dtype_of(get_element_type_or_self(op.buffer.type)).itemsize
    return size if 0 <= size <= _MAX_STACK_BYTES else None
