"""When threads pay. Times are in picoseconds, and affect only speed."""

from typing import NamedTuple

NANOSECOND = 1000
MICROSECOND = 1000 * NANOSECOND

# What the estimates of work are made of.
INSTRUCTION = 160
"""One instruction, on however many lanes."""
BYTE = 8
"""One byte to or from the second-level cache."""
MATH_INSTRUCTIONS = 12
"""The instructions of an elementary function."""


class Distance(NamedTuple):
    """What sharing costs among cores that are so far apart."""

    share: int
    """The least work for one thread, whose data has to move to the other core and back."""
    step_share: int
    """The same for a product in an innermost loop, whose weights stay with their cores."""
    sum_crossing: int = 0
    """Comes off a product's work for each sum, if the steps that read them run on one thread."""
    state_crossing: int = 0
    """A step with less work than this for each of its points is not shared."""


FAR = Distance(24 * MICROSECOND, 2 * MICROSECOND, sum_crossing=3 * NANOSECOND, state_crossing=5500)
NEAR = Distance(2 * MICROSECOND, 600 * NANOSECOND)
"""For cores with a cache in common."""

NEAR_LOOK = 90 * NANOSECOND
"""Reading a word that a near core has written takes less than this, with the clock's own time."""
SLOW_LOOKS = 8
"""After this many slower ones in a row, the cores count as far apart."""
RETRY_WORK = 20_000 * MICROSECOND
"""They count as near again once this much work has been kept from them for that."""

WAKE_WORK = 100 * MICROSECOND
"""A worker is started or woken for each so much work that has come without a break."""
SPIN_TIME = 200 * MICROSECOND
"""How long a worker looks for more work before it sleeps."""
PAUSES_PER_YIELD = 256
"""A worker that spins offers its core to others after this many pause instructions."""
CALLER_PAUSES_PER_YIELD = 4096
"""A caller waits longer: its worker is most likely about to finish, and its core may stay away."""

LONG_SHARE = 200 * MICROSECOND
PIECES_PER_LONG_SHARE = 8
"""A long share is cut up, for whichever thread is free. A short one stays on the same core."""
