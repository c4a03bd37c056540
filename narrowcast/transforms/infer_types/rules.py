"""What ties the types of a module's values together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, SSAValue

from narrowcast.dialects.inference import Implied, InferringOp, Known, same_dtype, same_shape
from narrowcast.errors import OperationError
from narrowcast.transforms.infer_types.junctions import Junction, shared

Fact: TypeAlias = tuple[Operation, SSAValue, Known]
"""An op, a value, and what the op says of that value."""

# These state the dtype of a tensor again elsewhere, where inference does not reach.
_NEED_DTYPES = ("arith", "math", "linalg", "cf")


@dataclass(eq=False)
class Rule:
    """Gives facts about some values, and may give more whenever one of them changes."""

    op: Operation
    values: Sequence[SSAValue]
    facts: Callable[[], Iterator[Fact]]


def without_sizes(known: Known) -> Known:
    return Known(known.dtype, known.shape and (DYNAMIC_INDEX,) * len(known.shape))


def follows_shapes(op: Operation) -> bool:
    """Whether the op's types may gain sizes, each on its own."""
    return isinstance(op, InferringOp | tensor.CastOp)


def implied_by(op: Operation) -> Implied:
    if isinstance(op, InferringOp):
        return op.implied_types()
    source, dest = *op.operands, *op.results
    return [*same_dtype(source, dest), *same_shape(source, dest)]


def facts_of(op: Operation, implied: Callable[[], Implied]) -> Iterator[Fact]:
    for value, known in list(implied()):
        yield op, value, _certain(op, value, known)


def _certain(op: Operation, value: SSAValue, known: Known) -> Known:
    """An op that may not run, in a branch or a loop, says nothing of an outer value's sizes."""
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    if block is op.parent or Known.of(value).merged(known) is None:
        return known
    return without_sizes(known)


def op_rule(op: Operation, *, hands_on: bool) -> Rule | None:
    """`hands_on` says that junctions take care of the op."""
    values = [*op.operands, *op.results]
    if follows_shapes(op):
        return Rule(op, values, partial(facts_of, op, partial(implied_by, op)))
    unknown = [] if hands_on else [value for value in values if Known.of(value).dtype is None]
    if unknown and (op.regions or op.dialect_name() in _NEED_DTYPES):
        raise OperationError(
            op, f"{op.name} cannot hold an unknown dtype; state it, or use an op of `scalar`"
        )
    if unknown and op.dialect_name() == "tensor":
        return Rule(op, unknown, partial(facts_of, op, partial(same_dtype, *unknown)))
    return None


def junction_rule(junction: Junction) -> Rule:
    sources, targets = junction.sources, junction.targets
    ends = [
        *((junction.op, target) for target in targets),
        *((op, source) for (op, _), source in zip(junction.slots, sources)),
    ]

    def facts() -> Iterator[Fact]:
        # The dtype and the rank meet in one value, so that a conflict names the two ends.
        for op, value in ends:
            yield op, ends[0][1], without_sizes(Known.of(value))
        for op, value in ends:
            yield op, value, without_sizes(Known.of(ends[0][1]))
        if not junction.unseen_sources:
            coming = shared(map(Known.of, sources))
            yield from ((junction.slots[0][0], target, coming) for target in targets)
        if not junction.unseen_targets:
            going = shared(map(Known.of, targets))
            for op, source in ends[len(targets) :]:
                yield op, source, _certain(op, source, going)

    return Rule(junction.op, [value for _, value in ends], facts if ends else lambda: iter(()))
