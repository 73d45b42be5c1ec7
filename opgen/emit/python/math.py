"""An op's math, as the Python that builds its graph."""

from __future__ import annotations

from opgen.naming import Namer
from opgen.emit.python.spelling import literal
from opgen.lang import nodes
from opgen.lang.graph import assert_never, walk
from opgen.lang.program import Program, Typing
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.model import Op


def primitives_of(program: Program) -> set[str]:
    reached = (node for typing in program.typings for node in walk(typing.outputs.values()))
    return {node.function for node in reached if isinstance(node, nodes.Pointwise)}


def math_lines(op: Op, typing: Typing) -> list[str]:
    """One statement for each node. A leaf is written where it is used."""
    namer = Namer(lambda name: name in ("g", "p", "l", "O", "I"))
    names: dict[nodes.Math, str] = {}
    lines = []
    for node in walk(typing.outputs.values()):
        names[node] = code = _expression(node, [names[arg] for arg in node.args])
        if node.args or isinstance(node, nodes.Input):
            names[node] = namer.fresh(node.name if isinstance(node, nodes.Input) else typing.labels.names.get(node, ""))
            lines.append(f"{names[node]} = {code}")
    return [*lines, f"return [{', '.join(names[typing.outputs[tensor.name]] for tensor in op.outputs)}]"]


def _expression(node: nodes.Math, args: list[str]) -> str:
    method = type(node).__name__.lower()
    match node:
        case nodes.Input(data) | nodes.Index(data):
            args = [literal(data)]
        case nodes.Const(value):
            args = [literal(value), literal(node.kind)]
        case nodes.Scalar(formula):
            method, args = "formula", [literal(formula_text(formula)), literal(node.kind)]
        case nodes.Pointwise(function):
            method, args = "call", [f"p.{function}", *args]
        case nodes.Convert():
            args = [*args, literal(node.kind)]
        case nodes.Cast(_, data) | nodes.Scan(data):
            args = [*args, literal(data)]
        case nodes.Choice(test):
            args = [
                literal(formula_text(test.formula) if isinstance(test, nodes.Scalar) else repr(test.value)),
                *args[1:],
                literal(sorted(node.axes)),
            ]
        case nodes.Reduce(how, over):
            args = [literal(how), *args, literal(over)]
        case nodes.Part(_, axis, position):
            args = [*args, literal(axis), literal(position)]
        case nodes.Take(_, along):
            indices = ", ".join(f"{literal(axis)}: {index}" for axis, index in zip(along, args[1:], strict=False))
            args = [args[0], f"{{{indices}}}", *args[1 + len(along) :]]
        case nodes.Stack():
            pass
        case _:
            assert_never(node)
    return f"g.{method}({', '.join(args)})"
