"""Damaged `.mlir` files."""

import re
from contextlib import suppress
from functools import cache
from io import StringIO
from pathlib import Path
from random import Random

from support import tensor_cases
from support.linalg_programs import random_program
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

import narrowcast
from narrowcast.frontends.mlir import new_context, parse, to_text, verify
from narrowcast.frontends.mlir.printer import Printer
from narrowcast.registry import PASSES
from stress.checks import load_or_none, require_clean, try_mutant
from stress.damage import NUMBERS, damage_list, damaged_bytes

QUICK_COUNT, FULL_COUNT = 250, 10_000

_TESTS = Path(__file__).parents[1]
_SOURCES = [
    "filecheck/dialects/*/*ops.mlir",
    "filecheck/dialects/quant/products.mlir",
    "filecheck/frontends/mlir/constants.mlir",
    "filecheck/frontends/mlir/locations.mlir",
    "filecheck/lowering/to_linalg/*.mlir",
    "filecheck/transforms/raise_cells.mlir",
    "data/reference/*.mlir",
    "data/upstream_programs.mlir",
]
_PASSES = ["infer-types", "amp-convert", "raise-cells", "quant-convert", "expand-layers"]
_PASSES += ["scalar-to-rank1", "convert-to-linalg"]
_COMPILED_SHARE = 0.25

_ELEMENTS = ["f16", "bf16", "f32", "f64", "i1", "i8", "ui8", "i16", "i32", "ui32", "i64", "index"]
_ELEMENTS += ["si8", "i0", "i7", "i128", "f80", "f8E4M3FN", "complex<f32>", "!amp.unknown", "none"]
_FLOATS = ["0.0", "-0.0", "-1.0", "0.5", "1.0e30", "1.0e400", "1.0e-45", "0x7FC00000", "0xFF800000"]

_ELEMENT = r"(?<![a-wyz_%])(?:b?f16|f32|f64|[us]?i\d+|index)\b"
_SIZE = r"(?<=[<x])(?:\d+|\?)(?=x)"

# Each kind of token, and what may stand in for one besides the others of its kind in the file.
_KINDS = {
    r'"[^"\n]*"': ['""', '"\\00"', '"\\FF"', '"é"', '"0x"', '"max"', '"mean"', '"reverse"'],
    r"%[\w#]+": [],
    r"-?\d+\.\d*(?:e[-+]?\d+)?": _FLOATS,
    r"(?<![a-wyz_%\d])-?\d+|\?": [*map(str, NUMBERS), "?", "?", "?", "9" * 30],
    _ELEMENT: _ELEMENTS,
    r"tensor<[^<>]*>": ["tensor<*xf32>", "tensor<f32>", "tensor<0xf32>", "f32", "memref<2xf32>"],
    r"\b[a-z]+\.[a-z_0-9]+": [],
    r"\[[^\[\]]*\]": ["[]", "[0]", "[-1]", "[0, 0]", "[1, 0]", "[[0]]", "[1, 2, 3, 4, 5]"],
    r"\b[a-z_]\w*": ["true", "false", "unit", "loc(unknown)"],
    r"[^\w\s]": [*"()[]{}<>,:=%@^#!*-", "->"],
}
_VARIATIONS = {
    _SIZE: ["?"] * 6 + ["0", "0", "1", "1", "2", "3", "17", "65537", str(2**31), str(2**62)],
    _ELEMENT: _ELEMENTS[:14],
    r"(?<=[ \[<])-?\d+(?![\w.])": list(map(str, NUMBERS)),
    r"-?\d+\.\d*(?:e[-+]?\d+)?": _FLOATS,
    r"%\w+(?=[, )\]](?![=:] *[a-z]+\.))": [],
    r"(?<=[(, ])d\d(?=[,) ])": ["d0", "d1", "0", "d0 + 1", "d0 * 2", "d0 floordiv 2", "1 - d0"],
}


def _generic(module):
    Printer(stream := StringIO(), print_generic_format=True, print_debuginfo=True).print_op(module)
    return stream.getvalue()


def _written_modules():
    for path in sorted(path for pattern in _SOURCES for path in _TESTS.glob(pattern)):
        for piece in path.read_text().split("// -----"):
            with suppress(narrowcast.Error):  # Some pieces are there to be refused.
                module = parse(piece)
                has_calls = any(isinstance(op, func.CallOp) for op in module.walk())
                if has_calls or not all(isinstance(op, func.FuncOp) for op in module.ops):
                    yield module
                else:
                    yield from (ModuleOp([op.clone()]) for op in module.ops)


@cache
def modules():
    """Valid ones, which between them hold every op of our dialects."""
    made = [tensor_cases.Cases(n).module(case, 1) for case in tensor_cases.CASES for n in range(3)]
    return [*_written_modules(), *made, *(random_program(n, length=1)[0] for n in range(12))]


@cache
def originals():
    return [to_text(module) for module in modules()], [_generic(module) for module in modules()]


def _damage_tokens(text, random):
    pattern, others = random.choice(list(_KINDS.items()))
    if not (found := list(re.finditer(pattern, text))):
        return _damage_tokens(text, random)
    old = random.choice(found)
    new = random.choice(others if others and random.random() < 0.7 else [x[0] for x in found])
    match random.randrange(10):
        case 0:
            new = ""
        case 1:
            new = f"{old[0]}, {new}"
        case 2 | 3:
            return _replace_all(text, pattern, old[0], new)
    return text[: old.start()] + new + text[old.end() :]


def _vary(text, random):
    """A change that often leaves the file valid, and so reaches the passes and the back end."""
    pattern, others = random.choice(list(_VARIATIONS.items()))
    if not (found := list(re.finditer(pattern, text))):
        return text
    old, new = random.choice(found), random.choice(others or [x[0] for x in found])
    if pattern in (_SIZE, _ELEMENT):
        return _replace_all(text, pattern, old[0], new)
    return text[: old.start()] + new + text[old.end() :]


def _replace_all(text, pattern, old, new):
    return re.sub(pattern, lambda each: new if each[0] == old else each[0], text)


def mutant(random):
    custom, generic = originals()
    original = text = random.choice(custom if random.random() < 0.75 else generic)
    if random.random() < 0.1:
        return damaged_bytes(text.encode(), random)
    is_gentle = random.random() < 0.55
    while text == original or random.random() < 0.15:
        if is_gentle:
            text = _vary(text, random)
        elif random.random() < 0.1:
            damage_list(lines := text.split("\n"), random)
            text = "\n".join(lines)
        else:
            text = _damage_tokens(text, random)
    return text.encode()


def _try_a_pass(module, step):
    """It may refuse the module, but must not leave it invalid."""
    try:
        step.apply(new_context(), module)
    except narrowcast.Error as error:
        require_clean(error)
    else:
        verify(module)


def case(seed, folder):
    random = Random(seed)
    if (module := load_or_none(folder / "mutant.mlir", mutant(random))) is None:
        return "refused"
    parse(to_text(module))
    _try_a_pass(module.clone(), PASSES[random.choice(_PASSES)]()())
    return try_mutant(module, random, _COMPILED_SHARE)
