"""Sizes for the work that is moved out of a loop, and so ahead of the checks inside it."""

from collections.abc import Iterable

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from narrowcast.dialects.builder import Builder
from narrowcast.lowering.indices import constant_of


def size_outside(builder: Builder, loops: Iterable[scf.ForOp], size: SSAValue) -> SSAValue:
    """The size, or 0 if one of the loops has no trips, as it may then be any number."""
    if (number := constant_of(size)) is None or number < 0:
        for loop in loops:
            size = (builder.expr(loop.lb) < loop.ub).select(size, 0).value
    return size
