"""The `fuse-nests` pass."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import constant_array
from narrowcast.dialects.builder import INDEX, Builder
from narrowcast.dialects.owners import ancestors
from narrowcast.dialects.upstream import axis_groups
from narrowcast.lowering.indices import (
    INDEX_ARITHMETIC,
    Index,
    constant_of,
    dot,
    emit_all,
    indices_of,
    row_major_strides,
    volume,
)
from narrowcast.lowering.nests import (
    all_ops,
    erase,
    functions,
    inline,
    is_inside,
    nest,
    nests_in,
    read,
    replace,
)
from narrowcast.lowering.shapes import Shapes, Sizes, Window
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.tensors import cast

ORDERED = "machine.ordered"
"""On a nest whose order of axes was chosen, to be fused only if it and its reader both compute."""


@dataclass(frozen=True)
class FuseViewsPass(ModulePass):
    """Read through slices, reshapes, transposes, broadcasts and fills, so that none is made.

    Tensors of one element become scalars.
    """

    name = "fuse-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            fuse_views(function)


def fuse_views(function: Operation) -> None:
    shapes, splats = Shapes(), cache(_splat_element)
    for inner in nests_in(function):
        _unwrap_single_point(inner)
    for inner in list(function.walk()):
        while isinstance(inner, machine.ReadOp):
            inner = _read_through(inner, shapes, splats)
    simplify(function)


def _unwrap_single_point(op: machine.NestOp) -> None:
    """Compute a lone element outside its nest, so that it can stay in a register."""
    if all(constant_of(size) == 1 for size in op.sizes):
        builder = Builder.before(op)
        elements = inline(builder, op.block, [0] * len(op.sizes))
        wrapped = nest(builder, op.sizes, lambda *_: elements)
        replace(op, list(map(partial(cast, builder), wrapped, op.result_types)))


def _splat_element(source: SSAValue) -> float | None:
    array = constant_array(source)
    if array is None or array.size == 0 or math.isnan(array.item(0)):  # A scalar loses its payload.
        return None
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    return array.item(0) if bits[0] == bits[-1] and (bits == bits[0]).all() else None


def _read_through(
    op: machine.ReadOp, shapes: Shapes, splats: Callable[[SSAValue], float | None]
) -> Operation | Block | None:
    """Replace a read of a view, and return what computes the element now."""
    view, builder = op.source.owner, Builder.before(op)
    if (
        isinstance(view, machine.NestOp)
        and op.mask is None
        and only_moves(view)
        and ORDERED not in view.attributes
    ):
        assert isinstance(op.source, OpResult)
        element = inline(builder, view.block, op.indices)[op.source.index]
        replace(op, [element])
        return element.owner if element.owner.parent is builder.point.block else None
    # In a reduction, a constant stays a tensor so that it is still seen as weights.
    is_plain = op.mask is None and not isinstance(op.parent_op(), machine.ReduceOp)
    if is_plain and (number := splats(op.source)) is not None:
        return replace(op, [builder.constant(number, op.result.type)])
    if isinstance(view, Block) or (indices := _underlying(view, op.indices, shapes)) is None:
        return None
    mask = None if op.mask is None else builder.expr(op.mask)
    element = read(builder, view.operands[0], indices, mask)
    replace(op, [element])
    return element.value.owner


def only_moves(op: machine.LoopsOp) -> bool:
    return all(
        isinstance(inner, machine.ReadOp | machine.YieldOp | arith.ConstantOp)
        or (isinstance(inner, INDEX_ARITHMETIC) and inner.results[0].type == INDEX)
        for inner in op.block.ops
    )


def _underlying(view: Operation, at: Sequence[SSAValue], shapes: Shapes) -> Sequence[Index] | None:
    """Where an element of a view lies in its source, if that takes no division."""
    match view:
        case tensor.CastOp():
            return indices_of(at)
        case tensor.ExtractSliceOp():
            return Window.of(view).locate(at)
        case tensor.ExpandShapeOp():
            sizes = shapes.of(view.result)
            return [
                dot([at[a] for a in group], row_major_strides([sizes[a] for a in group]))
                for group in axis_groups(view)
            ]
        case tensor.CollapseShapeOp():
            sizes = shapes.of(view.src)
            indices = [Index.of(0)] * len(sizes)
            for index, group in zip(at, axis_groups(view)):
                long = [axis for axis in group if sizes[axis] != 1] or group[:1]
                if len(long) > 1:
                    return None
                indices[long[0]] = Index.of(index)
            return indices
        case _:
            return None


@dataclass(frozen=True)
class FuseNestsPass(ModulePass):
    """Compute a nest's elements inside the one nest that reads them, where no work is repeated.

    Elementwise chains become one nest, and a reduction or a matmul takes its consumers as an
    epilogue. A consumer may read several slices, as the gates of a recurrent cell do.
    """

    name = "fuse-nests"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            # Consumers come first, so that the branches of a diamond meet before its top is seen.
            checked = {x.parent for x in all_ops(function) if type(x) is cf.AssertOp}
            for producer in reversed(nests_in(function)):
                _fuse(producer, checked)
            simplify(function)


def _fuse(producer: machine.NestOp, checked: set[Block | None]) -> None:
    """`checked` has the blocks with checks in them, so that no others need be searched."""
    sites: dict[tuple[Block, Sizes], list[machine.ReadOp]] = defaultdict(list)
    consumers: set[Operation] = set()
    for use in (use for result in producer.results for use in result.uses):
        op = use.operation
        if not isinstance(op, machine.ReadOp) or op.mask is not None or op.parent is None:
            return
        sites[op.parent, indices_of(op.indices)].append(op)
        consumers.add([op, *(x for x in ancestors(op) if isinstance(x, machine.LoopsOp))][-1])
    if len(consumers) != 1 or (consumer := consumers.pop()).parent is not producer.parent:
        return
    if not isinstance(consumer, machine.LoopsOp):
        return
    if ORDERED in producer.attributes and (only_moves(producer) or only_moves(consumer)):
        return
    reduces = any(inner.regions for inner in producer.block.ops)
    work = 0
    for (block, indices), reads in sites.items():
        around = [outer for outer in ancestors(reads[0]) if consumer.is_ancestor(outer)]
        loops = [outer for outer in around if isinstance(outer, machine.NestOp | machine.ReduceOp)]
        computed = any(
            (isinstance(variable.owner, Operation) and is_inside(variable, consumer))
            # A chosen stride may be 0, which would repeat a whole reduction for every element.
            or (reduces and isinstance(variable.owner, arith.SelectOp))
            for index in indices
            for variable in index.variables
        )
        if (
            computed
            or len(loops) < len(around)
            or (reduces and not isinstance(block.parent_op(), machine.NestOp))
            # A contraction runs ahead of the rest of its nest, where no check can guard it.
            or (reduces and block in checked and _checks_before(reads, block))
        ):
            return
        work += volume(size for loop in loops for size in loop.sizes).estimate
    if not sites or work > volume(producer.sizes).estimate:
        return
    if any(isinstance(inner, machine.ContractOp) for inner in producer.block.ops):
        return  # Its weights are packed for the loops as they stand.
    for (block, indices), reads in sites.items():
        checks = _checks_before(reads, block) if block in checked else []
        start = InsertPoint.after(checks[-1]) if checks else InsertPoint.at_start(block)
        builder = Builder(start, producer.location)
        elements = inline(builder, producer.block, emit_all(builder, indices))
        if producer.block in checked:
            checked.add(block)
        for op in reads:
            assert isinstance(op.source, OpResult)
            replace(op, [elements[op.source.index]])
    erase(producer)


def _checks_before(reads: Sequence[Operation], block: Block) -> list[Operation]:
    """Those that the first of the reads may rely on to stay in bounds."""
    ends = set(reads)
    earlier = takewhile(lambda op: op not in ends, block.ops)
    return [op for op in earlier if type(op) is cf.AssertOp]
