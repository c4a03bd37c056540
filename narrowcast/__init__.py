"""narrowcast: a precision compiler. The heavy imports wait for their first use."""

from __future__ import annotations

import sys
from functools import partial
from os import PathLike
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from narrowcast import version as version  # It notes when the package was imported.
from narrowcast.errors import Error

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from concurrent.futures import Executor
    from pathlib import Path

    from xdsl.dialects.builtin import ModuleOp

    from narrowcast.analysis.decision import Tuning
    from narrowcast.analysis.sensitivity import Sensitivity
    from narrowcast.analysis.study import Metric
    from narrowcast.analysis.tuning import GivenCosts
    from narrowcast.reference import Reference
    from narrowcast.runtime.options import Options
    from narrowcast.runtime.prepare import Prepared
    from narrowcast.runtime.program import ObjectCode, Program

__all__ = ["Error", "build", "compile", "load", "reference", "sensitivity", "tune"]

Model: TypeAlias = "ModuleOp | str | PathLike[str]"


def load(path: str | PathLike[str]) -> ModuleOp:
    """Read an `.mlir` or `.onnx` file."""
    from narrowcast import frontends

    return frontends.load(path)


def compile(
    model: Model,
    precision: str = "f32",
    *,
    device: str = "cpu",
    cpu: str | None = None,
    threads: int | None = None,
    entry: str | None = None,
    layers: Mapping[str, str] | None = None,
    calibration: object = None,
    cache: bool = True,
) -> Program:
    """Compile a module, which stays as it is, or a file.

    `precision` is "f32", the program as written; "f16" or "bf16", as from `amp-convert`; or "int8".
    Arguments and results keep their dtypes. `cpu` is an LLVM name such as "haswell"; by default,
    this machine's. `threads` is the most that one call may use. `entry` names the function; by
    default @main, or the only public one. With `cache` false, the disk cache is left alone.
    `device` is "cpu", or "cuda" or "cuda:N" for an NVIDIA GPU.

    "int8" is for recurrent layers only. `layers` gives any layer its own precision, by name or by
    glob, as in `{"encoder/*": "int8"}`. `calibration` holds sample inputs, by which int8 weights
    are rounded better: dicts of arrays, an `.npz` file or a folder of them.
    """
    from narrowcast.runtime import program
    from narrowcast.runtime.cache import cached
    from narrowcast.runtime.options import Options

    options = Options(
        precision=precision,
        device=device,
        cpu=cpu,
        threads=threads,
        entry=entry,
        layers=layers,
        calibration=calibration,
    )
    if isinstance(cache, str | PathLike):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"cache must be True or False, not {cache!r}; NARROWCAST_CACHE sets its folder")
    if device != "cpu":
        from narrowcast.runtime.cuda.program import gpu_program

        return gpu_program(device, partial(_narrowed, model, options))
    make = partial(_object_code, model, options)
    return program.load(cached(model, options, make) if cache else make())


def build(
    model: Model,
    output: str | PathLike[str],
    precision: str = "f32",
    *,
    name: str | None = None,
    **options: Any,
) -> Path:
    """Compile to a shared library (`.so`) or an object file (`.o`), and return its C header's path.

    The names in the header start with `name`; by default, that is "vad" for libvad.so. `options`
    are those of `compile` but for `cache`, and `cpu` may be one that this machine cannot run.
    """
    from dataclasses import fields
    from pathlib import Path

    from narrowcast.files import check_outputs, path_text
    from narrowcast.runtime import library
    from narrowcast.runtime.options import Options

    known = [each.name for each in fields(Options)]
    if unknown := [option for option in options if option not in known]:
        raise Error(f"build has no option {unknown[0]!r}; it takes name, {', '.join(known)}")
    chosen = Options(precision=precision, **options)
    check_outputs([path_text(output, "the output")])
    return library.build(Path(output), name, chosen, lambda: _narrowed(model, chosen))


def reference(model: Model, *, entry: str | None = None) -> Reference:
    """A module or a file as a function that NumPy runs, op by op."""
    from narrowcast.reference import Reference
    from narrowcast.runtime.options import Options

    return Reference(_own_module(model), Options(entry=entry).entry)


def sensitivity(
    model: Model,
    inputs: object,
    precision: str | None = None,
    *,
    outputs: str | Iterable[str] | None = None,
    metric: Metric | None = None,
    calibration: object = None,
    executor: Executor | None = None,
    cpu: str | None = None,
    entry: str | None = None,
) -> Sensitivity:
    """How far the outputs move when each layer alone is narrowed, with the worst layer first.

    `inputs` are samples, in any form that `calibration` takes. `precision` is "f16", "bf16" or
    "int8"; by default, all three. The error is the relative L2 of the worst among `outputs`, or
    else the mean of `metric(results, exact)`. Trials run on `executor`, or on local processes.
    """
    from narrowcast.analysis.sensitivity import measure_layers
    from narrowcast.analysis.study import Study
    from narrowcast.runtime.options import Options

    study = Study(_own_module(model), inputs, outputs, metric, Options(cpu=cpu, entry=entry))
    return measure_layers(study, precision, calibration, executor)


def tune(
    model: Model,
    inputs: object,
    max_error: float,
    *,
    outputs: str | Iterable[str] | None = None,
    metric: Metric | None = None,
    pin: Mapping[str, str] | None = None,
    calibration: object = None,
    costs: GivenCosts | None = None,
    executor: Executor | None = None,
    cpu: str | None = None,
    threads: int | None = None,
    entry: str | None = None,
) -> Tuning:
    """The fastest precisions for the layers whose error, as in `sensitivity`, is within budget.

    `pin` fixes the precision of layers, by name or glob. Without `calibration`, a part of `inputs`
    calibrates. Times are measured here, unless `costs(layer, precision)` gives them in seconds.
    """
    from narrowcast.analysis.study import Study
    from narrowcast.analysis.tuning import tune_layers
    from narrowcast.runtime.options import Options

    options = Options(cpu=cpu, threads=threads, entry=entry)
    study = Study(_own_module(model), inputs, outputs, metric, options)
    return tune_layers(study, max_error, pin, calibration, costs, executor)


def _object_code(model: Model, options: Options) -> ObjectCode:
    from narrowcast.runtime.codegen import cpu_code

    return cpu_code(_narrowed(model, options), options)


def _narrowed(model: Model, options: Options) -> Prepared:
    from narrowcast.runtime.prepare import narrow, prepare

    prepared = prepare(_own_module(model), options.entry, for_int8=options.precision == "int8")
    if options.calibration is None:
        narrow(prepared, options)
    else:
        from narrowcast.analysis.calibration import collect, samples_of

        samples = samples_of(options.calibration, prepared.signature)
        narrow(prepared, options, partial(collect, prepared.module, samples, prepared.entry))
    if options.precision == "int8" and not options.layers:
        _remark_if_nothing_is_for_int8(prepared)
    return prepared


def _remark_if_nothing_is_for_int8(prepared: Prepared) -> None:
    """Silence would let a model in f32 pass for one in int8 that has no error."""
    from narrowcast.remarks import remark
    from narrowcast.signature import find_entry

    if not any(x.kind == "recurrent" or x.precision == "int8" for x in prepared.layers):
        text = "nothing becomes int8, since no layer is recurrent; name the layers for it, or tune"
        remark(find_entry(prepared.module, prepared.entry), text)


def _own_module(model: Model) -> ModuleOp:
    from xdsl.dialects.builtin import ModuleOp

    from narrowcast.dialects.limits import require_possible_tensors
    from narrowcast.frontends.mlir import verify
    from narrowcast.transforms.infer_types import infer_if_needed

    if isinstance(model, str | PathLike):
        module = load(model)
    elif isinstance(model, ModuleOp):  # pyright: ignore[reportUnnecessaryIsInstance]
        verify(model)
        module = model.clone()
    else:
        raise Error(f"the model must be a path or a ModuleOp, not {type(model).__name__}")
    infer_if_needed(module)
    require_possible_tensors(module)
    return module


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `reference` would otherwise replace the function of that name.
        if name != "reference" or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
