"""The `join-loops` pass."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.lowering.indices import INDEX_ARITHMETIC, Index, constant_of
from narrowcast.lowering.nests import functions, is_inside
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.support import require_buffers

_EQUAL = arith.CMPI_COMPARISON_OPERATIONS.index("eq")

_Users = defaultdict[SSAValue, set[SSAValue]]
"""For a size, the others that are known in terms of it."""


@dataclass(frozen=True)
class JoinLoopsPass(ModulePass):
    """Make one long loop of two, where every buffer runs on without a gap between them.

    With `dynamic`, a nest that may have to broadcast tests for that at run time. Its code stays the
    same: the last axis is given the sizes of the others.
    """

    name = "join-loops"
    dynamic: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            require_buffers(function)
            equal: dict[SSAValue, Index] = {}
            users: _Users = defaultdict(set)
            for inner in list(function.walk()):
                if isinstance(inner, machine.LoopsOp):
                    _join(inner, equal)
                    if self.dynamic and isinstance(inner, machine.NestOp):
                        _join_at_run_time(inner)
                elif isinstance(inner, cf.AssertOp) and inner.parent_op() is function:
                    _learn(inner.arg.owner, equal, users)
            simplify(function)


def _learn(test: Operation | Block, equal: dict[SSAValue, Index], users: _Users) -> None:
    """From a check that has passed: each argument has sizes of its own, but many are the same."""
    if isinstance(test, arith.CmpiOp) and test.predicate.value.data == _EQUAL:
        kept, dropped = (Index.of(side).substitute(equal) for side in test.operands)
        for variable in dropped.variables - kept.variables:
            if dropped == Index.of(variable):
                changed = users.pop(variable, set())
                equal |= {old: equal[old].substitute({variable: kept}) for old in changed}
                equal[variable] = kept
                for other in kept.variables:
                    users[other].update(changed, [variable])


def _join(op: machine.LoopsOp, equal: Mapping[SSAValue, Index]) -> None:
    long = [axis for axis, size in enumerate(op.sizes) if constant_of(size) != 1]
    for outer, inner in pairwise(long):
        slow, fast, size = op.point[outer], op.point[inner], Index.of(op.sizes[inner])
        offsets = _offsets_using([slow, fast])
        if offsets is None or not all(
            (offset.slope(slow) - offset.slope(fast) * size).substitute(equal) == 0
            and not any(is_inside(variable, op) for variable in offset.slope(fast).variables)
            for offset in offsets
        ):
            continue
        builder = Builder.before(op)
        op.operands[inner] = (size * op.sizes[outer]).emit(builder).value
        op.operands[outer] = builder.value(1)
        slow.replace_all_uses_with(builder.value(0))


def _join_at_run_time(op: machine.NestOp) -> None:
    long = [axis for axis, size in enumerate(op.sizes) if constant_of(size) != 1]
    if len(long) < 2 or any(inner.regions for inner in op.block.ops):
        return
    last, builder = long.pop(), Builder.before(op)
    if not isinstance(op.sizes[last].owner, arith.SelectOp):  # The size of a broadcast is chosen.
        return
    fast, length, tests = op.point[last], builder.expr(op.sizes[last]), list[Expr]()
    whole = Index.of(length)
    for axis in reversed(long):
        slow, size = op.point[axis], builder.expr(op.sizes[axis])
        if (offsets := _offsets_using([slow, fast])) is None:
            break
        slopes = dict.fromkeys((offset.slope(slow), offset.slope(fast)) for offset in offsets)
        if any(
            (a == 0) != (b == 0) or any(is_inside(x, op) for x in a.variables | b.variables)
            for a, b in slopes
        ):
            break
        gaps = [(a - b * whole).emit(builder) for a, b in slopes]
        runs_on = reduce(Expr.__or__, gaps, size.like(0)).compare("eq", 0)
        tests.append(runs_on | size.compare("eq", 1))
        joins = reduce(Expr.__and__, tests)
        whole *= size
        length = joins.select(whole.emit(builder), length)
        op.operands[axis], op.operands[last] = joins.select(1, size).value, length.value


def _offsets_using(indices: list[SSAValue]) -> list[Index] | None:
    """The offsets that are computed from the indices; None if those have any other use."""
    offsets: list[Index] = []
    pending, derived = list(indices), set(indices)
    while pending:
        value = pending.pop()
        for use in value.uses:
            user = use.operation
            if isinstance(user, INDEX_ARITHMETIC):
                pending += {user.result} - derived
                derived.add(user.result)
            elif _is_offset(user, use.index):
                offsets.append(Index.of(value))
            else:
                return None
    opaque = derived - set(indices)
    return None if any(offset.variables & opaque for offset in offsets) else offsets


def _is_offset(op: Operation, operand: int) -> bool:
    return operand == {machine.ReadOp.name: 1, machine.WriteOp.name: 2}.get(op.name)
