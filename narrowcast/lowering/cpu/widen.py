"""Copies scalar code so that it runs at several consecutive values of one index at once."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from xdsl.dialects import cf
from xdsl.ir import Block, Operation, SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr, lanes_of, with_lanes
from narrowcast.dialects.owners import block_of
from narrowcast.lowering.indices import INDEX_ARITHMETIC, Index
from narrowcast.lowering.nests import ValueMap, copy_ops, dependencies, loops, offset_of, read
from narrowcast.lowering.simplify import is_scalar_arithmetic
from narrowcast.lowering.vectors import first_lane, lane_numbers, prefetch_after, shuffle

_WIDENED = (machine.ReadOp, machine.WriteOp, machine.ReduceOp, machine.YieldOp, cf.AssertOp)


def can_widen(op: Operation) -> bool:
    inner = [x for x in op.walk() if x is not op]
    return all(is_scalar_arithmetic(x) or isinstance(x, _WIDENED) for x in inner)


def fold_lanes(vector: Expr, combine: Callable[[Expr, Expr], Expr]) -> Expr:
    """Combine all lanes of a vector, by halves."""
    lanes, odd = lanes_of(vector.type) or 1, list[Expr]()
    while lanes > 1:
        if lanes % 2:
            odd.append(first_lane(shuffle(vector, [lanes - 1])))
        lanes //= 2
        # Vectors of fewer than four lanes would take a slow detour through scalar registers.
        repeats = max(1, 4 // lanes)
        low, high = [*range(lanes)] * repeats, [*range(lanes, 2 * lanes)] * repeats
        vector = combine(shuffle(vector, low), shuffle(vector, high))
    return reduce(combine, odd, first_lane(vector))


class Widener:
    """`index` takes the values from `start` on. What does not depend on it stays scalar.

    `mask` holds for some leading lanes. The others touch no memory, and may hold anything.
    """

    def __init__(
        self,
        builder: Builder,
        values: ValueMap,
        index: SSAValue,
        start: Expr,
        lanes: int,
        mask: Expr | None = None,
    ) -> None:
        self.builder, self.index, self.start, self.lanes, self.mask = (
            builder,
            index,
            start,
            lanes,
            mask,
        )
        self.values, self.scope = dict(values), block_of(index).parent_op()
        # Most arithmetic on the index only makes offsets, so its vectors are made on demand.
        self.postponed: dict[SSAValue, Operation | None] = {index: None}

    def get(self, value: SSAValue) -> Expr:
        if value in self.postponed:
            # In order, so that each finds its operands ready.
            assert self.scope is not None
            needed = dependencies([value], self.scope)
            for pending in [x for x in self.postponed if x in needed]:
                if op := self.postponed.pop(pending):
                    self._widen(op)
                else:
                    steps = lane_numbers(self.builder, self.lanes)
                    self.values[pending] = (self.start.splat(self.lanes) + steps).value
        return self.builder.expr(self.values.get(value, value))

    def varies(self, value: SSAValue) -> bool:
        return value in self.postponed or lanes_of(self.values.get(value, value).type) is not None

    def vector(self, value: SSAValue) -> Expr:
        return self.get(value) if self.varies(value) else self.get(value).splat(self.lanes)

    def run(self, block: Block) -> list[Expr]:
        """Copy a body, and return what it yields, as vectors."""
        *ops, terminator = block.ops
        self.copy(ops)
        return [self.vector(value) for value in terminator.operands]

    def copy(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, machine.ReduceOp):
                self._reduce(op)
            elif isinstance(op, machine.WriteOp):
                value, offset, mask = self.vector(op.value), self._offset(op), self._mask(op)
                self.builder.insert(machine.WriteOp(value.value, op.buffer, offset, mask))
            elif not any(map(self.varies, op.operands)):
                copy_ops(self.builder, [op], self.values)
            elif isinstance(op, machine.ReadOp):
                self.values[op.result] = self._read(op).value
            elif isinstance(op, cf.AssertOp):
                holds = (
                    self.vector(op.arg)
                    if self.mask is None
                    else self.vector(op.arg) | (self.mask ^ 1)
                )
                self.builder.require(fold_lanes(holds, Expr.__and__), op.msg.data)
            elif isinstance(op, INDEX_ARITHMETIC) and op.results[0].type == INDEX:
                self.postponed[op.results[0]] = op
            else:
                self._widen(op)

    def prefetch(self, ops: Iterable[Operation]) -> None:
        """Ask for what the consecutive reads among some copied ops will come to later."""
        for op in ops:
            copy = self.values.get(op.results[0]) if isinstance(op, machine.ReadOp) else None
            if copy and isinstance(load := copy.owner, machine.ReadOp):
                offset = self.builder.expr(load.indices[0])
                if lanes_of(copy.type) and not lanes_of(offset.type):
                    prefetch_after(self.builder, load.source, offset, self.lanes)

    def _widen(self, op: Operation) -> None:
        operands = [self.vector(value).value for value in op.operands]
        type = with_lanes(op.results[0].type, self.lanes)
        wide = op.create(operands=operands, result_types=[type], properties=op.properties)
        self.values[op.results[0]] = self.builder.emit(wide).value

    def _read(self, op: machine.ReadOp) -> Expr:
        type, mask = with_lanes(op.result.type, self.lanes), self._mask(op)
        slope, last = offset_of(op).slope(self.index), self.lanes - 1
        step = slope.constant
        is_chosen = step is None and slope.is_zero_or_one and op.mask is None
        if last and is_chosen and (first := self._first_offset(op, slope)) is not None:
            return self._run_or_repeat(op, first, slope)
        first = self._first_offset(op, step) if mask is None and last and step in (-1, 2) else None
        if first is None:
            return self.builder.emit(machine.ReadOp(op.source, [self._offset(op)], mask, type))

        def load(offset: Expr) -> Expr:
            return self.builder.emit(machine.ReadOp(op.source, [offset.value], None, type))

        if step == -1:
            return shuffle(load(first - last), range(last, -1, -1))
        # The two loads overlap by a lane, so that nothing past the last element is touched.
        lanes = [2 * lane + (2 * lane > last) for lane in range(self.lanes)]
        return shuffle(load(first), lanes, load(first + last))

    def _run_or_repeat(self, op: machine.ReadOp, first: Expr, stride: Index) -> Expr:
        """A read with a stride of 1 or 0. A branch that never changes is quicker than a gather."""
        builder, mask = self.builder, self.mask

        def run() -> list[Expr]:
            type = with_lanes(op.result.type, self.lanes)
            lanes = mask.value if mask else None
            return [builder.emit(machine.ReadOp(op.source, [first.value], lanes, type))]

        def repeat() -> list[Expr]:
            element = read(builder, op.source, [first], first_lane(mask) if mask else None)
            return [element.splat(self.lanes)]

        scalars = {value: self.get(value) for value in stride.variables}
        runs = stride.substitute(scalars).emit(builder).compare("eq", 1)
        return builder.branch(runs, run, repeat)[0]

    def _first_offset(
        self, op: machine.ReadOp | machine.WriteOp, step: Index | int | None
    ) -> Expr | None:
        """That of the first lane, if each other one is `step` further."""
        offset = offset_of(op)
        others = offset.variables - {self.index}
        if (offset.slope(self.index) != step and self.lanes > 1) or any(map(self.varies, others)):
            return None
        scalars = {value: self.get(value) for value in others} | {self.index: self.start}
        return offset.substitute(scalars).emit(self.builder)

    def _offset(self, op: machine.ReadOp | machine.WriteOp) -> SSAValue:
        """A scalar if the lanes are consecutive in memory, and otherwise a vector."""
        if (first := self._first_offset(op, 1)) is not None:
            return first.value
        return self.vector(op.indices[0] if isinstance(op, machine.ReadOp) else op.offset).value

    def _mask(self, op: machine.ReadOp | machine.WriteOp) -> SSAValue | None:
        masks = [mask for mask in (self.mask, op.mask and self.vector(op.mask)) if mask]
        return reduce(Expr.__and__, masks).value if masks else None

    def _reduce(self, op: machine.ReduceOp) -> None:
        def step(point: Sequence[Expr], carried: Sequence[Expr]) -> list[Expr]:
            self.values.update(zip(op.block.args, self.builder.values([*point, *carried])))
            return self.run(op.block)

        sizes, initial = [self.get(size) for size in op.sizes], map(self.vector, op.initial)
        carried, postponed = list(initial), dict(self.postponed)
        totals = loops(self.builder, sizes, step, carried)
        self.postponed = postponed  # What was made inside the loops cannot be used after them.
        self.values.update(zip(op.totals, self.builder.values(totals)))
