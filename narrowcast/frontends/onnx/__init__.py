"""Imports an ONNX model as one function, `@main`."""

import os
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from narrowcast.errors import Error
from narrowcast.frontends.onnx.graph import import_model
from narrowcast.frontends.onnx.protos import read_model


def read(path: str | os.PathLike[str]) -> ModuleOp:
    """The verified module for an ONNX file."""
    try:
        return import_model(read_model(Path(path)), Path(path).parent)
    except Error as error:
        raise Error(f"{os.fspath(path)}: {error}") from error
