"""Size checks that the meanings share."""

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from narrowcast.errors import Error
from narrowcast.reference.interpreter import Values


def require_same_shapes(op: Operation, operands: Values) -> None:
    """The tensors of an elementwise op agree in shape, where NumPy would broadcast them."""
    shapes = [
        list(np.shape(value))
        for operand, value in zip(op.operands, operands)
        if isinstance(operand.type, TensorType)
    ]
    for shape in shapes:
        if shape != shapes[0]:
            raise Error(f"the operands differ in shape: {shapes[0]} and {shape}")
