"""`narrowcast-opt`: read a module, run passes on it and print it."""

import argparse
import re
import sys
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, NoReturn

from xdsl.dialects.builtin import ModuleOp
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.utils.exceptions import ShrinkException

from narrowcast.collector import CollectorPause
from narrowcast.errors import Error
from narrowcast.files import check_text_output, replacing
from narrowcast.frontends import mlir
from narrowcast.frontends.mlir.parser import parse_unverified
from narrowcast.frontends.mlir.printer import Printer
from narrowcast.frontends.mlir.source import STDIN, SourceError, read_text
from narrowcast.registry import PASSES
from narrowcast.tools import diagnostics, pipeline

_SEPARATOR = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_ONLY_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+)*+")

_SWITCHES = {
    "--split-input-file": "treat each piece between `// -----` lines as a file of its own",
    "--verify-diagnostics": "succeed only if errors and remarks match the expected-* comments",
    "--parsing-diagnostics": "print syntax errors to the output, and succeed",
    "--allow-unregistered-dialect": "accept unknown operations in generic form",
    "--no-implicit-module": "require one builtin.module around all operations",
    "--disable-verify": "do not verify the input or the result of each pass",
    "--print-op-generic": "print operations in generic form",
    "--print-no-properties": "print properties as attributes",
    "--print-debuginfo": "print locations",
    "--print-between-passes": "print the module after each pass but the last",
    "--syntax-highlight": "colour the output",
    "--time-passes": "print the time of each pass to standard error",
    "--shrink": "succeed only if a pass raises xDSL's ShrinkException",
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see --help")


class _HighlightingPrinter(SyntaxPrinter, Printer):
    pass


class _Piece(NamedTuple):
    text: str
    first_line: int


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _ArgumentParser(
        prog="narrowcast-opt",
        description="Read a module, run passes on it and print it.",
        epilog=f"Passes, besides those of xdsl-opt: {', '.join(PASSES)}",
    )
    add = parser.add_argument
    add("input_file", nargs="?", default="-", help=".mlir or .onnx (default: standard input)")
    add("-p", "--passes", default="", metavar="PASS,PASS{option=value}", help="passes to run")
    add("-t", "--target", default="mlir", choices=["mlir", "llvm", "ptx"], help="what to print")
    add("-o", "--output-file", default="-", help="written on success (default: standard output)")
    add("-f", "--frontend", choices=["mlir", "onnx"], help="the input's format (default: by name)")
    add("-v", "--version", action="store_true", help="print the version")
    for switch, meaning in _SWITCHES.items():
        add(switch, action="store_true", help=meaning)
    return parser.parse_args(argv)


class _Driver:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.passes = pipeline.parse(options.passes)
        self.path: str | None = None if options.input_file == "-" else options.input_file
        self.name = self.path or STDIN
        self.is_onnx = (options.frontend or Path(self.name).suffix[1:].lower()) == "onnx"
        self.context = mlir.new_context()
        self.context.allow_unregistered = options.allow_unregistered_dialect

    def run(self, output: IO[str]) -> bool:
        """Whether every piece of the input went as it should."""
        succeeded = True
        for index, piece in enumerate(self._pieces()):
            if index:
                output.write("// -----\n")
            if self.options.split_input_file and not self.is_onnx and _is_blank(piece):
                found = []
            else:
                found = self._diagnose(piece, output)
            if self.options.verify_diagnostics:
                found = diagnostics.mismatches(found, piece.text, self.name, piece.first_line)
            output.flush()
            for diagnostic in found:
                print(diagnostic, file=sys.stderr)
            succeeded &= all(diagnostic.severity != "error" for diagnostic in found)
        return succeeded

    def _pieces(self) -> Iterator[_Piece]:
        text, line = "" if self.is_onnx else read_text(self.path), 1
        for part in _SEPARATOR.split(text) if self.options.split_input_file else [text]:
            yield _Piece(part, line)
            line += part.count("\n")

    @CollectorPause()
    def _diagnose(self, piece: _Piece, output: IO[str]) -> list[diagnostics.Diagnostic]:
        with diagnostics.collected() as found:
            try:
                module = self._read(piece)
            except SourceError as error:
                if not self.options.parsing_diagnostics:
                    raise
                print(diagnostics.Diagnostic.of(error), file=output)
            else:
                self._transform(module, output)
                self._emit(module, output)
        return found

    def _read(self, piece: _Piece) -> ModuleOp:
        if self.is_onnx:
            from narrowcast.frontends import onnx

            return onnx.read(self.name)
        implicit = not self.options.no_implicit_module
        return parse_unverified(self.context, piece.text, self.name, piece.first_line, implicit)

    def _transform(self, module: ModuleOp, output: IO[str]) -> None:
        self._verify(module)
        for count, step in enumerate(self.passes, 1):
            start = time.perf_counter()
            pipeline.apply(step, self.context, module)
            if self.options.time_passes:
                seconds = time.perf_counter() - start
                print(f"Pass {step.name} took {seconds:.6f} seconds", file=sys.stderr)
            self._verify(module)
            if self.options.print_between_passes and count < len(self.passes):
                output.write(f"// IR after {step.name}:\n")
                self._print(module, output)

    def _verify(self, module: ModuleOp) -> None:
        if not self.options.disable_verify:
            mlir.verify(module)

    def _emit(self, module: ModuleOp, output: IO[str]) -> None:
        if self.options.target == "llvm":
            from narrowcast.lowering.llvm import llvm_text

            output.write(llvm_text(module))
        elif self.options.target == "ptx":
            from narrowcast.lowering.llvm.nvptx import ptx_text

            output.write(ptx_text(module))
        else:
            self._print(module, output)

    def _print(self, module: ModuleOp, output: IO[str]) -> None:
        (_HighlightingPrinter if self.options.syntax_highlight else Printer)(
            output,
            print_generic_format=self.options.print_op_generic,
            print_properties_as_attributes=self.options.print_no_properties,
            print_debuginfo=self.options.print_debuginfo,
        ).print_op(module)
        output.write("\n")


def _is_blank(piece: _Piece) -> bool:
    return _ONLY_COMMENTS.fullmatch(piece.text) is not None


@contextmanager
def _standard_output() -> Generator[BinaryIO]:
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            yield stream
    except BrokenPipeError:  # The reader has left, as `head` does.
        raise SystemExit(1) from None
    except OSError as error:
        raise Error(f"cannot write the output: {error.strerror}") from None


def _run(options: argparse.Namespace) -> None:
    driver, path = _Driver(options), options.output_file
    if path != "-":
        check_text_output(path)
    with (
        _standard_output() if path == "-" else replacing(path) as stream,
        TextIOWrapper(stream, "utf-8", newline="\n") as output,
    ):
        if not driver.run(output):
            raise SystemExit(1)  # Raised in here, so that the output file is left alone.


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = _parse_arguments(argv)
        if options.version:
            from importlib.metadata import version

            print(f"narrowcast {version('narrowcast')}, on xDSL {version('xdsl')}")
            return 0
        try:
            _run(options)
        except ShrinkException:
            return int(not options.shrink)
        return int(options.shrink)
    except Error as error:
        print(diagnostics.Diagnostic.of(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
