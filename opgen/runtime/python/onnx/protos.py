"""Reads a model with protobuf alone, which ONNX Runtime brings, so that opening a session does not need onnx.

The messages have onnx's names and numbers, but only the fields that are used here. Protobuf keeps the others.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# A `*` marks a repeated field.
_MESSAGES = {
    "Model": {7: "graph Graph", 8: "opset_import *Opset", 25: "functions *Function"},
    "Opset": {1: "domain string", 2: "version int64"},
    "Graph": {
        1: "node *Node",
        5: "initializer *Tensor",
        11: "input *Value",
        12: "output *Value",
        13: "value_info *Value",
        15: "sparse_initializer *Sparse",
    },
    "Function": {
        1: "name string",
        4: "input *string",
        5: "output *string",
        7: "node *Node",
        9: "opset_import *Opset",
        10: "domain string",
        11: "attribute_proto *Attribute",
        13: "overload string",
    },
    "Node": {
        1: "input *string",
        2: "output *string",
        3: "name string",
        4: "op_type string",
        5: "attribute *Attribute",
        7: "domain string",
        8: "overload string",
    },
    "Attribute": {
        1: "name string",
        3: "i int64",
        5: "t Tensor",
        6: "g Graph",
        10: "tensors *Tensor",
        11: "graphs *Graph",
        21: "ref_attr_name string",
        22: "sparse_tensor Sparse",
    },
    "Value": {1: "name string", 2: "type Type"},
    "Type": {1: "tensor_type TensorType"},
    "TensorType": {1: "elem_type int32"},
    "Tensor": {8: "name string", 13: "external_data *Entry", 14: "data_location int64"},
    "Sparse": {1: "values Tensor", 2: "indices Tensor"},
    "Entry": {1: "key string", 2: "value string"},
}
_OPSET_IMPORT, _FUNCTIONS = 8, 25
_VARINT, _DELIMITED = 0, 2
_EXTERNAL = 1


@functools.cache
def _model_class() -> Any:
    from google.protobuf import (  # type: ignore[import-untyped, unused-ignore]
        descriptor_pb2,
        descriptor_pool,
        message_factory,
    )

    file = descriptor_pb2.FileDescriptorProto(name="model.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            name, kind = declaration.replace("*", "").split()
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if "*" in declaration else field.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Model"]


def parse_model(content: Any) -> Any:
    """None if `content` is not a model."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    try:
        with memoryview(content) as view:
            return _model_class().FromString(view)
    except DecodeError:
        return None


@dataclass(frozen=True)
class Outline:
    imports: dict[bytes, int]
    has_functions: bool


def outline(content: Any) -> Outline | None:
    """What can be said of a model without reading its graph and weights. None if `content` is not a model."""
    imports, has_functions = {}, False
    try:
        for number, value in _fields(content, 0, len(content)):
            has_functions |= number == _FUNCTIONS
            if number == _OPSET_IMPORT:
                entry = dict(_fields(content, value.start, value.stop))
                imports[content[entry.get(1, slice(0))]] = entry.get(2, 0)
    except (AttributeError, IndexError, TypeError, ValueError):
        return None
    return Outline(imports, has_functions)


def _fields(content: Any, position: int, end: int) -> Iterator[tuple[int, Any]]:
    """Each field's number, with its integer or its slice of `content`."""
    while position < end:
        key, position = _varint(content, position)
        value, position = _varint(content, position)
        if key & 7 == _VARINT and key >> 3:
            yield key >> 3, value
        elif key & 7 == _DELIMITED and position + value <= end:
            yield key >> 3, slice(position, position + value)
            position += value
        else:
            raise ValueError("no field of a model is written like this")


def _varint(content: Any, position: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        byte = content[position + count]
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("an integer is too long")


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def all_nodes(nodes: Any) -> Iterator[Any]:
    """Those of subgraphs too."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def every_node(model: Any) -> list[Any]:
    """Those of functions too."""
    return list(all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)]))


def all_graphs(model: Any) -> list[Any]:
    return [model.graph, *(graph for node in every_node(model) for graph in subgraphs(node))]


def weight_locations(model: Any) -> list[Any]:
    """The entry that names the file, of each tensor whose data is external."""
    attributes = [attribute for node in every_node(model) for attribute in node.attribute]
    attributes += [attribute for function in model.functions for attribute in function.attribute_proto]
    tensors, sparse_tensors = [], []
    for graph in all_graphs(model):
        tensors += graph.initializer
        sparse_tensors += graph.sparse_initializer
    for attribute in attributes:
        tensors += [attribute.t, *attribute.tensors]
        sparse_tensors.append(attribute.sparse_tensor)
    tensors += [part for sparse in sparse_tensors for part in (sparse.values, sparse.indices)]
    external = (tensor for tensor in tensors if tensor.data_location == _EXTERNAL)
    return [entry for tensor in external for entry in tensor.external_data if entry.key == "location"]
