"""Carries out a plan."""

from collections.abc import Sequence

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from narrowcast.dialects import amp
from narrowcast.dialects.arrays import constant_op
from narrowcast.dialects.inference import Known, is_tensor
from narrowcast.dialects.upstream import LoopNestOp, scalar_body
from narrowcast.transforms.amp_convert.flow import conversions, origin
from narrowcast.transforms.amp_convert.kinds import (
    SUMMING,
    Kind,
    holds_f32,
    kind_of,
)
from narrowcast.transforms.amp_convert.numbers import float_constant, rounded
from narrowcast.transforms.amp_convert.plan import MixingOp, Plan, rounded_operands, widened_from
from narrowcast.transforms.editing import Replacement, generic_like
from narrowcast.transforms.names import without_names


class Rewrite:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.half = plan, plan.half
        self._twins: dict[SSAValue, SSAValue] = {}
        """The one narrow form of each value."""
        self._widened: dict[SSAValue, SSAValue] = {}
        self._released: list[SSAValue] = []
        """Values that have lost a use."""

    def run(self) -> None:
        for op in self.plan.ops:
            if op in self.plan.mirrored:
                self._twins.update(zip(op.results, self._narrow_copy(op)))
            elif op not in self.plan.narrowed:
                continue
            elif kind_of(op) in SUMMING:
                self._narrow_operands(op)
            else:
                self._replace(op)
        self._erase_released()

    def _twin(self, value: SSAValue) -> SSAValue:
        self._released.append(value)
        value = origin(value)
        if value not in self._twins:
            source = widened_from(value, self.half)
            self._twins[value] = source or self._fold(value) or self._cast(value, self.half)
        return self._twins[value]

    def _fold(self, value: SSAValue) -> SSAValue | None:
        if (array := float_constant(value)) is None:
            return None
        assert isinstance(value.owner, Operation)
        narrow = rounded(array, self.half)
        if is_tensor(value.type):
            new = constant_op(narrow)
        else:
            new = arith.ConstantOp(FloatAttr(float(narrow), self.half))  # pyright: ignore[reportArgumentType, reportCallIssue]
        Replacement(value.owner, InsertPoint.after(value.owner)).insert_successor(new)
        new.result.name_hint = value.name_hint
        return new.result

    def _cast(self, value: SSAValue, dtype: Attribute) -> SSAValue:
        """A cast right where the value is defined, and so outside every loop that it can be."""
        wanted = Known(dtype, Known.of(value).shape).type
        users = (use.operation for use in value.uses)
        cast = next(
            (op for op in users if isinstance(op, amp.CastOp) and op.result.type == wanted), None
        )
        owner = value.owner
        if cast is not None:
            cast.detach()
        else:
            cast = amp.CastOp(value, dtype) if is_tensor(value.type) else _resize(value, dtype)
            source = owner.parent_op() if isinstance(owner, Block) else owner
            assert source is not None
            cast.location = without_names(source.location)
            if value.name_hint:
                cast.results[0].name_hint = f"{value.name_hint}_{dtype}"
        point = (
            InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)
        )
        Rewriter.insert_op(cast, point)
        return cast.results[0]

    def _widen(self, narrow: SSAValue) -> SSAValue:
        if narrow not in self._widened:
            self._widened[narrow] = wide = self._cast(narrow, f32)
            self._released.append(wide)
        return self._widened[narrow]

    def _narrow_operands(self, op: Operation) -> None:
        """Make an op that sums in f32 read narrow operands."""
        positions = rounded_operands(op)
        if isinstance(op, LoopNestOp):
            op = _as_generic(op)
        for at in positions:
            twin = self._twin(op.operands[at])
            op.operands[at] = twin if isinstance(op, MixingOp) else self._widen(twin)
        if isinstance(op, linalg.GenericOp):
            _adapt_body(op)

    def _replace(self, op: Operation) -> None:
        is_constant = isinstance(op, arith.ConstantOp)
        news = [self._twin(op.result)] if is_constant else self._narrow_copy(op)
        results = [
            new if new.type == old.type else self._widen(new) for old, new in zip(op.results, news)
        ]
        self._released += op.operands
        Rewriter.replace_op(op, (), results)

    def _narrow_copy(self, op: Operation) -> Sequence[SSAValue]:
        """The results of a copy in which every f32 operand and result is narrow."""
        copy = op.clone()
        # Second, so that in print the original has its name to itself if it stays.
        Rewriter.insert_op(copy, InsertPoint.after(op))
        for at in rounded_operands(op):
            copy.operands[at] = self._twin(op.operands[at])
        retyped: list[SSAValue] = list(copy.results)
        computes_in_f32 = isinstance(copy, linalg.GenericOp | tensor.PadOp)
        if copy.regions and not computes_in_f32:  # The body of a named op follows from its types.
            retyped += copy.regions[0].block.args
            retyped += [value for inner in copy.regions[0].walk() for value in inner.results]
        for value in filter(holds_f32, retyped):
            narrow = Known(self.half, Known.of(value).shape).type
            _retype(value, narrow if is_tensor(value.type) else self.half)
        if computes_in_f32:
            _adapt_body(copy)
        return copy.results

    def _erase_released(self) -> None:
        pending = self._released
        while pending:
            op = pending.pop().owner
            if not isinstance(op, Operation) or op.parent is None:
                continue
            is_dead = not any(result.uses for result in op.results)
            if is_dead and (conversions(op) or kind_of(op) is Kind.MOVEMENT):
                pending += [value for inner in op.walk() for value in inner.operands]
                Rewriter.erase_op(op)


def _retype(value: SSAValue, type: Attribute) -> SSAValue:
    new = Rewriter.replace_value_with_new_type(value, type)
    new.name_hint = value.name_hint
    return new


def _resize(scalar: SSAValue, dtype: Attribute) -> Operation:
    kind = arith.ExtFOp if dtype == f32 else arith.TruncFOp
    return kind.create(operands=[scalar], result_types=[dtype])


def _as_generic(op: LoopNestOp) -> linalg.GenericOp:
    """xDSL cannot read back a named op whose operands and result differ in type."""
    if isinstance(op, linalg.GenericOp):
        return op
    generic = generic_like(op, scalar_body(op).clone())
    Replacement(op).insert_successor(generic)
    for old, new in zip(op.results, generic.results):
        new.name_hint = old.name_hint
    Rewriter.replace_op(op, (), generic.results)
    return generic


def _adapt_body(op: Operation) -> None:
    """Let a body go on computing in f32, now that some operands and results are narrow."""
    block = op.regions[0].block
    end, start = block.last_op, InsertPoint.at_start(block)
    assert end is not None
    narrow_of: dict[SSAValue, SSAValue] = {}

    def resized(scalar: SSAValue, dtype: Attribute, point: InsertPoint) -> SSAValue:
        new = _resize(scalar, dtype)
        new.location = without_names(op.location)
        Rewriter.insert_op(new, point)
        return new.results[0]

    for operand, argument in zip(op.operands, block.args if isinstance(op, LoopNestOp) else ()):
        if (dtype := Known.of(operand).dtype) and dtype != argument.type:
            uses, narrow = list(argument.uses), _retype(argument, dtype)
            wide = resized(narrow, f32, start)
            narrow_of[wide] = narrow
            for use in uses:
                use.operation.operands[use.index] = wide
    for at, (value, result) in enumerate(zip(end.operands, op.results)):
        if (dtype := Known.of(result).dtype) and dtype != value.type:
            end.operands[at] = narrow_of.get(value) or resized(
                value, dtype, InsertPoint.before(end)
            )
    for wide in narrow_of:
        if not wide.uses and isinstance(wide.owner, Operation):
            Rewriter.erase_op(wide.owner)
