"""The `fold-constants` pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import Array, constant_op
from narrowcast.dialects.builder import Builder
from narrowcast.dialects.owners import ancestors
from narrowcast.dialects.shapes import shape_of
from narrowcast.errors import Error
from narrowcast.lowering.indices import constant_of
from narrowcast.lowering.nests import (
    captures,
    combiners,
    erase,
    functions,
    outer_ops,
    replace,
    term_ops,
)
from narrowcast.lowering.shapes import is_tensor
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.tensors import cast
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, integers, meaning
from narrowcast.reference.linalg import as_total, fold_terms
from narrowcast.reference.tensor import element_at

# Folding is skipped where it would take more work or room than this many elements per element of
# its inputs, give or take a small allowance. That still covers the padding of packed weights.
_MAX_GROWTH = 8
_ALLOWANCE = 1 << 18

PACKING_GROWTH = 16
"""Leaves room for weights to be transformed and padded."""

_LAYOUT_OPS = (
    *(tensor.CollapseShapeOp, tensor.ExpandShapeOp),
    *(tensor.ExtractSliceOp, tensor.InsertSliceOp, tensor.InsertOp),
)


@dataclass(frozen=True)
class FoldConstantsPass(ModulePass):
    """Compute now the tensors that depend on constants alone, unless that inflates them.

    However many folds lead to it, a large result has at most `growth` times the elements of all the
    constants that its function began with.
    """

    name = "fold-constants"
    growth: int = 2

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            ops = list(outer_ops(function))
            largest = _ALLOWANCE + self.growth * _elements(ops)
            for inner in ops:
                if isinstance(
                    inner, (machine.NestOp, machine.ReduceOp, machine.ReadOp, *_LAYOUT_OPS)
                ):
                    _fold(inner, largest)
            simplify(function)


def _elements(ops: Sequence[Operation]) -> int:
    """Of the constant tensors among some ops."""
    constants = [op.result for op in ops if isinstance(op, arith.ConstantOp)]
    return sum(math.prod(shape_of(value)) for value in constants if is_tensor(value))


def _fold(op: Operation, largest: int) -> None:
    sources = [value.owner for value in captures(op)]
    known = [s for s in sources if isinstance(s, arith.ConstantOp | tensor.EmptyOp)]
    if not op.results or len(known) < len(sources) or any(source.operands for source in known):
        return
    if _work(op) > _ALLOWANCE + _MAX_GROWTH * _elements(known):
        return
    if any(math.prod(shape_of(result)) > largest for result in op.results if is_tensor(result)):
        return
    interpreter = Interpreter(trusted=True)
    try:
        interpreter.run_ops([*known, op])
    except Error:
        return  # The checks before it report this, if it is ever reached.
    builder = Builder.before(op)
    replace(
        op,
        [
            cast(builder, _constant(builder, value, result), result.type)
            if is_tensor(result)
            else builder.constant(value.item(), result.type)
            for result, value in zip(op.results, interpreter.read(op.results))
        ],
    )
    # Free at once the weights that have served their purpose.
    for source in known:
        if is_tensor(source.results[0]) and not source.results[0].uses:
            erase(source)


def _constant(builder: Builder, array: Array, like: SSAValue) -> SSAValue:
    return builder.emit(constant_op(array, get_element_type_or_self(like.type))).value


def _work(op: Operation) -> float:
    """How many elements `op` computes; infinite if it is better left to run."""
    if isinstance(op, tensor.InsertSliceOp | tensor.InsertOp):
        return math.prod(shape_of(op.dest))
    if not isinstance(op, machine.LoopsOp):
        return math.inf if op.regions else 0
    sizes = [constant_of(size) for size in op.sizes]
    if isinstance(op, machine.NestOp):
        # A broadcast is cheaper to fuse than to store.
        if any(size != 1 and not index.uses for size, index in zip(sizes, op.point)):
            return math.inf
    elif not isinstance(op, machine.ReduceOp) or not combiners(op):
        return math.inf
    points = math.prod(math.inf if size is None or size <= 0 else size for size in sizes)
    return points * max(1, sum(map(_work, op.block.ops)))


def _grid(sizes: Sequence[Any], trailing: int) -> list[Any]:
    """Index arrays over a box, on axes that come before `trailing` others."""
    return list(np.indices([*integers(sizes), *[1] * trailing], sparse=True)[: len(sizes)])


@meaning(machine.NestOp)
def _nest(interpreter: Interpreter, op: machine.NestOp, sizes: Values) -> Values:
    elements = interpreter.run_region(op.body, _grid(sizes, 0))
    return tuple(np.broadcast_to(element, integers(sizes)) for element in elements)


@meaning(machine.ReduceOp)
def _reduce(interpreter: Interpreter, op: machine.ReduceOp, operands: Values) -> Values:
    sizes, initial = operands[: len(op.sizes)], operands[len(op.sizes) :]
    rank = sum(len(outer.sizes) for outer in ancestors(op) if isinstance(outer, machine.LoopsOp))
    found = dict(combiners(op) or ())
    interpreter.values.update(zip(op.point, _grid(sizes, rank)))
    interpreter.run_ops(term_ops(op))
    totals: list[Any] = []
    for (combiner, term), start in zip(found.items(), initial):
        terms = interpreter.values[term]
        shape = np.broadcast_shapes(
            np.shape(terms), np.shape(start), (*integers(sizes), *[1] * rank)
        )
        in_order = np.broadcast_to(terms, shape).reshape(-1, *shape[len(sizes) :])
        totals.append(as_total(fold_terms(interpreter, combiner, start, in_order), dtype_in(term)))
    return tuple(totals)


@meaning(machine.ReadOp)
def _read(interpreter: Interpreter, op: machine.ReadOp, operands: Values) -> Values:
    source, indices = np.asarray(operands[0]), operands[1 : 1 + len(op.indices)]
    mask = np.True_ if op.mask is None else operands[-1]
    with interpreter.only_where(mask):
        elements = element_at(interpreter, source, indices)
    return (
        elements
        if op.mask is None
        else np.where(mask, elements, np.zeros((), dtype_in(op.result))),
    )
