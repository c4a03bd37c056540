"""What linalg's named ops compute for each element, where xDSL's body is wrong or lacks casts."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IntegerType
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Block, Region, SSAValue


def named_body(name: str, types: Sequence[Attribute], unsigned: bool = False) -> Region:
    """The body of a copy, a fill, a max pooling, a matmul or a convolution on these elements."""
    block = Block(arg_types=types)
    *inputs, total = block.args
    is_float = isinstance(total.type, AnyFloat)
    result = _converted(block, inputs[0], total.type, unsigned)
    if name == "linalg.pooling_nchw_max":  # The second operand only gives the window's size.
        block.add_op(result := (arith.MaximumfOp if is_float else arith.MaxSIOp)(total, result))
    elif len(inputs) == 2:
        multiply, add = (arith.MulfOp, arith.AddfOp) if is_float else (arith.MuliOp, arith.AddiOp)
        product = multiply(result, _converted(block, inputs[1], total.type, unsigned))
        block.add_ops([product, result := add(total, product)])
    block.add_op(YieldOp(result))
    return Region(block)


def _converted(block: Block, value: SSAValue, target: Attribute, unsigned: bool) -> Any:
    source = value.type
    if source == target:
        return value
    if not isinstance(source, AnyFloat | IntegerType) or not isinstance(
        target, AnyFloat | IntegerType
    ):
        raise ValueError(f"cannot convert {source} to {target}")
    widens = source.bitwidth < target.bitwidth
    kind: Any
    match isinstance(source, AnyFloat), isinstance(target, AnyFloat):
        case True, True:
            kind = arith.ExtFOp if widens else arith.TruncFOp
        case True, False:
            kind = arith.FPToUIOp if unsigned else arith.FPToSIOp
        case False, True:
            kind = arith.UIToFPOp if unsigned else arith.SIToFPOp
        case False, False:
            kind = (arith.ExtUIOp if unsigned else arith.ExtSIOp) if widens else arith.TruncIOp
    block.add_op(conversion := kind(value, target))
    return conversion.results[0]
