"""ONNX files that other converters to f16 have broken."""

import numpy as np
import pytest
from support import mixed
from support.comparisons import assert_same
from support.onnx_models import normal, save
from support.onnx_text import Written

import narrowcast
from narrowcast.frontends.mlir import parse, to_text

# bf16 has three bits fewer.
CLOSE = {"f16": 0.005, "bf16": 0.04}


@pytest.fixture(params=CLOSE)
def dtype(request):
    return request.param


@pytest.fixture
def compiled(dtype, tmp_path):
    def compiled(model):
        assert mixed.constants_in(mixed.converted(model.module(), dtype), dtype)
        return narrowcast.compile(save(model.model, tmp_path), dtype)

    return compiled


def weights(size):
    return np.random.default_rng(0).uniform(-1, 1, (size, size)) / size**0.5


def test_a_cast_from_integers_keeps_its_target(dtype, tmp_path):
    nodes = "real = Cast <to = 1> (x) y = MatMul(real, w)"
    model = Written("int64[1, 2] x", "y", nodes, w=[[1.0, 2], [3, 4]])
    program = narrowcast.compile(save(model.model, tmp_path), dtype)
    assert_same(program(np.array([[1, 2]])), [np.float32([[7, 10]])])


@pytest.mark.parametrize("k", [-1e9, -3.4e38])
def test_a_fully_masked_row_is_not_nan(compiled, k):
    nodes = "s = MatMul(x, w) masked = Add(s, m) y = Softmax(masked)"
    model = Written("float[2, 1] x", "y", nodes, w=[[-20.0, -21, -22]], m=[[0, 0, k], [k, k, k]])
    expected = np.float32([[0.7311, 0.2689, 0], [1 / 3] * 3])
    assert_same(compiled(model)(np.ones((2, 1), "f")), [expected], 1e-4)


def test_a_tiny_epsilon_does_not_vanish(dtype, tmp_path):
    nodes = """squares = Mul(x, x) total = ReduceSum(squares, last) norm = Sqrt(total)
               safe = Max(norm, epsilon) y = Div(x, safe)"""
    model = Written("float[2, 2] x", "y", nodes, last=[1], epsilon=1e-12)
    program = narrowcast.compile(save(model.model, tmp_path), dtype)
    results = program(np.float32([[0, 0], [3e-5, 4e-5]]))
    assert_same(results, [np.float32([[0, 0], [0.6, 0.8]])], 1e-6)


def test_normalization_does_not_overflow(compiled):
    model = Written(
        "float[1, 4] x",
        "spelled, whole, rms",
        """h = MatMul(x, w) mean = ReduceMean(h, last) centred = Sub(h, mean)
           squares = Pow(centred, two) variance = ReduceMean(squares, last)
           deviation = Sqrt(variance) spelled = Div(centred, deviation)
           whole = LayerNormalization(h, ones) rms = RMSNormalization(h, ones)""",
        opset=23,
        w=np.eye(4),
        last=[1],
        two=2.0,
        ones=np.ones(4),
    )
    expected = np.float32([[0.6325, -0.6325, 1.2649, -1.2649]])
    assert_same(compiled(model)(np.float32([[300, -300, 600, -600]])), [expected] * 3, 1e-4)


def test_a_model_in_f16_normalizes_in_f32():
    nodes = "y = LayerNormalization(x, ones) z = Softmax(x)"
    model = Written("float16[4] x", "y, z", nodes, ones=np.ones(4, np.float16))
    results = narrowcast.compile(model.module())(np.float16([300, -300, 600, -600]))
    assert_same(results, np.float16([[0.6325, -0.6325, 1.2649, -1.2649], [0, 0, 1, 0]]))


def test_converting_twice_changes_nothing(dtype):
    nodes = "h = MatMul(x, w) p = Softmax(h) y = MatMul(p, w)"
    module = Written("float[2, 4] x", "y", nodes, w=weights(4)).module()
    once = to_text(mixed.converted(module, dtype))
    assert f"x{dtype}>" in once
    assert to_text(mixed.converted(parse(once), dtype)) == once


def test_branches_and_loops_agree_with_what_they_capture(compiled, dtype):
    local = ", ".join(map(str, weights(4).ravel()))
    model = Written(
        "bool c, float[2, 4] x",
        "y, z",
        f"""y = If (c) <then_branch = t () => (p) <float[4, 4] own = {{{local}}}> {{
                          p = Gemm(x, own) }},
                        else_branch = e () => (q) {{ q = Identity(x) }}>
            z = Loop (three, "", x) <body = b (int64 i, bool go, h) => (more, g) {{
                  more = Identity(go) g = MatMul(h, w) }}>""",
        three=3,
        w=weights(4),
    )
    program = compiled(model)
    for inputs in ([np.array(c), normal(2, 4)] for c in (True, False)):
        assert_same(program(*inputs), model.expected(*inputs), CLOSE[dtype])


def test_a_shared_weight_is_narrowed_once(dtype):
    chain = " ".join(f"h{k + 1} = MatMul(h{k}, w)" for k in range(50))
    w = weights(64).astype(np.float32)
    model = Written(
        "float[64, 64] h0", "h50, exact", f"{chain} [pinned] exact = MatMul(h0, w)", w=w
    )
    module = mixed.converted(model.module(), dtype, keep=("pinned",))
    assert [len(mixed.constants_in(module, each)) for each in (dtype, "f32")] == [1, 1]
    assert_same(narrowcast.reference(module)(np.eye(64, dtype="f"))[1:], [w])
