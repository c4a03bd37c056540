"""Small programs of casts as text, and what NumPy says they compute."""

import ml_dtypes
import numpy as np

from narrowcast.frontends.mlir import parse

DTYPES = {
    name: np.dtype(dtype)
    for name, dtype in {
        **{"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64},
        **{f"i{width}": f"int{width}" for width in (8, 16, 32, 64)},
        **{f"ui{width}": f"uint{width}" for width in (8, 16, 32, 64)},
    }.items()
}
NAMES = {dtype.name: name for name, dtype in DTYPES.items()}
CASTABLE = ("f16", "bf16", "f32")


def tensor(dtype, shape):
    """None is an unknown dtype, shape or size."""
    sizes = ["*"] if shape is None else ["?" if size is None else str(size) for size in shape]
    return f"tensor<{'x'.join([*sizes, dtype or '!amp.unknown'])}>"


def cast_dtype(old, dtype):
    return dtype if old in CASTABLE else old


def multicast_dtypes(dtypes, narrow):
    floats = set(dtypes) & set(CASTABLE)
    halves = floats - {"f32"}
    common = min(halves) if len(halves) == 1 and (narrow or halves == floats) else "f32"
    return [cast_dtype(old, common) for old in dtypes]


class Function:
    """Collects the text of a function. `types` has the type of each value by its name."""

    def __init__(self, name="main"):
        self.name, self.arguments, self.lines, self.types = name, [], [], {}

    def value(self, type):
        name = f"%{len(self.types)}"
        self.types[name] = type
        return name

    def argument(self, type):
        self.arguments.append(self.value(type))
        return self.arguments[-1]

    def types_of(self, values):
        return ", ".join(self.types[value] for value in values)

    def op(self, name, properties, operands, types):
        results = [self.value(type) for type in types]
        self.lines.append(
            f'{", ".join(results)} = "{name}"({", ".join(operands)}) <{{{properties}}}>'
            f" : ({self.types_of(operands)}) -> ({', '.join(types)})"
        )
        return results

    def cast(self, operand, dtype, type):
        return self.op("amp.cast", f"dtype = {dtype}", [operand], [type])[0]

    def multicast(self, operands, narrow, types):
        return self.op("amp.multicast", "cast_narrow" * narrow, operands, types)

    def text(self, results):
        arguments = ", ".join(f"{name}: {self.types[name]}" for name in self.arguments)
        types, visibility = self.types_of(results), "private " * (self.name != "main")
        header = f"func.func {visibility}@{self.name}({arguments}) -> ({types}) {{"
        return "\n".join([header, *self.lines, f"return {', '.join(results)} : {types}", "}\n"])

    def module(self, results):
        return parse(self.text(results))
