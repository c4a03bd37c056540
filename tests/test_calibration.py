"""Calibration: what it gains, and that poor samples lose nothing."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import quantize_dynamic
from support import recurrent
from support.comparisons import assert_same_bits
from support.int8 import dense, error_of, in_int8, int8_constants
from support.onnx_models import (
    Graph,
    normal,
    onnxruntime_results,
    public_model,
    recurrent_graph,
    recurrent_weights,
)

import narrowcast
from narrowcast import npz
from narrowcast.analysis.accuracy import relative_error
from narrowcast.analysis.calibration import collect, samples_of
from narrowcast.dialects import quant, scalar
from narrowcast.dialects.recurrent import Stack
from narrowcast.transforms.int8 import statistics

WIDTH = 64
WEIGHTS = normal(WIDTH, WIDTH) / 8


def correlated(*rows, seed=0):
    """Rows that lie near a space of four dimensions, as real activations do."""
    return normal(*rows, 4, seed=seed) @ normal(4, WIDTH) + 0.02 * normal(*rows, WIDTH, seed=seed)


def gain(module, samples, *inputs, **options):
    """The error with calibration over that without."""
    calibrated, plain = in_int8(module, samples, **options), in_int8(module)
    return error_of(calibrated, module, *inputs) / error_of(plain, module, *inputs)


def weight_error(module, data):
    """The error of `dense(WEIGHTS)` that is due to the weights alone."""
    (values,) = int8_constants(module)
    steps = np.abs(WEIGHTS).max(axis=0) / 127
    return relative_error(data @ (values.T * steps), data @ WEIGHTS)


def test_silero_has_half_of_onnx_runtimes_error(tmp_path):
    path = public_model("silero_lstm")
    inputs = npz.read(path.with_suffix(".npz"))
    first, second = (inputs | {"x": half} for half in np.array_split(inputs["x"], 2))
    exact = onnxruntime_results(str(path), second)[0]
    quantize_dynamic(path, tmp_path / "theirs.onnx")
    theirs = relative_error(onnxruntime_results(str(tmp_path / "theirs.onnx"), second)[0], exact)
    program = narrowcast.compile(path, "int8", calibration=[first])
    # Its error is 0.0174 on a CPU where its sums do not saturate, and more elsewhere.
    assert relative_error(program(**second)[0], exact) <= min(theirs, 0.0174) / 2
    assert [layer.reason for layer in program.layers] == ["calibrated"]


def test_a_matmul_gains_however_the_rows_are_cut_into_calls():
    rows = correlated(256)
    whole, single = in_int8(dense(WEIGHTS), [rows]), in_int8(dense(WEIGHTS), rows[:, None])
    assert_same_bits(int8_constants(whole), int8_constants(single))
    later = correlated(256, seed=1)
    assert weight_error(whole, later) < 0.5 * weight_error(in_int8(dense(WEIGHTS)), later)


def test_long_rows_are_compensated_block_by_block(monkeypatch):
    monkeypatch.setattr(statistics, "_WIDEST_BLOCK", 32)
    later = correlated(256, seed=1)
    plain = weight_error(in_int8(dense(WEIGHTS)), later)
    assert weight_error(in_int8(dense(WEIGHTS), [correlated(256)]), later) < 0.7 * plain


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_gains(groups):
    def images(seed):
        return np.repeat(correlated(8, 10, seed=seed), 3, axis=1).transpose(0, 2, 1)

    module, _ = recurrent.build(
        lambda x, w: [scalar.ConvOp(x, w, pads=[1, 1], groups=groups)],
        {"x": images(0), "w": normal(16, WIDTH // groups, 3)},
        constants="w",
    )
    assert gain(module, [images(0), images(2)], images(1)) < 0.9


LOUDNESS = np.where(np.arange(WIDTH) % 16, 1, 40).astype(np.float32)


@pytest.mark.parametrize("form", ["right", "left", "vector", "convolution"])
def test_uneven_channels_are_equalized_only_on_request(form):
    weights = normal(16, WIDTH) / LOUDNESS
    make_op, weights, arrange = {
        "right": (scalar.MatmulOp, weights.T, lambda x: x),
        "left": (lambda x, w: scalar.MatmulOp(w, x), weights, lambda x: x.swapaxes(1, 2)),
        "vector": (scalar.MatmulOp, weights[0], lambda x: x),
        "convolution": (
            lambda x, w: scalar.ConvOp(x, w, pads=[1, 1]),
            normal(16, WIDTH, 3) / LOUDNESS[:, None],
            lambda x: x.swapaxes(1, 2),
        ),
    }[form]
    sample, later = (arrange(normal(16, 8, WIDTH, seed=seed) * LOUDNESS) for seed in (1, 2))
    arrays = {"x": sample, "w": weights}
    module, _ = recurrent.build(lambda x, w: [make_op(x, w)], arrays, constants="w")
    assert gain(module, [sample], later, may_equalize=True) < 0.3
    assert gain(module, [sample], later) > 0.7


def test_layers_that_share_equalized_weights_each_scale_their_data():
    module = dense(WEIGHTS / LOUDNESS[:, None] * LOUDNESS, "a", "b")
    sample, later = (normal(128, WIDTH, seed=seed) * LOUDNESS for seed in (1, 2))
    assert len(int8_constants(in_int8(module, [sample], may_equalize=True))) == 1
    assert gain(module, [sample], later, may_equalize=True) < 0.3


@pytest.mark.parametrize("cell", ["LSTM", "GRU", "RNN"])
def test_each_cell_gains_in_both_directions(cell, tmp_path):
    weights = recurrent_weights(cell, WIDTH, 32, directions=2)
    sample, later = (correlated(60, 4, seed=seed) / 8 for seed in (0, 1))
    graph = recurrent_graph(cell, {"X": sample}, weights, direction="bidirectional")
    module = narrowcast.load(graph.save(tmp_path))
    assert gain(module, [sample], later) < 0.9
    for ours, plain in zip(*map(int8_constants, [in_int8(module, [sample]), in_int8(module)])):
        assert (ours != plain).any(axis=(1, 2)).all()


def test_each_level_of_a_stack_is_calibrated():
    stack = Stack(32, num_layers=2)
    arrays = recurrent.stack_arrays(np.random.default_rng(0), stack, 60, 4, WIDTH)
    module, (_, h, c) = recurrent.build(
        recurrent.float_stack(stack), arrays, constants=["parameters"]
    )
    calibrated = in_int8(module, [(correlated(60, 4) / 8, h, c)])
    pairs = zip(int8_constants(calibrated), int8_constants(recurrent.expanded(in_int8(module))))
    assert [(ours != plain).any() for ours, plain in pairs] == [True] * 4
    assert error_of(calibrated, module, correlated(60, 4, seed=1) / 8, h, c) < 0.01


def test_layers_in_a_loop_and_in_a_branch_that_is_never_taken(tmp_path):
    def value(name, element=TensorProto.FLOAT, shape=("N", WIDTH)):
        return helper.make_tensor_value_info(name, element, shape)

    def product(name, data):
        return helper.make_node("MatMul", [data, f"{name}_weights"], [f"{name}_y"], name=name)

    def branch(name):
        return helper.make_graph([product(name, "x")], name, [], [value(f"{name}_y")])

    step, goes_on = value("step", TensorProto.INT64, ()), value("goes_on", TensorProto.BOOL, ())
    body = helper.make_graph(
        [product("looped", "carried")],
        "body",
        [step, goes_on, value("carried")],
        [goes_on, value("looped_y")],
    )
    nodes = [
        helper.make_node("If", ["c"], ["y"], then_branch=branch("yes"), else_branch=branch("no")),
        helper.make_node("Loop", ["trips", "", "y"], ["z"], body=body),
    ]
    constants = {
        f"{name}_weights": WEIGHTS * k for k, name in enumerate(["yes", "no", "looped"], 1)
    }
    inputs = {"x": correlated(128), "c": np.array(True)}
    graph = Graph(nodes, inputs, ["z"], constants | {"trips": np.array(2)}, {"x": ("N", WIDTH)})
    program = narrowcast.compile(graph.save(tmp_path), layers={"*": "int8"}, calibration=[inputs])
    assert {layer.name: layer.reason for layer in program.layers} == {
        "yes": "calibrated",
        "no": "rounded to nearest: the calibration samples did not reach it with varied data",
        "looped": "calibrated",
    }
    for c in np.array(True), np.array(False):
        assert relative_error(program(inputs["x"], c)[0], graph.expected(c=c)[0]) < 0.03


POOR_ROWS = {
    "no rows": correlated(0),
    "one row": correlated(1),
    "a few rows": correlated(20),
    "one row, repeated": np.repeat(correlated(1), 200, axis=0),
    "zeros": np.zeros((200, WIDTH), np.float32),
    "constants": np.full((200, WIDTH), 3, np.float32),
    "NaN": np.where(np.arange(WIDTH) == 5, np.nan, correlated(200)),
    "infinity": np.where(np.arange(WIDTH) == 5, np.inf, correlated(200)),
}


@pytest.mark.parametrize("rows", POOR_ROWS.values(), ids=POOR_ROWS)
def test_poor_samples_give_plain_rounding(rows, tmp_path):
    graph = recurrent_graph("LSTM", {"X": rows[:, None]}, recurrent_weights("LSTM", WIDTH, 16))
    lstm = narrowcast.load(graph.save(tmp_path))
    for module, sample in (dense(WEIGHTS), rows), (lstm, rows[:, None]):
        calibrated = in_int8(module, [sample], may_equalize=True)
        assert_same_bits(int8_constants(calibrated), int8_constants(in_int8(module)))


@pytest.mark.parametrize("count", [40, 100, 1000])
def test_the_held_out_rows_expose_a_pattern_that_is_only_chance(count):
    calibrated = in_int8(dense(WEIGHTS), [normal(count, WIDTH)], may_equalize=True)
    assert_same_bits(int8_constants(calibrated), int8_constants(in_int8(dense(WEIGHTS))))


def test_rows_that_are_not_finite_are_passed_over():
    rows = correlated(256)
    spoiled = in_int8(dense(WEIGHTS), [POOR_ROWS["NaN"], rows, POOR_ROWS["infinity"]])
    assert_same_bits(int8_constants(spoiled), int8_constants(in_int8(dense(WEIGHTS), [rows])))


@pytest.mark.parametrize("seed", range(10))
def test_unrelated_data_costs_next_to_nothing(seed):
    rng = np.random.default_rng(seed)
    rank, scale = rng.integers(1, WIDTH), np.float32(10.0 ** rng.integers(-20, 20))
    rows = normal(300, rank, seed=seed) @ normal(rank, WIDTH, seed=seed) * scale
    assert gain(dense(WEIGHTS), [rows], normal(300, WIDTH) * 50) < 1.05


def test_weights_that_int8_holds_exactly_stay_exact():
    module = dense(np.eye(WIDTH, dtype=np.float32))
    (values,) = int8_constants(in_int8(module, [correlated(256)]))
    np.testing.assert_array_equal(values, 127 * np.eye(WIDTH))


@pytest.mark.parametrize(
    ("before", "rows", "limits"),
    [
        ("tanh", 4 * normal(64, WIDTH), (-1, 1)),
        ("sigmoid", 9 * normal(64, WIDTH), (0, 1)),
        ("tanh", 0.2 * normal(64, WIDTH), None),  # A row's own range is much finer.
        ("tanh", 4 * normal(3, WIDTH), None),
        (None, np.sign(normal(64, WIDTH)), None),  # Later rows may be larger.
    ],
)
def test_a_range_is_fixed_only_where_it_does_no_harm(before, rows, limits):
    module = dense(WEIGHTS, before=before)
    ops = in_int8(module, [rows]).walk()
    assert [op.calibrated for op in ops if isinstance(op, quant.QuantizeAsymOp)] == [limits]
    assert gain(module, [rows], 100 * normal(64, WIDTH)) < 1.05


def test_statistics_do_not_grow_with_the_samples():
    def size(count):
        samples = ({"arg0": correlated(50, seed=seed)} for seed in range(count))
        return len(pickle.dumps(collect(dense(WEIGHTS, "a", "b", "c"), samples)))

    # The three layers share their weights, and so their two sums.
    assert 2 * WIDTH**2 * 8 < size(2) <= size(40) < size(2) + 16 < 3 * WIDTH**2 * 8


def test_the_forms_of_samples(tmp_path):
    signature = narrowcast.reference(dense(WEIGHTS)).signature
    samples = [{"arg0": correlated(rows)} for rows in (1, 2)]
    for name, sample in zip("ab", samples):
        npz.write(tmp_path / f"{name}.npz", sample)
    (tmp_path / "notes.txt").write_text("not a sample")

    def sizes(calibration):
        return [len(sample["arg0"]) for sample in samples_of(calibration, signature)]

    assert sizes(samples) == sizes(iter(samples)) == sizes(tmp_path) == [1, 2]
    assert sizes(samples[1]) == sizes(str(tmp_path / "b.npz")) == [2]


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_bad_samples_are_named(precision, tmp_path):
    good, folder = {"arg0": correlated(2)}, tmp_path / "empty"
    folder.mkdir()
    npz.write(tmp_path / "wide.npz", {"arg0": normal(2, 65)})
    (tmp_path / "cut.npz").write_bytes(b"PK")
    for calibration, message in [
        ([], "calibration has no samples"),
        (3, "calibration must be a dict of arrays .* not int"),
        (good["arg0"], "calibration must be a dict of arrays .* not ndarray"),
        ([good, None], "calibration sample 1 must be a dict of arrays .* not NoneType"),
        ([good, {}], "calibration sample 1: argument 'arg0' is missing"),
        ([good | {"y": 1}], "calibration sample 0: there is no argument 'y'"),
        ([{"arg0": np.zeros((2, WIDTH))}], "sample 0: argument 'arg0' must have dtype float32"),
        (tmp_path / "wide.npz", r"wide.npz: argument 'arg0' must have shape \[\?, 64\]"),
        (tmp_path / "cut.npz", "cut.npz: cannot read it"),
        (tmp_path / "absent.npz", "absent.npz: cannot read it"),
        (folder, "empty: the folder has no .npz file"),
    ]:
        with pytest.raises(narrowcast.Error, match=message):
            narrowcast.compile(dense(WEIGHTS), layers={"*": precision}, calibration=calibration)


def test_a_sample_that_the_model_cannot_run_is_named(tmp_path):
    inputs = {"X": normal(3, 2, 4), "sequence_lens": np.array([3, 1], np.int32)}
    path = recurrent_graph("GRU", inputs, recurrent_weights("GRU", 4, 4)).save(tmp_path)
    samples = [inputs, inputs | {"sequence_lens": np.array([9, 1], np.int32)}]
    with pytest.raises(
        narrowcast.Error, match=r"calibration sample 1 cannot be run: .*length is 9"
    ):
        narrowcast.compile(path, "int8", calibration=samples)
