"""Damaged `.onnx` files."""

from functools import cache
from random import Random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from narrowcast.frontends.mlir import parse, to_text
from narrowcast.frontends.onnx.converters import CONVERTERS
from narrowcast.frontends.onnx.protos import all_graphs
from stress.checks import load_or_none, try_mutant
from stress.damage import NUMBERS, damage_list, damaged_bytes
from stress.onnx_steps import random_graph

QUICK_COUNT, FULL_COUNT = 250, 10_000

_COMPILED_SHARE = 0.08
_FLOATS = [0.0, -1.0, 0.5, 1e-40, 1e9, 3e38, np.inf, -np.inf, np.nan]
_WORDS = [b"", b"\xff", b"SAME_LOWER", b"NOTSET", b"reflect", b"wrap", b"linear", b"tanh", b"CRD"]
_WORDS += [b"bidirectional", b"align_corners", b"pytorch_half_pixel", b"ceil", b"LEFT", b"Elu"]
_NAMES = ["", "nowhere", "a\nb", "%0", "é" * 300, "*", '"', "\0"]
_ELEMENTS = [*range(-1, 28), *[1, 6, 7, 9, 10, 11, 16] * 5]


@cache
def originals():
    return [random_graph(Random(n), 1 + n % 3 // 2, (1, 2, 3, 4))[0] for n in range(600)]


def _graph(model, random):
    return random.choice(list(all_graphs(model.graph)))


def _node(model, random):
    return random.choice([node for graph in all_graphs(model.graph) for node in graph.node])


def _name(model, random):
    graphs = list(all_graphs(model.graph))
    names = [x.name for graph in graphs for x in (*graph.input, *graph.initializer)]
    names += [name for graph in graphs for node in graph.node for name in node.output]
    return random.choice(names if random.random() < 0.8 else _NAMES)


def _change(items, random, choices):
    if items and random.random() < 0.75:
        items[random.randrange(len(items))] = random.choice(choices)
    elif items and random.random() < 0.7:
        damage_list(items, random)
    else:
        items.append(random.choice(choices))


def attribute(model, random):
    """Change one, or add one that the op has or that some other has."""
    node = _node(model, random)
    if not node.attribute or random.random() < 0.35:
        owner = node.op_type if random.random() < 0.9 else random.choice(list(CONVERTERS))
        name, formal = random.choice(sorted(onnx.defs.get_schema(owner).attributes.items()))
        if all(each.name != name for each in node.attribute):
            node.attribute.add(name=name, type=formal.type.value)
        chosen = next(each for each in node.attribute if each.name == name)
    else:
        chosen = random.choice(node.attribute)
    match chosen.type:
        case _ if random.random() < 0.05:
            chosen.type = random.randrange(15)
        case chosen.INT:
            chosen.i = random.choice(_ELEMENTS if chosen.name == "to" else NUMBERS)
        case chosen.FLOAT:
            chosen.f = random.choice(_FLOATS)
        case chosen.STRING:
            chosen.s = random.choice(_WORDS)
        case chosen.INTS:
            _change(chosen.ints, random, NUMBERS)
        case chosen.FLOATS:
            _change(chosen.floats, random, _FLOATS)
        case chosen.STRINGS:
            _change(chosen.strings, random, _WORDS)
        case chosen.TENSOR:
            _change(chosen.t.dims, random, NUMBERS)
        case _:
            chosen.g.CopyFrom(onnx.GraphProto.FromString(_graph(model, random).SerializeToString()))


def constant(model, random):
    """Another well-formed tensor. Lists of integers, which steer the ops, are the likeliest."""
    tensors = model.graph.initializer
    tensor = random.choice([*tensors, *[x for x in tensors if x.data_type == x.INT64] * 4])
    array = numpy_helper.to_array(tensor).copy()
    match random.randrange(5):
        case 0:
            _change(shape := list(array.shape), random, [0, 1, 2, 3])
            array = np.resize(array, shape)
        case 1:
            array = array.astype(
                random.choice(["f2", "f4", "f8", "i1", "u1", "i4", "i8", "u8", "?"])
            )
        case _:
            numbers = _FLOATS if array.dtype.kind == "f" else NUMBERS
            array.flat[random.randrange(array.size)] = np.array(random.choice(numbers))
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def tensor_fields(model, random):
    tensor = random.choice(model.graph.initializer)
    match random.randrange(5):
        case 0:
            tensor.data_type = random.choice(_ELEMENTS)
        case 1:
            tensor.raw_data = damaged_bytes(tensor.raw_data, random)
        case 2:
            tensor.ClearField("raw_data")
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=random.choice([*_NAMES, "mutant.onnx"]))
            key = random.choice(["offset", "length", "checksum", "other"])
            tensor.external_data.add(key=key, value=str(random.choice([*NUMBERS, "x"])))
        case _:
            _change(tensor.dims, random, NUMBERS)


def declaration(model, random):
    type = random.choice(_graph(model, random).input).type.tensor_type
    match random.randrange(6):
        case 0:
            type.elem_type = random.choice(_ELEMENTS)
        case 1:
            damage_list(type.shape.dim, random)
        case 2:
            random.choice(type.shape.dim).dim_param = random.choice(["n1", "n2", "n3", *_NAMES])
        case 3:
            type.shape.dim.add(dim_value=random.choice(NUMBERS))
        case _:
            random.choice(type.shape.dim).dim_value = random.choice(NUMBERS)


def element_type(model, random):
    """The whole model in another type."""
    dtype = helper.tensor_dtype_to_np_dtype(
        element := random.choice([2, 3, 6, 7, 9, 10, 11, 13, 16])
    )
    for value in (value for graph in all_graphs(model.graph) for value in graph.input):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            value.type.tensor_type.elem_type = element
    for tensor in (x for x in model.graph.initializer if x.data_type == x.FLOAT):
        array = numpy_helper.to_array(tensor).astype(dtype)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def wiring(model, random):
    node = _node(model, random)
    _change(random.choice([node.input] * 4 + [node.output]), random, [_name(model, random)])


def op_type(model, random):
    """Another op, which keeps the attributes that it has too."""
    node = _node(model, random)
    schemas = [onnx.defs.get_schema(name) for name in CONVERTERS if onnx.defs.has(name)]
    schema = random.choice([x for x in schemas if x.min_input <= len(node.input) <= x.max_input])
    kept = [each for each in node.attribute if each.name in schema.attributes]
    node.op_type = schema.name
    del node.attribute[:]
    node.attribute.extend(kept)


def structure(model, random):
    graph = _graph(model, random)
    lists = graph.node, graph.input, graph.output, graph.initializer, _node(model, random).attribute
    if random.random() < 0.7:
        damage_list(random.choice(lists), random)
    else:
        random.choice([graph, *random.choice(lists)]).name = _name(model, random)


def opset(model, random):
    if random.random() < 0.9:
        model.opset_import[0].version = random.choice([*range(30), -1, 2**40])
    else:
        random.choice([model.opset_import[0], _node(model, random)]).domain = random.choice(_NAMES)


def function(model, random):
    """Move a node into a function of the model's own, and perhaps miswire the call."""
    node, name = _node(model, random), f"f{len(model.functions)}"
    ends = [list(filter(None, dict.fromkeys(names))) for names in (node.input, node.output)]
    model.functions.append(helper.make_function("own", name, *ends, [node], model.opset_import))
    model.opset_import.add(domain="own", version=1)
    node.CopyFrom(helper.make_node(name, *ends, domain="own"))
    own = model.functions[-1]
    match random.randrange(6):
        case 0:
            own.node[0].CopyFrom(node)
        case 1:
            own.opset_import[0].version = random.randrange(30)
        case 2:
            random.choice(own.node[0].attribute).ref_attr_name = "absent"
        case 3 | 4:
            damage_list(random.choice([node.input, node.output, own.input, own.output]), random)


_CHANGES = [*[attribute, constant] * 4, *[declaration, wiring, op_type] * 2, tensor_fields]
_CHANGES += [element_type, structure, opset, function]


def mutant(random):
    original = random.choice(originals()).SerializeToString()
    if random.random() < 0.1:
        return damaged_bytes(original, random)
    data = original
    while data == original or random.random() < 0.25:
        model = onnx.ModelProto.FromString(data)
        try:
            with np.errstate(all="ignore"):
                random.choice(_CHANGES)(model, random)
            data = model.SerializeToString()
        except Exception:  # The model has nothing of that kind, or an earlier change spoilt it.
            continue
    return data


def case(seed, folder):
    random = Random(seed)
    if (module := load_or_none(folder / "mutant.onnx", mutant(random))) is None:
        return "refused"
    if random.random() < 0.1:
        parse(to_text(module, locations=True))
    return try_mutant(module, random, _COMPILED_SHARE)
