"""If, Loop and Scan, against ONNX Runtime."""

import numpy as np
import pytest
from support.comparisons import assert_same
from support.onnx_models import normal
from support.onnx_text import Written

import narrowcast


def test_branches_share_outer_values_and_may_differ_in_size():
    model = Written(
        "bool[1] c, float[N, 3] x",
        "a, b, sum",
        """a, b = If (c) <
             then_branch = t () => (p, q) { p = Mul(x, w) q = Identity(w) },
             else_branch = e () => (r, s) { r = Sub(x, w) s = Concat <axis = 0> (w, w) }>
           sum = Add(a, x)""",
        w=normal(3),
    )
    assert model.result_types() == ["tensor<?x3xf32>", "tensor<?xf32>", "tensor<?x3xf32>"]
    model.check([[True], normal(2, 3)], [[False], normal(4, 3)])


def test_a_condition_on_shapes_is_folded_though_the_other_branch_is_ill_typed():
    model = Written(
        "float[N, 3] x",
        "y",
        """s = Shape(x) width = Gather(s, one) c = Equal(width, one)
           y = If (c) <then_branch = t () => (p) { p = Squeeze(x, one) },
                       else_branch = e () => (q) { q = Neg(x) }>""",
        one=[1],
    )
    assert "scf.if" not in model.ops()
    assert_same(narrowcast.reference(model.module())(normal(2, 3)), [-normal(2, 3)])


def test_a_conditional_squeeze_must_squeeze():
    model = Written(
        "float[3, N] x",
        "y",
        """s = Shape(x) width = Gather(s, one) c = Equal(width, one)
           y = If (c) <then_branch = t () => (p) { p = Squeeze(x, one) },
                       else_branch = e () => (q) { q = Identity(x) }>""",
        one=[1],
    )
    model.check([normal(3, 1)])
    with pytest.raises(narrowcast.Error, match="only its then_branch can be taken"):
        narrowcast.compile(model.module())(normal(3, 2))


def test_a_counted_loop_keeps_its_sizes_and_stacks_its_outputs():
    model = Written(
        "int64 n, float[N, 2] x",
        "last, all, trips",
        """last, all, trips = Loop (n, , x) <body = b (int64 i, bool c, h) => (d, g, item, k) {
             d = Identity(c) p = MatMul(h, w) g = Add(p, x) item = Neg(g) k = Identity(i) }>""",
        w=normal(2, 2),
    )
    assert model.result_types() == ["tensor<?x2xf32>", "tensor<?x?x2xf32>", "tensor<?xi64>"]
    assert not {"scf.while", "scf.if"} & set(model.ops())
    model.check([3, normal(4, 2)], [1, normal(1, 2)])
    for count in (0, -2):
        results = narrowcast.compile(model.module())(np.array(count), normal(4, 2))
        assert_same(results, [normal(4, 2), np.zeros((0, 4, 2), "f"), np.zeros(0, np.int64)])


@pytest.mark.parametrize("count", ["n", '""'])
def test_a_condition_ends_a_loop_whose_carried_value_grows(count):
    model = Written(
        "int64 n, bool go, float limit, float[1] x",
        "grown, totals",
        f"""grown, totals = Loop ({count}, go, x) <body = b (int64 i, bool c, h) => (d, g, total) {{
              g = Concat <axis = 0> (h, x) total = ReduceSum <keepdims = 0> (g)
              d = Less(total, limit) }}>""",
    )
    assert model.result_types() == ["tensor<?xf32>"] * 2
    one, limit = np.ones(1, "f"), np.float32(20)
    model.check([99, True, limit, one], [4, True, limit, one], [4, False, limit, one])


def test_a_scan_output_may_get_its_size_inside_the_loop():
    model = Written(
        "float[9] x, int64[2, 1] ends",
        "rows",
        """rows = Loop (two, "") <body = b (int64 i, bool c) => (d, row) {
             d = Identity(c) end = Gather(ends, i) row = Slice(x, zero, end) }>""",
        two=2,
        zero=[0],
    )
    model.check([normal(9), [[4], [4]]])
    for build in (narrowcast.reference, narrowcast.compile):
        for ends in ([[4], [5]], [[4], [3]]):
            with pytest.raises(narrowcast.Error, match="changes its shape between trips"):
                build(model.module())(normal(9), np.array(ends))


def nested_loops(depth):
    """Each level doubles the length of what it carries, then starts the next level from `x`."""
    nodes = f"y{depth} = Identity(x)"
    for k in reversed(range(depth)):
        body = f"d{k} = Identity(c{k}) {nodes} g{k} = Concat <axis = 0> (h{k}, y{k + 1})"
        graph = f"b (int64 i{k}, bool c{k}, h{k}) => (d{k}, g{k}) {{ {body} }}"
        nodes = f'y{k} = Loop (two, "", x) <body = {graph}>'
    return Written("float[1] x", "y0", nodes, two=2)


def test_loops_nest_up_to_the_limit():
    nested_loops(3).check([normal(1)])
    assert nested_loops(16).ops().count("scf.for") == 16
    with pytest.raises(narrowcast.Error, match="nest more than 16 deep"):
        nested_loops(17).module()


def test_scan_goes_along_any_axis_in_either_direction():
    model = Written(
        "float[2] h, float[2, T] x, float[T, 2] y",
        "last, forward, backward",
        """last, forward, backward = Scan (h, x, y) <
             num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1],
             scan_output_axes = [0, -1], scan_output_directions = [0, 1],
             body = b (s, p, q) => (t, u, v) { m = Mul(s, p) t = Add(m, q) u = Neg(t) v = Abs(t) }>
        """,
    )
    model.check([normal(2), normal(2, 5), normal(5, 2)])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ('y = Loop ("", "", x) <body = b (i, c, h) => (c, h) {}>', "would never end"),
        ('y = Loop (n, "", x) <body = b (i, c) => (c, x) {}>', "has 2 inputs, but is given 3"),
        ('y = Loop (n, "", x) <body = b (i, c, h) => (c, i) {}>', "must keep the element type"),
        ('y = Loop (n, "", x) <body = b (i, c, h) => (i, h) {}>', "must hold i1"),
        ('y, z = Loop (n, "", x) <body = b (i, c, h) => (c, h) {}>', "names 2 outputs"),
        ("y = If (c) <then_branch = t () => (x) {}, else_branch = e () => (n) {}>", "differ"),
        (
            "y = If (c) <then_branch = t () => (p) {p = Neg(x)}, else_branch = e () => (p) {}>",
            "no input, initializer or earlier node defines 'p'",
        ),
    ],
)
def test_inconsistent_control_flow_is_named(nodes, cause):
    with pytest.raises(narrowcast.Error, match=f"node 'y': .*{cause}"):
        Written("float[2] x, int64 n, bool c", "y", nodes).module()


def test_scan_outputs_grow_in_linear_time():
    """Copying the outputs on each trip would move terabytes."""
    model = Written(
        "float limit, float[N] row",
        "last, counts, rows",
        """last, counts, rows = Loop ("", yes, zero) <body = b (int64 t, bool c, n) => (go, m, k, r)
             { m = Add(n, one) go = Less(m, limit) k = Identity(t) r = Mul(row, m) }>""",
        yes=True,
        zero=0.0,
        one=1.0,
    )
    row, trips = normal(4), 10**6
    _, counts, rows = narrowcast.compile(model.module())(np.array(trips, np.float32), row)
    expected = np.arange(1, trips + 1, dtype=np.float32)[:, None] * row
    assert_same([counts, rows], [np.arange(trips), expected])


def test_a_value_that_is_only_handed_on_stays_a_constant():
    model = Written(
        "int64 n, float[N, 3] x",
        "same, y",
        """same, y = Loop (n, "", w, x) <body = b (int64 t, bool c, v, h) => (go, kept, next)
             { go = Identity(c) u = Identity(v) kept = Identity(u) next = MatMul(h, u) }>""",
        w=normal(3, 3),
    )
    [product] = [op for op in model.module().walk() if op.name == "scalar.matmul"]
    assert product.rhs.owner.name == "arith.constant"
    model.check([0, normal(2, 3)], [2, normal(1, 3)], compiled=False)
