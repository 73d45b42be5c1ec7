"""The kernel source of a `cpp` op: the spec's body, with everything that it has in scope."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from opgen.emit.cpp import spelling
from opgen.emit.cpp.nibbles import has_nibbles, unpacking_call
from opgen.emit.cpp.privacy import can_be_private, outside_includes
from opgen.emit.rendering import render
from opgen.spec.model import ELLIPSIS, Libraries, Op, Tensor
from opgen.spec.names import code_name
from opgen.spec.source import Text

BODY_INDENT = 2
CUDA_HEADER = ".cuh"


def body_kernel_source(op: Op, libraries: Libraries) -> str:
    # The C++ compiler must not see what is for nvcc alone.
    op = replace(op, headers=tuple(header for header in op.headers if not header.path.endswith(CUDA_HEADER)))
    assert op.body
    return _source(op, op.body, libraries, is_cuda=False)


def cuda_body_source(op: Op, libraries: Libraries) -> str:
    assert op.cuda
    return _source(op, op.cuda, libraries, is_cuda=True)


def _source(op: Op, body: Text, libraries: Libraries, is_cuda: bool) -> str:
    names = [*op.types, *(tensor.name for tensor in op.tensors), *(each.name for each in op.attributes), *op.sizes]
    instances = [_arguments(spelling.element_type(it.name, True) for it in each.values()) for each in op.combinations]
    types = [code_name(name) for name in op.types]
    kernels, unpacking = [], {}
    for number, (combination, arguments) in enumerate(zip(op.combinations, instances, strict=True)):
        kernel = f"_body{arguments}"
        if has_nibbles(op, combination):
            unpacking[f"_with_nibbles{number}"] = unpacking_call(op, combination, kernel)
            kernel = f"_with_nibbles{number}"
        kernels.append(kernel)
    state = [f"const auto& state = _opgen::state_of<_prepare{_arguments(types)}>(_call)"] if op.prepare else []
    return render(
        "cpp/body_kernel.cc",
        is_cuda=is_cuda,
        op=op,
        outside_includes=outside_includes(op),
        headers=[header.path for header in op.headers if header.listed],
        can_wrap_headers=can_be_private(op, libraries),
        macros=[name for name in dict.fromkeys(names) if spelling.may_be_macro(name)],
        types=types,
        instances=instances,
        kernels=kernels,
        unpacking=unpacking,
        attributes=_attributes(op, "_attributes"),
        prepare=op.prepare and _numbered(op.prepare, op.path),
        declarations=[*_attributes(op, "_call.attributes", on_device=is_cuda), *_declarations(op), *state],
        lines=_numbered(body, op.path),
    )


def _arguments(types: Iterable[str]) -> str:
    listed = ", ".join(types)
    return f"<{listed}>" if listed else ""


def _element(op: Op, dtype: str) -> str:
    return code_name(dtype) if dtype in op.types else spelling.element_type(dtype, qualified=True)


def _attributes(op: Op, values: str, on_device: bool = False) -> list[str]:
    declarations = []
    for index, attribute in enumerate(op.attributes):
        name, value = code_name(attribute.name), spelling.attribute_value(attribute, f"{values}[{index}]")
        if attribute.dtype and on_device:
            element = _element(op, attribute.dtype)
            declarations.append(
                f'const auto {name} = _opgen::tensor_attribute<{element}>("{attribute.name}", _call, {value})'
            )
        elif attribute.dtype:
            element = _element(op, attribute.dtype)
            declarations.append(f'const _opgen::Input<{element}> {name}("{attribute.name}", {value})')
        else:
            declarations.append(f"const {spelling.ATTRIBUTES[attribute.type][0]} {name} = {value}")
    return declarations


def _declarations(op: Op) -> list[str]:
    declarations = []
    for index, size in enumerate(op.sizes):
        if size != ELLIPSIS and size not in op.dynamic and not op.attribute(size):
            declarations.append(f"const int64_t {code_name(size)} = _call.sizes[{index}]")
    for index, tensor in enumerate(op.inputs):
        name, quoted, cpp_type = code_name(tensor.name), spelling.string(tensor.name), _element(op, tensor.dtype)
        if tensor.variadic:
            declarations.append(f"const _opgen::Variadic<_opgen::Input<{cpp_type}>> {name}({quoted}, _call, {index})")
        elif tensor.default is None:
            declarations.append(f"const {_view(tensor, 'Input', cpp_type)} {name}({quoted}, _call.inputs[{index}])")
        else:
            default = spelling.literal(tensor.default)
            declarations.append(
                f"const auto {name} = _opgen::input_or_default<{cpp_type}>({quoted}, _call, {index}, {default})"
            )
    for index, tensor in enumerate(op.outputs):
        kind = "DynamicOutput" if op.dynamic.intersection(tensor.axes) else "Output"
        view = _view(tensor, kind, _element(op, tensor.dtype))
        declarations.append(f'{view} {code_name(tensor.name)}("{tensor.name}", _call, {index})')
    return declarations


def _view(tensor: Tensor, kind: str, element: str) -> str:
    view = f"_opgen::{kind}<{element}>"
    if tensor.variadic:
        return f"_opgen::Variadic<{view}>"
    return f"_opgen::Optional<{view}>" if tensor.optional else view


def _numbered(body: Text, path: str) -> list[str]:
    """The body, with a `#line` wherever the compiler's count would part from the spec's."""
    lines: list[str] = []
    offset, expected = 0, None
    for line in body.value.rstrip().split("\n"):
        number = body.span(offset + len(line) - len(line.lstrip())).line if line.strip() else expected
        is_continued = bool(lines) and lines[-1].endswith("\\")
        if number != expected and not is_continued:
            lines.append(f"#line {number} {spelling.string(path)}")
        # A raw string or a continued line must keep its text exactly.
        keeps_text = is_continued or 'R"' in body.value[:offset] or not line
        lines.append(line if keeps_text else " " * BODY_INDENT + line)
        offset, expected = offset + len(line) + 1, number and number + 1
    return lines
