"""An op's math, as the Python that builds its graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from opgen.emit.python.spelling import literal
from opgen.lang.program import Typing
from opgen.naming import Namer
from opgen.runtime.python.math import nodes
from opgen.runtime.python.math.graph import walk
from opgen.spec.model import Formula, Op


def math_lines(op: Op, typing: Typing, formula_code: Callable[[Formula], str]) -> list[str]:
    """One statement for each node. A leaf is written where it is used."""
    namer = Namer(lambda name: name in ("m", "read_formula", "l", "O", "I"))
    names: dict[object, str] = {}

    def code(field: object) -> str:
        if isinstance(field, tuple):
            return f"({code(field[0])},)" if len(field) == 1 else f"({', '.join(map(code, field))})"
        if isinstance(field, Formula):
            return formula_code(field)
        return names[field] if dataclasses.is_dataclass(field) else literal(field)

    lines = []
    for node in walk(typing.outputs.values()):
        names[node] = made = f"m.{type(node).__name__}({', '.join(map(code, node.fields()))})"
        if node.args or isinstance(node, nodes.Input):
            names[node] = namer.fresh(node.name if isinstance(node, nodes.Input) else typing.labels.names.get(node, ""))
            # `Final` and `History` take only a loop.
            annotation = "" if isinstance(node, nodes.Loop) else ": m.Math"
            lines.append(f"{names[node]}{annotation} = {made}")
    return [*lines, f"return [{', '.join(names[typing.outputs[tensor.name]] for tensor in op.outputs)}]"]
