"""`scalar.world` ops in a world of one, and what does not depend on the world's size."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.comparisons import assert_equal
from support.passes import transformed
from support.scalar import RUNNERS
from support.upstream import OPT, needs_upstream
from support.world import IN_CONTROL_FLOW, SUM, check_every_op, forms

import narrowcast
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.tools.cli import main
from narrowcast.world import join, launcher
from narrowcast.world.links import Links, connect

EXAMPLE = Path(__file__).parents[1] / "examples" / "loss_scaling.py"


def test_every_op():
    check_every_op([("float16", (), False), ("uint8", (3, 2), True)])


def test_messages_keep_their_order_through_loops_branches_and_calls():
    for form in forms(parse(IN_CONTROL_FLOW)):
        for runner in RUNNERS:
            assert_equal(runner(form)(np.int64(0), 4), [np.int64([0, 1, 0, 1, 2, 3])])


def test_an_input_with_gaps_and_a_later_update_do_not_change_a_message():
    module = parse("""
    func.func @main(%x: tensor<3x4xf32>, %peer: tensor<i8>) -> (tensor<?xf32>, tensor<3xf32>) {
      %column = scalar.subtensor %x[::-1, 1] : (tensor<3x4xf32>) -> tensor<3xf32>
      %sum = scalar.world.all_reduce "sum" %column : (tensor<3xf32>) -> tensor<3xf32>
      scalar.world.send %sum to %peer : tensor<3xf32>, tensor<i8>
      %first = arith.constant 0 : index
      %zero = arith.constant 0.0 : f32
      %changed = tensor.insert %zero into %sum[%first] : tensor<3xf32>
      %got = scalar.world.receive from %peer : (tensor<i8>) -> tensor<?xf32>
      return %got, %changed : tensor<?xf32>, tensor<3xf32>
    }""")
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    for runner in RUNNERS:
        assert_equal(runner(module)(x, 0), np.float32([[9, 5, 1], [0, 5, 1]]))


SEND = "scalar.world.send %x to %peer : tensor<?xf32>, tensor<i32> "
RECEIVE = "%y = scalar.world.receive from %peer : (tensor<i32>) -> "


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("body", "peer", "cause"),
    [
        (SEND, 1, "there is no rank 1 in a world of 1"),
        (RECEIVE + "tensor<?xf32>", -1, "there is no rank -1"),
        (RECEIVE + "tensor<f32>", 0, "rank 0 is this rank itself, and has sent nothing"),
        (SEND + RECEIVE + "tensor<f32>", 0, "gives float32[1], which does not fit"),
        (SEND + RECEIVE + "tensor<?x?xf32>", 0, "the result: float32[?, ?]"),
        (SEND + RECEIVE + "tensor<?xi32>", 0, "the result: int32[?]"),
        ("%y = scalar.world.all_gather %x : (tensor<?xf32>) -> tensor<2xf32>", 0, "float32[2]"),
        ("%y = scalar.world.broadcast %x root 3 : (tensor<?xf32>) -> tensor<?xf32>", 0, "rank 3"),
    ],
)
def test_a_fault_names_its_place_and_cause(runner, body, peer, cause):
    text = f"func.func @main(%x: tensor<?xf32>, %peer: tensor<i32>) {{\n{body}\nreturn\n}}"
    with pytest.raises(narrowcast.Error, match=rf"^m\.mlir:2:\d+: .*{re.escape(cause)}"):
        runner(parse(text, "m.mlir"))(np.ones(1, np.float32), peer)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("service", "size", "cause"),
    [
        ("shuffle", 2, "there is no service 'shuffle'"),
        ("gather", 2, "takes 2 tensors, not 1"),
        ("all_gather", 1, "gives float32[2], which does not fit the result: float32[1]"),
    ],
)
def test_a_service_that_is_declared_wrongly_is_refused(runner, service, size, cause):
    module = parse(f"""
    func.func private @"a b"(tensor<2xf32>, index) -> tensor<?xf32>
        attributes {{narrowcast.service = "{service}"}}
    func.func @main(%x: tensor<2xf32>, %n: index) -> tensor<?xf32> {{
      %y = func.call @"a b"(%x, %n) : (tensor<2xf32>, index) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }}""")
    with pytest.raises(narrowcast.Error, match=re.escape(cause)):
        runner(module)(np.ones(2, np.float32), size)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("raised", "seen"), [(OSError, narrowcast.Error), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_an_exception_in_a_service_comes_out_of_the_call(monkeypatch, runner, raised, seen):
    def fail(*_):
        raise raised("the link is down")

    program, x = runner(parse(SUM)), np.float32([1, 2])
    with monkeypatch.context() as patch:
        patch.setattr(Links, "agree", fail)
        with pytest.raises(seen, match="the link is down"):
            program(x)
    assert_equal(program(x), [x])


def test_threads_may_call_services():
    program, inputs = (
        narrowcast.compile(parse(SUM)),
        np.arange(600, dtype=np.float32).reshape(-1, 3),
    )
    with ThreadPoolExecutor(4) as pool:
        assert_equal([y for (y,) in pool.map(program, inputs)], inputs)


@needs_upstream
def test_upstream_reads_the_lowered_text():
    text = to_text(
        transformed(narrowcast.load(EXAMPLE.with_suffix(".mlir")), ConvertToLinalgPass())
    )
    done = subprocess.run([OPT], input=text, capture_output=True, text=True, timeout=60)
    assert 'narrowcast.service = "all_reduce.max"' in done.stdout, done.stderr


def test_the_example_runs_alone_without_importing_mpi():
    code = f"import runpy, sys; runpy.run_path({str(EXAMPLE)!r}); print('mpi4py' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.stdout.endswith("weights 2.000, -1.000, 0.500\nFalse\n"), done.stderr


@pytest.fixture
def second_of_three(monkeypatch):
    join()  # So that no later test finds a world that was made under these variables.
    monkeypatch.delenv("PMI_FD", raising=False)
    monkeypatch.setenv("PMI_RANK", "1")
    monkeypatch.setenv("PMI_SIZE", "3")


@pytest.mark.parametrize(
    ("path", "own"),
    [
        ("out.npz", "out.rank1.npz"),
        ("v1.0/out", "v1.0/out.rank1"),
        ("{rank}/{other}.npz", "1/{other}.npz"),
        ("/dev/null", "/dev/null"),
    ],
)
def test_each_rank_has_an_output_of_its_own(second_of_three, path, own):
    assert launcher.own_output(path) == own


def test_a_lone_process_is_rank_0_and_keeps_its_path():
    assert [*map(launcher.own_output, ["out.npz", "out{rank}.npz"])] == ["out.npz", "out0.npz"]


def test_several_ranks_without_mpi4py_are_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    with pytest.raises(narrowcast.Error, match=r"one of 3 ranks.*install narrowcast's `mpi` extra"):
        connect(3)


def test_bench_refuses_several_ranks(second_of_three, tmp_path, capsys):
    (model := tmp_path / "sum.mlir").write_text(SUM)
    assert main(["bench", str(model)]) == 1
    assert capsys.readouterr().err.startswith("narrowcast: error: rank 1: bench cannot keep")
