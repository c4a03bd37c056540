"""The ops by which the ranks of a job work together."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def

from narrowcast.dialects.inference import ANY_TENSOR, Implied, Known, same_shape
from narrowcast.dialects.scalar.base import TYPES, ScalarOp, require_letter, shape_in
from narrowcast.dialects.scalar.kinds import INTEGERS
from narrowcast.dialects.scalar.sizes import MaybeShape, require, require_single
from narrowcast.dialects.upstream import LoopNestOp

WORLD_REDUCTIONS = ("sum", "max", "min")

_ROOT = "`root` $root "


class WorldOp(ScalarOp, ABC):
    """An effect: it runs each time that it is reached, in order, whether or not its result is used.

    - (C3) It is not in a body that runs for each element of a tensor, which has no order.
    - (C4) Its kind, if any, is sum, max or min.
    - (C5) Its root, if any, is not negative. Its peer, if any, has rank 0 or the shape [1].
    """

    @property
    def service(self) -> str:
        """The name under which a `World` does this."""
        name, kind = self.name.removeprefix("scalar.world."), self.properties.get("kind")
        return f"{name}.{kind.data}" if isinstance(kind, StringAttr) else name

    @property
    def roots(self) -> list[int]:
        """The root, if there is one. The service takes it after the operands."""
        root = self.properties.get("root")
        return [root.value.data] if isinstance(root, IntegerAttr) else []

    def verify_signature(self) -> None:
        outer = self.parent_op()
        while outer is not None and not isinstance(outer, LoopNestOp | tensor.PadOp):
            outer = outer.parent_op()
        if outer is not None:
            require(False, 3, f"it cannot run for each element of {outer.name}; use scf.for")
        if isinstance(kind := self.properties.get("kind"), StringAttr):
            listed = ", ".join(WORLD_REDUCTIONS)
            require(kind.data in WORLD_REDUCTIONS, 4, f"{kind.data!r} is not one of {listed}")
        for root in self.roots:
            require(root >= 0, 5, f"the root is {root}, but ranks count from 0")


class NumberOp(WorldOp, ABC):
    """A fact about the world, as an i64 scalar. Shape [1] stands for that as well."""

    result = result_def(ANY_TENSOR)

    def __init__(self) -> None:
        IRDLOperation.__init__(self, result_types=[Known(i64, ()).type])

    def fixed_dtypes(self) -> Mapping[SSAValue, Attribute]:
        return {self.result: i64}

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        return [(1,) if shape_in(self.result) == (1,) else ()]


@irdl_op_definition
class RankOp(NumberOp):
    """This process's number, from 0."""

    name = "scalar.world.rank"
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class SizeOp(NumberOp):
    """The number of ranks."""

    name = "scalar.world.size"
    assembly_format = "attr-dict `:` type($result)"


class CollectiveOp(WorldOp, ABC):
    """All ranks run it together, with one kind, root, dtype and shape."""

    input = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)

    def __init__(self, input: SSAValue, kind: str | None = None, root: int | None = None) -> None:
        self.build_typed(
            [input],
            kind=None if kind is None else StringAttr(kind),
            root=None if root is None else IntegerAttr(root, i64),
        )


class ShapeKeepingOp(CollectiveOp, ABC):
    """The result has the input's shape, so a scalar stays a scalar."""

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        return shapes

    def implied_operands(self) -> Implied:
        return same_shape(self.input, self.result)


@irdl_op_definition
class AllReduceOp(ShapeKeepingOp):
    """The sum, max or min over the ranks, with the same bits on each.

    As in `scalar.reduce`, f16 and bf16 accumulate in f32, and a NaN wins.
    """

    name = "scalar.world.all_reduce"
    kind = prop_def(StringAttr)
    assembly_format = "$kind $input " + TYPES


@irdl_op_definition
class ReduceOp(ShapeKeepingOp):
    """As `all_reduce` at the root. The other ranks get zeros."""

    name = "scalar.world.reduce"
    kind = prop_def(StringAttr)
    root = prop_def(IntegerAttr[I64])
    assembly_format = "$kind $input " + _ROOT + TYPES


@irdl_op_definition
class BroadcastOp(ShapeKeepingOp):
    """The root's input. Of the others' inputs, only the dtype and the shape count."""

    name = "scalar.world.broadcast"
    root = prop_def(IntegerAttr[I64])
    assembly_format = "$input " + _ROOT + TYPES


class BlockwiseOp(CollectiveOp, ABC):
    """Joins or splits axis 0, in one block for each rank. A scalar counts as shape [1]."""

    def result_length(self, length: int) -> int:
        return DYNAMIC_INDEX

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        if (shape := shapes[0]) is None:
            return [None]
        length, *rest = shape or (1,)
        return [(self.result_length(length), *rest)]

    def implied_operands(self) -> Implied:
        shape = shape_in(self.result)
        if shape and len(shape) > 1:  # A vector may come from a scalar.
            yield self.input, Known(shape=(self.result_length(shape[0]), *shape[1:]))


class GatheringOp(BlockwiseOp, ABC):
    """The result's axis 0 is the input's times the number of ranks."""


class ScatteringOp(BlockwiseOp, ABC):
    """The result's axis 0 is the input's over the number of ranks, which must divide it."""


@irdl_op_definition
class AllGatherOp(GatheringOp):
    """The inputs of all ranks, one after another."""

    name = "scalar.world.all_gather"
    assembly_format = "$input " + TYPES


@irdl_op_definition
class GatherOp(GatheringOp):
    """As `all_gather` at the root. The other ranks get zeros of that shape."""

    name = "scalar.world.gather"
    root = prop_def(IntegerAttr[I64])
    assembly_format = "$input " + _ROOT + TYPES


@irdl_op_definition
class ScatterOp(ScatteringOp):
    """On rank k, block k of what `broadcast` gives."""

    name = "scalar.world.scatter"
    root = prop_def(IntegerAttr[I64])
    assembly_format = "$input " + _ROOT + TYPES


@irdl_op_definition
class ReduceScatterOp(ScatteringOp):
    """On rank k, block k of what `all_reduce` gives."""

    name = "scalar.world.reduce_scatter"
    kind = prop_def(StringAttr)
    assembly_format = "$kind $input " + TYPES


@irdl_op_definition
class AllToAllOp(BlockwiseOp):
    """On rank k, block k of each rank's input, one after another."""

    name = "scalar.world.all_to_all"
    assembly_format = "$input " + TYPES

    def result_length(self, length: int) -> int:
        return length


class PairOp(WorldOp, ABC):
    """Concerns one other rank, or this one itself: its last operand, the `peer`."""

    def shared_dtype(self) -> Sequence[SSAValue]:
        return []

    def verify_signature(self) -> None:
        WorldOp.verify_signature(self)
        require_letter(self.operands[-1], INTEGERS, "the peer")

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        require_single(shapes[-1], 5, "the peer")
        return [None] * len(self.results)


@irdl_op_definition
class SendOp(PairOp):
    """Send the input to the peer, without waiting for it to be received."""

    name = "scalar.world.send"
    input = operand_def(ANY_TENSOR)
    peer = operand_def(ANY_TENSOR)
    assembly_format = "$input `to` $peer attr-dict `:` type($input) `,` type($peer)"

    def __init__(self, input: SSAValue, peer: SSAValue) -> None:
        IRDLOperation.__init__(self, operands=[input, peer])


@irdl_op_definition
class ReceiveOp(PairOp):
    """Wait for the next tensor that the peer sends here. It must fit the result's type."""

    name = "scalar.world.receive"
    peer = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)
    assembly_format = "`from` $peer " + TYPES

    def __init__(self, peer: SSAValue, type: Any) -> None:
        IRDLOperation.__init__(self, operands=[peer], result_types=[type])


OPS = (
    *(RankOp, SizeOp, AllReduceOp, ReduceOp, BroadcastOp, AllGatherOp, GatherOp),
    *(ScatterOp, ReduceScatterOp, AllToAllOp, SendOp, ReceiveOp),
)
