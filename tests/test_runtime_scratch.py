"""How scratch memory is laid out."""

import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.comparisons import assert_same_bits

import narrowcast
from narrowcast.frontends.mlir import parse
from narrowcast.lowering.llvm import llvm_text
from narrowcast.lowering.llvm.scratch import ALIGNMENT, arena_offsets

COUNT, LENGTH = 12, 3000
TYPE = f"tensor<{LENGTH}xf32>"


def copies():
    """Sums element %j of many changed copies of %x, which are all needed at once."""
    lines = [f"func.func @main(%x: {TYPE}, %i: index, %j: index) -> f32 {{"]
    for n in range(COUNT):
        lines.append(f"%number{n} = arith.constant {n}.0 : f32")
        lines.append(f"%copy{n} = tensor.insert %number{n} into %x[%i] : {TYPE}")
    lines.append("%sum0 = arith.constant 0.0 : f32")
    for n in range(COUNT):
        lines.append(f"%term{n} = tensor.extract %copy{n}[%j] : {TYPE}")
        lines.append(f"%sum{n + 1} = arith.addf %sum{n}, %term{n} : f32")
    return parse("\n".join([*lines, f"return %sum{COUNT} : f32", "}"]))


def test_static_buffers_share_one_block_and_stay_apart():
    (size,) = re.findall(r'call void @"grow[^(]*\(.*, i64 (\d+)\)', llvm_text(copies()))
    assert COUNT * LENGTH * 4 <= int(size) <= COUNT * (LENGTH * 4 + ALIGNMENT)
    program, x = narrowcast.compile(copies()), np.arange(LENGTH, dtype=np.float32)
    for at in 0, LENGTH - 1:
        assert_same_bits(program(x, at, at), [np.float32(sum(range(COUNT)))])
        assert_same_bits(program(x, 1, at), [COUNT * x[at]])


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 1 << 10) | st.integers(0, 1 << 26), max_size=20))
def test_an_arena_is_aligned_disjoint_and_small_enough_to_keep(sizes):
    offsets, total = arena_offsets(dict(enumerate(sizes)))
    end = 0
    for slot in sorted(offsets, key=offsets.get):
        assert offsets[slot] % ALIGNMENT == 0
        assert offsets[slot] >= end
        end = offsets[slot] + sizes[slot]
    assert end <= total < 32 << 20
    assert all(slot in offsets for slot, size in enumerate(sizes) if size <= 1 << 10)
