"""What generated code needs to know of CPython's and NumPy's C interfaces."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from narrowcast.lowering.llvm.types import BYTE, INT, POINTER, advance, call, variable


class _ArrayFields(ctypes.Structure):
    """The start of `PyArrayObject_fields`, which NumPy's ABI fixes."""

    _fields_ = (
        ("references", ctypes.c_byte * (object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p))),
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("sizes", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


CONTIGUOUS_AND_ALIGNED = 0x0001 | 0x0100
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94}
_METH_VARARGS_KEYWORDS = 0x0001 | 0x0002
_FUNCTION_NAME = ctypes.create_string_buffer(b"program")


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _address_of(function: str) -> int:
    if function not in _NUMPY_FUNCTIONS:
        return ctypes.cast(ctypes.pythonapi[function], ctypes.c_void_p).value or 0
    unwrap = _python_function(
        "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )
    table = unwrap(np._core._multiarray_umath._ARRAY_API, None)  # pyright: ignore
    return ctypes.cast(table, ctypes.POINTER(ctypes.c_void_p))[_NUMPY_FUNCTIONS[function]]


class PythonApi:
    """Names Python's functions and objects in a module, and collects their addresses."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self.addresses: dict[str, int] = {}
        self.objects: list[object] = []
        """These must live as long as the code."""

    def call(self, builder: ir.IRBuilder, name: str, result: Any, *arguments: Any) -> Any:
        self.addresses[name] = _address_of(name)
        return call(builder, name, result, arguments)

    def object(self, thing: object) -> Any:
        symbol = variable(self._module, f"object{len(self.objects)}", BYTE)
        self.addresses[symbol.name] = id(thing)
        self.objects.append(thing)
        return symbol


def array_field(builder: ir.IRBuilder, array: Any, name: str) -> Any:
    """Load a field. Only `type` may be read from an object that might not be an array."""
    type = INT if name in ("rank", "flags") else POINTER
    return builder.load(advance(builder, array, getattr(_ArrayFields, name).offset), typ=type)


def builtin_function(address: int, owned: Sequence[object]) -> Any:
    """A Python function for `PyObject *f(self, args, kwargs)`, which keeps `owned` alive."""
    # Python reads the PyMethodDef until the function's last moment. Held as bytes in a tuple, it
    # is safe even from the cycle collector, which clears neither.
    definition = struct.pack(
        "PPiP", ctypes.addressof(_FUNCTION_NAME), address, _METH_VARARGS_KEYWORDS, 0
    )
    new = _python_function(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
    )
    return new(definition, (definition, *owned), None)
