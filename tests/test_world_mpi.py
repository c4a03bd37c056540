"""Jobs of real MPI processes on this machine. Each `_rank_*` function runs on every rank."""

import os
import re
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.comparisons import assert_equal
from support.scalar import RUNNERS, Function
from support.world import (
    DTYPES,
    IN_CONTROL_FLOW,
    SCRIPTS,
    SUM,
    add_every_op,
    check_every_op,
    mpiexec,
    needs_mpi,
    on_ranks,
)

import narrowcast
from narrowcast.dialects.scalar import world as ops
from narrowcast.frontends.mlir import parse
from narrowcast.world import join, launcher

pytestmark = needs_mpi

EXAMPLE = Path(__file__).parents[1] / "examples" / "loss_scaling.py"


def _passes(function, *arguments, ranks=2):
    job = on_ranks(function, *arguments, ranks=ranks)
    assert (job.returncode, job.stderr) == (0, "")
    assert job.stdout.count("passed") == ranks


def _rank_of_two():
    assert join().size == 2
    check_every_op([("float32", (), False), ("int16", (1,), True), ("bfloat16", (4, 0), True)])
    _check_dtypes()
    _check_special_floats()
    _check_order()
    _check_disagreements()
    print("passed")


def _check_dtypes():
    """Shapes are random, and fall on both sides of the size at which reductions are shared out."""
    rng, cases = np.random.default_rng(0), [("float16", (300_001,), True)]
    for dtype in DTYPES:
        shape = 2 * int(rng.integers(1, 4)), int(rng.choice([1, 3, 2500]))
        cases.append((dtype, shape, tuple(rng.random(2) < 0.5)))
    check_every_op(cases, every_form=False)


def _check_special_floats():
    f, pairs = Function(), []
    for dtype in (np.float16, ml_dtypes.bfloat16, np.float32):
        top = ml_dtypes.finfo(dtype).max
        inputs = np.array([[np.nan, 1, np.inf, top], [1, np.nan, -np.inf, top]], dtype)
        pairs += add_every_op(f, list(inputs), dynamic=False)
    results, expected = map(list, zip(*pairs))
    module = f.module(results)
    for runner in RUNNERS:
        assert_equal(runner(module)(*f.arrays), expected)


def _check_order():
    # Rank 0 runs the reference, and rank 1 compiled code.
    rank = join().rank
    program = RUNNERS[rank](parse(IN_CONTROL_FLOW))
    assert_equal(program(1 - rank, 50), [np.int64([0, 1, *range(50)])])


def _program(runner, op, array, **properties):
    f = Function()
    return runner(f.module(f.add(op(f.argument(array, dynamic=True), **properties))))


def _check_disagreements():
    rank, x = join().rank, np.ones(4, np.float32)
    for op, array, properties, cause in [
        (ops.AllReduceOp, x[: 2 + rank], {"kind": "sum"}, r"sum on float32\[2\]"),
        (ops.AllGatherOp, x.reshape([(4, 1), (1, 4)][rank]), {}, r"float32\[1, 4\]"),
        (ops.AllGatherOp, x[:1].reshape([1] * rank), {}, r"all_gather on float32\[\]"),
        (ops.AllToAllOp, x.view(["f4", "i4"][rank]), {}, r"int32\[4\]"),
        (ops.AllReduceOp, x, {"kind": ["max", "min"][rank]}, "rank 1 runs all_reduce min"),
        (ops.BroadcastOp, x, {"root": 5 * rank}, "with root 5"),
        ([ops.GatherOp, ops.ScatterOp][rank], x, {"root": 0}, "rank 1 runs scatter"),
    ]:
        for runner in RUNNERS:
            with pytest.raises(narrowcast.Error, match=f"the ranks disagree: .*{cause}"):
                _program(runner, op, array, **properties)(array)
    for runner in RUNNERS:
        for array in (x[:3], x[0]):
            with pytest.raises(narrowcast.Error, match="does not split among 2 ranks"):
                _program(runner, ops.ScatterOp, array, root=0)(array)
        assert_equal(runner(parse(SUM))(x), [2 * x])  # They are still in step.


def test_two_ranks():
    _passes(_rank_of_two)


def _rank_of_three():
    check_every_op([("float32", (3, 2), True), ("int8", (5000,), False)], every_form=False)
    # In f16, 2048 + 1 is 2048.
    x = np.float16([2048, 1, 1][join().rank])
    for runner in RUNNERS:
        assert_equal(_program(runner, ops.AllReduceOp, x, kind="sum")(x), [np.float16(2050)])
    print("passed")


def test_three_ranks():
    _passes(_rank_of_three, ranks=3)


def _rank_with_own_mpi():
    from mpi4py import MPI

    comm, f = MPI.COMM_WORLD, Function()
    f.add(ops.SendOp(f.argument(np.ones(1 << 20)), f.constant(1 - comm.rank)))
    narrowcast.reference(f.module([]))(*f.arrays)  # No rank ever receives it.
    assert comm.sendrecv(comm.rank, 1 - comm.rank) == 1 - comm.rank
    if comm.rank == 0:
        MPI.Finalize()
    print("passed")


def test_a_script_may_use_mpi_itself_and_leave_messages_unreceived():
    _passes(_rank_with_own_mpi)


def _rank_that_leaves(how):
    program, x = narrowcast.compile(parse(SUM)), np.ones(2, np.float32)
    rank = join().rank
    if how != "raises first":
        program(x)
    if rank == 1:
        if how.startswith("raises"):
            raise ValueError("the data is bad")
        sys.exit(3 if how == "exits" else 0)
    if how == "raises":
        time.sleep(600)
    elif how == "never sends":
        narrowcast.reference(parse(IN_CONTROL_FLOW))(1, 0)
    else:
        program(x)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raises", "ValueError: the data is bad"),
        ("raises first", "ValueError: the data is bad"),
        ("exits", "rank 0 runs all_reduce sum on float32[2], but rank 1 has ended"),
        ("never sends", "rank 1 has ended, and has sent nothing to receive"),
    ],
)
def test_a_rank_that_leaves_a_script_ends_the_job(how, message):
    job = on_ranks(_rank_that_leaves, how)
    assert job.returncode != 0
    assert message in job.stderr


def _rank_of_another_launcher():
    os.environ.update(OMPI_COMM_WORLD_RANK="0", OMPI_COMM_WORLD_SIZE="4")
    with pytest.raises(narrowcast.Error, match="one of 4 ranks, but MPI sees 2"):
        join()
    print("passed")


def test_a_launcher_that_does_not_match_the_library_is_an_error():
    _passes(_rank_of_another_launcher)


def _run(folder, inputs, text=SUM):
    (folder / "model.mlir").write_text(text)
    for rank, x in enumerate(inputs):
        np.savez(folder / f"in{rank}.npz", x=np.float32(x))
    options = "--inputs", "in{rank}.npz", "-o", "out.npz"
    return mpiexec(SCRIPTS / "narrowcast", "run", "model.mlir", *options, cwd=folder)


def _outputs(folder):
    found = {}
    for path in folder.glob("out*"):
        with np.load(path) as arrays:
            found[path.name] = arrays["result0"].tolist()
    return found


def test_each_rank_reads_and_writes_its_own_file(tmp_path):
    job = _run(tmp_path, [[1, 2], [10, 20]], SUM.replace("all_reduce", "reduce_scatter"))
    assert (job.returncode, job.stderr) == (0, "")
    assert _outputs(tmp_path) == {"out.rank0.npz": [11], "out.rank1.npz": [22]}


def test_a_program_without_collectives_needs_no_mpi(tmp_path, monkeypatch):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('it is not installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    job = _run(tmp_path, [[1], [2]])
    assert job.returncode != 0
    assert "MPI cannot be loaded (it is not installed)" in job.stderr
    job = _run(tmp_path, [[1], [2]], SUM.replace('world.all_reduce "sum"', "copy"))
    assert (job.returncode, job.stderr) == (0, "")
    assert _outputs(tmp_path) == {"out.rank0.npz": [1], "out.rank1.npz": [2]}


FAILS_LAST = SUM.replace(
    "  return",
    """  %rank = scalar.world.rank : tensor<i64>
  %item = scalar.subtensor %sum[%rank] : (tensor<?xf32>, tensor<i64>) -> tensor<f32>
  return""",
)


@pytest.mark.parametrize(
    ("inputs", "text", "message"),
    [
        ([[1]], SUM, r"rank 1: in1\.npz: cannot read it"),
        ([[1], [1, 2]], SUM, r"rank .: model\.mlir:2:\d+: .*the ranks disagree"),
        ([[1], [1]], FAILS_LAST, "rank 1: .*the index is out of range"),
    ],
    ids=["before", "in a collective", "after"],
)
def test_a_rank_that_fails_ends_the_command(tmp_path, inputs, text, message):
    job = _run(tmp_path, inputs, text)
    assert job.returncode != 0
    assert re.search(f"narrowcast: error: {message}", job.stderr), job.stderr
    assert "Traceback" not in job.stderr
    assert _outputs(tmp_path) == {}


def _rank_without_the_model(folder):
    from narrowcast.tools.cli import main

    model = f"{folder}/model{launcher.launched_as()[0]}.mlir"
    sys.exit(main(["run", model, "-o", f"{folder}/out.npz"]))


def test_a_rank_that_fails_before_mpi_starts_ends_the_command(tmp_path):
    (tmp_path / "model0.mlir").write_text(SUM)
    job = on_ranks(_rank_without_the_model, str(tmp_path))
    assert job.returncode != 0
    assert re.search(r"rank 1: .*model1\.mlir", job.stderr), job.stderr


def test_the_example_skips_on_both_ranks_what_overflows_on_one():
    job = mpiexec(sys.executable, EXAMPLE)
    assert (job.returncode, job.stderr) == (0, "")
    outcome = "skipped 2 steps, scale 16384, weights 2.000, -1.000, 0.500"
    assert sorted(job.stdout.splitlines()) == [f"rank 0: {outcome}", f"rank 1: {outcome}"]
