"""Lowers the `scalar` dialect to generics, slices and reshapes."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from narrowcast.dialects import scalar
from narrowcast.dialects.shapes import shape_of
from narrowcast.lowering.to_linalg.scalar import elementwise, layout, reductions, subtensor
from narrowcast.lowering.to_linalg.scalar.builder import ScalarBuilder
from narrowcast.lowering.to_linalg.scalar.extents import equal
from narrowcast.lowering.to_linalg.scalar.world import lower_world_op
from narrowcast.lowering.to_linalg.tensors import Tensor

_LOWERINGS: dict[type[Operation], Callable[[ScalarBuilder, Any], Sequence[Tensor]]] = {
    scalar.AddAxisOp: layout.lower_add_axis,
    scalar.BroadcastOp: layout.lower_broadcast,
    scalar.CheckNonFiniteOp: elementwise.lower_check_non_finite,
    scalar.ConvertOp: elementwise.lower_convert,
    scalar.CopyOp: layout.lower_copy,
    scalar.DotOp: reductions.lower_dot,
    scalar.ElementwiseOp: elementwise.lower_elementwise,
    scalar.IsScalarOp: layout.lower_is_scalar,
    scalar.ReduceOp: reductions.lower_reduce,
    scalar.ReduceToOp: reductions.lower_reduce_to,
    scalar.RemoveAxisOp: layout.lower_remove_axis,
    scalar.ReshapeOp: layout.lower_reshape,
    scalar.ShapeOfOp: layout.lower_shape_of,
    scalar.SubtensorOp: subtensor.lower_subtensor,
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
        for result, new in zip(op.results, _LOWERINGS[type(op)](b, op), strict=True):
            new = b.lowered[result] = _as_stated(b, new, result)
            new.value.name_hint = new.value.name_hint or result.name_hint
            if any(type(use.operation) not in _LOWERINGS for use in result.uses):
                stand_ins[result] = b.cast(new.value, result.type)
    for result, stand_in in stand_ins.items():
        result.replace_all_uses_with(stand_in)
    for op in reversed(ops):
        Rewriter.erase_op(op)


def _as_stated(b: ScalarBuilder, new: Tensor, result: SSAValue) -> Tensor:
    """A result's type may state sizes that the operands leave open."""
    shape = [size if n == DYNAMIC_INDEX else n for size, n in zip(new.shape, shape_of(result))]
    for found, size in zip(new.shape, shape):
        b.check(equal(found, size), f"the result does not fit the type {result.type}")
    return b.shaped(new.value, shape)
