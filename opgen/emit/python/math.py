"""An op's math, as the Python that builds its graph."""

from __future__ import annotations

from opgen.emit.naming import Namer
from opgen.emit.python.spelling import literal
from opgen.lang.graph import Node, walk
from opgen.lang.program import Program, Typing
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.model import Op

_LEAVES = ("const", "formula", "index")


def primitives_of(program: Program) -> set[str]:
    return {node.data for typing in program.typings for node in walk(typing.outputs.values()) if node.op == "pointwise"}


def math_lines(op: Op, typing: Typing) -> list[str]:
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
