"""Rank, dtype and value against NumPy, on programs that mix rank 0, [1], empty and dynamic."""

import pytest
from support.comparisons import assert_equal
from support.passes import transformed
from support.scalar import RUNNERS, UPSTREAM_PASSES, at_rank1
from support.scalar_programs import FALLIBLE, RandomProgram
from support.upstream import needs_upstream, run_upstream
from xdsl.dialects import func, tensor
from xdsl.ir import Block
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.utils.exceptions import VerifyException

import narrowcast
from narrowcast.dialects.inference import Known
from narrowcast.frontends.mlir import parse, to_text
from narrowcast.lowering.to_linalg import ConvertToLinalgPass


def program(seed, ops=25):
    made = RandomProgram(seed)
    module, expected = made.grow(ops)
    return module, made.f.arrays, expected


@pytest.mark.parametrize("seed", range(30))
def test_every_form_agrees_with_numpy(seed):
    module, arrays, expected = program(seed)
    forms = [parse(to_text(module)), at_rank1(module), transformed(module, CanonicalizePass())]
    for form in [*forms, transformed(forms[seed % 3], ConvertToLinalgPass())]:
        assert_equal(narrowcast.reference(form)(*arrays), expected)


@pytest.mark.parametrize("seed", range(100, 112))
def test_compiled_code_agrees_with_numpy(seed):
    module, arrays, expected = program(seed)
    assert_equal(narrowcast.compile(at_rank1(module) if seed % 2 else module)(*arrays), expected)


@needs_upstream
@pytest.mark.parametrize("seed", range(200, 205))
def test_upstream_runs_the_lowered_text(seed):
    module, arrays, expected = program(seed)
    lowered = transformed(module, ConvertToLinalgPass())
    assert_equal(run_upstream(lowered, arrays, UPSTREAM_PASSES), expected)


@pytest.mark.parametrize("seed", range(300, 310))
def test_rank_0_remains_only_at_the_edges(seed):
    once = at_rank1(program(seed)[0])
    for op in once.walk():
        if any(Known.of(value).shape == () for value in (*op.operands, *op.results)):
            source = op.operands[0].owner if op.name == "scalar.add_axis" else None
            lifts_an_edge = isinstance(source, Block | func.CallOp)
            is_adapter = lifts_an_edge or isinstance(op, tensor.CollapseShapeOp)
            assert is_adapter or op.name in ("func.call", "func.return")
    assert at_rank1(once).is_structurally_equivalent(once)


@pytest.mark.parametrize("step", FALLIBLE, ids=lambda step: step.__name__)
def test_what_numpy_refuses_is_an_error_at_run_time(step):
    ran = 0
    for seed in range(50):
        made = RandomProgram(seed, dynamic=1)
        try:
            module = made.misfit(step)
        except VerifyException:  # The ranks alone rule it out.
            continue
        for run in RUNNERS:
            function = run(at_rank1(module) if ran % 2 else module)
            with pytest.raises(narrowcast.Error, match=r"scalar\.\w+: "):
                function(*made.f.arrays)
        if (ran := ran + 1) == 4:
            return
    pytest.fail("too few programs were built")
