"""JSON Schemas of a spec and of opgen.yaml, for editors.

They describe the structure. Formulas, math and the agreement of names are the reader's alone to check.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from opgen.spec import keys, limits
from opgen.spec.dtypes import DTYPES, find_dtype
from opgen.spec.model import AttributeType
from opgen.spec.names import RESERVED
from opgen.spec.op_reader import NEWEST_OPSET
from opgen.spec.project import FORMAT

Schema = dict[str, Any]

_DIALECT = "http://json-schema.org/draft-07/schema#"
_IDENTIFIER = "[A-Za-z][A-Za-z0-9_]*"
# The reader takes a scalar by its declared type, so `no` or `3` may be text where an editor sees a bool or a number.
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_DOC: Schema = {"type": ["string", "number", "boolean", "null"]}
_TEXTS: Schema = {"type": ["array", "string", "null"], "items": {"type": "string"}}
_NAME: Schema = {"type": "string", "pattern": f"^{_IDENTIFIER}$", "maxLength": limits.NAME_LENGTH}
# To YAML 1.1, `1e-6` is text.
_NUMBER: Schema = {
    "type": ["number", "string"],
    "pattern": r"^[-+]?(\.?[0-9][0-9_.]*([eE][-+]?[0-9]+)?|\.?[iI]nf.*|\.?[nN]a[nN])$",
}
_DOMAIN: Schema = {"type": "string", "pattern": r"^(?!ai\.onnx(?!\.contrib$))[A-Za-z0-9_][A-Za-z0-9_.-]*$"}


def _any_case(words: Iterable[str]) -> str:
    """A JSON Schema pattern has no flag for this."""
    spelt = ("".join(f"[{char}{char.upper()}]" if char.isalpha() else char for char in word) for word in words)
    return f"({'|'.join(spelt)})"


def _word(words: Iterable[str]) -> Schema:
    """The list is what an editor offers; the pattern is what the reader accepts."""
    listed = list(words)
    return {"anyOf": [{"enum": listed}, {"type": "string", "pattern": f"^{_any_case(listed)}$"}]}


_FLAG: Schema = {"anyOf": [{"type": "boolean"}, {"enum": [0, 1, "yes", "no", "on", "off"]}]}


def _dtype() -> Schema:
    spellings = _any_case([*DTYPES, *filter(find_dtype, ("float", "double"))])
    pattern = rf"^({spellings}|{_any_case(['tensor'])}\(\s*{spellings}\s*\))$"
    return {"anyOf": [{"enum": list(DTYPES)}, {"type": "string", "pattern": pattern}]}


def _ref(name: str) -> Schema:
    # Draft 7 ignores the siblings of `$ref`, and so would ignore a description.
    return {"allOf": [{"$ref": f"#/definitions/{name}"}]}


def _fields(meanings: Mapping[str, str], rules: Mapping[str, Schema], required: Iterable[str] = ()) -> Schema:
    """The reader's own table decides which keys there are. One without a rule here is a KeyError."""
    properties = {key: {"description": meaning, **rules[key]} for key, meaning in meanings.items()}
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _named(value: Schema) -> Schema:
    return {
        "type": ["object", "null"],
        "propertyNames": {"pattern": _NAME["pattern"], "not": {"enum": list(RESERVED)}},
        "additionalProperties": value,
        "maxProperties": limits.DECLARATIONS,
    }


def _list(item: Schema) -> Schema:
    return {"type": ["array", "null"], "items": item}


def _short_or_long(short: Schema, long: Schema) -> Schema:
    return {"if": {"type": "object"}, "then": long, "else": short}


def _tensor() -> Schema:
    written = {"type": "string", "pattern": r"^\s*[A-Za-z][\w() ]*(\[[^\[\]]*\])?\s*$", "examples": ["T[..., D]"]}
    rules = {
        "type": written,
        "doc": _DOC,
        "default": _SCALAR,
        "optional": _FLAG,
        "variadic": _FLAG,
        "count": {"type": ["string", "integer"]},
        "range": {"type": "array", "items": _SCALAR, "minItems": 2, "maxItems": 2},
    }
    return _short_or_long(written, _fields(keys.TENSOR_KEYS, rules, ["type"]))


def _attribute() -> Schema:
    kind = _word(get_args(AttributeType))
    rules = {
        "type": kind,
        "doc": _DOC,
        "default": {"type": [*_SCALAR["type"], "array"]},
        "choices": {"type": "array", "items": _SCALAR, "minItems": 1},
        "min": _NUMBER,
        "max": _NUMBER,
        "length": {"type": "integer", "minimum": 0},
        "dtype": _ref("dtype"),
        "of": _NAME,
        "optional": _FLAG,
    }
    elements: dict[str, Schema] = {"int": {"type": "integer"}, "float": _NUMBER, "string": _SCALAR}
    defaults = {**elements, "bool": _FLAG, "dtype": _ref("dtype")}
    defaults |= {f"{name}s": {"type": "array", "items": rule} for name, rule in elements.items()}
    consequences: dict[str, Schema] = {name: {"properties": {"default": rule}} for name, rule in defaults.items()}
    consequences["dtype"] |= {"required": ["of"]}
    by_type = [
        {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": consequence}
        for name, consequence in {**consequences, "tensor": {"required": ["dtype"]}}.items()
    ]
    return _short_or_long(kind, {**_fields(keys.ATTRIBUTE_KEYS, rules, ["type"]), "allOf": by_type})


def op_schema() -> Schema:
    example = _fields(keys.EXAMPLE_KEYS, dict.fromkeys(keys.EXAMPLE_KEYS, _named({})), ["outputs"])
    dtypes = {"type": "array", "items": _ref("dtype"), "minItems": 1, "uniqueItems": True}
    overload = {"type": "string", "pattern": r"^\w+::\w+(\.\w+)?$"}
    rules = {
        "name": _NAME,
        "domain": _DOMAIN,
        "version": {"type": "integer", "minimum": 1, "maximum": NEWEST_OPSET},
        "doc": _DOC,
        "types": _named({"if": {"type": "array"}, "then": dtypes, "else": _ref("dtype")}),
        "inputs": _named(_ref("tensor")),
        "outputs": {**_named(_ref("tensor")), "type": "object", "minProperties": 1},
        "attributes": _named(_ref("attribute")),
        "dims": _named({"type": ["string", "integer"], "examples": ["dynamic"]}),
        "require": _list({"type": ["string", "boolean"]}),
        "compute": {"type": "string"},
        "cpp": {"type": "string"},
        "external": _FLAG,
        "prepare": {"type": "string"},
        "cuda": {"type": "string"},
        "include": _TEXTS,
        "sources": _TEXTS,
        "examples": _list(example),
        "reference": {"type": "string", "pattern": r"^.+\.py:\w+$"},
        "torch": _fields(
            keys.TORCH_KEYS,
            {"replaces": {"anyOf": [overload, {"type": "array", "items": overload}]}, "backward": {"type": "string"}},
        ),
    }
    is_external = {"required": ["external"], "properties": {"external": {"enum": [True, 1, "yes", "on"]}}}
    return {
        "$schema": _DIALECT,
        "title": "An opgen spec",
        **_fields(keys.OP_KEYS, rules, ["name", "outputs"]),
        "oneOf": [{"required": ["compute"]}, {"required": ["cpp"]}, is_external],
        "dependencies": {key: ["cpp"] for key in ("cuda", "include", "prepare", "sources")},
        "definitions": {"dtype": _dtype(), "tensor": _tensor(), "attribute": _attribute()},
    }


def project_schema() -> Schema:
    rules = {
        "name": _NAME,
        "domain": _DOMAIN,
        "package_version": {"type": ["string", "number"], "pattern": "^[0-9][0-9a-z.+]*$"},
        "format": {"const": FORMAT},
        "functions": {"type": "string"},
        "targets": {
            "anyOf": [
                {"const": "cpu"},
                {"type": "array", "items": {"enum": list(keys.TARGETS)}, "contains": {"const": "cpu"}},
            ]
        },
        "cmake": _fields(keys.CMAKE_KEYS, dict.fromkeys(keys.CMAKE_KEYS, _TEXTS)),
    }
    return {"$schema": _DIALECT, "title": "opgen.yaml", **_fields(keys.PROJECT_KEYS, rules)}
