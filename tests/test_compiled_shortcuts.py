"""Code that takes another way for some sizes or values gives the same results on each way."""

import numpy as np
import pytest
from support.comparisons import assert_equal, assert_same_bits
from support.compiled import compile_text, exact_product, extreme_matrix, matmuls
from support.guards import guarded
from support.scalar import Function

import narrowcast
from narrowcast.dialects import scalar


@pytest.fixture(scope="module")
def product():
    return narrowcast.compile(matmuls([(np.float32, np.float32, (None, None, None))]))


def test_thin_products_are_exact(product):
    rng = np.random.default_rng(0)
    for rows in (0, 1, 2, 7):
        for terms in (0, 1, 31, 32, 77):
            for columns in (0, 1, 3, 4, 37):
                a = extreme_matrix(rng, np.float32, rows, terms)
                b = extreme_matrix(rng, np.float32, terms, columns)
                assert_equal(product(guarded(a, True), guarded(b, True)), [exact_product(a, b)])


@pytest.mark.parametrize("columns", [1, 3, 4, 301])
def test_a_lone_row_has_the_bits_of_one_of_many(product, columns):
    rng = np.random.default_rng(columns)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((5, 2101), (2101, columns)))
    assert_same_bits(product(a[3:4], b), [product(a, b)[0][3:4]])


def test_a_branch_checks_its_size_before_its_result_is_allocated():
    way = """%e = tensor.empty(%n) : !t  %v = arith.constant {} : f32
        %y = linalg.fill ins(%v : f32) outs(%e : !t) -> !t  scf.yield %y : !t"""
    program = compile_text(f"""
        !t = tensor<?xf32>
        func.func @main(%flag: i1, %n: index) -> !t {{
          %r = scf.if %flag -> (!t) {{ {way.format(1.0)} }} else {{ {way.format(2.0)} }}
          return %r : !t
        }}""")
    assert [program(flag, 2)[0].tolist() for flag in (True, False)] == [[1, 1], [2, 2]]
    with pytest.raises(narrowcast.Error, match="a size is negative"):
        program(True, -1)


@pytest.mark.parametrize("cpu", ["host", "generic"])
def test_dynamic_sizes_broadcast_in_every_way(cpu):
    f = Function()
    x, z = (f.argument(np.ones((1, 1, 1), np.float32), dynamic=True) for _ in "xz")
    difference = f.add(scalar.ElementwiseOp("sub", x, z))
    program, rng = narrowcast.compile(f.module(difference), cpu=cpu), np.random.default_rng(0)
    for shape in ((2, 5, 3), (3, 2, 41), (1, 7, 1), (4, 1, 8), (2, 0, 3), (2, 3, 0)):
        for kept in np.ndindex(*[2] * 6):
            shapes = np.where(np.reshape(kept, (2, 3)), shape, 1)
            a, b = (rng.standard_normal(sizes, np.float32) for sizes in shapes)
            assert_same_bits(program(guarded(a, True), guarded(b, True)), [a - b])


@pytest.mark.parametrize(
    ("kind", "dtype", "axis"), [("max", "f4", 1), ("min", "f4", 0), ("max", "u1", 1)]
)
def test_top_k_passes_over_no_block_that_matters(kind, dtype, axis):
    f, rng = Function(), np.random.default_rng(0)
    x, k = f.argument(np.ones((1, 1), dtype), dynamic=True), f.argument(np.array(1))
    module = f.module(f.add(scalar.TopKOp(kind, x, k, axis)))
    program, reference = narrowcast.compile(module), narrowcast.reference(module)
    for size in (0, 1, 31, 32, 33, 64, 301):
        rows = rng.integers(0, [[256], [256], [256], [4]], (4, size)).astype(dtype)
        rows[1].sort()
        if dtype == "f4":
            rows[2, rng.random(size) < 0.05] = rows[2, :7] = np.nan
        for count in {min(size, n) for n in (0, 1, 5, 40)}:
            arguments = rows if axis else rows.T.copy(), np.array(count)
            assert_equal(program(*arguments), reference(*arguments))


def test_a_large_angle_does_not_change_its_neighbours():
    f = Function()
    x = f.argument(np.ones(1, np.float32), dynamic=True)
    names = "sin", "cos", "tan"
    program = narrowcast.compile(f.module([f.add(scalar.ElementwiseOp(n, x)) for n in names]))
    # The f32 nearest to each multiple of a right angle, where digits cancel, up to past 2^20.
    angles = (np.arange(-700_000, 700_000) * (np.pi / 2)).astype(np.float32)
    angles[1] = -0.0
    mixed = angles.copy()
    mixed[::5] = 3e38
    for name, alone, beside in zip(names, program(angles), program(mixed)):
        exact = getattr(np, name)(mixed.astype(float))
        np.testing.assert_allclose(beside, exact, rtol=2.0**-23)
        assert np.signbit(beside[1]) == np.signbit(exact[1])
        assert_same_bits([alone[1::5]], [beside[1::5]])
