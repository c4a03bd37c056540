"""The `linalg` dialect: every op is a nest of loops around a scalar body.

A loop whose index picks a different element of every result runs all at once, as lanes. The other
loops run in order, unless they are a plain reduction. Its order is left open, so a float sum or
product is worked out in f64 and rounded once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, Region
from xdsl.ir.affine import AffineDimExpr, AffineMap

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.upstream import LoopNestOp, indexing_maps, scalar_body
from narrowcast.errors import Error
from narrowcast.reference.affine import evaluate
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, meaning
from narrowcast.reference.numbers import to_float

# A reduction computes about this many terms at a time.
_BLOCK_SIZE = 1 << 18

_IN_F64: dict[type[Operation], np.ufunc] = {arith.AddfOp: np.add, arith.MulfOp: np.multiply}
_IN_ANY_ORDER = (
    *(arith.AddiOp, arith.MuliOp, arith.AndIOp, arith.OrIOp, arith.XOrIOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
    *(arith.MinimumfOp, arith.MaximumfOp, arith.MinnumfOp, arith.MaxnumfOp),
)


@dataclass
class _Nest:
    """One run of a loop nest. Index arrays have one axis for serial points, then one per loop."""

    interpreter: Interpreter
    body: Region
    maps: Sequence[AffineMap]
    inputs: Sequence[Array]
    outputs: Sequence[Array]

    def __post_init__(self) -> None:
        self.sizes = _loop_sizes(self.maps, [*self.inputs, *self.outputs])
        self.output_maps = self.maps[len(self.inputs) :]
        self.serial = [
            loop
            for loop in range(len(self.sizes))
            if not all(AffineDimExpr(loop) in map.results for map in self.output_maps)
        ]
        self.serial_sizes = [self.sizes[loop] for loop in self.serial]
        self.lanes = [1 if loop in self.serial else size for loop, size in enumerate(self.sizes)]
        self.index_ops = [op for op in self.body.walk() if isinstance(op, linalg.IndexOp)]

    def run(self) -> None:
        """Update the outputs."""
        if 0 in self.sizes:
            return
        points = math.prod(self.serial_sizes)
        combiners = self._combiners() if points > 1 else None
        if combiners is not None:
            self._reduce(combiners, points)
            return
        for point in range(points):
            indices = self._enter(point, point + 1)
            arguments = map(_read, [*self.inputs, *self.outputs], self.maps, repeat(indices))
            self._write(indices, self.interpreter.run_region(self.body, list(arguments)))

    def _enter(self, start: int, stop: int) -> list[Array]:
        """Each loop's index at some serial points, which `linalg.index` then yields as well."""
        indices = list(np.indices([1, *self.lanes], sparse=True)[1:])
        if self.serial:
            # Reshape afterwards: NumPy 2.4 unravels a long column wrongly past 8,192 entries.
            points = np.unravel_index(np.arange(start, stop), self.serial_sizes)
            for loop, index in zip(self.serial, points):
                indices[loop] = index.reshape(-1, *[1] * len(indices))
        for op in self.index_ops:
            if not 0 <= op.dim.value.data < len(indices):
                raise Error(f"linalg.index asks for loop {op.dim.value.data} of {len(indices)}")
            self.interpreter.values[op.result] = indices[op.dim.value.data]
        return indices

    def _write(self, indices: Sequence[Array], values: Sequence[Any]) -> None:
        if len(values) != len(self.outputs):
            raise Error(f"the body yields {len(values)} values for {len(self.outputs)} results")
        for output, map, value in zip(self.outputs, self.output_maps, values):
            # The new leading axis gives even a rank-0 output an index array.
            first = np.zeros([1] * (len(indices) + 1), np.int64)
            output[np.newaxis][(first, *_position(output, map, indices))] = value

    def _combiners(self) -> list[Operation] | None:
        """For each result, the op that folds a term into it, if this is a plain reduction."""
        if any(map.used_dims().intersection(self.serial) for map in self.output_maps):
            return None
        block: Block = self.body.block
        combiners: list[Operation] = []
        for position, accumulator in enumerate(block.args[len(self.inputs) :]):
            op = accumulator.get_user_of_unique_use()
            if not isinstance(op, (*_IN_F64, *_IN_ANY_ORDER)):
                return None
            use = op.results[0].get_unique_use()
            if use is None or use.operation is not block.last_op or use.index != position:
                return None
            combiners.append(op)
        return combiners

    def _reduce(self, combiners: Sequence[Operation], points: int) -> None:
        interpreter, block = self.interpreter, self.body.block
        accumulators = block.args[len(self.inputs) :]
        terms = [op.operands[op.operands[0] is own] for op, own in zip(combiners, accumulators)]
        term_ops = [op for op in block.ops if op not in combiners][:-1]
        origin = self._enter(0, 1)
        totals = list(map(_read, self.outputs, self.output_maps, repeat(origin)))
        step = max(1, _BLOCK_SIZE // math.prod(self.lanes))
        for start in range(0, points, step):
            count = min(step, points - start)
            indices = self._enter(start, start + count)
            elements = map(_read, self.inputs, self.maps, repeat(indices))
            interpreter.values.update(zip(block.args, elements))
            interpreter.run_ops(term_ops)
            totals = [
                fold_terms(interpreter, op, total, np.broadcast_to(term, [count, *self.lanes]))
                for op, total, term in zip(combiners, totals, interpreter.read(terms))
            ]
        types = map(dtype_in, accumulators)
        self._write(origin, list(map(as_total, totals, types)))


def fold_terms(interpreter: Interpreter, op: Operation, total: Any, terms: Array) -> Any:
    """Combine `total` with all of `terms` along their first axis; floats may come back as f64."""
    if ufunc := _IN_F64.get(type(op)):
        wide = np.asarray(total, np.float64)
        return ufunc(
            wide, ufunc.reduce(terms.astype(np.float64), initial=-0.0 if ufunc is np.add else 1.0)
        )
    while len(terms):
        half, odd = divmod(len(terms), 2)
        if odd:
            (total,) = interpreter.run_op(op, (total, terms[-1]))
        (terms,) = interpreter.run_op(op, (terms[:half], terms[half : 2 * half]))
    return total


def as_total(total: Any, dtype: np.dtype[Any]) -> Any:
    """Round what `fold_terms` gave."""
    return total if np.asarray(total).dtype == dtype else to_float(total, dtype)


def _loop_sizes(maps: Sequence[AffineMap], operands: Sequence[Array]) -> list[int]:
    found: dict[int, tuple[int, str]] = {}
    for number, (map, operand) in enumerate(zip(maps, operands)):
        if len(map.results) != operand.ndim:
            raise Error(f"operand {number} has rank {operand.ndim}, not {len(map.results)}")
        for axis, (expr, size) in enumerate(zip(map.results, operand.shape)):
            if isinstance(expr, AffineDimExpr):
                here = f"axis {axis} of operand {number} has size {size}"
                first_size, first = found.setdefault(expr.position, (size, here))
                if size != first_size:
                    raise Error(f"sizes must agree, but {first} and {here}")
    if not maps or len(found) != maps[0].num_dims:
        raise Error("the operands do not give every loop a size")
    return [found[loop][0] for loop in range(len(found))]


def _position(operand: Array, map: AffineMap, indices: Sequence[Array]) -> tuple[Any, ...]:
    position = tuple(evaluate(expr, indices) for expr in map.results)
    for expr, index, size in zip(map.results, position, operand.shape):
        if not isinstance(expr, AffineDimExpr) and not 0 <= index.min() <= index.max() < size:
            raise Error(f"the map {map} is out of bounds for the shape {list(operand.shape)}")
    return position


def _read(operand: Array, map: AffineMap, indices: Sequence[Array]) -> Any:
    return operand[_position(operand, map, indices)]


@meaning(*(op for op in Linalg.operations if issubclass(op, LoopNestOp)))
def loop_nest(interpreter: Interpreter, op: LoopNestOp, operands: Values) -> Values:
    if any(isinstance(type, MemRefType) for type in op.operand_types):
        raise Error("the reference runs on tensors, not on memrefs")
    first_output = len(operands) - len(op.results)
    inputs = [np.asarray(operand) for operand in operands[:first_output]]
    outputs = tuple(np.array(operand) for operand in operands[first_output:])
    _Nest(interpreter, scalar_body(op), indexing_maps(op), inputs, outputs).run()
    return outputs


@meaning(linalg.IndexOp)
def index(interpreter: Interpreter, op: linalg.IndexOp, operands: Values) -> Values:
    return interpreter.read(op.results)  # The nest around it has set this.
