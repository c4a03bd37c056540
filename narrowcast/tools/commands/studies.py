"""What `narrowcast sensitivity` and `narrowcast tune` share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from narrowcast.errors import Error
from narrowcast.files import check_outputs, replacing
from narrowcast.world import launcher

if TYPE_CHECKING:
    from concurrent.futures import Executor


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--inputs",
        required=True,
        action="append",
        metavar="IN.npz",
        help="one call's arguments, or a folder of such files; may be repeated",
    )
    add(
        "--outputs",
        action="append",
        metavar="NAME",
        help="an output whose error counts; may be repeated (default: all)",
    )
    add("--calibration", metavar="C.npz", help="samples to calibrate int8 on, or a folder of them")
    add("--report", metavar="OUT.html", help="write a page with a plot")
    add("--jobs", type=int, metavar="N", help="worker processes (default: one per core, up to 8)")
    add("--cpu", help="an LLVM name such as haswell (default: this machine's)")
    add("--entry", metavar="NAME", help="default: main, or the only public function")
    parser.epilog = "Under mpiexec, rank 0 leads and the other ranks run the trials."


def run(args: Namespace, study: Callable[..., Any], files: Mapping[str, str]) -> None:
    """Call `study`, and print its result. `files` maps a flag to the method that makes its text."""
    if args.jobs is not None and args.jobs < 1:
        raise Error(f"--jobs must be at least 1, not {args.jobs}")
    paths = {flag: path for flag in [*files, "report"] if (path := getattr(args, flag)) is not None}
    with _executor(args.jobs) as executor:
        if executor is None:  # This rank has served as a worker.
            return
        check_outputs(paths.values(), [args.model, *args.inputs, args.calibration])
        shared = {name: getattr(args, name) for name in ("outputs", "calibration", "cpu", "entry")}
        result = study(args.model, args.inputs, executor=executor, **shared)
    texts = {flag: getattr(result, files[flag])() for flag in paths if flag in files}
    if "report" in paths:
        texts["report"] = result.to_html(Path(args.model).name)
    with ExitStack() as drafts:
        for flag, text in texts.items():
            drafts.enter_context(replacing(paths[flag])).write(text.encode())
    print(result)


def _executor(jobs: int | None) -> AbstractContextManager[Executor | None]:
    if launcher.launched_as()[1] > 1:
        return _other_ranks()
    from narrowcast.analysis.workers import local_processes

    return local_processes(jobs)


@contextmanager
def _other_ranks() -> Generator[Executor | None]:
    try:
        from mpi4py.futures import MPICommExecutor
    except ImportError as error:
        raise Error(f"running under mpiexec needs mpi4py, from the extra [mpi]: {error}") from None
    with MPICommExecutor() as executor:
        yield cast("Executor | None", executor)
