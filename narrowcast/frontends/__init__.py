"""Reads models into xDSL modules."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from narrowcast.collector import CollectorPause
from narrowcast.errors import Error, one_line
from narrowcast.files import path_text

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_FRONTENDS = {".mlir": "mlir", ".onnx": "onnx"}


@dataclass(frozen=True)
class InspectedFile:
    """A model's path. If it is read, which the cache may spare, `inspect` sees the module first."""

    path: str
    inspect: Callable[[ModuleOp], None]

    def __fspath__(self) -> str:
        return self.path


@CollectorPause()
def load(path: str | os.PathLike[str]) -> ModuleOp:
    """The verified module in an `.mlir` or `.onnx` file."""
    name = path_text(path, "the model")
    frontend = _FRONTENDS.get(Path(name).suffix.lower())
    if frontend is None:
        raise Error(f"{one_line(name)}: a model's file name must end in {' or '.join(_FRONTENDS)}")
    module = import_module(f"{__name__}.{frontend}").read(path)
    if isinstance(path, InspectedFile):
        path.inspect(module)
    return module
