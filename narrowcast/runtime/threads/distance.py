"""Generates the code that tells whether the workers' cores are near the caller's.

A cache line takes four times as long between chiplets as within one, and the system moves threads,
or a host its guests' cores, at any time. So the caller times its look at the last worker's seat.
"""

from typing import Any

from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.llvm.parts import Job
from narrowcast.lowering.llvm.types import SIZE
from narrowcast.runtime.threads.memory import Routine, Seat, Shared, State, Words


def measure_distance(b: Routine, seat: Words) -> None:
    """For the caller that has just done its own piece of a job."""
    start = b.now()
    state = seat.get(Seat.STATE, "acquire")
    is_slow = b.test(b.sub(b.now(), start), ">", thresholds.NEAR_LOOK)
    with b.when(state, "!=", State.OFFERED):  # Or else the line has not been to the other core.
        more = b.add(b.shared.get(Shared.SLOW_LOOKS), SIZE(1))
        b.shared.set(Shared.SLOW_LOOKS, b.select(is_slow, more, SIZE(0)))


def useful_threads(b: Routine, job: Job) -> Any:
    """Jobs that stay with their caller measure nothing, so now and then the verdict lapses."""
    is_far = b.test(b.shared.get(Shared.SLOW_LOOKS), ">=", thresholds.SLOW_LOOKS)
    with b.if_then(b.and_(is_far, b.test(job.far_threads, "<", 2))):
        forgone = b.add(b.shared.get(Shared.FORGONE), job.work)
        b.shared.set(Shared.FORGONE, forgone)
        with b.when(forgone, ">", thresholds.RETRY_WORK):
            b.shared.set(Shared.FORGONE, 0)
            b.shared.set(Shared.SLOW_LOOKS, 0)
    return b.select(is_far, b.least(job.threads, job.far_threads), job.threads)
