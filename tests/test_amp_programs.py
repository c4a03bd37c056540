"""Random programs of casts, calls and control flow, with most of their types left out."""

import random

import numpy as np
import pytest
from support.amp import CASTABLE, DTYPES, Function, cast_dtype, multicast_dtypes, tensor
from support.comparisons import assert_same_values
from support.passes import transformed
from xdsl.transforms.canonicalize import CanonicalizePass

import narrowcast
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.transforms.amp_infer_unknown import AmpInferUnknownPass
from narrowcast.transforms.infer_types import InferTypesPass

SHAPES = [(), (1,), (19,), (3, 5), (2, 0)]
KINDS = ("cast", "cast", "multicast", "multicast", "reshape", "call", "branch", "loop")


class Program:
    """Writes a program, and computes each of its values with NumPy as it goes."""

    def __init__(self, seed):
        self.random, numbers = random.Random(seed), np.random.default_rng(seed)
        self.main, self.helpers, self.arrays = Function(), [], {}
        for dtype in (*CASTABLE, "f32", self.random.choice(["f64", "i32", "ui8"])):
            shape = self.random.choice(SHAPES)
            array = np.asarray(abs(numbers.normal(0, 30, shape))).astype(DTYPES[dtype])
            self.arrays[self.main.argument(tensor(dtype, self.some_sizes(shape)))] = array
        self.inputs = list(self.arrays.values())
        self.main.lines += [f"%c{n} = arith.constant {n} : index" for n in range(3)]
        for _ in range(12):
            getattr(self, self.random.choice(KINDS))(self.random.choice(list(self.arrays)))
        results = list(self.arrays)[-6:]
        self.wanted = [self.arrays[value] for value in results]
        self.module = parse("".join([self.main.text(results), *self.helpers]))

    def dtype(self, value):
        return next(name for name, dtype in DTYPES.items() if dtype == self.arrays[value].dtype)

    def some_sizes(self, shape):
        return [self.random.choice([None, size]) for size in shape]

    def vague(self, dtype, like):
        shape = self.random.choice([None, self.some_sizes(self.arrays[like].shape)])
        return tensor(self.random.choice([None, None, dtype]), shape)

    def define(self, value, source, dtype):
        array = self.arrays[source]
        if array.dtype != DTYPES[dtype]:
            array = array.astype(np.float32).astype(DTYPES[dtype])
        self.arrays[value] = array

    def cast(self, x):
        target = self.random.choice([*CASTABLE, *CASTABLE, "f64", "i32"])
        dtype = cast_dtype(self.dtype(x), target)
        self.define(self.main.cast(x, target, self.vague(dtype, x)), x, dtype)

    def multicast(self, x):
        operands = [x, *self.random.choices(list(self.arrays), k=self.random.randrange(3))]
        narrow = self.random.random() < 0.5
        dtypes = multicast_dtypes([self.dtype(each) for each in operands], narrow)
        results = self.main.multicast(operands, narrow, list(map(self.vague, dtypes, operands)))
        for each in zip(results, operands, dtypes):
            self.define(*each)

    def reshape(self, x):
        (result,) = self.main.op("tensor.cast", "", [x], [self.vague(self.dtype(x), x)])
        self.arrays[result] = self.arrays[x]

    def call(self, x):
        """Calls a new function on each value of this type, dtype and rank, whatever its sizes."""
        helper, type = Function(f"helper{len(self.helpers)}"), self.main.types[x]
        dtype, rank = cast_dtype(self.dtype(x), "bf16"), self.arrays[x].ndim
        result = tensor(None, self.random.choice([None, [None] * rank]))
        self.helpers.append(helper.text([helper.cast(helper.argument(type), "bf16", result)]))
        for each in self.alike(x):
            (value,) = self.main.op("func.call", f"callee = @{helper.name}", [each], [result])
            self.define(value, each, dtype)

    def alike(self, x):
        def kind(value):
            return self.main.types[value], self.dtype(value), self.arrays[value].ndim

        return [value for value in self.arrays if kind(value) == kind(x)]

    def branch(self, x):
        other, type = self.random.choice(self.alike(x)), self.main.types[x]
        result, taken = self.main.value(type), self.random.random() < 0.5
        self.main.lines += [
            f"%if{result[1:]} = arith.constant {str(taken).lower()}",
            f"{result} = scf.if %if{result[1:]} -> ({type}) {{ scf.yield {x} : {type} }}",
            f"else {{ scf.yield {other} : {type} }}",
        ]
        self.arrays[result] = self.arrays[x if taken else other]

    def loop(self, x):
        """Rounds what it carries to bf16, and back."""
        main, type, dtype = self.main, self.main.types[x], self.dtype(x)
        result, carried, trips = main.value(type), main.value(type), self.random.randrange(3)
        main.lines.append(
            f"{result} = scf.for %i = %c0 to %c{trips} step %c1"
            f" iter_args({carried} = {x}) -> ({type}) {{"
        )
        rounded = main.cast(carried, "bf16", tensor(None, None))
        main.lines.append(f"scf.yield {main.cast(rounded, dtype, type)} : {type} }}")
        self.define(result, x, cast_dtype(dtype, "bf16") if trips else dtype)
        self.define(result, result, dtype)

    def check(self, run, module):
        assert_same_values(run(module)(*self.inputs), self.wanted, to_text(module))


PIPELINES = [
    [],
    [InferTypesPass()],
    [CanonicalizePass()],
    [AmpInferUnknownPass("bf16"), CanonicalizePass()],
    [ConvertToLinalgPass()],
]


@pytest.mark.parametrize("seed", range(40))
def test_no_pass_changes_a_value(seed):
    program = Program(seed)
    for passes in PIPELINES:
        module = transformed(program.module, *passes)
        program.check(narrowcast.reference, module)
        if seed < 5:
            program.check(narrowcast.compile, module)


@pytest.mark.parametrize("seed", range(40))
def test_inference_settles_everything_at_once(seed):
    once = transformed(Program(seed).module, InferTypesPass())
    assert "!amp.unknown" not in to_text(once)
    assert "*" not in to_text(once)
    assert transformed(once, InferTypesPass()).is_structurally_equivalent(once)


@pytest.mark.parametrize("seed", range(40))
def test_narrowing_an_unknown_argument_changes_no_cast_of_it(seed):
    choose, dtype = random.Random(seed), ("f16", "bf16")[seed % 2]
    function, unknown = Function(), tensor(None, [64])
    arguments = [function.argument(unknown) for _ in range(4)]
    results = [
        function.cast(x, target, unknown) if target else x
        for x in arguments
        for target in choose.choices([dtype] * 4 + [*CASTABLE, None], k=2)
    ]
    module = transformed(function.module(results), AmpInferUnknownPass(dtype))
    narrowed = narrowcast.reference(module)
    inputs = np.random.default_rng(seed).normal(size=(4, 64)).astype(np.float32)
    given = [x.astype(each.dtype) for x, each in zip(inputs, narrowed.signature.arguments)]
    found = narrowed(*given)
    for index, (x, argument) in enumerate(zip(inputs, given)):
        pair = found[2 * index : 2 * index + 2]
        is_narrow = all(result.dtype == DTYPES[dtype] for result in pair)
        assert argument.dtype == DTYPES[dtype if is_narrow else "f32"]
        assert_same_values(pair, [x.astype(result.dtype) for result in pair])
