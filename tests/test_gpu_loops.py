"""The persistent kernels, in the emulator."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.random import default_rng
from support.comparisons import assert_same
from support.gpu import emulated, mock_driver
from support.gpu_variants import CASES, TOLERANCE, Case, variants_run
from support.passes import transformed
from support.ptxas import HAS_PTXAS, assembled_without_spills
from support.recurrent import build, int8_stack, stack_arrays

import narrowcast
from narrowcast.dialects.recurrent import Stack
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.gpu.pipeline import LowerToGpuPass
from narrowcast.lowering.to_linalg import ConvertToLinalgPass


def checked(case, module=None):
    original, inputs = case.program()
    program = emulated(module or original, case.lowering, case.multiprocessors)
    assert_same(program(**inputs), narrowcast.reference(original)(**inputs), TOLERANCE)
    return program


@pytest.mark.parametrize("name", CASES)
def test_each_variant_agrees_with_the_reference_and_assembles(name, tmp_path, monkeypatch):
    case, texts, register = CASES[name], [], mock_driver.register
    monkeypatch.setattr(mock_driver, "register", lambda *x: (texts.append(x[0]), register(*x)))
    program = checked(case)
    loops = [x for x in program.gpu.launches if "loop" in x.name]
    assert [x.name.partition("_")[2] for x in loops] == [case.variant] * case.layers
    for launch in loops:
        assert launch.grid[1] == 1 + (case.attributes["direction"] == "bidirectional")
        assert launch.cooperative == ("grid" in case.variant)
        assert (launch.cluster[0] > 1) == ("cluster" in case.variant)
    assert texts[0].count("barrier.cluster.arrive") == ("cluster" in case.variant)
    for arch in {case.arch[:5], "sm_90"} if HAS_PTXAS else ():
        assert case.variant in assembled_without_spills(texts[0], arch, tmp_path)


def test_a_layer_takes_three_launches_whatever_its_samples_are():
    case = Case("loop_cluster_registers", "sm_90:loop_warps=1", 32, batch=5)
    program = checked(case)
    assert variants_run(program) == ["map_warp", "matmul_small", case.variant]
    module, inputs = case.program()
    for empty in replace(case, steps=0), replace(case, batch=0):
        given = empty.graph().inputs
        assert_same(program(**given), narrowcast.reference(module)(**given))
    inputs["X"][1, 2, 0] = np.nan
    together = program(**inputs)
    assert np.isnan(together[1][:, 2]).all()
    alone = program(**{name: array[:, 3:4] for name, array in inputs.items()})
    assert_same([result[..., 3:4, :] for result in together], alone)


def test_the_text_for_a_cpu_runs_by_chunks_and_a_large_batch_by_turns():
    case = Case("loop_grid_registers", "sm_80:loop_warps=1", 32, 33, multiprocessors=40)
    program = checked(case, transformed(case.program()[0], ConvertToLinalgPass()))
    assert variants_run(program).count(case.variant) == 2 * 2


def test_a_gpu_too_small_for_the_grid_launches_each_step():
    case = Case("none", "sm_80:loop_warps=1:multiprocessors=3", 32, multiprocessors=3)
    assert variants_run(checked(case))[2:] == ["warp", "matmul_small"] * case.steps


def test_a_stack_with_one_scale_and_parameters_as_an_argument_persists_from_its_text():
    stack, rng = Stack(5, 1, bidirectional=True), default_rng(0)
    dynamic = {"data": (0, 1), "h": (1,), "c": (1,)}
    module, inputs = build(int8_stack(stack), stack_arrays(rng, stack, 3, 2, 1), dynamic=dynamic)
    program = emulated(parse(str(transformed(module, ConvertToLinalgPass()))))
    assert_same(program(*inputs), narrowcast.reference(module)(*inputs), TOLERANCE)
    assert variants_run(program).count("loop_block_registers") == 1


def test_a_loop_that_is_no_recurrent_layer_takes_the_same_path():
    module, rng = narrowcast.load(Path(__file__).parent / "data/byte_loop.mlir"), default_rng(0)
    arguments = [rng.integers(-128, 128, shape, np.int8) for shape in [(5, 36), (36, 36)]]
    program = emulated(module, LowerToGpuPass("sm_90:loop_warps=1"), multiprocessors=8)
    assert_same(program(*arguments), narrowcast.reference(module)(*arguments))
    assert variants_run(program)[-1] == "loop_cluster_registers"
    for_more = emulated(module, LowerToGpuPass("sm_80:loop_warps=1"), multiprocessors=2)
    with pytest.raises(narrowcast.Error, match="too few multiprocessors"):
        for_more(*arguments)
