"""Random programs of `scalar` ops, each with the results that NumPy gives."""

import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from support.scalar import Function
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Region, SSAValue

from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import element_type_of

DTYPES = [np.float32, np.float16, ml_dtypes.bfloat16, np.float64, np.int32, np.int64, np.uint8]
SHAPES = [(), (), (1,), (1,), (0,), (3,), (1, 1), (2, 3), (2, 1), (1, 3), (0, 3), (2, 0), (2, 1, 3)]

ELEMENTWISE = {
    "neg": np.negative,
    "abs": np.abs,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "lt": np.less,
    "eq": np.equal,
}
REDUCTIONS = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min, "mean": np.mean}


@dataclass
class Pair:
    value: SSAValue
    array: np.ndarray


class Misfit(Exception):
    """NumPy refuses the op."""


def numpy(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except (ValueError, IndexError) as error:
        raise Misfit from error


def is_float(array):
    return array.dtype.kind not in "iub"


def wide(array):
    return array.astype(np.float64) if is_float(array) else array


class RandomProgram:
    """Each step returns a way to build an op, and a way to get its results from NumPy.

    Operands are small whole numbers, so that every sum is exact, whatever its order.
    """

    def __init__(self, seed, dynamic=0.5):
        self.random, self.dynamic = random.Random(seed), dynamic
        self.f, self.pool, self.results = Function(), [], []
        self.dtypes = self.random.sample(DTYPES, 2)
        for _ in range(5):
            self.pool.append(self.fresh(self.random.choice(SHAPES), self.pick_dtype()))

    def grow(self, count):
        while len(self.results) < count:
            build, compute = self.random.choice(STEPS)(self)
            try:
                arrays = compute()
            except Misfit:
                continue
            self._keep(build(), arrays)
        return self.f.module([x.value for x in self.results]), [x.array for x in self.results]

    def misfit(self, step):
        """A module of one op that NumPy refuses."""
        while True:
            build, compute = step(self)
            try:
                compute()
            except Misfit:
                return self.f.module(build())
            self.pool[self.random.randrange(5)] = self.fresh(
                self.random.choice(SHAPES), self.pick_dtype()
            )

    def _keep(self, values, arrays):
        listed = (x if isinstance(x, list) else [x] for x in (values, arrays))
        for value, array in zip(*listed, strict=True):
            self.results.append(pair := Pair(value, np.asarray(array)))
            whole = pair.array.astype(np.float64)
            is_small = whole.size < 30 and whole.ndim < 4 and np.all(np.abs(whole) < 10)
            if is_small and np.all(whole == np.round(whole)) and pair.array.dtype != bool:
                self.pool.append(pair)

    def pick_dtype(self):
        return self.random.choice(self.dtypes)

    def pick(self, dtype=None):
        return self.random.choice([x for x in self.pool if dtype in (None, x.array.dtype.type)])

    def like(self, x):
        return self.pick(x.array.dtype.type)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def given(self, array):
        if self.chance(0.15 * (self.dynamic < 1)):
            return Pair(self.f.constant(array), array)
        return Pair(self.f.argument(array, [self.chance(self.dynamic) for _ in array.shape]), array)

    def fresh(self, shape, dtype):
        low = 0 if dtype == np.uint8 else -3
        numbers = [self.random.randint(low, 3) for _ in range(np.prod(shape, dtype=int))]
        return self.given(np.array(numbers).astype(dtype).reshape(shape))

    def number(self, n):
        """A position, as it is or as a run-time value."""
        return n if n is None or not self.chance(self.dynamic) else self.f.argument(np.int32(n))

    def target(self, shape):
        """Builds a shape: as it is, as a run-time value, or as that of another tensor."""
        alike = [x for x in self.pool if x.array.shape == tuple(shape)]
        if alike and self.chance():
            return self.f.add(scalar.ShapeOfOp(self.random.choice(alike).value))
        return self.f.argument(np.array(shape, np.int64)) if self.chance(self.dynamic) else shape

    def axes(self, rank):
        axes = self.random.sample(range(rank), self.random.randint(0, rank))
        return tuple(axis - rank * self.chance() for axis in axes)

    def op(self, kind, *arguments):
        return self.f.add(kind(*(x.value if isinstance(x, Pair) else x for x in arguments)))


def elementwise(p):
    kind, x = p.random.choice(list(ELEMENTWISE)), p.pick()
    xs = [x, p.like(x)][: ELEMENTWISE[kind].nin]
    return (
        lambda: p.op(scalar.ElementwiseOp, kind, *xs),
        lambda: numpy(ELEMENTWISE[kind], *(x.array for x in xs)),
    )


def select(p):
    test, a = p.pick(), p.pick()
    b, boolean = p.like(a), element_type_of(bool)
    return (
        lambda: p.op(scalar.ElementwiseOp, "select", p.op(scalar.ConvertOp, test, boolean), a, b),
        lambda: numpy(np.where, test.array.astype(bool), a.array, b.array),
    )


def convert(p):
    x, dtype = p.pick(), p.pick_dtype()
    if dtype == np.uint8 and is_float(x.array):  # NumPy leaves a negative float open.
        dtype = np.int32
    return lambda: p.op(scalar.ConvertOp, x, element_type_of(dtype)), lambda: x.array.astype(dtype)


def _reduction(p, x):
    kind = p.random.choice(list(REDUCTIONS)[: 4 + (is_float(x.array) and x.array.size > 0)])
    if kind == "prod" and x.array.size > 6:
        kind = "sum"

    def compute(array, axes, keep):
        total = numpy(REDUCTIONS[kind], wide(array), axis=axes, keepdims=keep)
        return np.asarray(total).astype(x.array.dtype)

    return kind, compute


def reduce(p):
    x, keep = p.pick(), p.chance(0.3)
    (kind, compute), axes = _reduction(p, x), p.axes(x.array.ndim) if p.chance(0.7) else None
    return lambda: p.op(scalar.ReduceOp, kind, x, axes, keep), lambda: compute(x.array, axes, keep)


def reduce_to(p):
    x, shape = p.pick(), p.random.choice(SHAPES)
    kind, compute = _reduction(p, x)

    def result():
        array = x.array.reshape((1,) * (len(shape) - x.array.ndim) + x.array.shape)
        numpy(np.broadcast_to, np.empty(shape), array.shape)
        wanted = (1,) * (array.ndim - len(shape)) + shape
        return compute(array, tuple(k for k, n in enumerate(wanted) if n == 1), True).reshape(shape)

    return lambda: p.op(scalar.ReduceToOp, kind, x, p.target(shape)), result


def dot(p):
    a = p.pick()
    b = p.like(a)
    return (
        lambda: p.op(scalar.DotOp, a, b),
        lambda: np.asarray(numpy(np.dot, wide(a.array), wide(b.array))).astype(a.array.dtype),
    )


def add_axis(p):
    x, count = p.pick(), p.random.randint(1, 2)
    axes = tuple(p.random.sample(range(x.array.ndim + count), count))
    return lambda: p.op(scalar.AddAxisOp, x, axes), lambda: np.expand_dims(x.array, axes)


def remove_axis(p):
    x = p.pick()
    axes = p.axes(x.array.ndim)
    return lambda: p.op(scalar.RemoveAxisOp, x, axes), lambda: numpy(np.squeeze, x.array, axes)


def reshape(p):
    x = p.pick()
    shape = list(p.random.choice([*SHAPES, (6,), (3, 2), x.array.shape[::-1], (*x.array.shape, 1)]))
    for axis in range(len(shape)):
        shape[axis] = -1 if p.chance(0.3) else shape[axis]
    return lambda: p.op(scalar.ReshapeOp, x, p.target(shape)), lambda: numpy(x.array.reshape, shape)


def broadcast(p):
    x, shape = p.pick(), p.random.choice(SHAPES)
    return (
        lambda: p.op(scalar.BroadcastOp, x, p.target(shape)),
        lambda: numpy(np.broadcast_to, x.array, shape),
    )


def subtensor(p):
    def item():
        ends = [p.random.choice([None, None, *range(-4, 5)]) for _ in range(2)]
        step = p.random.choice([None, None, -2, -1, 0, 1, 2, 7])
        return p.random.randint(-3, 2) if p.chance() else slice(*ends, step)

    def lifted(item):
        if isinstance(item, slice):
            return slice(*map(p.number, (item.start, item.stop, item.step)))
        return p.number(item)

    x = p.pick()
    items = tuple(item() for _ in range(x.array.ndim - p.chance(0.2)))
    return (
        lambda: p.op(scalar.SubtensorOp, x, list(map(lifted, items))),
        lambda: numpy(x.array.__getitem__, items),
    )


def unpack(p):
    x, shapes = p.pick(), p.random.choices([(), (1,), (0,), (2,), (1, 2)], k=2)
    ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes)]).tolist()

    def parts():
        if ends[-1] > x.array.size:
            raise Misfit
        return [x.array.ravel()[i:j].reshape(shape) for i, j, shape in zip(ends, ends[1:], shapes)]

    return lambda: p.op(scalar.UnpackOp, p.op(scalar.ReshapeOp, x, [-1]), ends[:-1], shapes), parts


def shape_of(p):
    xs = [p.pick() for _ in range(p.random.randint(1, 2))]
    return (
        lambda: p.op(scalar.ShapeOfOp, *xs),
        lambda: np.array(numpy(np.broadcast_shapes, *(x.array.shape for x in xs)), np.int64),
    )


def is_scalar(p):
    x = p.pick()
    return lambda: p.op(scalar.IsScalarOp, x), lambda: np.bool_(x.array.ndim == 0)


def call(p):
    x = p.pick()
    return (
        lambda: p.f.call(lambda f, x: f.add(scalar.CopyOp(x)), x.value),
        lambda: x.array,
    )


def loop(p):
    """Adds a tensor to itself twice."""
    x = p.pick()

    def build():
        bounds = [p.op(arith.ConstantOp, IntegerAttr(n, IndexType())) for n in (0, 2, 1)]
        body = Block(arg_types=[IndexType(), x.value.type])
        total = scalar.ElementwiseOp("add", body.args[1], x.value)
        body.add_ops([total, scf.YieldOp(total)])
        return p.op(scf.ForOp, *bounds, [x.value], Region(body))

    return build, lambda: x.array + x.array + x.array


FALLIBLE = [elementwise, select, reduce, reduce_to, dot, remove_axis, reshape, broadcast]
FALLIBLE += [subtensor, unpack, shape_of]
STEPS = [*FALLIBLE, *FALLIBLE, convert, add_axis, is_scalar, call, loop]
