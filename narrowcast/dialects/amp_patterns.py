"""The canonicalization patterns of `amp`. None of them changes a value."""

from typing import Any, cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from narrowcast.dialects.amp import CASTABLE, CastOp, MulticastOp
from narrowcast.dialects.inference import Known


def _replace(rewriter: PatternRewriter, old: Operation, *new: Operation) -> None:
    for op in new:
        op.location = old.location
    rewriter.replace(old, new, [op.results[0] for op in new])


class DropIdleCast(RewritePattern):
    """A cast that keeps the dtype is its input, or a `tensor.cast` if the stated shapes differ."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: CastOp, rewriter: PatternRewriter) -> None:
        dtype = Known.of(op.input).dtype
        if dtype is None or dtype != Known.of(op.result).dtype:
            return
        if op.input.type == op.result.type:
            rewriter.replace(op, (), (op.input,))
        else:
            _replace(rewriter, op, tensor.CastOp(op.input, cast(Any, op.result.type)))


class SkipWidening(RewritePattern):
    """A cast to f32 is exact, so the next cast can read its input. Any other may round."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: CastOp, rewriter: PatternRewriter) -> None:
        first = op.input.owner
        if not isinstance(first, CastOp) or first.dtype != f32:
            return
        source = Known.of(first.input)
        if source.dtype in CASTABLE and source.shape == Known.of(first.result).shape:
            op.operands[0] = first.input
            rewriter.notify_op_modified(op)


class SplitMulticast(RewritePattern):
    """Once its dtypes are known, a multicast is one cast for each operand."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: MulticastOp, rewriter: PatternRewriter) -> None:
        if any(Known.of(value).dtype is None for value in (*op.inputs, *op.outputs)):
            return
        dtypes = (Known.of(output).dtype for output in op.outputs)
        common = next((dtype for dtype in dtypes if dtype in CASTABLE), None) or f32
        pairs = zip(op.inputs, op.outputs)
        _replace(rewriter, op, *(CastOp(input, common, output.type) for input, output in pairs))


PATTERNS = (DropIdleCast(), SkipWidening(), SplitMulticast())
