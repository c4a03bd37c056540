"""When the products in and around a recurrence's steps repay threads.

A step's product is shared from far less work than any other, as each thread's weights stay cached.
"""

from functools import reduce
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Expr
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.cpu.work import Work, contractions_in
from narrowcast.lowering.indices import Index, constant_of, volume
from narrowcast.lowering.nests import nests_in


class Sharing(NamedTuple):
    work: Index
    """What counts of it toward threads."""
    least: int
    period: int | None = None
    """The columns of the steps that come next. A projection has that many for each gate."""


class Steps:
    """Must be made, and asked, before any product in `scope` is tiled."""

    def __init__(self, scope: Operation, target: Target) -> None:
        self._target = target
        self._deeper: dict[Operation, list[machine.NestOp]] = {}
        """For a loop, the products in the loops inside it."""
        self._are_alone: dict[Operation, Index] = {}
        for nest in filter(contractions_in, nests_in(scope)):
            for loop in [x for x in ancestors(nest) if isinstance(x, scf.ForOp)][1:]:
                self._deeper.setdefault(loop, []).append(nest)

    def sharing(self, nest: machine.NestOp) -> Sharing:
        own, loop = self._by_itself(nest), nest.parent_op()
        if loop is None or loop not in self._deeper:
            return own
        sums = volume(nest.sizes) * sum(len(op.sums) for op in contractions_in(nest))
        crossing = self._runs_alone(loop) * sums * thresholds.SUM_CROSSING
        step = self._deeper[loop][0]
        columns = step.sizes[step.point.index(contractions_in(step)[0].column)]
        return Sharing(own.work - crossing, own.least, constant_of(columns))

    def _by_itself(self, nest: machine.NestOp, estimates: Work | None = None) -> Sharing:
        """`estimates` says where it is computed, if that is to be outside several loops."""
        loop = nest.parent_op() if contractions_in(nest) else None
        if isinstance(loop, scf.ForOp) and loop not in self._deeper:
            return Sharing(self._of_step(nest, loop, estimates), thresholds.STEP_SHARE)
        return Sharing((estimates or Work(nest, self._target)).of(nest), thresholds.NEST_SHARE)

    def _of_step(self, nest: machine.NestOp, loop: scf.ForOp, estimates: Work | None) -> Index:
        """No more than lets each thread have the usual share of all the steps together."""
        loops = [x for x in (loop.parent_op(), loop) if isinstance(x, scf.ForOp)]
        estimates = estimates or Work(loops[0], self._target)
        trips, work = volume(map(estimates.trips, loops)), estimates.of(nest)
        if estimates.of_point(nest).estimate < thresholds.STATE_CROSSING:
            return Index.of(0)
        if work.constant is not None and work.constant < 2 * thresholds.STEP_SHARE:
            return work
        builder, ratio = estimates.builder, thresholds.NEST_SHARE // thresholds.STEP_SHARE
        whole = (work * trips).emit(builder)
        return Index.of((whole // max(ratio, 1)).min(work.emit(builder)))

    def _runs_alone(self, loop: Operation) -> Index:
        """1 if none of the products in the loops inside this one is shared, and otherwise 0."""
        if loop not in self._are_alone:
            estimates = Work(loop, self._target)
            threads = self.most_threads(self._deeper[loop], estimates)
            self._are_alone[loop] = Index.of((threads < 2).select(1, 0))
        return self._are_alone[loop]

    def most_threads(self, nests: list[machine.NestOp], estimates: Work) -> Expr:
        """How many the largest of some nests could use."""
        plans = [self._by_itself(nest, estimates) for nest in nests]
        return reduce(Expr.max, [x.work.emit(estimates.builder).max(0) // x.least for x in plans])
