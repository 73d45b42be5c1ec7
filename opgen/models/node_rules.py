"""Holds one node against its op: every fault in it, or else the types of its outputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto, TypeProto, defs

from opgen.errors import suggest
from opgen.models import value_types
from opgen.models.known_ops import SpecOp
from opgen.spec.dtypes import USE_VARIADIC, cannot_pass
from opgen.wording import counted

Complaint = tuple[str, str | None]
"""What is wrong, and how to mend it."""
Types = Mapping[str, TypeProto | None]

_OPTIONS = defs.OpSchema.FormalParameterOption
ONNX_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError, IndexError)


@dataclass
class Verdict:
    complaints: list[Complaint] = field(default_factory=list)
    outputs: Sequence[TypeProto | None] = ()


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _type_of(declared: Any) -> int:
    return int(declared.type.value)


def _kind(number: Any) -> str:
    return str(AttributeProto.AttributeType.Name(number)).lower()


def _attribute_complaints(node: NodeProto, schema: defs.OpSchema) -> Iterator[Complaint]:
    declared, names = schema.attributes, [each.name for each in node.attribute]
    for position, given in enumerate(node.attribute):
        if given.name in names[:position]:
            yield f"attribute `{given.name}` is given twice", "keep one"
        elif given.name not in declared:
            # ONNX leaves such names to tools.
            if not given.name.startswith("__"):
                yield f"unknown attribute `{given.name}`", suggest(given.name, sorted(declared)) or "remove it"
        elif given.type != (wanted := _type_of(declared[given.name])):
            message = f"attribute `{given.name}` must have type {_kind(wanted)}, but has type {_kind(given.type)}"
            yield message, f"store it as AttributeProto.{_kind(wanted).upper()}"
    for name in sorted(declared):
        if declared[name].required and name not in names:
            yield f"attribute `{name}` ({_kind(_type_of(declared[name]))}) is required, but is missing", None


def _arity_complaints(side: str, names: Sequence[str], declared: Sequence[Any], least: int) -> Iterator[Complaint]:
    is_variadic = bool(declared) and declared[-1].option == _OPTIONS.Variadic
    order = f"its {side}s are: {', '.join(each.name for each in declared) or 'none'}"
    if len(names) > len(declared) and not is_variadic:
        yield f"it takes at most {counted(len(declared), side)}, but has {len(names)}", order
    for position, each in enumerate(declared):
        is_required = each.option == _OPTIONS.Single or (each.option == _OPTIONS.Variadic and position < least)
        if is_required and not any(names[position : position + 1]):
            yield f"{side} `{each.name}` is required, but is missing", order


def _allowed(schema: defs.OpSchema, parameter: Any) -> list[str]:
    listed = (each.allowed_type_strs for each in schema.type_constraints if each.type_param_str == parameter.type_str)
    return [value_types.from_schema(text) for text in next(listed, [parameter.type_str])]


def _paired(names: Sequence[str], declared: Sequence[Any]) -> list[tuple[str, Any]]:
    if declared and declared[-1].option == _OPTIONS.Variadic:
        return list(zip(names, itertools.chain(declared, itertools.repeat(declared[-1])), strict=False))
    return list(zip(names, declared, strict=False))


def against_schema(node: NodeProto, schema: defs.OpSchema, types: Types) -> Verdict:
    """The outputs have only the dtypes that the type constraints settle."""
    complaints = [
        *_attribute_complaints(node, schema),
        *_arity_complaints("input", node.input, schema.inputs, schema.min_input),
        *_arity_complaints("output", node.output, schema.outputs, schema.min_output),
    ]
    bound: dict[str, tuple[str, str]] = {}
    for name, parameter in _paired(node.input, schema.inputs):
        if (dtype := value_types.dtype(types.get(name))) is None:
            continue
        subject = f"input `{parameter.name}` (the value '{name}')"
        if dtype not in (allowed := _allowed(schema, parameter)):
            wanted = allowed[0] if len(allowed) == 1 else f"one of {', '.join(allowed)}"
            target = "float32" if "float32" in allowed else allowed[0]
            complaints.append((f"{subject} must be {wanted}, but is {dtype}", f"insert a Cast to {target} before it"))
        elif parameter.is_homogeneous:
            first, source = bound.setdefault(parameter.type_str, (dtype, parameter.name))
            if first != dtype:
                message = f"{subject} must be {first}, as `{source}` is, but is {dtype}"
                complaints.append((message, f"insert a Cast to {first} before it"))

    def output_dtype(parameter: Any) -> str | None:
        if parameter.type_str in bound and parameter.is_homogeneous:
            return bound[parameter.type_str][0]
        allowed = _allowed(schema, parameter)
        return allowed[0] if len(allowed) == 1 else None

    outputs = [value_types.of_dtype(output_dtype(parameter)) for _, parameter in _paired(node.output, schema.outputs)]
    return Verdict(complaints, () if complaints else outputs)


def container_complaints(node: NodeProto, types: Types) -> list[Complaint]:
    """Of a custom op's values that are no tensors."""
    kinds = {name: value_types.container(types.get(name)) for name in (*node.input, *node.output)}
    return [(f"'{name}' is no tensor, and {cannot_pass(kind)}", USE_VARIADIC) for name, kind in kinds.items() if kind]


def against_spec(node: NodeProto, op: SpecOp, types: Types) -> Verdict:
    if containers := container_complaints(node, types):
        return Verdict(containers)
    verdict = against_schema(node, op.schema, types)
    given = {each.name: each for each in node.attribute}
    values = {}

    def complain(error: Exception) -> None:
        verdict.complaints.append((str(error).removeprefix(f"{node.op_type}: "), None))

    for name, declared in op.schema.attributes.items():
        proto = given.get(name)
        is_readable = (proto.type == _type_of(declared) and not proto.ref_attr_name) if proto else not declared.required
        # onnx would look for an external tensor's file.
        if is_readable and not (proto and proto.t.data_location == onnx.TensorProto.EXTERNAL):
            try:
                values[name] = op.attribute_value(name, proto)
            except (TypeError, ValueError, KeyError) as error:
                complain(error)
    if not verdict.complaints and len(values) == len(op.schema.attributes):
        inputs = {position: types.get(name) for position, name in enumerate(node.input) if name}
        try:
            verdict.outputs = op.output_types(inputs, values, len(node.output))
        except (TypeError, ValueError) as error:
            complain(error)
    return verdict


def by_onnx_inference(
    node: NodeProto,
    schema: defs.OpSchema,
    types: Mapping[str, TypeProto],
    constants: Mapping[str, onnx.TensorProto],
    opsets: Mapping[str, int],
) -> Verdict:
    data = {name: constants[name] for name in node.input if name in constants}
    imports = [onnx.helper.make_opsetid(*entry) for entry in opsets.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, dict(types), data, opset_imports=imports)
    except ONNX_ERRORS as error:
        seen = ", ".join(f"'{name}' is {value_types.show(types[name])}" for name in node.input if name)
        return Verdict([(one_line(error), seen or None)])
    return Verdict([], [found.get(name) for name in node.output])
