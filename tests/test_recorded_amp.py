"""The amp dialect against what MXNet returns; tests/recorded/README.md describes the files."""

from itertools import product

import numpy as np
import pytest
from support.amp import DTYPES, NAMES, Function, cast_dtype, multicast_dtypes, tensor
from support.comparisons import assert_same_values
from support.passes import transformed

import narrowcast
from narrowcast.signature import find_entry
from narrowcast.transforms.amp_infer_unknown import AmpInferUnknownPass
from narrowcast.transforms.infer_types import InferTypesPass


def short(names):
    return [name and NAMES[name] for name in names]


def signature(module):
    function = find_entry(module).function_type
    return [[str(type) for type in side] for side in (function.inputs, function.outputs)]


def inferred(case, inputs, outputs):
    """The types of the op's operands and results after inference; None after a conflict."""
    function = Function()
    operands = [function.argument(type) for type in inputs]
    if case["op"] == "amp_cast":
        results = [function.cast(*operands, NAMES[case["attrs"]["dtype"]], *outputs)]
    else:
        results = function.multicast(operands, case["attrs"]["cast_narrow"], outputs)
    try:
        return signature(transformed(function.module(results), InferTypesPass()))
    except narrowcast.Error as error:
        if "must hold" not in str(error) and "must have the shape" not in str(error):
            raise
        return None


def certain_dtypes(case):
    """What all the ways to fill in the unknown operands agree on; None if there is no way."""
    attrs, demands = case["attrs"], short(case["outputs"])
    choices = {"f16", "bf16", "f32", "i16", attrs.get("dtype") and NAMES[attrs["dtype"]], *demands}
    ways = []
    for inputs in product(*([x] if x else choices - {None} for x in short(case["inputs"]))):
        if case["op"] == "amp_cast":
            outputs = [cast_dtype(*inputs, NAMES[attrs["dtype"]])]
        else:
            outputs = multicast_dtypes(inputs, attrs["cast_narrow"])
        if all(demand in (None, output) for demand, output in zip(demands, outputs)):
            ways.append([*inputs, *outputs])
    agreed = [column[0] if len(set(column)) == 1 else None for column in zip(*ways)]
    return [agreed[: len(demands)], agreed[len(demands) :]] if ways else None


def dtype_types(sides):
    return sides and [[tensor(dtype, [2]) for dtype in side] for side in sides]


def inferred_dtypes(case):
    return inferred(case, *dtype_types([short(case["inputs"]), short(case["outputs"])]))


def mxnet_dtypes(case):
    """MXNet infers no operand, and settles results once without the demands and once with them."""
    attrs, inputs, demands = case["attrs"], short(case["inputs"]), short(case["outputs"])

    def guess(outputs):
        if case["op"] == "amp_cast":
            return [cast_dtype(*inputs, NAMES[attrs["dtype"]])]
        winner, other = ("f16", "f32") if attrs["cast_narrow"] else ("f32", "f16")
        return [cast_dtype(x, winner if winner in inputs + outputs else other) for x in inputs]

    first = guess([])
    outputs = [guessed or demand for guessed, demand in zip(first, demands)]
    claims = zip(first, demands, guess(outputs))
    return None if any(len(set(each) - {None}) > 1 for each in claims) else [inputs, outputs]


def check_dtypes(case):
    found = inferred_dtypes(case)
    assert found == dtype_types(certain_dtypes(case))
    recorded = (
        [short(case["result"][x]) for x in ("inputs", "outputs")] if "result" in case else None
    )
    if None in case["inputs"]:
        assert recorded == mxnet_dtypes(case)
    else:
        assert found == dtype_types(recorded)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize(
    "inputs", list(product([None, "bfloat16", "float16", "float32"], repeat=2))
)
def test_multicast_infers_all_that_is_certain_with_bf16_too(inputs, narrow):
    for outputs in product([None, "bfloat16", "float32", "int32"], repeat=2):
        attrs = {"cast_narrow": narrow}
        case = {"op": "amp_multicast", "attrs": attrs, "inputs": inputs, "outputs": outputs}
        assert inferred_dtypes(case) == dtype_types(certain_dtypes(case))


def check_shapes(case):
    result = NAMES[case["attrs"].get("dtype", "float32")]

    def types(sides):
        inputs, outputs = sides["inputs"], sides["outputs"]
        return [[tensor("f32", x) for x in inputs], [tensor(result, x) for x in outputs]]

    assert inferred(case, *types(case)) == (types(case["result"]) if "result" in case else None)


@pytest.mark.recorded("amp_types*.jsonl")
def test_inferred_types(recorded_case):
    {"dtype": check_dtypes, "shape": check_shapes}[recorded_case["kind"]](recorded_case)


@pytest.mark.recorded("amp_cast_values*.npz")
@pytest.mark.parametrize("runner", [narrowcast.reference, narrowcast.compile])
@pytest.mark.parametrize(
    ("given", "wanted"), [("f32_in", "f16_out"), ("f16_out", "f32_back"), ("f16_in", "f32_out")]
)
def test_cast_values(recorded_file, given, wanted, runner):
    with np.load(recorded_file) as arrays:
        given, wanted = arrays[given], arrays[wanted]
    old, new = short([given.dtype.name, wanted.dtype.name])
    function = Function()
    result = function.cast(function.argument(tensor(old, [None])), new, tensor(new, [None]))
    assert_same_values(runner(function.module([result]))(given), [wanted])


KINDS = {"elemwise_add": "add", "elemwise_mul": "mul", "negative": "neg", "relu": "relu"}


def graph_module(case):
    function, values, unknown = Function(), {}, tensor(None, [2])
    for node in case["nodes"]:
        name, operands = node["name"], [values[each] for each in node.get("inputs", ())]
        if node["op"] == "variable":
            values[name] = function.argument(tensor(*short([node["dtype"]]), [2]))
        elif node["op"] == "amp_cast":
            values[name] = function.cast(*operands, NAMES[node["dtype"]], unknown)
        elif node["op"] == "amp_multicast":
            results = function.multicast(operands, node["cast_narrow"], [unknown] * len(operands))
            values.update({f"{name}:{k}": result for k, result in enumerate(results)})
        else:
            kind = f'kind = "{KINDS[node["op"]]}"'
            (values[name],) = function.op("scalar.elementwise", kind, operands, [unknown])
    return function.module([values[name] for name in case["outputs"]])


def graph_dtypes(case, variables):
    """The dtypes of the outputs, given those of the variables; None if they do not fit together."""
    dtypes = dict(variables)
    for node in case["nodes"]:
        name, inputs = node["name"], [dtypes[each] for each in node.get("inputs", ())]
        if node["op"] == "amp_cast":
            dtypes[name] = cast_dtype(*inputs, NAMES[node["dtype"]])
        elif node["op"] == "amp_multicast":
            outputs = multicast_dtypes(inputs, node["cast_narrow"])
            dtypes.update({f"{name}:{k}": dtype for k, dtype in enumerate(outputs)})
        elif len(set(inputs)) > 1:
            return None
        elif inputs:
            dtypes[name] = inputs[0]
    return [dtypes[name] for name in case["outputs"]]


def agreeing(case, unknown):
    """The variables whose every use is a cast to f16, or a multicast of only such variables."""
    found = set(unknown) - set(case["outputs"])
    for node in case["nodes"] * len(unknown):
        inputs = set(node.get("inputs", ()))
        is_narrowing = node["op"] == "amp_cast" and node["dtype"] == "float16"
        if not is_narrowing and not (node["op"] == "amp_multicast" and inputs <= found):
            found -= inputs
    return found


def mxnet_choice(case, name):
    """MXNet looks at the casts alone: it takes their dtype if they agree, and otherwise f32."""
    variables, votes = set(case["dtypes"]), set()
    for node in case["nodes"]:
        if name in node.get("inputs", ()):
            if node["op"] == "amp_cast":
                votes.add(NAMES[node["dtype"]])
            elif node["op"] == "amp_multicast" and variables.issuperset(node["inputs"]):
                votes.add("f16")
    return votes.pop() if len(votes) == 1 else "f32"


@pytest.mark.recorded("amp_infer_unknown*.jsonl")
def test_arguments_left_unknown(recorded_case):
    case = recorded_case
    names = [node["name"] for node in case["nodes"] if node["op"] == "variable"]

    def recorded(key):
        return dict(zip(names, short(case[key][name] for name in names)))

    def dtypes_after(step):
        spelled = {tensor(dtype, [2]): dtype for dtype in (*DTYPES, None)}
        inputs, outputs = signature(transformed(graph_module(case), step))
        return dict(zip(names, map(spelled.get, inputs))), [spelled[type] for type in outputs]

    try:
        before, _ = dtypes_after(InferTypesPass())
        found, outputs = dtypes_after(AmpInferUnknownPass())
    except narrowcast.Error:
        assert "output_dtypes_pass_off" not in case
        return

    known = recorded("dtypes_before")
    assert recorded("dtypes") == {name: known[name] or mxnet_choice(case, name) for name in names}
    assert recorded("dtypes_pass_off") == {name: known[name] or "f32" for name in names}
    for suffix in ("", "_pass_off"):
        bound = case.get(f"output_dtypes{suffix}")
        assert (bound and short(bound)) == graph_dtypes(case, recorded(f"dtypes{suffix}"))

    # Our inference also goes backward through casts, so it may know more, but never less.
    assert all(dtype in (None, before[name]) for name, dtype in known.items())
    assert outputs == graph_dtypes(case, found)

    # MXNet also narrows what another op reads, and takes dtypes other than the pass's.
    unknown = [name for name in names if before[name] is None]
    narrow = agreeing(case, unknown)
    assert all(recorded("dtypes")[name] == "f16" for name in narrow)
    wanted = {name: before[name] or ("f16" if name in narrow else "f32") for name in names}
    if graph_dtypes(case, wanted) is not None:
        assert found == wanted
    elif "output_dtypes_pass_off" in case:
        assert {name for name in names if found[name] != wanted[name]} <= narrow
