"""Sizes, strides and offsets as polynomials, so that passes can compare and rearrange them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import count
from typing import TypeAlias
from weakref import WeakKeyDictionary

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue

from narrowcast.dialects.builder import Builder, Expr

IndexLike: TypeAlias = "Index | Expr | SSAValue | int"
_Product: TypeAlias = tuple[SSAValue, ...]

INDEX_ARITHMETIC = (arith.AddiOp, arith.SubiOp, arith.MuliOp)
"""The ops that a polynomial sees through."""

# Arithmetic that is deeper or wider than this stays opaque, which bounds the time spent on it.
_MAX_DEPTH = 48
_MAX_TERMS = 48
_MAX_DEGREE = 12

# Each address spells out all the terms of its strides, which multiply from axis to axis.
_MAX_VOLUME_TERMS = 32

# Stands for a size that is not known yet, in estimates of cost.
_TYPICAL_SIZE = 251

# Factors are ordered by first sight, not by address, so that the output is the same on every run.
_ranks: WeakKeyDictionary[SSAValue, int] = WeakKeyDictionary()
_next_rank = count()


def _rank(value: SSAValue) -> int:
    return _ranks.setdefault(value, next(_next_rank))


def constant_of(value: SSAValue) -> int | None:
    op = value.owner
    if type(op) is arith.ConstantOp and isinstance(number := op.value, IntegerAttr):
        return number.value.data
    return None


def _is_bit(value: SSAValue) -> bool:
    """Whether it is chosen to be 0 or 1, like the stride of a size that may be broadcast."""
    op = value.owner
    return isinstance(op, arith.SelectOp) and {constant_of(op.lhs), constant_of(op.rhs)} <= {0, 1}


class Index:
    """A polynomial with integer coefficients. Its variables are values of type index."""

    __slots__ = ("terms",)

    def __init__(self, terms: Iterable[tuple[_Product, int]]) -> None:
        sums: dict[_Product, int] = {}
        for product, coefficient in terms:
            sums[product] = sums.get(product, 0) + coefficient
        self.terms = {product: total for product, total in sums.items() if total}

    @staticmethod
    def of(source: IndexLike) -> Index:
        """Read a value back through the sums and products that made it."""
        if isinstance(source, Index):
            return source
        if isinstance(source, int):
            return _constant(source)
        return _expand(source.value if isinstance(source, Expr) else source, {}, _MAX_DEPTH)

    def __add__(self, other: IndexLike) -> Index:
        return Index([*self.terms.items(), *Index.of(other).terms.items()])

    def __sub__(self, other: IndexLike) -> Index:
        return self + Index.of(other) * -1

    def __mul__(self, other: IndexLike) -> Index:
        factors = Index.of(other).terms.items()
        return Index(
            (tuple(sorted(left + right, key=_rank)) if left and right else left or right, a * b)
            for left, a in self.terms.items()
            for right, b in factors
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index | int) and self.terms == Index.of(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def variables(self) -> set[SSAValue]:
        return {variable for product in self.terms for variable in product}

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def is_zero_or_one(self) -> bool:
        return list(self.terms.values()) in ([], [1]) and all(map(_is_bit, self.variables))

    @property
    def estimate(self) -> int:
        """A likely value, for choices that affect only speed."""
        return sum(abs(c) * _TYPICAL_SIZE ** len(product) for product, c in self.terms.items())

    def slope(self, variable: SSAValue) -> Index:
        """How much this grows when `variable` grows by one."""
        return self.substitute({variable: Index.of(variable) + 1}) - self

    def substitute(self, values: Mapping[SSAValue, IndexLike]) -> Index:
        terms: list[tuple[_Product, int]] = []
        for product, coefficient in self.terms.items():
            term = Index([(tuple(v for v in product if v not in values), coefficient)])
            for variable in product:
                if variable in values:
                    term *= values[variable]
            terms += term.terms.items()
        return Index(terms)

    def bounds(self, sizes: Mapping[SSAValue, int]) -> tuple[int, int] | None:
        """The least and greatest value, or wider, if each variable counts up to a known size."""
        if not self.variables <= sizes.keys():
            return None
        reaches = [c * math.prod(sizes[v] - 1 for v in p) for p, c in self.terms.items() if p]
        base = self.terms.get((), 0)
        return base + sum(min(r, 0) for r in reaches), base + sum(max(r, 0) for r in reaches)

    def emit(self, builder: Builder) -> Expr:
        """Compute the value. The constant comes last, where it can fold into an address."""
        parts: list[Expr] = []
        for product, coefficient in sorted(self.terms.items(), key=lambda term: not term[0]):
            factors = [builder.expr(variable) for variable in product]
            if coefficient != 1 or not factors:
                factors.append(builder.constant(coefficient))
            parts.append(reduce(Expr.__mul__, factors))
        return reduce(Expr.__add__, parts) if parts else builder.constant(0)


@lru_cache(maxsize=1024)
def _constant(number: int) -> Index:
    return Index([((), number)])


def _expand(value: SSAValue, known: dict[SSAValue, Index], depth: int) -> Index:
    if value in known:
        return known[value]
    if (number := constant_of(value)) is not None:
        return Index.of(number)
    op, index = value.owner, Index([((value,), 1)])
    if depth and isinstance(op, INDEX_ARITHMETIC):
        lhs, rhs = (_expand(operand, known, depth - 1) for operand in op.operands)
        if isinstance(op, arith.MuliOp):
            whole = lhs * rhs
        else:
            whole = lhs + rhs if isinstance(op, arith.AddiOp) else lhs - rhs
        if len(whole.terms) <= _MAX_TERMS and all(len(p) <= _MAX_DEGREE for p in whole.terms):
            index = whole
    known[value] = index
    return index


def indices_of(sources: Iterable[IndexLike]) -> tuple[Index, ...]:
    return tuple(map(Index.of, sources))


def emit_all(builder: Builder, indices: Iterable[IndexLike]) -> list[SSAValue]:
    return [
        index.emit(builder).value if isinstance(index, Index) else builder.value(index)
        for index in indices
    ]


def volume(sizes: Iterable[IndexLike]) -> Index:
    return reduce(Index.__mul__, sizes, Index.of(1))


def compact(builder: Builder, sizes: Sequence[IndexLike]) -> Sequence[IndexLike]:
    """The same sizes, with a variable for each sum if their volume would have too many terms."""
    sums = indices_of(sizes)
    if math.prod(len(size.terms) or 1 for size in sums) <= _MAX_VOLUME_TERMS:
        return sizes
    return [x if len(x.terms) < 2 else x.emit(builder).max(0) for x in sums]


def dot(indices: Iterable[IndexLike], strides: Iterable[IndexLike]) -> Index:
    return reduce(Index.__add__, (Index.of(i) * s for i, s in zip(indices, strides)), Index.of(0))


def row_major_strides(sizes: Sequence[IndexLike]) -> tuple[Index, ...]:
    return tuple(volume(sizes[axis + 1 :]) for axis in range(len(sizes)))


def ceil_divide(builder: Builder, size: IndexLike, divisor: int) -> Index:
    size = Index.of(size)
    if divisor == 1:
        return size
    if size.constant is not None:
        return Index.of(-(-size.constant // divisor))
    return Index.of((size + (divisor - 1)).emit(builder) // divisor)
