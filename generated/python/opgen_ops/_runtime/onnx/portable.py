"""Gives each `compute` node of a model a function of standard ops, which runs wherever the library is not loaded."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx.inliner
from onnx import helper

from ..model.op import Op, Signature
from ..model.package import Package
from . import schemas as onnx_schemas
from . import weights as onnx_weights
from .form import OPSET, OnnxForm
from .nodes import describe, dtype_of, element_type, import_domains, import_shared_domain, opset_for, read_attributes
from .protos import all_nodes, subgraphs

_IR_WITH_OVERLOADS = 10


def portable(package: Package, original: Any) -> onnx.ModelProto:
    folder = None
    if isinstance(original, str | os.PathLike):
        folder = os.path.dirname(os.path.abspath(original))
        original = onnx.load(original, load_external_data=False)
    elif isinstance(original, bytes):
        original = onnx.load_from_string(original)
    elif not isinstance(original, onnx.ModelProto):
        raise TypeError(f"the model must be a path, bytes or a ModelProto, but is a {type(original).__name__}")
    model = _with_functions(package, onnx_weights.set_aside(original, folder))
    onnx_weights.put_back(model, original)
    if folder is not None:
        onnx_weights.load_if_they_fit(model, folder)
    return model


def _with_functions(package: Package, model: onnx.ModelProto) -> onnx.ModelProto:
    kept = [function for function in model.functions if not package.find(function.domain, function.name)]
    del model.functions[:]
    model.functions.extend(kept)
    holders: list[onnx.ModelProto | onnx.FunctionProto] = [model, *model.functions]
    for holder in holders:
        import_domains(holder, package)
    if any(
        package.find(node.domain, node.op_type) for function in model.functions for node in all_nodes(function.node)
    ):
        # Within a function, a node's dtypes and attributes can differ from call to call.
        model = onnx.inliner.inline_local_functions(model)
        import_domains(model, package)
    import_shared_domain(model, package)
    ours = [node for node in all_nodes(model.graph.node) if package.find(node.domain, node.op_type)]
    if not ours:
        return model
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), None)
    if opset is None:
        model.opset_import.append(helper.make_opsetid("", opset := OPSET))
    if opset < OPSET:
        raise ValueError(
            f"a portable model needs opset {OPSET} or later, but this one has {opset}; "
            f"export it at {OPSET}, or use onnx.version_converter"
        )
    model.ir_version = max(model.ir_version, _IR_WITH_OVERLOADS)
    for node in ours:
        node.ClearField("overload")
    functions: dict[str, onnx.FunctionProto] = {}
    _carry(package, model.graph, _infer(package, model), {}, opset, functions)
    model.functions.extend(functions.values())
    return model


def _infer(package: Package, model: onnx.ModelProto) -> onnx.GraphProto:
    """The graph with types on its values. A weight without its data counts as an input."""
    light = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)
    graph = model.graph
    light.graph.CopyFrom(
        helper.make_graph(graph.node, graph.name, graph.input, graph.output, value_info=graph.value_info)
    )
    inputs = {value.name for value in graph.input}
    for tensor in graph.initializer:
        if tensor.data_location != tensor.EXTERNAL:
            light.graph.initializer.append(tensor)
        elif tensor.name not in inputs:
            light.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    with onnx_schemas.registered(package):
        try:
            return onnx.shape_inference.infer_shapes(light).graph
        except onnx.shape_inference.InferenceError as error:
            raise ValueError(f"cannot make a faulty model portable: {error}") from None


def _carry(
    package: Package,
    graph: onnx.GraphProto,
    typed: onnx.GraphProto,
    outer: Mapping[str, onnx.TypeProto],
    opset: int,
    functions: dict[str, onnx.FunctionProto],
) -> None:
    types = {
        **outer,
        **{tensor.name: helper.make_tensor_type_proto(tensor.data_type, tensor.dims) for tensor in typed.initializer},
    }
    types |= {
        value.name: value.type
        for value in [*typed.input, *typed.value_info, *typed.output]
        if value.type.tensor_type.elem_type
    }
    declared = {value.name for value in [*graph.input, *graph.value_info, *graph.output]}
    for node, twin in zip(graph.node, typed.node, strict=True):
        for inner, inner_typed in zip(subgraphs(node), subgraphs(twin), strict=True):
            _carry(package, inner, inner_typed, types, opset, functions)
        if (op := package.find(node.domain, node.op_type)) is None or op.form == "external":
            continue
        try:
            signature = _signature(op, node, types)
            function = _function(op, signature, node, opset)
            if opset < (least := _least_opset(op, signature, function)):
                raise ValueError(f"its dtypes need opset {least} or later, but the model has {opset}")
            if function.overload not in functions:
                _check_runs(op, signature, function)
        except (TypeError, ValueError) as error:
            raise ValueError(f"cannot make {describe(node)} portable: {error}") from None
        node.overload = functions.setdefault(function.overload, function).overload
        for tensor, name in zip(op.outputs, node.output, strict=False):
            if name and name not in declared:
                # Tools that do not look inside functions still see past the node.
                value_type = types.setdefault(
                    name, helper.make_tensor_type_proto(element_type(signature.dtype(tensor)), None)
                )
                graph.value_info.append(helper.make_value_info(name, value_type))


def _signature(op: Op, node: onnx.NodeProto, types: Mapping[str, onnx.TypeProto]) -> Signature:
    if op.form == "cpp":
        raise ValueError("it has a C++ body, which has no form in standard ops")
    if len(node.input) > len(op.inputs) or len(node.output) > len(op.outputs):
        raise ValueError(f"it has more inputs or outputs than {op.name} takes")
    pairs = [
        *zip(op.inputs, itertools.chain(node.input, itertools.repeat("")), strict=False),
        *zip(op.outputs, node.output, strict=False),
    ]
    if missing := next((tensor for tensor, name in pairs if not name and not tensor.omittable), None):
        raise ValueError(f"'{missing.name}' is required, but is missing")
    known: dict[str, str | None] = {
        tensor.dtype: dtype_of(types[name].tensor_type.elem_type) for tensor, name in reversed(pairs) if name in types
    }
    known |= dict.fromkeys(op.choosers.keys() - known.keys(), None)
    if unknown := next(
        (name for tensor, name in pairs if tensor.dtype not in known and len(op.dtype_names(tensor)) > 1), None
    ):
        raise ValueError(f"the dtype of '{unknown}' cannot be inferred; declare it in the graph's value_info")
    values = read_attributes(op, {each.name: each for each in node.attribute})
    return op.signature_for((known.get(tensor.dtype) for tensor in op.inputs), values)


def _function(op: Op, signature: Signature, node: onnx.NodeProto, opset: int) -> onnx.FunctionProto:
    """A body for this node's dtypes, attributes and omissions, under an overload that names them."""

    def formal(tensors: Sequence[Any], actual: Sequence[str]) -> list[str]:
        return [tensor.name if name else "" for tensor, name in zip(tensors, actual, strict=False)]

    form = OnnxForm(
        op, signature, formal(op.inputs, node.input), read_attributes(op, {each.name: each for each in node.attribute})
    )
    form.write(formal(op.outputs, node.output))
    outputs = [tensor.name for tensor in op.outputs[: len(node.output)]]
    for tensor, name in zip(op.outputs, node.output, strict=False):
        if not name:
            form.finish(tensor, form.g.const(0, "int64"), tensor.name)
    inputs = [tensor.name for tensor in op.inputs[: len(node.input)]]
    names = [attribute.name for attribute in op.attributes]
    function = helper.make_function(
        op.domain, op.name, inputs, outputs, _live(form.g.nodes, outputs), [helper.make_opsetid("", opset)], names
    )
    digest = hashlib.sha256(function.SerializeToString(deterministic=True) + repr(signature.types).encode()).hexdigest()
    function.overload = "_".join([*signature.types.values(), digest[:12]])
    return function


def _least_opset(op: Op, signature: Signature, function: onnx.FunctionProto) -> int:
    casts = (node for node in all_nodes(function.node) if node.op_type == "Cast")
    targets = (dtype_of(each.i) for node in casts for each in node.attribute if each.name == "to")
    return opset_for([*map(signature.dtype, op.tensors), *targets], OPSET)


def _live(nodes: list[onnx.NodeProto], outputs: list[str]) -> list[onnx.NodeProto]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(name for each in all_nodes([node]) for name in each.input)
    return kept[::-1]


def _check_runs(op: Op, signature: Signature, function: onnx.FunctionProto) -> None:
    """Where ONNX Runtime is not installed, the model is for another machine or runtime, and nothing can be said."""
    try:
        import onnxruntime  # type: ignore[import-untyped, unused-ignore]
    except ModuleNotFoundError:
        return

    def declared(tensors: Sequence[Any], names: Sequence[str]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, element_type(signature.dtype(tensor)), None)
            for tensor, name in zip(tensors, names, strict=False)
        ]

    graph = helper.make_graph(
        function.node, op.name, declared(op.inputs, function.input), declared(op.outputs, function.output)
    )
    opset = _least_opset(op, signature, function)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=_IR_WITH_OVERLOADS)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        dtypes = ", ".join(dict.fromkeys(signature.dtype(tensor) for tensor in op.inputs + op.outputs))
        raise ValueError(f"ONNX Runtime cannot run its math in {dtypes}: {error}") from None
