"""`introduce-jitter` with `amount` against what TensorFlow's pass returns."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.comparisons import assert_same_values
from support.jitter import jittered

import narrowcast
from narrowcast.dialects.arrays import element_type_of
from narrowcast.frontends.mlir import parse

pytestmark = pytest.mark.recorded("jitter*.jsonl")

DEFAULT_AMOUNT = 1e-5
OPERATORS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative}


def dtype_named(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def array_of(tensor):
    values = [float(x) if isinstance(x, str) else x for x in tensor["values"]]
    return np.array(values).astype(dtype_named(tensor["dtype"])).reshape(tensor["shape"])


def is_float(array):
    return array.dtype.kind not in "iub"


def key_of(name):
    """The node and the output that a TensorFlow name stands for."""
    indexed = re.fullmatch(r"(.+):(\d+)", name)
    return (indexed[1], int(indexed[2])) if indexed else (name, 0)


@np.errstate(all="ignore")
def evaluate(case, named=(), amount=0.0):
    """Every tensor of the graph by NumPy: as it is made, and as its users see it."""
    made, seen = {}, {}
    for node in case["nodes"]:
        inputs = [seen[key_of(name)] for name in node.get("inputs", ())]
        if node["op"] in ("input", "const"):
            results = [array_of(node)]
        elif node["op"] == "cast":
            results = [inputs[0].astype(dtype_named(node["dtype"]))]
        elif node["op"] == "split":
            results = np.split(inputs[0], node["num"])
        else:
            results = [OPERATORS[node["op"]](*inputs)]
        for index, result in enumerate(map(np.asarray, results)):
            key = node["name"], index
            made[key] = seen[key] = result
            if key in named:
                held = np.float64(amount) if result.dtype == np.float64 else np.float32(amount)
                seen[key] = np.asarray(result + held.astype(result.dtype))
    return made, seen


def type_of(array):
    return f"tensor<{''.join(f'{n}x' for n in array.shape)}{element_type_of(array.dtype)}>"


def split_function(symbol, whole, parts):
    rows, rest, part = len(parts[0]), list(whole.shape[1:]), type_of(parts[0])
    types = ", ".join([part] * len(parts))
    slices = [
        f"%p{k} = tensor.extract_slice %whole{[k * rows] + [0] * len(rest)} {[rows, *rest]}"
        f" {[1] * whole.ndim} : {type_of(whole)} to {part}"
        for k in range(len(parts))
    ]
    returned = f"return {', '.join(f'%p{k}' for k in range(len(parts)))} : {types}"
    header = f"func.func private @{symbol}(%whole: {type_of(whole)}) -> ({types}) {{"
    return "\n".join([header, *slices, returned, "}"])


def module_of(case, tensors):
    """The graph, with each node's name as its location. A split is a call with many results."""
    numbers = {node["name"]: number for number, node in enumerate(case["nodes"])}

    def listed(keys):
        values = ", ".join(f"%{numbers[name]}#{index}" for name, index in keys)
        return values, ", ".join(type_of(tensors[key]) for key in keys)

    arguments, lines, functions = [], [], []
    for number, node in enumerate(case["nodes"]):
        outputs = [key for key in tensors if key[0] == node["name"]]
        inputs = list(map(key_of, node.get("inputs", ())))
        (operands, operand_types), (_, types) = listed(inputs), listed(outputs)
        first, signature = tensors[outputs[0]], f"({operand_types}) -> ({types})"
        location = f'loc("{node["name"]}")'
        if node["op"] == "input":
            arguments.append(f"%{number}: {types} {location}")
            continue
        if node["op"] == "const":
            contents = f'"0x{first.tobytes().hex()}"' if first.size else ""
            op = f"arith.constant dense<{contents}> : {types}"
        elif node["op"] == "split":
            parts = [tensors[key] for key in outputs]
            functions.append(split_function(f"split{number}", tensors[inputs[0]], parts))
            op = f"func.call @split{number}({operands}) : {signature}"
        elif node["op"] == "cast":
            dtype = element_type_of(first.dtype)
            op = f'"scalar.convert"({operands}) <{{dtype = {dtype}}}> : {signature}'
        else:
            op = f'"scalar.elementwise"({operands}) <{{kind = "{node["op"]}"}}> : {signature}'
        lines.append(f"%{number}:{len(outputs)} = {op} {location}")
    fetched, types = listed(list(map(key_of, case["fetch"])))
    header = f"func.func @main({', '.join(arguments)}) -> ({types}) {{"
    return parse("\n".join([*functions, header, *lines, f"return {fetched} : {types}", "}"]))


def test_jitter(recorded_case):
    case, names = recorded_case, recorded_case["tensor_names"]
    amount = DEFAULT_AMOUNT if case["amount"] is None else case["amount"]
    named, fetched = set(map(key_of, names)), list(map(key_of, case["fetch"]))
    made, seen = evaluate(case, named, amount)
    module = module_of(case, made)
    inputs = [array_of(node) for node in case["nodes"] if node["op"] == "input"]
    without = list(map(array_of, case["outputs_without"]))
    assert_same_values(narrowcast.reference(module)(*inputs), without)

    # A fetch is no use to TensorFlow, so it lacks the amount. To us a return is a use.
    if "error" not in case and not case["undefined"]:
        assert_same_values(
            [made[key] for key in fetched], list(map(array_of, case["outputs_with"]))
        )

    # TensorFlow crashes on an unknown name, and ignores a bad index or a control input.
    refused = [key for key in map(key_of, names) if key not in made or not is_float(made[key])]
    if refused:
        with pytest.raises(narrowcast.Error, match=re.escape(f"'{refused[0][0]}")):
            jittered(module, ",".join(names), amount=amount)
        return

    expected = [seen[key] for key in fetched]
    if "error" in case:
        assert any(made[key].dtype not in (np.float32, np.float16) for key in named)
    module = jittered(module, ",".join(names), amount=amount)
    assert_same_values(narrowcast.reference(module)(*inputs), expected)
    assert_same_values(narrowcast.compile(module)(*inputs), expected)
