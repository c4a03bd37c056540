"""Finds the fastest precisions for a model's layers whose error stays within a budget."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from narrowcast.analysis.calibration import Sample, Statistics, collect
from narrowcast.analysis.costs import Costs, Workload, measured_costs
from narrowcast.analysis.decision import Decision, Point, Tuning
from narrowcast.analysis.holdout import Split, split
from narrowcast.analysis.search import Assignment, Gains, Trial, search
from narrowcast.analysis.sensitivity import NARROW
from narrowcast.analysis.study import Study, workers
from narrowcast.analysis.survey import survey
from narrowcast.analysis.switches import Forms
from narrowcast.analysis.timing import seconds_per_call
from narrowcast.analysis.workers import progress
from narrowcast.errors import Error
from narrowcast.explanation import LayerPrecision
from narrowcast.runtime.codegen import cpu_code
from narrowcast.runtime.program import Program, load
from narrowcast.transforms.layers import BYTES, Layer, choose_layers, fix_names
from narrowcast.transforms.narrow_layers import narrow_layers

GivenCosts: TypeAlias = Callable[[str, str], float]
"""The seconds that a layer, by its name, takes in a precision."""

# A form must save this share of its layer's time, and of the average layer's.
_LAYER_GAIN = 0.05
# The whole result must save this share of the model's time.
_MODEL_GAIN = 0.02
# The switchable program computes what the real one does, so it is rare that one of these fails.
_MOST_VERIFIED = 4


class _Built(NamedTuple):
    """An assignment, really narrowed and compiled."""

    module: ModuleOp
    layers: Sequence[LayerPrecision]
    program: Program


def tune_layers(
    study: Study,
    max_error: float,
    pin: Mapping[str, str] | None,
    calibration: object,
    costs: GivenCosts | None,
    executor: Executor | None,
) -> Tuning:
    if not _is_number(max_error) or max_error < 0:
        raise Error(f"the error budget must be a finite number, 0 or more, not {max_error!r}")
    if costs is not None and not callable(costs):
        raise Error(f"costs must be a function of (layer, precision), not {costs!r}")
    if not isinstance(pin, Mapping | None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"pin must map names of layers to precisions, not be {pin!r}")
    tuner = _Tuner(study, float(max_error), pin or {}, calibration)
    with workers(executor) as pool:
        tuner.find_costs(costs, pool)
        tuner.search(pool)
    return tuner.conclude(is_timed=costs is None)


def worthwhile(costs: Costs) -> Gains:
    """The gains that are more than noise, and enough to be worth any error."""
    average = sum(each["f32"] for each in costs.values()) / max(len(costs), 1)
    gains = {
        name: {
            precision: each["f32"] - seconds
            for precision, seconds in each.items()
            if each["f32"] - seconds > _LAYER_GAIN * max(each["f32"], average)
        }
        for name, each in costs.items()
    }
    return {name: each for name, each in gains.items() if each}


class _Tuner:
    def __init__(
        self, study: Study, budget: float, pin: Mapping[str, str], calibration: object
    ) -> None:
        self.study, self.budget = study, budget
        self.layers = {layer.name: layer for layer in study.layers}
        self.pins = choose_layers(study.prepared.module, pin)
        self.fixed = {n: p for n, p in self.pins.items() if p != self.layers[n].precision}
        for name, precision in self.fixed.items():
            if obstacle := self.layers[name].obstacle(precision):
                raise Error(f"cannot pin {name!r} to {precision}: {obstacle}")
        seen = None if calibration is None else study.read(calibration, "calibration")
        self.statistics: Statistics | None = None
        self.plain = self._build({})
        if seen:
            self.split = Split(seen, [study.samples], "calibrated on data apart from the inputs")
        else:
            self.split = split(study.samples, study.prepared.signature, self._takes_part)
        self.exact = study.run(self.plain.program, self.split.checks)
        study.require_numbers(self.exact)
        self.workload = Workload(study.prepared.module)
        self.costs: Costs = {}
        self.gains: Gains = {}
        self.trials: list[Trial] = []

    def _takes_part(self, half: Sample) -> bool:
        """Whether half of the one sample is fewer steps or items, and not half of a frame."""
        if self.study.metric is not None:  # It may hold labels for the whole sample.
            return False
        part, whole = [*half.values()], [*self.study.samples[0].values()]
        try:
            results = zip(self.plain.program(*part), self.plain.program(*whole))
        except Error:
            return False
        is_leading = any(a.shape[:1] != b.shape[:1] for a, b in zip(part, whole))
        return is_leading or any(a.shape != b.shape for a, b in results)

    def find_costs(self, given: GivenCosts | None, executor: Executor) -> None:
        survey(self.study, self.workload.watch)
        forms = {name: each for name, x in self.layers.items() if (each := self._open_to(x))}
        if given is not None:
            self.costs = {n: {p: _cost(given, n, p) for p in ["f32", *forms[n]]} for n in forms}
        elif forms:
            self.costs = measured_costs(self.study, self.workload, forms, executor)
        self.gains = {n: x for n, x in worthwhile(self.costs).items() if n not in self.pins}

    def _open_to(self, layer: Layer) -> list[str]:
        """Nothing is known of a layer that the samples do not reach, so it stays as it is."""
        if layer.precision != "f32" or not self.workload.runs[layer.name]:
            return []
        allowed = [self.pins[layer.name]] if layer.name in self.pins else NARROW
        return [each for each in allowed if each != "f32" and not layer.obstacle(each)]

    def search(self, executor: Executor) -> None:
        """Only the forms that gain time are calibrated, compiled and tried."""
        forms: Forms = {n: [*x] for n, x in self.gains.items()} | {
            name: [precision] for name, precision in self.fixed.items()
        }
        quantized = [name for name in forms if "int8" in forms[name]]
        if quantized and self.split.calibration:
            prepared, seen = self.study.prepared, self.split.calibration
            with progress("calibrating"):
                self.statistics = collect(
                    prepared.module, seen, prepared.entry, quantized, may_equalize=True
                )
        if self.gains:
            errors_of = self.study.trials(executor, forms, self.statistics, self.split.checks)
            self.trials = search(
                self.gains, lambda many: errors_of([{**self.fixed, **x} for x in many]), self.budget
            )

    def conclude(self, is_timed: bool) -> Tuning:
        floor = self._build(self.fixed) if self.fixed else self.plain
        if (error := self._error(floor)) > self.budget:
            who = "the pinned layers alone give" if self.fixed else "the model as written gives"
            raise Error(f"{who} an error of {error:.3g}, above the budget of {self.budget:g}")
        entrants = {"plain": self.plain, "floor": floor}
        assignments: dict[str, Assignment] = {"plain": {}, "floor": self.fixed}
        if verified := self._fastest_verified():
            assignments["best"], entrants["best"] = verified
        if is_timed:
            seconds = self._race(entrants)
        else:
            seconds = {role: self._layer_seconds(each) for role, each in assignments.items()}
        fits = "best" in entrants
        is_faster = fits and seconds["best"] < seconds["floor"] * (1 - _MODEL_GAIN)
        winner = "best" if is_faster else "floor"
        has_int8 = "int8" in assignments[winner].values()

        def point(role: str) -> Point:
            size = sum(layer.weight_bytes for layer in entrants[role].layers)
            return Point(self._error(entrants[role]), seconds[role], size)

        return Tuning(
            module=entrants[winner].module,
            layers=[
                self._decision(layer, fits and not is_faster) for layer in entrants[winner].layers
            ],
            max_error=self.budget,
            result=point(winner),
            baseline=point("plain"),
            trials=[self._estimate(each, seconds["plain"]) for each in self.trials],
            verdict=self._verdict(is_faster, fits),
            measure=self.study.measure,
            verification=self.split.description if has_int8 else "verified on the inputs",
            is_timed=is_timed,
        )

    def _build(self, assignment: Assignment) -> _Built:
        with progress("compiling"):
            module = self.study.prepared.module.clone()
            fix_names(module)
            layers = narrow_layers(module, assignment, self.statistics)
            spent = replace(self.study.prepared, module=module.clone())
            return _Built(module, layers, load(cpu_code(spent, self.study.options)))

    def _error(self, built: _Built) -> float:
        return self.study.error(self.study.run(built.program, self.split.checks), self.exact)

    def _fastest_verified(self) -> tuple[Assignment, _Built] | None:
        passing = [each for each in self.trials if each.assignment and each.error <= self.budget]
        for trial in passing[:_MOST_VERIFIED]:
            assignment = {**self.fixed, **trial.assignment}
            if self._error(built := self._build(assignment)) <= self.budget:
                return assignment, built
        return None

    def _race(self, entrants: Mapping[str, _Built]) -> dict[str, float]:
        arguments = self.study.samples[0].values()
        calls = {str(id(x)): partial(x.program, *arguments) for x in entrants.values()}
        with progress("timing the result"):
            seconds = seconds_per_call(calls)
        return {role: seconds[str(id(built))] for role, built in entrants.items()}

    def _layer_seconds(self, assignment: Assignment) -> float:
        return sum(each[assignment.get(name, "f32")] for name, each in self.costs.items())

    def _estimate(self, trial: Trial, plain_seconds: float) -> Point:
        assignment = {**self.fixed, **trial.assignment}
        before, after = self._layer_seconds({}), self._layer_seconds(assignment)
        # By themselves, the layers may take longer than the whole model does.
        seconds = plain_seconds - (before - after) * min(1, plain_seconds / before)
        size = sum(
            layer.weight_bytes * BYTES[assignment.get(name, "f32")] // BYTES["f32"]
            for name, layer in self.layers.items()
        )
        return Point(trial.error, seconds, size)

    def _decision(self, layer: LayerPrecision, is_no_faster: bool) -> Decision:
        name = layer.name
        alone = {
            precision: trial.error
            for trial in self.trials
            if len(trial.assignment) == 1 and (precision := trial.assignment.get(name))
        }
        gains = self.gains.get(name, {})
        if name in self.pins:
            reason = "pinned"
        elif self.layers[name].precision != "f32":
            reason = "already narrow"
        elif not self.workload.runs[name]:
            reason = "not reached by these inputs"
        elif name not in self.costs:
            reason = self.layers[name].obstacle("int8") or ""
        elif not gains:
            reason = "nothing narrower saves enough time"
        elif (fastest := max(gains, key=gains.__getitem__)) == layer.precision:
            reason = "the fastest form"
        elif alone[fastest] > self.budget:
            reason = f"{fastest} alone gives an error of {alone[fastest]:.2g}"
        elif is_no_faster:
            reason = "the whole model is no faster for it"
        else:
            reason = f"{fastest} does not fit beside the others"
        if layer.precision == "int8" and layer.reason:  # It says what calibration did.
            reason += f"; {layer.reason}"
        return Decision(replace(layer, reason=reason), self.costs.get(name, {}), alone)

    def _verdict(self, is_faster: bool, fits: bool) -> str:
        if is_faster:
            return ""
        is_f32 = all(layer.precision == "f32" for layer in self.study.layers)
        stays = f"the model stays {'in f32' if is_f32 else 'as it is'}"
        if self.fixed:
            stays = "only the pinned layers are narrowed"
        if not self.layers:
            return f"there is no matmul, convolution or recurrent layer, so {stays}"
        if self.gains and not fits:
            return f"nothing narrower fits the budget of {self.budget:g}, so {stays}"
        return f"nothing narrower both fits the budget and is faster, so {stays}"


def _is_number(value: object) -> bool:
    return not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value)


def _cost(given: GivenCosts, name: str, precision: str) -> float:
    seconds = given(name, precision)
    if not _is_number(seconds) or seconds <= 0:
        raise Error(f"the cost of {name!r} in {precision} must be above 0, not {seconds!r}")
    return float(seconds)
