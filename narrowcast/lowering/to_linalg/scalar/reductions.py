"""The ops that combine elements along axes."""

from collections.abc import Collection

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import dtype_of
from narrowcast.dialects.builder import Expr
from narrowcast.dialects.scalar.base import letter_of
from narrowcast.dialects.scalar.reductions import NEED_A_TERM, REDUCTIONS
from narrowcast.dialects.scalar.sizes import padded, with_ones, without
from narrowcast.dialects.shapes import type_of
from narrowcast.lowering.to_linalg.scalar.builder import ScalarBuilder
from narrowcast.lowering.to_linalg.scalar.extents import equal, identical, product
from narrowcast.lowering.to_linalg.scalar.layout import checked_target, reshaped
from narrowcast.lowering.to_linalg.scalar.numbers import compute, convert, wide
from narrowcast.lowering.to_linalg.tensors import Extent, Tensor, loop_names, loops_over


def lower_reduce(b: ScalarBuilder, op: scalar.ReduceOp) -> list[Tensor]:
    source = b.operand(op.input)
    axes = op.reduced_axes(len(source.shape))
    result = _reduced(b, op.kind.data, source, axes)
    return [result if op.keep_dims is None else reshaped(b, result, with_ones(result.shape, axes))]


def lower_reduce_to(b: ScalarBuilder, op: scalar.ReduceToOp) -> list[Tensor]:
    """An axis that is reduced in some runs only is split in two: one kept, and one reduced."""
    source, target = b.operand(op.input), checked_target(b, op)
    rank = max(len(source.shape), len(target))
    groups: list[list[int]] = []
    shape: list[Extent] = []
    axes: list[int] = []
    for size, to in zip(padded(source.shape, rank), padded(target, rank)):
        b.check(b.stretches(to, size), "each size of the target must be 1 or the input's")
        first = len(shape)
        if to == 1:
            axes.append(first)
            shape.append(size)
        elif size == 1:
            shape.append(size)
        elif isinstance(to, int) or identical(size, to):
            shape.append(to)
        else:
            axes.append(first + 1)
            shape += [to, to.compare("eq", 1).select(size, 1)]
        groups.append(list(range(first, len(shape))))
    source = reshaped(b, source, padded(source.shape, rank))
    if 0 in source.shape:
        source = b.empty(shape, source.element)
    elif len(shape) > rank:
        source = b.split(source.value, groups, shape)
    return [reshaped(b, _reduced(b, op.kind.data, b.shaped(source.value, shape), axes), target)]


def _reduced(b: ScalarBuilder, kind: str, source: Tensor, axes: Collection[int]) -> Tensor:
    if not axes:
        return source
    sizes = [source.shape[axis] for axis in axes]
    if kind in NEED_A_TERM:
        for size in sizes:
            b.check(size > 0, f"an empty axis has no {kind}")
    loops, element = loops_over(source), wide(source.element)
    start = b.full(without(source.shape, axes), _neutral(kind, element), element)

    def take_in(total: Expr) -> list[Expr]:
        return [compute(REDUCTIONS[kind], total, convert(source[loops], element))]

    (total,) = b.update(loops, [(start, without(loops, axes))], take_in)
    if kind != "mean":
        return _rounded(b, total, source.element)
    count = b.expr(product(sizes)).convert(arith.IndexCastOp, i64).convert(arith.SIToFPOp, element)
    mean = b.generate(total.shape, element, [total], lambda x: x / count)
    return _rounded(b, mean, source.element)


def _neutral(kind: str, element: Attribute) -> float:
    if kind not in NEED_A_TERM:
        return int(kind == "prod")
    if letter_of(element) in "iu":
        limits = np.iinfo(dtype_of(element))
        ends = limits.min, limits.max
    else:
        ends = (0, 1) if letter_of(element) == "b" else (-np.inf, np.inf)
    return ends[kind == "min"]


def _rounded(b: ScalarBuilder, total: Tensor, element: Attribute) -> Tensor:
    if total.element == element:
        return total
    return b.generate(total.shape, element, [total], lambda x: convert(x, element))


def lower_dot(b: ScalarBuilder, op: scalar.DotOp) -> list[Tensor]:
    lhs, rhs = b.operand(op.lhs), b.operand(op.rhs)
    element, result = wide(lhs.element), type_of(op.result).element_type

    def times(x: Expr, y: Expr) -> Expr:
        return compute("mul", convert(x, element), convert(y, element))

    if not lhs.shape or not rhs.shape:
        return [_rounded(b, b.generate(lhs.shape + rhs.shape, element, [lhs, rhs], times), result)]

    axis = op.summed_axis(len(rhs.shape))
    b.check(equal(lhs.shape[-1], rhs.shape[axis]), "the shapes do not line up")
    shape = [*lhs.shape[:-1], *without(rhs.shape, [axis])]
    kept, rows = loop_names(len(shape)), len(lhs.shape) - 1
    lhs_index, rhs_index = [*kept[:rows], "k"], kept[rows:]
    rhs_index.insert(axis, "k")

    def take_in(total: Expr) -> list[Expr]:
        return [compute("add", total, times(lhs[lhs_index], rhs[rhs_index]))]

    with b.contracting():
        (total,) = b.update([*kept, "k"], [(b.full(shape, 0, element), kept)], take_in)
    return [_rounded(b, total, result)]
