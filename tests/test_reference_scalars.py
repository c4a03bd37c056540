"""The reference's `arith` and `math` ops, against upstream MLIR and known values."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.upstream import needs_upstream, run_upstream
from xdsl.dialects import arith, math

from narrowcast.dialects.arrays import element_type_of
from narrowcast.errors import Error
from narrowcast.frontends.mlir import parse
from narrowcast.reference import Reference
from narrowcast.reference.interpreter import meaning_of

BF16 = ml_dtypes.bfloat16


def elementwise(lines, *arrays):
    """A module that applies each (code, result type) to the elements %a, %b and %c of `arrays`.

    In the code, T is the first array's element type, and %r is the result.
    """
    element = str(element_type_of(arrays[0].dtype))
    lines = [(code.replace("T", element), type.replace("T", element)) for code, type in lines]
    names, tensor = "abc"[: len(arrays)], f"tensor<{len(arrays[0])}x{{}}>".format
    given = [str(element_type_of(array.dtype)) for array in arrays]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(arrays) + 1))
    body = "".join(
        f"""%empty{k} = tensor.empty() : {tensor(type)}
        %out{k} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
            ins({", ".join(f"%in_{name}" for name in names)} : {", ".join(map(tensor, given))})
            outs(%empty{k} : {tensor(type)}) {{
        ^bb0({"".join(f"%{name}: {t}, " for name, t in zip(names, given))}%old: {type}):
          {code}
          linalg.yield %r : {type}
        }} -> {tensor(type)}
        """
        for k, (code, type) in enumerate(lines)
    )
    arguments = ", ".join(f"%in_{name}: {tensor(t)}" for name, t in zip(names, given))
    types = ", ".join(tensor(type) for _, type in lines)
    results = ", ".join(f"%out{k}" for k in range(len(lines)))
    return parse(
        f"func.func @main({arguments}) -> ({types}) {{ {body} return {results} : {types} }}"
    )


def each(template, names, type="T"):
    return [("%r = " + template.format(name), type) for name in names.split()]


def pairs(values, dtype):
    with np.errstate(over="ignore"):
        return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


def compare(lines, arrays, tolerance=0.0, first_passes=()):
    module = elementwise(lines, *arrays)
    upstream = run_upstream(module, arrays, first_passes)
    for (code, _), ours, theirs in zip(lines, Reference(module)(*arrays), upstream, strict=True):
        if ours.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, code, strict=True)
        else:
            np.testing.assert_allclose(
                ours.astype(float), theirs.astype(float), tolerance, err_msg=code
            )


def test_every_op_has_a_meaning():
    kinds = [*arith.Arith.operations, *math.Math.operations]
    assert [kind.name for kind in kinds if meaning_of(kind.create()) is None] == []


@needs_upstream
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integers(dtype):
    limits = np.iinfo(dtype)
    a, b = pairs([limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, limits.max], dtype)
    binary = "arith.{} %a, %b : T"
    lines = each(binary, "addi subi muli andi ori xori minsi maxsi minui maxui")
    lines += each("arith.cmpi {}, %a, %b : T", " ".join(arith.CMPI_COMPARISON_OPERATIONS), "i1")
    lines += each("math.{} %a : T", "absi ctlz cttz ctpop")
    for type in ("f32", "f64"):
        lines += each(f"arith.{{}} %a : T to {type}", "sitofp uitofp", type)
    lines += each("arith.{} %a : T to i32", "extsi extui" if dtype == np.int8 else "trunci", "i32")
    lines += [(f"%low, %r = arith.mul{x}i_extended %a, %b : T", "T") for x in "su"]
    lines += [("%sum, %r = arith.addui_extended %a, %b : T, i1", "i1")]
    compare(lines, [a, b])
    defined = (b != 0) & (a != limits.min)
    divisions = each(binary, "divui divsi floordivsi ceildivsi ceildivui remui remsi")
    compare(divisions, [a[defined], b[defined]], first_passes=["--arith-expand"])
    compare(each(binary, "shli shrui shrsi"), [a, b & 7])


@needs_upstream
def test_one_bit_integers():
    cut = "%x = arith.trunci %a : T to i1\n%y = arith.trunci %b : T to i1\n"
    lines = each("arith.{} %x, %y : i1", "addi subi muli xori minsi maxui", "i1")
    lines += each("arith.cmpi {}, %x, %y : i1", "slt ult", "i1")
    lines += each("arith.{} %x : i1 to T", "extsi extui")
    lines += each("arith.{} %x : i1 to f32", "sitofp uitofp", "f32")
    lines += each("arith.{} %x, %a, %b : T", "select")
    compare([(cut + code, type) for code, type in lines], pairs([0, 1, 2, -1], np.int8))


FLOATS = [-np.inf, -1e30, -2.5, -0.5, -0.0, 0.0, 1e-7, 0.3, 1.0, 1.5, 2.5, 700.0, np.inf, np.nan]


@needs_upstream
@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.float64])
def test_exact_float_ops(dtype):
    lines = each("arith.{} %a, %b : T", "addf subf mulf divf minimumf maximumf minnumf maxnumf")
    lines += each("math.{} %a : T", "absf ceil floor round roundeven trunc sqrt")
    lines += each("math.{} %a, %b : T", "copysign") + each("arith.{} %a : T", "negf")
    compare(lines, pairs(FLOATS, dtype))


@needs_upstream
def test_float_comparisons_and_casts():
    lines = each("arith.cmpf {}, %a, %b : T", " ".join(arith.CMPF_COMPARISON_OPERATIONS), "i1")
    for type in ("f16", "bf16"):
        lines += each(f"arith.{{}} %a : T to {type}", "truncf", type)
    lines += each("arith.{} %a : T to f64", "extf", "f64")
    lines += each("arith.{} %a : T to i32", "bitcast", "i32")
    compare(lines, pairs(FLOATS, np.float32))
    compare(each("arith.{} %a : T to i8", "fptosi", "i8"), [np.float32([-128.9, -0.9, 127.9])])
    compare(each("arith.{} %a : T to i8", "fptoui", "i8"), [np.float32([-0.9, 128, 255.9])])


@needs_upstream
def test_float_functions():
    unary = "acos acosh asin asinh atan atanh cbrt cos cosh erf exp exp2 expm1 log log10 log1p"
    lines = each("math.{} %a : T", unary + " log2 sin sinh tan tanh")
    lines += each("math.{} %a, %b : T", "atan2 powf")
    compare(lines, pairs(FLOATS, np.float64), 1e-14, ["--convert-math-to-libm"])


@needs_upstream
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once(dtype):
    a, b = np.random.default_rng(0).standard_normal((2, 50)).astype(dtype)
    cancelling = np.stack([a, b, -a * b])
    # The product is a tie in f32, which only the tiny third term breaks.
    tie = np.array([[1 + 2**-12], [1 + 2**-12], [2**-80]], dtype)
    special = np.array(list(itertools.product([0, -2, 3e38, np.inf], repeat=3)), dtype).T
    compare(each("math.{} %a, %b, %c : T", "fma"), np.hstack([cancelling, tie, special]).copy())


@pytest.mark.parametrize(
    ("code", "arrays", "expected"),
    [
        ("arith.truncf %a : T to bf16", [np.array([1 + 2**-8 + 2**-40])], BF16(1 + 2**-7)),
        ("arith.sitofp %a : T to bf16", [np.int64([2**62 + 2**54 + 1])], BF16(2.0**62 + 2**55)),
        ("arith.maximumf %a, %b : T", np.float32([[-0.0], [0.0]]), np.float32(0.0)),
        ("arith.minimumf %a, %b : T", np.float32([[0.0], [-0.0]]), np.float32(-0.0)),
        ("math.rsqrt %a : T", np.float32([[16]]), np.float32(0.25)),
        ("math.ipowi %a, %b : T", np.int8([[3], [5]]), np.int8(243 - 256)),
        ("math.ipowi %a, %b : T", np.int8([[-1], [-3]]), np.int8(-1)),
        ("math.ipowi %a, %b : T", np.int8([[2], [-2]]), np.int8(0)),
        ("math.fpowi %a, %b : T, i8", [np.float32([-2]), np.int8([-3])], np.float32(-0.125)),
    ],
)
def test_known_bits(code, arrays, expected):
    module = elementwise([(f"%r = {code}", str(element_type_of(expected.dtype)))], *arrays)
    assert Reference(module)(*arrays)[0].tobytes() == np.array(expected).tobytes()


def test_division_by_zero_is_an_error():
    arrays = np.int32([[1, 2], [1, 0]])
    with pytest.raises(Error, match=r"<input>:\d+:\d+: arith.divsi: division by zero"):
        Reference(elementwise(each("arith.{} %a, %b : T", "divsi"), *arrays))(*arrays)
