"""The elementwise kinds and the conversions, on single numbers whose types still have a sign."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects import arith, math, scf
from xdsl.dialects.builtin import IntegerType, f32, i64
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from narrowcast.dialects.activations import Activation
from narrowcast.dialects.arrays import HALVES
from narrowcast.dialects.builder import Expr
from narrowcast.dialects.scalar.base import letter_of
from narrowcast.lowering.powers import signed_power, unsigned_power
from narrowcast.lowering.to_linalg.activations import activate
from narrowcast.lowering.to_linalg.amp import convert_float

Rule: TypeAlias = (
    Callable[[Expr], Expr]
    | Callable[[Expr, Expr], Expr]
    | Callable[[Expr, Expr, Expr], Expr]
    | Callable[[Expr, Expr, Expr, Expr], Expr]
)

_INFINITY = float("inf")


def width_of(number: Expr) -> int:
    return cast(IntegerType, number.type).bitwidth


def wide(element: Attribute) -> Attribute:
    """The type that arithmetic on an element type is done in."""
    return f32 if element in HALVES else element


def convert(x: Expr, to: Attribute) -> Expr:
    """An integer may come out with the right bits but another signedness."""
    if x.type == to:
        return x
    if letter_of(to) == "b":
        return x.compare("une" if x.is_float else "ne", 0)
    if x.is_float:
        return convert_float(x, to)
    is_signed = letter_of(x.type) == "i"
    if not isa(to, IntegerType):
        return x.convert(arith.SIToFPOp if is_signed else arith.UIToFPOp, to)
    if to.bitwidth > width_of(x):
        return x.convert(arith.ExtSIOp if is_signed else arith.ExtUIOp, to)
    return x.convert(arith.TruncIOp, to) if to.bitwidth < width_of(x) else x


def compute(kind: str, *operands: Expr) -> Expr:
    """One of `scalar.KINDS`, on operands of one type."""
    letter = letter_of(operands[-1].type)
    return next(rule for letters, rule in _RULES[kind].items() if letter in letters)(*operands)


def counted(count: Expr, to: Attribute) -> Expr:
    """An index as a float."""
    return count.convert(arith.IndexCastOp, i64).convert(arith.SIToFPOp, to)


def matches(x: Expr, extreme: Expr) -> Expr:
    """Whether `x` gave a maximum or a minimum, which is NaN if any of its terms is."""
    is_equal = compute("eq", x, extreme)
    return is_equal | compute("is_nan", x) if x.is_float else is_equal


def _op(kind: Callable[..., Operation]) -> Rule:
    def rule(x: Expr, *others: Expr) -> Expr:
        return x.apply(kind, *others)

    return rule


def _same(x: Expr) -> Expr:
    return x


def _rounding(kind: type[Operation]) -> dict[str, Rule]:
    return {"f": _op(kind), "iu": _same}


def _order(relation: str) -> dict[str, Rule]:
    def comparing(predicate: str) -> Rule:
        return lambda a, b: a.compare(predicate, b)

    prefixes = {"f": "o", "i": "s", "ub": "u"}
    return {letters: comparing(prefix + relation) for letters, prefix in prefixes.items()}


def _division(kind: type[Operation], is_remainder: bool = False) -> Callable[[Expr, Expr], Expr]:
    """`arith` leaves x / 0 and the least integer / -1 open. NumPy gives 0, and wraps around."""

    def divide(a: Expr, b: Expr) -> Expr:
        is_unsafe = is_zero = b.compare("eq", 0)
        if letter_of(b.type) == "i":
            is_unsafe = is_zero | b.compare("eq", -1)
        result = a.apply(kind, is_unsafe.select(1, b))
        return result if is_remainder else is_unsafe.select(a * b, result)

    return divide


_signed_quotient = _division(arith.DivSIOp)
_signed_remainder = _division(arith.RemSIOp, is_remainder=True)
_unsigned_quotient = _division(arith.DivUIOp)
_unsigned_remainder = _division(arith.RemUIOp, is_remainder=True)


def _opposes(remainder: Expr, divisor: Expr) -> Expr:
    """Whether truncating gave another quotient than rounding down would."""
    return (remainder < 0) & (divisor > 0) | (remainder > 0) & (divisor < 0)


def _floor_quotient(a: Expr, b: Expr) -> Expr:
    quotient = _signed_quotient(a, b)
    return _opposes(_signed_remainder(a, b), b).select(quotient - 1, quotient)


def _modulus(a: Expr, b: Expr) -> Expr:
    remainder = compute("fmod", a, b)
    result = _opposes(remainder, b).select(remainder + b, remainder)
    return result.apply(math.CopySignOp, b) if a.is_float else result


def repeat(
    condition: Callable[[Sequence[Expr]], Expr],
    step: Callable[[Sequence[Expr]], list[Expr]],
    *initial: Expr,
) -> list[Expr]:
    """An `scf.while` on a list of numbers."""
    builder, types = initial[0].builder, [x.type for x in initial]

    def before(*numbers: Expr) -> list[Expr]:
        return [condition(numbers), *numbers]

    def after(*numbers: Expr) -> list[Expr]:
        return step(numbers)

    regions = builder.region(types, before, scf.ConditionOp), builder.region(types, after)
    loop = builder.insert(scf.WhileOp(builder.values(initial), types, *regions))
    return [builder.expr(result) for result in loop.results]


def _float_remainder(a: Expr, b: Expr) -> Expr:
    """Long division, in which every step is exact."""
    whole, unit = a.apply(math.AbsFOp), b.apply(math.AbsFOp)
    is_defined = (whole < _INFINITY) & (unit > 0)

    def take_away(numbers: Sequence[Expr]) -> list[Expr]:
        rest, part = numbers
        return [(rest >= part).select(rest - part, rest), part * 0.5]

    (largest,) = repeat(lambda x: is_defined & (x[0] * 2 <= whole), lambda x: [x[0] * 2], unit)
    rest, _ = repeat(lambda x: is_defined & (x[0] >= unit), take_away, whole, largest)
    return is_defined.select(rest.apply(math.CopySignOp, a), float("nan"))


def _shift(kind: type[Operation]) -> Rule:
    """`arith` leaves a shift by the width or more open."""
    return lambda x, by: by.compare("ult", width_of(x)).select(x.apply(kind, by), 0)


def _activation(name: str) -> Rule:
    return lambda x: activate(Activation(name), x)


def _sign(x: Expr) -> Expr:
    return (x > 0).select(x.like(1), (x < 0).select(-1, x + 0))  # The sum turns -0 into 0.


_FLOAT_FUNCTIONS: dict[str, Any] = {
    **{"sqrt": math.SqrtOp, "exp": math.ExpOp, "expm1": math.ExpM1Op, "erf": math.ErfOp},
    **{"log": math.LogOp, "log1p": math.Log1pOp, "atan2": math.Atan2Op, "div": arith.DivfOp},
    **{"sin": math.SinOp, "cos": math.CosOp, "tan": math.TanOp},
    **{"asin": math.AsinOp, "acos": math.AcosOp, "atan": math.AtanOp},
    **{"sinh": math.SinhOp, "cosh": math.CoshOp, "tanh": math.TanhOp},
    **{"asinh": math.AsinhOp, "acosh": math.AcoshOp, "atanh": math.AtanhOp},
}

# For each kind, a rule by the letters of the dtypes that it serves.
_RULES: dict[str, dict[str, Rule]] = {
    **{name: {"f": _op(kind)} for name, kind in _FLOAT_FUNCTIONS.items()},
    **{relation: _order(relation) for relation in ("lt", "le", "gt", "ge")},
    "neg": {"fiu": Expr.__neg__},
    "abs": {"f": _op(math.AbsFOp), "i": _op(math.AbsIOp), "ub": _same},
    "sign": {"fi": _sign, "u": lambda x: x.apply(arith.MinUIOp, 1)},
    "relu": {"fi": _activation("relu"), "u": _same},
    "floor": _rounding(math.FloorOp),
    "ceil": _rounding(math.CeilOp),
    "trunc": _rounding(math.TruncOp),
    "round": _rounding(math.RoundEvenOp),
    "not": {"iub": lambda x: x ^ -1},
    "reciprocal": {"f": lambda x: 1 / x},
    "sigmoid": {"f": lambda x: 1 / ((-x).apply(math.ExpOp) + 1)},
    "softplus": {"f": _activation("softplus")},
    "is_nan": {"f": lambda x: x.compare("uno", x)},
    "is_inf": {"f": lambda x: x.apply(math.AbsFOp).compare("oeq", _INFINITY)},
    "is_finite": {"f": lambda x: x.apply(math.AbsFOp) < _INFINITY},
    "add": {"fiu": Expr.__add__, "b": Expr.__or__},
    "sub": {"fiu": Expr.__sub__},
    "mul": {"fiu": Expr.__mul__, "b": Expr.__and__},
    "floor_div": {"i": _floor_quotient, "u": _unsigned_quotient},
    "trunc_div": {"i": _signed_quotient, "u": _unsigned_quotient},
    "mod": {"fi": _modulus, "u": _unsigned_remainder},
    "fmod": {"f": _float_remainder, "i": _signed_remainder, "u": _unsigned_remainder},
    "pow": {"f": _op(math.PowFOp), "i": signed_power, "u": unsigned_power},
    "max": {"f": _op(arith.MaximumfOp), "i": Expr.max, "u": _op(arith.MaxUIOp), "b": Expr.__or__},
    "min": {"f": _op(arith.MinimumfOp), "i": Expr.min, "u": _op(arith.MinUIOp), "b": Expr.__and__},
    "and": {"iub": Expr.__and__},
    "or": {"iub": Expr.__or__},
    "xor": {"iub": Expr.__xor__},
    "shift_left": {"iu": _shift(arith.ShLIOp)},
    "shift_right": {
        "i": lambda x, by: x >> by.apply(arith.MinUIOp, width_of(x) - 1),
        "u": _shift(arith.ShRUIOp),
    },
    "eq": {"fiub": lambda a, b: a.compare("oeq" if a.is_float else "eq", b)},
    "ne": {"fiub": lambda a, b: a.compare("une" if a.is_float else "ne", b)},
    "select": {"fiub": Expr.select},
    "clip": {"fiu": lambda x, low, high: compute("min", compute("max", x, low), high)},
    "mul_add": {"fiu": lambda a, b, c: a * b + c},
    "scaled_add": {"fiu": lambda x, y, alpha, beta: alpha * x + beta * y},
}
