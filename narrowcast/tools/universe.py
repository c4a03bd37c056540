"""What the `xdsl.universe` entry point adds to stock `xdsl-opt`."""

from xdsl.universe import Universe

from narrowcast.registry import DIALECTS, PASSES

UNIVERSE = Universe(all_dialects=DIALECTS, all_passes=PASSES)
