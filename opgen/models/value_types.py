"""The types of a model's values: how they are spelt, and what two statements about one value add up to."""

from __future__ import annotations

import re

from onnx import TensorProto, TypeProto, helper

from opgen.runtime.python.onnx.nodes import dtype_of, element_type

Size = int | str | None
"""Fixed, symbolic or unknown."""

_SCHEMA_SPELLINGS = {"float": "float32", "double": "float64"}


def _element(number: int) -> str | None:
    if not number:
        return None
    return dtype_of(number) if number in TensorProto.DataType.values() else f"dtype {number}"


def dtype(value: TypeProto | None) -> str | None:
    """`float32`, or `seq(float32)` and the like. None if it is unknown."""
    kind = value.WhichOneof("value") if value else None
    if value is None or kind not in ("tensor_type", "sequence_type", "optional_type"):
        return None
    if kind == "tensor_type":
        return _element(value.tensor_type.elem_type)
    inner = dtype(getattr(value, kind).elem_type)
    return inner and f"{'seq' if kind == 'sequence_type' else 'optional'}({inner})"


def container(value: TypeProto | None) -> str | None:
    """`seq`, `map` or `optional`, if it is one."""
    kind = value.WhichOneof("value") if value else None
    return {"sequence_type": "seq", "map_type": "map", "optional_type": "optional"}.get(kind or "")


def from_schema(text: str) -> str:
    """A schema's `tensor(float)`, as `dtype` spells it."""
    return re.sub(r"\btensor\((\w+)\)", lambda found: _SCHEMA_SPELLINGS.get(found[1], found[1]), text)


def of_dtype(name: str | None) -> TypeProto | None:
    """A tensor of unknown rank, if `name` is a tensor's dtype."""
    return helper.make_tensor_type_proto(element_type(name), None) if name and name.isidentifier() else None


def shape(value: TypeProto | None) -> list[Size] | None:
    if value is None or not value.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in value.tensor_type.shape.dim
    ]


def show(value: TypeProto | None) -> str:
    sizes = shape(value)
    axes = "" if sizes is None else f"[{', '.join('?' if size is None else str(size) for size in sizes)}]"
    return f"{dtype(value) or 'unknown'}{axes}"


def conflict(declared: TypeProto | None, inferred: TypeProto | None) -> bool:
    if len({dtype(declared), dtype(inferred)} - {None}) > 1:
        return True
    left, right = shape(declared), shape(inferred)
    if left is None or right is None:
        return False
    pairs = zip(left, right, strict=False)
    return len(left) != len(right) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


def merge(declared: TypeProto | None, inferred: TypeProto | None) -> TypeProto | None:
    """All that two types which do not conflict say. The model's own names for sizes are kept."""
    if declared is None or not declared.WhichOneof("value"):
        return inferred
    if inferred is None or not (declared.HasField("tensor_type") and inferred.HasField("tensor_type")):
        return declared
    merged = TypeProto()
    merged.CopyFrom(declared)
    merged.tensor_type.elem_type = declared.tensor_type.elem_type or inferred.tensor_type.elem_type
    if (sizes := shape(inferred)) is None:
        return merged
    if (known := shape(declared)) is None:
        merged.tensor_type.shape.CopyFrom(inferred.tensor_type.shape)
        return merged
    for dim, old, new in zip(merged.tensor_type.shape.dim, known, sizes, strict=True):
        if isinstance(new, int) and old is None:
            dim.dim_value = new
        elif isinstance(new, str) and old is None:
            dim.dim_param = new
    return merged


def without_negative_sizes(value: TypeProto) -> TypeProto:
    """Exporters write -1 for a size that is unknown, and onnx would compute with it."""
    if all(dim.dim_value >= 0 for dim in value.tensor_type.shape.dim):
        return value
    return helper.make_tensor_type_proto(value.tensor_type.elem_type, shape(value))
