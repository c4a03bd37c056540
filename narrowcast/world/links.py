"""Moves arrays between ranks as bytes, so that every dtype works. Nothing here checks them."""

from __future__ import annotations

import atexit
import json
import sys
from collections import defaultdict, deque
from hashlib import blake2b
from importlib import import_module
from typing import Any

import numpy as np

from narrowcast.dialects.arrays import Array
from narrowcast.errors import Error
from narrowcast.world.launcher import end_job

_ENDED = "has ended"


class Links:
    """Those of a world of one. `blocks` has one entry for each rank, along its first axis."""

    rank, size = 0, 1

    def __init__(self) -> None:
        self.inboxes: dict[int, deque[Array]] = defaultdict(deque)

    def agree(self, step: str) -> None:
        """Wait for all ranks. Each raises `Error` unless all name the same step."""

    def broadcast(self, array: Array, root: int) -> Array:
        return array

    def gather(self, array: Array, root: int | None) -> Array:
        """The blocks, at the root or everywhere. Other ranks get zeros."""
        return array[np.newaxis]

    def scatter(self, blocks: Array, root: int) -> Array:
        return blocks[0]

    def exchange(self, blocks: Array) -> Array:
        """Block k goes to rank k, and what comes from there takes its place."""
        return blocks

    def send(self, array: Array, peer: int) -> None:
        """This never waits for the receiver."""
        self.inboxes[peer].append(array.copy())

    def inbox(self, peer: int) -> deque[Array]:
        """What has come from a peer, once there is something."""
        if not self.inboxes[peer]:
            cause = "is this rank itself" if peer == self.rank else _ENDED
            raise Error(f"rank {peer} {cause}, and has sent nothing to receive")
        return self.inboxes[peer]


def connect(size: int) -> Links:
    """Start MPI, in a process that the launcher says is one of `size`."""
    launched = f"this process was launched as one of {size} ranks"
    try:
        mpi: Any = import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:  # The latter if it finds no MPI library.
        cause = str(error).partition("\n")[0]
        raise Error(
            f"{launched}, but MPI cannot be loaded ({cause}); install narrowcast's `mpi` extra"
        ) from None
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise Error(f"{launched}, but MPI is not running; let mpi4py start it and end it")
    if (found := mpi.COMM_WORLD.Get_size()) != size:
        raise Error(f"{launched}, but MPI sees {found}; use the mpiexec of mpi4py's MPI library")
    return _MpiLinks(mpi)


def _bytes(array: Array) -> Array:
    """A view, if the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class _MpiLinks(Links):
    """A rank that ends says so to all who wait for it, now or later, so that none hangs."""

    def __init__(self, mpi: Any) -> None:
        super().__init__()
        self._mpi = mpi
        self._comm = mpi.COMM_WORLD.Dup()  # Apart from any messages of the user's own.
        self.rank, self.size = self._comm.Get_rank(), self._comm.Get_size()
        self._sending: deque[Any] = deque()
        self._open_peers = set(range(self.size)) - {self.rank}
        self._watch_for_the_end()

    def _watch_for_the_end(self) -> None:
        mpi, report = self._mpi, sys.excepthook

        def report_and_end(*exception: Any) -> None:
            report(*exception)
            end_job(1)

        def on_finalize(*_: object) -> None:
            self._leave()

        # A script may call MPI_Finalize, which starts by deleting the attributes of COMM_SELF.
        key = mpi.Comm.Create_keyval(delete_fn=on_finalize)
        mpi.COMM_SELF.Set_attr(key, True)
        atexit.register(lambda: mpi.Is_finalized() or mpi.COMM_SELF.Delete_attr(key))
        sys.excepthook = report_and_end

    def _leave(self) -> None:
        for peer in set(range(self.size)) - {self.rank}:
            self._post(b"", peer)
        while self._dissent(_ENDED):
            pass
        for peer in list(self._open_peers):
            while self._fetch(peer) is not None:
                pass
        self._mpi.Request.Waitall(list(self._sending))

    def _dissent(self, step: str) -> str | None:
        """What some other rank does instead of this step."""
        digests = self.gather(np.frombuffer(blake2b(step.encode()).digest()[:8], np.int64), None)
        others = np.flatnonzero(digests != digests[self.rank])
        if not others.size:
            return None
        texts = self.gather(np.array(step, "S1024"), None)
        return f"rank {others[0]} {texts.item(others[0]).decode()}"

    def agree(self, step: str) -> None:
        if other := self._dissent(step):
            raise Error(f"the ranks disagree: rank {self.rank} {step}, but {other}")

    def broadcast(self, array: Array, root: int) -> Array:
        result = np.array(array, order="C")
        self._comm.Bcast(_bytes(result), root)
        return result

    def gather(self, array: Array, root: int | None) -> Array:
        blocks = np.zeros((self.size, *array.shape), array.dtype)
        if root is None:
            self._comm.Allgather(_bytes(array), _bytes(blocks))
        else:
            self._comm.Gather(_bytes(array), _bytes(blocks), root)
        return blocks

    def scatter(self, blocks: Array, root: int) -> Array:
        block = np.empty(blocks.shape[1:], blocks.dtype)
        self._comm.Scatter(_bytes(blocks), _bytes(block), root)
        return block

    def exchange(self, blocks: Array) -> Array:
        result = np.empty(blocks.shape, blocks.dtype)
        self._comm.Alltoall(_bytes(blocks), _bytes(result))
        return result

    def send(self, array: Array, peer: int) -> None:
        if peer == self.rank:
            return super().send(array, peer)
        self._post(json.dumps([array.dtype.name, array.shape]).encode(), peer)
        self._post(array.tobytes(), peer)

    def _post(self, message: bytes, peer: int) -> None:
        while self._sending and self._sending[0].Test():
            self._sending.popleft()
        self._sending.append(self._comm.Isend(message, peer))  # The request holds the bytes.

    def inbox(self, peer: int) -> deque[Array]:
        if not self.inboxes[peer] and (array := self._fetch(peer)) is not None:
            self.inboxes[peer].append(array)
        return super().inbox(peer)

    def _fetch(self, peer: int) -> Array | None:
        """A header gives the next array's dtype and shape. An empty one is a peer's last word."""
        if peer not in self._open_peers:
            return None
        status = self._mpi.Status()
        self._comm.Probe(peer, status=status)
        self._comm.Recv(header := bytearray(status.Get_count()), peer)
        if not header:
            self._open_peers.remove(peer)
            return None
        dtype, shape = json.loads(header)
        array = np.empty(shape, dtype)
        self._comm.Recv(_bytes(array), peer)
        return array
