"""benchmarks/gpu.py without a GPU: PyTorch runs on the CPU, and narrowcast on the mock."""

import importlib
import json
import sys
from pathlib import Path

import pytest
from support.gpu import MockGpu, mocked

torch = pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def benchmark(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.setattr(sys, "argv", ["gpu.py", "3,2,33,34,2", "--json", str(tmp_path / "out")])
    return importlib.import_module("gpu")


@pytest.fixture
def without_a_gpu(benchmark, monkeypatch):
    def seconds_per_call(calls):
        calls["cudnn f32"]()
        return {name: {"narrowcast graph": 1, "cudnn f16": 3}.get(name, 5) for name in calls}

    for target, stand_in in {
        "gpu.DEVICE": "cpu",
        "gpu.graphed": lambda call: call,
        "gpu.seconds_per_call": seconds_per_call,
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.get_device_name": lambda: "Mock GPU",
        "torch.cuda.synchronize": lambda: None,
        "torch.backends.cudnn.is_available": lambda: True,
        "torch.backends.cudnn.version": lambda: 0,
    }.items():
        monkeypatch.setattr(target, stand_in)
    with mocked(MockGpu()):
        yield benchmark


def test_it_checks_results_and_compares_the_better_times(without_a_gpu, tmp_path, capsys):
    without_a_gpu.main()
    (row,) = json.loads((tmp_path / "out").read_text())
    assert row["error"]["cudnn f32"] < row["error"]["cudnn f16"] < row["error"]["narrowcast"] < 0.02
    assert "geometric mean 3.00x" in capsys.readouterr().out


def test_it_stops_at_a_wrong_result(without_a_gpu):
    right = [torch.ones(1, 1, 1, 2), torch.ones(1, 1, 2), torch.ones(1, 1, 2)]
    exact = without_a_gpu.in_onnx_layout(right)
    for wrong in 1.1, torch.nan:
        with pytest.raises(SystemExit, match="ours is wrong"):
            without_a_gpu.checked_error("ours", lambda w=wrong: [*right[:2], right[2] * w], exact)


def test_it_says_what_it_needs(benchmark, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(SystemExit, match="needs a GPU"):
        benchmark.main()
