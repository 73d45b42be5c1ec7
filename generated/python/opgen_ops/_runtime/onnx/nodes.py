"""Builds and reads the ONNX nodes of an op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from ..model import attribute_checks
from ..model.attributes import Attribute
from ..model.dtypes import FLOAT8, PACKED
from ..model.op import Op
from ..model.package import Package
from ..model.tensors import Tensor
from ..shapes.evaluation import apply_plain, evaluate
from ..shapes.rule import check_count
from .protos import all_nodes

_ONNX_NAMES = {"float32": "float", "float64": "double"}


def onnx_name(dtype: str) -> str:
    return _ONNX_NAMES.get(dtype, dtype)


def element_type(dtype: str) -> int:
    return int(TensorProto.DataType.Value(onnx_name(dtype).upper()))


def dtype_of(element: int) -> str:
    name = str(TensorProto.DataType.Name(element)).lower()
    return next((ours for ours, theirs in _ONNX_NAMES.items() if theirs == name), name)


def cast_attributes(dtype: str) -> dict[str, Any]:
    """Of a `Cast` that only rounds, as a store does."""
    return {"to": element_type(dtype), **({"saturate": 0} if dtype in FLOAT8 else {})}


def opset_for(dtypes: Iterable[str], least: int) -> int:
    """The first of ONNX's own, from `least` on, that has these dtypes."""
    return max([least, *(21 if dtype in PACKED else 19 if dtype in FLOAT8 else 0 for dtype in dtypes)])


def attribute_type(attribute: Attribute) -> Any:
    return getattr(AttributeProto, "INT" if attribute.type in ("bool", "dtype") else attribute.type.upper())


def make_attribute(attribute: Attribute, value: Any) -> AttributeProto:
    """`value` has been checked."""
    if attribute.type == "tensor":
        value = numpy_helper.from_array(value)
    if attribute.of:
        value = element_type(value)
    return helper.make_attribute(
        attribute.name, int(value) if attribute.type == "bool" else value, attr_type=attribute_type(attribute)
    )


def read_attributes(op: Op, protos: Mapping[str, AttributeProto | None]) -> dict[str, Any]:
    """Every attribute's checked value."""
    return attribute_checks.resolve(op, given_attributes(op, protos))


def given_attributes(op: Op, protos: Mapping[str, AttributeProto | None]) -> dict[str, Any]:
    """One of another ONNX type is an error, never a default."""
    given = {}
    for attribute in op.attributes:
        if (proto := protos.get(attribute.name)) is None:
            continue
        value = helper.get_attribute_value(proto)
        found = AttributeProto.AttributeType.Name(proto.type).lower()
        if proto.type == AttributeProto.TENSOR:
            value, found = numpy_helper.to_array(proto.t), f"a tensor of {dtype_of(proto.t.data_type)}"
        if proto.type != attribute_type(attribute) or (attribute.dtype and not found.endswith(f" {attribute.dtype}")):
            wanted = attribute.type + (f" of {attribute.dtype}" if attribute.dtype else "")
            raise TypeError(f"{op.name}: attribute '{attribute.name}' must have type {wanted}, but got {found}")
        given[attribute.name] = value
    return given


def _names(op: Op, side: str, declared: Sequence[Tensor], given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else ["" if name is None else name for name in given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{op.name}: {side}s are given by name, but got {names}")
    is_variadic = bool(declared) and declared[-1].variadic
    while names and not names[-1] and not is_variadic:
        names.pop()
    if len(names) > len(declared) and not is_variadic:
        known = ", ".join(tensor.name for tensor in declared)
        raise ValueError(f"{op.name}: takes at most {len(declared)} {side}s ({known}), but got {len(names)}")
    for position in range(max(len(names), len(declared))):
        tensor = declared[min(position, len(declared) - 1)]
        if not tensor.omittable and not any(names[position : position + 1]):
            raise ValueError(f"{op.name}: {side} '{tensor.name}' is required, but is missing")
    return names


def make_node(
    op: Op, inputs: Any, outputs: Any, name: str | None, given: Mapping[str, Any], others: Mapping[str, Any]
) -> onnx.NodeProto:
    """Only the attributes that are not None are written. `others` are under names that the signature lacks."""
    given = {**given, **attribute_checks.by_name(op, others)}
    node = helper.make_node(
        op.name,
        _names(op, "input", op.inputs, inputs),
        _names(op, "output", op.outputs, outputs),
        name,
        domain=op.domain,
    )
    values = attribute_checks.resolve(op, given)
    if op.parts and op.parts.count and not op.parts.count.sizes:
        check_count(op, evaluate(op.parts.count, values, apply_plain), len(node.output) - len(op.outputs) + 1)
    # Someone else's kernel may have other defaults, so an external op's are always written.
    written = (
        each
        for each in op.attributes
        if given.get(each.name) is not None or (op.form == "external" and each.default is not None)
    )
    node.attribute.extend(make_attribute(attribute, values[attribute.name]) for attribute in written)
    return node


def opset_imports(package: Package) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in package.opsets.items()]


def import_domains(holder: onnx.ModelProto | onnx.FunctionProto, package: Package) -> None:
    """Imports each of the package's domains that a model or function uses, at an opset that has its ops."""
    for node in all_nodes(holder.graph.node if isinstance(holder, onnx.ModelProto) else holder.node):
        if op := package.find(node.domain, node.op_type):
            entry = next((each for each in holder.opset_import if each.domain == op.domain), None)
            entry = entry or holder.opset_import.add(domain=op.domain)
            entry.version = max(entry.version, package.opsets[op.domain])


def import_shared_domain(model: onnx.ModelProto, package: Package) -> None:
    """See `Package.shared_domains`."""
    for domain in package.shared_domains:
        if all(each.domain != domain for each in model.opset_import):
            model.opset_import.add(domain=domain, version=1)


def describe(node: onnx.NodeProto) -> str:
    return (
        f"{node.op_type} node '{node.name}'"
        if node.name
        else f"the {node.op_type} node that makes '{next(filter(None, node.output), '')}'"
    )
