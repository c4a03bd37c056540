"""The NumPy interpreter: the plain meaning of every op, against which compiled code is checked."""

from narrowcast.reference.program import Reference

__all__ = ["Reference"]
