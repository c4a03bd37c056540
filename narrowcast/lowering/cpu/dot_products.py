"""The ways in which CPUs multiply small groups of numbers and add them into 32-bit lanes.

Each function takes the sums, the data and the weights. Of bytes, the weights are signed, and no
function saturates on the operands that its `DotProduct` asks for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i16, i32
from xdsl.ir import Attribute

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Expr, with_lanes
from narrowcast.lowering.vectors import bits_in, reinterpret


@dataclass(frozen=True)
class DotProduct:
    accumulate: Callable[[Expr, Expr, Expr], Expr]
    chained: bool = False
    """The sums pass through the slow multiplication itself, not just through an addition."""
    signed_data: bool = False
    """The data's bytes are signed like the weights, rather than unsigned."""
    group_bits: int = 32
    """How much of one column's weights it takes at once."""
    by_element: bool = False
    """It can take its data from any one group of a register, so one load serves several steps."""
    two_rows: Callable[[Expr, Expr, Expr], Expr] | None = None
    """Multiplies a group of each of two rows by one of each of two columns, into a 2 by 2 matrix.
    Given one row's group twice, `accumulate` then leaves each column's sum in two lanes."""
    word_pairs: Callable[[Expr, Expr], Expr] | None = None
    """Sums the products of pairs of 16-bit numbers. With it, `staged_tiles` makes the tiles, and
    gives `accumulate` unsigned bytes of at most 128."""


def _instruction(name: str, element: Attribute, *operands: Expr) -> Expr:
    """An x86 instruction, in the form for the operands' width."""
    builder, bits = operands[0].builder, bits_in(operands[0].type)
    type = with_lanes(element, bits // bits_in(element))
    op = machine.InstructionOp(f"llvm.x86.{_SPELLINGS[name][bits]}", builder.values(operands), type)
    return builder.emit(op)


_SPELLINGS = {
    "vdpbf16ps": {512: "avx512bf16.dpbf16ps.512"},
    "vpdpbusd": {256: "avx512.vpdpbusd.256", 512: "avx512.vpdpbusd.512"},
    "pmaddubsw": {256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
    "pmaddwd": {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
}


def _neon(name: str, sums: Expr, data: Expr, weights: Expr) -> Expr:
    builder, callee = sums.builder, f"llvm.aarch64.neon.{name}.v4i32.v16i8"
    operands = builder.values([sums, data, weights])
    return builder.emit(machine.InstructionOp(callee, operands, sums.type))


def _signed_dot(sums: Expr, data: Expr, weights: Expr) -> Expr:
    return _neon("sdot", sums, weights, data)  # Only the last operand can be one element.


def _long_pairs(sums: Expr, data: Expr, weights: Expr) -> Expr:
    """`smull` and `sadalp`. Two products of -128 would overflow the 16 bits of `smlal`."""
    products = data.convert(arith.ExtSIOp, i16) * weights.convert(arith.ExtSIOp, i16)
    add_pairs = machine.InstructionOp(
        "llvm.aarch64.neon.saddlp.v4i32.v8i16", [products.value], sums.type
    )
    return sums + sums.builder.emit(add_pairs)


def _byte_pairs(sums: Expr, magnitudes: Expr, signed: Expr) -> Expr:
    # Two products of at most 128 by 128 fit the 16 bits at which this instruction saturates.
    pairs = _instruction("pmaddubsw", i16, magnitudes, signed)
    return sums + _word_pairs(pairs, pairs.like(1))


def _word_pairs(left: Expr, right: Expr) -> Expr:
    return _instruction("pmaddwd", i32, left, right)


def _through_words(add_pairs: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr, Expr], Expr]:
    def accumulate(sums: Expr, unsigned: Expr, signed: Expr) -> Expr:
        left, right = reinterpret(unsigned, i16), reinterpret(signed, i16)
        low = add_pairs(left & 0xFF, (right << 8) >> 8)
        return sums + (low + add_pairs(left.apply(arith.ShRUIOp, 8), right >> 8))

    return accumulate


def _plain_pairs(left: Expr, right: Expr) -> Expr:
    products = reinterpret(left * right, i32)  # A product of two bytes fits 16 bits.
    return ((products << 16) >> 16) + (products >> 16)


VNNI = DotProduct(partial(_instruction, "vpdpbusd", i32), chained=True)
BYTE_PAIRS = DotProduct(_byte_pairs, signed_data=True, word_pairs=_word_pairs)
WORD_PAIRS = DotProduct(_through_words(_word_pairs))
BF16_PAIRS = DotProduct(partial(_instruction, "vdpbf16ps", f32), chained=True)
LONG_PAIRS = DotProduct(_long_pairs, signed_data=True, group_bits=16)
SIGNED_DOT = DotProduct(_signed_dot, chained=True, signed_data=True, by_element=True)
BYTE_MATRICES = DotProduct(
    partial(_neon, "usdot"), chained=True, group_bits=64, two_rows=partial(_neon, "usmmla")
)
PORTABLE = DotProduct(_through_words(_plain_pairs))
