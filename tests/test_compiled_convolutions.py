"""Networks of convolutions give the reference's numbers, whatever layout and method they get."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.comparisons import assert_same, assert_same_bits
from support.compiled import compile_text, exact_product, extreme_matrix, matmuls

import narrowcast


def network(path, channels, nodes, weights, outputs=("y",)):
    rng = np.random.default_rng(0)
    tensors = [
        numpy_helper.from_array(np.float32(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)), name)
        for name, shape in weights.items()
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", channels, "H", "W"])
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    made = [helper.make_node(op, inputs.split(), [y], **more) for y, op, inputs, more in nodes]
    graph = helper.make_graph(made, "network", [x], results, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return narrowcast.compile(path), narrowcast.reference(path)


SAME = {"pads": [1, 1, 1, 1]}


def image(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def residual_block(tmp_path_factory):
    nodes = [
        ("a", "Conv", "x w b", SAME),
        ("r", "Relu", "a", {}),
        ("c", "Conv", "r v", {}),
        ("y", "Add", "c x", {}),
    ]
    weights = {"w": (35, 33, 3, 3), "b": (35,), "v": (33, 35, 1, 1)}
    return network(tmp_path_factory.mktemp("block") / "block.onnx", 33, nodes, weights)


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 5, 7), (1, 23, 9), (1, 4, 150), (0, 3, 3)])
def test_a_wide_convolution_takes_images_of_any_size(residual_block, size):
    program, reference = residual_block
    x = image(size[0], 33, *size[1:])
    assert_same(program(x), reference(x), 2e-5)


@pytest.mark.parametrize("value", [np.nan, 1e30])
@pytest.mark.parametrize("place", [(2, 2), (3, 4), (6, 8)])
def test_a_pixel_affects_its_neighbours_only(residual_block, value, place):
    program, _ = residual_block
    x = image(1, 33, 7, 9)
    (before,) = program(x)
    x[0, 5, *place] = value
    changed = (program(x)[0] != before).any((0, 1))
    assert changed.tolist() == (np.abs(np.indices((7, 9)).T - place).T.max(0) <= 1).tolist()


def test_layouts_pass_through_pools_concatenations_and_reductions(tmp_path):
    nodes = [
        ("a", "Conv", "x w", {"pads": [0, 2, 1, 0], "strides": [2, 1]}),
        ("b", "Conv", "a depthwise", SAME | {"group": 12}),
        ("c", "MaxPool", "a", SAME | {"kernel_shape": [3, 3]}),
        ("d", "Concat", "a b c", {"axis": 1}),
        ("e", "GlobalAveragePool", "d", {}),
        ("f", "Mul", "d e", {}),
        ("g", "Conv", "f grouped", {"group": 2, "dilations": [1, 2], "pads": [0, 1, 0, 1]}),
        ("y", "Softmax", "g", {"axis": 1}),
    ]
    weights = {"w": (12, 3, 2, 3), "depthwise": (12, 1, 3, 3), "grouped": (10, 18, 1, 2)}
    program, reference = network(tmp_path / "mixed.onnx", 3, nodes, weights, ("y", "b", "e"))
    for x in image(2, 3, 9, 11), image(1, 3, 1, 1):
        assert_same(program(x), reference(x), 2e-5)


def test_symmetric_filters_give_the_products_that_they_stand_for():
    rng, cases = np.random.default_rng(0), []
    for terms, first, sign in (64, 0, 1), (65, 0, 1), (66, 1, 1), (65, 1, -1), (67, 0, -1):
        w = extreme_matrix(rng, np.float32, terms, 33)
        w[first:] += sign * w[first:][::-1]
        cases.append((np.float32, w, (3, terms, 33)))
    almost = cases[0][1].copy()
    almost[20, 30] += 1
    cases.append((np.float32, almost, (3, 64, 33)))
    data = [extreme_matrix(rng, np.float32, *sizes[:2]) for _, _, sizes in cases]
    expected = [exact_product(x, w) for x, (_, w, _) in zip(data, cases)]
    assert_same_bits(narrowcast.compile(matmuls(cases))(*data), expected)


def test_symmetric_filters_take_the_largest_data():
    w, x = np.full((64, 32), 2.0**-9, np.float32), np.full((3, 64), 2.0**127, np.float32)
    (y,) = narrowcast.compile(matmuls([(np.float32, w, (3, 64, 32))]))(x)
    assert (y == 2.0**124).all()


def test_one_symmetric_window_for_all_rows():
    window = np.float32([*range(33), *range(31, 0, -1)])
    program = compile_text(f"""
      func.func @main(%x: tensor<40x64xf32>) -> tensor<40xf32> {{
        %w = arith.constant dense<{window.tolist()}> : tensor<64xf32>
        %y = scalar.dot %x, %w : (tensor<40x64xf32>, tensor<64xf32>) -> tensor<40xf32>
        return %y : tensor<40xf32>
      }}""")
    x = np.round(image(40, 64) * 9)
    assert_same_bits(program(x), [x @ window])


def test_windows_over_computed_indices():
    program = compile_text("""
      func.func @main(%x: tensor<23xindex>, %w: tensor<4x8xindex>, %c: tensor<20x8xindex>)
          -> tensor<20x8xindex> {
        %hundred = arith.constant 100 : index
        %y = linalg.generic {
            indexing_maps = [affine_map<(i, o, k) -> (i + k)>, affine_map<(i, o, k) -> (k, o)>,
                             affine_map<(i, o, k) -> (i, o)>],
            iterator_types = ["parallel", "parallel", "reduction"]}
            ins(%x, %w : tensor<23xindex>, tensor<4x8xindex>) outs(%c : tensor<20x8xindex>) {
        ^bb0(%a: index, %b: index, %sum: index):
          %raised = arith.addi %a, %hundred : index
          %product = arith.muli %raised, %b : index
          %new = arith.addi %sum, %product : index
          linalg.yield %new : index
        } -> tensor<20x8xindex>
        return %y : tensor<20x8xindex>
      }""")
    x, w = np.arange(23), np.arange(32).reshape(4, 8)
    expected = np.lib.stride_tricks.sliding_window_view(x + 100, 4) @ w
    assert_same_bits(program(x, w, np.zeros_like(expected)), [expected])


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "f64"])
def test_transposed_reversed_and_strided_copies_are_exact(element):
    matrices = f"tensor<?x?x?x{element}>"
    program = compile_text(f"""
      func.func @main(%x: {matrices}) -> ({matrices}, {matrices}, {matrices}) {{
        %turned = scalar.transpose %x by [2, 0, 1] : ({matrices}) -> {matrices}
        %reversed = scalar.subtensor %x[:, :, ::-1] : ({matrices}) -> {matrices}
        %odd = scalar.subtensor %x[:, :, 1::2] : ({matrices}) -> {matrices}
        return %turned, %reversed, %odd : {matrices}, {matrices}, {matrices}
      }}""")
    for shape in (1, 8, 8), (2, 13, 131), (3, 2, 9), (2, 20, 7), (0, 9, 9):
        x = (image(*shape) * 30).astype(program.signature.arguments[0].dtype)
        expected = x.transpose(2, 0, 1), x[..., ::-1], x[..., 1::2]
        assert_same_bits(program(x), expected)
