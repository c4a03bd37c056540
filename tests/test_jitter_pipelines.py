"""`introduce-jitter` among the other passes."""

import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.jitter import both_ways, jittered
from xdsl.context import Context

import narrowcast
from narrowcast.frontends.mlir import parse, to_text, verify
from narrowcast.tools import pipeline
from narrowcast.transforms.introduce_jitter import IntroduceJitterPass

PROGRAM = """func.func @main(%x: tensor<64xf32>, %s: tensor<f32>) -> {returned} {{
  %h_1 = "scalar.elementwise"(%x) <{{kind = "neg"}}> : (tensor<64xf32>) -> {inner}
  %0 = "scalar.elementwise"(%h_1, %s) <{{kind = "mul"}}> : ({inner}, tensor<f32>) -> {returned}
  return %0 : {returned}
}}"""
X, S = np.linspace(1, 2, 64, dtype=np.float32), np.float32(2)


def after(passes, inner="tensor<64xf32>"):
    module = parse(PROGRAM.format(inner=inner, returned="tensor<?xf32>"))
    for step in pipeline.parse(passes):
        pipeline.apply(step, Context(), module)
        verify(module)
    return both_ways(module)(X, S)


@pytest.mark.parametrize(
    ("passes", "inner"),
    [
        ("JITTER", "tensor<64xf32>"),
        ("JITTER,infer-types", "tensor<?xf32>"),
        ("infer-types,JITTER", "tensor<*x!amp.unknown>"),
        ("JITTER,scalar-to-rank1", "tensor<64xf32>"),
        ("JITTER,canonicalize,cse", "tensor<64xf32>"),
        ("convert-to-linalg,JITTER", "tensor<64xf32>"),
    ],
)
def test_the_order_of_passes_changes_nothing(passes, inner):
    added = after(passes.replace("JITTER", 'introduce-jitter{names="h_1,s,0" amount=0.25}'), inner)
    quarter = np.float32(0.25)
    assert_same_bits(added, [(quarter - X) * (S + quarter) + quarter])
    (noisy,) = after(passes.replace("JITTER", 'introduce-jitter{names="h_1,s,0"}'), inner)
    assert 2**-14 < np.abs(noisy / (-2 * X) - 1).max() < 3 * 2**-11


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_jitter_before_a_narrow_matmul_reaches_the_result(precision):
    text = """!t = tensor<8x8xf32>
    func.func @main(%a: !t, %b: !t, %c: !t) -> !t {
      %p = linalg.matmul ins(%a, %b : !t, !t) outs(%c : !t) -> !t
      return %p : !t
    }"""
    program = narrowcast.compile(jittered(text, "p", seed_argument="seed"), precision)
    eye = np.eye(8, dtype=np.float32)
    (product,) = program(eye + 1, eye, 0 * eye, seed=1)
    errors = product / (eye + 1) - 1
    assert len(np.unique(errors)) > 56
    assert np.abs(errors).max() < 2**-11


@pytest.mark.parametrize(
    "options",
    [{"names": "x,nope"}, {"names": "x,n", "amount": 1}, {"names": "x", "seed_argument": "n"}],
)
def test_an_error_leaves_the_module_unchanged(options):
    module = parse("""
    func.func private @f(%x: f32) -> f32 { return %x : f32 }
    func.func @main(%y: f32, %n: i32) -> f32 {
      %z = func.call @f(%y) : (f32) -> f32
      return %z : f32
    }""")
    before = to_text(module)
    with pytest.raises(narrowcast.Error, match=r"'n(ope)?'"):
        IntroduceJitterPass(**options).apply(Context(), module)
    assert to_text(module) == before
