"""An op's definition and its math, as the data that the Python runtime interprets."""

from __future__ import annotations

from typing import Any

from opgen.emit.formula_text import formula_text
from opgen.emit.limits_text import expectation
from opgen.emit.naming import Namer
from opgen.emit.python.spelling import literal
from opgen.emit.rendering import render
from opgen.lang.graph import Node, walk
from opgen.lang.program import Program, Typing
from opgen.spec.model import Attribute, Axis, Group, Op, Tensor
from opgen.spec.names import code_name

_LEAVES = ("const", "formula", "index")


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
    bodies = {name: _math(op, typing) for name, typing in functions.items()}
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


def primitives_of(program: Program) -> set[str]:
    return {node.data for typing in program.typings for node in walk(typing.outputs.values()) if node.op == "pointwise"}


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


def _math(op: Op, typing: Typing) -> list[str]:
    """One statement for each node. A leaf is written where it is used."""
    namer = Namer(lambda name: name in ("g", "p", "l", "O", "I"))
    names: dict[Node, str] = {}
    lines = []
    tests = {node.args[0] for node in walk(typing.outputs.values()) if node.op == "choice"}
    for node in walk(typing.outputs.values()):
        code = _expression(node, [names[arg] for arg in node.args])
        if node.op in _LEAVES or node in tests:
            names[node] = code
        else:
            names[node] = namer.fresh(node.data if node.op == "input" else typing.graph.labels.get(node, ""))
            lines.append(f"{names[node]} = {code}")
    return [*lines, f"return [{', '.join(names[typing.outputs[tensor.name]] for tensor in op.outputs)}]"]


def _expression(node: Node, args: list[str]) -> str:
    method, data = node.op, node.data
    match node.op:
        case "input" | "index":
            args = [literal(data)]
        case "const" | "formula":
            args = [literal(data if node.op == "const" else formula_text(data)), literal(node.kind)]
        case "pointwise":
            method, args = "call", [f"p.{data}", *args]
        case "convert":
            args = [*args, literal(node.kind)]
        case "cast" | "scan":
            args = [*args, literal(data)]
        case "choice":
            test = node.args[0]
            args = [
                literal(formula_text(test.data) if test.op == "formula" else repr(test.data)),
                *args[1:],
                literal(sorted(node.axes)),
            ]
        case "reduce":
            args = [literal(data[0]), *args, literal(data[1])]
        case "part":
            args = [*args, *map(literal, data)]
        case "take":
            indices = ", ".join(f"{literal(axis)}: {index}" for axis, index in zip(data, args[1:], strict=False))
            args = [args[0], f"{{{indices}}}", *args[1 + len(data) :]]
    return f"g.{method}({', '.join(args)})"
