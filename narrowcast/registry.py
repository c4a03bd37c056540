"""Our dialects and passes by name. Each is imported on first use, which keeps start-up fast."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def _lazy(module: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(import_module(f"narrowcast.{module}"), name)


DIALECTS = {
    "machine": _lazy("dialects.machine", "Machine"),
    "quant": _lazy("dialects.quant", "Quant"),
    "rnn": _lazy("dialects.rnn", "Rnn"),
}

PASSES = {
    "quant-convert": _lazy("transforms.quant_convert", "QuantConvertPass"),
    "expand-layers": _lazy("transforms.expand_layers", "ExpandLayersPass"),
    "convert-to-linalg": _lazy("lowering.to_linalg", "ConvertToLinalgPass"),
}
