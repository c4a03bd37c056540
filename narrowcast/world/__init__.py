"""The ranks of a job, as `scalar.world` ops see them. MPI is imported only to join several."""

from __future__ import annotations

from functools import cache
from threading import Lock
from typing import TYPE_CHECKING

from narrowcast.world.launcher import launched_as

if TYPE_CHECKING:
    from narrowcast.world.collectives import World

__all__ = ["join"]

_joining = Lock()


def join() -> World:
    """This process's world, which has a `rank` and a `size`. The first call waits for all ranks.

    From then on, an uncaught exception on any rank ends the job.
    """
    with _joining:
        return _world()


@cache
def _world() -> World:
    from narrowcast.world.collectives import World
    from narrowcast.world.links import Links, connect

    _, size = launched_as()
    return World(Links() if size == 1 else connect(size))
