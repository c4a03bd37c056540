"""Runs sample inputs through the reference, and notes what each layer's weights multiply."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from narrowcast import npz
from narrowcast.dialects import rnn, scalar
from narrowcast.dialects.arrays import Array, constant_array
from narrowcast.errors import Error
from narrowcast.files import path_text
from narrowcast.reference.interpreter import Interpreter, Values
from narrowcast.reference.program import Reference
from narrowcast.reference.rnn import matrix_inputs
from narrowcast.signature import Signature
from narrowcast.transforms.amp_convert.flow import origin
from narrowcast.transforms.expand_layers import expand_stack
from narrowcast.transforms.int8.products import as_product
from narrowcast.transforms.int8.quantizer import Layout
from narrowcast.transforms.int8.statistics import MatrixMoments, Moments, Observed, Statistics
from narrowcast.transforms.layers import layers_of

__all__ = ["Sample", "Statistics", "collect", "samples_of"]

Sample: TypeAlias = dict[str, Array]

# A convolution's windows overlap, so more of them from one call add time and little else.
_MOST_WINDOWS = 8192
_SINGLE: tuple[type, ...] = (Mapping, str, bytes, np.ndarray)


def samples_of(
    calibration: object, signature: Signature, option: str = "calibration"
) -> Iterator[Sample]:
    """The checked arguments of each call, in order, read one call at a time.

    `calibration` is a dict of arrays by name, an `.npz` file, a folder of such files, or an
    iterable of any of these. Errors call it `option`.
    """
    is_empty = True
    for place, arrays in _sources(calibration, option):
        is_empty = False
        try:
            checked = signature.bind((), arrays)
        except Error as error:
            raise Error(f"{place}: {error}") from None
        yield {argument.name: array for argument, array in zip(signature.arguments, checked)}
    if is_empty:
        raise Error(f"{option} has no samples")


def _sources(given: object, option: str) -> Iterator[tuple[str, Mapping[str, object]]]:
    is_several = hasattr(given, "__iter__") and not isinstance(given, _SINGLE)
    for index, each in enumerate(cast("Iterable[object]", given if is_several else [given])):
        place = f"{option} sample {index}" if is_several else option
        if isinstance(each, Mapping):
            yield place, cast("Mapping[str, object]", each)
        elif isinstance(each, str | os.PathLike):
            path = path_text(cast("object", each), place)
            yield from ((file, npz.read(file)) for file in _files(path))
        else:
            raise Error(
                f"{place} must be a dict of arrays by argument name, an .npz file or a folder of "
                f"them, not {type(each).__name__}"
            )


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    if not os.access(path, os.R_OK):  # The glob would find nothing.
        raise Error(f"{path}: this user has no permission to read the folder")
    if files := sorted(map(str, Path(path).glob("*.npz"))):
        return files
    raise Error(f"{path}: the folder has no .npz file")


def collect(
    module: ModuleOp,
    samples: Iterable[Mapping[str, Array]],
    entry: str | None = None,
    names: Collection[str] | None = None,
    *,
    may_equalize: bool = False,
) -> Statistics:
    """The statistics of the layers that can become int8, or of those among them with these names.

    A layer has none if no sample reaches it with varied data. The module stays as it is.
    `may_equalize` is for a caller that checks the result on other samples.
    """
    module = module.clone()
    parts: dict[str, Sequence[Operation]] = {}
    for layer in layers_of(module):
        is_wanted = layer.precision != "int8" and (names is None or layer.name in names)
        if is_wanted and not layer.obstacle("int8"):
            op = layer.op
            parts[layer.name] = expand_stack(op) if isinstance(op, rnn.LstmOp) else [op]
    observer = _Observer((op for ops in parts.values() for op in ops), may_equalize)
    run = Reference(module, entry, observer)
    for index, sample in enumerate(samples):
        # On constant inputs, later layers see a transient, which looks varied and says nothing.
        if parts and any(x.size and np.any(x != x.flat[0]) for x in sample.values()):
            try:
                run(**sample)
            except Error as error:
                raise Error(f"calibration sample {index} cannot be run: {error}") from None
            observer.values.clear()
    statistics = {name: [observer.seen[op] for op in ops] for name, ops in parts.items()}
    return {name: seen for name, seen in statistics.items() if _has_varied_data(seen[0])}


def _has_varied_data(observed: Observed) -> bool:
    first = observed.moments.get("input_weights") or observed.moments.get("weights") or {}
    return any(moments.is_varied for moments in first.values())


class _Observer(Interpreter):
    def __init__(self, ops: Iterable[Operation], may_equalize: bool) -> None:
        super().__init__()
        self.seen = {op: Observed(may_equalize=may_equalize) for op in ops}
        self._by_weights: dict[tuple[SSAValue, Layout], MatrixMoments] = {}

    def run_op(self, op: Operation, operands: Sequence[Any]) -> Values:
        results = super().run_op(op, operands)
        if op in self.seen:
            if isinstance(op, rnn.LayerOp):
                self._observe_recurrent(op, tuple(operands))
            else:
                self._observe_product(op, dict(zip(op.operands, operands)))
        return results

    def _observe_recurrent(self, op: rnn.LayerOp, operands: Values) -> None:
        height = op.form.gates * op.hidden_size
        for operand, direction, rows, inputs in matrix_inputs(op, operands):
            first = direction * height
            span = first + rows.start, first + rows.stop
            self._add(op, operand, getattr(op, operand), Layout.ROWS, span, inputs)
            if operand == "input_weights" and direction == 0:
                self.seen[op].spread.add(inputs)

    def _observe_product(self, op: Operation, arrays: Mapping[SSAValue, Array]) -> None:
        product = as_product(op)
        assert product is not None
        data, weights = arrays[product.data], arrays[product.weights]
        if not (data.size and weights.size):
            return
        if isinstance(op, scalar.ConvOp):
            self.seen[op].spread.add(data.reshape(len(data), -1))
            groups = _some_windows(op, data, weights.shape[2:])
        else:
            data = data.swapaxes(-1, -2) if product.swaps_data else data
            groups = [data.reshape(-1, data.shape[-1])]
            self.seen[op].spread.add(groups[0])
        for index, rows in enumerate(groups):
            height = weights.size // rows.shape[1] // len(groups)
            span = index * height, (index + 1) * height
            self._add(op, "weights", product.weights, product.layout, span, rows)

    def _add(
        self,
        op: Operation,
        operand: str,
        weights: SSAValue,
        layout: Layout,
        span: tuple[int, int],
        rows: Array,
    ) -> None:
        weights = origin(weights)
        if constant_array(weights) is not None:
            matrix = self._by_weights.setdefault((weights, layout), {})
            self.seen[op].moments[operand] = matrix
            if span not in matrix:
                matrix[span] = Moments(rows.shape[1])
            matrix[span].add(rows)


def _some_windows(op: scalar.ConvOp, data: Array, kernel: tuple[int, ...]) -> list[Array]:
    """For each group, a row for each window, or for a seeded choice of them."""
    windows = op.windows(data, kernel)
    samples, _, _, positions = windows.shape
    count = samples * positions
    chosen = np.sort(np.random.default_rng(0).permutation(count)[:_MOST_WINDOWS])
    return list(windows[chosen // positions, :, :, chosen % positions].swapaxes(0, 1))
