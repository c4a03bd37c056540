"""Indexing with integers and slices."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Self, TypeAlias, TypeVar, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ArrayAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.inference import ANY_TENSOR
from narrowcast.dialects.scalar.base import PureOp, require_letter
from narrowcast.dialects.scalar.kinds import INTEGERS
from narrowcast.dialects.scalar.sizes import MaybeShape, require, require_single
from narrowcast.dialects.shapes import Shape

T = TypeVar("T")

Item: TypeAlias = "int | T | slice[int | T | None, int | T | None, int | T | None]"
"""What selects from one axis, where a T stands for a number that is known only at run time."""

_AT_RUN_TIME = StringAttr("?")
_Bound: TypeAlias = IntegerAttr[I64] | StringAttr | UnitAttr


def bounds_of(item: Any) -> tuple[Any, ...]:
    return attrgetter("start", "stop", "step")(item) if type(item) is slice else (item,)


def _encode(items: Iterable[Any]) -> tuple[ArrayAttr[Attribute], list[Any]]:
    """The property `index`, and the operands that it leaves gaps for."""
    operands: list[Any] = []

    def encode(item: Any) -> Attribute:
        if isinstance(item, slice):
            return ArrayAttr(map(encode, bounds_of(item)))
        if item is None:
            return UnitAttr()
        if isinstance(item, int):
            return IntegerAttr(item, i64)
        operands.append(item)
        return _AT_RUN_TIME

    return ArrayAttr([encode(item) for item in items]), operands


@irdl_op_definition
class SubtensorOp(PureOp):
    """`x[1, %i, ::-1]`, as in NumPy: an integer drops its axis, and a slice keeps it.

    Negative positions count from the end, and a slice's ends are clamped. In `index` a slice is
    `[start, stop, step]`, with `unit` for a part that is left out; `"?"` is the next operand.

    - (C3) There are no more items than axes, and an operand for each `"?"`.
    - (C4) Each such operand has rank 0 or the shape [1].
    - (C5) An integer lies within its axis, and no step is 0.
    """

    name = "scalar.subtensor"
    input = operand_def(ANY_TENSOR)
    positions = var_operand_def(ANY_TENSOR)
    index = prop_def(ArrayAttr[IntegerAttr[I64] | StringAttr | ArrayAttr[_Bound]])
    result = result_def(ANY_TENSOR)

    def __init__(self, input: SSAValue, items: Sequence["Item[SSAValue]"]) -> None:
        index, operands = _encode(items)
        self.build_typed([input, operands], index=index)

    def items(self, at_run_time: Iterable[T]) -> list["Item[T]"]:
        """The index in Python's terms, with its gaps filled."""
        rest = iter(at_run_time)

        def decode(item: Attribute) -> Any:
            if isa(item, ArrayAttr):
                return slice(*map(decode, item))
            if isa(item, IntegerAttr):
                return item.value.data
            return None if isinstance(item, UnitAttr) else next(rest)

        return [decode(item) for item in self.index]

    def verify_signature(self) -> None:
        slices = [item.data for item in self.index if isinstance(item, ArrayAttr)]
        require(all(len(bounds) == 3 for bounds in slices), 3, "a slice must have three parts")
        entries = [*self.index, *(bound for bounds in slices for bound in bounds)]
        gaps = [entry for entry in entries if isinstance(entry, StringAttr)]
        is_complete = gaps == [_AT_RUN_TIME] * len(self.positions)
        require(is_complete, 3, 'the index needs one "?" for each operand after the input')
        for position in self.positions:
            require_letter(position, INTEGERS, "an index")

    def shape_for(self, shape: Shape, items: Sequence["Item[SSAValue]"]) -> Shape:
        count, rank = len(items), len(shape)
        require(count <= rank, 3, f"there are more indices than axes: {count} at rank {rank}")
        sizes: list[int] = []
        for axis, (item, size) in enumerate(zip(items, shape)):
            is_static = size != DYNAMIC_INDEX
            is_static &= not any(isinstance(bound, SSAValue) for bound in bounds_of(item))
            if isinstance(item, slice):
                require(item.step != 0, 5, f"the step on axis {axis} is 0")
                sizes.append(len(range(size)[cast(slice, item)]) if is_static else DYNAMIC_INDEX)
            elif is_static and not -size <= cast(int, item) < size:
                require(False, 5, f"index {item} is out of range on axis {axis}, of size {size}")
        return (*sizes, *shape[count:])

    def result_shapes(self, *shapes: MaybeShape) -> Sequence[MaybeShape]:
        for shape in shapes[1:]:
            require_single(shape, 4, "an index")
        return [
            None if shapes[0] is None else self.shape_for(shapes[0], self.items(self.positions))
        ]

    def compute(self, *arrays: Array) -> Sequence[Any]:
        items = self.items(position.item() for position in arrays[1:])
        self.shape_for(arrays[0].shape, items)
        return [arrays[0][tuple(items)]]

    def print(self, printer: Printer) -> None:
        def print_item(item: Any) -> None:
            if isinstance(item, slice):
                bounds = bounds_of(item)
                printer.print_list(bounds[:2] if bounds[2] is None else bounds, print_item, ":")
            elif isinstance(item, SSAValue):
                printer.print_ssa_value(cast(SSAValue, item))
            elif item is not None:
                printer.print_int(item)

        printer.print_string(" ")
        printer.print_ssa_value(self.input)
        with printer.in_square_brackets():
            printer.print_list(self.items(self.positions), print_item)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_operation_type(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_bound() -> int | UnresolvedOperand | None:
            return parser.parse_optional_unresolved_operand() or parser.parse_optional_integer(
                False
            )

        def parse_item() -> Any:
            bounds = [parse_bound()]
            while len(bounds) < 3 and parser.parse_optional_punctuation(":"):
                bounds.append(parse_bound())
            if bounds == [None]:
                parser.raise_error("expected an integer, a value or a slice")
            return bounds[0] if len(bounds) == 1 else slice(*bounds)

        start = parser.pos
        input = parser.parse_unresolved_operand()
        index, rest = _encode(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_item)
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_function_type()
        return cls.create(
            operands=parser.resolve_operands([input, *rest], types.inputs.data, start),
            result_types=types.outputs.data,
            properties={"index": index},
            attributes=attributes,
        )
