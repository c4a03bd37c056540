"""The `expand-math` pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from narrowcast.lowering.builder import Builder, Expr
from narrowcast.lowering.nests import functions, replace
from narrowcast.lowering.simplify import remove_unused


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Spell out the functions that LLVM would compute one lane at a time.

    With `fma`, also fuse each product and sum that allow contraction. That is decided here and not
    in LLVM, so that every copy of a loop body rounds alike, and a result does not depend on which
    copy computed it.
    """

    name = "expand-math"
    fma: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for inner in list(function.walk()):
                if expand := _EXPANSIONS.get(type(inner)):
                    builder = Builder.before(inner)
                    builder.flags = arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])
                    if value := expand(inner, *map(builder.expr, inner.operands)):
                        replace(inner, [value])
            for inner in list(function.walk()) if self.fma else ():
                if isinstance(inner, arith.AddfOp | arith.SubfOp):
                    _contract(inner)
            remove_unused(function)


def _allows(op: Operation, flag: FastMathFlag) -> bool:
    flags = op.properties.get("fastmath")
    return isinstance(flags, arith.FastMathFlagsAttr) and flag in flags.data


def _contract(op: arith.AddfOp | arith.SubfOp) -> None:
    for side in (1, 0) if _allows(op, FastMathFlag.ALLOW_CONTRACT) else ():
        product = op.operands[side].owner
        if isinstance(product, arith.MulfOp) and _allows(product, FastMathFlag.ALLOW_CONTRACT):
            builder = Builder.before(op)
            factor, addend = builder.expr(product.lhs), builder.expr(op.operands[1 - side])
            if isinstance(op, arith.SubfOp):
                factor, addend = (-factor, addend) if side else (factor, -addend)
            replace(op, [factor.apply(math.FmaOp, product.rhs, addend)])
            return


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The constant term comes first."""
    *lower, second, leading = coefficients
    total = (x if leading == 1 else x * leading) + second
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total


def _clamp(x: Expr, limit: float) -> Expr:
    """Into [-limit, limit]; a NaN stays."""
    below = (x > limit).select(limit, x)
    return (below < -limit).select(-limit, below)


@dataclass(frozen=True)
class _OddRatio:
    """x P(x²) / Q(x²), fitted to tanh for the least relative error, up to where it reaches 1."""

    limit: float
    numerator: Sequence[float]
    denominator: Sequence[float]

    def __call__(self, x: Expr) -> Expr:
        x = _clamp(x, self.limit)
        square = x * x
        return x * _polynomial(square, self.numerator) / _polynomial(square, self.denominator)


# Within 1.5e-5, which is far below the rounding of an int8 layer. At its limit it is exactly 1,
# with or without fma, and its leading coefficient of 1 saves a product.
_QUICK_TANH = _OddRatio(
    5.9513, (689.2368, 78.47945, 1.0), (689.23682, 308.18454, 11.882466, 0.035994794)
)
# Within 2.4e-8 before rounding.
_TANH = _OddRatio(
    9.5,
    (
        1.0,
        0.1337750115132272,
        0.0034912921448083537,
        2.0534123304761574e-05,
        1.3242907919567065e-08,
    ),
    (1.0, 0.467108214222175, 0.02586092067478661, 0.00032784239121369974, 7.732482589178179e-07),
)


def _tanh(op: Operation, x: Expr) -> Expr | None:
    if x.element_type != f32:
        return None
    return _QUICK_TANH(x) if _allows(op, FastMathFlag.APPROX_FUNC) else _clamp(_TANH(x), 1.0)


def _rounded_quotient(a: Expr, b: Expr, *, up: bool) -> Expr:
    quotient, rest = a.apply(arith.DivSIOp, b), a.apply(arith.RemSIOp, b)
    was_rounded_wrongly = rest.compare("ne", 0) & ((rest ^ b) >= 0 if up else (rest ^ b) < 0)
    return was_rounded_wrongly.select(quotient + (1 if up else -1), quotient)


def _ceil_divide_unsigned(op: Operation, a: Expr, b: Expr) -> Expr:
    return (a % b).compare("ne", 0).select(a // b + 1, a // b)


_EXPANSIONS: dict[type[Operation], Callable[..., Expr | None]] = {
    math.TanhOp: _tanh,
    math.RsqrtOp: lambda op, x: 1.0 / x.apply(math.SqrtOp),
    arith.FloorDivSIOp: lambda op, a, b: _rounded_quotient(a, b, up=False),
    arith.CeilDivSIOp: lambda op, a, b: _rounded_quotient(a, b, up=True),
    arith.CeilDivUIOp: _ceil_divide_unsigned,
}
