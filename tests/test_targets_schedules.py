"""Each CPU family's schedule, run on this machine.

An x86 family runs with its own vector width, tiles and handling of signs, but with the portable
dot product in the place of its instruction. A family that this machine has runs as it is.
"""

import resource
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest
from support.comparisons import assert_same_bits
from support.compiled import SIGNEDNESS, Lstm, exact_product, extreme_matrix, matmuls
from support.isolated import linux_only, run_isolated
from xdsl.dialects.builtin import i32

import narrowcast
from narrowcast.lowering.cpu import targets
from narrowcast.lowering.cpu.dot_products import PORTABLE
from narrowcast.lowering.cpu.host import X86
from narrowcast.lowering.vectors import reinterpret

# The instruction for bf16 plays no part here, so of two families that differ in it, one will do.
FAMILIES = {
    (t.vector_bits, t.dot_product, t.byte_tile, t.tile, t.has_fma): t for t in targets._FAMILIES
}.values()
ROWS = range(1, 14)


def _plain_word_pairs(left, right):
    left, right = reinterpret(left, i32), reinterpret(right, i32)
    return ((left << 16) >> 16) * ((right << 16) >> 16) + (left >> 16) * (right >> 16)


def _variants():
    for target in FAMILIES:
        # Where the real thing runs, its imitation would add little.
        if not targets.missing_here(target):
            yield pytest.param(target, id=target.name)
        elif target.architecture == X86:
            imitation = replace(target.dot_product, accumulate=PORTABLE.accumulate)
            if imitation.word_pairs:
                imitation = replace(imitation, word_pairs=_plain_word_pairs)
            portable = replace(target, features=frozenset(), dot_product=imitation)
            yield pytest.param(portable, id=f"{target.name}-imitated")


@pytest.fixture(params=_variants())
def compile(request, monkeypatch):
    """Compiles for the family, with the first of its CPUs if this machine can run that."""
    target = request.param
    named = (cpu for cpu, family in targets.CPUS.items() if family == target)
    cpu = next(named, llvm.get_host_cpu_name())
    monkeypatch.setitem(targets.CPUS, cpu, target)
    return lambda module: narrowcast.compile(module, cpu=cpu)


def test_dynamic_products_are_exact(compile):
    rng = np.random.default_rng(0)
    dtypes = [*SIGNEDNESS, (np.float32, np.float32)]
    program = compile(matmuls([(*pair, (None, None, None)) for pair in dtypes]))
    sizes = [(1, 1), (3, 5), (37, 67), (64, 64), (131, 263), (0, 9)]
    for rows in 0, *ROWS, 127:
        for terms, columns in sizes:
            pairs = [
                (extreme_matrix(rng, left, rows, terms), extreme_matrix(rng, right, terms, columns))
                for left, right in dtypes
            ]
            results = program(*(matrix for pair in pairs for matrix in pair))
            assert_same_bits(results, [exact_product(*pair) for pair in pairs])


def test_the_largest_sums_are_exact_in_every_mix_of_neighbouring_rows(compile):
    # Rows that share a multiplication are told apart by the size of their sums. Known weights
    # are summed in longer blocks, and 56 and 112 are the largest for which they are.
    rng, levels = np.random.default_rng(2), np.int8([*product([-128, 0, 127], repeat=4)])
    a = np.repeat(levels.reshape(-1, 1), 1030, 1)
    cases, inputs, expected = [], [], []
    for peak in 56, 57, 112, 113, 128:
        b = rng.integers(-peak, peak, (1030, 8)).astype(np.int8)
        b[:, :2] = b[1:, 2:4] = -peak, min(peak, 127)
        cases.append((np.int8, np.int8 if peak == 128 else b, (len(a), 1030, 8)))
        inputs += [a, b] if peak == 128 else [a]
        expected.append(exact_product(a, b))
    assert_same_bits(compile(matmuls(cases))(*inputs), expected)


def multiply_long_rows():
    program = narrowcast.compile(matmuls([(np.int8, np.int8, (None, None, 8))]), threads=1)
    a, b = np.ones((5, 1 << 20), np.int8), np.ones((1 << 20, 8), np.int8)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 5 * (a.nbytes + b.nbytes),) * 2)
    assert_same_bits(program(a, b), [np.full((5, 8), 1 << 20, np.int32)])


@linux_only
def test_a_few_long_rows_need_memory_in_proportion():
    run_isolated(multiply_long_rows)


def test_static_products_are_exact(compile):
    rng = np.random.default_rng(1)
    cases, inputs, expected = [], [], []
    for rows, (left, right), (terms, columns) in zip(
        ROWS, cycle(SIGNEDNESS), cycle([(13, 21), (136, 5), (77, 67)])
    ):
        a, b = extreme_matrix(rng, left, rows, terms), extreme_matrix(rng, right, terms, columns)
        is_constant = rows not in range(5, 9)
        cases.append((left, b if is_constant else right, (rows, terms, columns)))
        inputs += [a] if is_constant else [a, b]
        expected.append(exact_product(a, b))
    assert_same_bits(compile(matmuls(cases))(*inputs), expected)


def test_an_int8_lstm_agrees_with_the_reference(compile):
    # A last bit can tip the rounding of h to int8, which moves a gate by up to |weight| / 127.
    lstm, tolerance = Lstm("int8", 13, 35), 35**-0.5 / 127
    program, reference = compile(lstm.module), narrowcast.reference(lstm.module)
    for steps, batch in (5, 1), (3, 7), (2, 14):
        inputs = lstm.inputs(steps, batch)
        for ours, theirs in zip(program(*inputs), reference(*inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)
