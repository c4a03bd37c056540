"""MegEngine's recorded cases. Wherever it and NumPy disagree, narrowcast sides with NumPy."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
from support.comparisons import assert_equal
from support.scalar import RUNNERS, Function, at_rank1
from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType, i32
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

import narrowcast
from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import dtype_of, element_type_of
from narrowcast.lowering.to_linalg.tensors import TensorBuilder, loops_over

KINDS = {"NEGATE": "neg", "TRUE_DIV": "div", "FUSE_MUL_ADD3": "mul_add"}


def array(recorded):
    values = [float(x) if isinstance(x, str) else x for x in recorded["values"]]
    return np.array(values, recorded["dtype"]).reshape(recorded["shape"])


def promoted(f, inputs, to_float=False):
    """NumPy promotes by itself, where a front end of ours converts."""
    dtype = np.result_type(*(dtype_of(x.type.element_type) for x in inputs))
    element = element_type_of(np.float64 if to_float and dtype.kind != "f" else dtype)
    return [
        x if x.type.element_type == element else f.add(scalar.ConvertOp(x, element)) for x in inputs
    ]


def elementwise(f, *inputs, mode):
    kind = KINDS.get(mode, mode.lower())
    return f.add(scalar.ElementwiseOp(kind, *promoted(f, inputs, to_float=kind == "div")))


def axis_by_axis(op):
    """MegEngine applies a list of axes one after another."""
    return lambda f, x, axis: reduce(lambda x, each: f.add(op(x, [each])), axis, x)


def reduction(f, x, target=None, *, mode, axis=None, keepdims=False):
    (x,) = promoted(f, [x], to_float=mode == "mean")
    if target is not None:
        return f.add(scalar.ReduceToOp(mode, x, target))
    return f.add(scalar.ReduceOp(mode, x, [axis] if isinstance(axis, int) else axis, keepdims))


def targeted(op):
    return lambda f, x, target=None, shape=None: f.add(op(x, shape if target is None else target))


def subtensor(f, x, index):
    return f.add(scalar.SubtensorOp(x, [slice(*i) if isinstance(i, list) else i for i in index]))


def shape_of(f, *inputs):
    """Ours is i64, and the recorded ones are int32."""
    return f.add(scalar.ConvertOp(f.add(scalar.ShapeOfOp(*inputs)), i32))


def getter(f, x, attr):
    return {
        "shape": lambda: shape_of(f, x),
        "ndim": lambda: subtensor(f, shape_of(f, shape_of(f, x)), [0]),
        "len": lambda: subtensor(f, shape_of(f, x), [0]),
        "item": lambda: f.add(scalar.ReshapeOp(x, [])),
        "value": lambda: x,
    }[attr]()


SUBGRAPHS = {
    "add_and_mul": lambda f, *xs: [elementwise(f, *xs, mode=mode) for mode in ("ADD", "MUL")],
    "neg_each": lambda f, *xs: [elementwise(f, x, mode="NEGATE") for x in xs],
    "add_vector": lambda f, x: elementwise(
        f, x, f.constant(np.array([1, 2, 3], dtype_of(x.type.element_type))), mode="ADD"
    ),
}


def no_rule(f, *inputs, op):
    """An upstream op, for which `scalar-to-rank1` has no rule either."""
    if op == "Concat":
        shapes = [x.type.get_shape() for x in inputs]
        shape = [sum(shape[0] for shape in shapes if shape), *shapes[0][1:]]
        return f.add(tensor.ConcatOp(inputs, 0, TensorType(inputs[0].type.element_type, shape)))
    b = TensorBuilder(InsertPoint.at_end(f.block))
    x = b.shaped(inputs[0], inputs[0].type.get_shape())
    loops = loops_over(x)
    if op == "Identity":
        return b.map(loops, lambda: [x[loops]])[0].value
    assert op == "Cumsum"
    earlier = b.table(np.tri(x.shape[0] if x.shape else 1, dtype=bool))

    def body(total):
        return [total + earlier["i", "d0"].select(x[loops], 0)]

    return b.reduce(["i", *loops[1:]], ["d0"], x.element, [0], body)[0].value


RULES = {
    "Elemwise": elementwise,
    "TypeCvt": lambda f, x, dtype: f.add(scalar.ConvertOp(x, element_type_of(dtype))),
    "Reduce": reduction,
    "Dot": lambda f, *xs: f.add(scalar.DotOp(*promoted(f, xs))),
    "AddAxis": axis_by_axis(scalar.AddAxisOp),
    "RemoveAxis": axis_by_axis(scalar.RemoveAxisOp),
    "Reshape": targeted(scalar.ReshapeOp),
    "Broadcast": targeted(scalar.BroadcastOp),
    "Subtensor": subtensor,
    "GetVarShape": shape_of,
    "Copy": lambda f, x: f.add(scalar.CopyOp(x)),
    "FastpathCopy": lambda f, x: f.add(scalar.CopyOp(x)),
    "InplaceAdd": lambda f, *xs: elementwise(f, *xs, mode="SCALED_ADD"),
    "CheckNonFinite": lambda f, *xs, scale: f.add(
        scalar.CheckNonFiniteOp(xs, f.constant(np.float32(scale)))
    ),
    "ParamPackSplit": lambda f, x, shapes, offsets, via: f.add(
        scalar.UnpackOp(x, offsets[::2], shapes)
    ),
    "SubgraphOp": lambda f, *xs, body: f.call(SUBGRAPHS[body], *xs),
    "CompiledOp": lambda f, *xs, body: f.call(SUBGRAPHS[body], *xs),
    "CreateTensor": lambda f, x, source: f.constant(f.arrays[0]),
    "GetAttr": getter,
    "NoRule": no_rule,
}


def outcome(case, run, form):
    f = Function()
    inputs = [f.argument(array(each)) for each in case["inputs"]]
    return run(form(f.module(RULES[case["rule"]](f, *inputs, **case["attrs"]))))(*f.arrays)


@pytest.mark.recorded("scalar*.jsonl")
def test_case(recorded_case):
    case = recorded_case
    ulps = 4 if case["rule"] in ("Reduce", "Dot") else 0  # The order of the terms is free.
    for run, form in product(RUNNERS, [lambda module: module, at_rank1]):
        if "numpy_error" in case:
            with pytest.raises((VerifyException, narrowcast.Error)):
                outcome(case, run, form)
            continue
        results = outcome(case, run, form)
        for source in ["numpy"] if case["disagrees"] else ["numpy", "outputs"]:
            assert_equal(results, list(map(array, case[source])), ulps)
