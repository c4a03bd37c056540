"""ONNX's protobuf messages as checked Python values. No graph logic is here."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, inliner, numpy_helper
from onnx.checker import MAXIMUM_PROTOBUF, ValidationError
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType

from narrowcast.dialects.arrays import Array, element_type_of
from narrowcast.dialects.limits import MAX_RANK
from narrowcast.errors import Error

STANDARD_DOMAINS = ("", "ai.onnx")
MAX_NESTING = 16
MAX_INLINED_NODES = 10**6

_EXTERNAL_KEYS = ("offset", "length", "checksum", "basepath")


def read_model(path: Path) -> onnx.ModelProto:
    """The model, with its external data left on disk."""
    try:
        if path.stat().st_size > MAXIMUM_PROTOBUF:
            raise Error("an ONNX file holds at most 2 GB; save its weights as external data")
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise Error(f"cannot read it: {error.strerror or error}") from error
    except DecodeError as error:
        raise Error("this is not an ONNX model, or it is cut short") from error
    if not model.HasField("graph"):
        raise Error("this is not an ONNX model: it holds no graph")
    if any(isinstance(name, bytes) for name in _names(model)):
        raise Error("a name in the graph is not UTF-8; the file is damaged")
    return model


def _names(model: onnx.ModelProto) -> Iterator[str | bytes]:
    """Protobuf hands out a name that is not UTF-8 as bytes."""
    bodies = [onnx.GraphProto(node=function.node) for function in model.functions]
    for graph in (inner for outer in (model.graph, *bodies) for inner in all_graphs(outer)):
        for value in (graph, *graph.input, *graph.output, *graph.initializer):
            yield value.name
        for node in graph.node:
            yield from (node.name, node.domain, node.op_type, *node.input, *node.output)
            yield from (attribute.name for attribute in node.attribute)


def all_graphs(graph: onnx.GraphProto, depth: int = 0) -> Iterator[onnx.GraphProto]:
    """A graph and its subgraphs."""
    if depth > MAX_NESTING:
        raise Error(f"subgraphs nest more than {MAX_NESTING} deep")
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for subgraph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from all_graphs(subgraph, depth + 1)


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with each call of one of its own functions replaced by the body."""
    if not model.functions:
        return model
    bodies = {(f.domain, f.name, f.overload): onnx.GraphProto(node=f.node) for f in model.functions}

    @cache
    def length(callee: tuple[str, str, str] | None, depth: int) -> int:
        if depth > MAX_NESTING:
            raise Error(f"its functions call each other more than {MAX_NESTING} deep")
        graphs = all_graphs(model.graph if callee is None else bodies[callee])
        calls = [(n.domain, n.op_type, n.overload) for graph in graphs for n in graph.node]
        return sum(1 + length(call, depth + 1) if call in bodies else 1 for call in calls)

    if length(None, 0) > MAX_INLINED_NODES:
        raise Error(f"its functions expand to more than {MAX_INLINED_NODES} nodes")
    try:
        return inliner.inline_local_functions(model, convert_version=False)
    except (RuntimeError, ValueError, ValidationError) as error:
        raise Error(f"cannot expand its functions: {error}") from error


def name_of(node: onnx.NodeProto) -> str:
    """A node's name; one that has none goes by its first output."""
    return node.name or next(filter(None, node.output), "")


def standard_opset(model: onnx.ModelProto) -> int:
    versions = [entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS]
    if not versions and model.ir_version in (1, 2):  # These came before opsets were listed.
        return 1
    if not versions:
        raise Error("the model does not say which ONNX opset it uses; the file may be cut short")
    if max(versions) not in range(1, 2**31):
        raise Error(f"there is no ONNX opset {max(versions)}")
    return max(versions)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise Error(f"a rank of {rank} is past the limit of {MAX_RANK}")


def dtype_named(data_type: int) -> np.dtype[Any]:
    try:
        dtype = helper.tensor_dtype_to_np_dtype(data_type)
        element_type_of(dtype)
    except (KeyError, Error) as error:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        name = names.get(data_type, data_type)
        raise Error(f"the element type {name} is not supported") from error
    return dtype


def declared_type(value: onnx.ValueInfoProto) -> TensorType:
    """The type of a graph input. A size that is named, absent or negative is dynamic."""
    if not value.type.HasField("tensor_type"):
        raise Error("only tensors are supported")
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        raise Error("it declares no shape; give it at least a rank")
    check_rank(len(tensor.shape.dim))
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else DYNAMIC_INDEX
        for dim in tensor.shape.dim
    ]
    return TensorType(element_type_of(dtype_named(tensor.elem_type)), shape)


def size_names(value: onnx.ValueInfoProto) -> dict[int, str]:
    """By axis. Some exporters call every dynamic size "?" or "None", which claims nothing."""
    names = [str(dim.dim_param) for dim in value.type.tensor_type.shape.dim]
    return {
        axis: name
        for axis, name in enumerate(names)
        if name.isidentifier() and name != "None" and names.count(name) == 1
    }


def tensor_array(tensor: onnx.TensorProto, folder: Path) -> Array:
    """A tensor's contents. External data is read only from inside `folder`."""
    dtype_named(tensor.data_type)
    check_rank(len(tensor.dims))
    if any(size < 0 for size in tensor.dims):
        raise Error(f"its shape {list(tensor.dims)} has a negative size")
    try:
        for entry in tensor.external_data:
            if entry.key == "location":
                _require_inside(folder, entry.value)
            elif entry.key not in _EXTERNAL_KEYS:  # It may be what is left of "offset".
                raise Error(f"its external data has the unknown key {entry.key!r}")
        return numpy_helper.to_array(tensor, str(folder))
    except (OSError, RuntimeError, TypeError, ValueError, ValidationError) as error:
        raise Error(f"cannot read its data: {error}") from error


def _require_inside(folder: Path, location: str) -> None:
    if not (folder / location).resolve().is_relative_to(folder.resolve()):
        raise Error(f"its data, {location!r}, is outside the model's folder")
    if not (folder / location).exists():
        raise Error(f"its data, {location!r}, is not in the model's folder; copy that file too")
    if not os.access(folder / location, os.R_OK):  # onnx.save leaves it to its owner alone.
        raise Error(f"this user has no permission to read its data, {location!r}")


def attribute_value(attribute: onnx.AttributeProto, folder: Path) -> Any:
    """An attribute as a number, a string, a list of those, or an array."""
    match attribute.type:
        case attribute.TENSOR:
            return tensor_array(attribute.t, folder)
        case attribute.STRING:
            return attribute.s.decode(errors="replace")
        case attribute.STRINGS:
            return [string.decode(errors="replace") for string in attribute.strings]
        case _:
            return helper.get_attribute_value(attribute)
