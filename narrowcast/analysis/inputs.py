"""Inputs for a program when the user has none at hand."""

from collections.abc import Mapping, Sequence

import numpy as np

from narrowcast.dialects.arrays import Array
from narrowcast.errors import Error
from narrowcast.signature import Signature


def random_inputs(
    signature: Signature, shapes: Mapping[str, Sequence[int]], seed: int = 0
) -> dict[str, Array]:
    """Standard normal values. The dynamic sizes of an argument that `shapes` leaves out are 1."""
    rng = np.random.default_rng(seed)
    inputs: dict[str, Array] = {}
    for argument in signature.arguments:
        if argument.dtype.kind in "biu":
            raise Error(
                f"argument {argument.name!r} holds {argument.dtype}, for which random values "
                "mean nothing; give real inputs"
            )
        shape = shapes.get(argument.name, [1 if size is None else size for size in argument.shape])
        try:
            values = rng.standard_normal(shape, np.float32)
        except (MemoryError, ValueError) as error:
            raise Error(f"argument {argument.name!r} cannot be made: {error}") from error
        inputs[argument.name] = values.astype(argument.dtype, copy=False)
    signature.bind((), {**shapes, **inputs})  # Reports an unknown name, or a shape that misfits.
    return inputs
