"""Finds ops and values by the names that a user knows them by.

A name is a `loc("name")`, an ONNX node or value name, an argument's name or an SSA name. The last
needs its `%` only where one of the others is spelled the same. A pattern is a name or a glob,
followed by `:k` for result k of the op or `:*` for all its results.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import cast

from xdsl.dialects.builtin import CallSiteLoc, FusedLoc, LocationAttr, NameLoc, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from narrowcast.dialects.value_names import aliases, argument_attributes, written_name
from narrowcast.errors import Error
from narrowcast.signature import NAME

_RESULT = re.compile(r"(.+):([0-9]{1,9}|\*)", re.DOTALL)
_NODE_OUTPUT = re.compile(r"(.+)#([0-9]{1,9})", re.DOTALL)
_ADDED = StringAttr("narrowcast.added")


def split_patterns(option: str | Iterable[str | int]) -> list[str]:
    """The patterns of a pass option, which may be written "a,b" or a,b."""
    parts = [option] if isinstance(option, str) else map(str, option)
    return [name for part in parts for name in map(str.strip, part.split(",")) if name]


def location_names(location: Attribute) -> list[str]:
    match location:
        case NameLoc():
            return [location.desc.data, *location_names(location.location)]
        case CallSiteLoc():
            return location_names(location.callee)
        case FusedLoc() if location.metadata != _ADDED:
            parts = cast("Iterable[Attribute]", location.locations)
            return [name for part in parts for name in location_names(part)]
        case _:
            return []


def without_names(location: LocationAttr) -> LocationAttr:
    """The same place, for an op that is added beside a named one and must not answer for it."""
    return FusedLoc((location,), _ADDED)


class Names:
    """The names in a module, as it is now. Asking for an unknown one raises `narrowcast.Error`."""

    def __init__(self, root: Operation) -> None:
        self._located: dict[str, list[Operation]] = defaultdict(list)
        self._values: dict[str, list[SSAValue]] = defaultdict(list)
        # An ONNX node is many ops, so the importer says which values are its outputs.
        self._outputs: dict[str, list[tuple[int, SSAValue]]] = defaultdict(list)
        self._order: dict[Operation | SSAValue, int] = {}
        for op in root.walk():
            self._order[op] = len(self._order)
            for name in location_names(op.location):
                self._located[name].append(op)
            blocks = (block for region in op.regions for block in region.blocks)
            for value in (*op.results, *(argument for block in blocks for argument in block.args)):
                self._order[value] = len(self._order)
                for name in (*_stated_names(value), *_ssa_names(value)):
                    self._values[name].append(value)
                for output in filter(None, map(_NODE_OUTPUT.fullmatch, aliases(value))):
                    self._outputs[output[1]].append((int(output[2]), value))
        self._known = {*self._located, *self._values, *self._outputs}

    def is_glob(self, pattern: str) -> bool:
        """Whether the pattern is more than a name, which may itself hold `*`, `?` or `[`."""
        name, result = self._parse(pattern)
        return result == "*" or not self._exactly(name)

    def ops(self, pattern: str) -> list[Operation]:
        """All ops that bear a matching name or define a value that does, in the module's order."""
        name, result = self._parse(pattern)
        found: set[Operation] = set()
        if result is None:
            names = self._matching(name)
            found.update(op for each in names for op in self._located.get(each, ()))
            values = [value for each in names for value in self._values.get(each, ())]
        else:
            values = self.values(pattern)
        found.update(value.op for value in values if isinstance(value, OpResult))
        return sorted(found, key=self._order.__getitem__)

    def values(self, pattern: str) -> list[SSAValue]:
        """The values that match, in the module's order. An op's name means its first result."""
        name, result = self._parse(pattern)
        found = {value for each in self._matching(name) for value in self._named(each, result)}
        if not found:
            raise Error(f"{name!r} has no result" + (f" {result}" if result else ""))
        return self.in_order(found)

    def in_order(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return sorted(values, key=self._order.__getitem__)

    def _parse(self, pattern: str) -> tuple[str, str | None]:
        # Models from TensorFlow have values that are called "dense:0".
        parts = None if self._exactly(pattern) else _RESULT.fullmatch(pattern)
        return (parts[1], parts[2]) if parts else (pattern, None)

    def _exactly(self, name: str) -> list[str]:
        return [each for each in (name, f"%{name}") if each in self._known][:1]

    def _matching(self, name: str) -> list[str]:
        found = self._exactly(name) or [
            each
            for each in self._known
            if fnmatchcase(each, name) or fnmatchcase(each.removeprefix("%"), name)
        ]
        if not found:
            spellings = {each.removeprefix("%") for each in self._known}
            nearest = get_close_matches(name.removeprefix("%"), spellings, 3, cutoff=0.3)
            cure = f"; did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
            raise Error(f"nothing is named {name!r}{cure}")
        return found

    def _named(self, name: str, result: str | None) -> Iterator[SSAValue]:
        values = self._values.get(name, [])
        if name.startswith("%"):
            values = _without_steps(values)
        if name in self._outputs:
            outputs = self._outputs[name]
            yield from (value for k, value in outputs if result == "*" or k == int(result or 0))
            if result is not None:
                return
        else:
            for op in _last_steps(self._located.get(name, ())):
                yield from _chosen(op.results, result or "0")
        for value in values:
            siblings = value.op.results if isinstance(value, OpResult) else [value]
            yield from [value] if result is None else _chosen(siblings, result)


def _chosen(results: Iterable[SSAValue], result: str) -> list[SSAValue]:
    return [value for k, value in enumerate(results) if result == "*" or k == int(result)]


def _stated_names(value: SSAValue) -> list[str]:
    names = [name for name in aliases(value) if not _NODE_OUTPUT.fullmatch(name)]
    if isinstance(value, BlockArgument):
        if isinstance(name := argument_attributes(value).get(NAME), StringAttr):
            names.insert(0, name.data)
        # An argument with no location of its own has that of the op around it.
        around = value.block.parent_op()
        inherited = location_names(around.location) if around else []
        names += [name for name in location_names(value.location) if name not in inherited]
    return names


def _ssa_names(value: SSAValue) -> list[str]:
    name = written_name(value) or value.name_hint
    if not name:
        return []
    return [f"%{name}", f"%{name[:-2]}"] if name.endswith("#0") else [f"%{name}"]


def _last_steps(ops: Iterable[Operation]) -> list[Operation]:
    """Of ops that share a name, those that are not just a step on the way to another of them."""
    group = dict.fromkeys(op for op in ops if op.results)

    def is_within(op: Operation | None) -> bool:
        return op is not None and (op in group or is_within(op.parent_op()))

    def is_step(op: Operation) -> bool:
        users = [use.operation for result in op.results for use in result.uses]
        return is_within(op.parent_op()) or (bool(users) and all(map(is_within, users)))

    return [op for op in group if not is_step(op)]


def _without_steps(values: list[SSAValue]) -> list[SSAValue]:
    """xDSL gives a replaced value's very hint to every op that the replacement is made of."""
    heirs: dict[int, list[Operation]] = defaultdict(list)
    for value in values:
        if isinstance(value, OpResult):
            heirs[id(value.name_hint)].append(value.op)
    last = {op for ops in heirs.values() for op in _last_steps(ops)}
    return [value for value in values if not isinstance(value, OpResult) or value.op in last]
