"""The `scalar` dialect. Its ops hold their own NumPy meaning, because folding needs it too."""

import numpy as np
from xdsl.utils.exceptions import VerifyException

from narrowcast.dialects import scalar
from narrowcast.errors import Error
from narrowcast.reference import world as world  # It registers the meanings of the effects.
from narrowcast.reference.interpreter import Interpreter, Values, meaning


@meaning(*(kind for kind in scalar.Scalar.operations if issubclass(kind, scalar.PureOp)))
def pure(interpreter: Interpreter, op: scalar.PureOp, operands: Values) -> Values:
    try:
        return tuple(op.evaluate([np.asarray(operand) for operand in operands]))
    except VerifyException as error:
        raise Error(str(error)) from None
