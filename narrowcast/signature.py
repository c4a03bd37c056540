"""What a program takes and returns, and the check of a call's arguments against that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from narrowcast.errors import Error, OperationError

# A program from the cache has a signature too, and must load without importing xDSL.
if TYPE_CHECKING:
    from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
    from xdsl.dialects.func import FuncOp
    from xdsl.ir import Attribute

    from narrowcast.dialects.arrays import Array

NAME = "narrowcast.name"
"""In `arg_attrs` and `res_attrs`: the name that callers use."""

UNSIGNED = "narrowcast.unsigned"
"""In `arg_attrs` and `res_attrs`: callers see this signless integer as unsigned."""


def find_entry(module: ModuleOp, name: str | None = None) -> FuncOp:
    """The function called `name`; by default @main, or else the only public function."""
    from xdsl.dialects.builtin import StringAttr
    from xdsl.dialects.func import FuncOp

    defined = {
        op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks
    }
    if not defined:
        raise Error("the module defines no function to run")
    listed = ", ".join(f"@{symbol}" for symbol in defined)
    if name is not None:
        if name not in defined:
            raise Error(f"the module defines no function @{name}; it has {listed}")
        return defined[name]
    if "main" in defined:
        return defined["main"]
    public = [op for op in defined.values() if op.sym_visibility in (None, StringAttr("public"))]
    if len(public) != 1:
        raise Error(
            f"the module has no @main and {len(public)} public functions; "
            f"name one of {listed} as the entry"
        )
    return public[0]


@dataclass(frozen=True)
class Parameter:
    """An argument or a result. A size of None is dynamic; a plain scalar has the shape ()."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{_shape_text(self.shape)}"

    def accept(self, value: object) -> Array:
        """`value` as an array that compiled code can read, copied only if it has to be."""
        array = self._as_array(value)
        if array.dtype.newbyteorder("=") != self.dtype:
            kind = type(value).__name__
            origin = "" if hasattr(value, "dtype") else f", which is how NumPy reads this {kind}"
            raise self.fault(f"must have dtype {self.dtype}, not {array.dtype}{origin}")
        self.check_shape(array.shape)
        return np.require(array, self.dtype, ["C_CONTIGUOUS", "ALIGNED"])

    def check_shape(self, shape: Sequence[int]) -> None:
        wanted = f"shape {_shape_text(self.shape)}, not {_shape_text(shape)}"
        if len(shape) != len(self.shape):
            raise self.fault(f"must have rank {len(self.shape)} and {wanted}")
        if any(size not in (None, found) for size, found in zip(self.shape, shape)):
            raise self.fault(f"must have {wanted}")

    def _as_array(self, value: object) -> Array:
        if isinstance(value, Mapping):
            raise self.fault("must be an array; to pass arrays by name, write program(**arrays)")
        if np.ma.is_masked(value):
            raise self.fault("has masked elements; fill them first")
        # A Python number has no dtype of its own, so it takes ours if it is of the same kind.
        numbers = {"b": (bool,), "i": (int,), "u": (int,)}.get(self.dtype.kind, (int, float))
        try:
            with np.errstate(over="raise"):
                return np.asarray(value, self.dtype if type(value) in numbers else None)
        except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
            raise self.fault(f"cannot be read as {self.dtype}: {error}") from None

    def fault(self, cause: str) -> Error:
        return Error(f"argument {self.name!r} {cause}")


@dataclass(frozen=True)
class Signature:
    """The arguments and results of a function, as Python sees them."""

    arguments: tuple[Parameter, ...]
    results: tuple[Parameter, ...]

    @classmethod
    def of(cls, func: FuncOp) -> Signature:
        inputs, outputs = func.function_type.inputs.data, func.function_type.outputs.data
        hints = [x.name_hint for x in func.args] if func.body.blocks else [None] * len(inputs)
        try:
            return cls(
                _parameters("arg", inputs, func.arg_attrs, hints),
                _parameters("result", outputs, func.res_attrs, [None] * len(outputs)),
            )
        except Error as error:
            raise OperationError(func, f"@{func.sym_name.data} cannot be called: {error}") from None

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[Array]:
        """Match a call's values to the arguments, by position or name, and check each."""
        return [*map(Parameter.accept, self.arguments, self.arrange(args, kwargs))]

    def arrange(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[object]:
        """A call's values in the order of the arguments."""
        names = [argument.name for argument in self.arguments]

        def misuse(cause: str) -> Error:
            return Error(f"{cause} the program takes ({', '.join(map(str, self.arguments))})")

        if len(args) > len(names):
            raise misuse(f"too many arguments: {len(args)} were given, and")
        given = dict(zip(names, args))
        for name, value in kwargs.items():
            if name not in names:
                raise misuse(f"there is no argument {name!r};")
            if name in given:
                raise Error(f"argument {name!r} is given both by position and by name")
            given[name] = value
        for name in names:
            if name not in given:
                raise misuse(f"argument {name!r} is missing;")
        return [given[name] for name in names]


def _parameters(
    prefix: str,
    types: Sequence[Attribute],
    attributes: ArrayAttr[DictionaryAttr] | None,
    hints: Sequence[str | None],
) -> tuple[Parameter, ...]:
    unmarked: list[Mapping[str, Attribute]] = [{}] * len(types)
    marks = [entry.data for entry in attributes] if attributes else unmarked
    if len(marks) != len(types):
        raise Error(f"it has {len(marks)} attribute dictionaries for {len(types)} values")
    stated = [_stated_name(mark) for mark in marks]
    plain = [name or f"{prefix}{position}" for position, name in enumerate(stated)]
    claims = Counter([*plain, *hints])
    names = [
        str(hint) if hint and not name and claims[hint] == 1 else fallback
        for name, hint, fallback in zip(stated, hints, plain)
    ]
    for name, count in Counter(names).items():
        if count > 1:
            raise Error(f"{count} of its values are named {name!r}")
    return tuple(map(_parameter, names, types, (UNSIGNED in mark for mark in marks)))


def _stated_name(marks: Mapping[str, Attribute]) -> str:
    from xdsl.dialects.builtin import StringAttr

    name = marks.get(NAME, StringAttr(""))
    if not isinstance(name, StringAttr):
        raise Error(f"{NAME} must be a string, not {name}")
    return name.data


def _parameter(name: str, type: Attribute, unsigned: bool) -> Parameter:
    from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
    from xdsl.utils.hints import isa

    from narrowcast.dialects.arrays import dtype_of
    from narrowcast.dialects.inference import is_settled, unsettled_cause

    if not is_settled(type):
        raise Error(unsettled_cause(repr(name), type))
    element, shape = (type.element_type, type.get_shape()) if isa(type, TensorType) else (type, ())
    try:
        dtype = dtype_of(element)
    except Error:
        raise Error(
            f"{name!r} has the type {type}, which is not a supported number or a ranked tensor "
            "of such numbers"
        ) from None
    if unsigned and dtype.kind == "i":
        dtype = np.dtype(f"u{dtype.itemsize}")
    return Parameter(name, dtype, tuple(None if size == DYNAMIC_INDEX else size for size in shape))


def _shape_text(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
