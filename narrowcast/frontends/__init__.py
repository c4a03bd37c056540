"""Reads models into xDSL modules."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from narrowcast.errors import Error

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_FRONTENDS = {".mlir": "mlir", ".onnx": "onnx"}


def load(path: str | os.PathLike[str]) -> ModuleOp:
    """The verified module in an `.mlir` or `.onnx` file."""
    frontend = _FRONTENDS.get(Path(path).suffix.lower())
    if frontend is None:
        raise Error(f"{os.fspath(path)}: a model's file name must end in {' or '.join(_FRONTENDS)}")
    return import_module(f"{__name__}.{frontend}").read(path)
