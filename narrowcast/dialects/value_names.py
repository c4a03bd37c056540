"""Where the front ends leave the names of values, so that copies of the IR have them too."""

import re
from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue
from xdsl.utils.hints import isa

ALIASES = "narrowcast.aliases"
"""ONNX names: the value's own, and "node#k" if it is output k of a node.

An op has a list for each result, and an argument has one list.
"""

_NUMERIC_SUFFIX = re.compile(r"_\d+")
_NO_HINT = "_"


class _Hint(str):
    """A name hint that remembers its spelling, for xDSL turns %h_2 into %h and %0 into nothing.

    xDSL hands the hint itself on when it clones, retypes or replaces a value.
    """

    written: str

    def __bool__(self) -> bool:
        # xDSL refuses an empty hint, but numbers a value whose hint is false.
        return self != _NO_HINT or self.written == _NO_HINT


def write_name(value: SSAValue, name: str) -> None:
    """Give a value the SSA name that text has for it, less the %: "h_2", "0" or "pair#1"."""
    stem = name.partition("#")[0]
    end = len(stem)
    while (start := stem.rfind("_", 0, end)) >= 0 and _NUMERIC_SUFFIX.fullmatch(stem, start, end):
        end = start
    hint = _Hint(stem[:end] if SSAValue.is_valid_name(stem[:end]) else _NO_HINT)
    hint.written = name
    value.name_hint = hint


def written_name(value: SSAValue) -> str | None:
    """The name from `write_name`, unless a pass has renamed the value."""
    return value.name_hint.written if isinstance(value.name_hint, _Hint) else None


def aliases(value: SSAValue) -> list[str]:
    found: Attribute | None = None
    if isinstance(value, OpResult):
        lists = value.op.attributes.get(ALIASES)
        if isa(lists, ArrayAttr) and len(lists) == len(value.op.results):
            found = lists.data[value.index]
    else:
        found = argument_attributes(value).get(ALIASES)
    return [name.data for name in found] if isa(found, ArrayAttr[StringAttr]) else []


def set_aliases(value: SSAValue, names: Iterable[str]) -> None:
    """`value` is a result, or an argument of a function."""
    if isinstance(value, OpResult):
        lists = (names if each is value else aliases(each) for each in value.op.results)
        value.op.attributes[ALIASES] = ArrayAttr(ArrayAttr(map(StringAttr, x)) for x in lists)
    else:
        mark_argument(value, {ALIASES: ArrayAttr(map(StringAttr, names))})


def mark_argument(argument: SSAValue, attributes: Mapping[str, Attribute]) -> None:
    """Add to the attributes of a function's argument."""
    function = argument.owner.parent_op()
    assert isinstance(function, FuncOp)
    function.arg_attrs = ArrayAttr(
        DictionaryAttr(argument_attributes(each) | dict(attributes if each is argument else {}))
        for each in function.args
    )


def argument_attributes(value: SSAValue) -> dict[str, Attribute]:
    """The attributes of a function's argument. Other values have none."""
    if isinstance(value, BlockArgument) and value.block.prev_block is None:
        function = value.block.parent_op()
        if isinstance(function, FuncOp) and value.index < len(function.arg_attrs or ()):
            assert function.arg_attrs is not None
            return dict(function.arg_attrs.data[value.index].data)
    return {}
