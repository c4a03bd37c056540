"""Counted loops in LLVM IR."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from narrowcast.lowering.llvm.types import SIZE, call


@dataclass
class Loop:
    index: Any
    carried: Sequence[Any]
    """The values at the start of a trip; after the loop, its results."""
    updated: Sequence[Any] = ()
    """The body sets these to the values for the next trip."""


@contextmanager
def counting(
    builder: Any, start: Any, stop: Any, step: Any, initial: Sequence[Any] = ()
) -> Generator[Loop]:
    before = builder.block
    head, body, after = (builder.append_basic_block(name) for name in ("for", "do", "done"))
    builder.branch(head)
    builder.position_at_end(head)
    index, *carried = phis = [builder.phi(value.type) for value in (start, *initial)]
    builder.cbranch(builder.icmp_signed("<", index, stop), body, after)
    builder.position_at_end(body)
    yield (loop := Loop(index, carried))
    if isinstance(step, ir.Constant) and (step.type == SIZE or step.constant == 1):
        following = builder.add(index, step, flags=["nsw"])
    else:  # The last step may pass the greatest integer.
        following = call(builder, "llvm.sadd.sat", step.type, [index, step], step.type)
    for phi, first, later in zip(phis, (start, *initial), (following, *loop.updated), strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(later, builder.block)
    builder.branch(head)
    builder.position_at_end(after)
