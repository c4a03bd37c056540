"""`narrowcast import`."""

import sys
from argparse import ArgumentParser, Namespace

import narrowcast
from narrowcast.files import check_outputs, check_text_output, replacing

SUMMARY = "write a model as MLIR text"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT.mlir", help="default: standard output")


def main(args: Namespace) -> None:
    from narrowcast.frontends.mlir import to_text

    if args.output is not None:
        check_text_output(args.output)
        check_outputs([args.output], [args.model])
    text = to_text(narrowcast.load(args.model), locations=True)
    if args.output is None:
        sys.stdout.write(text)
    else:
        with replacing(args.output) as stream:
            stream.write(text.encode())
