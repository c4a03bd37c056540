"""When threads pay. Times are in picoseconds, and affect only speed."""

NANOSECOND = 1000
MICROSECOND = 1000 * NANOSECOND

# What the estimates of work are made of.
INSTRUCTION = 160
"""One instruction, on however many lanes."""
BYTE = 8
"""One byte to or from the second-level cache."""
MATH_INSTRUCTIONS = 12
"""The instructions of an elementary function."""

# The least work for one thread.
STEP_SHARE = 2 * MICROSECOND
"""For a product in an innermost loop, whose weights stay with their cores from step to step."""
NEST_SHARE = 24 * MICROSECOND
"""For anything else, whose data has to move to the other core and back."""

# What it takes to bring results to the caller's core, where cores are far apart.
SUM_CROSSING = 3 * NANOSECOND
"""Comes off a product's work for each sum, if the steps that read them run on one thread."""
STATE_CROSSING = 5500
"""A step with less work than this for each of its points is not shared."""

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
