"""The `plan-memory` pass."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, UnitAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import dtype_of
from narrowcast.dialects.builder import Builder
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.hoisting import size_outside
from narrowcast.lowering.indices import volume
from narrowcast.lowering.liveness import Timeline
from narrowcast.lowering.nests import all_ops, functions, is_inside

# Even a thread with a small stack has this much.
_FRAME_BYTES = 64 << 10
_MAX_STACK_BYTES = 8 << 10
# Threads would all contend for the scratch memory at every step, so any tile must fit.
_MAX_PARALLEL_STACK_BYTES = 16 << 10


class _Results(NamedTuple):
    """All that a loop or a branch gives of one type. Any buffer that it carries may be any."""

    op: Operation
    type: Attribute


_Name: TypeAlias = SSAValue | _Results
_Starts: TypeAlias = dict[machine.AllocOp, int]


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Allocate outside loops, and give buffers that are never needed together the same slot.

    Results are allocated before the work starts, where their sizes allow it.
    """

    name = "plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            # A large function outgrows the caches, so the timeline's is the only walk over it.
            timeline, work = Timeline(function), first_work(function)
            prologue = set(takewhile(lambda x, end=work: x is not end, function.body.block.ops))
            frames: dict[Operation, _Starts] = defaultdict(dict)
            for inner in timeline.start:
                if type(inner) is machine.ResultOp:
                    _hoist(inner, work, prologue)
                elif type(inner) is machine.AllocOp:
                    frames[_frame_of(inner)][inner] = timeline.start[_hoist(inner, work, prologue)]
            for starts in frames.values():
                _assign_slots(starts, timeline)


def allocs_of(frame: func.FuncOp | machine.ParallelOp) -> list[machine.AllocOp]:
    """A function has slots of its own, and so has each run of a parallel body."""
    allocs = [op for op in all_ops(frame) if type(op) is machine.AllocOp]
    return [op for op in allocs if _frame_of(op) is frame]


def _frame_of(op: Operation) -> Operation:
    return next(x for x in ancestors(op) if isinstance(x, func.FuncOp | machine.ParallelOp))


def _stack_limit(op: machine.AllocOp) -> int:
    return _MAX_STACK_BYTES if isinstance(_frame_of(op), func.FuncOp) else _MAX_PARALLEL_STACK_BYTES


def first_work(function: func.FuncOp) -> Operation | None:
    return next((op for op in function.body.block.ops if op.regions), None)


def _hoist(op: machine.BufferOp, work: Operation | None, prologue: set[Operation]) -> Operation:
    """Returns the op whose place it takes. `prologue` has the ops before the first `work`."""
    place: Operation = op
    while isinstance(loop := place.parent_op(), scf.ForOp):
        if any(is_inside(size, loop) for size in op.sizes):
            break
        op.operands = [size_outside(Builder.before(loop), [loop], size) for size in op.sizes]
        place = loop
    if isinstance(op, machine.ResultOp) and work and op.parent is work.parent:
        makers = {size.owner for size in op.sizes if isinstance(size.owner, Operation)}
        if op not in prologue and makers <= prologue:
            place = work
    if place is not op and place.parent is not None:
        op.detach()
        place.parent.insert_op_before(op, place)
    return place


def _own_span(buffer: _Name, timeline: Timeline) -> tuple[list[int], set[_Name]]:
    """The times at which a buffer is needed under this name, and the results that it may become."""
    if isinstance(buffer, _Results):
        return [], {x for x in buffer.op.results if x.type == buffer.type}
    times, heirs = list[int](), set[_Name]()
    for time, use in timeline.uses(buffer):
        times.append(time)
        user = use.operation
        holder = user.parent_op() if user.has_trait(IsTerminator) else user
        if isinstance(holder, scf.ForOp | scf.WhileOp | scf.IfOp):
            if not isinstance(holder, scf.IfOp):
                times += timeline.start[holder], timeline.end[holder]
            heirs.add(_Results(holder, buffer.type))
    return times, heirs


def _lifetimes(starts: _Starts, timeline: Timeline) -> dict[Operation, list[int]]:
    """A buffer that goes into or out of a region lives on there, and in its op's results."""
    own_span = cache(partial(_own_span, timeline=timeline))
    # The first and last time of each, worked out once, as many buffers may have the same heirs.
    ends: dict[_Name, list[int]] = {}
    pending: list[_Name] = [op.buffer for op in starts]
    while pending:
        times, heirs = own_span(pending[-1])
        if missing := [heir for heir in heirs if heir not in ends]:
            pending += missing
        else:
            ends[pending.pop()] = _extremes([*times, *(x for heir in heirs for x in ends[heir])])
    return {op: _extremes([start, *ends[op.buffer]]) for op, start in starts.items()}


def _extremes(times: list[int]) -> list[int]:
    return [min(times), max(times)] if times else []


def _assign_slots(starts: _Starts, timeline: Timeline) -> None:
    lifetimes = _lifetimes(starts, timeline)
    # Buffers of a small static size share slots only with each other, as those go on the stack.
    busy: dict[bool, list[tuple[int, int]]] = {True: [], False: []}
    slots = stacked = 0
    for op in sorted(starts, key=lambda op: lifetimes[op][0]):
        start, end = lifetimes[op]
        small = stack_bytes(op) is not None
        if small and not _has_vacancy(busy[True], start):
            stacked += 1
            small = stacked * _stack_limit(op) <= _FRAME_BYTES
        if _has_vacancy(busy[small], start):
            _, slot = heapq.heappop(busy[small])
        else:
            slot, slots = slots, slots + 1
        op.slot = IntegerAttr(slot, i64)
        op.on_stack = UnitAttr() if small else None
        heapq.heappush(busy[small], (end, slot))


def _has_vacancy(busy: list[tuple[int, int]], time: int) -> bool:
    return bool(busy) and busy[0][0] < time


def static_bytes(op: machine.AllocOp) -> int | None:
    """The buffer's size, if that is static."""
    count = volume(op.sizes).constant
    if count is None or count < 0:
        return None
    return count * dtype_of(get_element_type_or_self(op.buffer.type)).itemsize


def stack_bytes(op: machine.AllocOp) -> int | None:
    """The buffer's size, if that is static and small."""
    size = static_bytes(op)
    return size if size is not None and size <= _stack_limit(op) else None
