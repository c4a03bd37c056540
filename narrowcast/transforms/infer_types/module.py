"""Inference on one module, from its rules to its rewritten ops."""

from types import TracebackType
from typing import Any, Self, cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects.inference import InferringOp, Known
from narrowcast.transforms.infer_types.cycles import kept_sizes
from narrowcast.transforms.infer_types.junctions import (
    Junction,
    Slot,
    calls_by_function,
    function_junctions,
    region_junctions,
    shared,
)
from narrowcast.transforms.infer_types.rules import (
    facts_of,
    follows_shapes,
    junction_rule,
    op_rule,
    without_sizes,
)
from narrowcast.transforms.infer_types.solver import Solver, refined, set_type
from narrowcast.transforms.names import without_names

# Upstream ops that take a tensor with any sizes.
_TOLERANT = (tensor.DimOp, tensor.ExtractOp)


class Inference:
    """Within `with Inference(module)`, types say all that is known, and `solver` can learn more.

    They need not verify until the block ends. After an error, the module is as it was.
    """

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.calls = calls_by_function(module)
        self._ops = list(module.walk())
        self._signatures = {f: function_junctions(f, calls) for f, calls in self.calls.items()}
        self._junctions = [
            *(each for sides in self._signatures.values() for side in sides for each in side),
            *(each for op in self._ops for each in region_junctions(op)),
        ]
        handing_on = {op for junction in self._junctions for op, _ in junction.slots}
        handing_on.update(junction.op for junction in self._junctions)
        handing_on.update(call for calls in self.calls.values() for call in calls)
        rules = (op_rule(op, hands_on=op in handing_on) for op in self._ops)
        self.solver = Solver([*filter(None, rules), *map(junction_rule, self._junctions)])

    def __enter__(self) -> Self:
        try:
            self.solver.learn()
        except BaseException:
            self.solver.undo()
            raise
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._finish()
                self._rewrite()
        finally:
            self.solver.undo()

    def _finish(self) -> None:
        solver = self.solver
        inferring = [op for op in self._ops if isinstance(op, InferringOp)]
        for op in inferring:
            solver.learn(facts_of(op, op.default_types))
        following, mark = list(filter(follows_shapes, self._ops)), None
        while mark != len(solver.changes):
            mark = len(solver.changes)
            solver.learn(kept_sizes(following, self._junctions))
        for op in inferring:
            try:
                op.verify_()
            except VerifyException as error:
                raise solver.refusal(op, error) from None

    def _rewrite(self) -> None:
        """Give up the sizes that a type may not state, and cast where two types must be equal."""
        stated = self.solver.keep()
        wanted: dict[Slot, Attribute] = {}
        final: dict[SSAValue, Attribute] = {}
        for op in self._ops:
            if follows_shapes(op):
                continue
            arguments = (a for region in op.regions for b in region.blocks for a in b.args)
            for value in filter(stated.__contains__, (*op.results, *arguments)):
                final[value] = _with_stated_sizes(value, stated[value])
            for index, value in enumerate(() if isinstance(op, _TOLERANT) else op.operands):
                if value in stated:
                    wanted[op, index] = _with_stated_sizes(value, stated[value])
        types = {each: _type_at(each, stated) for each in self._junctions}
        for junction, type in types.items():
            if type is not None:
                wanted.update(dict.fromkeys(junction.slots, type))
                final.update(dict.fromkeys(junction.targets, type))
        for function, sides in self._signatures.items():
            old = function.function_type.inputs, function.function_type.outputs
            function.function_type = FunctionType.from_lists(
                *([types[j] or type for j, type in zip(*pair)] for pair in zip(sides, old))
            )
        for value, type in final.items():
            set_type(value, type)
        if stated:
            for pattern in (DropIdleTensorCast(), CastOperands(wanted)):
                PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(self.module)


def _with_stated_sizes(value: SSAValue, stated: Attribute) -> Attribute:
    """An op outside the interface may tie its sizes to each other or to its attributes."""
    known, shape = Known.of(value), Known.of(stated).shape
    return refined(value.type, known if shape is None else Known(known.dtype, shape))


def _type_at(junction: Junction, stated: dict[SSAValue, Attribute]) -> Attribute | None:
    """The type that says most about every value that passes; None if the module has none."""
    sources, targets = junction.sources, junction.targets
    if not sources and not targets:
        return None
    some = (targets or sources)[0]
    known = without_sizes(Known.of(some)).merged(Known.of(stated.get(some, some.type)))
    for values, unseen in (
        (sources, junction.unseen_sources),
        (targets, junction.unseen_targets),
    ):
        if not unseen:
            known = cast(Known, known).merged(shared(map(Known.of, values)))
    return refined(some.type, cast(Known, known))


class DropIdleTensorCast(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tensor.CastOp, rewriter: PatternRewriter) -> None:
        if op.source.type == op.dest.type:
            rewriter.replace(op, (), (op.source,))


class CastOperands(RewritePattern):
    """Hand each op the types that it needs."""

    def __init__(self, wanted: dict[Slot, Attribute]) -> None:
        self._wanted = wanted

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        operands = list(op.operands)
        for index, value in enumerate(operands):
            if (type := self._wanted.get((op, index), value.type)) != value.type:
                new = rewriter.insert(tensor.CastOp(value, cast(Any, type)))
                new.location = without_names(op.location)
                operands[index] = new.dest
        if operands != list(op.operands):
            op.operands = operands
