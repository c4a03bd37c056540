"""Programs of `scalar.world` ops, what they must give, and jobs of several ranks to run them."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.comparisons import assert_equal
from support.passes import transformed
from support.scalar import RUNNERS, Function, at_rank1
from xdsl.dialects.builtin import TensorType

import narrowcast.world
from narrowcast.dialects.scalar import world as ops
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass

SCRIPTS = Path(sysconfig.get_path("scripts"))

# This launcher of MPICH's forks the ranks and opens no network socket; the usual one listens on all
# interfaces. NARROWCAST_MPIEXEC names another.
MPIEXEC = os.environ.get("NARROWCAST_MPIEXEC") or str(SCRIPTS / "mpiexec.gforker")
_SHARED_MEMORY_ONLY = {"UCX_TLS": "self,sm"}

needs_mpi = pytest.mark.skipif(
    not (find_spec("mpi4py") and shutil.which(MPIEXEC))
    and not os.environ.get("NARROWCAST_REQUIRE_MPI"),
    reason="the mpi extra is not installed",
)

DTYPES = [
    *(np.bool_, np.float16, ml_dtypes.bfloat16, np.float32, np.float64),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
]


def mpiexec(*command, ranks=2, cwd=None):
    """Run a job on this machine. One that hangs is killed whole, and fails the test."""
    paths = [str(Path(__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    with subprocess.Popen(
        [MPIEXEC, "-n", str(ranks), *map(str, command)],
        cwd=cwd,
        env=os.environ | _SHARED_MEMORY_ONLY | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            output, errors = job.communicate(timeout=180)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)  # A launcher passes this on to its ranks.
            raise
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


def on_ranks(function, *arguments, ranks=2):
    """Call a test module's top-level function, with literal arguments, on each rank of a job."""
    code = f"from {function.__module__} import {function.__name__} as f; f(*{arguments!r})"
    return mpiexec(sys.executable, "-c", code, ranks=ranks)


def forms(module):
    """The module as written, at rank 1, and as the text of its upstream dialects."""
    waist = parse(to_text(transformed(module, ConvertToLinalgPass())))
    return [module, at_rank1(module), waist]


def sample(dtype, shape, rank):
    """A rank's input. Integers fill their range; floats are exact in any order of summing."""
    rng, dtype = np.random.default_rng([rank, *shape]), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.asarray(
        rng.integers(0, 2, shape) if dtype.kind == "b" else rng.integers(-99, 99, shape), dtype
    )


def reduction(kind, arrays):
    stack = np.stack(arrays)
    if stack.dtype.kind not in "iub":
        with np.errstate(all="ignore"):
            return getattr(np, kind)(stack.astype(np.float64), axis=0).astype(stack.dtype)
    return stack.sum(0, stack.dtype) if kind == "sum" else getattr(np, kind)(stack, axis=0)


def add_every_op(f, inputs, dynamic):
    """Pairs of a result and its value on this rank, given the input of each rank."""
    rank, size = narrowcast.world.join().rank, len(inputs)
    root, x = size - 1, f.argument(inputs[rank], dynamic)
    vectors = [np.atleast_1d(array) for array in inputs]

    def at_root(array):
        return array if rank == root else np.zeros_like(array)

    def block(array):
        return np.split(array, size)[rank]

    for kind in ops.WORLD_REDUCTIONS:
        yield f.add(ops.AllReduceOp(x, kind)), reduction(kind, inputs)
        yield f.add(ops.ReduceOp(x, kind, root)), at_root(reduction(kind, inputs))
    yield f.add(ops.BroadcastOp(x, root=root)), inputs[root]
    yield f.add(ops.AllGatherOp(x)), np.concatenate(vectors)
    yield f.add(ops.GatherOp(x, root=root)), at_root(np.concatenate(vectors))
    if len(vectors[0]) % size == 0:
        yield f.add(ops.ScatterOp(x, root=root)), block(vectors[root])
        yield f.add(ops.AllToAllOp(x)), np.concatenate([block(each) for each in vectors])
        for kind in ops.WORLD_REDUCTIONS:
            yield f.add(ops.ReduceScatterOp(x, kind)), block(reduction(kind, vectors))
    # Every rank sends before it receives.
    f.add(ops.SendOp(x, f.argument(np.uint8((rank + 1) % size))))
    before = f.constant(np.int32((rank - 1) % size))
    yield (
        f.add(ops.ReceiveOp(before, TensorType(x.type.element_type, x.type.shape))),
        inputs[rank - 1],
    )


def check_every_op(cases, every_form=True):
    """On each rank: all ops on inputs of each (dtype, shape, dynamic), in each runner."""
    world, f = narrowcast.world.join(), Function()
    pairs = [
        (f.add(ops.RankOp()), np.int64(world.rank)),
        (f.add(ops.SizeOp()), np.int64(world.size)),
    ]
    for dtype, shape, dynamic in cases:
        pairs += add_every_op(f, [sample(dtype, shape, k) for k in range(world.size)], dynamic)
    results, expected = map(list, zip(*pairs))
    module = f.module(results)
    for form in forms(module) if every_form else [module]:
        for runner in RUNNERS:
            assert_equal(runner(form)(*f.arrays), expected)


SUM = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %sum = scalar.world.all_reduce "sum" %x : (tensor<?xf32>) -> tensor<?xf32>
  return %sum : tensor<?xf32>
}"""

# Sends 0 and 1, then each number below %n, and returns what the peer has sent in that way.
IN_CONTROL_FLOW = """
func.func private @post(%i: index, %peer: tensor<i64>) {
  %number = arith.index_cast %i : index to i64
  %message = tensor.from_elements %number : tensor<i64>
  scalar.world.send %message to %peer : tensor<i64>, tensor<i64>
  return
}
func.func @main(%peer: tensor<i64>, %n: index) -> tensor<?xi64> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %unused = scf.while (%i = %zero) : (index) -> index {
    %more = arith.cmpi slt, %i, %two : index
    scf.if %more {
      func.call @post(%i, %peer) : (index, tensor<i64>) -> ()
    }
    scf.condition(%more) %i : index
  } do {
  ^bb0(%j: index):
    %next = arith.addi %j, %one : index
    scf.yield %next : index
  }
  scf.for %k = %zero to %n step %one {
    func.call @post(%k, %peer) : (index, tensor<i64>) -> ()
  }
  %count = arith.addi %n, %two : index
  %room = tensor.empty(%count) : tensor<?xi64>
  %all = scf.for %l = %zero to %count step %one iter_args(%some = %room) -> tensor<?xi64> {
    %got = scalar.world.receive from %peer : (tensor<i64>) -> tensor<i64>
    %item = tensor.extract %got[] : tensor<i64>
    %filled = tensor.insert %item into %some[%l] : tensor<?xi64>
    scf.yield %filled : tensor<?xi64>
  }
  return %all : tensor<?xi64>
}"""
