"""`narrowcast sensitivity` and `tune`: their files and pages, their workers, and interruption."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support.isolated import linux_only
from support.onnx_models import normal
from support.studies import Inline, chain, chain_text, int8_costs, worst_error
from support.world import SCRIPTS, mpiexec, needs_mpi

import narrowcast
from narrowcast import npz
from narrowcast.analysis import workers
from narrowcast.tools.cli import main

HOSTILE = ["<script>", '"><img src=x onerror=alert(1)>{{7*7}}\x1b[2J\r\u202e']
WEIGHTS = {"first": normal(8, 8), "second": normal(8, 8, seed=1)}
X = {"x": normal(4, 8)}
TUNE = "tune model.mlir --inputs in.npz --max-error 0.1 -o tuned.mlir"

# It has no main guard, and its metric cannot be pickled.
SCRIPT = """
import sys, threading, narrowcast
{executor}
lock = threading.Lock()
result = narrowcast.tune(
    "model.mlir", "in.npz", 0, executor=executor,
    metric=lambda ours, exact: lock and float((ours[1] != exact[1]).any()),
    costs=lambda layer, precision: 1 if precision == "int8" else 2,
)
print(result.precisions)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(chain_text(WEIGHTS, rows=4))
    npz.write("in.npz", X)
    return tmp_path


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(workers, "local_processes", lambda count: Inline())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, text):
        self.texts.append(text)


def test_names_stay_text_in_both_reports_and_on_the_terminal():
    model = chain(dict(zip(HOSTILE, WEIGHTS.values())), rows=4)
    for result in (
        narrowcast.sensitivity(model, X, "int8", executor=Inline()),
        narrowcast.tune(model, X, 0.1, costs=int8_costs, executor=Inline()),
    ):
        html = result.to_html("</title><script>")
        page = Page(html)
        assert {"svg", "path", "table"} <= page.tags
        assert not page.tags & {"script", "img", "link", "iframe"}
        assert not page.attributes & {"src", "href", "onerror"}
        assert {HOSTILE[0], repr(HOSTILE[1])} <= set(page.texts)
        assert not re.search(r"\b(nan|inf)\b", result.to_svg())
        assert ElementTree.fromstring(result.to_svg()).tag.endswith("svg")
        for text in (html, str(result)):
            assert text.replace("\n", "").isprintable()
        assert "<script>" in str(result)


def test_sensitivity_writes_a_table_json_and_a_page(folder, inline, capsys):
    command = "sensitivity model.mlir --inputs in.npz --precision bf16 --outputs early"
    assert main([*command.split(), "--json", "out.json", "--report", "out.html"]) == 0
    rows = json.loads(Path("out.json").read_text())
    assert [(row["name"], row["error"] > 0) for row in rows] == [("first", True), ("second", False)]
    output, errors = capsys.readouterr()
    assert output.splitlines()[1].split() == ["first", "matmul", f"{rows[0]['error']:.1e}"]
    assert errors == ""  # Off a terminal, there is no progress bar.
    assert "Sensitivity of model.mlir" in Page(Path("out.html").read_text()).texts


def test_a_tuned_file_runs_with_no_more_options(folder, inline, capsys):
    pins = ["--pin", "*=int8", "--pin", "first"]
    assert main([*TUNE.split(), *pins, "--report", "out.html"]) == 0
    assert re.search(r"first +matmul +f32 .*\nsecond +matmul +int8 ", capsys.readouterr().out)
    assert main(["run", "tuned.mlir", "--inputs", "in.npz", "-o", "out.npz"]) == 0
    results, (y, early) = npz.read("out.npz"), narrowcast.reference("model.mlir")(**X)
    assert 1e-3 < worst_error([results["y"]], [y]) < 0.1
    np.testing.assert_allclose(results["early"], early, atol=1e-5)
    assert "svg" in Page(Path("out.html").read_text()).tags


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--report missing/out.html", "missing/out.html: cannot write it"),
        ("--report .", "it is a folder"),
        ("--report tuned.mlir", "two outputs cannot go to one file"),
        ("-o model.onnx", "give it an ending such as .mlir"),
        ("-o model.mlir", "model.mlir: it is an input too"),
        ("--report in.npz", "in.npz: it is an input too"),
        ("--max-error nan", "the error budget must be a finite number"),
        ("--jobs 0", "--jobs must be at least 1"),
        ("--inputs none.npz", "none.npz: cannot read it"),
    ],
)
def test_a_refused_command_writes_nothing(folder, inline, capsys, flags, message):
    assert main(f"{TUNE} {flags}".split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(os.listdir()) == ["in.npz", "model.mlir"]


def test_a_worker_that_lacks_the_function_is_sent_it():
    class Forgetful(Inline):
        _max_workers = 1

        def submit(self, *task):
            workers._held.clear()
            return super().submit(*task)

    assert list(workers.Job(Forgetful(), abs).map([-1, -2, 3], 3, "")) == [1, 2, 3]


def test_a_worker_that_dies_is_one_error():
    with pytest.raises(narrowcast.Error, match="a worker died"), workers.local_processes(1) as pool:
        list(workers.Job(pool, os._exit).map([1], 1, ""))


def test_local_processes_need_no_main_guard_and_take_any_metric(folder):
    Path("script.py").write_text(SCRIPT.format(executor="executor = None"))
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=180
    )
    assert (done.stdout, done.stderr) == ("{'first': 'f32', 'second': 'int8'}\n", "")


@needs_mpi
def test_tuning_runs_its_trials_on_another_mpi_process(folder):
    executor = "from mpi4py.futures import MPIPoolExecutor; executor = MPIPoolExecutor(main=False)"
    ask = """
import os
assert executor.submit(os.getpid).result() != os.getpid()
assert executor.submit(eval, "len(__import__('narrowcast').analysis.workers._held)").result() == 1
"""
    Path("script.py").write_text(SCRIPT.format(executor=executor) + ask)
    done = mpiexec(sys.executable, "-m", "mpi4py.futures", "script.py")
    assert (done.returncode, done.stdout) == (0, "{'first': 'f32', 'second': 'int8'}\n"), (
        done.stderr
    )


@needs_mpi
def test_under_mpiexec_the_command_has_one_leader(folder):
    done = mpiexec(SCRIPTS / "narrowcast", *TUNE.split(), "--pin", "first", "--pin", "second=f16")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("only the pinned layers are narrowed") == 1
    assert "xf16>" in Path("tuned.mlir").read_text()


def members(session):
    """The live processes of a session."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, theirs = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        found += [stat.parent.name] * (int(theirs) == session and state != "Z")
    return found


@linux_only
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_file_and_no_worker(folder, ending):
    Path("tuned.mlir").write_text("as it was")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command = [SCRIPTS / "narrowcast", *TUNE.split(), "--report", "out.html", "--jobs", "1"]
    shown, deadline = b"", time.monotonic() + 120
    with subprocess.Popen(command, stderr=terminal, start_new_session=True) as job:
        while b"compiling each layer" not in shown or len(members(job.pid)) < 3:
            assert time.monotonic() < deadline and job.poll() is None, shown  # noqa: PT018
            shown += os.read(screen, 4096) if select.select([screen], [], [], 0.05)[0] else b""
        # Ctrl-C reaches the workers too.
        (os.killpg if ending == signal.SIGINT else os.kill)(job.pid, ending)
    while members(job.pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    while select.select([screen], [], [], 0)[0]:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    if ending == signal.SIGINT:
        assert (job.returncode, b"Traceback" in shown) == (130, False), shown.decode()
    assert sorted(os.listdir()) == ["in.npz", "model.mlir", "tuned.mlir"]
    assert Path("tuned.mlir").read_text() == "as it was"
