"""Takes the weights out of a model and puts them back, since onnx's own passes fail on a model of over 2 GB."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import TensorProto, external_data_helper

from .protos import all_graphs, every_node

_LARGEST_PROTOBUF = 2**31 - 1
# Inference reads only constants such as shapes and axes, which are short.
_LONGEST_CONSTANT = 1024
_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data", "string_data")
_LABEL = "the weight that was set aside as number "


def _tensors(model: onnx.ModelProto) -> Iterator[tuple[TensorProto, onnx.NodeProto | None]]:
    """Each with the node whose attribute it is."""
    for graph in all_graphs(model):
        for tensor in [*graph.initializer, *_parts(graph.sparse_initializer)]:
            yield tensor, None
    attributes = [(each, node) for node in every_node(model) for each in node.attribute]
    # A default belongs to the calls.
    attributes += [(each, onnx.NodeProto()) for function in model.functions for each in function.attribute_proto]
    for attribute, owner in attributes:
        dense = [attribute.t] if attribute.HasField("t") else attribute.tensors
        sparse = [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
        for tensor in [*dense, *_parts(sparse)]:
            yield tensor, owner


def _parts(sparse: Any) -> list[TensorProto]:
    return [getattr(each, part) for each in sparse for part in ("values", "indices") if each.HasField(part)]


def _is_external(tensor: TensorProto) -> bool:
    return bool(tensor.data_location == TensorProto.EXTERNAL)


def _load(tensor: TensorProto, folder: str) -> None:
    external_data_helper.load_external_data_for_tensor(tensor, folder)
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def set_aside(model: onnx.ModelProto, folder: str | None) -> onnx.ModelProto:
    """A copy that has only the data which inference reads. What is external among that is read from `folder`."""
    light = onnx.ModelProto()
    light.CopyFrom(model)
    for number, (tensor, node) in enumerate(_tensors(light)):
        tensor.doc_string = f"{_LABEL}{number}"
        is_short = len(tensor.dims) <= 1 and math.prod(tensor.dims) <= _LONGEST_CONSTANT
        # Any other node may be one of the package's, or a call that hands its attribute on to one.
        is_weight = node is None or (node.op_type == "Constant" and node.domain in ("", "ai.onnx"))
        if is_weight and not is_short:
            for field in _DATA_FIELDS:
                tensor.ClearField(field)  # type: ignore[arg-type, unused-ignore]
            tensor.data_location = TensorProto.EXTERNAL
        elif _is_external(tensor) and folder is not None:
            _load(tensor, folder)
    # A message holds on to the memory of its cleared fields.
    return onnx.load_from_string(light.SerializeToString())


def put_back(light: onnx.ModelProto, original: onnx.ModelProto) -> None:
    """Each tensor becomes what it is in the original, but for its name, which inlining may have changed."""
    originals = {f"{_LABEL}{number}": tensor for number, (tensor, _) in enumerate(_tensors(original))}
    for tensor, _ in _tensors(light):
        if (source := originals.get(tensor.doc_string)) is not None:
            name = tensor.name
            tensor.CopyFrom(source)
            if name != source.name:
                tensor.name = name


def load_if_they_fit(model: onnx.ModelProto, folder: str) -> None:
    """Loads all the external weights, or none if the model could then not be serialised."""

    def size(tensor: TensorProto) -> int:
        info = external_data_helper.ExternalDataInfo(tensor)
        return int(info.length or os.path.getsize(os.path.join(folder, info.location)) - (info.offset or 0))

    external = [tensor for tensor, _ in _tensors(model) if _is_external(tensor)]
    if external and model.ByteSize() + sum(map(size, external)) <= _LARGEST_PROTOBUF:
        for tensor in external:
            _load(tensor, folder)
