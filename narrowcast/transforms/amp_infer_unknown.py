"""The `amp-infer-unknown` pass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects import amp
from narrowcast.dialects.inference import Known
from narrowcast.transforms.infer_types.junctions import is_called_by_others
from narrowcast.transforms.infer_types.module import Inference
from narrowcast.transforms.infer_types.solver import Solver


@dataclass(frozen=True)
class AmpInferUnknownPass(ModulePass):
    """Run `infer-types`, and give a dtype to each function argument that it leaves unknown.

    An argument gets `dtype` if it has uses and each is a cast to `dtype`, or a multicast whose
    operands are all such arguments; those get it together or not at all, and only if the rest of
    the program allows it. Any other argument gets f32, unless these choices imply its dtype.
    """

    name = "amp-infer-unknown"

    dtype: Literal["f16", "bf16"] = "f16"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with Inference(op) as inference:
            # Callers go first, since their choices decide the arguments of what they call.
            calls = inference.calls
            for function in sorted(calls, key=lambda f: is_called_by_others(f, calls[f])):
                if function.body.blocks:
                    _decide(inference.solver, function, f16 if self.dtype == "f16" else bf16)


def _unknown(values: Iterable[SSAValue]) -> Iterator[SSAValue]:
    return (value for value in values if Known.of(value).dtype is None)


def _users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def _decide(solver: Solver, function: FuncOp, dtype: Attribute) -> None:
    arguments = list(_unknown(function.args))
    groups = list(_narrowable_groups(arguments, dtype))
    narrowable = {argument for group in groups for argument in group}
    # Whichever float an argument becomes, its casts give their own dtypes.
    for argument in _unknown(arguments):
        for user in _users(argument):
            if isinstance(user, amp.CastOp):
                solver.try_to_learn([(user, user.result, Known(user.dtype))])
    for argument in _unknown(each for each in arguments if each not in narrowable):
        solver.learn([(function, argument, Known(f32))])
    for group in groups:
        if not solver.try_to_learn((function, argument, Known(dtype)) for argument in group):
            for argument in _unknown(group):
                solver.learn([(function, argument, Known(f32))])


def _narrowable_groups(arguments: Sequence[SSAValue], dtype: Attribute) -> Iterator[list[SSAValue]]:
    """The sets of arguments that multicasts join, where every use of each agrees with `dtype`."""
    candidates = set(arguments)
    seen: set[SSAValue | Operation] = set()
    for first in arguments:
        if first in seen:
            continue
        seen.add(first)
        group, agrees = [first], bool(first.uses)
        for argument in group:
            for user in _users(argument):
                if not isinstance(user, amp.MulticastOp):
                    agrees &= isinstance(user, amp.CastOp) and user.dtype == dtype
                elif user not in seen:
                    agrees &= candidates.issuperset(user.inputs)
                    joined = [x for x in dict.fromkeys(user.inputs) if x in candidates]
                    group += [x for x in joined if x not in seen]
                    seen.update([user, *joined])
        if agrees:
            yield group
