"""`narrowcast import`, `run` and `bench`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support.comparisons import assert_same
from support.onnx_models import (
    Graph,
    lstm_graph,
    lstm_weights,
    normal,
    onnxruntime_results,
    public_model,
)

from narrowcast import npz
from narrowcast.analysis.accuracy import relative_error
from narrowcast.tools.cli import main

RUN = "run model.onnx --inputs in.npz -o out"
TABLE = r"f32 +[\d.]+ s +[\d.]+ us +1\.00x +-\nint8 +[\d.]+ s +[\d.]+ us +[\d.]+x +[Yy] ([\d.e-]+)"


@pytest.fixture
def graph(tmp_path, monkeypatch):
    """An LSTM in `model.onnx` in the current folder, with its inputs in `in.npz`."""
    monkeypatch.chdir(tmp_path)
    graph = lstm_graph({"X": normal(3, 2, 64)}, lstm_weights(64, 64))
    graph.save(tmp_path)
    np.savez("in.npz", **graph.inputs)
    return graph


@pytest.fixture
def fails(capsys):
    """The message of a command that must fail, print one line and leave no file behind."""

    def fails(command):
        before = set(Path().iterdir())
        assert main(command.split()) == 1
        printed = capsys.readouterr()
        assert not printed.out
        assert set(Path().iterdir()) == before
        [line] = printed.err.splitlines()
        assert line.startswith("narrowcast: error: ")
        return line

    return fails


def test_an_imported_model_runs_under_the_same_names(graph):
    assert main(["import", "model.onnx", "-o", "model.mlir"]) == 0
    assert main(["run", "model.mlir", "--inputs", "in.npz", "-o", "out"]) == 0
    with np.load("out") as results:
        assert results.files == ["Y", "Y_h", "Y_c"]
        assert_same(results.values(), graph.expected(), 1e-5)


def test_results_of_any_name_are_written(graph):
    names = ["file", "allow_pickle", "a/b:0", "../up", "y", "y.npy", "größe"]
    inputs = {f"{name} in": normal(2, seed=seed) for seed, name in enumerate(names)}
    nodes = [helper.make_node("Identity", [f"{name} in"], [name]) for name in names]
    Graph(nodes, inputs, names).save(".")
    np.savez("in.npz", **inputs)
    assert main(RUN.split()) == 0
    results = npz.read("out")
    assert list(results) == names
    assert_same(results.values(), inputs.values())


def test_a_name_that_a_zip_cannot_hold_is_refused(graph, fails):
    Graph([helper.make_node("Identity", ["X"], ["a\0b"])], graph.inputs, ["a\0b"]).save(".")
    assert "cannot hold the name" in fails(RUN)


def test_entry_picks_a_function_whose_results_have_no_names(graph):
    Path("two.mlir").write_text("""
        func.func @one() -> tensor<i32> {
          %one = arith.constant dense<1> : tensor<i32>
          func.return %one : tensor<i32>
        }
        func.func @two() -> tensor<i32> {
          %two = arith.constant dense<2> : tensor<i32>
          func.return %two : tensor<i32>
        }""")
    assert main(["run", "two.mlir", "--entry", "two", "-o", "out"]) == 0
    assert npz.read("out") == {"result0": 2}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "argument 'X' is missing"),
        ({"X": normal(3, 2, 64), "Z": normal(1)}, "no argument 'Z'"),
        ({"X": np.zeros((3, 2, 64))}, "float32, not float64"),
        ({"X": normal(3, 2, 5)}, "[?, ?, 64], not [3, 2, 5]"),
        ({"X": np.array([{}], object)}, "array 'X': cannot read it"),
    ],
)
def test_wrong_inputs_are_named(graph, fails, arrays, cause):
    np.savez("in.npz", **arrays)
    message = fails(RUN)
    assert "in.npz: " in message
    assert cause in message


def test_a_lone_array_is_told_from_a_damaged_file(graph, fails):
    np.save("in.npy", graph.inputs["X"])
    assert "write np.savez(path, name=array)" in fails(f"{RUN} --inputs in.npy")


def test_a_link_to_the_model_is_no_output(graph, fails):
    Path("out").symlink_to("model.onnx")
    assert "out: it is an input too" in fails(RUN)


@pytest.mark.parametrize(
    ("denied", "cause"),
    [
        ("out", "out: cannot write it: it is read-only"),
        ("weights.bin", "no permission to read its data, 'weights.bin'"),
        ("samples", "samples: this user has no permission to read the folder"),
    ],
)
def test_a_missing_permission_is_named(graph, fails, monkeypatch, denied, cause):
    model = onnx.load("model.onnx")
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
    Path("out").touch()
    Path("samples").mkdir()
    # A mode would not stop root, who may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != denied)
    assert cause in fails(f"{RUN} --precision int8 --calibration samples")


def test_a_damaged_input_file_is_named(graph, fails):
    whole = Path("in.npz").read_bytes()
    for contents in (b"", b"text", whole[:-30], whole[:200] + b"?" + whole[201:]):
        Path("in.npz").write_bytes(contents)
        assert "in.npz: " in fails(RUN)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "required: COMMAND"),
        ("run model.onnx", "required: -o/--output"),
        ("run model.onnx -o out", "no --inputs: argument 'X' is missing"),
        ("run model.onnx --inputs absent.npz -o out", "absent.npz: cannot read it"),
        ("import absent.onnx -o out", "absent.onnx: cannot read it"),
        ("import model.onnx -o absent/out", "absent/out: cannot write it"),
        ("import model.onnx -o model.onnx", "model.onnx: the output is text, not ONNX"),
        (f"{RUN} -o ./model.onnx", "./model.onnx: it is an input too"),
        (f"{RUN} -o in.npz", "in.npz: it is an input too"),
        (f"{RUN} -o results/", "results/: cannot write it: it is a folder"),
        (f"{RUN} --output=", "the output must be a path, not an empty string"),
        (f"{RUN} --inputs absent.npz -o absent/out", "absent/out: cannot write it"),
        ("build model.onnx -o absent/m.so", "absent/m.so: cannot write it"),
        (f"{RUN} --precision int3", "int3"),
        (f"{RUN} --cpu abacus", "abacus"),
        (f"{RUN} --device abacus", "abacus"),
        (f"{RUN} --threads 0", "threads"),
        (f"{RUN} --entry other", "@other"),
        ("bench model.onnx --shape X=3x2", "not of the form"),
        ("bench model.onnx --shape Z=3,2,64", "no argument 'Z'"),
        ("bench model.onnx --shape X=3,2", "must have rank 3"),
        (f"bench model.onnx --shape X={2**40},{2**40},64", "cannot be made"),
    ],
)
def test_a_wrong_command_is_one_message(graph, fails, command, cause):
    assert cause in fails(command)


def test_a_failure_keeps_the_old_output(graph, fails):
    Path("out").write_text("old")
    np.savez("in.npz")
    fails(RUN)
    assert Path("out").read_text() == "old"


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ("--inputs in.npz", "inputs: X [3, 2, 64]"),
        ("--shape X=5,1,64", "random inputs: X [5, 1, 64]"),
    ],
)
def test_bench_shows_int8_beside_float(graph, capsys, options, inputs):
    assert main(f"bench model.onnx {options}".split()) == 0
    printed = capsys.readouterr().out
    assert printed.splitlines()[0] == inputs
    assert 1e-4 < float(re.search(TABLE, printed)[1]) < 0.02


def test_bench_does_not_invent_lengths(graph, fails):
    inputs = graph.inputs | {"sequence_lens": np.array([1, 2], np.int32)}
    lstm_graph(inputs, graph.constants).save(".")
    assert "'sequence_lens' holds int32" in fails("bench model.onnx")


@pytest.mark.parametrize(
    ("result", "exact", "error"),
    [
        ([3, 5], [3, 4], 0.2),
        ([0], [0], 0),
        ([], [], 0),
        ([1], [0], np.inf),
        ([np.nan], [0], np.nan),
    ],
)
def test_relative_error(result, exact, error):
    assert relative_error(result, exact) == pytest.approx(error, nan_ok=True)


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_and_version_load_no_heavy_package(option):
    code = "from narrowcast.tools.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, option]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "narrowcast" in done.stdout
    assert "argparse" in done.stderr
    assert not re.search(r"\b(numpy|xdsl|onnx|llvmlite)\b", done.stderr)


@pytest.mark.parametrize(("precision", "least", "most"), [("f32", 0, 1e-5), ("int8", 1e-3, 0.0188)])
def test_silero(tmp_path, precision, least, most):
    model = public_model("silero_lstm")
    inputs, output = model.with_suffix(".npz"), tmp_path / "out.npz"
    command = ["run", model, "--inputs", inputs, "--precision", precision, "-o", output]
    assert main([str(word) for word in command]) == 0
    exact = onnxruntime_results(model, npz.read(inputs))[0]
    assert least <= relative_error(npz.read(output)["y"], exact) <= most
