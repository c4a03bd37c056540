"""Reads, checks and writes MLIR text."""

from io import StringIO
from os import PathLike
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError

from narrowcast.errors import Error
from narrowcast.registry import DIALECTS


def new_context() -> Context:
    """A context that loads xDSL's dialects and ours on first use."""
    context = Context()
    for name, load in (get_all_dialects() | DIALECTS).items():
        context.register_dialect(name, load)
    return context


def parse(text: str, name: str = "<input>") -> ModuleOp:
    try:
        module = Parser(new_context(), text, name).parse_module()
    except ParseError as error:
        raise Error(f"{error.span.get_location()}: {error.msg}") from None
    verify(module)
    return module


def read(path: str | PathLike[str]) -> ModuleOp:
    return parse(Path(path).read_text("utf-8-sig"), str(path))


def verify(module: ModuleOp) -> None:
    try:
        module.verify()
    except DiagnosticException as error:
        raise Error(str(error)) from None


def to_text(module: ModuleOp, locations: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
