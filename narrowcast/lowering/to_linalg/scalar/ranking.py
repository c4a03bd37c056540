"""The ops that find the largest or smallest elements along an axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import i1, i64

from narrowcast.dialects import scalar
from narrowcast.dialects.builder import INDEX, Expr
from narrowcast.dialects.scalar.sizes import position, replaced
from narrowcast.lowering.to_linalg.scalar.builder import ScalarBuilder
from narrowcast.lowering.to_linalg.scalar.extents import choose, product, quotient
from narrowcast.lowering.to_linalg.scalar.layout import reshaped
from narrowcast.lowering.to_linalg.scalar.numbers import compute, convert, matches, repeat, wide
from narrowcast.lowering.to_linalg.scalar.rearranging import gathered
from narrowcast.lowering.to_linalg.scalar.reductions import reduced
from narrowcast.lowering.to_linalg.tensors import Extent, Span, Tensor, loops_over

# A block is passed over if its best element is not among the best so far, as few are.
_BLOCK = 32
_MIN_BLOCKS = 4


def lower_arg_reduce(b: ScalarBuilder, op: scalar.ArgReduceOp) -> list[Tensor]:
    """First the best element, then its place: two reductions that may run in any order."""
    source = b.operand(op.input)
    axis, loops = position(op.axis.value.data, len(source.shape)), loops_over(source)
    best, kept = reduced(b, op.kind.data, source, [axis]), replaced(loops, axis)
    pick, nowhere = (Expr.min, 2**63 - 1) if op.last is None else (Expr.max, 0)

    def take_in(found: Expr) -> list[Expr]:
        is_best = matches(*(convert(x, wide(x.type)) for x in (source[loops], best[kept])))
        place = b.position(axis).convert(arith.IndexCastOp, i64)
        return [pick(found, is_best.select(place, nowhere))]

    (places,) = b.update(loops, [(b.full(best.shape, nowhere, i64), kept)], take_in)
    return [
        places if op.keep_dims is None else reshaped(b, places, replaced(source.shape, axis, 1))
    ]


def lower_top_k(b: ScalarBuilder, op: scalar.TopKOp) -> list[Tensor]:
    """A heap sort of the best k positions of each row, in O(n log k) steps."""
    source = b.operand(op.input)
    axis = position(op.axis.value.data, len(source.shape))
    k = b.integers(op.operands[1])[0] if op.k is None else op.k.value.data
    size, shape = source.shape[axis], replaced(source.shape, axis, k)
    for fits in (k >= 0, k <= size):
        b.check(fits, f"axis {axis} does not have k elements to keep")
    if 0 in shape or size == 0:
        return [b.empty(shape, source.element), b.empty(shape, i64)]
    others = [other for other in range(len(shape)) if other != axis]
    is_short = isinstance(size, int) and size < _MIN_BLOCKS * _BLOCK
    peaks = None if is_short else _peaks(b, op.kind.data, source, axis)

    def sort_row(row: Expr, heaps: Tensor) -> list[Tensor]:
        point: list[Expr] = []
        for other in reversed(others[1:]):
            point, row = [row % shape[other], *point], row // shape[other]
        point = [row, *point] if others else []
        heap = _Heap(b, source, op.kind.data, lambda at: [*point[:axis], at, *point[axis:]])
        return [heap.sorted(heaps, k, size, peaks)]

    rows = choose(k > 0, lambda: product(shape[other] for other in others), lambda: 0)
    firsts = b.generate(shape, i64, [], lambda: b.position(axis).convert(arith.IndexCastOp, i64))
    (places,) = b.carry(rows, 1, sort_row, firsts)

    def where(_: Sequence[Expr]) -> Expr:
        return places[loops_over(places)].convert(arith.IndexCastOp, INDEX)

    return [gathered(b, source, axis, [k], where), places]


def _peaks(b: ScalarBuilder, kind: str, source: Tensor, axis: int) -> Tensor:
    """The best element of each whole block along the axis, or NaN if it has one."""
    blocks = quotient(source.shape[axis], _BLOCK)
    whole = b.part(source, {axis: Span(0, product([blocks, _BLOCK]))})
    shape = [*source.shape[:axis], blocks, _BLOCK, *source.shape[axis + 1 :]]
    groups = [[n + (n > axis)] + [n + 1] * (n == axis) for n in range(len(source.shape))]
    return reduced(b, kind, b.split(whole.value, groups, shape), [axis + 1])


@dataclass(frozen=True)
class _Heap:
    """Positions in one row of `source`, in the same row of another tensor. The worst is on top."""

    b: ScalarBuilder
    source: Tensor
    kind: str
    point: Callable[[Extent], list[Extent]]

    def sorted(self, heaps: Tensor, k: Extent, size: Extent, peaks: Tensor | None) -> Tensor:
        """`heaps` starts with the first k positions."""
        b, last = self.b, self.b.expr(k) - 1

        def arrange(step: Expr, heaps: Tensor) -> list[Tensor]:
            return [self._sift(heaps, last - step, last - step, k)]

        def offer(first: Extent, step: Expr, heaps: Tensor) -> list[Tensor]:
            item = step + first
            return [self._sift(heaps, 0, item, k, self._beats(item, self._get(heaps, 0)))]

        def offer_block(peaks: Tensor, block: Expr, heaps: Tensor) -> list[Tensor]:
            first, end = (block * _BLOCK).max(k), (block * _BLOCK + _BLOCK).min(size)
            is_whole = block < quotient(size, _BLOCK)
            (is_beaten,) = b.branch(
                is_whole,
                lambda: [self._is_beaten(b.element_at(peaks, self.point(block)), heaps)],
                lambda: [b.constant(0, i1)],
            )
            return b.carry(is_beaten.select(0, end - first), 1, partial(offer, first), heaps)

        def retire(step: Expr, heaps: Tensor) -> list[Tensor]:
            end = last - step
            worst, item = self._get(heaps, 0), self._get(heaps, end)
            return [self._sift(self._set(heaps, end, worst), 0, item, end)]

        if peaks is None:
            offers = size - k, partial(offer, k)
        else:
            offers = quotient(size + (_BLOCK - 1), _BLOCK), partial(offer_block, peaks)
        for count, body in ((k, arrange), offers, (last, retire)):
            (heaps,) = b.carry(count, 1, body, heaps)
        return heaps

    def _get(self, heaps: Tensor, slot: Extent) -> Expr:
        return self.b.element_at(heaps, self.point(slot)).convert(arith.IndexCastOp, INDEX)

    def _set(self, heaps: Tensor, slot: Expr, item: Expr) -> Tensor:
        number, point = item.convert(arith.IndexCastOp, i64), self.b.values(self.point(slot))
        return self.b.tensor(tensor.InsertOp(number.value, heaps.value, point), heaps.shape)

    def _is_beaten(self, peak: Expr, heaps: Tensor) -> Expr:
        """Whether the worst in the heap beats a later element. With a NaN, this does not say."""
        worst = self.b.element_at(self.source, self.point(self._get(heaps, 0)))
        x, y = (convert(element, wide(element.type)) for element in (worst, peak))
        return compute("ge" if self.kind == "max" else "le", x, y)

    def _beats(self, first: Expr, second: Expr) -> Expr:
        elements = (self.b.element_at(self.source, self.point(at)) for at in (first, second))
        x, y = (convert(element, wide(element.type)) for element in elements)

        def above(x: Expr, y: Expr) -> Expr:
            return x.compare("ugt", y) & y.compare("ord", y) if x.is_float else compute("gt", x, y)

        wins, loses = (above(x, y), above(y, x))[:: 1 if self.kind == "max" else -1]
        return wins | (loses ^ 1) & (first < second)

    def _sift(
        self, heaps: Tensor, top: Extent, item: Expr, size: Extent, if_so: Expr | None = None
    ) -> Tensor:
        """Put `item` in the place of `top`, or below it, and move the worse ones on its way up.

        The search only reads, and a counted loop writes: that is what bufferizes without a copy.
        """
        b, last = self.b, self.b.expr(size) - 1

        def descend(state: Sequence[Expr]) -> list[Expr]:
            _, slot, length = state
            left, right = ((slot * 2 + n).min(last) for n in (1, 2))
            child = self._beats(self._get(heaps, left), self._get(heaps, right)).select(right, left)
            sinks = (slot * 2 < last) & self._beats(item, self._get(heaps, child))
            return [sinks, sinks.select(child, slot), sinks.select(length + 1, length)]

        def rise(_: Expr, old: Expr, slot: Expr, item: Expr) -> list[Expr]:
            displaced = self._get(heaps.holding(old), slot)
            new = self._set(heaps.holding(old), slot, item)
            return [b.expr(new.value), (slot - 1) // 2, displaced]

        begins = if_so or b.constant(1, i1)
        _, slot, length = repeat(lambda x: x[0], descend, begins, b.expr(top), begins.select(1, 0))
        return heaps.holding(b.loop(0, length, 1, rise, [heaps.value, slot, item])[0])
