"""What a process can learn from `mpiexec`, and ask of it, without loading MPI."""

import os
import stat
import sys
import time
from contextlib import suppress
from typing import Any

from narrowcast.files import is_device

# The variables that hold a process's rank and the job's size.
_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH and its kin.
    ("PMIX_RANK", "SLURM_NTASKS"),  # srun --mpi=pmix
)

RANK = "{rank}"

# A launcher that is told to abort drops the output that it has not passed on yet.
_SECONDS_FOR_OUTPUT = 0.5


def launched_as() -> tuple[int, int]:
    """This process's rank, and the number of ranks. Without a launcher, that is 0 of 1."""
    for names in _VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


def own_input(path: str) -> str:
    """`{rank}` in a path stands for this process's rank."""
    return path.replace(RANK, str(launched_as()[0]))


def own_output(path: str) -> str:
    """As `own_input`, but ranks never share a file: `out.npz` stands for `out.rank{rank}.npz`."""
    if launched_as()[1] > 1 and RANK not in path and not is_device(path):
        stem, suffix = os.path.splitext(path)
        path = f"{stem}.rank{RANK}{suffix}"
    return own_input(path)


def end_job(status: int) -> None:
    """Have the other ranks stopped, if there are any. They might wait for this one for ever."""
    if launched_as()[1] == 1:
        return
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    time.sleep(_SECONDS_FOR_OUTPUT)
    mpi: Any = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized():
        if not mpi.Is_finalized():
            mpi.COMM_WORLD.Abort(status)
        return
    # MPICH's launcher ignores the exit status of a rank that has not started MPI, and the others
    # then wait in MPI_Init. It does heed this request of the PMI protocol.
    with suppress(KeyError, ValueError, OSError):
        if stat.S_ISSOCK(os.fstat(descriptor := int(os.environ["PMI_FD"])).st_mode):
            os.write(descriptor, f"cmd=abort exitcode={status}\n".encode())
