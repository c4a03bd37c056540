"""Converters for reductions, global pooling and softmax."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from xdsl.dialects.builtin import f64

from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import dtype_of
from narrowcast.dialects.scalar.base import letter_of
from narrowcast.dialects.scalar.reductions import neutral
from narrowcast.dialects.scalar.sizes import positions
from narrowcast.frontends.onnx.emitter import constant
from narrowcast.frontends.onnx.node import Converter, Node, Value

Axes: TypeAlias = Sequence[int]
Reduction: TypeAlias = Callable[[Node, Value, Axes], Value]
"""It keeps the axes, with the size 1."""

REDUCE = "`scalar.reduce`"


def _extreme(kind: str, node: Node, x: Value, axes: Axes) -> Value:
    """ONNX gives the maximum of nothing a value, where NumPy refuses."""
    if empty := [axis for axis in axes if x.shape[axis] == 0]:
        pads = [int(axis in empty) for axis in range(2 * x.rank)]
        start = constant(neutral(kind, dtype_of(x.element)), x.element)
        x = node.apply(lambda x, value: scalar.PadOp("constant", x, pads, value), x, start)
    return node.reduce(kind, x, axes)


def _plain(kind: str, node: Node, x: Value, axes: Axes) -> Value:
    return node.reduce(kind, x, axes)


def _sum_of_squares(node: Node, x: Value, axes: Axes) -> Value:
    return node.reduce("sum", node.math("mul", x, x), axes)


def l1_norm(node: Node, x: Value, axes: Axes) -> Value:
    return node.reduce("sum", node.math("abs", x), axes)


def l2_norm(node: Node, x: Value, axes: Axes) -> Value:
    return node.math("sqrt", _sum_of_squares(node, x, axes))


def _log_sum(node: Node, x: Value, axes: Axes) -> Value:
    return node.math("log", node.reduce("sum", x, axes))


def _log_sum_exp(node: Node, x: Value, axes: Axes) -> Value:
    peak = _extreme("max", node, x, axes)
    peak = node.math("select", node.math("is_finite", peak), peak, 0)
    terms = node.math("exp", node.math("sub", x, peak))
    return node.math("add", _log_sum(node, terms, axes), peak)


def _reduction(reduce: Reduction, needs_floats: bool = False) -> Converter:
    def convert(node: Node) -> Sequence[Value]:
        data = node.inputs["data"]
        axes = positions(node.integers("axes") or [], data.rank)
        if not axes and not node.flag("noop_with_empty_axes"):
            axes = list(range(data.rank))
        is_widened = needs_floats and letter_of(data.element) != "f"
        terms = node.convert(data, f64) if is_widened else node.widened(data)
        result = node.convert(reduce(node, terms, axes), data.element)
        return [result if node.flag("keepdims") else node.remove_axes(result, axes)]

    attributes = ["axes", "keepdims", "noop_with_empty_axes"]
    return Converter(convert, attributes, REDUCE, "The axes must be constant")


def _global_pool(kind: str) -> Converter:
    def convert(node: Node) -> Sequence[Value]:
        return [node.reduce(kind, node.given[0], range(2, node.given[0].rank))]

    return Converter(convert, [], REDUCE)


def _log_of_total(node: Node, terms: Value, shifted: Value, axes: Axes) -> Value:
    """The largest term is 1. It is kept out of the sum, where it would swallow tiny others."""
    is_peak = node.math("eq", shifted, 0)
    peaks = node.reduce("sum", node.convert(is_peak, terms.element), axes)
    others = node.reduce("sum", node.math("select", is_peak, 0, terms), axes)
    return node.math("log1p", node.math("add", others, node.math("sub", peaks, 1)))


def _softmax(is_logarithm: bool) -> Converter:
    def convert(node: Node) -> Sequence[Value]:
        data = node.inputs["input"]
        # Before opset 13 the tensor was flattened to a matrix at the axis.
        axes = [node.axis(data)] if node.version >= 13 else range(node.axis(data), data.rank)
        x = node.widened(data)
        shifted = node.math("sub", x, _extreme("max", node, x, axes))
        terms = node.math("exp", shifted)
        if is_logarithm:
            result = node.math("sub", shifted, _log_of_total(node, terms, shifted, axes))
        else:
            scale = node.math("reciprocal", node.reduce("sum", terms, axes))
            result = node.math("mul", terms, scale)
        return [node.convert(result, data.element)]

    return Converter(convert, ["axis"], f"{REDUCE}, `scalar.elementwise`")


CONVERTERS = {
    "ReduceSum": _reduction(partial(_plain, "sum")),
    "ReduceProd": _reduction(partial(_plain, "prod")),
    "ReduceMean": _reduction(partial(_plain, "mean"), needs_floats=True),
    "ReduceMax": _reduction(partial(_extreme, "max")),
    "ReduceMin": _reduction(partial(_extreme, "min")),
    "ReduceSumSquare": _reduction(_sum_of_squares),
    "ReduceL1": _reduction(l1_norm),
    "ReduceL2": _reduction(l2_norm, needs_floats=True),
    "ReduceLogSum": _reduction(_log_sum, needs_floats=True),
    "ReduceLogSumExp": _reduction(_log_sum_exp, needs_floats=True),
    "GlobalAveragePool": _global_pool("mean"),
    "GlobalMaxPool": _global_pool("max"),
    "Softmax": _softmax(is_logarithm=False),
    "LogSoftmax": _softmax(is_logarithm=True),
}
