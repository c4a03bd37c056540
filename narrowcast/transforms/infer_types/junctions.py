"""The places where calls and control flow hand values on, and all must have one type."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, StringAttr
from xdsl.ir import Operation, Region, SSAValue

from narrowcast.dialects.inference import Known, is_settled

Slot: TypeAlias = tuple[Operation, int]
"""An op and the position of one of its operands."""

_BRANCHING = (scf.IfOp, scf.IndexSwitchOp, scf.ExecuteRegionOp)


@dataclass(eq=False)
class Junction:
    """Each value that comes in through a slot goes on as one of the targets."""

    op: Operation
    slots: Sequence[Slot]
    targets: Sequence[SSAValue]
    unseen_sources: bool = False
    """Whether code outside the module hands values in too."""
    unseen_targets: bool = False

    @property
    def sources(self) -> list[SSAValue]:
        return [op.operands[index] for op, index in self.slots]


def shared(facts: Iterable[Known]) -> Known:
    """What holds of a value that is described by any one of some facts, of one dtype and rank."""

    def both(a: Known, b: Known) -> Known:
        if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
            return Known(a.dtype)
        sizes = (x if x == y else DYNAMIC_INDEX for x, y in zip(a.shape, b.shape))
        return Known(a.dtype, tuple(sizes))

    return reduce(both, facts)


def calls_by_function(module: ModuleOp) -> dict[func.FuncOp, list[func.CallOp]]:
    """Every function and its calls. xDSL's symbol lookup would take quadratic time."""
    calls: dict[tuple[Operation | None, str], list[func.CallOp]] = defaultdict(list)
    functions: dict[func.FuncOp, list[func.CallOp]] = {}
    for op in module.walk():
        if isinstance(op, func.FuncOp):
            functions[op] = calls[op.parent_op(), op.sym_name.data]
        elif isinstance(op, func.CallOp):
            table = op.parent_op()
            while table is not None and not isinstance(table, ModuleOp):
                table = table.parent_op()
            calls[table, op.callee.string_value()].append(op)
    return functions


def is_called_by_others(function: func.FuncOp, calls: Sequence[func.CallOp]) -> bool:
    return not all(function.is_ancestor(call) for call in calls)


def function_junctions(
    function: func.FuncOp, calls: Sequence[func.CallOp]
) -> tuple[list[Junction], list[Junction]]:
    """One for each argument, and one for each result."""
    signature, has_body = function.function_type, bool(function.body.blocks)
    # Nothing outside can call a helper while the types of its arguments are open.
    is_helper = (
        function.sym_name.data != "main"
        and (
            function.sym_visibility == StringAttr("private")
            or not all(map(is_settled, signature.inputs))
        )
        and is_called_by_others(function, calls)
    )
    arguments = [
        Junction(
            function,
            [(call, index) for call in calls],
            [function.args[index]] if has_body else [],
            unseen_sources=not (is_helper and has_body),
            unseen_targets=not has_body,
        )
        for index in range(len(signature.inputs))
    ]
    returns = _endings(func.ReturnOp, function.body)
    results = [
        Junction(
            function,
            [(op, index) for op in returns],
            [call.res[index] for call in calls],
            unseen_sources=not returns,
            unseen_targets=not is_helper,
        )
        for index in range(len(signature.outputs))
    ]
    return arguments, results


def region_junctions(op: Operation) -> Iterator[Junction]:
    if isinstance(op, scf.ForOp):
        yields, first = _endings(scf.YieldOp, op.body), len(op.operands) - len(op.iter_args)
        for index, targets in enumerate(zip(op.body.block.args[1:], op.results)):
            yield Junction(op, [(op, first + index), *((end, index) for end in yields)], targets)
    elif isinstance(op, scf.WhileOp):
        yields = _endings(scf.YieldOp, op.after_region)
        for index, argument in enumerate(op.before_region.block.args):
            yield Junction(op, [(each, index) for each in (op, *yields)], [argument])
        conditions = _endings(scf.ConditionOp, op.before_region)
        for index, targets in enumerate(zip(op.after_region.block.args, op.results)):
            yield Junction(op, [(end, index + 1) for end in conditions], targets)
    elif isinstance(op, _BRANCHING) and (yields := _endings(scf.YieldOp, *op.regions)):
        for index, result in enumerate(op.results):
            yield Junction(op, [(end, index) for end in yields], [result])


def _endings(kind: type[Operation], *regions: Region) -> list[Operation]:
    ends = (block.last_op for region in regions for block in region.blocks)
    return [end for end in ends if isinstance(end, kind)]
