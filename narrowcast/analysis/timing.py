"""Times rival calls so that a machine's noise touches them all alike."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")

_ROUNDS = 7
_TURN_SECONDS = 0.03
# Shorter calls are timed in runs of about this long, so that reading the clock does not count.
_SAMPLE_SECONDS = 1e-4


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result of one call, and the seconds that it took."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def seconds_per_call(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each call's best median, over rounds in which the calls take turns."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            _wait_for_idle_workers()
            best[name] = min(best[name], _median_seconds(call))
    return best


def _median_seconds(call: Callable[[], object]) -> float:
    _, warm_up = timed(call)
    repeats = range(math.ceil(_SAMPLE_SECONDS / max(warm_up, 1e-7)))
    samples: list[float] = []
    deadline = time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < deadline or not samples:
        for _ in repeats:
            call()
        samples.append((time.perf_counter() - start) / len(repeats))
    return statistics.median(samples)


def _wait_for_idle_workers() -> None:
    """Thread pools spin for a while after a call, which would slow the next rival down."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return
