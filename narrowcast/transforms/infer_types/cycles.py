"""Finds the sizes that a loop or a recursion keeps.

Such a size follows only from itself, so the solver cannot prove it. Here each value starts as what
first reaches it, and gives up a size whenever something else arrives. What is left is true.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects.inference import Known
from narrowcast.transforms.infer_types.junctions import Junction, shared
from narrowcast.transforms.infer_types.rules import Fact, implied_by
from narrowcast.transforms.infer_types.solver import refined, set_type

Step: TypeAlias = Operation | Junction


def kept_sizes(ops: Sequence[Operation], junctions: Sequence[Junction]) -> list[Fact]:
    """Facts about the junctions' targets. The types are as they were when this returns."""
    closed = [junction for junction in junctions if not junction.unseen_sources]
    if all(len(junction.slots) == 1 for junction in closed):
        return []
    flow = _Flow([*ops, *closed])
    try:
        flow.run()
    finally:
        for value, type in flow.proven.items():
            set_type(value, type)
    return [
        (junction.op, target, flow.guesses[target])
        for junction in closed
        for target in junction.targets
        if target in flow.guesses
    ]


def _outputs(step: Step) -> Sequence[SSAValue]:
    return step.targets if isinstance(step, Junction) else step.results


class _Flow:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.proven = {value: value.type for step in steps for value in _outputs(step)}
        self.guesses: dict[SSAValue, Known] = {}
        """For each of those values that has been reached, what holds of all that reached it."""
        self._users: dict[SSAValue, list[Step]] = defaultdict(list)
        self._arrived: dict[Junction, Known] = {}
        self._awaited: dict[Operation, set[SSAValue]] = {}
        self._news: deque[SSAValue] = deque()
        for step in steps:
            inputs = step.sources if isinstance(step, Junction) else step.operands
            for value in dict.fromkeys(inputs):
                self._users[value].append(step)
            if isinstance(step, Operation):
                self._awaited[step] = set(inputs)

    def run(self) -> None:
        self._news.extend(value for value in self._users if value not in self.proven)
        ready = dict.fromkeys(op for op, awaited in self._awaited.items() if not awaited)
        while self._news or ready:
            while self._news:
                value = self._news.popleft()
                for step in self._users.get(value, ()):
                    if isinstance(step, Junction):
                        self._arrive(step, Known.of(value))
                    else:
                        self._awaited[step].discard(value)
                        if not self._awaited[step]:
                            ready[step] = None
            for op in ready:
                self._evaluate(op)
            ready.clear()

    def _arrive(self, junction: Junction, known: Known) -> None:
        before = self._arrived.get(junction)
        now = self._arrived[junction] = shared([known, before or known])
        if now != before:
            for target in junction.targets:
                self._reach(target, now)

    def _evaluate(self, op: Operation) -> None:
        found: dict[SSAValue, Known] = dict.fromkeys(op.results, Known())
        for result in op.results:
            set_type(result, self.proven[result])
        # An op that cannot run on a guess yields nothing, so anything may be said of its results.
        with suppress(VerifyException):
            for value, known in implied_by(op):
                if value in found:
                    found[value] = found[value].merged(known) or found[value]
        for result, known in found.items():
            self._reach(result, known)

    def _reach(self, value: SSAValue, known: Known) -> None:
        proven, before = Known.of(self.proven[value]), self.guesses.get(value)
        known = proven.merged(known) or proven
        now = self.guesses[value] = shared([known, before or known])
        set_type(value, refined(self.proven[value], now))
        if now != before:
            self._news.append(value)
