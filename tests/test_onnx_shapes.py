"""What the importer works out of constants and shapes, and that it changes no result."""

import numpy as np
import pytest
from support.comparisons import assert_same
from support.onnx_models import normal
from support.onnx_text import Written

import narrowcast
from narrowcast.dialects import scalar


def test_pytorchs_view_and_expand_leave_no_shape_arithmetic():
    model = Written(
        "float[T, N, 2, 4] x",
        "flat, back, wide",
        """s = Shape(x) t = Gather(s, zero) n = Gather(s, one) rows = Mul(t, n)
           first = Unsqueeze(rows, front) merged = Concat <axis = 0> (first, rest)
           flat = Reshape(x, merged)
           lead = Slice(s, front, two) split = Concat <axis = 0> (lead, rest)
           back = Reshape(flat, split)
           length = Shape(split) ones = ConstantOfShape <value = int64[1] {1}> (length)
           open = Equal(split, rest) target = Where(open, ones, split)
           wide = Expand(w, target)""",
        zero=0,
        one=1,
        front=[0],
        two=[2],
        rest=[-1],
        w=normal(5),
    )
    assert model.result_types() == ["tensor<?x8xf32>", "tensor<?x?x8xf32>", "tensor<?x?x5xf32>"]
    assert not {"scalar.concat", "scalar.elementwise", "tensor.from_elements"} & set(model.ops())
    model.check([normal(3, 2, 2, 4)], [normal(1, 1, 2, 4)])


def test_tensorflows_sizes_are_followed_through_casts():
    model = Written(
        "float[N, 6] x",
        "y",
        """s = Shape(x) narrow = Cast <to = 6> (s) real = Cast <to = 1> (narrow)
           longer = Concat <axis = 0> (real, one) whole = Cast <to = 7> (longer)
           halves = Div(whole, divisors) target = Mul(halves, factors) y = Reshape(x, target)""",
        one=[1.0],
        divisors=[1, 2, 1],
        factors=[1, 1, 2],
    )
    assert model.result_types() == ["tensor<?x3x2xf32>"]
    model.check([normal(4, 6)])


def strictness(model):
    sums = [op for op in model.module().walk() if isinstance(op, scalar.ElementwiseOp)]
    return [op.strict is not None for op in sums]


def test_two_ways_to_one_size_need_no_broadcast():
    model = Written(
        "float[N, 1, W] x",
        "y",
        """a = Conv <pads = [1, 1], strides = [2]> (x, w)
           b = MaxPool <kernel_shape = [1], strides = [2]> (x) y = Add(a, b)""",
        w=normal(1, 1, 3),
    )
    assert strictness(model) == [True]
    model.check([normal(2, 1, 7)], [normal(1, 1, 1)])


def test_sizes_of_one_name_are_checked_and_others_may_broadcast():
    named = Written("float[N] x, float[N] y", "z", "z = Add(x, y)")
    assert strictness(named) == [True]
    with pytest.raises(narrowcast.Error, match="'z'"):
        narrowcast.compile(named.module())(normal(3), normal(1))
    for inputs in ("float[N] x, float[M] y", "float[None] x, float[None] y"):
        Written(inputs, "z", "z = Add(x, y)").check([normal(3), normal(1)], [normal(1), normal(3)])


def test_a_huge_splat_is_never_expanded():
    model = Written(
        "int64[2] at",
        "y",
        """ones = ConstantOfShape <value = int32[1] {3}> (huge) real = Cast <to = 1> (ones)
           square = Mul(real, real) turned = Transpose(square) y = Gather(turned, at)""",
        huge=[2**20, 2**20],
    )
    [constant] = [op for op in model.module().walk() if op.name == "arith.constant"]
    assert list(constant.value.get_values()) == [9]


def test_steps_share_their_transposed_weights():
    nodes = "h = Gemm <transB = 1> (x, w) y = Gemm <transB = 1> (h, w)"
    ops = Written("float[N, 4] x", "y", nodes, w=normal(4, 4)).ops()
    assert ops[2:] == ["arith.constant", "scalar.matmul", "scalar.matmul", "func.return"]


@pytest.mark.parametrize("build", [narrowcast.reference, narrowcast.compile])
@pytest.mark.parametrize(
    "nodes",
    [
        "s = Shape(x) less = Sub(s, five) y = ConstantOfShape(less)",
        "y, z = Split(x, lengths)",
        "y, z = Split(x)",
    ],
)
def test_a_size_that_misfits_in_the_call_is_an_error(build, nodes):
    model = Written("float[N] x", "y", nodes, opset=13, five=[5], lengths=[4, 2])
    program = build(model.module())
    assert_same(program(normal(6)), model.expected(normal(6)))
    with pytest.raises(narrowcast.Error, match="'y'"):
        program(normal(3))


def test_random_slices_have_the_sizes_that_were_worked_out():
    rng, bounds = np.random.default_rng(0), [*range(-6, 7), 2**63 - 1, 1 - 2**63, 2**31 - 1]
    for trial in range(40):
        nodes = " ".join(
            f"y{k} = Slice({source}, a{k}, b{k}, axis, c{k}) s{k} = Shape(y{k})"
            for k, source in enumerate(["x", "y0"])
        )
        lists = {f"{name}{k}": rng.choice(bounds, 1) for name in "ab" for k in range(2)}
        lists |= {f"c{k}": rng.choice([1, 1, 2, 3, -1, -2], 1) for k in range(2)}
        model = Written("float[N] x", "y0, s0, y1, s1", nodes, axis=[0], **lists)
        model.check(*([normal(n)] for n in (0, 1, 4, 9)), compiled=trial < 4)


def test_random_shape_arithmetic():
    rng = np.random.default_rng(0)
    for trial in range(40):
        names, nodes = ["s", "k", "wide"], ["s = Shape(x) wide = Gather(s, order)"]
        for step in range(8):
            a, b, c = rng.choice(names, 3)
            test = rng.choice(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
            forms = [
                *(f"v{step} = {op}({a}, {b})" for op in ("Add", "Sub", "Mul", "Min", "Max")),
                *(f"v{step} = {op}({a}, d)" for op in ("Div", "Mod")),
                f"v{step} = Neg({a})",
                f"t{step} = {test}({a}, {b}) v{step} = Where(t{step}, {c}, {a})",
            ]
            nodes.append(rng.choice(forms))
            names.append(f"v{step}")
        constants = {
            "k": rng.integers(-3, 4, 3),
            "d": rng.choice([-2, 2, 3], 3),
            "order": [1, 1, 0],
        }
        model = Written("float[A, B, 2] x", ", ".join(names[2:]), " ".join(nodes), **constants)
        model.check(*([normal(a, b, 2)] for a, b in [(0, 1), (1, 1), (5, 3)]), compiled=trial < 3)


def test_ops_on_dynamic_sizes():
    model = Written(
        "float[N, 4, H, W] x",
        "up, down, spread, tiled, flat, soft, norm, count, left, right, deep, padded, wide",
        """up = Resize <mode = "linear"> (x, "", twice) down = Resize(x, "", less)
           spread = ConvTranspose <strides = [2, 3], group = 2, pads = [1, 0, 0, 1]> (x, w)
           tiled = Tile(x, repeats) flat = Flatten <axis = 3> (x) soft = LogSoftmax <axis = 2> (x)
           norm = InstanceNormalization(x, scale, scale)
           size = Size(x) count = Range(zero, size, three)
           left, right = Split <axis = 3, num_outputs = 2> (x)
           deep = DepthToSpace <blocksize = 2> (x)
           s = Shape(x) pads = Concat <axis = 0> (s, repeats) padded = Pad(x, pads)
           wide = Expand(row, s)""",
        twice=[1.0, 1, 2, 2],
        less=[1.0, 1, 0.7, 0.5],
        w=normal(4, 3, 2, 3),
        repeats=[1, 2, 1, 3],
        scale=normal(4),
        row=normal(4, 1, 1),
        zero=0,
        three=3,
    )
    model.check([normal(2, 4, 3, 5)], [normal(1, 4, 6, 2)], tolerance=2e-5)


def test_early_opsets_have_attributes_and_flatten_for_softmax():
    model = Written(
        "float[N, 3, 2] x",
        "soft, cut, padded, clipped, left, total",
        """soft = Softmax(x) cut = Slice <starts = [1], ends = [9], axes = [1]> (x)
           padded = Pad <pads = [0, 1, 0, 0, 0, 2], value = 1.5> (x) clipped = Clip <min = 0.0> (x)
           left, right = Split <axis = 1, split = [1, 2]> (x) total = ReduceSum <axes = [0]> (x)""",
        opset=9,
    )
    model.check([normal(2, 3, 2)], compiled=False)
