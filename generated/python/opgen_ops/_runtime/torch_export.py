"""Exports a package's torch ops as ONNX nodes, through either of torch's exporters."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from . import attributes, onnx_schemas, torch_private
from .definition import Op
from .onnx_nodes import dtype_of, import_domains, import_shared_domain, make_attribute
from .shapes import ShapeRule, Symbol
from .torch_arguments import as_op_error, attribute_values, flat_inputs
from .torch_kernel import OpError
from .torch_ops import Registration, TorchOp, dtype_name

_TORCHSCRIPT_OPSETS = range(9, 24)
_SETTERS = {
    "int": "i",
    "bool": "i",
    "float": "f",
    "string": "s",
    "ints": "is",
    "floats": "fs",
    "strings": "ss",
    "tensor": "t",
}

Call = tuple[list[Any], dict[str, Any]]
"""A node's inputs, and its checked attributes."""


def _replaced(op: Op) -> Any:
    assert op.replaces
    namespace, _, rest = op.replaces.partition("::")
    name, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), name, None)
    if packet is None or (overload or "default") not in packet.overloads():
        known = f"; its overloads are {', '.join(packet.overloads())}" if packet else ""
        raise OpError(f"{op.name} replaces {op.replaces}, which this torch does not have{known}")
    return getattr(packet, overload or "default")


def _replacing_call(op: Op, given: Mapping[str, Any], is_tensor: Callable[[Any], bool]) -> Call:
    """Tensors match by position and attributes by name. Anything else must be at its default."""
    names = {key: attribute.name for attribute in op.attributes for key in (attribute.name, attribute.parameter)}
    inputs: list[Any] = []
    values = {}
    for argument in torch_private.schema_of(_replaced(op)).arguments:
        value = given.get(argument.name, argument.default_value)
        takes_more = len(inputs) < len(op.inputs)
        if "Tensor" in str(argument.type) and takes_more:
            inputs += value if isinstance(value, list | tuple) else [value]
        elif argument.name in names:
            values[names[argument.name]] = value
        elif is_tensor(value) or not argument.has_default_value() or value != argument.default_value:
            raise OpError(
                f"{op.replaces} cannot export as {op.name} with this `{argument.name}`, which must be at its default"
            )
    if not all(each is None or is_tensor(each) for each in inputs):
        raise OpError(f"{op.replaces} cannot export as {op.name} with a number in place of a tensor")
    with as_op_error():
        return inputs, attributes.resolve(op, values)


def _own_call(op: Op, given: Mapping[str, Any]) -> Call:
    arguments = list(given.values())
    return flat_inputs(op, arguments), attribute_values(op, arguments)


def _by_name(overload: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of the overload's schema, in order."""
    defaults = {each.name: each.default_value for each in torch_private.schema_of(overload).arguments}
    return {**defaults, **dict(zip(defaults, arguments, strict=False)), **keywords}


def _without_trailing_gaps(inputs: list[Any]) -> list[Any]:
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    return inputs


def _dynamo_node(op: Op, call: Call) -> Any:
    """Through a flat schema made for this call, since a truthful one binds variadics wrongly."""
    import onnx_ir
    import onnxscript

    inputs, schema_class = _without_trailing_gaps(call[0]), onnx.defs.OpSchema
    with as_op_error():
        op.signature_for(None if each is None or each.dtype is None else dtype_of(each.dtype) for each in inputs)
    protos = [make_attribute(each, call[1][each.name]) for each in op.attributes if call[1][each.name] is not None]
    optional = schema_class.FormalParameterOption.Optional
    schema = schema_class(
        op.name,
        op.domain,
        op.version,
        inputs=[schema_class.FormalParameter(f"_input{k}", f"T{k}", param_option=optional) for k in range(len(inputs))],
        outputs=[schema_class.FormalParameter(f"_output{k}", "Out") for k in range(len(op.outputs))],
        type_constraints=[(name, ["tensor(float)"], "") for name in [*(f"T{k}" for k in range(len(inputs))), "Out"]],
    )
    results = onnxscript.values.Op(onnxscript.values.Opset(op.domain, op.version), op.name, schema)(*inputs)
    node = (results[0] if isinstance(results, Sequence) else results).producer()
    node.attributes.update({proto.name: onnx_ir.serde.deserialize_attribute(proto) for proto in protos})
    return results


def translation_table(registration: Registration) -> dict[Any, Callable[..., Any]]:
    import onnx_ir

    def own(torch_op: TorchOp) -> Callable[..., Any]:
        def translate(*arguments: Any, **keywords: Any) -> Any:
            return _dynamo_node(torch_op.op, _own_call(torch_op.op, _by_name(torch_op.overload, arguments, keywords)))

        return translate

    def replacing(op: Op) -> Callable[..., Any]:
        def translate(*arguments: Any, **keywords: Any) -> Any:
            given = _by_name(_replaced(op), arguments, keywords)
            return _dynamo_node(op, _replacing_call(op, given, lambda value: isinstance(value, onnx_ir.Value)))

        return translate

    table = {each.overload: own(each) for each in registration.ops.values()}
    return table | {_replaced(op): replacing(op) for op in registration.package.ops if op.replaces}


def _traced_arguments(op: Op, schema: Any, values: Sequence[Any]) -> dict[str, Any]:
    """Tensors stay graph values, and the rest become Python's."""
    given = {}
    for argument, value in zip(schema.arguments, values, strict=False):
        if "Tensor" not in str(argument.type) or value.node().mustBeNone():
            try:
                given[argument.name] = torch_private.traced_constant(value)
            except ValueError as error:
                raise OpError(f"{op.name}: cannot export `{argument.name}`: {error}") from None
        else:
            given[argument.name] = torch_private.traced_list(value) if "List" in str(argument.type) else value
    return given


def _traced_node(g: Any, op: Op, call: Call) -> Any:
    inputs, values = _without_trailing_gaps(call[0]), call[1]
    dtypes = [None if each is None else each.type().dtype() for each in inputs]
    with as_op_error():
        op.signature_for(None if dtype is None else dtype_name(dtype) for dtype in dtypes)

    def gap() -> Any:
        return g.op("prim::Constant").setType(torch.OptionalType.ofTensor())

    results = g.op(
        f"{op.domain}::{op.name}", *(gap() if each is None else each for each in inputs), outputs=len(op.outputs)
    )
    outputs = results if isinstance(results, tuple) else (results,)
    for attribute in op.attributes:
        if (value := values[attribute.name]) is not None:
            if attribute.type == "tensor":
                value = torch.tensor(value.tolist(), dtype=getattr(torch, attribute.dtype)).reshape(value.shape)
            torch_private.set_attribute(outputs[0].node(), attribute.name, _SETTERS[attribute.type], value)

    # The traced sizes are the example's, so only the shape rule can say which of them are really fixed.
    sizes = [None if each is None else each.type().varyingSizes() for each in inputs]
    is_ranked = all(each is None or found is not None for each, found in zip(inputs, sizes, strict=True))
    shapes = [found and [Symbol() if size is None else size for size in found] for found in sizes]
    rule = ShapeRule(op, shapes, values) if is_ranked else None
    for tensor, output, traced in zip(op.outputs, outputs, g.original_node.outputs(), strict=False):
        shape = rule.shape_of(tensor) if rule else None
        known = (
            [None] * len(traced.type().varyingSizes() or ())
            if shape is None
            else [size if isinstance(size, int) else None for size in shape]
        )
        output.setType(traced.type().with_sizes(known))
    return results


def _own_symbolic(torch_op: TorchOp, previous: Any) -> Callable[..., Any]:
    def symbolic(g: Any, *values: Any) -> Any:
        op = torch_op.op
        given = _traced_arguments(op, torch_private.schema_of(torch_op.overload), values)
        return _traced_node(g, op, _own_call(op, given))

    return symbolic


def _replacing_symbolic(op: Op, previous: Any) -> Callable[..., Any]:
    def symbolic(g: Any, *values: Any) -> Any:
        def is_tensor(value: Any) -> bool:
            return isinstance(value, torch.Value)

        schema = torch_private.schema_of(_replaced(op))
        fits = torch_private.fits(schema, values)
        tensors = [value for each, value in zip(schema.arguments, values, strict=False) if str(each.type) == "Tensor"]
        # One symbolic serves all the overloads of a name, and the others are not ours.
        if previous and (not fits or any(map(torch_private.may_be_number, tensors))):
            return previous(g, *values)
        if not fits:
            raise OpError(f"{op.name} replaces {op.replaces} only, and torch cannot export its other overloads")
        return _traced_node(g, op, _replacing_call(op, _traced_arguments(op, schema, values), is_tensor))

    return symbolic


def _add_symbolics(registration: Registration) -> Iterator[Callable[[], None]]:
    for torch_op in registration.ops.values():
        name = torch_private.schema_of(torch_op.overload).name
        yield torch_private.add_symbolic(name, functools.partial(_own_symbolic, torch_op), _TORCHSCRIPT_OPSETS[:1])
    for op in registration.package.ops:
        if op.replaces:
            name = torch_private.schema_of(_replaced(op)).name
            yield torch_private.add_symbolic(name, functools.partial(_replacing_symbolic, op), _TORCHSCRIPT_OPSETS)


def _keep_replaced_whole(registration: Registration) -> Iterator[Callable[[], None]]:
    return (torch_private.keep_whole(_replaced(op)) for op in registration.package.ops if op.replaces)


def register_symbolics(registration: Registration) -> None:
    if registration.undo_symbolics:
        return
    try:
        for undo in itertools.chain(_add_symbolics(registration), _keep_replaced_whole(registration)):
            registration.undo_symbolics.append(undo)
        if later := {domain: version for domain, version in registration.package.opsets.items() if version > 1}:
            registration.undo_symbolics.append(torch_private.add_default_opsets(later))
        # Only the dynamo exporter needs onnxscript.
        with contextlib.suppress(ImportError):
            for overload, function in translation_table(registration).items():
                registration.undo_symbolics.append(torch_private.add_translation(overload.name(), function))
    except BaseException:
        registration.unregister_symbolics()
        raise


def _run_exporter(
    registration: Registration, module: Any, args: Any, path: str, dynamo: bool, options: dict[str, Any]
) -> Any:
    args = (args,) if isinstance(args, torch.Tensor) else tuple(args)
    if dynamo:
        table = translation_table(registration) | (options.get("custom_translation_table") or {})
        options = {"verbose": False, **options, "custom_translation_table": table}
    with contextlib.ExitStack() as stack:
        for undo in _keep_replaced_whole(registration) if dynamo else _add_symbolics(registration):
            stack.callback(undo)
        return torch.onnx.export(module, args, path, dynamo=dynamo, **options)


def export(registration: Registration, module: Any, args: Any, path: Any, dynamo: bool, options: dict[str, Any]) -> Any:
    """Exports beside `path`, and moves the result there only once it has passed the checker."""
    target = Path(path) if isinstance(path, str | os.PathLike) else None
    if target and not target.parent.is_dir():
        raise FileNotFoundError(f"cannot export to {target}: the folder {target.parent} does not exist")
    if target and target.is_dir():
        raise IsADirectoryError(f"cannot export to {target}: it is a folder")
    if not target:
        options = {**options, "external_data": False} if dynamo else options
    with tempfile.TemporaryDirectory(dir=target.parent if target else None, prefix=".export-") as folder:
        draft = Path(folder, target.name if target else "model.onnx")
        result = _run_exporter(registration, module, args, str(draft), dynamo, options)
        model = onnx.load(draft, load_external_data=False)
        for holder in [model, *model.functions]:
            import_domains(holder, registration.package)
        import_shared_domain(model, registration.package)
        draft.write_bytes(model.SerializeToString())
        with onnx_schemas.registered(registration.package):
            onnx.checker.check_model(draft, full_check=True)
        if target:
            for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
                os.replace(file, target.parent / file.name)
        elif path is not None:
            path.write(draft.read_bytes())
    return result
