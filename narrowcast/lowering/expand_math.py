"""The `expand-math` pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isnan

from xdsl.context import Context
from xdsl.dialects import arith, math, vector
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, f32
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.hints import isa

from narrowcast.dialects.builder import Builder, Expr, kind_of
from narrowcast.lowering import approximations
from narrowcast.lowering.f64_functions import FUNCTIONS, SHORT_FUNCTIONS, through_f64
from narrowcast.lowering.nests import functions, replace
from narrowcast.lowering.powers import signed_power
from narrowcast.lowering.simplify import remove_unused


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Spell out the functions that LLVM would compute one lane at a time.

    With `fma`, also fuse each product and sum that allow contraction. That is decided here and not
    in LLVM, so that every copy of a loop body rounds alike, and a result does not depend on which
    copy computed it. With `min-max`, a choice between a number and its limit becomes a minimum or
    a maximum.
    """

    name = "expand-math"
    fma: bool = True
    min_max: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for inner in list(function.walk()):
                if expand := _EXPANSIONS.get(inner.name):
                    builder = Builder.before(inner)
                    builder.flags = arith.FastMathFlagsAttr([FastMathFlag.ALLOW_CONTRACT])
                    if value := expand(inner, *map(builder.expr, inner.operands)):
                        replace(inner, [value])
            for inner in list(function.walk()) if self.fma else ():
                if isinstance(inner, arith.AddfOp | arith.SubfOp):
                    _contract(inner)
            for inner in list(function.walk()) if self.min_max else ():
                if kind_of(inner) == "arith.select":
                    _limit(inner)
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


def _limit(select: Operation) -> None:
    condition, bound, x = select.operands
    test, limit = condition.owner, _number(bound)
    # A minimum tells 0 from -0, and a comparison does not.
    if not limit or isnan(limit) or not isinstance(test, Operation):
        return
    predicate = (test.properties | test.attributes).get("predicate")
    if kind_of(test) != "arith.cmpf" or not isa(predicate, IntegerAttr):
        return
    kinds = {"ogt": arith.MinimumfOp, "olt": arith.MaximumfOp}
    kind = kinds.get(arith.CMPF_COMPARISON_OPERATIONS[predicate.value.data])
    if kind and test.operands[0] is x and _number(test.operands[1]) == limit:
        replace(select, [Builder.before(select).expr(x).apply(kind, bound)])


def _number(value: SSAValue) -> float | None:
    """A float constant, or the one that is in all lanes."""
    if isinstance(value.owner, vector.BroadcastOp):
        return _number(value.owner.source)
    number = value.owner.value if isinstance(value.owner, arith.ConstantOp) else None
    return number.value.data if isinstance(number, FloatAttr) else None


def _on_f32(function: Callable[..., Expr]) -> Callable[..., Expr | None]:
    def expand(op: Operation, *operands: Expr) -> Expr | None:
        return function(*operands) if operands[0].element_type == f32 else None

    return expand


def _tanh(op: Operation, x: Expr) -> Expr | None:
    quick = _allows(op, FastMathFlag.APPROX_FUNC)
    return _on_f32(approximations.quick_tanh if quick else approximations.tanh)(op, x)


def _extreme(op: Operation, a: Expr, b: Expr) -> Expr:
    """Against a constant this is one instruction. LLVM's own may call the C library."""
    is_better = a > b if isinstance(op, arith.MaxnumfOp) else a < b
    return (is_better | b.compare("uno", b)).select(a, b)


def _integer_power(op: Operation, base: Expr, exponent: Expr) -> Expr:
    return signed_power(base, exponent)


def _reciprocal_root(op: Operation, x: Expr) -> Expr:
    return 1.0 / x.apply(math.SqrtOp)


def _rounded_quotient(op: Operation, a: Expr, b: Expr) -> Expr:
    up = isinstance(op, arith.CeilDivSIOp)
    quotient, rest = a.apply(arith.DivSIOp, b), a.apply(arith.RemSIOp, b)
    was_rounded_wrongly = rest.compare("ne", 0) & ((rest ^ b) >= 0 if up else (rest ^ b) < 0)
    return was_rounded_wrongly.select(quotient + (1 if up else -1), quotient)


def _ceil_divide_unsigned(op: Operation, a: Expr, b: Expr) -> Expr:
    return (a % b).compare("ne", 0).select(a // b + 1, a // b)


_EXPANSIONS: dict[str, Callable[..., Expr | None]] = {
    **{name: _on_f32(partial(through_f64, f)) for name, f in (FUNCTIONS | SHORT_FUNCTIONS).items()},
    arith.MaxnumfOp.name: _extreme,
    arith.MinnumfOp.name: _extreme,
    math.TanhOp.name: _tanh,
    math.ErfOp.name: _on_f32(approximations.erf),
    math.ExpOp.name: _on_f32(approximations.exp),
    math.LogOp.name: _on_f32(approximations.log),
    math.ExpM1Op.name: _on_f32(approximations.expm1),
    math.Log1pOp.name: _on_f32(approximations.log1p),
    math.IPowIOp.name: _integer_power,
    math.RsqrtOp.name: _reciprocal_root,
    arith.FloorDivSIOp.name: _rounded_quotient,
    arith.CeilDivSIOp.name: _rounded_quotient,
    arith.CeilDivUIOp.name: _ceil_divide_unsigned,
}
