"""Ops whose body runs many times: over a box of points, or over ranges on threads."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    I64,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects.machine.buffers import set_operands


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """End the body of a nest, a reduction, a contraction or a parallel op."""

    name = "machine.yield"
    traits = traits_def(IsTerminator(), Pure())


class LoopsOp(IRDLOperation):
    """An op whose body runs at each point of a box. The body's first arguments are the point."""

    sizes = var_operand_def(IndexType)
    body = region_def("single_block")

    @property
    def block(self) -> Block:
        return self.body.block

    @property
    def point(self) -> tuple[SSAValue, ...]:
        return self.block.args[: len(self.sizes)]

    @property
    def terminator(self) -> Operation:
        assert self.block.last_op is not None
        return self.block.last_op

    @property
    def yielded(self) -> Sequence[SSAValue]:
        return self.terminator.operands

    def verify_body(self, carried: Sequence[Attribute], yields: Sequence[Attribute] | None) -> None:
        if tuple(self.block.arg_types) != (*[IndexType()] * len(self.sizes), *carried):
            raise VerifyException(
                "(C1) the body must take one index per size, then what it carries"
            )
        if yields is not None and tuple(self.terminator.operand_types) != tuple(yields):
            raise VerifyException("(C2) the body must yield one element for each result")


@irdl_op_definition
class NestOp(LoopsOp):
    """Run the body at every point, in any order.

    On tensors, each result holds what the body yields for it at each point. On buffers there are
    no results, and the body writes.

    - (C1) The body takes one index per size.
    - (C2) The body yields one element for each result.
    """

    name = "machine.nest"
    sizes = var_operand_def(IndexType)
    outputs = var_result_def(TensorType)
    body = region_def("single_block")
    assembly_format = "`[` $sizes `]` (`->` type($outputs)^)? $body attr-dict"

    def __init__(self, sizes: Sequence[SSAValue], types: Sequence[Attribute], body: Region) -> None:
        super().__init__(operands=[sizes], result_types=[types], regions=[body])

    def verify_(self) -> None:
        self.verify_body((), [get_element_type_or_self(type) for type in self.result_types])


@irdl_op_definition
class ReduceOp(LoopsOp):
    """Carry scalars through every point of a box, in order.

    Where each is updated by one associative op, the points may be taken in any order.

    - (C1) The body takes one index per size, then the carried values.
    - (C2) The body yields the carried values.
    """

    name = "machine.reduce"
    sizes = var_operand_def(IndexType)
    initial = var_operand_def()
    totals = var_result_def()
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "`[` $sizes `]` `from` $initial `:` type($initial) `->` type($totals) $body attr-dict"
    )

    def __init__(self, sizes: Sequence[SSAValue], initial: Sequence[SSAValue], body: Region):
        types = [value.type for value in initial]
        super().__init__(operands=[sizes, initial], result_types=[types], regions=[body])

    @property
    def accumulators(self) -> tuple[SSAValue, ...]:
        return self.block.args[len(self.sizes) :]

    def verify_(self) -> None:
        self.verify_body([value.type for value in self.initial], self.result_types)


@irdl_op_definition
class ContractOp(LoopsOp):
    """Sum, over a box, the products of what the body yields with one column of packed weights.

    The body only reads, and the last size is a multiple of `group`. Each result has weights of its
    own. From `start` on, `panels` holds them as
    `[column / width][box, its last size / group][result][column % width][group]`, padded with
    zeros.

    - (C1) The body takes one index per size.
    """

    name = "machine.contract"
    sizes = var_operand_def(IndexType)
    panels = operand_def(TensorType | MemRefType)
    start = var_operand_def(IndexType)
    column = operand_def(IndexType)
    width = prop_def(IntegerAttr[I64])
    group = prop_def(IntegerAttr[I64])
    sums = var_result_def()
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "`[` $sizes `]` `column` $column `of` $panels `[` $start `]` `width` $width `group` $group"
        " `:` type($panels) `->` type($sums) $body attr-dict"
    )

    def __init__(
        self,
        sizes: Sequence[SSAValue],
        panels: SSAValue,
        start: Sequence[SSAValue],
        column: SSAValue,
        types: Sequence[Attribute],
        body: Region,
        *,
        width: int,
        group: int,
    ) -> None:
        super().__init__(
            operands=[sizes, panels, start, column],
            result_types=[types],
            properties={"width": IntegerAttr(width, i64), "group": IntegerAttr(group, i64)},
            regions=[body],
        )

    def verify_(self) -> None:
        self.verify_body((), None)

    @property
    def access(self) -> tuple[SSAValue, Sequence[SSAValue]]:
        return self.panels, self.start

    def redirect(self, buffer: SSAValue, offset: SSAValue) -> None:
        set_operands(self, self.sizes, [buffer], [offset], [self.column])


@irdl_op_definition
class ParallelOp(IRDLOperation):
    """Run the body on ranges that together cover `count`, on any threads and in any order.

    The body takes a range's start and end, and the buffers that it allocates are its own. If checks
    fail, the message is that of the first range. `work` is an estimate for the whole, and `share`
    the least of it that repays a thread. `far` limits the threads if their cores are far apart.
    `inner` is how many the parallel ops in the body could use; they get none while this one has
    some.

    - (C1) The body takes two indices and yields nothing.
    - (C2) `share` is positive.
    """

    name = "machine.parallel"
    count = operand_def(IndexType)
    work = operand_def(IndexType)
    far_threads = operand_def(IndexType)
    inner = opt_operand_def(IndexType)
    share = prop_def(IntegerAttr[I64])
    body = region_def("single_block")
    assembly_format = (
        "`[` $count `]` `work` $work `share` $share `far` $far_threads (`inner` $inner^)? $body"
        " attr-dict"
    )

    def __init__(
        self,
        count: SSAValue,
        work: SSAValue,
        far_threads: SSAValue,
        inner: SSAValue | None = None,
        *,
        share: int,
        body: Region,
    ) -> None:
        properties = {"share": IntegerAttr(share, i64)}
        super().__init__(
            operands=[count, work, far_threads, inner], properties=properties, regions=[body]
        )

    def verify_(self) -> None:
        end = self.body.block.last_op
        if tuple(self.body.block.arg_types) != (IndexType(), IndexType()) or (end and end.operands):
            raise VerifyException("(C1) the body must take two indices and yield nothing")
        if self.share.value.data < 1:
            raise VerifyException("(C2) the share must be positive")
