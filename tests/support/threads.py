"""Ways to see the pool's workers, and to get them to take part."""

import time
from pathlib import Path

import pytest
from support.comparisons import assert_same_bits

from narrowcast.lowering.cpu import thresholds
from narrowcast.runtime.threads import jobs_taken
from narrowcast.runtime.threads.systems import system_for
from narrowcast.runtime.threads.workers import THREAD_NAME

needs_threads = pytest.mark.skipif(system_for(None) is None, reason="no threads on this system")

_PATIENCE_SECONDS = 60


def share_small_work(monkeypatch, least=thresholds.MICROSECOND):
    """However the thresholds are tuned, and wherever the cores are."""
    for distance in "NEAR", "FAR":
        monkeypatch.setattr(thresholds, distance, thresholds.Distance(least, least))


def until(condition):
    """Whether a worker gets a core is up to the system, so it is given many chances."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline


def with_worker(worker, call, times=2):
    """Call again and again, until that worker has taken part in some of the calls."""
    helped = []

    def attempt():
        before = jobs_taken(worker)
        call()
        helped.append(jobs_taken(worker) > before)
        return sum(helped) >= times

    until(attempt)


def assert_shared_and_same(program, inputs, expected, worker=1):
    def burst():
        """Comparing takes so long that a short call after it would wake no worker."""
        for results in [program(*inputs) for _ in range(6)]:
            assert_same_bits(results, expected)

    with_worker(worker, burst)


def workers():
    """The fields of the status file of each worker in this process."""
    texts = [(task / "status").read_text() for task in Path("/proc/self/task").iterdir()]
    statuses = [dict(line.split(":\t", 1) for line in text.splitlines()) for text in texts]
    return [status for status in statuses if status["Name"] == THREAD_NAME]
