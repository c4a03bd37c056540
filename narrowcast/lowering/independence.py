"""Whether the trips of a loop, or the points of a nest, may run in any order."""

from collections import Counter

from xdsl.dialects import cf, scf
from xdsl.ir import Operation, SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.indices import Index, constant_of, volume
from narrowcast.lowering.nests import dependencies, is_inside, offset_of
from narrowcast.lowering.simplify import is_scalar_arithmetic


def may_never_end(op: Operation) -> bool:
    """Whether this is a loop whose step must be checked."""
    return isinstance(op, scf.ForOp) and (constant_of(op.step) or 0) <= 0


def has_checks(op: Operation) -> bool:
    return any(isinstance(inner, cf.AssertOp) or may_never_end(inner) for inner in op.walk())


def repeated_nest(loop: scf.ForOp) -> machine.NestOp | None:
    """The nest that a loop only repeats, if each of its points updates its own elements.

    That leaves it to the caller to know that the written buffers have no other names.
    """
    match [op for op in loop.body.block.ops if not is_scalar_arithmetic(op)]:
        case [machine.NestOp() as nest, _] if not loop.results and not has_checks(loop):
            return nest if _keeps_to_its_points(nest, loop) else None
        case _:
            return None


def _keeps_to_its_points(nest: machine.NestOp, loop: scf.ForOp) -> bool:
    places = {op.buffer: offset_of(op) for op in nest.walk() if isinstance(op, machine.WriteOp)}
    fixed = {*nest.sizes, *(x for offset in places.values() for x in offset.variables)}
    return not any(is_inside(x, loop) for x in fixed - set(nest.point)) and all(
        offset_of(op) == places[buffer]
        for op in nest.walk()
        if isinstance(op, machine.ReadOp | machine.WriteOp)
        for buffer in places.keys() & op.operands
    )


def indices_around(op: Operation) -> dict[SSAValue, SSAValue]:
    """The indices of the nests and reductions that hold `op`, and their sizes."""
    around = [outer for outer in ancestors(op) if isinstance(outer, machine.LoopsOp)]
    return {index: size for outer in around for index, size in zip(outer.point, outer.sizes)}


def are_apart(
    op: machine.WriteOp, index: SSAValue, count: Index, during: Operation | None = None
) -> bool:
    """Whether a write never reaches one element for two values of `index`, from 0 to `count`.

    That holds if the index is one digit of the offset, whatever the other variables in it are.
    If only the writes `during` one run of an op matter, those from outside it merely shift them.
    """
    offset, sizes = offset_of(op), indices_around(op)
    stride = offset.slope(index)
    if len(stride.terms) != 1 or index in stride.variables or stride.variables & sizes.keys():
        return False
    period, rest, alloc = stride * count, offset - stride * index, op.buffer.owner
    fills = isinstance(alloc, machine.BufferOp) and volume(alloc.sizes) == period
    if fills and index in sizes and index not in dependencies(rest.variables, _outermost(op)):
        return True  # The rest is below the stride, or some write would leave the buffer.
    if during is not None:
        rest = Index(x for x in rest.terms.items() if any(is_inside(v, during) for v in x[0]))
    lower = Index(term for term in rest.terms.items() if not _divides(period, Index([term])))
    last = lower.substitute({inner: Index.of(size) - 1 for inner, size in sizes.items()})
    room = stride - 1 - last
    return (
        all(coefficient > 0 for coefficient in lower.terms.values())
        and lower.variables <= sizes.keys() | stride.variables
        and (stride.constant or 1) > 0
        and room.constant is not None
        and room.constant >= 0
    )


def _outermost(op: Operation) -> Operation:
    return [outer for outer in ancestors(op) if isinstance(outer, machine.LoopsOp)][-1]


def _divides(divisor: Index, term: Index) -> bool:
    if len(divisor.terms) != 1:
        return False
    ((factors, number),), ((product, coefficient),) = divisor.terms.items(), term.terms.items()
    return coefficient % number == 0 and Counter(factors) <= Counter(product)
