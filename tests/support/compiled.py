"""Programs and inputs for the tests of the back end and the runtime."""

import numpy as np
from support import recurrent

import narrowcast
from narrowcast.dialects.recurrent import Stack
from narrowcast.frontends.mlir import parse

SIGNEDNESS = [(a, b) for a in (np.uint8, np.int8) for b in (np.uint8, np.int8)]

_MATMUL = """
  %c{n} = tensor.empty({sizes}) : {c}
  %zero{n} = arith.constant {zero} : {total}
  %zeros{n} = linalg.fill ins(%zero{n} : {total}) outs(%c{n} : {c}) -> {c}
  %r{n} = linalg.generic {{
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                       affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}}
      ins(%a{n}, %b{n} : {a}, {b}) outs(%zeros{n} : {c}) {{
  ^bb0(%x: {element}, %y: {element}, %sum: {total}):
    {body}
    linalg.yield %new : {total}
  }} -> {c}"""
_FLOAT_BODY = "%p = arith.mulf %x, %y : f32  %new = arith.addf %sum, %p : f32"
_BYTE_BODY = """%v = arith.ext{}i %x : i8 to i32  %w = arith.ext{}i %y : i8 to i32
    %p = arith.muli %v, %w : i32  %new = arith.addi %sum, %p : i32"""


def compile_text(text, **options):
    return narrowcast.compile(parse(text), **options)


def _tensor(element, *sizes):
    return f"tensor<{'x'.join('?' if size is None else str(size) for size in sizes)}x{element}>"


def _argument(name, type, dtype):
    return f"%{name}: {type}" + " {narrowcast.unsigned}" * (dtype == np.uint8)


def matmuls(cases):
    """A module with one product for each (left dtype, right, (rows, terms, columns)).

    `right` is a dtype, or a constant. A size of None is dynamic. Bytes are summed in int32.
    """
    arguments, types, lines = [], [], [f"%axis{n} = arith.constant {n} : index" for n in (0, 1)]
    for n, (left, right, (rows, terms, columns)) in enumerate(cases):
        if left == np.float32:
            element, total, zero, body = "f32", "f32", "0.0", _FLOAT_BODY
        else:
            dtypes = left, right.dtype if isinstance(right, np.ndarray) else right
            body = _BYTE_BODY.format(*("u" if dtype == np.uint8 else "s" for dtype in dtypes))
            element, total, zero = "i8", "i32", "0"
        a, b = _tensor(element, rows, terms), _tensor(element, terms, columns)
        types.append(c := _tensor(total, rows, columns))
        arguments.append(_argument(f"a{n}", a, left))
        if isinstance(right, np.ndarray):
            lines.append(f'%b{n} = arith.constant dense<"0x{right.tobytes().hex()}"> : {b}')
        else:
            arguments.append(_argument(f"b{n}", b, right))
        lines.append(f"%rows{n} = tensor.dim %a{n}, %axis0 : {a}")
        lines.append(f"%columns{n} = tensor.dim %b{n}, %axis1 : {b}")
        sizes = ", ".join([f"%rows{n}"] * (rows is None) + [f"%columns{n}"] * (columns is None))
        form = {"element": element, "total": total, "zero": zero, "body": body}
        lines.append(_MATMUL.format(n=n, a=a, b=b, c=c, sizes=sizes, **form))
    results, listed = ", ".join(f"%r{n}" for n in range(len(types))), ", ".join(types)
    header = f"func.func @main({', '.join(arguments)}) -> ({listed}) {{"
    return parse("\n".join([header, *lines, f"return {results} : {listed}", "}"]))


def extreme_matrix(rng, dtype, rows, columns):
    """Mostly the ends of a byte's range, where pairs of products overflow 16 bits.

    Floats hold the same whole numbers, so that their sums are exact in any order.
    """
    limits = np.iinfo(np.int8 if dtype == np.float32 else dtype)
    shape = rows, columns
    ends = rng.choice([limits.min, limits.max], shape)
    anything = rng.integers(limits.min, limits.max, shape, endpoint=True)
    return np.where(rng.random(shape) < 0.7, ends, anything).astype(dtype)


def exact_product(a, b):
    total = np.float32 if a.dtype == np.float32 else np.int32
    return (a.astype(np.int64) @ b.astype(np.int64)).astype(total)


class Lstm:
    """One layer with constant parameters, whose steps are dynamic, and by default its batch."""

    def __init__(self, precision, inputs=13, hidden=21, bidirectional=False, batch=None):
        self.stack, self.input_size = Stack(hidden, 1, bidirectional), inputs
        self.module, _ = recurrent.build(
            recurrent.float_stack(self.stack),
            self._arrays(1, batch or 1),
            constants=["parameters"],
            dynamic={"data": (0,)} if batch else {"data": (0, 1), "h": (1,), "c": (1,)},
        )
        if precision == "int8":
            self.module = recurrent.converted(self.module)

    def _arrays(self, steps, batch):
        rng = np.random.default_rng([steps, batch])
        return recurrent.stack_arrays(rng, self.stack, steps, batch, self.input_size)

    def inputs(self, steps, batch):
        arrays = self._arrays(steps, batch)
        return [arrays[name] for name in ("data", "h", "c")]
