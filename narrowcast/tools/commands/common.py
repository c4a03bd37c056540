"""The flags and the steps that several commands share."""

from __future__ import annotations

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from narrowcast.errors import Error
from narrowcast.runtime.options import Options
from narrowcast.world import launcher

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from narrowcast.dialects.arrays import Array
    from narrowcast.signature import Signature


class _Layers(Action):
    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: Any = None
    ) -> None:
        name, _, precision = values.rpartition("=")
        if not name:
            raise ArgumentError(self, f"{values!r} is not of the form NAME=int8")
        earlier: dict[str, str] = namespace.layers or {}
        earlier.pop(name, None)  # The order counts.
        namespace.layers = {**earlier, name: precision}


def add_compile_flags(parser: ArgumentParser, precision: str, *, runs: bool = True) -> None:
    """A flag for each field of `Options`. Some mean nothing unless the command `runs` the code."""
    add = parser.add_argument_group("compiling").add_argument
    add(
        "--precision",
        default=precision,
        help="f32, f16, bf16, or int8 for the recurrent layers (default: %(default)s)",
    )
    add("--cpu", help="an LLVM name such as haswell (default: this machine's)")
    add("--entry", metavar="NAME", help="default: main, or the only public function")
    add(
        "--layer",
        dest="layers",
        action=_Layers,
        metavar="NAME=PRECISION",
        help="the precision of the layers of this name or glob; may be repeated",
    )
    add(
        "--calibration",
        metavar="C.npz|FOLDER",
        help="sample inputs, by which int8 weights are rounded better",
    )
    add("--threads", type=int, metavar="N", help="the most to use (default: one for each core)")
    if runs:
        add("--explain", action="store_true", help="print each layer's precision, and why")
        add("--device", default="cpu", help="cpu, cuda or cuda:N (default: %(default)s)")


def compile_options(args: Namespace) -> dict[str, Any]:
    """The keywords for `narrowcast.compile`, from the flags that the command has."""
    return {each.name: getattr(args, each.name) for each in fields(Options) if each.name in args}


def signature_of(module: ModuleOp, entry: str | None) -> Signature:
    from narrowcast.signature import Signature, find_entry

    return Signature.of(find_entry(module, entry))


def read_inputs(signature: Signature, path: str | None) -> dict[str, Array]:
    """The arguments in order, checked before any time goes into compiling."""
    from narrowcast import npz

    path = path and launcher.own_input(path)
    arrays = {} if path is None else npz.read(path)
    try:
        checked = signature.bind((), arrays)
    except Error as error:
        raise Error(f"{path or 'no --inputs'}: {error}") from error
    return {argument.name: array for argument, array in zip(signature.arguments, checked)}
