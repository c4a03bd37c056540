"""Building, reading and copying the bodies of `machine.nest` and `machine.reduce`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr, Operand
from narrowcast.dialects.owners import block_of
from narrowcast.lowering.indices import Index, IndexLike, compact, emit_all
from narrowcast.lowering.shapes import tensor_type

ValueMap = dict[SSAValue, SSAValue]

IDENTITIES: dict[type[Operation], float | None] = {
    arith.AddfOp: -0.0,
    arith.AddiOp: 0,
    arith.MulfOp: 1.0,
    arith.MuliOp: 1,
    arith.XOrIOp: 0,
    **dict.fromkeys((arith.AndIOp, arith.OrIOp)),
    **dict.fromkeys((arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp)),
    **dict.fromkeys((arith.MinimumfOp, arith.MaximumfOp, arith.MinnumfOp, arith.MaxnumfOp)),
}
"""The ops that a reduction may reorder. None: it does no harm to take a term twice."""


def functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks]


def nests_in(op: Operation) -> list[machine.NestOp]:
    return [inner for inner in outer_ops(op) if isinstance(inner, machine.NestOp)]


def all_ops(op: Operation) -> list[Operation]:
    """Like `list(op.walk())`, which hands each op up through three generators for each level."""
    found: list[Operation] = []
    pending = [op]
    while pending:
        found.append(op := pending.pop())
        for region in reversed(op.regions):
            for block in reversed(region.blocks):
                pending += reversed(block.ops)
    return found


def outer_ops(op: Operation) -> Iterator[Operation]:
    """The ops inside `op`, in order, without those in the bodies of nests and reductions."""
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                yield inner
                if inner.regions and not isinstance(inner, machine.LoopsOp):
                    yield from outer_ops(inner)


def is_inside(value: SSAValue, op: Operation) -> bool:
    """Whether `value` is defined in one of the op's regions."""
    return op.is_ancestor(block_of(value))


def captures(op: Operation) -> list[SSAValue]:
    """The values from outside `op` that it or its regions use."""
    used = dict.fromkeys(value for inner in op.walk() for value in inner.operands)
    return [value for value in used if not is_inside(value, op)]


def nest(
    builder: Builder, sizes: Sequence[IndexLike], body: Callable[..., Sequence[Operand] | None]
) -> Sequence[SSAValue]:
    """Tensors that hold `body(*point)` at each point."""
    bounds = emit_all(builder, compact(builder, sizes))
    region = builder.region([INDEX] * len(sizes), body, machine.YieldOp)
    types = [tensor_type(element, sizes) for element in end_of(region.block).operand_types]
    return builder.insert(machine.NestOp(bounds, types, region)).results


def reduction(
    builder: Builder,
    sizes: Sequence[IndexLike],
    initial: Sequence[Operand],
    body: Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Operand]],
) -> list[Expr]:
    """What `body(point, carried)` leaves after the last point."""
    bounds, values = emit_all(builder, sizes), builder.values(initial)
    types = [*[INDEX] * len(sizes), *(value.type for value in values)]

    def split(*arguments: Expr) -> Sequence[Operand]:
        return body(arguments[: len(sizes)], arguments[len(sizes) :])

    op = machine.ReduceOp(bounds, values, builder.region(types, split, machine.YieldOp))
    return [builder.expr(total) for total in builder.insert(op).results]


def loops(
    builder: Builder,
    sizes: Sequence[IndexLike],
    body: Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Operand] | None],
    carried: Sequence[Operand] = (),
) -> list[Expr]:
    """`scf.for` loops around `body(point, carried)`; none for a size of 1."""
    bounds = emit_all(builder, sizes)

    def descend(point: Sequence[Expr], values: Sequence[Expr]) -> list[Expr]:
        if len(point) == len(sizes):
            return [builder.expr(value) for value in body(point, values) or ()]
        if Index.of(bounds[len(point)]) == 1:
            return descend([*point, builder.constant(0)], values)

        def step(index: Expr, *inner: Expr) -> list[Expr]:
            return descend([*point, index], inner)

        return builder.loop(0, bounds[len(point)], 1, step, values)

    return descend([], [builder.expr(value) for value in carried])


def read(
    builder: Builder, source: SSAValue, indices: Sequence[IndexLike], mask: Expr | None = None
) -> Expr:
    condition = None if mask is None else mask.value
    return builder.emit(machine.ReadOp(source, emit_all(builder, indices), condition))


def offset_of(op: machine.ReadOp | machine.WriteOp) -> Index:
    """Of an access to a buffer."""
    return Index.of(op.indices[0] if isinstance(op, machine.ReadOp) else op.offset)


def copy_ops(builder: Builder, ops: Iterable[Operation], values: ValueMap) -> None:
    """Insert copies of `ops` that use `values`, and record their results there."""
    for op in ops:
        clone = op.clone if op.regions else op.clone_without_regions
        builder.insert(clone(values, clone_name_hints=False)).location = op.location


def inline(
    builder: Builder, block: Block, arguments: Sequence[Operand], outer: ValueMap | None = None
) -> list[SSAValue]:
    """Insert a copy of a block's ops, and return what it yields. `outer` replaces captures."""
    values = (outer or {}) | dict(zip(block.args, builder.values(arguments), strict=True))
    *ops, terminator = block.ops
    copy_ops(builder, ops, values)
    return [values.get(value, value) for value in terminator.operands]


def dependencies(values: Iterable[SSAValue], scope: Operation) -> set[SSAValue]:
    """`values`, and all that they are computed from inside `scope`."""
    found = set(pending := list(values))
    while pending:
        value = pending.pop()
        if isinstance(op := value.owner, Operation) and is_inside(value, scope):
            sources = set(captures(op) if op.regions else op.operands) - found
            found |= sources
            pending += sources
    return found


def ops_for(values: Iterable[SSAValue], scope: Operation) -> list[Operation]:
    """The ops inside `scope` that compute `values`, in order."""
    needed = {value.owner for value in dependencies(values, scope)}
    return [op for op in scope.walk() if op in needed and op is not scope]


def combiners(op: machine.ReduceOp) -> list[tuple[Operation, SSAValue]] | None:
    """Each accumulator's combining op and its term, if the points may be taken in any order."""
    found: list[tuple[Operation, SSAValue]] = []
    for accumulator, updated in zip(op.accumulators, op.yielded):
        combiner = accumulator.get_user_of_unique_use()
        if combiner is None or type(combiner) not in IDENTITIES:
            return None
        if combiner is not updated.owner or not updated.has_one_use():
            return None
        found.append((combiner, combiner.operands[combiner.operands[0] is accumulator]))
    return found


def term_ops(op: machine.ReduceOp) -> list[Operation]:
    """The ops that compute the terms, in a reduction that has `combiners`."""
    combining = {value.owner for value in op.yielded}
    return [inner for inner in op.block.ops if inner not in combining][:-1]


def end_of(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def maker_of(value: SSAValue) -> Operation:
    """The op that defines a value which is known not to be an argument."""
    assert isinstance(value.owner, Operation)
    return value.owner


def replace(op: Operation, values: Sequence[Operand]) -> None:
    for result, value in zip(op.results, values, strict=True):
        assert isinstance(value, Expr | SSAValue)
        result.replace_all_uses_with(value.value if isinstance(value, Expr) else value)
    erase(op)


def erase(op: Operation) -> None:
    op.detach()
    op.drop_all_references()
    assert all(result.first_use is None for result in op.results)
