"""Reads attribute declarations and attribute values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast, get_args

from opgen.errors import Fault, Report, suggest
from opgen.runtime.python.model.dtypes import NARROW
from opgen.spec import values
from opgen.spec.dtypes import DTYPES, DType, read_dtype
from opgen.spec.keys import ATTRIBUTE_KEYS
from opgen.spec.model import Array, Attribute, AttributeType
from opgen.spec.syntax import AlreadyReported
from opgen.spec.yaml_tree import Mapping, Node, Scalar, Sequence

_NUMERIC = ("int", "float", "ints", "floats")
_LISTS = ("ints", "floats", "strings")
_APPLIES_TO = {
    "choices": (*_NUMERIC, "string", "strings"),
    "min": _NUMERIC,
    "max": _NUMERIC,
    "length": _LISTS,
    "dtype": ("tensor",),
    "of": ("dtype",),
}

Types = dict[str, tuple[DType, ...] | None]
"""The type variables. None is a faulty one, which has been reported."""


def read_attribute(key: Scalar, node: Node, form: str, types: Types, report: Report) -> Attribute:
    what = f"attribute `{key.value}`"
    if not isinstance(node, Mapping):
        node = Mapping({"type": (key, node)}, node.span)
    body = values.fields(node, what, ATTRIBUTE_KEYS, report)
    kind = _read_type(body, key, form)
    for name, kinds in _APPLIES_TO.items():
        if name in body.entries and kind not in kinds:
            help = f"it applies to: {', '.join(kinds)}"
            raise Fault(f"`{name}` does not apply to an attribute of type {kind}", body.key_span(name), help)

    def bound(name: str) -> Any:
        written = body.get(name)
        return None if written is None else _element(kind, written, f"`{name}` of {what}")

    length, dtype = body.get("length"), body.get("dtype")
    if kind == "tensor" and dtype is None:
        raise Fault(f"{what} is a tensor, so it needs a `dtype`", key.span, "as in `{type: tensor, dtype: float32}`")
    attribute = Attribute(
        key.value,
        kind,
        doc=values.doc(body.get("doc")),
        min=bound("min"),
        max=bound("max"),
        length=None if length is None else values.integer(length, "`length`", 0, 2**31 - 1),
        dtype=None if dtype is None else read_dtype(values.text(dtype, "`dtype`"), dtype.span).name,
        optional=values.boolean(body.get("optional"), "`optional`"),
    )
    if attribute.dtype in NARROW:
        raise Fault(f"a tensor attribute cannot be {attribute.dtype}", body.key_span("dtype"), "make it an input")
    if kind == "dtype":
        attribute = _choosing(attribute, body, key, types)
    for name, limit in (("min", attribute.min), ("max", attribute.max)):
        if limit != limit:
            raise Fault(f"`{name}` of {what} cannot be NaN", body.key_span(name))
    if attribute.min is not None and attribute.max is not None and attribute.min > attribute.max:
        raise Fault(f"`min` of {what} is above its `max`", body.key_span("min"))
    if attribute.optional and (form != "external" or "default" in body.entries):
        message = "only an attribute of an `external` op, with no default, can be `optional`"
        raise Fault(message, body.key_span("optional"), "a `default` alone lets a node leave it out")
    if (choices := body.get("choices")) is not None:
        listed = [_checked(attribute, item, f"a choice of {what}") for item in values.items(choices, "`choices`")]
        if not listed:
            raise Fault("`choices` is empty, so no value would do", choices.span)
        attribute = replace(attribute, choices=tuple(dict.fromkeys(listed)))
    if (default := body.get("default")) is not None:
        attribute = replace(attribute, default=read_value(attribute, default, f"the default of {what}"))
    return attribute


def _choosing(attribute: Attribute, body: Mapping, key: Scalar, types: Types) -> Attribute:
    if (node := body.get("of")) is None:
        help = "as in `{type: dtype, of: U}`, with `U: [int8, uint8]` under `types`"
        raise Fault(
            f"attribute `{key.value}` is a dtype, so `of` must name the type variable that it sets", key.span, help
        )
    if (variable := values.text(node, "`of`")) not in types:
        help = suggest(variable, types) or f"declare it under `types`, as in `{variable}: [int8, uint8]`"
        raise Fault(f"`{variable}` is not a type variable", node.span, help)
    if (dtypes := types[variable]) is None:
        raise AlreadyReported
    return replace(attribute, of=variable, choices=tuple(dtype.name for dtype in dtypes))


def _read_type(body: Mapping, key: Scalar, form: str) -> AttributeType:
    node = body.get("type")
    if node is None:
        raise Fault(f"attribute `{key.value}` has no `type`", key.span, "as in `{type: float, default: 0}`")
    kind = values.text(node, "an attribute's type").lower()
    if kind not in get_args(AttributeType):
        is_value = values.parse_number(kind) is not None
        help = f"a default goes in the long form: `{{type: float, default: {kind}}}`" if is_value else None
        raise Fault(f"unknown attribute type `{kind}`", node.span, help or suggest(kind, get_args(AttributeType)))
    if kind == "tensor" and form == "compute":
        raise Fault("a `compute` op cannot have a tensor attribute", node.span, "make it an input")
    if kind == "strings" and form == "compute":
        raise Fault("a `compute` op cannot have a `strings` attribute", node.span, "write this op with a `cpp` body")
    return cast(AttributeType, kind)


def _element(kind: str, node: Node, what: str) -> Any:
    if kind in ("int", "ints"):
        return values.integer(node, what)
    if kind in ("float", "floats"):
        return values.float32(node, what)
    if kind == "dtype":
        return read_dtype(values.text(node, what), node.span).name
    return values.boolean(node, what) if kind == "bool" else values.text(node, what)


def _checked(attribute: Attribute, node: Node, what: str) -> Any:
    value = _element(attribute.type, node, what)
    if attribute.choices and value not in attribute.choices:
        choices = [str(choice) for choice in attribute.choices]
        raise values.wrong(node, what, "one of its choices", suggest(str(value), choices))
    if attribute.min is not None and not value >= attribute.min:
        raise values.wrong(node, what, f"at least {attribute.min}")
    if attribute.max is not None and not value <= attribute.max:
        raise values.wrong(node, what, f"at most {attribute.max}")
    return value


def read_value(attribute: Attribute, node: Node, what: str) -> Any:
    """A value of the attribute, checked against its declaration."""
    if attribute.dtype:
        return read_array(node, what, (DTYPES[attribute.dtype],))
    if attribute.type not in _LISTS:
        return _checked(attribute, node, what)
    if not isinstance(node, Sequence):
        raise values.wrong(node, what, "a list")
    if attribute.length not in (None, len(node.items)):
        raise Fault(f"{what} must have length {attribute.length}, but has length {len(node.items)}", node.span)
    return tuple(_checked(attribute, item, what) for item in node.items)


def read_element(node: Node, what: str, dtypes: tuple[DType, ...]) -> bool | int | float | str:
    """One element of a tensor, which at least one of `dtypes` can hold."""
    written = values.scalar(node, what, "one value")
    has_strings = any(dtype.kind == "string" for dtype in dtypes)
    number = values.parse_number(written.value) if written.plain or not has_strings else None
    for value in (number, written.value):
        if value is not None and any(dtype.holds(value) for dtype in dtypes):
            return value
    raise values.wrong(node, what, f"a value that {' or '.join(dtype.name for dtype in dtypes)} can hold")


def read_array(node: Node, what: str, dtypes: tuple[DType, ...]) -> Array:
    shape, elements = values.nested(node, what)
    return Array(shape, tuple(read_element(element, what, dtypes) for element in elements))
