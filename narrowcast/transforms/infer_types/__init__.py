"""The `infer-types` pass, and its use by whatever needs settled types."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects.inference import is_settled, unsettled_cause
from narrowcast.errors import OperationError
from narrowcast.transforms.infer_types.module import Inference
from narrowcast.transforms.infer_types.solver import name_of


@dataclass(frozen=True)
class InferTypesPass(ModulePass):
    """Fill in `!amp.unknown`, `*` and `?` from the types around them, forward and backward.

    It crosses calls, returns, `scf` regions and `tensor.cast`, and updates signatures. A dtype or
    a rank must be the same wherever a value goes. A size is filled in only if it holds in every
    run that succeeds. What nothing decides stays unknown, and a conflict names both sides.
    """

    name = "infer-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with Inference(op):
            pass


def _unsettled(op: Operation) -> Iterator[SSAValue]:
    arguments = (each for region in op.regions for block in region.blocks for each in block.args)
    return (value for value in (*arguments, *op.results) if not is_settled(value.type))


def _has_unsettled(module: ModuleOp) -> bool:
    return any(next(_unsettled(op), None) is not None for op in module.walk())


def infer_if_needed(module: ModuleOp) -> None:
    """Run `infer-types` if some dtype or rank is unknown."""
    if _has_unsettled(module):
        InferTypesPass().apply(Context(), module)


def require_settled(op: Operation) -> None:
    """Refuse an op that takes or defines a value of unknown dtype or rank."""
    for value in (*op.operands, *_unsettled(op)):
        if not is_settled(value.type):
            raise OperationError(op, f"{op.name}: {unsettled_cause(name_of(value), value.type)}")


def settle_types(module: ModuleOp) -> None:
    """Infer the unknown dtypes and ranks, and refuse the module if any are left."""
    if _has_unsettled(module):
        InferTypesPass().apply(Context(), module)
        for op in module.walk():
            require_settled(op)
