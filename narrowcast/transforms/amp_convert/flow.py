"""Where elements go unchanged: through views, selections, loops, branches and calls."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import product
from typing import TypeAlias, TypeVar

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import BlockArgument, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from narrowcast.dialects import amp, scalar
from narrowcast.dialects.arrays import HALVES
from narrowcast.dialects.inference import Known
from narrowcast.dialects.upstream import LoopNestOp, indexing_maps
from narrowcast.transforms.amp_convert.kinds import (
    Kind,
    has_element_body,
    holds_f32,
    kind_of,
)
from narrowcast.transforms.editing import reduction_loops

T = TypeVar("T")
_Edges: TypeAlias = Iterable[tuple[SSAValue, SSAValue]]

_CONVERSIONS = {
    *(amp.CastOp.name, amp.MulticastOp.name, scalar.ConvertOp.name),
    *(op.name for op in (arith.ExtFOp, arith.TruncFOp, arith.SIToFPOp, arith.UIToFPOp)),
}


class Flow:
    def __init__(self, module: ModuleOp) -> None:
        self.callees = callees_in(module)
        self.targets: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self.sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in module.walk():
            for source, target in self._edges(op):
                self.targets[source].append(target)
                self.sources[target].append(source)

    def forward(
        self, marks: Mapping[SSAValue, T], barriers: Container[SSAValue] = ()
    ) -> dict[SSAValue, T]:
        """The marks, also on the values that the marked ones flow into, short of `barriers`."""
        return _spread(marks, self.targets, barriers)

    def backward(self, marks: Mapping[SSAValue, T]) -> dict[SSAValue, T]:
        return _spread(marks, self.sources, ())

    def only_passes_on(self, op: Operation) -> bool:
        """Whether the op is control flow that keeps its operands within the module."""
        if isinstance(op, func.ReturnOp):
            return getattr(op.parent_op(), "sym_visibility", None) == StringAttr("private")
        return op in self.callees or op.dialect_name() == scf.Scf.name

    def _edges(self, op: Operation) -> _Edges:
        if op in self.callees:
            body = self.callees[op].body
            return [*zip(op.operands, body.blocks[0].args), *_yielded(body, op.results)]
        if isinstance(op, scf.ForOp):
            carried = op.body.block.args[1:]
            last = zip(carried, op.results)
            return [*zip(op.iter_args, carried), *_yielded(op.body, carried), *last]
        if isinstance(op, scf.WhileOp):
            before, after = op.before_region.block, op.after_region.block
            passed = _last_operands(op.before_region)[1:]
            entering = [*zip(op.operands, before.args), *_yielded(op.after_region, before.args)]
            return [*entering, *zip(passed, after.args), *zip(passed, op.results)]
        if isinstance(op, LoopNestOp):
            # What a reduction starts from, such as the least float, is not meant to come out.
            count = len(op.operands) - (len(op.results) if reduction_loops(op) else 0)
            body = op.regions[0]
            return [*zip(op.operands[:count], body.block.args), *_yielded(body, op.results)]
        edges = [edge for region in op.regions for edge in _yielded(region, op.results)]
        if kind_of(op) is Kind.MOVEMENT:
            edges += product(filter(holds_f32, op.operands), filter(holds_f32, op.results))
        return edges + [
            pair for pair in conversions(op) if all(Known.of(x).dtype not in HALVES for x in pair)
        ]


def _spread(
    marks: Mapping[SSAValue, T],
    edges: Mapping[SSAValue, list[SSAValue]],
    barriers: Container[SSAValue],
) -> dict[SSAValue, T]:
    marked, pending = dict(marks), deque(marks)
    while pending:
        value = pending.popleft()
        for neighbour in edges.get(value, ()):
            if neighbour not in marked and neighbour not in barriers:
                marked[neighbour] = marked[value]
                pending.append(neighbour)
    return marked


def _last_operands(region: Region) -> list[SSAValue]:
    end = region.block.last_op
    return [] if end is None else list(end.operands)


def _yielded(region: Region, targets: Sequence[SSAValue]) -> _Edges:
    ends = (block.last_op for block in region.blocks)
    exits = (end for end in ends if end is not None and not end.successors)
    return [edge for end in exits for edge in zip(end.operands, targets)]


def callees_in(module: ModuleOp) -> dict[Operation, func.FuncOp]:
    """The function of each call, where it has a body."""
    functions = (op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks)
    defined = {function.sym_name.data: function for function in functions}
    calls = {op: op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    return {call: defined[name] for call, name in calls.items() if name in defined}


def conversions(op: Operation) -> list[tuple[SSAValue, SSAValue]]:
    """Each operand and its result, if the op is a cast."""
    return list(zip(op.operands, op.results)) if op.name in _CONVERSIONS else []


def converted_from(value: SSAValue) -> SSAValue | None:
    pairs = conversions(value.owner) if isinstance(value.owner, Operation) else ()
    return next((source for source, result in pairs if result is value), None)


def read_operands(op: Operation) -> list[SSAValue]:
    """The f32 operands, less those that only give a linalg op a shape."""
    if not isinstance(op, LoopNestOp):
        return list(filter(holds_f32, op.operands))
    first_output = len(op.operands) - len(op.results)
    return [
        operand
        for operand, argument, map in zip(op.operands, op.regions[0].block.args, indexing_maps(op))
        if holds_f32(operand)
        and (argument.uses or (argument.index >= first_output and not _covers_all(map)))
    ]


def _covers_all(map: AffineMap) -> bool:
    return len(map.results) == len({x for x in map.results if isinstance(x, AffineDimExpr)})


def read_values(op: Operation) -> list[SSAValue]:
    """`read_operands`, and the f32 constants and outer values that a body uses."""
    inner = op.regions[0].walk() if has_element_body(op) else ()
    used = (value for each in inner for value in each.operands if holds_f32(value))
    return read_operands(op) + [
        value
        for value in used
        if isinstance(value.owner, arith.ConstantOp) or not op.is_ancestor(value.owner)
    ]


def origin(value: SSAValue) -> SSAValue:
    """The value from before any loop that merely carries this one along."""
    while isinstance(value, BlockArgument) and (initial := _carried_unchanged(value)) is not None:
        value = initial
    return value


def _carried_unchanged(argument: BlockArgument) -> SSAValue | None:
    loop = argument.block.parent_op()
    if isinstance(loop, scf.ForOp) and argument.index:
        place, end = argument.index - 1, loop.body.block.last_op
        is_unchanged = end is not None and end.operands[place] is argument
        return loop.operands[place - len(loop.results)] if is_unchanged else None
    if isinstance(loop, scf.WhileOp):
        yielded = _last_operands(loop.after_region)
        passed = dict[SSAValue, SSAValue](
            zip(loop.after_region.block.args, _last_operands(loop.before_region)[1:])
        )
        for initial, before, after in zip(loop.operands, loop.before_region.block.args, yielded):
            if argument in (before, after) and passed.get(after) is before:
                return initial
    return None
