"""What sensitivity and tuning share: a model, its samples, and the measure of its error."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from narrowcast.analysis.accuracy import relative_error
from narrowcast.analysis.calibration import Sample, Statistics, samples_of
from narrowcast.analysis.portable import Machine, load_here
from narrowcast.analysis.search import Assignment
from narrowcast.analysis.switches import Forms, switchable, switches_for
from narrowcast.analysis.workers import Job, local_processes, progress
from narrowcast.dialects.arrays import Array
from narrowcast.errors import Error
from narrowcast.explanation import printable
from narrowcast.runtime.codegen import cpu_code
from narrowcast.runtime.options import Options
from narrowcast.runtime.prepare import prepare
from narrowcast.runtime.program import ObjectCode, Program
from narrowcast.services import needs_world
from narrowcast.transforms.layers import layers_of

Results: TypeAlias = tuple[Array, ...]
Metric: TypeAlias = Callable[[Results, Results], float]
"""The error of one sample's results, given those of the model as it is written."""

Groups: TypeAlias = Sequence[Sequence[Sample]]
Outcome: TypeAlias = list[list[Results]]
"""The results for each sample of each group."""


class Study:
    def __init__(
        self,
        module: ModuleOp,
        inputs: object,
        outputs: str | Iterable[str] | None,
        metric: Metric | None,
        options: Options,
    ) -> None:
        if metric is not None and not callable(metric):
            raise Error(f"metric must be a function of (results, exact), not {metric!r}")
        self.options, self.metric = options, metric
        self.prepared = prepare(module, options.entry)
        if needs_world(module):
            raise Error("the model exchanges data between ranks, so no trial can run it alone")
        self.layers = layers_of(module)
        names = [result.name for result in self.prepared.signature.results]
        self.outputs = _chosen(names, outputs)
        self._positions = [names.index(name) for name in self.outputs]
        self.samples = self.read(inputs, "inputs")

    def read(self, source: Any, option: str) -> list[Sample]:
        # An iterable may fill one buffer over and over.
        samples = samples_of(source, self.prepared.signature, option)
        return [{name: array.copy() for name, array in sample.items()} for sample in samples]

    @property
    def measure(self) -> str:
        """What the error is, in words."""
        if self.metric is not None:
            return "the given metric"
        names = ", ".join(map(printable, self.outputs))
        which = f"the worst output ({names})" if len(self.outputs) > 1 else names
        return f"the relative L2 error of {which}"

    def run(self, program: Program, groups: Groups) -> Outcome:
        return _run(program, groups, self._positions)

    def require_numbers(self, exact: Outcome) -> None:
        """With no number to compare, every precision would seem to be exact."""
        arrays = (array for group in exact for results in group for array in results)
        if self.metric is None and not any(np.isfinite(array).any() for array in arrays):
            raise Error(
                "on these inputs the model's outputs are empty, or all inf or NaN, "
                "so no error can be measured"
            )

    def error(self, outcome: Outcome | None, exact: Outcome) -> float:
        """That of the worst group. It is infinite, and never NaN, if the results are of no use."""
        if outcome is None:
            return math.inf
        errors = [self._group_error(ours, theirs) for ours, theirs in zip(outcome, exact)]
        return max(math.inf if math.isnan(error) else error for error in errors)

    def _group_error(self, group: Sequence[Results], exact: Sequence[Results]) -> float:
        if self.metric is None:
            return max(map(_pooled_error, zip(*group), zip(*exact)))
        return sum(map(_number, map(self.metric, group, exact))) / len(group)

    def trials(
        self, executor: Executor, forms: Forms, statistics: Statistics | None, groups: Groups
    ) -> Callable[[Sequence[Assignment]], Iterator[float]]:
        """Compile once, for a function that gives the errors of any assignments among `forms`."""
        with progress("compiling with switches"):
            # Workers run side by side, so each keeps to one core.
            options = replace(self.options, threads=1)
            code = cpu_code(switchable(self.prepared, forms, statistics), options)
        runner = _Runner(code, Machine.here(options.cpu), groups, self._positions)
        exact = _run(load_here(code), groups, self._positions, switches_for(forms, {}))
        self.require_numbers(exact)
        job = Job(executor, runner)

        def errors(assignments: Sequence[Assignment]) -> Iterator[float]:
            switches = (switches_for(forms, each) for each in assignments)
            for outcome in job.map(switches, len(assignments), "trying precisions"):
                yield self.error(outcome, exact)

        return errors


def workers(executor: Executor | None) -> AbstractContextManager[Executor]:
    """The caller's executor, which stays open, or else local processes."""
    if executor is None:
        return local_processes()
    if not isinstance(executor, Executor):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    return nullcontext(executor)


class _Runner:
    """Runs the switchable program on a worker."""

    def __init__(
        self, code: ObjectCode, machine: Machine, groups: Groups, positions: Sequence[int]
    ) -> None:
        self._code, self._machine, self._groups, self._positions = code, machine, groups, positions

    @cached_property
    def _program(self) -> Program:
        self._machine.require()
        return load_here(self._code)

    def __call__(self, switches: Array) -> Outcome | None:
        program = self._program
        try:
            return _run(program, self._groups, self._positions, switches)
        except Error:  # A value has moved so far that one of the model's own checks fails.
            return None


def _run(program: Program, groups: Groups, positions: Sequence[int], *extra: Array) -> Outcome:
    def results_of(sample: Sample) -> Results:
        results = program(*sample.values(), *extra)
        return tuple(results[position] for position in positions)

    return [[*map(results_of, group)] for group in groups]


def _chosen(names: Sequence[str], outputs: str | Iterable[str] | None) -> list[str]:
    is_single = isinstance(outputs, str) or not hasattr(outputs, "__iter__")
    chosen: list[Any] = [*names] if outputs is None else [outputs] if is_single else [*outputs]
    for name in chosen:
        if name not in names:
            raise Error(f"there is no output {name!r}; the model has {', '.join(map(repr, names))}")
    if not chosen:
        raise Error("there is no output to compare")
    return chosen


def _pooled_error(results: Sequence[Array], exact: Sequence[Array]) -> float:
    """One output's, over all samples. An inf or a NaN that stays as it was does not count."""
    if any(ours.shape != theirs.shape for ours, theirs in zip(results, exact)):
        return math.inf
    ours, theirs = (np.concatenate(x, axis=None).astype(np.float64) for x in (results, exact))
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    counts = np.isfinite(theirs) | ~same
    error = relative_error(ours[counts], theirs[counts])
    return math.inf if math.isnan(error) else error


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise Error(f"the metric must return a number, not {type(value).__name__}") from None
