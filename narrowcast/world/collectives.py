"""What each `scalar.world` op does, for the reference and for compiled code alike.

Reductions are not MPI's, which have no f16 or bf16, may lose a NaN, and leave the order open. Each
rank reduces its share of the elements in the order of the ranks, so all get the same bits.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from threading import Lock
from typing import Any

import numpy as np

from narrowcast.dialects.arrays import Array
from narrowcast.dialects.scalar.base import widened
from narrowcast.dialects.scalar.kinds import KINDS
from narrowcast.dialects.scalar.reductions import REDUCTIONS
from narrowcast.dialects.scalar.world import WORLD_REDUCTIONS
from narrowcast.errors import Error
from narrowcast.world.links import Links

# Up to here it is quicker for a rank to reduce all elements than to exchange shares first.
_FEW_BYTES = 4096


def _described(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _combined(kind: str, blocks: Array) -> Array:
    combine: Any = KINDS[REDUCTIONS[kind]].compute
    with np.errstate(all="ignore"):
        return np.asarray(reduce(combine, widened(blocks))).astype(blocks.dtype)


def _stacked(blocks: Array) -> Array:
    """The blocks joined along their first axis. Scalars make a vector."""
    if blocks.ndim == 1:
        return blocks
    return blocks.reshape(len(blocks) * blocks.shape[1], *blocks.shape[2:])


class World:
    """This process's `rank` among `size`. Ops run one at a time."""

    def __init__(self, links: Links) -> None:
        self.rank, self.size = links.rank, links.size
        self._links, self._turn = links, Lock()
        self._services: dict[str, tuple[int, Callable[..., Any]]] = {
            "rank": (0, lambda: np.int64(self.rank)),
            "size": (0, lambda: np.int64(self.size)),
            "broadcast": (2, self._broadcast),
            "all_gather": (1, self._gather),
            "gather": (2, self._gather),
            "scatter": (2, self._scatter),
            "all_to_all": (1, self._all_to_all),
            "send": (2, self._send),
            "incoming_size": (2, self._incoming_size),
            "receive": (1, self._receive),
        }
        for kind in WORLD_REDUCTIONS:
            self._services |= {
                f"all_reduce.{kind}": (1, partial(self._reduce, kind)),
                f"reduce.{kind}": (2, partial(self._reduce, kind)),
                f"reduce_scatter.{kind}": (1, partial(self._reduce_scatter, kind)),
            }

    def serve(self, service: str, arrays: Sequence[Array]) -> list[Array]:
        """The results of the named service, which may share memory with `arrays`."""
        if service not in self._services:
            raise Error(f"there is no service {service!r}")
        count, function = self._services[service]
        if len(arrays) != count:
            raise Error(f"the service takes {count} tensors, not {len(arrays)}")
        try:
            with self._turn:
                result = function(*arrays)
        except Error:
            raise
        except Exception as error:  # Whatever MPI, or a lack of memory, has to say.
            raise Error(f"{type(error).__name__}: {error}") from error
        return [] if result is None else [np.asarray(result)]

    def meet(self, step: str) -> None:
        """Wait until all ranks are at a step, given in words that can follow "rank 0"."""
        with self._turn:
            self._links.agree(step)

    def _start(self, name: str, array: Array, root: Array | None = None) -> None:
        """Ranks compare before they check, so that they all fail or all go on."""
        where = "" if root is None else f" with root {root}"
        self._links.agree(f"runs {name} on {_described(array)}{where}")

    def _rank_in(self, number: Array) -> int:
        if not 0 <= (rank := number.item()) < self.size:
            raise Error(f"there is no rank {rank} in a world of {self.size}")
        return rank

    def _split(self, array: Array) -> Array:
        length, *rest = array.shape or (1,)
        if length % self.size:
            raise Error(f"axis 0 of {_described(array)} does not split among {self.size} ranks")
        return array.reshape(self.size, length // self.size, *rest)

    def _reduce(self, kind: str, array: Array, root: Array | None = None) -> Array:
        self._start(f"{'all_' * (root is None)}reduce {kind}", array, root)
        target = None if root is None else self._rank_in(root)
        if array.nbytes <= _FEW_BYTES or self.size == 1:
            return _combined(kind, self._links.gather(array, target))
        flat = array.reshape(-1)
        if spare := -flat.size % self.size:
            flat = np.pad(flat, (0, spare))
        share = _combined(kind, self._links.exchange(self._split(flat)))
        return self._links.gather(share, target).reshape(-1)[: array.size].reshape(array.shape)

    def _reduce_scatter(self, kind: str, array: Array) -> Array:
        self._start(f"reduce_scatter {kind}", array)
        return _combined(kind, self._links.exchange(self._split(array)))

    def _broadcast(self, array: Array, root: Array) -> Array:
        self._start("broadcast", array, root)
        return self._links.broadcast(array, self._rank_in(root))

    def _gather(self, array: Array, root: Array | None = None) -> Array:
        self._start("all_gather" if root is None else "gather", array, root)
        return _stacked(self._links.gather(array, None if root is None else self._rank_in(root)))

    def _scatter(self, array: Array, root: Array) -> Array:
        self._start("scatter", array, root)
        return self._links.scatter(self._split(array), self._rank_in(root))

    def _all_to_all(self, array: Array) -> Array:
        self._start("all_to_all", array)
        return _stacked(self._links.exchange(self._split(array)))

    def _send(self, array: Array, peer: Array) -> None:
        self._links.send(array, self._rank_in(peer))

    def _incoming_size(self, peer: Array, axis: Array) -> np.int64:
        """A size of what `receive` will give. If it has no such axis, that is `receive`'s fault."""
        shape = self._links.inbox(self._rank_in(peer))[0].shape
        return np.int64(shape[axis.item()] if axis < len(shape) else 0)

    def _receive(self, peer: Array) -> Array:
        return self._links.inbox(self._rank_in(peer)).popleft()
