"""`narrowcast tune`."""

from argparse import ArgumentParser, Namespace
from functools import partial

import narrowcast
from narrowcast.files import check_text_output
from narrowcast.runtime.options import PRECISIONS
from narrowcast.tools.commands import studies

SUMMARY = "find the fastest precisions whose error stays within a budget"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--max-error", required=True, type=float, metavar="E", help="such as 0.01, for 1%%")
    add("-o", "--output", required=True, metavar="TUNED.mlir", help="for the narrowed model")
    studies.add_flags(parser)
    add(
        "--pin",
        action="append",
        default=[],
        type=_pinned,
        metavar="LAYER[=PRECISION]",
        help="fix the precision of a layer or a glob, by default to f32; may be repeated",
    )
    add("--threads", type=int, metavar="N", help="the most threads that the result will use")


def _pinned(text: str) -> tuple[str, str]:
    name, _, precision = text.rpartition("=")
    return (name, precision) if name and precision in PRECISIONS else (text, "f32")


def main(args: Namespace) -> None:
    check_text_output(args.output)
    study = partial(
        narrowcast.tune, max_error=args.max_error, pin=dict(args.pin), threads=args.threads
    )
    studies.run(args, study, {"output": "to_mlir"})
