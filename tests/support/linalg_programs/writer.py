"""Writes a function line by line, and knows the values that are in scope."""

import random
from dataclasses import dataclass
from itertools import count

import numpy as np

SIZES = [1, 1, 2, 3, 4, 5, 8, 9, 16, 33, 37]


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    type: str


def names_of(values):
    return ", ".join(value.name for value in values)


def types_of(values):
    return ", ".join(value.type for value in values)


def listed(items):
    return f"[{', '.join(map(str, items))}]"


class Writer:
    def __init__(self, seed, element):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.element, self.kind = element, "i" if element[0] == "i" else "f"
        self.counter, self.lines, self.parameters, self.scope = count(), [], [], []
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
