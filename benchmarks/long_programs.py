"""Programs of any length, in the shapes that make a careless pass quadratic."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

_TYPES = """
!t = tensor<4x16xf32>
!row = tensor<1x16xf32>
!open = tensor<?x16xf32>
!half = tensor<4x16xf16>
!image = tensor<1x16x2x2xf32>
!steps = tensor<4x1x16xf32>
!state = tensor<1x1x16xf32>
!p = tensor<2176xf32>
!w = tensor<16x16xf32>
"""
_ARGUMENTS = "%x: !t, %open: !open, %n: index, %rows: tensor<4xi64>, %h: !state, %p: !p"

_RESULT = "// Returned: "

Lines = Iterator[str]
_Link = Callable[[str, str, int], Lines]


def _apply(result: str, kind: str, *operands: str, type: str = "!t") -> str:
    types = ", ".join([type] * len(operands))
    return f'{result} = scalar.elementwise "{kind}" {", ".join(operands)} : ({types}) -> {type}'


def _dense(result: str, number: int, type: str) -> str:
    return f"{result} = arith.constant dense<{number + 1}.0e-3> : {type}"


def _function(name: str, start: str) -> str:
    """`start` makes %y of %x."""
    rest = f"{_apply('%z', 'neg', '%y')} func.return %z : !t"
    return f"func.func private @{name}(%x: !t) -> !t {{ {start} {rest} }}"


# A link takes the !t called `old` to one called `new`, whose name starts all that it defines.


def _chain(new: str, old: str, number: int) -> Lines:
    yield _apply(new, "abs" if number % 2 else "neg", old)


def _uses(new: str, old: str, number: int) -> Lines:
    yield _apply(new, "sub", old, "%shared")


def _scalars(new: str, old: str, number: int) -> Lines:
    yield f"{new}_x = tensor.extract {old}[%zero, %zero] : !t"
    yield f"{new}_n = arith.constant {number + 1}.0 : f32"
    yield f"{new}_y = arith.addf {new}_x, {new}_n : f32"
    yield f"{new} = tensor.insert {new}_y into {old}[%n, %zero] : !t"


def _updates(new: str, old: str, number: int) -> Lines:
    window = f"[{number % 4}, 0] [1, 16] [1, 1]"
    yield f"{new}_old = tensor.extract_slice %shared{window} : !t to !row"
    yield _apply(f"{new}_row", "neg", f"{new}_old", type="!row")
    yield f"{new} = tensor.insert_slice {new}_row into {old}{window} : !row into !t"


def _versions(new: str, old: str, number: int) -> Lines:
    yield f"{new}_x = tensor.extract {old}[%zero, %zero] : !t"
    yield f"{new} = tensor.insert {new}_x into %shared[%zero, %one] : !t"


def _gathers(new: str, old: str, number: int) -> Lines:
    yield f"{new} = scalar.take {old} at %rows along 0 : (!t, tensor<4xi64>) -> !t"


def _equalities(new: str, old: str, number: int) -> Lines:
    yield f"{new}_c = arith.constant {number} : index"
    yield f"{new}_n = arith.minui %n, {new}_c : index"
    window = f"[0, 0] [{new}_n, 16] [1, 1]"
    yield f"{new}_o = tensor.extract_slice {old}{window} : !t to !open"
    yield f"{new}_s = arith.addf %open, {new}_o : !open"
    yield f"{new} = tensor.insert_slice {new}_s into {old}{window} : !open into !t"


def _constants(new: str, old: str, number: int) -> Lines:
    yield _dense(f"{new}_c", number, "tensor<4x16xf32>")
    yield _apply(f"{new}_d", "neg", f"{new}_c", type="tensor<4x16xf32>")
    yield f'{new} = scalar.elementwise "mul" {old}, {new}_d : (!t, tensor<4x16xf32>) -> !t'


def _halves(new: str, old: str, number: int) -> Lines:
    yield f"{new}_h = amp.cast {old} to f16 : !t -> !half"
    yield _apply(f"{new}_e", "exp", f"{new}_h", type="!half")
    yield f"{new} = amp.cast {new}_e to f32 : !half -> !t"


def _reductions(new: str, old: str, number: int) -> Lines:
    yield f'{new}_s = scalar.reduce "sum" {old} : (!t) -> tensor<f32>'
    yield f'{new} = scalar.elementwise "div" {old}, {new}_s : (!t, tensor<f32>) -> !t'


def _sizes(new: str, old: str, number: int) -> Lines:
    yield f"{new}_o = tensor.extract_slice {old}[0, 0] [%n, 16] [1, 1] : !t to !open"
    yield _apply(f"{new}_s", "add", f"{new}_o", "%open", type="!open")
    yield f"{new} = tensor.insert_slice {new}_s into {old}[0, 0] [%n, 16] [1, 1] : !open into !t"


def _functions(new: str, old: str, number: int) -> Lines:
    yield f"{new} = func.call @{new[1:]}({old}) : (!t) -> !t"
    yield _function(new[1:], _apply("%y", "abs", "%x"))


def _loops(new: str, old: str, number: int) -> Lines:
    yield f"{new} = scf.for %i = %zero to %n step %one iter_args(%y = {old}) -> (!t) {{"
    yield _apply("%z", "neg", "%y")
    yield "scf.yield %z : !t }"


def _branches(new: str, old: str, number: int, type: str = "!t") -> Lines:
    yield f"{new} = scf.if %flag -> ({type}) {{"
    yield _apply("%z", "neg", old, type=type)
    yield f"scf.yield %z : {type} }} else {{ scf.yield {old} : {type} }}"


def _matmuls(new: str, old: str, number: int) -> Lines:
    yield _dense(f"{new}_w", number, "!w")
    yield f"{new} = scalar.matmul {old}, {new}_w : (!t, !w) -> !t"


def _convolutions(new: str, old: str, number: int) -> Lines:
    yield _dense(f"{new}_k", number, "tensor<16x16x3x3xf32>")
    yield f"{new}_i = scalar.reshape {old} to [1, 16, 2, 2] : (!t) -> !image"
    yield f"{new}_o = scalar.conv {new}_i, {new}_k pads [1, 1, 1, 1]"
    yield ": (!image, tensor<16x16x3x3xf32>) -> !image"
    yield f"{new} = scalar.reshape {new}_o to [4, 16] : (!image) -> !t"


def _layers(new: str, old: str, number: int) -> Lines:
    yield f"{new}_x = scalar.reshape {old} to [4, 1, 16] : (!t) -> !steps"
    yield f"{new}_y = rnn.lstm({new}_x, %p, %h, %h) <state_size = 16, num_layers = 1>"
    yield ": (!steps, !p, !state, !state) -> !steps"
    yield f"{new} = scalar.reshape {new}_y to [4, 16] : (!steps) -> !t"


def _cells(new: str, old: str, number: int) -> Lines:
    """The steps of a GRU, spelled out."""
    for gate in "zrg":
        yield f"{new}_x{gate} = scalar.matmul %shared, %w{gate} : (!t, !w) -> !t"
        yield f"{new}_h{gate} = scalar.matmul {old}, %r{gate} : (!t, !w) -> !t"
    for gate in "zr":
        yield _apply(f"{new}_s{gate}", "add", f"{new}_x{gate}", f"{new}_h{gate}")
        yield _apply(f"{new}_{gate}", "sigmoid", f"{new}_s{gate}")
    yield _apply(f"{new}_reset", "mul", f"{new}_r", f"{new}_hg")
    yield _apply(f"{new}_sg", "add", f"{new}_xg", f"{new}_reset")
    yield _apply(f"{new}_g", "tanh", f"{new}_sg")
    yield _apply(f"{new}_gap", "sub", old, f"{new}_g")
    yield _apply(f"{new}_kept", "mul", f"{new}_z", f"{new}_gap")
    yield _apply(new, "add", f"{new}_g", f"{new}_kept")


# A shape takes the !t called `old` to `%{name}`, through that many links.


def _row(link: _Link, name: str, old: str, count: int) -> Lines:
    names = [*(f"%{name}{number}_" for number in range(count - 1)), f"%{name}"]
    for number, pair in enumerate(zip(names, [old, *names])):
        yield from link(*pair, number)


def _parts(name: str, old: str, count: int) -> Lines:
    """These are all alive at once."""
    for number in range(count):
        yield from _uses(f"%{name}_{number}", old, number)


def _fan(name: str, old: str, count: int) -> Lines:
    yield from _parts(name, old, count)
    parts, whole = [f"%{name}_{number}" for number in range(count)], f"tensor<{4 * count}x16xf32>"
    yield f"%{name}_all = scalar.concat {', '.join(parts)} along 0"
    yield f": ({', '.join(['!t'] * count)}) -> {whole}"
    yield f"%{name} = tensor.extract_slice %{name}_all[%n, 0] [4, 16] [1, 1] : {whole} to !t"


def _terms(name: str, old: str, count: int) -> Lines:
    def add(new: str, total: str, number: int) -> Lines:
        yield _apply(new, "add", total, f"%{name}_{number}")

    yield from _parts(name, old, count)
    yield from _row(add, name, old, count)


def _results(name: str, old: str, count: int) -> Lines:
    yield from _parts(name, old, count)
    yield from (f"{_RESULT}%{name}_{number}" for number in range(count))
    yield _apply(f"%{name}", "neg", old)


def _body(name: str, old: str, count: int) -> Lines:
    """Branches in one loop, on a tensor of a dynamic size."""
    yield f"%{name}_in = tensor.cast {old} : !t to !open"
    yield f"%{name}_out = scf.for %i = %zero to %n step %one iter_args(%y = %{name}_in) -> !open {{"
    yield from _row(partial(_branches, type="!open"), f"{name}_step", "%y", count)
    yield f"scf.yield %{name}_step : !open }}"
    yield f"%{name} = tensor.cast %{name}_out : !open to !t"


def _carried(name: str, old: str, count: int) -> Lines:
    """One loop with many tensors that grow, so that each has a new buffer at each trip."""

    def add(new: str, total: str, number: int) -> Lines:
        yield f"{new}_o = tensor.extract_slice %{name}_all#{number}[0, 0] [4, 16] [1, 1]"
        yield f": !open to !t {_apply(new, 'add', total, f'{new}_o')}"

    states, types = [f"%state{number}" for number in range(count)], ", ".join(["!open"] * count)
    yield f"%{name}_all:{count} = scf.for %i = %zero to %n step %one"
    yield f"iter_args({', '.join(f'{x} = %open' for x in states)}) -> ({types}) {{"
    for state in states:
        yield f"{state}_next = scalar.concat {state}, {old} along 0 : (!open, !t) -> !open"
    yield f"scf.yield {', '.join(f'{x}_next' for x in states)} : {types} }}"
    yield from _row(add, name, old, count)


def _calls(name: str, old: str, count: int) -> Lines:
    """Each function calls the one before."""
    yield f"%{name} = func.call @{name}{count}({old}) : (!t) -> !t"
    for number in range(count + 1):
        inner = f"func.call @{name}{number - 1}(%x) : (!t) -> !t"
        yield _function(f"{name}{number}", f"%y = {inner}" if number else _apply("%y", "abs", "%x"))


# In a mix, each shape has one link for this many of the chain's.
SHAPES: dict[str, tuple[Callable[[str, str, int], Lines], int]] = {
    "chain": (partial(_row, _chain), 1),
    "uses": (partial(_row, _uses), 2),
    "fan": (_fan, 3),
    "terms": (_terms, 3),
    "results": (_results, 5),
    "scalars": (partial(_row, _scalars), 1),
    "updates": (partial(_row, _updates), 5),
    "versions": (partial(_row, _versions), 5),
    "gathers": (partial(_row, _gathers), 10),
    "constants": (partial(_row, _constants), 5),
    "halves": (partial(_row, _halves), 10),
    "reductions": (partial(_row, _reductions), 10),
    "sizes": (partial(_row, _sizes), 15),
    "equalities": (partial(_row, _equalities), 15),
    "functions": (partial(_row, _functions), 5),
    "calls": (_calls, 5),
    "loops": (partial(_row, _loops), 5),
    "branches": (partial(_row, _branches), 5),
    "body": (_body, 10),
    "carried": (_carried, 60),
    "matmuls": (partial(_row, _matmuls), 10),
    "convolutions": (partial(_row, _convolutions), 30),
    "layers": (partial(_row, _layers), 60),
    "cells": (partial(_row, _cells), 60),
}


def mlir_text(shapes: Sequence[str], links: int) -> str:
    """One function that goes through each shape in turn, and the functions that it calls."""
    lines = [
        "%zero = arith.constant 0 : index",
        "%one = arith.constant 1 : index",
        "%flag = arith.cmpi eq, %n, %one : index",
        *(_dense(f"%{a}{b}", n, "!w") for n, (a, b) in enumerate(product("wr", "zrg"))),
        _apply("%shared", "abs", "%x"),
    ]
    old, least = "%x", min(SHAPES[name][1] for name in shapes)
    for name in shapes:
        shape, rarity = SHAPES[name]
        lines += shape(name, old, max(1, round(links * least / rarity)))
        old = f"%{name}"
    results = [old, *(line.removeprefix(_RESULT) for line in lines if line.startswith(_RESULT))]
    types = ", ".join(["!t"] * len(results))
    return "\n".join(
        [
            _TYPES,
            *(line for line in lines if line.startswith("func.func")),
            f"func.func @main({_ARGUMENTS}) -> ({types}) {{",
            *(line for line in lines if not line.startswith("func.func")),
            f"func.return {', '.join(results)} : {types} }}",
        ]
    )


def onnx_model(nodes: int) -> ModelProto:
    """Layers in a row, with a reshape by a computed shape and a branch that lives to the end."""
    made, constants, taps, old = [], [], [], "x"
    for number in range(max(1, nodes // 6)):
        w, dot, total, shape, tap, new = (f"{name}{number}" for name in "wptsry")
        constants.append(numpy_helper.from_array(np.full((16, 16), number, np.float32), w))
        made += [
            helper.make_node("MatMul", [old, w], [dot], name=dot),
            helper.make_node("Add", [dot, "x"], [total], name=total),
            helper.make_node("Shape", [total], [shape], name=shape),
            helper.make_node("Relu", [total], [tap], name=tap),
            helper.make_node("Reshape", [tap, shape], [f"{new}_"], name=f"{new}_"),
            helper.make_node("Tanh", [f"{new}_"], [new], name=new),
        ]
        taps.append(tap)
        old = new
    made.append(helper.make_node("Concat", [*taps, old], ["y"], axis=0))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [f"{n}_rows", 16]) for n in "xy")
    graph = helper.make_graph(made, "layers", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
