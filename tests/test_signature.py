import ml_dtypes
import numpy as np
import pytest

from narrowcast.errors import Error
from narrowcast.frontends.mlir import parse
from narrowcast.signature import Parameter, Signature, find_entry


def functions(*heads):
    return parse("\n".join(f"func.func {head}() {{ func.return }}" for head in heads))


def signature(arguments):
    return Signature.of(find_entry(parse(f"func.func @main({arguments}) {{ func.return }}")))


@pytest.mark.parametrize(
    ("heads", "name", "found"),
    [
        (["@a", "@main"], None, "main"),
        (["private @a", "@b"], None, "b"),
        (["private @a", "@main"], "a", "a"),
    ],
)
def test_the_entry(heads, name, found):
    assert find_entry(functions(*heads), name).sym_name.data == found


@pytest.mark.parametrize(
    ("module", "name", "message"),
    [
        (functions("@a", "@b"), None, "no @main and 2 public functions; name one of @a, @b"),
        (functions("@a"), "b", "no function @b; it has @a"),
        (parse("func.func private @main()"), None, "defines no function"),
    ],
)
def test_no_entry(module, name, message):
    with pytest.raises(Error, match=message):
        find_entry(module, name)


def test_names_dtypes_and_shapes():
    module = parse("""
        func.func @main(%a: tensor<?x2xbf16> {narrowcast.name = "in/put"}, %n: index,
                        %0: tensor<3xi8> {narrowcast.unsigned})
            -> (tensor<3xi8> {narrowcast.name = "q", narrowcast.unsigned}, index) {
          func.return %0, %n : tensor<3xi8>, index
        }""")
    assert Signature.of(find_entry(module)) == Signature(
        (
            Parameter("in/put", np.dtype(ml_dtypes.bfloat16), (None, 2)),
            Parameter("n", np.dtype(np.int64), ()),
            Parameter("arg2", np.dtype(np.uint8), (3,)),
        ),
        (Parameter("q", np.dtype(np.uint8), (3,)), Parameter("result1", np.dtype(np.int64), ())),
    )


def test_an_ambiguous_ssa_name_is_not_used():
    found = signature('%x: f32, %y: f32 {narrowcast.name = "x"}, %arg3: f32, %0: f32')
    assert [argument.name for argument in found.arguments] == ["arg0", "x", "arg2", "arg3"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("%x: tensor<*xf32>", "'x' has the type tensor<\\*xf32>"),
        ("%x: tensor<2xi4>", "'x' has the type tensor<2xi4>"),
        ("%x: memref<2xf32>", "'x' has the type memref<2xf32>"),
        ("%x: f32 {narrowcast.name = 1}", "must be a string"),
        ('%x: f32 {narrowcast.name = "a"}, %y: f32 {narrowcast.name = "a"}', "named 'a'"),
    ],
)
def test_a_function_that_cannot_be_called(arguments, message):
    with pytest.raises(Error, match=f"<input>:1:.*@main cannot be called.*{message}"):
        signature(arguments)


PAIR = signature("%x: tensor<?x2xf32>, %k: i8")
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def test_a_fitting_array_is_not_copied():
    x, k = PAIR.bind([], {"k": -5, "x": X})
    assert x is X
    np.testing.assert_array_equal(k, np.array(-5, np.int8), strict=True)


@pytest.mark.parametrize(
    "given",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        X.astype(X.dtype.newbyteorder()),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(3, 2),
        np.ma.array(X),
    ],
    ids=["column-major", "strided", "swapped", "unaligned", "subclass"],
)
def test_any_array_comes_out_plain(given):
    x, _ = PAIR.bind([given, 1], {})
    assert type(x) is np.ndarray
    assert x.flags.c_contiguous
    assert x.flags.aligned
    np.testing.assert_array_equal(x, X, strict=True)


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([X], {}, r"'k' is missing; the program takes \(x: float32\[\?, 2\], k: int8\[\]\)"),
        ([X, 1, 2], {}, "too many arguments"),
        ([X, 1], {"z": 1}, "no argument 'z'"),
        ([X, 1], {"x": X}, "'x' is given both"),
        ([X.astype(np.float64), 1], {}, "'x' must have dtype float32, not float64"),
        ([X.tolist(), 1], {}, "not float64, which is how NumPy reads this list"),
        ([{"x": X}, 1], {}, r"'x' must be an array; .* program\(\*\*arrays\)"),
        ([X[0], 1], {}, "'x' must have rank 2"),
        ([X.T, 1], {}, r"'x' must have shape \[\?, 2\], not \[2, 3\]"),
        ([None, 1], {}, "'x' must have dtype float32, not object"),
        ([[[1], [1, 2]], 1], {}, "'x' cannot be read"),
        ([X, 1.5], {}, "'k' must have dtype int8, not float64"),
        ([X, np.int64(1)], {}, "'k' must have dtype int8, not int64"),
        ([X, 300], {}, "'k' cannot be read as int8"),
    ],
)
def test_a_bad_call(args, kwargs, message):
    with pytest.raises(Error, match=message):
        PAIR.bind(args, kwargs)
