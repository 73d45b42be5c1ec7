"""How Python spells literals, docstrings and signatures."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from opgen.spec.model import Array, Attribute, Op
from opgen.spec.names import code_name

Builtins = Mapping[str, str]
"""How a module reaches each builtin that it uses."""

_ANNOTATIONS = {
    "string": "{str}",
    "ints": "Sequence[int]",
    "floats": "Sequence[float]",
    "strings": "Sequence[{str}]",
    "tensor": "Any",
    "dtype": "Any",
}


def builtins_among(ops: Iterable[Op]) -> Builtins:
    """The function of an op named Str hides that builtin from the signatures around it."""
    hidden = {op.function_name for op in ops}
    names = ("dict", "list", "str", "tuple", "type")
    return {name: f"_builtins.{name}" if name in hidden else name for name in names}


def _escaped(text: str, kept: str = "") -> str:
    return "".join(
        char if char in kept or (char.isprintable() and char != "\\") else char.encode("unicode_escape").decode()
        for char in text
    )


def tuple_of(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def literal(value: Any) -> str:
    if isinstance(value, Array):
        return literal(value.nested())
    if isinstance(value, str):
        return '"' + _escaped(value).replace('"', '\\"') + '"'
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, list | tuple):
        return tuple_of([literal(item) for item in value])
    return repr(value)


def docstring(op: Op, summary: str = "") -> str:
    """What goes between the triple quotes, unindented."""

    def entry(name: str, *parts: str) -> str:
        return f"    {code_name(name)}: " + " ".join(" ".join(part.split()) for part in parts if part)

    lines = [summary or op.doc or f"{op.domain}::{op.name}."]
    arguments = [entry(tensor.name, f"{tensor.type_text}.", tensor.doc) for tensor in op.inputs]
    for attribute in op.attributes:
        limits = attribute.expectation if attribute.type != "bool" else ""
        arguments.append(entry(attribute.name, f"{attribute.type}{f', {limits}' if limits else ''}.", attribute.doc))
    if arguments:
        lines += ["", "Args:", *arguments]
    lines += ["", "Returns:", *(entry(tensor.name, f"{tensor.type_text}.", tensor.doc) for tensor in op.outputs)]
    if op.types:
        lines.append("")
    for name, dtypes in op.types.items():
        lines.append(f"{name} is one of {', '.join(dtype.name for dtype in dtypes)}.")
    return _escaped("\n".join(lines), kept="\n").replace('""', '"\\"')


def _annotation(attribute: Attribute, builtin: Builtins) -> str:
    return _ANNOTATIONS.get(attribute.type, attribute.type).format_map(builtin)


def node_parameter(attribute: Attribute, builtin: Builtins) -> str:
    """None leaves the attribute off the node. For a required one, the builder then says which is missing."""
    annotation = _annotation(attribute, builtin)
    if annotation != "Any":
        annotation += " | None"
    return f"{code_name(attribute.name)}: {annotation} = None"


def attribute_parameters(op: Op, builtin: Builtins) -> list[str]:
    def parameter(attribute: Attribute) -> str:
        if attribute.optional or (attribute.type == "tensor" and not attribute.required):
            return node_parameter(attribute, builtin)
        default = "" if attribute.required else f" = {literal(attribute.default)}"
        return f"{code_name(attribute.name)}: {_annotation(attribute, builtin)}{default}"

    return [parameter(attribute) for attribute in op.attributes]


def input_parameters(op: Op, annotation: str) -> list[str]:
    """The inputs, and then the `*` that makes the attributes keywords."""
    parameters: list[str] = []
    for position, tensor in enumerate(op.inputs):
        default = " = None" if all(later.omittable for later in op.inputs[position:]) else ""
        if tensor.variadic:
            return [*parameters, f"*{code_name(tensor.name)}: {annotation} | Sequence[{annotation}]"]
        accepted = f"{annotation} | None" if tensor.omittable else annotation
        parameters.append(f"{code_name(tensor.name)}: {accepted}{default}")
    return [*parameters, "*"] if op.attributes else parameters


def result_annotation(op: Op, annotation: str, builtin: Builtins) -> str:
    each = [f"{builtin['list']}[{annotation}]" if tensor.variadic else annotation for tensor in op.outputs]
    return each[0] if len(each) == 1 else f"{builtin['tuple']}[{', '.join(each)}]"
