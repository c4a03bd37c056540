"""Walks an ONNX graph and hands each node to its converter."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import onnx
from onnx.defs import OpSchema, get_schema
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Block, Region, SSAValue

from narrowcast.dialects.value_names import set_aliases, write_name
from narrowcast.errors import Error
from narrowcast.frontends.mlir import verify
from narrowcast.frontends.onnx import layout, protos, recurrent
from narrowcast.frontends.onnx.node import Emitter, Node, Value
from narrowcast.signature import NAME

CONVERTERS = layout.CONVERTERS | recurrent.CONVERTERS


def import_model(model: onnx.ModelProto, folder: Path) -> ModuleOp:
    """`folder` is where the model's external data lies."""
    opset = protos.standard_opset(model)
    _refuse_unsupported(model.graph, opset)
    function = _Importer(opset, folder).function(model.graph)
    function.location = _location(model.graph.name or "main")
    module = ModuleOp([function])
    verify(module)
    return module


def _refuse_unsupported(graph: onnx.GraphProto, opset: int) -> None:
    """Name everything that is missing at once, so that a user need not find it piece by piece."""
    users: dict[str, list[str]] = defaultdict(list)
    for node in protos.all_nodes(graph):
        for feature in _unsupported_features(node, opset):
            users[feature].append(protos.name_of(node))
    for tensor in graph.sparse_initializer:
        users["sparse initializers"].append(tensor.values.name)
    if users:
        lines = [
            f"  {feature}: {first!r}" + (f" and {len(others)} more" if others else "")
            for feature, (first, *others) in sorted(users.items())
        ]
        raise Error("\n".join(["the model uses what narrowcast does not support:", *lines]))


def _unsupported_features(node: onnx.NodeProto, opset: int) -> Iterator[str]:
    if node.domain not in protos.STANDARD_DOMAINS:
        yield f"op {node.op_type!r} of domain {node.domain!r}"
    elif node.op_type not in CONVERTERS:
        yield f"op {node.op_type!r}"
    else:
        defined = get_schema(node.op_type, opset).attributes
        for name in (attribute.name for attribute in node.attribute):
            if name not in CONVERTERS[node.op_type].attributes:
                yield f"attribute {name!r} of {node.op_type}"
            elif name not in defined:
                yield f"attribute {name!r} of {node.op_type}, which opset {opset} lacks"


@contextmanager
def _at(place: str) -> Generator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{place}: {error}") from error


@dataclass
class _Importer:
    opset: int
    folder: Path
    block: Block = field(default_factory=Block)
    values: dict[str, Value] = field(default_factory=dict[str, Value])
    outputs: list[tuple[str, Value]] = field(default_factory=list[tuple[str, Value]])
    """Output k of each node, as "node#k"."""

    def function(self, graph: onnx.GraphProto) -> func.FuncOp:
        for tensor in graph.initializer:
            with _at(f"initializer {tensor.name!r}"):
                self.define(tensor.name, Value(array=protos.tensor_array(tensor, self.folder)))
        inputs = [value for value in graph.input if value.name not in self.values]
        for position, value in enumerate(inputs):
            with _at(f"input {value.name!r}"):
                argument = self.block.insert_arg(protos.declared_type(value), position)
                self.define(value.name, Value(argument))
        for node in graph.node:
            with _at(f"{node.op_type} node {protos.name_of(node)!r}"):
                self.convert(node)
        if not graph.output:
            raise Error("the graph has no outputs")
        # Results take the types that their ops give them, whatever the file declares.
        emitter = Emitter(self.block, UnknownLoc())
        with _at("the graph's outputs"):
            results = [emitter.operand(self.lookup(value.name)) for value in graph.output]
        emitter.insert(func.ReturnOp(*results))
        function = func.FuncOp(
            "main",
            (self.block.arg_types, [result.type for result in results]),
            Region(self.block),
            arg_attrs=_name_attributes(inputs) if inputs else None,
            res_attrs=_name_attributes(graph.output),
        )
        self.name_values()
        return function

    def define(self, name: str, value: Value) -> None:
        if name in self.values:
            raise Error(f"the value {name!r} is defined twice")
        self.values[name] = value

    def lookup(self, name: str) -> Value:
        if name not in self.values:
            raise Error(f"no input, initializer or earlier node defines {name!r}")
        return self.values[name]

    def convert(self, proto: onnx.NodeProto) -> None:
        schema = get_schema(proto.op_type, self.opset)
        if len(proto.output) > schema.max_output:
            raise Error(f"it has {len(proto.output)} outputs; the most is {schema.max_output}")
        location = _location(protos.name_of(proto))
        node = Node(
            self.block, location, self.inputs(proto, schema), self.attributes(proto, schema)
        )
        results = CONVERTERS[proto.op_type].convert(node)
        for index, (name, value) in enumerate(zip(proto.output, results)):
            if name:
                self.define(name, value)
                self.outputs.append((f"{protos.name_of(proto)}#{index}", value))

    def inputs(self, proto: onnx.NodeProto, schema: OpSchema) -> dict[str, Value]:
        if len(proto.input) > schema.max_input:
            raise Error(f"it has {len(proto.input)} inputs; the most is {schema.max_input}")
        given = zip(schema.inputs, proto.input)
        inputs = {formal.name: self.lookup(name) for formal, name in given if name}
        for formal in schema.inputs:
            if formal.name not in inputs and formal.option == OpSchema.FormalParameterOption.Single:
                raise Error(f"it lacks its input {formal.name}")
        return inputs

    def attributes(self, proto: onnx.NodeProto, schema: OpSchema) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for attribute in proto.attribute:
            with _at(f"attribute {attribute.name}"):
                expected = cast(Any, schema.attributes[attribute.name].type)
                if attribute.name in values:
                    raise Error("it is given twice")
                if attribute.type != expected.value or attribute.ref_attr_name:
                    raise Error(f"it must be of type {expected.name}")
                values[attribute.name] = protos.attribute_value(attribute, self.folder)
        for name, formal in schema.attributes.items():
            if formal.required and name not in values:
                raise Error(f"it lacks its attribute {name}")
        return values

    def name_values(self) -> None:
        """Make the printed IR read like the graph, and keep the exact names for passes."""
        for name, value in self.values.items():
            if value.ssa is not None and value.ssa.name_hint is None:
                words = "_".join(re.findall("[A-Za-z0-9]+", name))
                write_name(value.ssa, words if words[:1].isalpha() else f"v{words}")
        names: dict[SSAValue, list[str]] = defaultdict(list)
        for name, value in (*self.values.items(), *self.outputs):
            if value.ssa is not None:
                names[value.ssa].append(name)
        for ssa, own in names.items():
            # An argument's first name is in the signature.
            if own := own[1:] if ssa.owner is self.block else own:
                set_aliases(ssa, own)


def _location(name: str) -> NameLoc:
    return NameLoc(StringAttr(name), NoneAttr())


def _name_attributes(values: Iterable[onnx.ValueInfoProto]) -> ArrayAttr[DictionaryAttr]:
    return ArrayAttr(DictionaryAttr({NAME: StringAttr(value.name)}) for value in values)
