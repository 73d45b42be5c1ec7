"""The Markdown pages of a library: an index, and a page for each op."""

from __future__ import annotations

import re
from typing import Any

from opgen.analysis import Library
from opgen.emit.python.spelling import literal
from opgen.emit.rendering import Files, render
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.model import Array, Attribute, Example, Op, Tensor
from opgen.spec.names import code_name

_PLACEHOLDERS = {"int": 1, "float": 1.0, "bool": True, "string": ""}


def doc_files(library: Library) -> Files:
    project = library.project
    files = {"docs/index.md": render("docs/index.md", project=project, cell=_cell)}
    for program in library.programs:
        op = program.op
        files[f"docs/ops/{op.snake_name}.md"] = render(
            "docs/op.md",
            op=op,
            shared_functions=program.shared_functions,
            cell=_cell,
            code=_code,
            fenced=_fenced,
            inputs=[(tensor, _tensor_notes(tensor)) for tensor in op.inputs],
            outputs=[(tensor, _tensor_notes(tensor)) for tensor in op.outputs],
            attributes=[(each, _default(each), _attribute_notes(each)) for each in op.attributes],
            facts=_facts(op),
            examples=[_example(example) for example in op.examples],
            calls=_calls(op, project.name),
        )
    return files


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    padding = " " if "`" in text else ""
    return f"{_ticks(text, 1)}{padding}{text}{padding}{_ticks(text, 1)}"


def _fenced(text: str, language: str) -> str:
    return f"{_ticks(text, 3)}{language}\n{text.strip()}\n{_ticks(text, 3)}"


def _cell(markdown: str) -> str:
    return re.sub(r"\s*\n\s*", " ", markdown).replace("|", "\\|")


def _shown(value: Any) -> str:
    value = value.nested() if isinstance(value, Array) else value
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else literal(value)


def _tensor_notes(tensor: Tensor) -> str:
    notes = []
    if tensor.optional:
        notes.append("Optional.")
    if tensor.variadic:
        notes.append(f"As many as {_code(formula_text(tensor.count))}." if tensor.count else "One or more.")
    if tensor.doc:
        notes.append(tensor.doc)
    if tensor.default is not None:
        notes.append(f"If omitted, reads as {_code(_shown(tensor.default))}.")
    return " ".join(notes)


def _default(attribute: Attribute) -> str:
    return (
        "required"
        if attribute.required
        else "absent"
        if attribute.default is None
        else _code(_shown(attribute.default))
    )


def _attribute_notes(attribute: Attribute) -> str:
    notes = [attribute.doc]
    if attribute.of:
        notes.append(f"Chooses `{attribute.of}`. In a node it is the `TensorProto` code, {attribute.expectation}.")
    elif attribute.choices:
        notes.append(f"One of {', '.join(_code(_shown(choice)) for choice in attribute.choices)}.")
    limits = (("At least", attribute.min), ("At most", attribute.max), ("Of length", attribute.length))
    return " ".join(
        filter(None, [*notes, *(f"{words} {_shown(limit)}." for words, limit in limits if limit is not None)])
    )


def _facts(op: Op) -> list[str]:
    facts = [f"`{name}` is one of {', '.join(dtype.name for dtype in dtypes)}." for name, dtypes in op.types.items()]
    for dim in op.dims:
        facts.append(
            f"`{dim.name}` is {_code(formula_text(dim.formula)) if dim.formula else 'known only at run time'}."
        )
    facts += [f"Requires {_code(formula_text(requirement))}." for requirement in op.requires]
    facts += [f"The torch op `{overload}` exports as this op." for overload in op.replaces]
    if op.cuda:
        facts.append("It has a CUDA body too.")
    if op.prepare:
        facts.append("Each node makes some state from its attributes, once.")
    if any(each.type == "strings" for each in op.attributes) and op.form == "cpp":
        facts.append("A node that sets a list of strings needs ONNX Runtime 1.25 or later.")
    if op.backward:
        facts.append(f"In torch, `{op.backward}` gives its gradient.")
    return facts


def _example(example: Example) -> str:
    given = [f"{name} = {_shown(value)}" for name, value in {**example.inputs, **example.attributes}.items()]
    return "\n".join([*given, *(f"-> {name} = {_shown(value)}" for name, value in example.outputs.items())])


def _calls(op: Op, package: str) -> str:
    given = op.examples[0].attributes if op.examples else {}
    keywords = []
    for attribute in op.attributes:
        value = given.get(attribute.name, next(iter(attribute.choices), _PLACEHOLDERS.get(attribute.type, ())))
        value = (value,) if attribute.type.endswith("s") and not isinstance(value, tuple) else value
        if attribute.required or (attribute.default is not None and attribute.type != "tensor"):
            keywords.append(
                f"{code_name(attribute.name)}={literal(value if attribute.required else attribute.default)}"
            )
    names = (f"[{', '.join(literal(tensor.name) for tensor in side)}]" for side in (op.inputs, op.outputs))
    lines = [f"import {package} as ops", "", f"node = ops.nodes.{op.function_name}({', '.join([*names, *keywords])})"]
    inputs = [f"*{tensor.parameter}" if tensor.variadic else tensor.parameter for tensor in op.inputs]
    arguments = ", ".join([*inputs, *keywords])
    for module, exists in (("reference", op.form == "compute"), ("torch", op.has_torch_form)):
        if exists:
            results = ", ".join(code_name(tensor.name) for tensor in op.outputs)
            lines.append(f"{results} = ops.{module}.{op.function_name}({arguments})")
    return "\n".join(lines)
