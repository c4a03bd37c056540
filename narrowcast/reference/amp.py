"""The `amp` dialect."""

from narrowcast.dialects import amp
from narrowcast.dialects.conversions import convert
from narrowcast.reference.interpreter import Interpreter, Values, dtype_in, meaning


@meaning(amp.CastOp, amp.MulticastOp)
def cast(interpreter: Interpreter, op: amp.CastOp | amp.MulticastOp, operands: Values) -> Values:
    return tuple(
        value if value.dtype == dtype else convert(value, dtype)
        for value, dtype in zip(operands, map(dtype_in, op.results))
    )
