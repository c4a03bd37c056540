"""The ordinary slips in calling the Python interface."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.onnx_models import normal
from support.studies import Inline, chain, int8_costs

import narrowcast
from narrowcast.frontends import mlir

X = {"x": normal(4, 8)}


@pytest.fixture(scope="module")
def model():
    return chain({"only": normal(8, 8)}, rows=4)


@pytest.fixture(scope="module")
def tuned(model):
    return narrowcast.tune(model, X, 0.1, costs=lambda *_: 1, executor=Inline())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", [3, b"m.mlir", "", "m\0.mlir", Path("m\0.onnx"), "\ud800.mlir"])
def test_what_cannot_be_a_path_is_refused_wherever_one_is_taken(model, tuned, path):
    for use in (
        narrowcast.load,
        narrowcast.compile,
        narrowcast.reference,
        mlir.read,
        tuned.save,
        lambda path: narrowcast.build(model, path),
        lambda path: narrowcast.compile(model, calibration=path),
        lambda path: narrowcast.sensitivity(model, [path]),
    ):
        with pytest.raises(narrowcast.Error, match=r"must be a (path|dict)"):
            use(path)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("build", {"output": "m.o", "cache": False}, "no option 'cache'; it takes name, precision"),
        ("compile", {"cache": "off"}, "cache must be True or False, not 'off'"),
        ("compile", {"calibration": "long" * 100}, "cannot read it: File name too long"),
        ("reference", {"entry": ["main"]}, "entry must be a string"),
        ("sensitivity", {"inputs": X, "outputs": 0}, "there is no output 0"),
    ],
)
def test_a_wrong_option_is_named(model, function, options, message):
    with pytest.raises(narrowcast.Error, match=message):
        getattr(narrowcast, function)(model, **options)


def test_text_in_place_of_a_path_is_not_quoted_whole():
    with pytest.raises(narrowcast.Error, match=r"^.{1,600}must end in \.mlir or \.onnx$"):
        narrowcast.load("// A line of MLIR\n" * 10_000)


def test_a_tuned_model_is_not_saved_as_onnx(tuned):
    with pytest.raises(narrowcast.Error, match="the output is text, not ONNX"):
        tuned.save(Path("model.ONNX"))
    assert os.listdir() == []


def test_inputs_that_give_no_number_verify_nothing(model):
    inputs = {"x": np.full((4, 8), np.nan, np.float32)}
    with pytest.raises(narrowcast.Error, match="no error can be measured"):
        narrowcast.tune(model, inputs, 0, costs=int8_costs, executor=Inline())
    with pytest.raises(narrowcast.Error, match="no error can be measured"):
        narrowcast.sensitivity(model, inputs, "bf16", executor=Inline())


def test_int8_says_so_if_it_has_nothing_to_take(model, caplog):
    narrowcast.compile(model, "int8", layers={"only": "int8"})
    assert not caplog.records
    narrowcast.compile(model, "int8")
    (record,) = caplog.records
    assert record.text.startswith("nothing becomes int8")
