"""An op's operands, with the sizes that its verifier could not see checked at run time."""

from collections.abc import Mapping
from dataclasses import replace

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue

from narrowcast.dialects.builder import Expr
from narrowcast.dialects.shapes import Axis, Expected, ShapedOp, Size, shape_of, solve
from narrowcast.errors import OperationError
from narrowcast.lowering.to_linalg.tensors import Tensor, TensorBuilder


def checked_operands(
    b: TensorBuilder, op: ShapedOp, substitutes: Mapping[str, SSAValue | None] | None = None
) -> dict[str, Tensor]:
    """The operands that are present, by name, with types as static as any of the op's allow.

    `substitutes` gives another value of the same shape to take for an operand, or None to skip it.
    """
    stated = op.expected_operands()
    operands = [
        replace(each, value=value)
        for each in stated
        if (value := (substitutes or {}).get(each.name, each.value)) is not None
    ]
    everything = [*stated, *operands, *op.expected_results()]
    static, conflicts = solve((each, shape_of(each.value)) for each in everything)
    if conflicts:
        raise OperationError(op, f"{op.name}: {conflicts[0]}")
    # A size that no type gives is that of the first operand to have it.
    dynamic: dict[str, tuple[Expr, str]] = {}

    def checked_size(operand: Expected, position: int, axis: Axis, known: int) -> int | Expr:
        if shape_of(operand.value)[position] != DYNAMIC_INDEX:
            return known
        found = b.dim(operand.value, position)
        place = f"{op.name}: axis {position} of {operand.name}"
        if known != DYNAMIC_INDEX or not isinstance(axis, Size):
            b.require(found.compare("eq", known), f"{place} must be {known}")
            return known
        size, source = dynamic.setdefault(axis.name, (found, operand.name))
        if size is not found:
            b.require(found.compare("eq", size), f"{place} must equal the {axis} of {source}")
        return size

    def checked(operand: Expected) -> Tensor:
        axes = enumerate(zip(operand.axes, operand.shape(static)))
        shape = [checked_size(operand, position, axis, known) for position, (axis, known) in axes]
        return b.shaped(operand.value, shape)

    return {operand.name: checked(operand) for operand in operands}
