"""Makes integers signless, as upstream's `arith` requires."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    Signedness,
    TensorType,
    UnitAttr,
    UnrankedTensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from narrowcast.signature import UNSIGNED


def make_signless(module: ModuleOp) -> None:
    """No result changes, since each `arith` op says for itself how it reads its operands."""
    for op in module.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        for value in [*op.results, *(argument for block in blocks for argument in block.args)]:
            if (type := _signless(value.type)) is not value.type:
                Rewriter.replace_value_with_new_type(value, type)
        if isinstance(op, FuncOp):
            _convert_signature(op)
        elif isinstance(op, arith.ConstantOp):
            _convert_constant(op)


def _signedness(type: Attribute) -> Signedness:
    element = get_element_type_or_self(type)
    return element.signedness.data if isa(element, IntegerType) else Signedness.SIGNLESS


def _signless(type: Attribute) -> Attribute:
    if _signedness(type) == Signedness.SIGNLESS:
        return type
    if isa(type, IntegerType):
        return IntegerType(type.bitwidth)
    if isa(type, TensorType):
        return TensorType(_signless(type.element_type), type.shape, type.encoding)
    if isa(type, UnrankedTensorType):
        return UnrankedTensorType(_signless(type.element_type))
    return type


def _convert_constant(op: arith.ConstantOp) -> None:
    value, type = op.value, cast(Any, op.result.type)
    if isa(value, IntegerAttr) and value.type != type:
        op.properties["value"] = IntegerAttr(value.value.data, type, truncate_bits=True)
    elif isinstance(value, DenseIntOrFPElementsAttr) and value.type != type:
        op.properties["value"] = DenseIntOrFPElementsAttr(type, value.data)


def _convert_signature(func: FuncOp) -> None:
    inputs, outputs = func.function_type.inputs.data, func.function_type.outputs.data
    func.arg_attrs = _marked(inputs, func.arg_attrs)
    func.res_attrs = _marked(outputs, func.res_attrs)
    func.function_type = FunctionType.from_lists(
        [_signless(type) for type in inputs], [_signless(type) for type in outputs]
    )


def _marked(
    types: Sequence[Attribute], attributes: ArrayAttr[DictionaryAttr] | None
) -> ArrayAttr[DictionaryAttr] | None:
    unsigned = [_signedness(type) == Signedness.UNSIGNED for type in types]
    if not any(unsigned):
        return attributes
    return ArrayAttr(
        DictionaryAttr({**entry.data, UNSIGNED: UnitAttr()}) if mark else entry
        for entry, mark in zip(attributes or [DictionaryAttr({})] * len(types), unsigned)
    )
