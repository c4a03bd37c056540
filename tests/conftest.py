"""Tests marked `recorded("PATTERN")` run once for each file that matches in the recorded folder."""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--recorded",
        type=Path,
        default=Path(__file__).parent / "recorded",
        metavar="DIR",
        help="the folder of recorded results, laid out like tests/recorded",
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "recorded(pattern): compare with each recorded file, given as `recorded_file`"
    )
    folder = config.getoption("--recorded")
    if not folder.is_dir():
        raise pytest.UsageError(f"--recorded: {folder} is not a folder")


def pytest_generate_tests(metafunc):
    if "recorded_file" in metafunc.fixturenames:
        (pattern,) = metafunc.definition.get_closest_marker("recorded").args
        files = sorted(metafunc.config.getoption("--recorded").glob(pattern))
        metafunc.parametrize("recorded_file", files, ids=[file.stem for file in files])
