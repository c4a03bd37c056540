"""The ops that ask about a shape, or pass elements on as they are."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, takewhile
from math import prod

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, f64, i64

from narrowcast.dialects import scalar
from narrowcast.dialects.builder import Expr
from narrowcast.dialects.scalar.sizes import MAX_ELEMENTS, with_ones, without
from narrowcast.dialects.shapes import shape_of
from narrowcast.lowering.to_linalg.scalar.builder import ScalarBuilder
from narrowcast.lowering.to_linalg.scalar.extents import (
    Condition,
    both,
    choose,
    either,
    equal,
    greatest,
    identical,
    negated,
    product,
    quotient,
    same_volume,
    stated,
)
from narrowcast.lowering.to_linalg.tensors import Extent, Groups, Span, Tensor


def reshaped(b: ScalarBuilder, source: Tensor, shape: Sequence[Extent]) -> Tensor:
    """The same elements, in a shape that is known to hold as many."""
    if 0 in source.shape or 0 in shape:  # Upstream cannot bufferize the collapse of ?x0.
        return b.empty(shape, source.element)
    if all(size == 1 for size in source.shape):
        shape = [1] * len(shape)
    elif all(size == 1 for size in shape):
        source = b.shaped(source.value, [1] * len(source.shape))
    if len(shape) == len(source.shape) and all(map(identical, shape, source.shape)):
        return source
    old, new = _matching_groups(source.shape, shape)
    value = b.joined(source.value, old) if len(old) < len(source.shape) else source.value
    return b.split(value, new, shape) if len(new) < len(shape) else b.shaped(value, shape)


def _matching_groups(old: Sequence[Extent], new: Sequence[Extent]) -> tuple[Groups, Groups]:
    """Groups of axes that hold as many elements in both shapes. Axes that stay are left alone."""
    a, b = ([size for size in shape if size != 1] for shape in (old, new))
    front = _alike(a, b)
    back = _alike(a[front:][::-1], b[front:][::-1])
    changed = [stated(sizes[front : len(sizes) - back]) for sizes in (a, b)]
    if DYNAMIC_INDEX in changed[0] + changed[1] or prod(changed[0]) != prod(changed[1]):
        # If an axis that stays is empty, the others need not hold as many.
        return [range(len(old))], [range(len(new))]

    def groups(shape: Sequence[Extent]) -> Groups:
        starts = [axis for axis, size in enumerate(shape) if size != 1]
        starts = starts[: front + 1] + starts[max(front + 1, len(starts) - back) :]
        return [range(*ends) for ends in pairwise([0, *starts[1:], len(shape)])] if starts else []

    return groups(old), groups(new)


def _alike(a: Sequence[Extent], b: Sequence[Extent]) -> int:
    return sum(takewhile(bool, map(identical, a, b)))


def checked_target(b: ScalarBuilder, op: scalar.TargetedOp) -> Sequence[Extent]:
    if op.target is None:
        return op.shape.get_values() if op.shape else ()
    if op.target in b.contents:
        return b.contents[op.target]
    sizes = b.integers(op.target)
    for size in sizes:
        b.check(size >= op.LEAST_SIZE, "a size of the target is negative")
    static = prod(max(size, 1) for size in sizes if isinstance(size, int))
    b.check(static <= MAX_ELEMENTS, "the target is too large")
    # In floats, since a product of integers could wrap around to any number.
    factors = [
        size.max(1).convert(arith.IndexCastOp, i64).convert(arith.SIToFPOp, f64)
        for size in sizes
        if isinstance(size, Expr)
    ]
    if factors:
        b.check(reduce(Expr.__mul__, factors) <= MAX_ELEMENTS / static, "the target is too large")
    return sizes


def lower_reshape(b: ScalarBuilder, op: scalar.ReshapeOp) -> list[Tensor]:
    source, sizes = b.operand(op.input), checked_target(b, op)
    if op.target not in b.contents:
        sizes = _completed(b, source.shape, sizes)
    b.check(same_volume(source.shape, sizes), "the target does not hold the input's elements")
    return [reshaped(b, source, sizes)]


def _completed(b: ScalarBuilder, old: Sequence[Extent], new: Sequence[Extent]) -> Sequence[Extent]:
    """The target of a reshape, with its -1 worked out."""
    open_sizes = [equal(size, -1) for size in new]
    is_open: Condition = False
    for each in open_sizes:
        b.check(negated(both(is_open, each)), "only one size of the target may be -1")
        is_open = either(is_open, each)
    if is_open is False:
        return new

    def filled(filler: Extent) -> list[Extent]:
        return [choose(c, lambda: filler, lambda n=n: n) for c, n in zip(open_sizes, new)]

    given = product(filled(1))
    b.check(either(negated(is_open), given > 0), "beside a size of 0, a -1 could be any size")
    return filled(_rest(old, given))


def _rest(shape: Sequence[Extent], given: Extent) -> Extent:
    """What -1 stands for. Static factors cancel first, so that a dynamic size may stay itself."""
    static = prod(size for size in shape if isinstance(size, int))
    if isinstance(given, int) and static % given == 0:
        return product([static // given, *(size for size in shape if isinstance(size, Expr))])
    return quotient(product(shape), greatest(given, 1))


def lower_broadcast(b: ScalarBuilder, op: scalar.BroadcastOp) -> list[Tensor]:
    source, shape = b.operand(op.input), list(checked_target(b, op))
    for axis, size in enumerate(source.shape, len(shape) - len(source.shape)):
        b.check(b.stretches(size, shape[axis]), "the input does not broadcast to the target")
        if isinstance(size, int) and size != 1:
            shape[axis] = size
    return [b.generate(shape, source.element, [source], lambda x: x)]


def lower_add_axis(b: ScalarBuilder, op: scalar.AddAxisOp) -> list[Tensor]:
    source = b.operand(op.input)
    return [reshaped(b, source, with_ones(source.shape, op.added_axes(len(source.shape))))]


def lower_remove_axis(b: ScalarBuilder, op: scalar.RemoveAxisOp) -> list[Tensor]:
    source = b.operand(op.input)
    axes = op.removed_axes(len(source.shape))
    for axis in axes:
        b.check(equal(source.shape[axis], 1), f"axis {axis} is not 1")
    shape = without(source.shape, axes)
    return [reshaped(b, b.shaped(source.value, with_ones(shape, axes)), shape)]


def lower_unpack(b: ScalarBuilder, op: scalar.UnpackOp) -> list[Tensor]:
    pack, layout = b.operand(op.pack), op.layout()
    needed = max((end for _, end, _ in layout), default=0)
    b.check(pack.shape[0] >= needed, f"the pack must have at least {needed} elements")
    return [
        reshaped(b, pack.slice({0: Span(start, end - start)}), shape)
        if end > start
        else b.empty(shape, pack.element)
        for start, end, shape in layout
    ]


def lower_copy(b: ScalarBuilder, op: scalar.CopyOp) -> list[Tensor]:
    return [b.operand(op.input)]


def lower_shape_of(b: ScalarBuilder, op: scalar.ShapeOfOp) -> list[Tensor]:
    shape = b.contents[op.result] = b.common_shape([b.operand(x) for x in op.inputs])
    return [
        b.vector(shape) if DYNAMIC_INDEX in stated(shape) else b.table(np.array(shape, np.int64))
    ]


def lower_is_scalar(b: ScalarBuilder, op: scalar.IsScalarOp) -> list[Tensor]:
    return [b.table(np.array(shape_of(op.input) == ()))]
