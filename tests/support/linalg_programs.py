"""Seeded random programs in upstream dialects.

Their numbers are small integers, so that every order of evaluation gives exactly the same result.
"""

import random
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import numpy as np

from narrowcast.dialects.arrays import dtype_of
from narrowcast.frontends.mlir import parse

SIZES = [1, 1, 2, 3, 4, 5, 8, 9, 16, 33, 37]
BINARY = {
    "f": ["addf", "subf", "mulf", "maximumf", "minnumf"],
    "i": ["addi", "subi", "muli", "maxsi", "minsi", "xori"],
}
COMBINERS = {"f": ["addf", "maximumf", "minnumf"], "i": ["addi", "maxsi", "xori", "ori"]}
MAX_ELEMENTS = 6000


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    type: str


def random_program(seed, element="f32", length=12):
    """A module, and arguments for it."""
    writer = _Writer(seed, element)
    for _ in range(length):
        writer.step()
    results = [writer.scope[-1], *writer.random.choices(writer.scope, k=3)]
    writer.lines.append(f"return {_names(results)} : {_types(results)}")
    parameters = ", ".join(f"{value.name}: {value.type}" for value in writer.parameters)
    body = "\n".join(writer.lines)
    module = parse(f"func.func @main({parameters}) -> ({_types(results)}) {{\n{body}\n}}")
    dtype = dtype_of(module.body.block.first_op.function_type.outputs.data[0].element_type)
    return module, [writer.numbers(value.shape).astype(dtype) for value in writer.parameters]


def _names(values):
    return ", ".join(value.name for value in values)


def _types(values):
    return ", ".join(value.type for value in values)


def _list(items):
    return f"[{', '.join(map(str, items))}]"


class _Writer:
    def __init__(self, seed, element):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.element, self.kind = element, "i" if element[0] == "i" else "f"
        self.counter, self.lines, self.parameters, self.scope = count(), [], [], []
        self.depth = 0
        self.tensor(self.shape())

    def numbers(self, shape):
        return self.rng.integers(-3, 4, shape)

    def shape(self, rank=None):
        rank = self.random.choice([0, 1, 2, 2, 2, 3]) if rank is None else rank
        sizes = [0, *SIZES] if self.random.random() < 0.1 else SIZES
        return tuple(self.random.choices(sizes[:8] if rank > 2 else sizes, k=rank))

    def type(self, sizes):
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{self.element}>"

    def vague(self, shape):
        return ["?" if self.random.random() < 0.3 else size for size in shape]

    def name(self):
        return f"%v{next(self.counter)}"

    def emit(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def scalar(self, number):
        return self.emit(f"arith.constant {self.literal(number)} : {self.element}")

    def literal(self, number):
        return float(number) if self.kind == "f" else int(number)

    def cast(self, value, type):
        name = self.emit(f"tensor.cast {value.name} : {value.type} to {type}")
        return Value(name, value.shape, type)

    def static(self, value):
        return self.cast(value, self.type(value.shape))

    def keep(self, value):
        self.scope.append(value)
        return value

    def pick(self, fits=lambda value: True):
        found = [value for value in self.scope if fits(value)]
        return (
            self.random.choice(found[-4:] if self.random.random() < 0.7 else found)
            if found
            else None
        )

    def tensor(self, shape):
        """A value of this shape: an old one, a constant or an argument."""
        if (old := self.pick(lambda value: value.shape == shape)) and self.random.random() < 0.8:
            return old
        if 0 not in shape and self.random.random() < 0.4:
            numbers = np.vectorize(self.literal)(self.numbers(shape)).tolist()
            name = self.emit(f"arith.constant dense<{numbers}> : {self.type(shape)}")
            return self.keep(Value(name, shape, self.type(shape)))
        self.parameters.append(Value(self.name(), shape, self.type(self.vague(shape))))
        return self.keep(self.parameters[-1])

    def empty(self, shape):
        sizes = self.vague(shape)
        dynamic = ", ".join(self.index(n) for n, size in zip(shape, sizes) if size == "?")
        return Value(
            self.emit(f"tensor.empty({dynamic}) : {self.type(sizes)}"), shape, self.type(sizes)
        )

    def bounded(self, name):
        high, low = ("minimumf", "maximumf") if self.kind == "f" else ("minsi", "maxsi")
        name = self.emit(f"arith.{high} {name}, {self.scalar(5)} : {self.element}")
        return self.emit(f"arith.{low} {name}, {self.scalar(-5)} : {self.element}")

    def generic(self, rank, inputs, outputs, body):
        """Each operand comes with the loops, or expressions less their first "d", that index it."""
        loops = ", ".join(f"d{loop}" for loop in range(rank))
        maps = [
            f"affine_map<({loops}) -> ({', '.join(f'd{index}' for index in at)})>"
            for _, at in inputs + outputs
        ]
        kinds = ['"parallel"' if n in outputs[0][1] else '"reduction"' for n in range(rank)]
        ins, outs = ([value for value, _ in side] for side in (inputs, outputs))
        results = [Value(self.name(), value.shape, value.type) for value in outs]
        arguments = [self.name() for _ in maps]
        self.lines += [
            f"{_names(results)} = linalg.generic {{indexing_maps = {_list(maps)}, "
            f"iterator_types = {_list(kinds)}}} ins({_names(ins)} : {_types(ins)}) "
            f"outs({_names(outs)} : {_types(outs)}) {{",
            f"^body({', '.join(f'{name}: {self.element}' for name in arguments)}):",
        ]
        yielded = body(*arguments)
        types = ", ".join([self.element] * len(outs))
        self.lines += [f"linalg.yield {', '.join(yielded)} : {types}", f"}} -> ({_types(outs)})"]
        return results

    def binary(self, a, b, names=BINARY):
        return self.emit(f"arith.{self.random.choice(names[self.kind])} {a}, {b} : {self.element}")

    def elementwise(self, first=None):
        first = first or self.pick()
        loops = list(range(len(first.shape)))
        part = self.random.sample(loops, self.random.randint(0, len(loops)))
        other = self.tensor(tuple(first.shape[loop] for loop in part))
        outputs = []
        for number in range(self.random.choice([1, 1, 2])):
            order = self.random.sample(loops, len(loops)) if number else loops
            outputs.append((self.tensor(tuple(first.shape[loop] for loop in order)), order))

        def body(a, b, *old):
            mixed = self.binary(a, b)
            return [self.bounded(self.binary(mixed, self.random.choice([a, x]))) for x in old]

        return self.generic(len(loops), [(first, loops), (other, part)], outputs, body)

    def clamped(self, value):
        loops = list(range(len(value.shape)))
        output = self.empty(value.shape), loops
        return self.generic(len(loops), [(value, loops)], [output], lambda x, _: [self.bounded(x)])

    def reduction(self):
        source = self.pick()
        loops = list(range(len(source.shape)))
        kept = self.random.sample(loops, self.random.randint(0, len(loops)))
        output = self.tensor(tuple(source.shape[loop] for loop in kept)), kept

        def body(x, total):
            return [self.binary(total, x, COMBINERS)]

        return self.clamped(*self.generic(len(loops), [(source, loops)], [output], body))

    def multiply_add(self, a, b, total):
        product = self.emit(f"arith.mul{self.kind} {a}, {b} : {self.element}")
        return [self.emit(f"arith.add{self.kind} {total}, {product} : {self.element}")]

    def matmul(self):
        left = self.pick(lambda value: 1 <= len(value.shape) <= 3) or self.tensor(self.shape(2))
        rank = len(left.shape)
        sizes, column = [*left.shape, self.random.choice(SIZES)], rank
        depth = self.random.randrange(rank)
        rows = [loop for loop in range(rank) if loop != depth]
        right = [*self.random.sample(rows, self.random.randint(0, len(rows) // 2)), depth, column]
        self.random.shuffle(right)
        out = [*rows, column] if self.random.random() < 0.8 else [column, *rows]
        inputs = [(left, range(rank)), (self.tensor(tuple(sizes[n] for n in right)), right)]
        output = self.tensor(tuple(sizes[n] for n in out)), out
        return self.clamped(*self.generic(rank + 1, inputs, [output], self.multiply_add))

    def convolution(self):
        width, taps, channels, filters = (self.random.choice(SIZES[:9]) for _ in range(4))
        image = self.tensor((2 * width + taps, channels)), ["0 * 2 + d2", 3]
        kernel = self.tensor((taps, channels, filters)), [2, 3, 1]
        out = self.random.choice([[0, 1], [1, 0]])
        output = self.tensor(tuple((width, filters)[n] for n in out)), out
        return self.clamped(*self.generic(4, [image, kernel], [output], self.multiply_add))

    def window(self, shape):
        """The text of a slice of this shape, and its sizes."""
        offsets, sizes, strides = [], [], []
        for extent in shape:
            strides.append(self.random.choice([1, 1, 1, 2]))
            offset = self.random.randrange(extent)
            sizes.append(self.random.randint(1, -((offset - extent) // strides[-1])))
            offsets.append(self.index(offset) if self.random.random() < 0.4 else offset)
        return f"{_list(offsets)} {_list(sizes)} {_list(strides)}", tuple(sizes)

    def sliceable(self):
        return self.pick(lambda value: value.shape and all(value.shape)) or self.tensor((5, 9))

    def extract_slice(self, whole=None, window=None):
        whole = whole or self.sliceable()
        text, sizes = window or self.window(whole.shape)
        type = self.type(sizes)
        return [
            Value(
                self.emit(f"tensor.extract_slice {whole.name}{text} : {whole.type} to {type}"),
                sizes,
                type,
            )
        ]

    def insert_slice(self, whole=None):
        whole = whole or self.sliceable()
        text, sizes = window = self.window(whole.shape)
        part = self.tensor(sizes)
        if self.random.random() < 0.6:
            shifted = self.window(whole.shape)
            (old,) = self.extract_slice(whole, shifted if shifted[1] == sizes else window)
            part = self.elementwise(self.random.choice([old, part]))[0]
        if part.type != self.type(sizes):
            part = self.static(part)
        name = self.emit(
            f"tensor.insert_slice {part.name} into {whole.name}{text} : "
            f"{part.type} into {whole.type}"
        )
        return [Value(name, whole.shape, whole.type)]

    def move_element(self):
        source, whole = self.sliceable(), self.sliceable()
        take, put = (
            _list(self.index(self.random.randrange(n)) for n in x.shape) for x in (source, whole)
        )
        element = self.emit(f"tensor.extract {source.name}{take} : {source.type}")
        name = self.emit(f"tensor.insert {element} into {whole.name}{put} : {whole.type}")
        return [Value(name, whole.shape, whole.type)]

    def reshape(self):
        source = self.static(self.pick(lambda value: len(value.shape) > 1) or self.tensor((4, 9)))
        groups, flat = _list([_list(range(len(source.shape)))]), (int(np.prod(source.shape)),)
        name = self.emit(
            f"tensor.collapse_shape {source.name} {groups} : {source.type} into {self.type(flat)}"
        )
        shape = source.shape[::-1]
        again = self.emit(
            f"tensor.expand_shape {name} {groups} output_shape {_list(shape)} : "
            f"{self.type(flat)} into {self.type(shape)}"
        )
        return [Value(name, flat, self.type(flat)), Value(again, shape, self.type(shape))]

    def joined(self, parts, axis, sizes):
        operands = f"{_names(parts)} : ({_types(parts)})"
        return self.emit(f"tensor.concat dim({axis}) {operands} -> {self.type(sizes)}")

    def concat(self):
        first = self.sliceable()
        axis, other = self.random.randrange(len(first.shape)), list(first.shape)
        other[axis] = self.random.choice(SIZES[:6])
        parts = [self.static(first), self.static(self.tensor(tuple(other)))]
        other[axis] += first.shape[axis]
        return [Value(self.joined(parts, axis, other), tuple(other), self.type(other))]

    def pad(self):
        source = self.static(self.sliceable())
        low, high = ([self.random.randint(0, 2) for _ in source.shape] for _ in range(2))
        shape, border = tuple(map(sum, zip(low, source.shape, high))), self.scalar(2)
        arguments = ", ".join(f"{self.name()}: index" for _ in shape)
        name = self.emit(
            f"tensor.pad {source.name} low{_list(low)} high{_list(high)} {{ ^body({arguments}): "
            f"tensor.yield {border} : {self.element} }} : {source.type} to {self.type(shape)}"
        )
        return [Value(name, shape, self.type(shape))]

    @contextmanager
    def inside(self, *arguments):
        outer, self.scope, self.depth = self.scope, [*self.scope, *arguments], self.depth + 1
        yield
        self.scope, self.depth = outer, self.depth - 1

    def next_state(self, state):
        """New values for some state: updates of it, each other's values, or anything else."""
        for _ in range(self.random.randint(0, 2)):
            self.step()
        following = []
        for value in state:
            ways = [self.elementwise, lambda value: [self.tensor(value.shape)]]
            if value.shape and all(value.shape):
                ways.append(self.insert_slice)
            new = self.keep(self.random.choice(ways)(value)[0])
            following.append(new if new.type == value.type else self.cast(new, value.type))
        return following

    def state(self):
        first = self.pick()
        return [first, *(self.tensor(first.shape) for _ in range(self.random.randint(0, 2)))]

    def renamed(self, values):
        return [Value(self.name(), value.shape, value.type) for value in values]

    def start_loop(self, trips, initial):
        bounds = f"{self.index(0)} to {self.index(trips)} step {self.index(1)}"
        state, results = self.renamed(initial), self.renamed(initial)
        pairs = ", ".join(f"{new.name} = {old.name}" for new, old in zip(state, initial))
        self.lines.append(
            f"{_names(results)} = scf.for {self.name()} = {bounds} iter_args({pairs}) "
            f"-> ({_types(state)}) {{"
        )
        return state, results

    def finish(self, values, closing="}"):
        self.lines += [f"scf.yield {_names(values)} : {_types(values)}", closing]

    def loop(self):
        state, results = self.start_loop(self.random.randint(0, 3), self.state())
        with self.inside(*state):
            self.finish(self.next_state(state))
        return results

    def growing_loop(self):
        part, trips = self.static(self.sliceable()), self.random.randint(0, 3)
        sizes = ["?", *part.shape[1:]]
        (state,), (result,) = self.start_loop(trips, [self.cast(part, self.type(sizes))])
        with self.inside():
            parts = [state, self.static(self.elementwise(part)[0])]
            self.random.shuffle(parts)
            self.finish([Value(self.joined(parts, 0, sizes), (), state.type)])
        return [Value(result.name, (part.shape[0] * (trips + 1), *part.shape[1:]), result.type)]

    def while_loop(self):
        initial = self.state()
        zero, one, trips = self.index(0), self.index(1), self.index(self.random.randint(0, 3))
        before, after, results = (self.renamed(initial) for _ in range(3))
        i, j, types = self.name(), self.name(), f"index, {_types(initial)}"
        pairs = ", ".join(f"{new.name} = {old.name}" for new, old in zip(before, initial))
        self.lines.append(
            f"{self.name()}, {_names(results)} = scf.while ({i} = {zero}, {pairs}) : "
            f"({types}) -> ({types}) {{"
        )
        with self.inside(*before):
            passed = self.next_state(before) if self.random.random() < 0.5 else before
            goes_on = self.emit(f"arith.cmpi slt, {i}, {trips} : index")
        arguments = ", ".join(f"{value.name}: {value.type}" for value in after)
        self.lines += [
            f"scf.condition({goes_on}) {i}, {_names(passed)} : {types}",
            f"}} do {{ ^body({j}: index, {arguments}):",
        ]
        with self.inside(*after):
            counter = Value(self.emit(f"arith.addi {j}, {one} : index"), (), "index")
            self.finish([counter, *self.next_state(after)])
        return results

    def branches(self):
        state, source = self.state(), self.sliceable()
        origin = _list(self.index(0) for _ in source.shape)
        element = self.emit(f"tensor.extract {source.name}{origin} : {source.type}")
        comparison = "cmpf olt" if self.kind == "f" else "cmpi slt"
        condition = self.emit(f"arith.{comparison}, {element}, {self.scalar(0)} : {self.element}")
        results = self.renamed(state)
        self.lines.append(f"{_names(results)} = scf.if {condition} -> ({_types(state)}) {{")
        for closing in ("} else {", "}"):
            with self.inside():
                self.finish(
                    self.next_state(state) if self.random.random() < 0.7 else state, closing
                )
        return results

    def step(self):
        steps = [
            *[self.elementwise] * 3,
            *[self.matmul, self.insert_slice] * 2,
            *(self.reduction, self.convolution, self.extract_slice, self.move_element),
            *(self.reshape, self.concat, self.pad),
        ]
        if self.depth < 2:
            steps += [self.loop, self.loop, self.growing_loop, self.while_loop, self.branches]
        for value in self.random.choice(steps)():
            if np.prod(value.shape) <= MAX_ELEMENTS:
                self.keep(value)
