"""What the installed ONNX Runtime knows: its own ops, and the newest IR and opsets that it loads."""

from __future__ import annotations

import functools
import threading
from typing import Any

import onnx
import onnxruntime
from onnx import defs, helper
from onnxruntime.capi import onnxruntime_pybind11_state

SchemaKey = tuple[str, str, int]

_added: set[SchemaKey] = set()
_lock = threading.Lock()
# Far above any released version, so that a search downwards from a nonsensical one ends soon.
_SEARCH_FROM = 100


def _key(schema: Any) -> SchemaKey:
    return schema.domain, schema.name, schema.since_version


@functools.cache
def _schemas() -> dict[SchemaKey, Any]:
    return {_key(schema): schema for schema in onnxruntime_pybind11_state.get_all_operator_schema()}


def op_names() -> set[str]:
    """Of onnx's ops and of the runtime's, in any domain."""
    return {name for _, name, _ in _schemas()} | {schema.name for schema in defs.get_all_schemas()}


def register() -> None:
    """A schema that onnx already has, its own or anyone else's, stays."""
    with _lock:
        present = {_key(schema) for schema in defs.get_all_schemas_with_history()}
        for key, schema in _schemas().items():
            if key not in present:
                defs.register_schema(_convert(schema))
                _added.add(key)


def _has_domain(domain: str) -> bool:
    return any(key[0] == domain for key in _schemas())


def is_runtime_only(schema: defs.OpSchema) -> bool:
    return _key(schema) in _added


def is_deprecated(schema: defs.OpSchema) -> bool:
    # A schema that is made in Python cannot carry the flag.
    return bool((_schemas()[_key(schema)] if is_runtime_only(schema) else schema).deprecated)


@functools.cache
def _is_known_type(text: str) -> bool:
    """A runtime that is newer than onnx has dtypes that onnx would refuse."""
    element = text.rstrip(")").rpartition("(")[2].rpartition(",")[2].strip()
    return element.upper() in onnx.TensorProto.DataType.keys()  # noqa: SIM118 - an enum wrapper, not a dict


def _convert(schema: Any) -> defs.OpSchema:
    def parameters(declared: list[Any], least: int) -> list[Any]:
        return [
            defs.OpSchema.FormalParameter(
                each.name,
                each.typeStr,
                each.description,
                param_option=getattr(defs.OpSchema.FormalParameterOption, each.option.name),
                is_homogeneous=each.isHomogeneous,
                min_arity=max(0, least - position) if each.option.name == "Variadic" else 1,
            )
            for position, each in enumerate(declared)
        ]

    def attribute(each: Any) -> Any:
        default = onnx.AttributeProto.FromString(each._default_value)
        if default.type:
            return defs.OpSchema.Attribute(each.name, default, each.description)
        # By number, since some versions leave a type unnamed.
        kind = defs.OpSchema.AttrType(int(each.type))  # type: ignore[call-arg]
        return defs.OpSchema.Attribute(each.name, kind, each.description, required=each.required)

    return defs.OpSchema(
        schema.name,
        schema.domain,
        schema.since_version,
        schema.doc or "",
        inputs=parameters(schema.inputs, schema.min_input),
        outputs=parameters(schema.outputs, schema.min_output),
        type_constraints=[
            (each.type_param_str, list(filter(_is_known_type, each.allowed_type_strs)), each.description)
            for each in schema.type_constraints
        ],
        attributes=[attribute(each) for each in schema.attributes.values()],
    )


@functools.cache
def _loads(ir_version: int, domain: str, opset: int) -> bool:
    """The runtime does not publish its limits, and has schemas for opsets that it refuses. So it is asked."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "probe", [x], [y])
    imports = [helper.make_opsetid(*entry) for entry in {"": 13, domain: opset}.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception:  # Its errors have no narrower base in common.
        return False
    return True


def newest_ir(at_most: int) -> int:
    return next((each for each in range(min(at_most, _SEARCH_FROM), 0, -1) if _loads(each, "", 13)), at_most)


def newest_opset(domain: str, at_most: int = _SEARCH_FROM) -> int:
    """`at_most` itself, for a domain that the runtime does not have."""
    if not _has_domain(domain):
        return at_most
    return next((each for each in range(min(at_most, _SEARCH_FROM), 0, -1) if _loads(7, domain, each)), at_most)
