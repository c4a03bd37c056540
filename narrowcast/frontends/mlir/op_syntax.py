"""The upstream ops whose syntax in xDSL differs from upstream MLIR's.

Tables are keyed by name and dialects are imported on use, so a file pays only for its own.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IndexType,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.utils.type import get_element_type_or_self

# xDSL prints these, and linalg's named ops, without their attributes or with them misplaced.
_LOSE_ATTRIBUTES = ("arith.cmpf", "arith.cmpi", "tensor.empty")


def needs_generic_form(op: Operation) -> bool:
    """Whether xDSL's custom form would lose part of the op."""
    if op.name == "func.func":
        return not op.regions[0].blocks and bool(op.properties.keys() & {"arg_attrs", "res_attrs"})
    if op.name == "linalg.matmul":  # The custom form has neither maps nor casts.
        maps = cast(Any, op).get_irdl_definition().properties["indexing_maps"].default_value
        return op.properties["indexing_maps"] != maps or len(set(_element_types(op.operands))) > 1
    is_named_linalg = op.name.startswith("linalg.") and op.name != "linalg.generic"
    return bool(op.attributes) and (op.name in _LOSE_ATTRIBUTES or is_named_linalg)


def parse_custom(parser: Parser, kind: type[Operation]) -> Operation:
    """An op's custom form, from just after its name."""
    if parse := _PARSERS.get(kind.name):
        return parse(parser, kind)
    if getattr(kind, "PRINT_ATTRS_IN_FRONT", True):
        return kind.parse(parser)
    # Upstream puts the attributes of all of linalg's named ops in front.
    attributes = parser.parse_optional_attr_dict()
    return _with_attributes(kind.parse(parser), attributes)


def adapt(op: Operation) -> Operation:
    """The same computation without the properties that upstream has and xDSL lacks."""
    if op.name == "arith.trunci":
        op.properties.pop("overflowFlags", None)  # Only a promise, which is safe to forget.
    elif op.name in ("linalg.copy", "linalg.matmul") and _takes_unsigned(
        op.properties.pop("cast", None)
    ):
        return _as_generic(op)
    return op


def _takes_unsigned(cast_function: Attribute | None) -> bool:
    if cast_function not in (None, StringAttr("cast_signed"), StringAttr("cast_unsigned")):
        raise ValueError(f"the cast is {cast_function}; expected cast_signed or cast_unsigned")
    return cast_function == StringAttr("cast_unsigned")


def _as_generic(op: Operation) -> Operation:
    from xdsl.dialects.linalg.ops import CopyOp, GenericOp, MatmulOp

    assert isinstance(op, CopyOp | MatmulOp)
    inputs, outputs = tuple(op.inputs), tuple(op.outputs)
    maps, iterators = op.get_indexing_maps(), op.get_iterator_types()
    generic = GenericOp(inputs, outputs, op.detach_region(0), maps, iterators, op.result_types)
    generic.location = op.location
    op.erase()
    return _with_attributes(generic, op.attributes)


def _with_attributes(op: Operation, attributes: dict[str, Attribute]) -> Operation:
    op.attributes |= attributes
    return op


def _element_types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [get_element_type_or_self(value.type) for value in values]


def _parse_comparison(parser: Parser, kind: Any) -> Operation:
    from xdsl.dialects.arith import FastMathFlagsAttr

    start, predicate = parser.pos, parser.parse_identifier()
    parser.parse_punctuation(",")
    names = parser.parse_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
    flags: list[Attribute] = []
    if kind.name == "arith.cmpf" and parser.parse_optional_keyword("fastmath"):
        flags.append(FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser)))
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    operands = parser.resolve_operands(names, [parser.parse_type()] * 2, start)
    return _with_attributes(kind(*operands, predicate, *flags), attributes)


def _parse_empty(parser: Parser, kind: Any) -> Operation:
    sizes = parser.parse_list(parser.Delimiter.PAREN, lambda: parser.parse_operand(IndexType()))
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return _with_attributes(kind(sizes, parser.parse_type()), attributes)


def _parse_with_trailing_attributes(parser: Parser, kind: type[Operation]) -> Operation:
    return _with_attributes(kind.parse(parser), parser.parse_optional_attr_dict())


def _parse_operands(parser: Parser, keyword: str, count: int) -> Sequence[SSAValue]:
    """`ins(%a, %b : A, B)` or the like."""
    start = parser.pos
    parser.parse_keyword(keyword)
    with parser.in_parens():
        names = parser.parse_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        parser.parse_punctuation(":")
        types = parser.parse_list(parser.Delimiter.NONE, parser.parse_type)
    if len(names) != count:
        parser.raise_error(f"expected {count} in {keyword}(...), not {len(names)}", start)
    return parser.resolve_operands(names, types, start)


def _parse_named(parser: Parser, kind: Any) -> Operation:
    """xDSL takes no `indexing_maps`, has no default strides, and builds bodies without casts."""
    from narrowcast.dialects.named_bodies import named_body

    attributes: dict[str, Attribute] = {}
    if parser.parse_optional_keyword("indexing_maps"):
        parser.parse_punctuation("=")
        attributes["indexing_maps"] = parser.parse_attribute()
    attributes |= parser.parse_optional_attr_dict()
    known = kind.get_irdl_definition().properties
    properties = {key: attributes.pop(key) for key in (*known, "cast") if key in attributes}
    for key in known.keys() & {"strides", "dilations"}:
        properties.setdefault(key, DenseIntOrFPElementsAttr.from_list(TensorType(i64, [2]), [1]))
    count = 1 if kind.name in ("linalg.copy", "linalg.fill") else 2
    inputs, outputs = _parse_operands(parser, "ins", count), _parse_operands(parser, "outs", 1)
    results = [parser.parse_type()] if parser.parse_optional_punctuation("->") else []
    unsigned = _takes_unsigned(properties.get("cast"))
    return kind.build(
        operands=[inputs, outputs],
        result_types=[results],
        properties=properties,
        attributes=attributes,
        regions=[named_body(kind.name, _element_types([*inputs, *outputs]), unsigned)],
    )


def _parse_reduce(parser: Parser, kind: Any) -> Operation:
    """xDSL lacks the short form, `linalg.reduce { arith.addf } ins...`."""
    from xdsl.dialects.linalg.ops import YieldOp

    combiner: type[Operation] | None = None
    settings: dict[str, Attribute] = {}
    if parser.parse_optional_punctuation("{"):
        start, name = parser.pos, parser.parse_identifier()
        if (combiner := parser.ctx.get_optional_op(name)) is None:
            parser.raise_error(f"unknown operation {name!r}", start)
        settings = parser.parse_optional_attr_dict()
        parser.parse_punctuation("}")
    operands = [*_parse_operands(parser, "ins", 1), *_parse_operands(parser, "outs", 1)]
    parser.parse_keyword("dimensions")
    parser.parse_punctuation("=")
    dimensions = parser.parse_list(parser.Delimiter.SQUARE, parser.parse_integer)
    attributes = parser.parse_optional_attr_dict()
    if combiner is None:
        arguments = parser.parse_list(parser.Delimiter.PAREN, lambda: _parse_argument(parser))
        body = parser.parse_region(arguments)
    else:
        body = Region(Block(arg_types=_element_types(operands)))
        element, total = body.block.args
        combined = combiner.create(
            operands=[total, element], result_types=[total.type], properties=settings
        )
        body.block.add_ops([combined, YieldOp(combined)])
    op = kind(*operands, DenseArrayBase.from_list(i64, dimensions), body)
    return _with_attributes(op, attributes)


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


_PARSERS: dict[str, Callable[[Parser, type[Operation]], Operation]] = {
    "arith.cmpf": _parse_comparison,
    "arith.cmpi": _parse_comparison,
    "tensor.empty": _parse_empty,
    "linalg.broadcast": _parse_with_trailing_attributes,
    "linalg.transpose": _parse_with_trailing_attributes,
    **dict.fromkeys(("linalg.copy", "linalg.fill", "linalg.matmul"), _parse_named),
    "linalg.pooling_nchw_max": _parse_named,
    **{
        f"linalg.conv_2d_{layouts}": _parse_named
        for layouts in [
            "nchw_fchw",
            "ngchw_fgchw",
            "ngchw_gfchw",
            "nhwc_fhwc",
            "nhwc_hwcf",
            "nhwgc_gfhwc",
        ]
    },
    "linalg.reduce": _parse_reduce,
}
