"""The outputs whose dtype only an attribute tells. ONNX Runtime can infer one only along with its rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ..model.dtypes import ONNX_CODES
from ..model.op import Op
from ..onnx import protos

FindOp = Callable[[str, str], Op | None]


def undeclared(model: Any, find: FindOp) -> Iterator[tuple[Any, str, int]]:
    """Each whose dtype the model does not state, with its graph and its ONNX code."""
    for graph in protos.all_graphs(model):
        typed = {each.name for each in [*graph.value_info, *graph.output] if each.type.tensor_type.elem_type}
        for node in graph.node:
            op = find(node.domain, node.op_type)
            if op is None or op.form == "external":
                continue
            given = {each.name: each.i for each in node.attribute}
            for position, name in enumerate(node.output):
                chooser = op.choosers.get(op.output_at(position).dtype)
                code = given.get(chooser.name, ONNX_CODES.get(chooser.default)) if chooser else None
                if name and name not in typed and code is not None and code in ONNX_CODES.values():
                    yield graph, name, code


def declare(model: Any, find: FindOp) -> bool:
    """Whether there were any."""
    found = list(undeclared(model, find))
    for graph, name, code in found:
        values = [each for each in [*graph.value_info, *graph.output] if each.name == name]
        for value in values or [graph.value_info.add(name=name)]:
            value.type.tensor_type.elem_type = code
    return bool(found)
