"""When products repay threads, and above all those in and around a recurrence's steps.

A step's product is shared from far less work than any other, as each thread's weights stay cached.
How much less depends on the distance between the cores, which only the pool can know.
"""

from functools import reduce
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder, Expr
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.cpu.thresholds import Distance
from narrowcast.lowering.cpu.work import Work, contractions_in
from narrowcast.lowering.indices import Index, constant_of, volume
from narrowcast.lowering.nests import nests_in


class Sharing(NamedTuple):
    work: Index
    """What counts of it toward threads."""
    least: int
    period: int | None = None
    """The columns of the steps that come next. A projection has that many for each gate."""

    def threads(self, builder: Builder) -> Expr:
        return self.work.emit(builder).max(0) // self.least


class Steps:
    """Must be made, and asked, before any product in `scope` is tiled."""

    def __init__(self, scope: Operation, target: Target, distance: Distance) -> None:
        self._target, self._distance = target, distance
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
        crossing = self._runs_alone(loop) * sums * self._distance.sum_crossing
        step = self._deeper[loop][0]
        columns = step.sizes[step.point.index(contractions_in(step)[0].column)]
        return Sharing(own.work - crossing, own.least, constant_of(columns))

    def _by_itself(self, nest: machine.NestOp, estimates: Work | None = None) -> Sharing:
        """`estimates` says where it is computed, if that is to be outside several loops."""
        loop, distance = nest.parent_op() if contractions_in(nest) else None, self._distance
        if isinstance(loop, scf.ForOp) and loop not in self._deeper:
            return Sharing(self._of_step(nest, loop, estimates), distance.step_share)
        return Sharing((estimates or Work(nest, self._target)).of(nest), distance.share)

    def _of_step(self, nest: machine.NestOp, loop: scf.ForOp, estimates: Work | None) -> Index:
        """No more than lets each thread have the usual share of all the steps together."""
        loops = [x for x in (loop.parent_op(), loop) if isinstance(x, scf.ForOp)]
        estimates = estimates or Work(loops[0], self._target)
        trips, work = volume(map(estimates.trips, loops)), estimates.of(nest)
        distance = self._distance
        if estimates.of_point(nest).estimate < distance.state_crossing:
            return Index.of(0)
        if work.constant is not None and work.constant < 2 * distance.step_share:
            return work
        builder, ratio = estimates.builder, distance.share // distance.step_share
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
        return reduce(Expr.max, [plan.threads(estimates.builder) for plan in plans])
