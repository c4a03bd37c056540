"""Estimates how long an op takes on one thread, in terms of sizes that are known before it."""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import f32
from xdsl.ir import Block, Operation, SSAValue

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder
from narrowcast.dialects.owners import ancestors
from narrowcast.lowering.cpu import thresholds
from narrowcast.lowering.cpu.targets import Target
from narrowcast.lowering.cpu.widen import can_widen
from narrowcast.lowering.factors import column_axis
from narrowcast.lowering.indices import Index, ceil_divide, constant_of, volume
from narrowcast.lowering.nests import (
    ValueMap,
    copy_ops,
    dependencies,
    is_inside,
    offset_of,
    ops_for,
)
from narrowcast.lowering.simplify import is_scalar_arithmetic
from narrowcast.lowering.vectors import bits_in


def contractions_in(nest: machine.NestOp) -> list[machine.ContractOp]:
    return [op for op in nest.block.ops if isinstance(op, machine.ContractOp)]


def is_too_small(work: Index, share: int) -> bool:
    """Whether this is known not to repay a second thread, even with each size at its limit."""
    limits = {
        size: limit
        for size in work.variables
        if isinstance(size.owner, arith.MinSIOp) and (limit := constant_of(size.owner.rhs))
    }
    most = work.substitute(limits).constant
    return most is not None and most < 2 * share


class Work:
    """For `scope` and the ops in it. Each loop's first trip stands for all of them."""

    def __init__(self, scope: Operation, target: Target) -> None:
        self.scope, self.target, self.builder = scope, target, Builder.before(scope)
        self._first: ValueMap = {}

    def of(self, op: Operation, lanes: int = 1) -> Index:
        """In picoseconds."""
        match op:
            case machine.NestOp():
                return self._box(op, self.target.lanes(f32) if _is_on_vectors(op) else 1)
            case machine.ContractOp():
                return self._terms(op) * self._multiply_add(op)
            case machine.ReduceOp():
                return self._box(op, lanes)
            case scf.ForOp():
                return self.trips(op) * self._block(op.body.block, lanes)
            case machine.ReadOp() | machine.WriteOp():
                value = op.result if isinstance(op, machine.ReadOp) else op.value
                moving = thresholds.BYTE * bits_in(value.type) // 8
                together = 1 if _is_scattered(op) else lanes
                return Index.of(max(moving, thresholds.INSTRUCTION // together))
            case _ if op.regions:
                return self._block(op.regions[0].block, lanes)
            case _ if not op.operands or not op.results or INDEX in op.result_types:
                return Index.of(0)
            case _:
                count = thresholds.MATH_INSTRUCTIONS if op.dialect_name() == "math" else 1
                return Index.of(count * thresholds.INSTRUCTION // lanes)

    def of_point(self, nest: machine.NestOp) -> Index:
        return self._block(nest.block, self.target.lanes(f32))

    def _block(self, block: Block, lanes: int) -> Index:
        return Index(term for op in block.ops for term in self.of(op, lanes).terms.items())

    def _box(self, op: machine.LoopsOp, lanes: int) -> Index:
        sizes = dict(zip(op.point, map(self.known, op.sizes)))
        if any(inner.regions for inner in op.block.ops):
            self._first.update(dict.fromkeys(op.point, self.builder.value(0)))
        work = volume(sizes.values()) * self._block(op.block, lanes)
        for inner in contractions_in(op) if isinstance(op, machine.NestOp) else ():
            loading = thresholds.BYTE * bits_in(inner.panels.type) // 8
            work += self._terms(inner) * sizes[inner.column] * loading
        return work

    def _terms(self, op: machine.ContractOp) -> Index:
        return volume([*map(self.known, op.sizes), len(op.sums)])

    def _multiply_add(self, op: machine.ContractOp) -> int:
        group = op.group.value.data
        instructions = 1 if group == 1 else 2
        products = self.target.lanes(op.sums[0].type) * group
        return max(1, instructions * thresholds.INSTRUCTION // products)

    def trips(self, loop: scf.ForOp) -> Index:
        if loop.lb.type != INDEX:
            return Index.of(1)
        start, stop, step = map(self.known, (loop.lb, loop.ub, loop.step))
        self._first[loop.body.block.args[0]] = start.emit(self.builder).value
        if (constant_of(loop.step) or 0) > 0:
            return ceil_divide(self.builder, stop - start, step.constant or 1)
        return Index.of((stop - start + step - 1).emit(self.builder) // step.emit(self.builder))

    def known(self, size: SSAValue) -> Index:
        """The size, as computed before the scope; 1 if it depends on data."""
        if constant_of(size) is not None or not is_inside(size, self.scope):
            return Index.of(size)
        ops = ops_for([size], self.scope)
        arguments = {x for x in dependencies([size], self.scope) if isinstance(x.owner, Block)}
        unknown = any(is_inside(x, self.scope) for x in arguments - self._first.keys())
        if unknown or not all(map(is_scalar_arithmetic, ops)):
            return Index.of(1)
        copy_ops(self.builder, [op for op in ops if op.results[0] not in self._first], self._first)
        return Index.of(self._first[size])


def _is_scattered(op: machine.ReadOp | machine.WriteOp) -> bool:
    offset = offset_of(op)
    around = [x for x in ancestors(op) if isinstance(x, machine.LoopsOp)]
    slopes = [offset.slope(x.point[axis]) for x in around if (axis := column_axis(x)) is not None]
    return 1 not in slopes and any(slope != 0 for slope in slopes)


def _is_on_vectors(nest: machine.NestOp) -> bool:
    return bool(contractions_in(nest)) or can_widen(nest)
