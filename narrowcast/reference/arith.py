"""The `arith` dialect. Every op works elementwise, on scalars and tensors alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Operation

from narrowcast.dialects.arrays import Array, to_array
from narrowcast.errors import Error
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, meaning
from narrowcast.reference.numbers import double, signed, to_float, unsigned, width_of, wrap
from narrowcast.reference.shapes import require_same_shapes

Function = Callable[..., Any]


def _truncated_quotient(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _ceiling_quotient(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


def _maximum(a: Array, b: Array) -> Array:
    """NumPy's maximum, with -0 below +0."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _minimum(a: Array, b: Array) -> Array:
    return -_maximum(-a, -b)


# Each row says how the op reads its operands' bits, and what it computes from them.
_DIVISIONS: dict[type[Operation], tuple[Function, Function]] = {
    arith.DivUIOp: (unsigned, np.floor_divide),
    arith.DivSIOp: (signed, _truncated_quotient),
    arith.FloorDivSIOp: (signed, np.floor_divide),
    arith.CeilDivSIOp: (signed, _ceiling_quotient),
    arith.CeilDivUIOp: (unsigned, _ceiling_quotient),
    arith.RemUIOp: (unsigned, np.fmod),
    arith.RemSIOp: (signed, np.fmod),
}
_ON_INTEGERS: dict[type[Operation], tuple[Function, Function]] = {
    arith.AddiOp: (signed, np.add),
    arith.SubiOp: (signed, np.subtract),
    arith.MuliOp: (signed, np.multiply),
    arith.MinSIOp: (signed, np.minimum),
    arith.MaxSIOp: (signed, np.maximum),
    arith.MinUIOp: (unsigned, np.minimum),
    arith.MaxUIOp: (unsigned, np.maximum),
    arith.AndIOp: (unsigned, np.bitwise_and),
    arith.OrIOp: (unsigned, np.bitwise_or),
    arith.XOrIOp: (unsigned, np.bitwise_xor),
    arith.ShLIOp: (unsigned, np.left_shift),
    arith.ShRUIOp: (unsigned, np.right_shift),
    arith.ShRSIOp: (signed, np.right_shift),
    arith.ExtSIOp: (signed, np.asarray),
    arith.ExtUIOp: (unsigned, np.asarray),
    arith.TruncIOp: (unsigned, np.asarray),
    arith.IndexCastOp: (signed, np.asarray),
    **_DIVISIONS,
}
_ON_FLOATS: dict[type[Operation], Function] = {
    arith.AddfOp: np.add,
    arith.SubfOp: np.subtract,
    arith.MulfOp: np.multiply,
    arith.DivfOp: np.divide,
    arith.NegfOp: np.negative,
    arith.MinimumfOp: _minimum,
    arith.MaximumfOp: _maximum,
    arith.MinnumfOp: np.fmin,
    arith.MaxnumfOp: np.fmax,
}
_TO_FLOAT: dict[type[Operation], Function] = {
    arith.SIToFPOp: signed,
    arith.UIToFPOp: unsigned,
    arith.ExtFOp: double,
    arith.TruncFOp: double,
}
_RELATIONS: dict[str, Function] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@meaning(arith.ConstantOp)
def constant(interpreter: Interpreter, op: arith.ConstantOp, operands: Values) -> Values:
    dtype = dtype_in(op.result)
    match op.value:
        case DenseIntOrFPElementsAttr():
            return (to_array(op.value),)
        case FloatAttr():
            return (to_float(op.value.value.data, dtype)[()],)
        case IntegerAttr():
            return (wrap(np.uint64(op.value.value.data % 2**64), dtype)[()],)
        case _:
            raise Error(f"the reference cannot read a constant held in {op.value.name}")


@meaning(*_ON_INTEGERS)
def on_integers(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    if type(op) in _DIVISIONS and interpreter.anywhere(operands[1] == 0):
        raise Error("division by zero")
    read, compute = _ON_INTEGERS[type(op)]
    return (wrap(compute(*map(read, operands)), dtype_in(op.results[0])),)


@meaning(*_ON_FLOATS)
def on_floats(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    return (_ON_FLOATS[type(op)](*operands),)


@meaning(arith.AddUIExtendedOp)
def add_with_carry(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    a, b = map(unsigned, operands)
    total = wrap(a + b, dtype_in(op.results[0]))
    return total, unsigned(total) < a


@meaning(arith.MulSIExtendedOp, arith.MulUIExtendedOp)
def multiply_in_full(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    read = signed if isinstance(op, arith.MulSIExtendedOp) else unsigned
    dtype = dtype_in(op.results[0])
    # Only Python's integers hold 128 bits.
    product = read(operands[0]).astype(object) * read(operands[1]).astype(object)
    halves = product, product >> width_of(dtype)
    return tuple(wrap(np.asarray(half % 2**64, np.uint64), dtype) for half in halves)


@meaning(arith.CmpiOp)
def compare_integers(interpreter: Interpreter, op: arith.CmpiOp, operands: Values) -> Values:
    require_same_shapes(op, operands)
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    read = unsigned if predicate.startswith("u") else signed
    return (_RELATIONS[predicate[-2:]](*map(read, operands)),)


@meaning(arith.CmpfOp)
def compare_floats(interpreter: Interpreter, op: arith.CmpfOp, operands: Values) -> Values:
    require_same_shapes(op, operands)
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    a, b = operands
    if predicate[1:] in _RELATIONS:
        if_ordered = _RELATIONS[predicate[1:]](a, b)
    else:
        if_ordered = predicate in ("ord", "true")
    if_unordered = predicate == "true" or predicate.startswith("u")
    return (np.where(np.isnan(a) | np.isnan(b), if_unordered, if_ordered),)


@meaning(arith.SelectOp)
def select(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    require_same_shapes(op, operands)
    condition, if_true, if_false = map(np.asarray, operands)
    return (np.where(condition, if_true, if_false),)


@meaning(arith.BitcastOp)
def bitcast(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    return (np.asarray(operands[0]).view(dtype_in(op.results[0])),)


@meaning(*_TO_FLOAT)
def convert_to_float(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    return (to_float(_TO_FLOAT[type(op)](operands[0]), dtype_in(op.results[0])),)


@meaning(arith.FPToSIOp, arith.FPToUIOp)
def convert_to_integer(interpreter: Interpreter, op: Operation, operands: Values) -> Values:
    """Truncates. Upstream leaves the result open for a NaN or a number out of range."""
    whole = double(operands[0]).astype(np.int64 if isinstance(op, arith.FPToSIOp) else np.uint64)
    return (wrap(whole, dtype_in(op.results[0])),)
