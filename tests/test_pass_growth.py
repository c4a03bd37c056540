"""No pass outgrows its input. Calls are counted, since times depend on the machine."""

import gc
import importlib
from pathlib import Path

import numpy as np
import pytest
from xdsl.ir import OpOperands

import narrowcast
from narrowcast.collector import CollectorPause
from narrowcast.frontends.mlir import new_context, parse


@pytest.fixture
def passes(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("passes")


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ("calls", "inline-calls"),
        ("terms", "fuse-nests"),
        ("fan", "choose-layouts"),
        ("versions", "bufferize"),
        ("body", "plan-memory"),
        ("results", "plan-memory"),
        ("carried", "plan-memory"),
    ],
)
def test_calls_grow_as_the_program_does(passes, shape, name):
    route = next(x for x in passes.routes([shape]) if name in (y.name for y in x.steps))
    # The first run fills the caches.
    _, small, large = (passes.follow(route, n, [name], passes.calls)[name] for n in (2, 12, 96))
    assert large.ops > 4 * small.ops
    assert large.cost < 8.5 * small.cost


@pytest.mark.parametrize("pipeline", ['introduce-jitter{names="results_*"}', "convert-to-linalg"])
def test_many_operands_are_replaced_without_a_copy_for_each(passes, monkeypatch, pipeline):
    module, copied = parse(passes.mlir_text(["results"], 70)), []
    set_one = OpOperands.__setitem__

    def counting(operands, index, value):
        copied.append(len(operands))
        set_one(operands, index, value)

    monkeypatch.setattr(OpOperands, "__setitem__", counting)
    (step,) = passes.pipeline.parse(pipeline)
    step.apply(new_context(), module)
    assert 70 <= sum(copied) < 10 * 70
    module.verify()


@pytest.mark.parametrize("otherwise", ["arith.mulf", "tensor.insert"])
def test_a_branch_with_many_results_is_lowered_in_linear_time(passes, otherwise):
    def cost(count):
        types = ", ".join(["!t"] * count)
        names = ", ".join(f"%y{n}" for n in range(count))
        rest = {"arith.mulf": "%x, %x", "tensor.insert": "%e into %x[%i]"}[otherwise]
        first, second = (
            " ".join(f"%y{n} = {op} : !t" for n in range(count)) + f" scf.yield {names} : {types}"
            for op in ("arith.negf %x", f"{otherwise} {rest}")
        )
        module = parse(f"""
            !t = tensor<4xf32>
            func.func @main(%x: !t, %e: f32, %i: index, %flag: i1) -> !t {{
              %r:{count} = scf.if %flag -> ({types}) {{ {first} }} else {{ {second} }}
              return %r#0 : !t
            }}""")
        convert, bufferize = passes.pipeline.parse("convert-to-nests,bufferize")
        convert.apply(new_context(), module)
        return passes.calls(lambda: bufferize.apply(new_context(), module))[1]

    _, small, large = map(cost, (2, 12, 96))
    assert large < 8.5 * small


def test_an_op_with_many_operands_keeps_them_in_order():
    parts = range(70)
    lines = [
        f'%c{n} = arith.constant dense<{n}> : !t %y{n} = scalar.elementwise "add" %x, %c{n}'
        " : (!t, !t) -> !t"
        for n in parts
    ]
    text = f"""
        !t = tensor<1xi32>
        func.func @main(%x: !t) -> tensor<70xi32> {{ {" ".join(lines)}
          %all = scalar.concat {", ".join(f"%y{n}" for n in parts)} along 0
            : ({", ".join("!t" for _ in parts)}) -> tensor<70xi32>
          return %all : tensor<70xi32>
        }}"""
    result = narrowcast.compile(parse(text))(np.array([5], np.int32))
    np.testing.assert_array_equal(np.ravel(result), np.arange(5, 75))


def test_the_benchmark_reaches_every_pass(passes):
    routes = passes.routes(list(passes.SHAPES))
    assert set(passes.PASSES) <= {step.name for route in routes for step in route.steps}


def test_the_collector_resumes_after_the_outermost_pause():
    @CollectorPause()
    def descend(depth):
        if not depth:
            raise ValueError("at the bottom")
        try:
            descend(depth - 1)
        finally:
            assert not gc.isenabled()

    with pytest.raises(ValueError, match="at the bottom"):
        descend(2)
    assert gc.isenabled()
