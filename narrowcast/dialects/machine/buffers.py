"""Ops that provide memory, and those that read and write it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self


def buffer_type(element: Attribute) -> MemRefType[Any]:
    """Buffers are flat: shapes and strides live in the offsets that are computed for them."""
    return MemRefType(element, [DYNAMIC_INDEX])


def set_operands(op: Operation, *groups: Sequence[SSAValue]) -> None:
    """Give new operands to an op that records the length of each group."""
    op.operands = [value for group in groups for value in group]
    op.properties["operandSegmentSizes"] = _segments(*map(len, groups))


@cache
def _segments(*lengths: int) -> Attribute:
    return DenseArrayBase.from_list(i32, lengths)


def _verify_access(source: Attribute, indices: int, element: Attribute) -> None:
    rank = source.get_num_dims() if isa(source, TensorType) else 1
    if indices != rank:
        raise VerifyException("(C1) a tensor takes one index per dimension, and a buffer one")
    if get_element_type_or_self(source) != get_element_type_or_self(element):
        raise VerifyException(f"(C2) {source} does not hold {element}")


@irdl_op_definition
class ReadOp(IRDLOperation):
    """Read an element, or zero where `mask` is false. Whatever is read is in bounds.

    A vector comes from consecutive elements of a buffer, or from a vector of offsets.

    - (C1) A tensor takes one index per dimension, and a buffer one offset.
    - (C2) The result has the source's element type.
    """

    name = "machine.read"
    source = operand_def(TensorType | MemRefType)
    indices = var_operand_def()
    mask = opt_operand_def()
    result = result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$source `[` ($indices^ `:` type($indices))? `]` (`if` `(` $mask^ `:` type($mask) `)`)?"
        " attr-dict `:` type($source) `->` type($result)"
    )

    def __init__(
        self,
        source: SSAValue,
        indices: Sequence[SSAValue],
        mask: SSAValue | None = None,
        type: Attribute | None = None,
    ) -> None:
        type = type or get_element_type_or_self(source.type)
        # Reads are so many that IRDL's own way to build them would show in the time to compile.
        Operation.__init__(self, result_types=[type])
        set_operands(self, [source], indices, [mask] if mask else [])

    def verify_(self) -> None:
        _verify_access(self.source.type, len(self.indices), self.result.type)

    @property
    def access(self) -> tuple[SSAValue, Sequence[SSAValue]]:
        return self.source, self.indices

    def redirect(self, buffer: SSAValue, offset: SSAValue) -> None:
        set_operands(self, [buffer], [offset], [self.mask] if self.mask else [])


@irdl_op_definition
class WriteOp(IRDLOperation):
    """Write an element or a vector to a buffer, where `mask` is true.

    - (C2) The value has the buffer's element type.
    """

    name = "machine.write"
    value = operand_def()
    buffer = operand_def(MemRefType)
    offset = operand_def()
    mask = opt_operand_def()
    assembly_format = (
        "$value `,` $buffer `[` $offset `:` type($offset) `]`"
        " (`if` `(` $mask^ `:` type($mask) `)`)?"
        " attr-dict `:` type($value) `->` type($buffer)"
    )

    def __init__(
        self, value: SSAValue, buffer: SSAValue, offset: SSAValue, mask: SSAValue | None = None
    ) -> None:
        super().__init__(operands=[value, buffer, offset, mask])

    def verify_(self) -> None:
        _verify_access(self.buffer.type, 1, self.value.type)


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    """Start loading a cache line. The offset may be out of bounds."""

    name = "machine.prefetch"
    buffer = operand_def(MemRefType)
    offset = operand_def(IndexType)
    assembly_format = "$buffer `[` $offset `]` attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[buffer, offset])


class BufferOp(IRDLOperation):
    """Room for as many elements as the product of `sizes`, which may fail the call."""

    sizes = var_operand_def(IndexType)
    buffer = result_def(MemRefType)
    SYNTAX: ClassVar = "`[` $sizes `]` attr-dict `:` type($buffer)"

    def __init__(self, sizes: Sequence[SSAValue], element: Attribute, **numbers: int) -> None:
        properties = {name: IntegerAttr(number, i64) for name, number in numbers.items()}
        super().__init__(
            operands=[sizes], result_types=[buffer_type(element)], properties=properties
        )


@irdl_op_definition
class AllocOp(BufferOp):
    """Scratch memory, which lasts until the next allocation in the same `slot`."""

    name = "machine.alloc"
    slot = opt_prop_def(IntegerAttr[I64])
    on_stack = opt_prop_def(UnitAttr)
    assembly_format = "(`slot` $slot^)? (`stack` $on_stack^)? " + BufferOp.SYNTAX


@irdl_op_definition
class ResultOp(BufferOp):
    """The memory of the function's result number `position`, which the caller provides."""

    name = "machine.result"
    position = prop_def(IntegerAttr[I64])
    assembly_format = "$position " + BufferOp.SYNTAX


@irdl_op_definition
class DataOp(IRDLOperation):
    """A buffer that holds a constant, and is never written."""

    name = "machine.data"
    value = prop_def(DenseIntOrFPElementsAttr)
    buffer = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($buffer) `=` $value"

    def __init__(self, value: DenseIntOrFPElementsAttr[Any]) -> None:
        type = buffer_type(value.get_element_type())
        super().__init__(result_types=[type], properties={"value": value})
