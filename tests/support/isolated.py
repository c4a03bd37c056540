"""Runs a check in a process of its own, where a crash fails one test and not the whole run."""

import subprocess
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def run_isolated(function, *arguments):
    """Call a test module's top-level function with literal arguments, and return what it prints."""
    code = f"from {function.__module__} import {function.__name__} as f; f(*{arguments!r})"
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", code],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
