"""An op's definition and its math, as the data that the Python runtime interprets."""

from __future__ import annotations

from typing import Any

from opgen.emit.formula_text import formula_text
from opgen.emit.limits_text import expectation
from opgen.emit.python.math import math_lines, primitives_of
from opgen.emit.python.spelling import literal
from opgen.emit.rendering import render
from opgen.lang.program import Program
from opgen.spec.model import Attribute, Axis, Group, Tensor
from opgen.spec.names import code_name


def definition_source(program: Program) -> str:
    op = program.op
    functions = {
        f"_math{number + 1 if len(program.typings) > 1 else ''}": typing
        for number, typing in enumerate(program.typings)
    }
    signatures = []
    for combination in op.combinations:
        types = ", ".join(f"{literal(name)}: {literal(dtype.name)}" for name, dtype in combination.items())
        math = [name for name, typing in functions.items() if combination in typing.combinations]
        signatures.append([f"{{{types}}}", *([literal(program.float_type(combination)), *math] if math else [])])
    dims = {name: code_name(name) for name in op.sizes if op.attribute(name)}
    dims |= {dim.name: formula_text(dim.formula) for dim in op.dims if dim.formula}
    items = {type(item).__name__ for tensor in op.tensors for item in tensor.shape}
    bodies = {name: math_lines(op, typing) for name, typing in functions.items()}
    return render(
        "python/op.py",
        op=op,
        literal=literal,
        imports=sorted({"Op", "Signature", "Tensor", *items, *(["Attribute"] if op.attributes else [])}),
        uses_primitives=bool(primitives_of(program)),
        bodies=bodies,
        inputs=map(_tensor, op.inputs),
        outputs=map(_tensor, op.outputs),
        attributes=map(_attribute, op.attributes),
        signatures=signatures,
        dims=dims,
        dynamic=sorted(op.dynamic),
        requires=[formula_text(requirement) for requirement in op.requires],
    )


def _keywords(**fields: Any) -> list[str]:
    return [f"{name}={literal(value)}" for name, value in fields.items() if value is not None]


def _item(item: Axis | Group) -> str:
    first = literal(item.factors if isinstance(item, Axis) else item.name)
    return f"{type(item).__name__}({', '.join([first, *_keywords(at=item.at)])})"


def _tensor(tensor: Tensor) -> list[str]:
    shape = f"({', '.join(map(_item, tensor.shape))}{',' * (len(tensor.shape) == 1)})"
    flags = _keywords(
        doc=tensor.doc or None,
        default=tensor.default,
        optional=tensor.optional or None,
        variadic=tensor.variadic or None,
    )
    return [*map(literal, (tensor.name, code_name(tensor.name), tensor.dtype)), shape, *flags]


def _attribute(attribute: Attribute) -> list[str]:
    fields = _keywords(
        doc=attribute.doc or None,
        default=attribute.default,
        optional=attribute.optional or None,
        expected=expectation(attribute) or None,
        choices=attribute.choices or None,
        min=attribute.min,
        max=attribute.max,
        length=attribute.length,
        dtype=attribute.dtype,
    )
    return [*map(literal, (attribute.name, code_name(attribute.name), attribute.type)), *fields]
