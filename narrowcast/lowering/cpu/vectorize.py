"""The `vectorize` pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr
from narrowcast.lowering.cpu.extremes import compare_as_integers
from narrowcast.lowering.cpu.targets import HOST, Target, target_for
from narrowcast.lowering.cpu.transposes import lower_transposition
from narrowcast.lowering.cpu.widen import Widener, can_widen, fold_lanes
from narrowcast.lowering.factors import column_axis
from narrowcast.lowering.float_sums import is_long_sum, split_sum
from narrowcast.lowering.indices import constant_of
from narrowcast.lowering.nests import (
    IDENTITIES,
    combiners,
    erase,
    functions,
    inline,
    loops,
    nests_in,
    offset_of,
    outer_ops,
    replace,
    term_ops,
)
from narrowcast.lowering.simplify import remove_unused
from narrowcast.lowering.support import require_buffers
from narrowcast.lowering.vectors import bits_in, leading_lanes

# A short body takes several vectors at once, up to about this many instructions in all.
_UNROLLED_COST = 600
_MAX_UNROLL = 4
_MATH_COST = 10

# A reduction this long may well stream from memory.
_PREFETCH_FROM_TERMS = 1 << 16


@dataclass(frozen=True)
class VectorizePass(ModulePass):
    """Turn nests and reductions into loops on vectors.

    The lanes lie along a nest's last axis, or along its reductions where those read consecutive
    memory. Bodies with control flow stay scalar.
    """

    name = "vectorize"
    cpu: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_for(self.cpu)
        for function in functions(op):
            require_buffers(function)
            for nest in nests_in(function):
                _lower_nest(nest, target)
            while pending := _outermost_reductions(function):
                for reduction in pending:
                    _lower_reduction(reduction, target)
            remove_unused(function)


def _outermost_reductions(function: Operation) -> list[machine.ReduceOp]:
    return [op for op in outer_ops(function) if isinstance(op, machine.ReduceOp)]


def _lanes(op: machine.LoopsOp, target: Target) -> tuple[int, int]:
    """The lanes of one vector, and of as many as the body should take at once."""
    types = [type for inner in op.block.walk() for type in inner.result_types if type != INDEX]
    lanes = target.vector_bits // max(map(bits_in, [f32, *types]))
    cost = sum(
        _MATH_COST if inner.dialect_name() == "math" else INDEX not in inner.result_types
        for inner in op.block.walk()
    )
    unroll = 1
    while unroll < _MAX_UNROLL and 2 * unroll * cost <= _UNROLLED_COST:
        unroll *= 2
    return lanes, lanes * unroll


def _consecutive_reads(op: Operation, index: SSAValue) -> int:
    """How many more reads go in order along `index` than jump."""
    slopes = [offset_of(x).slope(index) for x in op.walk() if isinstance(x, machine.ReadOp)]
    return sum(1 if slope == 1 else -1 for slope in slopes if slope != 0)


def _prefers_terms(nest: machine.NestOp, axis: int) -> bool:
    return any(
        _consecutive_reads(op, op.point[-1]) > _consecutive_reads(op, nest.point[axis])
        for op in nest.block.ops
        if isinstance(op, machine.ReduceOp)
        and combiners(op)
        and constant_of(op.sizes[-1]) not in (1, 2, 3)
    )


def vector_axis(nest: machine.NestOp) -> int | None:
    """The axis along which the lanes will lie, if it is one of the nest's own."""
    axis = column_axis(nest)
    return None if axis is None or not can_widen(nest) or _prefers_terms(nest, axis) else axis


def _lower_nest(op: machine.NestOp, target: Target) -> None:
    builder = Builder.before(op)
    by_rows = partial(_lower_by_rows, builder, op, target)
    if not lower_transposition(builder, op, target, by_rows):
        by_rows()
    erase(op)


def _lower_by_rows(builder: Builder, op: machine.NestOp, target: Target) -> None:
    axis = vector_axis(op)
    if axis is None:
        loops(builder, op.sizes, lambda point, _: inline(builder, op.block, point))
        return
    lanes, wide = _lanes(op, target)
    size = builder.expr(op.sizes[axis])

    def row(point: Sequence[Expr], _: object) -> None:
        values = dict(zip(op.point, builder.values(point)))

        def strip(start: Expr, count: int = wide, mask: Expr | None = None) -> None:
            Widener(builder, values, op.point[axis], start, count, mask).run(op.block)

        def masked_strip(start: Expr) -> None:
            strip(start, lanes, leading_lanes(size - start, lanes))

        if (static := constant_of(size.value)) is None:
            end = size // wide * wide
            builder.loop(0, end, wide, strip)
            if target.has_masks:
                builder.loop(end, size, lanes, masked_strip)
                return
            whole = size // lanes * lanes
            if wide > lanes:
                builder.loop(end, whole, lanes, partial(strip, count=lanes))
            builder.loop(whole, size, 1, partial(strip, count=1))
            return
        trips, rest = divmod(static, wide)
        if trips:
            loops(builder, [trips], lambda trip, _: strip(trip[0] * wide))
        if rest:
            strip(builder.constant(static - rest), rest)

    loops(builder, [1 if n == axis else size for n, size in enumerate(op.sizes)], row)


def _lower_reduction(op: machine.ReduceOp, target: Target) -> None:
    builder, found = Builder.before(op), combiners(op)
    nested = any(inner.regions for inner in op.block.ops)
    if not found or nested or not can_widen(op) or constant_of(op.sizes[-1]) == 1:

        def step(point: Sequence[Expr], carried: Sequence[Expr]) -> Sequence[SSAValue]:
            return inline(builder, op.block, [*point, *carried])

        replace(op, loops(builder, op.sizes, step, op.initial))
        return
    size = builder.expr(op.sizes[-1])
    if is_long_sum(op):
        split_sum(op, target.lanes(f32))
        return
    if not target.has_min_max and compare_as_integers(op):
        return
    lanes, wide = _lanes(op, target)
    static = constant_of(size.value)
    # The partial totals must be combined at the end, so a short reduction keeps few of them.
    while wide > lanes and static is not None and static < 4 * wide:
        wide //= 2
    combine = [_combine(combiner, start) for (combiner, _), start in zip(found, op.initial)]
    identities = [IDENTITIES[type(combiner)] for combiner, _ in found]
    # A plain sum is so few instructions that the CPU runs far enough ahead by itself.
    is_sum = all(isinstance(combiner, arith.AddfOp | arith.AddiOp) for combiner, _ in found)
    prefetches = not is_sum and (static is None or static >= _PREFETCH_FROM_TERMS)
    initial = [builder.expr(value) for value in op.initial]
    making_terms = term_ops(op)

    def row(point: Sequence[Expr], totals: Sequence[Expr]) -> Sequence[Expr]:
        values = dict(zip(op.point, builder.values(point)))

        def strip(start: Expr, *sums: Expr, mask: Expr | None = None) -> list[Expr]:
            widener = Widener(builder, values, op.point[-1], start, wide, mask)
            widener.copy(making_terms)
            if mask is None and prefetches:
                widener.prefetch(making_terms)
            new = [f(old, widener.vector(term)) for f, old, (_, term) in zip(combine, sums, found)]
            return new if mask is None else list(map(mask.select, new, sums))

        end = size // wide * wide if static is None else builder.constant(static // wide * wide)
        if static is None or static >= wide:
            totals = builder.loop(0, end, wide, strip, totals)
        if static is None or static % wide:
            totals = strip(end, *totals, mask=leading_lanes(size - end, wide))
        return totals

    seeds = [(x if n is None else x.like(n)).splat(wide) for x, n in zip(initial, identities)]
    totals = map(fold_lanes, loops(builder, op.sizes[:-1], row, seeds), combine)
    replace(
        op,
        [t if n is None else f(x, t) for t, n, f, x in zip(totals, identities, combine, initial)],
    )


def _combine(combiner: Operation, initial: SSAValue) -> Callable[[Expr, Expr], Expr]:
    predicate = {"arith.maxnumf": "ogt", "arith.minnumf": "olt"}.get(combiner.name)
    start = initial.owner.value if isinstance(initial.owner, arith.ConstantOp) else None
    if predicate and isinstance(start, FloatAttr) and not math.isnan(start.value.data):
        # The total is never NaN, so one compare-and-select instruction does.
        return lambda total, term: term.compare(predicate, total).select(term, total)
    return lambda total, term: total.builder.emit(
        combiner.create(
            operands=[total.value, term.value],
            result_types=[total.type],
            properties=combiner.properties,
        )
    )
