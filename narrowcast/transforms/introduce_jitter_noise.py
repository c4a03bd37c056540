"""The arithmetic of jitter: a counter-based hash, and an error of the size of one rounding.

It uses integer ops and single float ops without fast-math flags, so every back end gives the same
bits.
"""

from collections.abc import Callable
from math import inf
from typing import cast

from xdsl.dialects import arith, math, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    IndexType,
    IntegerType,
    bf16,
    f16,
    f32,
    f64,
    i32,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import InsertPoint

from narrowcast.dialects.builder import Builder
from narrowcast.dialects.shapes import type_of

ROUNDOFF: dict[Attribute, float] = {f16: 2**-11, bf16: 2**-8, f32: 2**-24, f64: 2**-53}
"""The largest relative error of one rounding to each type."""

# 2^32 over the golden ratio spreads neighbouring counters; the rounds are MurmurHash3's finalizer.
_STRIDE = 0x9E3779B9
_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))

# Uniform within this share of the unit roundoff, an error has the mean square of a real rounding's.
_SPREAD = 0.75


class Emitter(Builder):
    """Works on plain values, and adds the hash."""

    def __call__(self, op: Operation) -> SSAValue:
        return self.emit(op).value

    def apply(
        self, kind: Callable[..., Operation], a: SSAValue, b: SSAValue | float, *options: str
    ) -> SSAValue:
        """A binary op; a number takes the other operand's type."""
        return self.make(kind, [a, self.value(b, a.type)], *options).value

    def word(self, integer: SSAValue) -> SSAValue:
        """The low 32 bits of an integer or an index."""
        if isinstance(integer.type, IndexType):
            return self(arith.IndexCastOp(integer, i32))
        width = cast(IntegerType, integer.type).bitwidth
        if width == 32:
            return integer
        return self((arith.TruncIOp if width > 32 else arith.ExtUIOp)(integer, i32))

    def hash(self, key: SSAValue, counter: SSAValue | int) -> SSAValue:
        """32 random bits for each counter under a key. They may serve as a key in turn."""
        if isinstance(counter, int):
            bits = self.apply(arith.AddiOp, key, counter * _STRIDE)
        else:
            step = self.apply(arith.MuliOp, self.word(counter), _STRIDE)
            bits = self.apply(arith.AddiOp, key, step)
        for shift, factor in _ROUNDS:
            bits = self.apply(arith.MuliOp, self._fold(bits, shift), factor)
        return self._fold(bits, 16)

    def _fold(self, bits: SSAValue, shift: int) -> SSAValue:
        return self.apply(arith.XOrIOp, bits, self.apply(arith.ShRUIOp, bits, shift))


def map_elements(
    emit: Emitter, source: SSAValue, body: Callable[[Emitter, SSAValue], SSAValue]
) -> SSAValue:
    """A tensor of `body(emitter, element)` for each element of another."""
    type = type_of(source)
    shape = type.get_shape()
    sizes = [_size(emit, source, axis) for axis, n in enumerate(shape) if n == DYNAMIC_INDEX]
    block = Block(arg_types=[type.element_type] * 2)
    inner = Emitter(InsertPoint.at_end(block), emit.location)
    inner.insert(linalg.YieldOp(body(inner, block.args[0])))
    maps = [AffineMapAttr(AffineMap.identity(len(shape)))] * 2
    loops = [IteratorTypeAttr.parallel()] * len(shape)
    empty = emit(tensor.EmptyOp(sizes, type))
    return emit(linalg.GenericOp([source], [empty], Region(block), maps, loops, [type]))


def _size(emit: Emitter, source: SSAValue, axis: int) -> SSAValue:
    return emit(tensor.DimOp(source, emit.value(axis, IndexType())))


def perturb_tensor(emit: Emitter, source: SSAValue, key: SSAValue, dtype: Attribute) -> SSAValue:
    """`perturb` each element, with its position in row-major order as the counter."""
    shape = type_of(source).get_shape()
    sizes: dict[int, SSAValue | int] = {
        axis: emit.word(_size(emit, source, axis)) if size == DYNAMIC_INDEX else size
        for axis, size in list(enumerate(shape))[1:]
    }

    def body(inner: Emitter, element: SSAValue) -> SSAValue:
        indices = [inner.word(inner(linalg.IndexOp(axis))) for axis in range(len(shape))]
        if not indices:
            return perturb(inner, element, inner.hash(key, 0), dtype)
        position = indices[0]
        for axis, size in sizes.items():
            row = inner.apply(arith.MuliOp, position, size)
            position = inner.apply(arith.AddiOp, row, indices[axis])
        return perturb(inner, element, inner.hash(key, position), dtype)

    return map_elements(emit, source, body)


def perturb(emit: Emitter, x: SSAValue, bits: SSAValue, dtype: Attribute) -> SSAValue:
    """A scalar with the error of one rounding to `dtype`, or to its own type if that is coarser."""
    if ROUNDOFF[x.type] < ROUNDOFF[dtype]:
        moved = _scale(emit, x, bits, _SPREAD * ROUNDOFF[dtype])
    else:
        moved = _step(emit, x, bits)
    # Whatever comes of an inf or a NaN fails one of these, as does an overflow.
    is_finite = emit.apply(arith.CmpfOp, emit(math.AbsFOp(moved)), inf, "olt")
    is_nonzero = emit.apply(arith.CmpfOp, x, 0, "one")
    return emit(arith.SelectOp(emit(arith.AndIOp(is_finite, is_nonzero)), moved, x))


def _scale(emit: Emitter, x: SSAValue, bits: SSAValue, bound: float) -> SSAValue:
    """x * (1 + e), for e uniform within the bound."""
    own = cast(AnyFloat, x.type)
    wide = emit(arith.ExtFOp(x, f32)) if own.bitwidth < 32 else x
    whole = emit(arith.SIToFPOp(bits, cast(AnyFloat, wide.type)))
    error = emit.apply(arith.MulfOp, wide, emit.apply(arith.MulfOp, whole, bound / 2**31))
    moved = emit.apply(arith.AddfOp, wide, error)
    return moved if wide is x else emit(arith.TruncFOp(moved, own))


def _step(emit: Emitter, x: SSAValue, bits: SSAValue) -> SSAValue:
    """x, one unit in its last place further out or in, each one time in eight.

    Anything less would round away. The mean size is a real rounding's, a quarter of a unit.
    """
    own = cast(AnyFloat, x.type)
    pattern = emit(arith.BitcastOp(x, IntegerType(own.bitwidth)))
    outward = emit(arith.BitcastOp(emit.apply(arith.AddiOp, pattern, 1), own))
    # The neighbour inside a power of two is only half as far, which would be a bias.
    inward = emit.apply(arith.SubfOp, x, emit.apply(arith.SubfOp, outward, x))
    eighth = emit.apply(arith.ShRUIOp, bits, 29)
    moved = emit(arith.SelectOp(emit.apply(arith.CmpiOp, eighth, 0, "eq"), outward, x))
    return emit(arith.SelectOp(emit.apply(arith.CmpiOp, eighth, 1, "eq"), inward, moved))
