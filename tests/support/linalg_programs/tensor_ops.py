"""The steps of a random program that are `linalg` or `tensor` ops."""

import numpy as np
from support.linalg_programs.writer import SIZES, Value, Writer, listed, names_of, types_of

BINARY = {
    "f": ["addf", "subf", "mulf", "maximumf", "minnumf"],
    "i": ["addi", "subi", "muli", "maxsi", "minsi", "xori"],
}
COMBINERS = {"f": ["addf", "maximumf", "minnumf"], "i": ["addi", "maxsi", "xori", "ori"]}


class TensorOpWriter(Writer):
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
            f"{names_of(results)} = linalg.generic {{indexing_maps = {listed(maps)}, "
            f"iterator_types = {listed(kinds)}}} ins({names_of(ins)} : {types_of(ins)}) "
            f"outs({names_of(outs)} : {types_of(outs)}) {{",
            f"^body({', '.join(f'{name}: {self.element}' for name in arguments)}):",
        ]
        yielded = body(*arguments)
        types = ", ".join([self.element] * len(outs))
        self.lines += [f"linalg.yield {', '.join(yielded)} : {types}", f"}} -> ({types_of(outs)})"]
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
        return f"{listed(offsets)} {listed(sizes)} {listed(strides)}", tuple(sizes)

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
            listed(self.index(self.random.randrange(n)) for n in x.shape) for x in (source, whole)
        )
        element = self.emit(f"tensor.extract {source.name}{take} : {source.type}")
        name = self.emit(f"tensor.insert {element} into {whole.name}{put} : {whole.type}")
        return [Value(name, whole.shape, whole.type)]

    def reshape(self):
        source = self.static(self.pick(lambda value: len(value.shape) > 1) or self.tensor((4, 9)))
        groups, flat = listed([listed(range(len(source.shape)))]), (int(np.prod(source.shape)),)
        name = self.emit(
            f"tensor.collapse_shape {source.name} {groups} : {source.type} into {self.type(flat)}"
        )
        shape = source.shape[::-1]
        again = self.emit(
            f"tensor.expand_shape {name} {groups} output_shape {listed(shape)} : "
            f"{self.type(flat)} into {self.type(shape)}"
        )
        return [Value(name, flat, self.type(flat)), Value(again, shape, self.type(shape))]

    def joined(self, parts, axis, sizes):
        operands = f"{names_of(parts)} : ({types_of(parts)})"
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
            f"tensor.pad {source.name} low{listed(low)} high{listed(high)} {{ ^body({arguments}): "
            f"tensor.yield {border} : {self.element} }} : {source.type} to {self.type(shape)}"
        )
        return [Value(name, shape, self.type(shape))]
