"""Loops, branches, calls and assertions.

Where a condition differs between lanes, both ways are run and each lane keeps its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import cf, func, scf
from xdsl.ir import Region
from xdsl.traits import SymbolTable

from narrowcast.dialects.shapes import shape_of
from narrowcast.dialects.upstream import merge
from narrowcast.errors import Error, OperationError
from narrowcast.reference.in_place import carries_privately, writable
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, integers, meaning
from narrowcast.services import Service, is_service


def _run_where(
    interpreter: Interpreter,
    condition: Any,
    region: Region,
    arguments: Sequence[Any],
    otherwise: Sequence[Any],
) -> Values:
    """What the region yields in the lanes where `condition` holds, and `otherwise` elsewhere."""
    if np.all(condition):
        return interpreter.run_region(region, arguments)
    with interpreter.only_where(condition):
        yielded = interpreter.run_region(region, arguments)
    return tuple(np.where(condition, np.asarray(new), old) for new, old in zip(yielded, otherwise))


@meaning(scf.ForOp)
def counted_loop(interpreter: Interpreter, op: scf.ForOp, operands: Values) -> Values:
    index, stop, step = operands[:3]
    if interpreter.anywhere(step <= 0):
        raise Error("the step must be positive")
    carried = tuple(
        writable(op, op.iter_args[position], value) if carries_privately(op, position) else value
        for position, value in enumerate(operands[3:])
    )
    running = index < stop
    while interpreter.anywhere(running):
        carried = _run_where(interpreter, running, op.body, (index, *carried), carried)
        previous, index = index, index + step
        running = running & (index < stop) & (index > previous)  # The index may wrap around.
    return carried


@meaning(scf.WhileOp)
def conditional_loop(interpreter: Interpreter, op: scf.WhileOp, operands: Values) -> Values:
    state = interpreter.run_region(op.before_region, operands)
    while interpreter.anywhere(running := state[0]):
        with interpreter.only_where(running):
            operands = interpreter.run_region(op.after_region, state[1:])
        state = _run_where(interpreter, running, op.before_region, operands, state)
    return state[1:]


@meaning(scf.IfOp)
def branch(interpreter: Interpreter, op: scf.IfOp, operands: Values) -> Values:
    (condition,) = operands
    if np.all(condition):
        return interpreter.run_region(op.true_region, ())
    with interpreter.only_where(~condition):
        otherwise = interpreter.run_region(op.false_region, ())
    if not np.any(condition):
        return otherwise
    return _run_where(interpreter, condition, op.true_region, (), otherwise)


@meaning(scf.IndexSwitchOp)
def switch(interpreter: Interpreter, op: scf.IndexSwitchOp, operands: Values) -> Values:
    cases = dict(zip(op.cases.get_values(), op.case_regions))
    return interpreter.run_region(cases.get(integers(operands)[0], op.default_region), ())


@meaning(scf.ExecuteRegionOp)
def execute_region(interpreter: Interpreter, op: scf.ExecuteRegionOp, operands: Values) -> Values:
    return interpreter.run_region(op.region, ())


@meaning(func.CallOp)
def call(interpreter: Interpreter, op: func.CallOp, operands: Values) -> Values:
    callee = SymbolTable.lookup_symbol(op, op.callee)
    if isinstance(callee, func.FuncOp) and is_service(callee):
        return _call_service(Service.of(callee), op, operands)
    if not isinstance(callee, func.FuncOp) or not callee.body.blocks:
        raise Error(f"{op.callee} has no body to run")
    # A function may call itself, so each call has values of its own.
    caller, interpreter.values = interpreter.values, {}
    try:
        return interpreter.run_region(callee.body, operands)
    except RecursionError:
        raise Error(f"calls of {op.callee} nest too deeply") from None
    finally:
        interpreter.values = caller


def _call_service(service: Service, op: func.CallOp, operands: Values) -> Values:
    inputs, sizes = operands[: len(service.inputs)], integers(operands[len(service.inputs) :])
    shapes = [merge(shape_of(result), sizes) for result in op.results]
    arrays = service.run([np.asarray(each) for each in inputs], shapes)
    return tuple(array.view(dtype_in(result)) for array, result in zip(arrays, op.results))


@meaning(cf.AssertOp)
def assertion(interpreter: Interpreter, op: cf.AssertOp, operands: Values) -> Values:
    if interpreter.anywhere(~operands[0]):
        raise OperationError(op, op.msg.data)
    return ()
