"""The plain kernels and the matmuls, in the emulator."""

import numpy as np
import pytest
from support.comparisons import assert_same
from support.compiled import exact_product, extreme_matrix, matmuls
from support.gpu import emulated
from support.gpu_variants import variants_run
from support.linalg_programs import random_program
from support.upstream_programs import PROGRAMS, assert_close, small_integers

import narrowcast
from narrowcast.dialects.arrays import dtype_of
from narrowcast.frontends.mlir import new_context, parse, verify
from narrowcast.lowering.gpu.pipeline import LowerToGpuPass


@pytest.mark.parametrize("name", PROGRAMS)
def test_upstream_programs_agree_with_the_reference(name):
    program = emulated(module := parse(PROGRAMS[name]))
    arguments = small_integers(program.signature)
    assert_close(program(*arguments), narrowcast.reference(module)(*arguments))


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_random_programs_agree_with_the_reference(seed):
    module, arguments = random_program(seed, ["f32", "i32", "f64", "i64"][seed % 4])
    assert_close(emulated(module)(*arguments), narrowcast.reference(module)(*arguments))


@pytest.mark.parametrize("seed", [200, 202])
def test_every_step_leaves_valid_ir(seed):
    module, _ = random_program(seed)
    for step in LowerToGpuPass().steps():
        step.apply(new_context(), module)
        verify(module)
    assert "machine.nest" not in {op.name for op in module.walk()}


def test_products_of_bytes_are_exact_for_each_sign_and_tile():
    rng, free = np.random.default_rng(0), (None, None, None)
    cases = [
        (np.uint8, np.int8, free),
        (np.int8, np.uint8, (None, 20, 9)),
        (np.uint8, np.uint8, (1, 144, 33)),
    ]
    program = emulated(matmuls(cases), multiprocessors=4)
    for first, tiles in ((129, 70, 131), "large"), ((65, 129, 3), "small"), ((2, 0, 5), "small"):
        shapes = first, (first[0], 20, 9), (1, 144, 33)
        pairs = [
            (extreme_matrix(rng, left, rows, terms), extreme_matrix(rng, right, terms, columns))
            for (left, right, _), (rows, terms, columns) in zip(cases, shapes)
        ]
        program.gpu.launches.clear()
        results = program(*(matrix for pair in pairs for matrix in pair))
        assert_same(results, [exact_product(*pair) for pair in pairs])
        assert variants_run(program) == [f"matmul_{tiles}", "matmul_small", "matmul_small"]


def reductions(shape, axes, cases):
    """A module that reduces an argument for each (element, op), from 1."""
    kept = "".join(f"{size}x" for axis, size in enumerate(shape) if axis not in axes)
    whole = "".join(f"{size}x" for size in shape)
    body = [
        f"""%one{n} = arith.constant dense<{"1.0" if "f" in type else "1"}> : tensor<{kept}{type}>
        %r{n} = linalg.reduce ins(%x{n} : tensor<{whole}{type}>)
            outs(%one{n} : tensor<{kept}{type}>) dimensions = {list(axes)}
          (%a: {type}, %b: {type}) {{
            %c = arith.{op} %a, %b : {type}
            linalg.yield %c : {type}
          }}"""
        for n, (type, op) in enumerate(cases)
    ]
    arguments = ", ".join(f"%x{n}: tensor<{whole}{type}>" for n, (type, _) in enumerate(cases))
    results = ", ".join(f"%r{n}" for n in range(len(cases)))
    types = ", ".join(f"tensor<{kept}{type}>" for type, _ in cases)
    lines = [f"func.func @main({arguments}) -> ({types}) {{", *body, f"return {results} : {types}"]
    return parse("\n".join([*lines, "}"]))


_COMBINERS = [("f32", "addf"), ("f64", "minimumf"), ("i32", "maxsi"), ("i8", "xori")]


@pytest.mark.parametrize(
    ("shape", "given", "axes", "expected"),
    [
        ((9, 5, 33), (9, 5, 33), [1], ["map"]),
        ((11, 167), (11, 167), [1], ["warp"]),
        ((3, "?"), (3, 2085), [1], ["block"]),
        (("?", "?"), (7, 301), [0, 1], ["block", "warp"]),
    ],
)
def test_reductions_take_a_thread_a_warp_a_block_or_the_grid(shape, given, axes, expected):
    module, rng = reductions(shape, axes, _COMBINERS), np.random.default_rng(0)
    program = emulated(module, LowerToGpuPass("sm_90:multiprocessors=17"))
    arguments = [rng.integers(-99, 99, given).astype(x.dtype) for x in program.signature.arguments]
    assert_same(program(*arguments), narrowcast.reference(module)(*arguments))
    assert {part for name in variants_run(program) for part in name.split("_")} >= set(expected)
    assert ("warp" in "".join(variants_run(program))) == ("warp" in expected)


def test_a_check_that_fails_in_a_kernel_ends_the_call():
    program = emulated(
        parse("""
        func.func @main(%table: tensor<3xf32>, %at: tensor<40xindex>) -> tensor<40xf32> {
          %empty = tensor.empty() : tensor<40xf32>
          %found = linalg.generic {
              indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
              iterator_types = ["parallel"]}
              ins(%at : tensor<40xindex>) outs(%empty : tensor<40xf32>) {
            ^bb0(%index: index, %old: f32):
              %element = tensor.extract %table[%index] : tensor<3xf32>
              linalg.yield %element : f32
          } -> tensor<40xf32>
          return %found : tensor<40xf32>
        }""")
    )
    table, at = np.float32([5, 6, 7]), np.arange(40) % 3
    with pytest.raises(narrowcast.Error, match=r"tensor\.extract.*out of bounds"):
        program(table, np.where(np.arange(40) == 37, 1 << 40, at))
    assert_same(program(table, at), [table[at]])


_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p cbrt sinh cosh tanh sin cos tan"
_INVERTED = "sin cos tan sinh cosh tanh"
_UNARY = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERTED.split()},
}
_BINARY = {"atan2": np.arctan2, "powf": np.power}


@pytest.mark.parametrize(("element", "units"), [("f32", 1), ("f64", 6)])
def test_functions_agree_with_numpy(element, units):
    in_f32 = "exp", "expm1", "log", "log1p", "tanh"  # These are the CPU's, and tested with it.
    left_out = in_f32 if element == "f32" else ("sin", "cos", "tan", "powf")
    functions = {k: f for k, f in (_UNARY | _BINARY).items() if k not in left_out}
    type = f"tensor<?x{element}>"
    lines = [f"%{k} = math.{k} %x{', %y' * (k in _BINARY)} : {type}" for k in functions]
    results, types = ", ".join(f"%{k}" for k in functions), ", ".join([type] * len(functions))
    header = f"func.func @main(%x: {type}, %y: {type}) -> ({types}) {{"
    module = parse("\n".join([header, *lines, f"return {results} : {types}", "}"]))
    dtype = dtype_of(module.body.block.first_op.args[0].type.element_type)
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 3, 710, limits.smallest_subnormal, limits.max, np.inf, np.nan]
    special = np.array([*sizes, *np.negative(sizes)], dtype)
    spread = np.exp2(rng.uniform(limits.minexp, limits.maxexp - 1, 300)) * rng.choice([-1, 1], 300)
    usual = np.concatenate([spread, rng.normal(0, 1, 300), rng.normal(0, 30, 200)]).astype(dtype)
    x = np.concatenate([np.repeat(special, special.size), usual])
    y = np.concatenate([np.tile(special, special.size), rng.permutation(usual)])
    for (name, function), found in zip(functions.items(), emulated(module)(x, y)):
        with np.errstate(all="ignore"):
            exact = function(*(each.astype(float) for each in (x, y)[: function.nin]))
            expected = exact.astype(dtype)
        bounds = {"rtol": units * limits.eps, "atol": limits.smallest_subnormal}
        np.testing.assert_allclose(found, expected, **bounds, err_msg=name)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all(), name
