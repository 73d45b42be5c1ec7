"""Checks attribute values, in the same words as the kernel."""

from __future__ import annotations

import ctypes
import difflib
import numbers
from collections.abc import Mapping
from typing import Any

from .attributes import Attribute
from .dtypes import dtype_name, name_of_dtype, numpy_dtype
from .op import Op


def float32(value: float) -> float:
    return ctypes.c_float(value).value


def did_you_mean(word: str, candidates: list[str]) -> str:
    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.6)
    return f"; did you mean '{by_lowercase[matches[0]]}'?" if matches else ""


def by_name(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """Keyed by ONNX's names, whichever spelling was used. An unknown name is an error."""
    names = {key: attribute.name for attribute in op.attributes for key in (attribute.name, attribute.parameter)}
    for key in given:
        if key not in names:
            known = f" (it has {', '.join(each.name for each in op.attributes) or 'none'})"
            raise TypeError(f"{op.name}: there is no attribute '{key}'{known}{did_you_mean(key, list(names))}")
    return {names[key]: value for key, value in given.items()}


def resolve(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every attribute's checked value, with defaults for those that are missing or None."""
    values = {}
    for attribute in op.attributes:
        value = given.get(attribute.name)
        if value is None and attribute.required:
            raise TypeError(f"{op.name}: attribute '{attribute.name}' ({attribute.type}) is required, but is missing")
        value = attribute.plain_default if value is None else value
        values[attribute.name] = None if value is None else checked(op, attribute, value)
    return values


def checked(op: Op, attribute: Attribute, value: Any) -> Any:
    subject = f"attribute '{attribute.name}'"
    is_list = attribute.type in ("ints", "floats", "strings")
    try:
        if attribute.type == "tensor":
            return _array(attribute, value)
        if is_list and isinstance(value, str | bytes):
            raise TypeError
        items = [_element(attribute.type.removesuffix("s"), item) for item in (value if is_list else [value])]
    except (TypeError, ValueError, OverflowError):
        wanted = attribute.type + (f" of {attribute.dtype}" if attribute.dtype else "")
        raise TypeError(
            f"{op.name}: {subject} must have type {wanted}, but got {type(value).__name__} {value!r}"
        ) from None
    shown = f"[{', '.join(map(_show, items))}]" if is_list else _show(items[0])
    if attribute.length not in (None, len(items)):
        raise ValueError(f"{op.name}: {subject} must have length {attribute.length}, but got {shown}")
    if attribute.type == "strings" and op.form == "cpp" and any("\0" in item for item in items):
        raise ValueError(f"{op.name}: {subject} has a NUL character, at which ONNX Runtime would cut its item short")
    if not all(_accepts(attribute, item) for item in items):
        limited = f"each item of {subject}" if is_list else subject
        raise ValueError(f"{op.name}: {limited} must be {attribute.expectation}, but got {shown}")
    return tuple(items) if is_list else bool(items[0]) if attribute.type == "bool" else items[0]


def _show(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else f"'{value}'" if isinstance(value, str) else str(value)


def _element(kind: str, value: Any) -> Any:
    if kind == "dtype":
        return name_of_dtype(value)
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if kind == "string" and isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode()
    if kind == "float" and isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float32(float(value))
    if kind in ("int", "bool") and isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**63:
        return int(value)
    raise TypeError


def _accepts(attribute: Attribute, value: Any) -> bool:
    def exact(bound: Any) -> Any:
        return float32(bound) if attribute.type.startswith("float") else bound

    choices = (0, 1) if attribute.type == "bool" else attribute.choices
    if choices and value not in map(exact, choices):
        return False
    return (attribute.min is None or value >= exact(attribute.min)) and (
        attribute.max is None or value <= exact(attribute.max)
    )


def _array(attribute: Attribute, value: Any) -> Any:
    import numpy as np

    assert attribute.dtype
    dtype = numpy_dtype(attribute.dtype)
    given = np.asarray(value, dtype=object if attribute.dtype == "string" else None)
    if attribute.dtype == "string":
        return np.vectorize(lambda item: _element("string", item), otypes=[object])(given)
    array = given.astype(dtype, order="C")
    if dtype_name(given) == "string" or ("float" not in attribute.dtype and not np.array_equal(array, given)):
        raise TypeError
    return array
