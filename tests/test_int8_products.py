"""`quant.matmul` and `quant.conv`: against the float op, and compiled against the reference."""

import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.int8 import dense, error_of, in_int8, int8_constants
from support.onnx_models import normal
from support.passes import transformed
from support.recurrent import build, op_names
from support.upstream import needs_upstream, run_upstream

import narrowcast
from narrowcast.analysis.accuracy import relative_error
from narrowcast.dialects import quant, scalar
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass


def convolution(data, weights, constants=("w",), dynamic=(0,), **geometry):
    return build(
        lambda x, w: [scalar.ConvOp(x, w, **geometry)],
        {"x": data, "w": weights},
        constants=constants,
        dynamic={"x": dynamic},
    )


def assert_compiles_to_the_reference(module, inputs):
    (ours,), (exact,) = narrowcast.compile(module)(*inputs), narrowcast.reference(module)(*inputs)
    assert ours.shape == exact.shape
    assert relative_error(ours, exact) < 1e-5


@pytest.mark.parametrize("kind", [scalar.MatmulOp, scalar.DotOp])
@pytest.mark.parametrize("constants", ["", "a", "b"])
@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 24), (24, 7)), ((2, 3, 24), (24, 7)), ((24,), (24, 7)), ((5, 24), (24,))],
)
def test_products_of_each_rank(kind, constants, left, right):
    arrays = {"a": normal(*left), "b": normal(*right, seed=1)}
    module, inputs = build(lambda a, b: [kind(a, b)], arrays, constants=constants)
    assert 1e-4 < error_of(in_int8(module), module, *inputs) < 0.02


def test_weights_on_the_left_of_a_batch():
    arrays = {"w": normal(7, 24), "x": normal(3, 24, 5)}
    module, inputs = build(lambda w, x: [scalar.MatmulOp(w, x)], arrays, constants="w")
    narrowed = in_int8(module)
    assert [array.shape for array in int8_constants(narrowed)] == [(7, 24)]
    assert error_of(narrowed, module, *inputs) < 0.02
    assert_compiles_to_the_reference(narrowed, inputs)


@pytest.mark.parametrize("left", ["m, k", "k, m"])
@pytest.mark.parametrize("right", ["k, n", "n, k"])
@pytest.mark.parametrize("result", ["m, n", "n, m"])
def test_a_generic_product_adds_to_its_output(left, right, result):
    sizes = {"m": 3, "n": 5, "k": 16}
    shapes = [[sizes[x] for x in axes.split(", ")] for axes in (left, right, result)]
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in shapes)
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in (left, right, result))
    module = parse(f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
      ^bb0(%x: f32, %y: f32, %sum: f32):
        %p = arith.mulf %x, %y : f32
        %new = arith.addf %sum, %p : f32
        linalg.yield %new : f32
      }} -> {c}
      return %r : {c}
    }}""")
    assert error_of(in_int8(module), module, *(normal(*shape) for shape in shapes)) < 0.02


@pytest.mark.parametrize("seed", range(8))
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)
    axes, groups = 1 + seed % 2, int(rng.choice([1, 1, 2, 3]))
    channels, filters = (int(size) for size in rng.integers(1, 7, 2))
    geometry = {name: rng.integers(1, 3, axes).tolist() for name in ("strides", "dilations")}
    pads = [{"pads": rng.integers(0, 4, 2 * axes).tolist()}, {"auto_pad": "same_lower"}, {}]
    module, inputs = convolution(
        normal(2, groups * channels, *rng.integers(6, 11, axes)) + 1,
        normal(groups * filters, channels, *rng.integers(1, 4, axes)),
        constants=["w"] * (seed != 3),
        dynamic=(0, 2)[: seed % 4],
        groups=groups,
        **geometry | pads[seed % 3],
    )
    narrowed = in_int8(module)
    assert 1e-4 < error_of(narrowed, module, *inputs) < 0.02
    assert_compiles_to_the_reference(narrowed, inputs)


def test_padding_is_zero_though_no_byte_stands_for_it():
    data = np.array([[[100, 101, 100, 101]]], np.float32)
    module, _ = convolution(data, np.ones((1, 1, 2), np.float32), pads=[2, 1])
    (result,) = narrowcast.compile(in_int8(module))(data)
    assert result[0, 0, 0] == 0
    np.testing.assert_allclose(result, [[[0, 100, 201, 201, 201, 101]]], rtol=1e-6)


@pytest.mark.parametrize("kind", ["matmul", "convolution"])
def test_a_sample_does_not_depend_on_its_batch(kind):
    if kind == "matmul":
        sample, module = normal(1, 33), dense(normal(33, 20))
    else:
        sample = normal(1, 5, 9)
        module, _ = convolution(sample, normal(20, 5, 3), pads=[1, 1])
    program = narrowcast.compile(in_int8(module))
    poisoned = sample.copy()
    poisoned.flat[3] = np.inf
    (results,) = program(np.concatenate([sample * 1000, sample, poisoned, sample * 0] * 2))
    assert_same_bits([results[1:2], results[5:6]], program(sample) * 2)
    assert np.isnan(results[2]).all()
    assert not results[3].any()
    assert program(sample[:0])[0].shape == (0, *results.shape[1:])


def test_the_longest_sum_is_exact_and_a_longer_one_is_refused():
    arrays = {"x": np.ones((1, 1), np.float32), "w": np.ones((1, 1), np.float32)}
    module, _ = build(lambda x, w: [scalar.MatmulOp(x, w)], arrays, dynamic={"x": [1], "w": [0]})
    program, length = narrowcast.compile(in_int8(module)), quant.MAX_SUM_LENGTH
    ones = np.ones((1, length + 1), np.float32)
    np.testing.assert_allclose(program(ones[:, 1:], -ones.T[1:])[0], -length, rtol=1e-6)
    with pytest.raises(narrowcast.Error, match="more than 65536 weights could overflow"):
        program(ones, ones.T)


def test_a_saved_file_holds_one_int8_copy_of_shared_weights():
    saved = parse(to_text(in_int8(dense(normal(8, 8), "a", "b", "c"))))
    assert [array.shape for array in int8_constants(saved)] == [(8, 8)]
    assert "scalar.matmul" not in op_names(saved)
    assert "tensor<8x8xf32>" not in to_text(saved)


@pytest.mark.parametrize(("flag", "within"), [("", (0, 1, 2, 3)), ("<per_sample>", (1, 2, 3))])
def test_a_scale_of_dynamic_length_is_for_the_whole_tensor_unless_per_sample(flag, within):
    scale = "tensor<?xf32>"
    types = f"(tensor<?x?x3x4xui8>, {scale}, {scale})"
    module = parse(f"""func.func @main(%x: tensor<?x?x3x4xf32>) -> {types} {{
      %q, %scale, %shift = quant.quantize_asym(%x) {flag} : (tensor<?x?x3x4xf32>) -> {types}
      return %q, %scale, %shift : {types[1:-1]}
    }}""")
    data = normal(2, 5, 3, 4)
    results = narrowcast.compile(module)(data)
    assert_same_bits(results, narrowcast.reference(module)(data))
    np.testing.assert_allclose(255 / results[1], np.ptp(data, within), rtol=1e-6)


@needs_upstream
def test_upstream_runs_the_lowered_convolution():
    module, inputs = convolution(normal(2, 4, 6), normal(6, 2, 3), pads=[2, 1], groups=2)
    narrowed = in_int8(module)
    (theirs,) = run_upstream(transformed(narrowed, ConvertToLinalgPass()), inputs)
    assert relative_error(theirs, narrowcast.reference(narrowed)(*inputs)[0]) < 1e-5
