"""The generated entry point: what it takes, what it refuses and what it returns."""

import copy
import pickle
from itertools import combinations

import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.compiled import Lstm, compile_text

import narrowcast
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.cpu import targets

SUBTRACT = """
func.func @main(%a: tensor<?x3xf32>, %b: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %c = arith.subf %a, %b : tensor<?x3xf32>
  return %c : tensor<?x3xf32>
}"""
A = np.arange(12, dtype=np.float32).reshape(4, 3)
B = A * A


@pytest.fixture(scope="module")
def subtract():
    return compile_text(SUBTRACT)


def test_arguments_go_by_position_or_name(subtract):

    for results in (
        subtract(A, B),
        subtract(A, b=B),
        subtract(b=B, a=A),
        subtract(A, B, **{}),
    ):
        assert type(results) is tuple
        assert_same_bits(results, [A - B])


def test_ready_arrays_take_no_python_code(subtract, monkeypatch):
    monkeypatch.setattr(type(subtract.signature), "bind", lambda *_: pytest.fail("slow path"))
    assert_same_bits(subtract(A, b=B), [A - B])
    with pytest.raises(pytest.fail.Exception, match="slow path"):
        subtract(A[::2], B[::2])


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "argument 'a' is missing"),
        ((A,), {}, "argument 'b' is missing"),
        ((), {"b": B}, "argument 'a' is missing"),
        ((A, B, B), {}, "too many arguments: 3"),
        ((A,), {"c": B}, "there is no argument 'c'"),
        ((A, B), {"c": B}, "there is no argument 'c'"),
        ((A,), {"a": A}, "'a' is given both by position and by name"),
        ((A, B.astype(np.float64)), {}, "'b' must have dtype float32, not float64"),
        ((A.astype(np.int32), B), {}, "'a' must have dtype float32, not int32"),
        ((A, B.astype(object)), {}, "'b' must have dtype float32, not object"),
        ((A, None), {}, "'b' must have dtype float32"),
        ((A, B.tobytes()), {}, "'b' must have dtype float32"),
        ((A, [[1.0], []]), {}, "'b' cannot be read as float32"),
        ((A, B[0]), {}, "'b' must have rank 2"),
        ((A, B[..., None]), {}, "'b' must have rank 2"),
        ((A, np.array(1, np.float32)), {}, "'b' must have rank 2"),
        ((A, B.reshape(3, 4)), {}, r"'b' must have shape \[\?, 3\], not \[3, 4\]"),
        ((A, B[:2]), {}, r":3:\d+: .* differ in shape \(called with a \[4, 3\], b \[2, 3\]\)"),
        ((), {"b": B[::2], "a": A}, r"differ in shape \(called with a \[4, 3\], b \[2, 3\]\)"),
    ],
)
def test_a_wrong_call_is_refused_and_the_next_one_works(subtract, args, kwargs, message):
    with pytest.raises(narrowcast.Error, match=message):
        subtract(*args, **kwargs)
    assert_same_bits(subtract(A, B), [A - B])


class Subclass(np.ndarray):
    pass


def misaligned(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned
    return moved


LAYOUTS = {
    "every other row": lambda x: np.repeat(x, 2, axis=0)[::2],
    "every other column": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "column-major": np.asfortranarray,
    "broadcast": lambda x: np.broadcast_to(x[1], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": misaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "subclass": lambda x: x.view(Subclass),
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "buffer": memoryview,
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_taken(subtract, layout):
    a, b = layout(A), layout(B)
    (result,) = subtract(a, b=b)
    assert type(result) is np.ndarray
    assert_same_bits([result], [np.array(a, np.float32) - np.array(b, np.float32)])


def test_scalars_and_each_kind_of_element():
    types = "tensor<2xi1>, f32, tensor<2xui8>, i1, tensor<i16>, index, tensor<1xi64>, tensor<?xf64>"
    arguments = ", ".join(f"%v{n}: {type}" for n, type in enumerate(types.split(", ")))
    values = ", ".join(f"%v{n}" for n in range(8))
    same = compile_text(
        f"func.func @main({arguments}) -> ({types}) {{ return {values} : {types} }}"
    )
    given = [
        *(np.array([True, False]), 0.5, np.array([0, 255], np.uint8), True),
        *(np.int16(-7), -(2**40), np.array([2**62], np.longlong), np.array([np.pi])),
    ]
    expected = [np.asarray(np.float32(x) if type(x) is float else x) for x in given]
    assert_same_bits(same(*given), expected)
    assert_same_bits(same(*expected), expected)


def test_a_program_may_take_and_return_nothing():
    assert compile_text("func.func @main() { return }")() == ()


def test_results_are_fresh_and_alias_nothing():
    program = compile_text("""
    func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>,
                                           tensor<4xf32>, tensor<2x2xf32>, tensor<2xf32>) {
      %k = arith.constant dense<[5.0, 6.0, 7.0, 8.0]> : tensor<4xf32>
      %y = arith.negf %x : tensor<4xf32>
      %square = tensor.expand_shape %y [[0, 1]] output_shape [2, 2]
          : tensor<4xf32> into tensor<2x2xf32>
      %part = tensor.extract_slice %y[0] [2] [1] : tensor<4xf32> to tensor<2xf32>
      return %x, %k, %y, %y, %square, %part : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>,
                                              tensor<4xf32>, tensor<2x2xf32>, tensor<2xf32>
    }""")
    x = np.float32([1, 2, 3, 4])
    expected = [x.copy(), x + 4, -x, -x, -x.reshape(2, 2), -x[:2]]
    first, second = program(x), program(x)
    for one, other in combinations([x, *first, *second], 2):
        assert not np.shares_memory(one, other)
    for result in first:
        assert result.flags.owndata
        assert result.flags.c_contiguous
        result[...] = -1
    assert_same_bits(second, expected)
    assert_same_bits(program(x), expected)


def test_arguments_that_the_program_updates_are_not_written():
    program = compile_text("""
    func.func @main(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>, %c: tensor<2x2xf32>)
        -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %two = arith.constant 2 : index
      %nine = arith.constant 9.0 : f32
      %set = tensor.insert %nine into %a[%one, %zero] : tensor<2x2xf32>
      %sum = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>)
                           outs(%b : tensor<2x2xf32>) -> tensor<2x2xf32>
      %last = scf.for %i = %zero to %two step %one iter_args(%state = %c) -> tensor<2x2xf32> {
        %next = arith.addf %state, %state : tensor<2x2xf32>
        scf.yield %next : tensor<2x2xf32>
      }
      return %set, %sum, %last : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>
    }""")
    x = np.float32([[1, 2], [3, 4]])
    assert_same_bits(program(x, x, x), [np.float32([[1, 2], [9, 4]]), x @ x + x, 4 * x])
    assert x.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_an_lstm_takes_empty_inputs_and_checks_its_batch(precision):
    lstm = Lstm(precision)
    program = narrowcast.compile(lstm.module)
    x, h, c = lstm.inputs(0, 2)
    assert_same_bits(program(x, h, c), [np.zeros((0, 2, 21), np.float32), h, c])
    assert [r.shape for r in program(*lstm.inputs(3, 0))] == [(3, 0, 21), (1, 0, 21), (1, 0, 21)]
    x, h, c = lstm.inputs(3, 2)
    for wrong in (x[:, :1], h, c), (x, h[:, :1], c), (x, h, c[:, :1]):
        with pytest.raises(narrowcast.Error, match="called with"):
            program(*wrong)


@pytest.mark.parametrize(
    ("size", "message"), [(-1, "negative"), (2**62, "too large to exist"), (2**58, "out of memory")]
)
def test_an_impossible_result_is_an_error(size, message):
    program = compile_text("""
    func.func @main(%x: f32, %n: index) -> tensor<?xf32> {
      %filled = tensor.splat %x[%n] : tensor<?xf32>
      return %filled : tensor<?xf32>
    }""")
    with pytest.raises(narrowcast.Error, match=message):
        program(1.0, size)
    assert_same_bits(program(1.0, 2), [np.ones(2, np.float32)])


def test_compiling_leaves_the_module_as_it_is():
    module = Lstm("f32", 3, 4).module
    before = to_text(module)
    narrowcast.compile(module, "int8")
    assert to_text(module) == before


def test_entry_picks_the_function():
    module = parse("""
    func.func private @negated(%x: f32) -> f32 { %y = arith.negf %x : f32  return %y : f32 }
    func.func @main(%x: f32) -> f32 { return %x : f32 }""")
    assert narrowcast.compile(module)(2.0) == (2,)
    assert narrowcast.compile(module, entry="negated")(2.0) == (-2,)


def test_a_program_shows_its_signature_and_refuses_to_be_copied(subtract):
    assert "(a: float32[?, 3], b: float32[?, 3]) -> (result0: float32[?, 3])" in repr(subtract)
    for duplicate in copy.deepcopy, pickle.dumps:
        with pytest.raises(TypeError, match="compile the model again"):
            duplicate(subtract)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpu": "haswel"}, "unknown cpu 'haswel'; try one of haswell"),
        ({"cpu": "???"}, "try one of host, "),
        ({"cpu": 5}, "cpu"),
        ({"cpu": ["haswell"]}, "cpu"),
        ({"precision": "int4"}, "precision must be one of f32, .*int8.* not 'int4'"),
        ({"precision": None}, "precision"),
        ({"precision": []}, "precision"),
        ({"device": "tpu"}, "device must be"),
        ({"threads": 0}, "threads must be a positive integer"),
        ({"threads": 1.5}, "threads must be a positive integer"),
        ({"entry": "other"}, "no function @other; it has @main"),
        ({"entry": []}, "entry"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(narrowcast.Error, match=message):
        compile_text(SUBTRACT, **options)


def test_a_model_is_a_module_or_a_path():
    with pytest.raises(narrowcast.Error, match="a path or a ModuleOp, not bytes"):
        narrowcast.compile(SUBTRACT.encode())


def test_a_cpu_that_cannot_run_here_is_refused(monkeypatch):
    features = dict.fromkeys(targets.CPUS["znver4"].features, True) | {"avx512vnni": False}
    monkeypatch.setattr(targets, "host_features", lambda: features)
    with pytest.raises(narrowcast.Error, match=r"'znver4' cannot run here: .* lacks avx512vnni$"):
        compile_text(SUBTRACT, cpu="znver4")


def test_calls_that_double_at_each_level_are_refused():
    callers = [
        f"func.func private @f{n}() {{ {f'func.call @f{n + 1}() : () -> () ' * 2} return }}"
        for n in range(40)
    ]
    with pytest.raises(narrowcast.Error, match="with its calls inlined it exceeds"):
        compile_text("\n".join([*callers, "func.func private @f40() { return }"]), entry="f0")
