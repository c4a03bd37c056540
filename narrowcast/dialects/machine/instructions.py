"""Ops that LLVM gets as they stand: instructions of the target, and calls to the host."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    IndexType,
    MemRefType,
    StringAttr,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException


class _NamedOp(IRDLOperation):
    callee = prop_def(StringAttr)
    inputs = var_operand_def()
    result = result_def()
    SYNTAX: ClassVar = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $result)"

    def __init__(
        self,
        callee: str,
        inputs: Sequence[SSAValue],
        type: Attribute,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        super().__init__(
            operands=[inputs],
            result_types=[type],
            properties={"callee": StringAttr(callee)},
            attributes=attributes,
        )


@irdl_op_definition
class LanewiseOp(_NamedOp):
    """The named `arith` op on each lane, for those that xDSL defines on scalars only.

    That op's properties are this one's attributes.

    - (C1) The result is a vector.
    """

    name = "machine.lanewise"
    traits = traits_def(Pure())
    assembly_format = _NamedOp.SYNTAX

    def verify_(self) -> None:
        if not isinstance(self.result.type, VectorType):
            raise VerifyException("(C1) the result must be a vector; use the op itself on scalars")


@irdl_op_definition
class InstructionOp(_NamedOp):
    """One instruction of the target, by the name of its LLVM intrinsic."""

    name = "machine.instruction"
    traits = traits_def(Pure())
    assembly_format = _NamedOp.SYNTAX


@irdl_op_definition
class OpaqueOp(IRDLOperation):
    """The index itself, computed here. LLVM would move parts of it into the loops that use it."""

    name = "machine.opaque"
    input = operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict"

    def __init__(self, input: SSAValue) -> None:
        super().__init__(operands=[input], result_types=[IndexType()])


@irdl_op_definition
class HostOp(IRDLOperation):
    """Call the service that `callee` declares. This is an effect, and may fail the call.

    On tensors, `sizes` is the shape of the result, if there is one. On buffers, which hold their
    tensors packed, the last input is room for that result, and `sizes` is all their shapes in turn.
    """

    name = "machine.host"
    callee = prop_def(StringAttr)
    inputs = var_operand_def(TensorType | MemRefType)
    sizes = var_operand_def(IndexType)
    outputs = var_result_def(TensorType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$callee `(` $inputs `)` `[` $sizes `]` attr-dict `:` functional-type($inputs, $outputs)"
    )

    def __init__(
        self,
        callee: str,
        inputs: Sequence[SSAValue],
        sizes: Sequence[SSAValue],
        types: Sequence[Attribute] = (),
    ) -> None:
        super().__init__(
            operands=[inputs, sizes],
            result_types=[types],
            properties={"callee": StringAttr(callee)},
        )
