"""The `convert-to-nests` pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

from xdsl.context import Context
from xdsl.dialects import affine, arith, cf, func, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, StringAttr, f64, i64
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, Expr, Operand, with_lanes
from narrowcast.dialects.owners import ancestors
from narrowcast.dialects.shapes import shape_of
from narrowcast.dialects.upstream import LoopNestOp, axis_groups, merge
from narrowcast.errors import OperationError, place_of
from narrowcast.lowering.indices import Index, constant_of, emit_all, indices_of, volume
from narrowcast.lowering.linalg_to_nests import affine_index, convert_loop_nest
from narrowcast.lowering.nests import functions, inline, nest, read, replace
from narrowcast.lowering.shapes import (
    Checks,
    Shapes,
    Sizes,
    Window,
    are_in_order,
    collapse,
    is_tensor,
    mark_resized,
)
from narrowcast.lowering.support import require_supported
from narrowcast.lowering.tensors import cast, empty, insert, reshape
from narrowcast.transforms.wide_ops import ParkedOperands

_Converter = Callable[[Any, Shapes, Checks], Sequence[Operand] | None]
"""Gives the replacements of an op's results, or None if the op stays."""


@dataclass(frozen=True)
class ConvertToNestsPass(ModulePass):
    """Turn all that computes elements into `machine.nest`, and check sizes and positions.

    What remains of the `tensor` dialect is slices, reshapes and updates. Dynamic sizes become
    arithmetic on those of the arguments. An op that the back end cannot compile is refused.
    """

    name = "convert-to-nests"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _lift_tables(function)
            require_supported(function)
            for inner in list(function.walk(region_first=True)):
                if isinstance(inner, scf.ExecuteRegionOp | scf.IndexSwitchOp):
                    replace(inner, _as_branches(inner))
                elif isinstance(inner, scf.ForOp):
                    mark_resized(inner)
                elif isinstance(inner, cf.AssertOp):
                    inner.msg = StringAttr(f"{place_of(inner)}: {inner.msg.data}")
            _convert_inside(function, Shapes())


def _lift_tables(function: func.FuncOp) -> None:
    """Move constant tensors out of the bodies of linalg ops, where only scalars are made."""
    for op in list(function.walk()):
        if isinstance(op, arith.ConstantOp) and is_tensor(op.result):
            around = [x for x in ancestors(op) if isinstance(x, LoopNestOp | tensor.PadOp)]
            if around:
                op.detach()
                Rewriter.insert_op(op, InsertPoint.before(around[-1]))


def _as_branches(op: scf.ExecuteRegionOp | scf.IndexSwitchOp) -> Sequence[Operand]:
    builder = Builder.before(op)

    def choose(cases: Sequence[tuple[int, Region]]) -> Sequence[Operand]:
        """By halves, so that many cases do not nest deeply."""
        half, number = len(cases) // 2, builder.expr(op.operands[0]) if cases else None
        if number is None:
            return inline(builder, op.regions[0].block, ())
        if half:
            lower = number < cases[half][0]
            return builder.branch(lower, lambda: choose(cases[:half]), lambda: choose(cases[half:]))
        matches, block = number.compare("eq", cases[0][0]), cases[0][1].block
        return builder.branch(matches, lambda: inline(builder, block, ()), lambda: choose(()))

    numbers = op.cases.get_values() if isinstance(op, scf.IndexSwitchOp) else ()
    return choose(sorted(zip(numbers, op.regions[1:]), key=lambda case: case[0]))


def _converter_for(op: Operation) -> _Converter | None:
    if isinstance(op, LoopNestOp):
        return convert_loop_nest
    if op.dialect_name() in ("arith", "math") and any(map(is_tensor, op.operands)):
        return _elementwise
    return _CONVERTERS.get(type(op))


def _convert_inside(parent: Operation, shapes: Shapes) -> None:
    ops = [op for region in parent.regions for block in region.blocks for op in block.ops]
    parked = ParkedOperands(ops)
    for op in ops:
        parked.restore(op)
        _convert_inside(op, shapes)
        if (convert := _converter_for(op)) is None:
            continue
        checks = Checks(Builder.before(op), op)
        values = convert(op, shapes, checks)
        if values is not None:
            replace(op, [_as_stated(r, v, shapes, checks) for r, v in zip(op.results, values)])


def _as_stated(result: SSAValue, operand: Operand, shapes: Shapes, checks: Checks) -> SSAValue:
    """A result's replacement, with the result's very type."""
    value = checks.builder.value(operand)
    if value.type == result.type:
        return value
    _check_stated(result, shapes.of(value), checks)
    return cast(checks.builder, value, result.type)


def _check_stated(result: SSAValue, sizes: Sizes, checks: Checks) -> None:
    stated = shape_of(result)
    if len(stated) != len(sizes):
        raise OperationError(checks.op, f"the result has rank {len(sizes)}, unlike {result.type}")
    claimed = [size if n == DYNAMIC_INDEX else Index.of(n) for n, size in zip(stated, sizes)]
    checks.same(sizes, claimed, f"the sizes do not fit the type {result.type}")


def _element_type(op: Operation) -> Attribute:
    return get_element_type_or_self(op.results[0].type)


def _elementwise(op: Operation, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    builder = checks.builder
    first, *others = [shapes.of(operand) for operand in op.operands if is_tensor(operand)]
    for sizes in others:
        checks.same(first, sizes, "the operands differ in shape")

    def body(*point: Expr) -> Sequence[Operand]:
        elements = [read(builder, x, point).value if is_tensor(x) else x for x in op.operands]
        types = [with_lanes(type, None) for type in op.result_types]
        scalar = op.create(operands=elements, result_types=types, properties=op.properties)
        return builder.insert(scalar).results

    return nest(builder, first, body)


def _check_view(op: Operation, shapes: Shapes, checks: Checks) -> None:
    source, sizes = shapes.of(op.operands[0]), shapes.derive(op.results[0])
    if isinstance(op, tensor.ExtractSliceOp):
        checks.window(Window.of(op), source)
    if isinstance(op, tensor.ExpandShapeOp):
        _check_new_shape(sizes, checks)
        checks.same(source, collapse(sizes, axis_groups(op)), "the sizes do not multiply up")
    _check_stated(op.results[0], sizes, checks)


def _check_new_shape(sizes: Sequence[Index], checks: Checks) -> None:
    """No product of the sizes wraps around, which could make a wrong shape look right."""
    checks.not_negative(sizes)
    if all(are_in_order(1, size) for size in sizes) and are_in_order(volume(sizes), 2**61):
        return
    whole = [size.emit(checks.builder).max(1).convert(arith.IndexCastOp, i64) for size in sizes]
    factors = [size.convert(arith.SIToFPOp, f64) for size in whole]
    if len(factors) > 1:
        checks.require(reduce(Expr.__mul__, factors) < 2.0**62, "the shape is too large")


def _dim(op: tensor.DimOp, shapes: Shapes, checks: Checks) -> Sequence[Operand] | None:
    builder, sizes = checks.builder, shapes.of(op.source)
    if (axis := constant_of(op.index)) is not None and 0 <= axis < len(sizes):
        return None if sizes[axis] == Index.of(op.result) else [sizes[axis].emit(builder)]
    checks.require(checks.within(Index.of(op.index), Index.of(len(sizes))), "no such axis")
    chosen = builder.constant(0)
    for axis, size in enumerate(sizes):
        chosen = builder.expr(op.index).compare("eq", axis).select(size.emit(builder), chosen)
    return [chosen]


def _check_element(source: SSAValue, op: Any, shapes: Shapes, checks: Checks) -> None:
    for axis, (index, size) in enumerate(zip(op.indices, shapes.of(source), strict=True)):
        if not are_in_order(0, index, size - 1):
            checks.require(checks.within(Index.of(index), size), f"index {axis} is out of bounds")


def _extract(op: tensor.ExtractOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    _check_element(op.tensor, op, shapes, checks)
    return [read(checks.builder, op.tensor, op.indices)]


def _insert(op: tensor.InsertOp, shapes: Shapes, checks: Checks) -> None:
    _check_element(op.dest, op, shapes, checks)


def _empty(op: tensor.EmptyOp, shapes: Shapes, checks: Checks) -> None:
    checks.not_negative(shapes.of(op.tensor))


def _splat(op: tensor.SplatOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    sizes = indices_of(merge(shape_of(op.result), op.dynamicSizes))
    checks.not_negative(sizes)
    return nest(checks.builder, sizes, lambda *_: [op.input])


def _from_elements(op: tensor.FromElementsOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    builder, shape = checks.builder, shape_of(op.result)
    whole = empty(builder, _element_type(op), shape)
    for element, point in zip(op.elements, product(*map(range, shape))):
        whole = builder.emit(tensor.InsertOp(element, whole, builder.values(point))).value
    return [whole]


def _concat(op: tensor.ConcatOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    axis, parts = op.dim.value.data, [shapes.of(part) for part in op.inputs]
    before, after = parts[0][:axis], parts[0][axis + 1 :]
    length = reduce(Index.__add__, (sizes[axis] for sizes in parts))
    whole = empty(checks.builder, _element_type(op), [*before, length, *after])
    offsets = [Index.of(0)] * len(parts[0])
    for part, sizes in zip(op.inputs, parts):
        checks.same(before + after, sizes[:axis] + sizes[axis + 1 :], "the parts differ in shape")
        whole = insert(checks.builder, part, whole, offsets, sizes)
        offsets[axis] += sizes[axis]
    return [whole]


def _pad(op: tensor.PadOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    builder = checks.builder
    low = indices_of(merge(op.static_low.get_values(), op.low))
    high = indices_of(merge(op.static_high.get_values(), op.high))
    checks.not_negative(low + high)
    inner = shapes.of(op.source)
    outer = [a + size + b for a, size, b in zip(low, inner, high)]

    def border(whole: SSAValue, axis: int, start: Index, width: Index) -> SSAValue:
        corner = [*low[:axis], start, *[Index.of(0)] * (len(low) - axis - 1)]
        sizes = [*inner[:axis], width, *outer[axis + 1 :]]

        def element(*point: Expr) -> Sequence[Operand]:
            at = emit_all(builder, map(Index.__add__, corner, point))
            return inline(builder, op.region.block, at)

        return insert(builder, nest(builder, sizes, element)[0], whole, corner, sizes)

    # The source goes in first, so that it can be computed right there.
    whole = insert(builder, op.source, empty(builder, _element_type(op), outer), low, inner)
    for axis in range(len(inner)):
        for start, width in (Index.of(0), low[axis]), (low[axis] + inner[axis], high[axis]):
            if width != 0:
                whole = border(whole, axis, start, width)
    return [whole]


def _reshape(op: tensor.ReshapeOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    builder, old = checks.builder, shapes.of(op.source)
    rank = len(shape_of(op.result))
    checks.same(shapes.of(op.shape), [Index.of(rank)], "the shape has the wrong length")
    entries = [read(builder, op.shape, [axis]) for axis in range(rank)]
    new = indices_of(x if x.type == INDEX else x.convert(arith.IndexCastOp, INDEX) for x in entries)
    _check_new_shape(new, checks)
    checks.same([volume(old)], [volume(new)], "the number of elements changes")
    flat = reshape(builder, op.source, [volume(old)], [range(len(old))] if old else [])
    return [reshape(builder, flat, new, [range(rank)] if rank else [])]


def _affine(op: affine.ApplyOp | affine.MinOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    builder, map = checks.builder, op.map.data
    dims, symbols = op.operands[: map.num_dims], op.operands[map.num_dims :]
    values = [affine_index(builder, expr, dims, symbols).emit(builder) for expr in map.results]
    return [reduce(Expr.min, values)]


def _service(op: func.CallOp, shapes: Shapes, checks: Checks) -> Sequence[Operand]:
    inputs = list(filter(is_tensor, op.operands))
    shape = [size for result in op.results for size in shape_of(result)]
    sizes = indices_of(merge(shape, op.operands[len(inputs) :]))
    checks.not_negative(sizes)
    callee, builder = op.callee.string_value(), checks.builder
    host = machine.HostOp(callee, inputs, emit_all(builder, sizes), op.result_types)
    return builder.insert(host).results


_CONVERTERS: dict[type[Operation], _Converter] = {
    affine.ApplyOp: _affine,
    affine.MinOp: _affine,
    func.CallOp: _service,
    tensor.CastOp: _check_view,
    tensor.CollapseShapeOp: _check_view,
    tensor.ConcatOp: _concat,
    tensor.DimOp: _dim,
    tensor.EmptyOp: _empty,
    tensor.ExpandShapeOp: _check_view,
    tensor.ExtractOp: _extract,
    tensor.ExtractSliceOp: _check_view,
    tensor.FromElementsOp: _from_elements,
    tensor.InsertOp: _insert,
    tensor.PadOp: _pad,
    tensor.ReshapeOp: _reshape,
    tensor.SplatOp: _splat,
}
