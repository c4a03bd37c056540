"""The custom syntax that the `rnn` and `quant` ops share."""

from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, OptionalDef
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.hints import isa


class CallSyntax(IRDLOperation):
    """`op(%required, optional = %value) <property = 1, flag> {attributes} : (types) -> types`

    A property that has its default value is not printed.
    """

    def print(self, printer: Printer) -> None:
        definition = self.get_irdl_definition()

        def print_operand(labelled: tuple[str, SSAValue]) -> None:
            printer.print_string(labelled[0])
            printer.print_ssa_value(labelled[1])

        def print_property(name: str) -> None:
            printer.print_string(name)
            value = self.properties[name]
            if isa(value, IntegerAttr) and value.type == i64:
                printer.print_string(f" = {value.value.data}")
            elif not isinstance(value, UnitAttr):
                printer.print_string(" = ")
                printer.print_attribute(value)

        operands = [
            (f"{name} = " if isinstance(kind, OptionalDef) else "", value)
            for name, kind in definition.operands
            if (value := getattr(self, name)) is not None
        ]
        with printer.in_parens():
            printer.print_list(operands, print_operand)
        properties = [
            name
            for name, kind in definition.properties.items()
            if self.properties.get(name) not in (None, kind.default_value)
            and name != AttrSizedOperandSegments.attribute_name
        ]
        if properties:
            printer.print_string(" ")
            with printer.in_angle_brackets():
                printer.print_list(sorted(properties), print_property)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_operation_type(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        operands = cls._parse_operands(parser)
        properties = _parse_properties(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_function_type()
        values = parser.resolve_operands(list(operands.values()), types.inputs.data, start)
        by_name = dict(zip(operands, values))
        definition = cls.get_irdl_definition()
        if any(isinstance(option, AttrSizedOperandSegments) for option in definition.options):
            counts = [int(name in by_name) for name, _ in definition.operands]
            properties[AttrSizedOperandSegments.attribute_name] = DenseArrayBase.from_list(
                i32, counts
            )
        return cls.create(
            operands=[by_name[name] for name, _ in definition.operands if name in by_name],
            result_types=types.outputs.data,
            properties=properties,
            attributes=attributes,
        )

    @classmethod
    def _parse_operands(cls, parser: Parser) -> dict[str, UnresolvedOperand]:
        kinds = cls.get_irdl_definition().operands
        optional = [name for name, kind in kinds if isinstance(kind, OptionalDef)]
        operands: dict[str, UnresolvedOperand] = {}
        parser.parse_punctuation("(")
        for name in (name for name, _ in kinds if name not in optional):
            if operands:
                parser.parse_punctuation(",", f" and the operand {name}")
            operands[name] = parser.parse_unresolved_operand(f"expected the operand {name}")
        while optional and parser.parse_optional_punctuation(","):
            start = parser.pos
            name = parser.parse_optional_identifier()
            if name is None or name not in optional:
                parser.raise_error(f"expected one of {', '.join(optional)}", start)
            optional.remove(name)
            parser.parse_punctuation("=")
            operands[name] = parser.parse_unresolved_operand()
        parser.parse_punctuation(")")
        return operands


def _parse_properties(parser: Parser) -> dict[str, Attribute]:
    properties: dict[str, Attribute] = {}

    def parse_property() -> None:
        start = parser.pos
        name = parser.expect(parser.parse_optional_identifier, "expected the name of a property")
        if name in properties:
            parser.raise_error(f"the property {name} is given twice", start)
        has_value = parser.parse_optional_punctuation("=")
        properties[name] = parser.parse_attribute() if has_value else UnitAttr()

    parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parse_property)
    return properties
