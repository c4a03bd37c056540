"""The `hoist-checks` pass."""

from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr
from narrowcast.lowering.indices import Index
from narrowcast.lowering.nests import erase, functions, is_inside, outer_ops
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.support import require_buffers

_UNSIGNED_LESS = arith.CMPI_COMPARISON_OPERATIONS.index("ult")


@dataclass(frozen=True)
class HoistChecksPass(ModulePass):
    """Check the bounds of an index once, before its loop, if it counts up or stands still.

    The index into a dynamic size that may have to be broadcast does one or the other.
    """

    name = "hoist-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            require_buffers(function)
            for loops in [x for x in outer_ops(function) if isinstance(x, machine.LoopsOp)]:
                for check in list(loops.block.ops):
                    if isinstance(check, cf.AssertOp):
                        _hoist(check, loops)
            simplify(function)


def _hoist(check: cf.AssertOp, op: machine.LoopsOp) -> None:
    test = check.arg.owner
    if not isinstance(test, arith.CmpiOp) or test.predicate.value.data != _UNSIGNED_LESS:
        return
    if test.lhs.type != INDEX or is_inside(test.rhs, op):
        return
    index = Index.of(test.lhs)
    for counter, size in zip(op.point, op.sizes):
        first, stride = index.substitute({counter: 0}), index.slope(counter)
        if any(is_inside(variable, op) for variable in first.variables | stride.variables):
            continue
        # With a longer stride, an index could wrap around between its two ends.
        if stride.is_zero_or_one:
            builder, last = Builder.before(op), first + stride * (Index.of(size) - 1)
            ends = [end.emit(builder).compare("ult", test.rhs) for end in (first, last)]
            empties = [builder.expr(extent) < 1 for extent in op.sizes]
            builder.require(reduce(Expr.__or__, empties, ends[0] & ends[1]), check.msg.data)
            erase(check)
            return
