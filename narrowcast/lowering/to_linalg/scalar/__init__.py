"""Lowers the `scalar` dialect to generics, slices and reshapes."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from narrowcast.dialects import quant, scalar
from narrowcast.dialects.shapes import shape_of
from narrowcast.lowering.to_linalg.scalar import (
    contractions,
    elementwise,
    int8,
    layout,
    padding,
    ranking,
    rearranging,
    reductions,
    subtensor,
    windows,
)
from narrowcast.lowering.to_linalg.scalar.builder import ScalarBuilder
from narrowcast.lowering.to_linalg.scalar.extents import equal, settled
from narrowcast.lowering.to_linalg.scalar.facts import is_index_arithmetic
from narrowcast.lowering.to_linalg.scalar.sizes import followed
from narrowcast.lowering.to_linalg.scalar.world import lower_world_op
from narrowcast.lowering.to_linalg.tensors import Tensor
from narrowcast.transforms.wide_ops import ParkedOperands

_SIZE_OPS = (arith.ConstantOp, tensor.DimOp, tensor.EmptyOp, tensor.FromElementsOp)

_LOWERINGS: dict[type[Operation], Callable[[ScalarBuilder, Any], Sequence[Tensor]]] = {
    quant.ConvOp: int8.lower_conv,
    quant.MatmulOp: int8.lower_matmul,
    scalar.AddAxisOp: layout.lower_add_axis,
    scalar.ArgReduceOp: ranking.lower_arg_reduce,
    scalar.BroadcastOp: layout.lower_broadcast,
    scalar.CheckNonFiniteOp: elementwise.lower_check_non_finite,
    scalar.ConcatOp: rearranging.lower_concat,
    scalar.ConvOp: contractions.lower_conv,
    scalar.ConvertOp: elementwise.lower_convert,
    scalar.CopyOp: layout.lower_copy,
    scalar.DotOp: contractions.lower_dot,
    scalar.ElementwiseOp: elementwise.lower_elementwise,
    scalar.IsScalarOp: layout.lower_is_scalar,
    scalar.MatmulOp: contractions.lower_matmul,
    scalar.PadOp: padding.lower_pad,
    scalar.PoolOp: windows.lower_pool,
    scalar.RangeOp: rearranging.lower_range,
    scalar.ReduceOp: reductions.lower_reduce,
    scalar.ReduceToOp: reductions.lower_reduce_to,
    scalar.RemoveAxisOp: layout.lower_remove_axis,
    scalar.ReshapeOp: layout.lower_reshape,
    scalar.ShapeOfOp: layout.lower_shape_of,
    scalar.SubtensorOp: subtensor.lower_subtensor,
    scalar.TakeOp: rearranging.lower_take,
    scalar.TopKOp: ranking.lower_top_k,
    scalar.TransposeOp: rearranging.lower_transpose,
    scalar.UnpackOp: layout.lower_unpack,
    **dict.fromkeys(scalar.world.OPS, lower_world_op),
}


def lower_scalar_ops(module: ModuleOp) -> None:
    """Call this while integers still have their signedness, and make them signless afterwards."""
    ops = [op for op in module.walk() if type(op) in _LOWERINGS]
    if not ops:
        return
    b = ScalarBuilder(ops[0])
    stand_ins: dict[SSAValue, SSAValue] = {}
    for op in ops:
        b.move_to(op)
        tensors = followed(b, op) or _LOWERINGS[type(op)](b, op)
        for result, new in zip(op.results, tensors, strict=True):
            new = b.lowered[result] = _as_stated(b, new, result)
            new.value.name_hint = new.value.name_hint or result.name_hint
            if any(type(use.operation) not in _LOWERINGS for use in result.uses):
                stand_ins[result] = b.cast(new.value, result.type)
    with ParkedOperands.among_users(stand_ins):
        for result, stand_in in stand_ins.items():
            result.replace_all_uses_with(stand_in)
    read = [x for op in ops for x in op.operands]
    for op in reversed(ops):
        Rewriter.erase_op(op)
    sizes = [b.lowered[value].value for value in b.contents]
    _drop_unused([*read, *sizes, *(op.results[0] for op in b.arithmetic)])


def _drop_unused(values: list[SSAValue]) -> None:
    """Drop what there is among these of constants and sizes, and what only that needed."""
    while values:
        if not isinstance(op := values.pop().owner, Operation) or op.parent is None:
            continue
        if (isinstance(op, _SIZE_OPS) or is_index_arithmetic(op)) and not op.results[0].uses:
            values += op.operands
            Rewriter.erase_op(op)


def _as_stated(b: ScalarBuilder, new: Tensor, result: SSAValue) -> Tensor:
    """A result's type may state sizes that the operands leave open."""
    pairs = zip(new.shape, shape_of(result))
    shape = [settled(size) if n == DYNAMIC_INDEX else n for size, n in pairs]
    for found, size in zip(new.shape, shape):
        b.check(equal(found, size), f"the result does not fit the type {result.type}")
        b.know_size(size)
    return b.shaped(new.value, shape)
