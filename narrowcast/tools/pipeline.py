"""Turns `-p PASS,PASS{option=value}` into passes, and runs them."""

import dataclasses
import re
from difflib import get_close_matches
from typing import get_args, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError

from narrowcast.errors import Error, one_line
from narrowcast.registry import PASSES

# xDSL takes 1e-5 for a word, so it is respelled as 1.0e-5. Quoted strings are passed over.
_BARE_EXPONENT = re.compile(r'"(?:\\.|[^"\\])*"|(?<=[=,])([-+]?\d+)([eE][-+]?\d+)(?=[,\s}])')


def parse(text: str) -> list[ModulePass]:
    respelled = _BARE_EXPONENT.sub(lambda m: f"{m[1]}.0{m[2]}" if m[1] else m[0], text)
    try:
        specs = list(parse_pipeline(respelled))
    except (ArgSpecParseError, ParseError) as error:
        cause = str(error).splitlines()[-1].strip()
        form = 'pass,pass{option=1 names="a/b,c"}'
        raise Error(f"cannot read the passes {text!r}: {cause}; the form is {form}") from None
    return [_instantiate(spec) for spec in specs]


def _instantiate(spec: ArgSpec) -> ModulePass:
    known = get_all_passes() | PASSES
    if spec.name not in known:
        similar = get_close_matches(spec.name, known, 1)
        cure = f"did you mean {similar[0]!r}?" if similar else "see --help"
        raise Error(f"unknown pass {spec.name!r}; {cure}")
    kind = known[spec.name]()
    types = get_type_hints(kind)
    names = [field.name for field in dataclasses.fields(kind) if field.name != "name"]
    options = spec.normalize_parameter_names().parameters
    for name, values in options.items():
        if name not in names:
            offered = ", ".join(names).replace("_", "-") or "none"
            raise Error(f"{spec.name} has no option {name!r}; it has {offered}")
        if float in (types[name], *get_args(types[name])):  # xDSL refuses 1 for a float.
            options[name] = tuple(float(x) if type(x) is int else x for x in values)
    try:
        return kind.from_spec(ArgSpec(spec.name, options))
    except ValueError as error:
        raise Error(f"bad option in {spec}: {error}") from None


def apply(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """Run a pass. An op that it makes without a location gets that of the op it stands in for."""
    sources = {op: [operand.owner for operand in op.operands] for op in module.walk()}
    try:
        step.apply(context, module)
    except DiagnosticException as error:
        raise Error(f"{step.name}: {one_line(str(error))}") from None
    # xDSL's rewriter drops locations. Going backwards reaches each user before what it uses.
    for op in module.walk(reverse=True):
        before = sources.get(op, ())
        for index, operand in enumerate(op.operands):
            new = operand.owner
            if isinstance(new, Operation) and isinstance(new.location, UnknownLoc):
                old = before[index] if index < len(before) else None
                new.location = old.location if isinstance(old, Operation) else op.location
