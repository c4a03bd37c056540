"""The pass that perturbs named values, to show how much the results depend on them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, TensorType, f64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from narrowcast.dialects.arrays import dtype_of
from narrowcast.dialects.inference import Known, is_settled
from narrowcast.dialects.owners import block_of, definer
from narrowcast.dialects.value_names import written_name
from narrowcast.errors import Error, OperationError
from narrowcast.remarks import remark
from narrowcast.transforms.introduce_jitter_keys import Keys
from narrowcast.transforms.introduce_jitter_noise import (
    ROUNDOFF,
    Emitter,
    map_elements,
    perturb,
    perturb_tensor,
)
from narrowcast.transforms.names import Names, split_patterns, without_names
from narrowcast.transforms.wide_ops import ParkedOperands

_FLOATS = {str(dtype): dtype for dtype in ROUNDOFF}
_SEEDS = range(-(2**63), 2**63)


@dataclass(frozen=True)
class IntroduceJitterPass(ModulePass):
    """Perturb the float values called `names`, for all their uses.

    Commas separate the names. With `amount`, add that constant; it excludes the other options.
    Without it, add a random error of the size of one rounding to `dtype`: f16, which is the
    default, bf16, f32 or f64. That follows from `seed`, any i64 and 0 by default, and public
    functions keep their signatures. Or else `seed-argument` names a new last argument, an i64,
    that gives the seed.
    """

    name = "introduce-jitter"

    names: str | tuple[str | int, ...] = ()
    amount: float | int | str | None = None
    """xdsl-opt reads 1e-5 as a string."""
    dtype: str | None = None
    seed: int | None = None
    seed_argument: str | None = None

    def __post_init__(self) -> None:
        for cause in self._faults():
            raise Error(f"{self.name}: {cause}")

    def _faults(self) -> Iterator[str]:
        if self.amount is not None:
            try:
                if not math.isfinite(float(str(self.amount))):  # As text, `true` is no number.
                    yield f"amount must be finite, not {self.amount}"
            except ValueError:
                yield f"amount must be a number, not {self.amount!r}"
            if (self.dtype, self.seed, self.seed_argument) != (None, None, None):
                yield "amount adds a constant; dtype, seed and seed-argument are for random errors"
        if self.dtype not in (None, *_FLOATS):
            yield f"dtype must be one of {', '.join(_FLOATS)}, not {self.dtype!r}"
        if self.seed is not None and (type(self.seed) is not int or self.seed not in _SEEDS):
            yield f"seed must be an integer that fits i64, not {self.seed!r}"
        if self.seed_argument is not None:
            if type(self.seed_argument) is not str or not self.seed_argument:
                yield f"seed-argument must be a name, such as seed, not {self.seed_argument!r}"
            if self.seed is not None:
                yield "give seed or seed-argument, not both"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        values = self._select(op)
        if self.amount is not None:
            _add_constant(values, float(self.amount))
        else:
            keys = Keys(op, values, self.seed_argument or self.seed or 0)
            _add_random(values, keys, _FLOATS[self.dtype or "f16"])

    def _select(self, module: ModuleOp) -> list[SSAValue]:
        """Each value once, in the module's order. A glob passes over what is not a float."""
        names, chosen = Names(module), set[SSAValue]()
        for pattern in split_patterns(self.names):
            try:
                found = names.values(pattern)
            except Error as error:
                raise Error(f"{self.name}: {error}") from None
            fit = [value for value in found if not _obstacle(value)]
            may_skip = bool(fit) and names.is_glob(pattern)
            for value in found:
                if (cause := _obstacle(value)) and not (may_skip and is_settled(value.type)):
                    raise OperationError(definer(value), f"cannot jitter {pattern!r}: {cause}")
            chosen.update(fit)
        return names.in_order(chosen)


def _obstacle(value: SSAValue) -> str | None:
    dtype, around = Known.of(value).dtype, block_of(value).parent_op()
    if dtype is not None and dtype not in ROUNDOFF:
        return f"it is {value.type}, not a scalar or a tensor of {', '.join(_FLOATS)}"
    if not is_settled(value.type):
        return f"it is {value.type}; run infer-types first, to find its dtype and rank"
    has_own_body = isinstance(around, linalg.GenericOp | linalg.ReduceOp)
    if around and around.dialect_name() == "linalg" and not has_own_body:
        return f"the body of {around.name} is fixed; write it as a linalg.generic"
    return None


def _after(value: SSAValue, block_start: InsertPoint) -> Emitter:
    point = InsertPoint.after(value.op) if isinstance(value, OpResult) else block_start
    return Emitter(point, without_names(definer(value).location))


def _rewire(values: Sequence[SSAValue], jitter: Callable[[SSAValue], SSAValue]) -> None:
    with ParkedOperands.among_users(values):
        for value in values:
            if uses := list(value.uses):
                jittered = jitter(value)
                stem = (written_name(value) or value.name_hint or "").replace("#", "_")
                jittered.name_hint = f"{stem}_jittered" if value.name_hint else "jittered"
                for use in uses:
                    use.operation.operands[use.index] = jittered


def _add_constant(values: Sequence[SSAValue], amount: float) -> None:
    emitters: dict[Operation | Block, Emitter] = {}
    constants: dict[tuple[Operation | Block, Attribute], SSAValue] = {}

    def add(value: SSAValue) -> SSAValue:
        if value.owner not in emitters:
            emitters[value.owner] = _after(value, InsertPoint.at_start(block_of(value)))
        emit, dtype = emitters[value.owner], Known.of(value).dtype
        assert dtype is not None
        if (value.owner, dtype) not in constants:
            constants[value.owner, dtype] = emit.value(_rounded(amount, dtype, value), dtype)
            constants[value.owner, dtype].name_hint = "amount"
        constant = constants[value.owner, dtype]
        if isinstance(value.type, TensorType):
            return map_elements(emit, value, lambda inner, x: inner(arith.AddfOp(x, constant)))
        return emit(arith.AddfOp(value, constant))

    _rewire(values, add)


def _rounded(amount: float, dtype: Attribute, value: SSAValue) -> float:
    # TensorFlow holds the amount in an f32, so it rounds twice on the way to f16.
    with np.errstate(over="ignore"):
        rounded = amount if dtype == f64 else float(np.float32(amount).astype(dtype_of(dtype)))
    if math.isinf(rounded) or (amount and not rounded):
        remark(definer(value), f"the amount {amount} is {rounded} in {dtype}")
    return rounded


def _add_random(values: Sequence[SSAValue], keys: Keys, dtype: Attribute) -> None:
    # Making a key may replace an op, so that is done before any uses are listed.
    block_keys = {value: keys.of(block_of(value)) for value in values if value.uses}

    def add(value: SSAValue) -> SSAValue:
        emit = _after(value, keys.start(block_of(value)).point)
        own = emit.hash(block_keys[value], keys.stream(value))
        is_tensor = isinstance(value.type, TensorType)
        return (perturb_tensor if is_tensor else perturb)(emit, value, own, dtype)

    _rewire(values, add)
