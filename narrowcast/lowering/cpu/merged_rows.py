"""The arithmetic by which four rows of bytes share three multiplications of 16 bits.

Rows `a, b, c, d` are merged into `a + 255 b`, `b + 255 c` and `c + 255 d`. Their three sums of
products have 96 bits, which is room enough to tell four sums of under 24 bits apart, exactly.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import f32, i16, i32

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.builder import Expr

QUAD, MERGED = 4, 3

# With 256, the most negative merged number would not fit in 16 bits.
_RADIX = 255

# What the magnitudes of one column's weights may add up to. A sum of their products with bytes is
# then at most 0.45 of the radix cubed, and a merged one fits in 32 bits. The floats that separate
# the sums add an error of under 0.03, and the two together must stay below a half.
_MOST_WEIGHT = 7 << 13
_LONG_BLOCKS = 1024, 512


def merge(quad: Sequence[Expr]) -> list[Expr]:
    words = [byte.convert(arith.ExtSIOp, i16) for byte in quad]
    return [low + high * _RADIX for low, high in pairwise(words)]


def block_terms(weights: Array | None) -> int:
    """How many terms can be summed before they must be separated.

    The weights, if they are known, are `[panel, terms / group, column, group]`.
    """
    if weights is not None and weights.size:
        magnitudes = np.abs(weights).view(np.uint8)
        for terms in _LONG_BLOCKS:
            step = terms // weights.shape[-1]
            blocks = (magnitudes[:, n : n + step] for n in range(0, weights.shape[1], step))
            if all(x.sum(1, np.int32).sum(-1).max() <= _MOST_WEIGHT for x in blocks):
                return terms
    return _MOST_WEIGHT // 128


def separate(first: Expr, second: Expr, third: Expr) -> list[Expr]:
    """The sums of four rows, from those of the merged ones.

    `third / R - second / R² + first / R³` is the last sum plus the first over R³, so it rounds to
    the last. Most of it is taken out in integers, which leaves the floats digits to spare.
    """
    rough = third >> 8
    rest = (third & 0xFF) + rough  # What is left of `third` without R times `rough`.
    lift = 2**16  # A positive number is rounded by truncating, whatever the rounding mode.
    estimate: Expr | float = lift + 0.5
    for total, factor in (first, _RADIX**-3), (second, -(_RADIX**-2)), (rest, 1 / _RADIX):
        estimate = total.convert(arith.SIToFPOp, f32).apply(math.FmaOp, factor, estimate)
    sums = [estimate.convert(arith.FPToSIOp, i32) + (rough - lift)]
    for total in third, second, first:
        sums.insert(0, total - sums[0] * _RADIX)
    return sums
