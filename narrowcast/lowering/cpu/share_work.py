"""The `share-work` pass."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr
from narrowcast.dialects.owners import ancestors, loop_around
from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.cpu.steps import Sharing, Steps
from narrowcast.lowering.cpu.targets import HOST, Target, target_for
from narrowcast.lowering.cpu.vectorize import vector_axis
from narrowcast.lowering.cpu.work import Work, contractions_in, is_too_small
from narrowcast.lowering.independence import are_apart, has_checks, repeated_nest
from narrowcast.lowering.indices import Index, IndexLike, ceil_divide, constant_of, emit_all, volume
from narrowcast.lowering.nests import all_ops, functions, is_inside, nests_in, offset_of, outer_ops
from narrowcast.lowering.support import require_buffers

# Along the lanes, a range starts where one thread's vectors and cache lines would too.
_VECTOR_GRAIN = 64

# An axis of this many units can be divided evenly enough among any number of threads.
_ENOUGH_UNITS = 32


@dataclass(frozen=True)
class ShareWorkPass(ModulePass):
    """Put nests, and loops of independent trips, in `machine.parallel` if they may be large enough.

    A nest is cut along one axis, which its dynamic sizes choose. No reduction is ever cut, so the
    results are the same for any number of threads. `tile-contractions` shares out the products.
    """

    name = "share-work"
    cpu: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_for(self.cpu)
        for function in functions(op):
            require_buffers(function)
            ops = list(outer_ops(function))
            nests = {x: contractions_in(x) for x in ops if type(x) is machine.NestOp}
            steps = {loop for x, products in nests.items() if products and (loop := loop_around(x))}
            is_passed_on = cache(_is_passed_on)
            for loop in ops:
                if type(loop) is scf.ForOp and _has_independent_trips(loop, is_passed_on):
                    _share_trips(loop, target)
            repeating = {repeated_nest(loop): loop for loop in ops if type(loop) is scf.ForOp}
            for nest, products in nests.items():
                if not products:
                    takes_loop = nest in repeating and not _writes_aliases(nest, is_passed_on)
                    whole = repeating[nest] if takes_loop else nest
                    _share_nest(nest, whole, target, is_minor=loop_around(whole) in steps)


def share(
    builder: Builder,
    count: IndexLike,
    near: Sharing,
    far: Sharing,
    body: Callable[[Expr, Expr], None],
    inner_threads: Expr | None = None,
) -> None:
    """A `machine.parallel` around `body(first, last)`."""
    inner = [inner_threads] if inner_threads else []
    operands = emit_all(builder, [count, near.work, far.threads(builder), *inner])
    region = builder.region([INDEX, INDEX], body, machine.YieldOp)
    builder.insert(machine.ParallelOp(*operands, share=near.least, body=region))


def move_here(builder: Builder, op: Operation) -> None:
    op.detach()
    builder.point.block.add_op(op)


def _plans(work: Index) -> tuple[Sharing, Sharing]:
    return Sharing(work, thresholds.NEAR.share), Sharing(work, thresholds.FAR.share)


def _writes_aliases(nest: machine.NestOp, is_passed_on: Callable[[SSAValue], bool]) -> bool:
    written = [op.buffer for op in nest.walk() if isinstance(op, machine.WriteOp)]
    return any(not isinstance(x.owner, machine.BufferOp) or is_passed_on(x) for x in written)


def _share_nest(nest: machine.NestOp, whole: Operation, target: Target, *, is_minor: bool) -> None:
    """`whole` is the nest, or a loop through whose trips each thread takes its own points.

    A minor nest runs at every step beside a product, so even testing its size would show.
    """
    near, far = _plans(work := Work(whole, target).of(whole))
    if is_too_small(work, near.least) or (is_minor and work.estimate < 2 * far.least):
        return
    builder, lanes_axis = Builder.before(whole), vector_axis(nest)
    # Cutting the first axis that can be cut keeps checks in their order.
    enough = 2 if has_checks(nest) else _ENOUGH_UNITS
    grains: dict[int, int] = {}
    units: dict[int, Index] = {}
    for axis, size in enumerate(nest.sizes):
        grain = _VECTOR_GRAIN if axis == lanes_axis else 1
        length = ceil_divide(builder, size, grain)
        if length.constant is None or length.constant > 1:
            grains[axis], units[axis] = grain, length
            if (length.constant or 0) >= enough or _has_small_slices(nest, axis, work, far.least):
                break
    if not units:
        return
    count, chosen = _longest(builder, units, enough)

    def body(first: Expr, last: Expr) -> None:
        sizes = list(nest.sizes)
        for axis, grain in grains.items():
            start, stop = first, last
            if grain > 1:
                start, stop = first * grain, (last * grain).min(sizes[axis])
            if len(grains) > 1:
                is_cut = chosen.compare("eq", axis)
                start, stop = is_cut.select(start, 0), is_cut.select(stop, sizes[axis])
            sizes[axis] = (stop - start).value
            inside, index = Builder(InsertPoint.at_start(nest.block)), nest.point[axis]
            moved = (inside.expr(start) + index).value
            index.replace_uses_with_if(moved, lambda use, by=moved.owner: use.operation is not by)
        nest.operands = sizes
        move_here(builder, whole)

    builder.point = InsertPoint.after(whole)
    share(builder, count, near, far, body)


def _has_small_slices(nest: machine.NestOp, axis: int, work: Index, least: int) -> bool:
    """Whether one step along the axis is known to be less than a thread's share."""
    leading = volume(nest.sizes[: axis + 1])
    return work.variables <= leading.variables and work.estimate < least * leading.estimate


def _longest(builder: Builder, units: dict[int, Index], enough: int) -> tuple[Expr, Expr]:
    """The units and the number of the first axis with enough of them, or else with the most."""
    (axis, first), *others = units.items()
    count, chosen = first.emit(builder), builder.constant(axis)
    for axis, other in others:
        candidate = other.emit(builder)
        is_better = count < candidate.min(enough)
        count, chosen = is_better.select(candidate, count), is_better.select(axis, chosen)
    return count, chosen


def _has_independent_trips(loop: scf.ForOp, is_passed_on: Callable[[SSAValue], bool]) -> bool:
    """Only for an outermost loop of loops, such as the one over a recurrence's directions."""
    start, trips, step = map(constant_of, (loop.lb, loop.ub, loop.step))
    if (start, step) != (0, 1) or (trips or 0) < 2 or loop.results or loop.lb.type != INDEX:
        return False
    if not all(isinstance(x, scf.IfOp | func.FuncOp | ModuleOp) for x in ancestors(loop)):
        return False
    if any(isinstance(op, machine.HostOp | machine.ResultOp) for op in outer_ops(loop)):
        return False
    if all(loop_around(nest) is loop for nest in nests_in(loop)):
        return False
    ops = all_ops(loop)
    uses = Counter(value for op in ops for value in op.operands)

    def is_private(op: machine.WriteOp) -> bool:
        """Whether no other trip reaches what this writes, under any name."""
        if not isinstance(op.buffer.owner, machine.BufferOp):
            return False
        return is_inside(op.buffer, loop) or (
            uses[op.buffer] == 1 and not is_passed_on(op.buffer) and _keeps_to_its_trip(op, loop)
        )

    return all(is_private(op) for op in ops if isinstance(op, machine.WriteOp))


def _is_passed_on(buffer: SSAValue) -> bool:
    return any(use.operation.dialect_name() == "scf" for use in buffer.uses)


def _keeps_to_its_trip(op: machine.WriteOp, loop: scf.ForOp) -> bool:
    trip = loop.body.block.args[0]
    varies = any(is_inside(x, loop) for x in offset_of(op).slope(trip).variables)
    return not varies and are_apart(op, trip, Index.of(loop.ub))


def _share_trips(loop: scf.ForOp, target: Target) -> None:
    estimates = Work(loop, target)
    near, far = _plans(estimates.of(loop))
    if is_too_small(near.work, near.least):
        return
    builder = Builder(InsertPoint.after(loop), loop.location)
    depths = {x: sum(isinstance(y, scf.ForOp) for y in ancestors(x)) for x in nests_in(loop)}
    deepest = max(depths.values(), default=0)
    innermost = [nest for nest, depth in depths.items() if depth == deepest]
    widest = Steps(loop, target, thresholds.FAR).most_threads(innermost, estimates)

    def body(first: Expr, last: Expr) -> None:
        loop.operands[0], loop.operands[1] = first.value, last.value
        move_here(builder, loop)

    share(builder, loop.ub, near, far, body, widest)
