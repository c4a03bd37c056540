"""`narrowcast`: import, run and time models. Each command imports only what it needs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import narrowcast
from narrowcast.errors import Error
from narrowcast.world import join, launcher

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from narrowcast.dialects.arrays import Array
    from narrowcast.signature import Signature


def _import(args: argparse.Namespace) -> None:
    from narrowcast.files import replacing
    from narrowcast.frontends.mlir import to_text

    text = to_text(narrowcast.load(args.model), locations=True)
    if args.output is None:
        sys.stdout.write(text)
    else:
        with replacing(args.output) as stream:
            stream.write(text.encode())


def _run(args: argparse.Namespace) -> None:
    from narrowcast.services import needs_world
    from narrowcast.tools import npz

    module = narrowcast.load(args.model)
    world = join() if needs_world(module) else None
    signature = _signature(module, args)
    inputs = _read_inputs(signature, args.inputs)
    program = narrowcast.compile(module, precision=args.precision, **_compile_options(args))
    results = program(*inputs.values())
    if world is not None:  # No rank writes its results if another fails to compute its own.
        world.meet("has finished the program")
    named = {each.name: array for each, array in zip(signature.results, results)}
    npz.write(launcher.own_output(args.output), named)


def _bench(args: argparse.Namespace) -> None:
    from narrowcast.analysis.bench import measure, table
    from narrowcast.analysis.inputs import random_inputs
    from narrowcast.services import needs_world

    module = narrowcast.load(args.model)
    if launcher.launched_as()[1] > 1 and needs_world(module):
        raise Error("bench cannot keep several ranks in step; run it without mpiexec")
    signature = _signature(module, args)
    if args.inputs is None:
        inputs = random_inputs(signature, dict(args.shape))
    else:
        inputs = _read_inputs(signature, args.inputs)
    measurements = measure(module, inputs, args.precision, **_compile_options(args))
    shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items())
    print(f"{'random inputs' if args.inputs is None else 'inputs'}: {shapes or 'none'}")
    print(table(measurements))


def _signature(module: ModuleOp, args: argparse.Namespace) -> Signature:
    from narrowcast.signature import Signature, find_entry

    return Signature.of(find_entry(module, args.entry))


def _read_inputs(signature: Signature, path: str | None) -> dict[str, Array]:
    """The arguments in order, checked before any time goes into compiling."""
    from narrowcast.tools import npz

    path = path and launcher.own_input(path)
    arrays = {} if path is None else npz.read(path)
    try:
        checked = signature.bind((), arrays)
    except Error as error:
        raise Error(f"{path or 'no --inputs'}: {error}") from error
    return {argument.name: array for argument, array in zip(signature.arguments, checked)}


def _compile_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("device", "cpu", "threads", "entry")}


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, shape = text.rpartition("=")
    sizes = shape.split(",")
    if not name or not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form x=100,1,128")
    return name, [int(size) for size in sizes]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see `{self.prog} --help`")


class _PrintVersion(argparse.Action):
    """Looks the version up only when asked, because importing the metadata is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"narrowcast {version('narrowcast')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="narrowcast", description="Compile float32 models to fast native code.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, handler: object, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        subparser.add_argument("model", metavar="MODEL", help="an .onnx or .mlir file")
        return subparser

    importing = command("import", _import, "write a model as MLIR text")
    importing.add_argument("-o", "--output", metavar="OUT.mlir", help="default: standard output")

    run = command("run", _run, "compile a model and call it once")
    run.add_argument("--inputs", metavar="IN.npz", help="one array for each argument, by name")
    run.add_argument("-o", "--output", metavar="OUT.npz", required=True, help="for the results")
    run.epilog = (
        "Under mpiexec, {rank} in either path stands for each process's rank. "
        "Without it, the results go to OUT.rank0.npz, OUT.rank1.npz and so on."
    )

    bench = command("bench", _bench, "show a precision's speed and error beside float32")
    inputs = bench.add_mutually_exclusive_group()
    inputs.add_argument("--inputs", metavar="IN.npz", help="default: seeded random values")
    inputs.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="NAME=SIZES",
        help="the shape of a random input, such as x=100,1,128 (default: dynamic sizes are 1)",
    )

    for subparser, precision in ((run, "f32"), (bench, "int8")):
        add = subparser.add_argument_group("compiling").add_argument
        add("--precision", default=precision, help="f32, f16, bf16 or int8 (default: %(default)s)")
        add("--device", default="cpu", help="default: %(default)s")
        add("--cpu", help="an LLVM name such as haswell (default: this machine's)")
        add("--threads", type=int, metavar="N", help="the most threads to use")
        add("--entry", metavar="NAME", help="default: main, or the only public function")
    return parser


def _report(cause: object) -> None:
    rank, size = launcher.launched_as()
    # In one write, so that the lines of several ranks do not mix.
    sys.stderr.write(f"narrowcast: error: {f'rank {rank}: ' * (size > 1)}{cause}\n")


def main(argv: Sequence[str] | None = None) -> int:
    if status := _attempt(argv):
        launcher.end_job(status)
    return status


def _attempt(argv: Sequence[str] | None) -> int:
    try:
        args = _parser().parse_args(argv)
        args.handler(args)
        sys.stdout.flush()
    except (Error, MemoryError) as error:
        _report(str(error) or "out of memory")
        return 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # That is only a reader leaving, as `head` does.
            _report(error)
        # If standard output is at fault, Python's own flush at exit would fail as well.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
