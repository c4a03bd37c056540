"""Reads, checks and writes MLIR text.

Every work-around for xDSL's parser, printer and verifier is in this package, as a subclass or a
table. Nothing in xDSL is patched, since other compilers share it with us.
"""

from io import StringIO
from os import PathLike

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp

from narrowcast.dialects.value_names import written_name
from narrowcast.files import path_text
from narrowcast.frontends.mlir.parser import parse_unverified
from narrowcast.frontends.mlir.printer import Printer
from narrowcast.frontends.mlir.source import read_text
from narrowcast.frontends.mlir.verifier import verify
from narrowcast.registry import DIALECTS

__all__ = ["new_context", "parse", "read", "to_text", "verify", "written_name"]


def new_context() -> Context:
    """A context that loads xDSL's dialects and ours on first use."""
    context = Context()
    for name, load in (get_all_dialects() | DIALECTS).items():
        context.register_dialect(name, load)
    return context


def parse(text: str, name: str = "<input>") -> ModuleOp:
    """The verified module in `text`; `name` stands for the file in locations and errors."""
    module = parse_unverified(new_context(), text, name)
    verify(module)
    return module


def read(path: str | PathLike[str]) -> ModuleOp:
    """The verified module in a UTF-8 file."""
    name = path_text(path, "the file")
    return parse(read_text(name), name)


def to_text(module: ModuleOp, locations: bool = False) -> str:
    """Text that parses back to the same module, here and in upstream MLIR."""
    stream = StringIO()
    Printer(stream, print_debuginfo=locations).print_op(module)
    stream.write("\n")
    return stream.getvalue()
