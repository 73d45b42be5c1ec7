"""The kernel source of a `cpp` op: the spec's body, with everything that it has in scope."""

from __future__ import annotations

import re

from opgen.emit.cpp import spelling
from opgen.emit.rendering import render
from opgen.spec.model import ELLIPSIS, Op, Tensor
from opgen.spec.names import code_name

BODY_INDENT = 2
_SYSTEM_INCLUDE = re.compile(r"^\s*#\s*include\s*(<[^>\n]+>)", re.MULTILINE)
_EXTENDS_STD = re.compile(r"\bnamespace\s+std\s*\{|\b(struct|class)\s+(::)?std::")


def body_kernel_source(op: Op) -> str:
    names = [*op.types, *(tensor.name for tensor in op.tensors), *(each.name for each in op.attributes), *op.sizes]
    headers = "\n".join(header.text for header in op.headers)
    return render(
        "cpp/body_kernel.cc",
        op=op,
        system_includes=sorted(set(_SYSTEM_INCLUDE.findall(headers))),
        headers=[header.path for header in op.headers if header.listed],
        can_wrap_headers=not _EXTENDS_STD.search(headers),
        macros=[name for name in dict.fromkeys(names) if spelling.may_be_macro(name)],
        types=[code_name(name) for name in op.types],
        kernels=[
            [spelling.element_type(dtype.name, qualified=True) for dtype in each.values()] for each in op.combinations
        ],
        declarations=_declarations(op),
        lines=_numbered_body(op),
    )


def _declarations(op: Op) -> list[str]:
    def element(dtype: str) -> str:
        return code_name(dtype) if dtype in op.types else spelling.element_type(dtype, qualified=True)

    declarations = []
    for index, attribute in enumerate(op.attributes):
        name, value = code_name(attribute.name), spelling.attribute_value(attribute, f"_call.attributes[{index}]")
        if attribute.dtype:
            declarations.append(f'const _opgen::Input<{element(attribute.dtype)}> {name}("{attribute.name}", {value})')
        else:
            declarations.append(f"const {spelling.ATTRIBUTES[attribute.type][0]} {name} = {value}")
    for index, size in enumerate(op.sizes):
        if size != ELLIPSIS and size not in op.dynamic and not op.attribute(size):
            declarations.append(f"const int64_t {code_name(size)} = _call.sizes[{index}]")
    for index, tensor in enumerate(op.inputs):
        name, quoted, cpp_type = code_name(tensor.name), spelling.string(tensor.name), element(tensor.dtype)
        if tensor.variadic:
            declarations.append(f"const _opgen::Variadic<{cpp_type}> {name}({quoted}, _call, {index})")
        elif tensor.default is None:
            declarations.append(f"const {_view(tensor, 'Input', cpp_type)} {name}({quoted}, _call.inputs[{index}])")
        else:
            default = spelling.literal(tensor.default)
            declarations.append(
                f"const auto {name} = _opgen::input_or_default<{cpp_type}>({quoted}, _call, {index}, {default})"
            )
    for index, tensor in enumerate(op.outputs):
        kind = "DynamicOutput" if op.dynamic.intersection(tensor.axes) else "Output"
        view = _view(tensor, kind, element(tensor.dtype))
        declarations.append(f'{view} {code_name(tensor.name)}("{tensor.name}", _call, {index})')
    return declarations


def _view(tensor: Tensor, kind: str, element: str) -> str:
    view = f"_opgen::{kind}<{element}>"
    return f"_opgen::Optional<{view}>" if tensor.optional else view


def _numbered_body(op: Op) -> list[str]:
    """The body, with a `#line` wherever the compiler's count would part from the spec's."""
    assert op.body
    lines: list[str] = []
    offset, expected = 0, None
    for line in op.body.value.rstrip().split("\n"):
        number = op.body.span(offset + len(line) - len(line.lstrip())).line if line.strip() else expected
        is_continued = bool(lines) and lines[-1].endswith("\\")
        if number != expected and not is_continued:
            lines.append(f"#line {number} {spelling.string(op.path)}")
        # A raw string or a continued line must keep its text exactly.
        keeps_text = is_continued or 'R"' in op.body.value[:offset] or not line
        lines.append(line if keeps_text else " " * BODY_INDENT + line)
        offset, expected = offset + len(line) + 1, number and number + 1
    return lines
