"""The `scalar.world` ops."""

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX

from narrowcast.dialects.scalar import world
from narrowcast.dialects.shapes import shape_of
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, meaning
from narrowcast.services import require_fit
from narrowcast.signature import Parameter
from narrowcast.world import join


@meaning(*world.OPS)
def effect(interpreter: Interpreter, op: world.WorldOp, operands: Values) -> Values:
    arrays = join().serve(op.service, [np.asarray(each) for each in (*operands, *op.roots)])
    if isinstance(op, world.NumberOp):
        return (arrays[0].reshape(shape_of(op.result)),)
    for array, result in zip(arrays, op.results):
        shape = tuple(None if size == DYNAMIC_INDEX else size for size in shape_of(result))
        require_fit(array, Parameter("result", dtype_in(result), shape))
    return tuple(arrays)
