"""ONNX schemas with type and shape inference."""

from __future__ import annotations

import atexit
import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import defs, helper
from onnx.shape_inference import InferenceError

from ..model import attribute_checks
from ..model.attributes import Attribute
from ..model.op import Op
from ..model.package import Package
from ..model.tensors import Group, Tensor
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Symbol
from .nodes import attribute_type, dtype_of, element_type, make_attribute, onnx_name, read_attributes

# The ops whose schemas this package has registered, each with the schema that it displaced, if any.
_registered: dict[Op, Any] = {}


def _shape(tensor: Tensor, value_type: onnx.TypeProto | None) -> list[Any] | None:
    """None if the rank is unknown and the tensor's type does not settle it."""
    if value_type is not None and value_type.tensor_type.HasField("shape"):
        dims = value_type.tensor_type.shape.dim
        return [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else Symbol(dim.dim_param) for dim in dims
        ]
    return None if any(isinstance(item, Group) for item in tensor.shape) else [Symbol() for _ in tensor.shape]


def output_types(
    op: Op, inputs: dict[int, onnx.TypeProto | None], values: dict[str, Any], listed: int
) -> list[onnx.TypeProto | None]:
    """`inputs` has each position that the node fills, with its type if that is known. It lists so many outputs."""
    positions = range(max([len(op.inputs), *(position + 1 for position in inputs)]))
    known = {
        position: each.tensor_type.elem_type for position, each in inputs.items() if each and each.tensor_type.elem_type
    }
    signature = op.signature_for((dtype_of(known[at]) if at in known else None for at in positions), values)
    settled = {*op.choosers, *(op.input_at(position).dtype for position in known)}
    shapes = {position: _shape(op.input_at(position), each) for position, each in inputs.items()}
    rule = None if None in shapes.values() else ShapeRule(op, [shapes.get(position) for position in positions], values)
    types: list[onnx.TypeProto | None] = []
    if op.parts and rule:
        rule.count(listed - len(op.outputs) + 1)
    for tensor in map(op.output_at, range(listed if op.parts else len(op.outputs))):
        shape = rule.shape_of(tensor) if rule else _shape(tensor, None)
        dims = None if shape is None else [size.name or None if isinstance(size, Symbol) else size for size in shape]
        is_typed = tensor.dtype in settled or len(op.dtype_names(tensor)) == 1
        types.append(helper.make_tensor_type_proto(element_type(signature.dtype(tensor)), dims) if is_typed else None)
    return types


def _infer(op: Op, context: Any) -> None:
    inputs = {position: context.get_input_type(position) for position in range(context.get_num_inputs())}
    inputs = {
        position: each for position, each in inputs.items() if each is not None or not op.input_at(position).omittable
    }
    try:
        values = read_attributes(op, {each.name: context.get_attribute(each.name) for each in op.attributes})
        types = output_types(op, inputs, values, context.get_num_outputs())
    except (TypeError, ValueError) as error:
        raise InferenceError(f"{error} (in {context.get_display_name()})") from None
    for position, value_type in enumerate(types[: context.get_num_outputs()]):
        if value_type is not None:
            context.set_output_type(position, value_type)


def make_schema(op: Op) -> Any:
    schema_class = defs.OpSchema
    options = schema_class.FormalParameterOption

    def parameter(tensor: Tensor) -> Any:
        option = options.Variadic if tensor.variadic else options.Optional if tensor.omittable else options.Single
        type_text = tensor.dtype if tensor.dtype in op.types else f"tensor({onnx_name(tensor.dtype)})"
        return schema_class.FormalParameter(tensor.name, type_text, tensor.doc, param_option=option)

    def attribute_kind(attribute: Attribute) -> Any:
        return getattr(schema_class.AttrType, onnx.AttributeProto.AttributeType.Name(attribute_type(attribute)))

    declared = [
        schema_class.Attribute(each.name, attribute_kind(each), each.doc, required=each.required)
        if each.default is None
        else schema_class.Attribute(
            each.name, make_attribute(each, attribute_checks.checked(op, each, each.plain_default)), each.doc
        )
        for each in op.attributes
    ]
    constraints = [
        (name, [f"tensor({onnx_name(dtype.name)})" for dtype in dtypes], "") for name, dtypes in op.types.items()
    ]
    schema = schema_class(
        op.name,
        op.domain,
        op.version,
        op.doc,
        inputs=[parameter(tensor) for tensor in op.inputs],
        outputs=[parameter(tensor) for tensor in op.outputs],
        type_constraints=constraints,
        attributes=declared,
    )
    schema.set_type_and_shape_inference_function(functools.partial(_infer, op))
    return schema


def _current(op: Op) -> Any:
    found = defs.get_schema(op.name, op.version, op.domain) if defs.has(op.name, op.version, op.domain) else None
    return found if found is not None and found.since_version == op.version else None


def register(package: Package) -> None:
    for op in package.ops:
        if op in _registered and _current(op) is not None:
            continue
        if (displaced := _current(op)) is not None:
            defs.deregister_schema(op.name, op.version, op.domain)
        defs.register_schema(make_schema(op))
        _registered[op] = displaced


def unregister(package: Package) -> None:
    for op in package.ops:
        if op in _registered:
            _remove(op)
            if (displaced := _registered.pop(op)) is not None:
                defs.register_schema(displaced)


def is_registered(package: Package) -> bool:
    return any(op in _registered for op in package.ops)


@contextlib.contextmanager
def registered(package: Package) -> Iterator[None]:
    """Leaves the registry as it found it."""
    was_registered = is_registered(package)
    register(package)
    try:
        yield
    finally:
        if not was_registered:
            unregister(package)


def _remove(op: Op) -> None:
    if _current(op) is not None:
        defs.deregister_schema(op.name, op.version, op.domain)


@atexit.register
def _remove_all() -> None:
    """Before 1.23, onnx hangs or crashes at exit while it holds a Python inference function."""
    while _registered:
        _remove(_registered.popitem()[0])
