"""The ops that ask about a shape, or pass elements on as they are."""

import math
from abc import ABC
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ArrayAttr,
    DenseArrayBase,
    i1,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AtLeast,
    IRDLOperation,
    RangeOf,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.inference import ANY_TENSOR, Implied, Known, same_shape
from narrowcast.dialects.scalar.base import TYPES, PureOp, element_of, shape_in
from narrowcast.dialects.scalar.sizes import (
    MAX_ELEMENTS,
    MaybeShape,
    broadcast,
    lenient_positions,
    may_equal,
    positions,
    require,
    spelled,
    with_ones,
    without,
)
from narrowcast.dialects.shapes import Shape


@irdl_op_definition
class CopyOp(PureOp):
    """The input. Tensors are values, so a copy costs nothing."""

    name = "scalar.copy"
    input = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)
    assembly_format = "$input " + TYPES

    def __init__(self, input: SSAValue) -> None:
        self.build_typed([input])

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        return shapes

    def implied_operands(self) -> Implied:
        return same_shape(self.input, self.result)

    def compute(self, *arrays: Array) -> Sequence[Any]:
        return arrays


class AxesOp(PureOp, ABC):
    """Adds or removes axes of size 1, all at once. A negative axis counts from the end.

    - (C3) The axes differ, and exist in whichever of the input and the result has more.
    """

    input = operand_def(ANY_TENSOR)
    axes = prop_def(DenseArrayBase[I64])
    result = result_def(ANY_TENSOR)

    def __init__(self, input: SSAValue, axes: Sequence[int]) -> None:
        self.build_typed([input], axes=DenseArrayBase.from_list(i64, axes))

    def compute(self, *arrays: Array) -> Sequence[Any]:
        return [arrays[0].reshape(self.result_shapes(arrays[0].shape)[0])]


@irdl_op_definition
class AddAxisOp(AxesOp):
    """`np.expand_dims`: the axes are positions in the result."""

    name = "scalar.add_axis"
    assembly_format = "$input `at` $axes " + TYPES

    def added_axes(self, rank: int) -> list[int]:
        return positions(self.axes.get_values(), rank + len(self.axes))

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        shape = shapes[0]
        return [None if shape is None else with_ones(shape, self.added_axes(len(shape)))]

    def implied_operands(self) -> Implied:
        if (shape := shape_in(self.result)) is not None:
            axes = positions(self.axes.get_values(), len(shape))
            yield self.input, Known(shape=without(shape, axes))


@irdl_op_definition
class RemoveAxisOp(AxesOp):
    """`np.squeeze`: the axes are positions in the input. A scalar has a lone axis 0 or -1.

    - (C4) Each has size 1.
    """

    name = "scalar.remove_axis"
    assembly_format = "$input `at` $axes " + TYPES

    def removed_axes(self, rank: int) -> list[int]:
        return lenient_positions(self.axes.get_values(), rank)

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        if (shape := shapes[0]) is None:
            return [None]
        axes = self.removed_axes(len(shape))
        for axis in axes:
            require(may_equal(shape[axis], 1), 4, f"axis {axis} of {spelled(shape)} is not 1")
        return [without(shape, axes)]

    def implied_operands(self) -> Implied:
        if shape := shape_in(self.result):  # A scalar may come from a scalar.
            axes = positions(self.axes.get_values(), len(shape) + len(self.axes))
            yield self.input, Known(shape=with_ones(shape, axes))


def _shapes_attribute(shapes: Iterable[Iterable[int]]) -> Attribute:
    return ArrayAttr(DenseArrayBase.from_list(i64, list(shape)) for shape in shapes)


@irdl_custom_directive
class Shapes(CustomDirective):
    """The syntax `[[], [2, 3]]`."""

    shapes: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        def parse_shape() -> list[int]:
            return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)

        shapes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_shape)
        self.shapes.set(state, _shapes_attribute(shapes))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        printer.print_string(str([list(shape.get_values()) for shape in cast(UnpackOp, op).shapes]))


@irdl_op_definition
class UnpackOp(PureOp):
    """Split a pack of parameters: result k starts at `offsets[k]` and has the shape `shapes[k]`.

    - (C3) There is an offset and a shape for each result, with no negative number.
    - (C4) The pack has rank 1, and every part lies inside it.
    """

    name = "scalar.unpack"
    pack = operand_def(ANY_TENSOR)
    offsets = prop_def(DenseArrayBase[I64])
    shapes = prop_def(ArrayAttr[DenseArrayBase[I64]])
    parts = var_result_def(ANY_TENSOR)
    assembly_format = "$pack `at` $offsets `as` custom<Shapes>($shapes) " + TYPES
    custom_directives = (Shapes,)

    def __init__(
        self, pack: SSAValue, offsets: Sequence[int], shapes: Sequence[Sequence[int]]
    ) -> None:
        properties = {
            "offsets": DenseArrayBase.from_list(i64, offsets),
            "shapes": _shapes_attribute(shapes),
        }
        types = [pack.type] * len(shapes)
        IRDLOperation.__init__(self, operands=[pack], properties=properties, result_types=[types])
        self.set_result_types([element_of(pack)] * len(shapes))

    def layout(self) -> list[tuple[int, int, Shape]]:
        """The start, the end and the shape of each part."""
        shapes = [shape.get_values() for shape in self.shapes]
        starts = self.offsets.get_values()
        return [(start, start + math.prod(shape), shape) for start, shape in zip(starts, shapes)]

    def verify_signature(self) -> None:
        is_complete = len(self.offsets) == len(self.shapes) == len(self.parts)
        require(is_complete, 3, "each result needs one offset and one shape")
        for start, end, shape in self.layout():
            is_possible = min((start, *shape)) >= 0 and end <= MAX_ELEMENTS
            require(is_possible, 3, f"no part can have the shape {list(shape)} at {start}")

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        pack = (DYNAMIC_INDEX,) if shapes[0] is None else shapes[0]
        require(len(pack) == 1, 4, f"the pack has the shape {spelled(pack)}, not rank 1")
        for _, end, _ in self.layout():
            fits = pack[0] == DYNAMIC_INDEX or end <= pack[0]
            require(fits, 4, f"a part ends at {end}, past the pack's {pack[0]} elements")
        return [shape for _, _, shape in self.layout()]

    def implied_operands(self) -> Implied:
        return [(self.pack, Known(shape=(DYNAMIC_INDEX,)))]

    def compute(self, *arrays: Array) -> Sequence[Any]:
        return [arrays[0][start:end].reshape(shape) for start, end, shape in self.layout()]


@irdl_op_definition
class ShapeOfOp(PureOp):
    """The shape that the inputs broadcast to, as a vector of i64. That of a scalar is empty.

    - (C3) The shapes broadcast.
    """

    name = "scalar.shape_of"
    inputs = var_operand_def(RangeOf(ANY_TENSOR).of_length(AtLeast(1)))
    result = result_def(ANY_TENSOR)
    assembly_format = "$inputs " + TYPES

    def __init__(self, *inputs: SSAValue) -> None:
        self.build_typed([inputs], i64)

    def shared_dtype(self) -> Sequence[SSAValue]:
        return []

    def fixed_dtypes(self) -> Mapping[SSAValue, Attribute]:
        return {self.result: i64}

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        shape = broadcast(shapes)
        return [(DYNAMIC_INDEX if shape is None else len(shape),)]

    def compute(self, *arrays: Array) -> Sequence[Any]:
        return [np.array(broadcast([array.shape for array in arrays]), np.int64)]


@irdl_op_definition
class IsScalarOp(PureOp):
    """Whether the input has rank 0, as a boolean scalar. Shape [1] does not count."""

    name = "scalar.is_scalar"
    input = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)
    assembly_format = "$input " + TYPES

    def __init__(self, input: SSAValue) -> None:
        self.build_typed([input], i1)

    def shared_dtype(self) -> Sequence[SSAValue]:
        return []

    def fixed_dtypes(self) -> Mapping[SSAValue, Attribute]:
        return {self.result: i1}

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        return [()]

    def compute(self, *arrays: Array) -> Sequence[Any]:
        return [arrays[0].ndim == 0]
