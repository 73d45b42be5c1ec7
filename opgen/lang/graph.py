"""Graphs of values over named axes. Equal nodes are one node.

The typed graph has these operations; `data` is shown in brackets.

    input [name]            const [value]           formula [Formula]       index [axis]
    pointwise [name]        convert                 cast [dtype or variable]
    choice: test, a, b      reduce [how, axes]: x   part [axis, position]: x    stack [axis]: parts
    take [axes]: x, one index for each axis, then the fill if there is one
    scan [axis]: a, b, initial
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from opgen.spec.dtypes import Kind

NO_AXES: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    id: int
    """Above the ids of its arguments."""
    op: str
    args: tuple[Node, ...]
    kind: Kind
    axes: frozenset[str]
    data: Any

    def __hash__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"%{self.id} = {self.op}[{self.data}]({', '.join(f'%{arg.id}' for arg in self.args)})"

    def is_call(self, *primitives: str) -> bool:
        return self.op == "pointwise" and self.data in primitives


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self.labels: dict[Node, str] = {}
        """The names that the spec gave to nodes."""

    def __len__(self) -> int:
        return len(self._nodes)

    def node(
        self, op: str, args: Iterable[Node], kind: Kind, data: Any = None, axes: frozenset[str] | None = None
    ) -> Node:
        """The node, which has the union of its arguments' axes unless `axes` is given."""
        args = tuple(args)
        if axes is None:
            axes = NO_AXES.union(*(arg.axes for arg in args))
        # By repr, 0.0 differs from -0.0, and NaN equals itself.
        key = (op, args, kind, axes, repr(data) if op == "const" else data)
        if key not in self._nodes:
            self._nodes[key] = Node(len(self._nodes), op, args, kind, axes, data)
        return self._nodes[key]

    def const(self, value: bool | int | float) -> Node:
        kind: Kind = "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"
        return self.node("const", (), kind, value)

    def index(self, axis: str) -> Node:
        return self.node("index", (), "int", axis, frozenset([axis]))

    def convert(self, value: Node, kind: Kind) -> Node:
        """The value widened from bool to int, or from either to float."""
        if value.kind == kind:
            return value
        if value.op == "const":
            return self.const(float(value.data) if kind == "float" else int(value.data))
        return self.node("convert", [value], kind)


def walk(roots: Iterable[Node], children: Callable[[Node], Iterable[Node]] = lambda node: node.args) -> list[Node]:
    """Everything reachable from `roots`, arguments before their users."""
    seen: set[Node] = set()
    stack = list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack.extend(children(node))
    return sorted(seen, key=lambda node: node.id)


def is_fallible(node: Node) -> bool:
    """Whether computing this node of a typed graph can be a run-time error."""
    if node.is_call("floor_divide", "modulo", "power") and node.kind == "int":
        right = node.args[1]
        return right.op != "const" or bool(right.data < 0 if node.data == "power" else right.data == 0)
    if node.op == "take":
        return len(node.args) == 1 + len(node.data)
    return node.op == "reduce" and node.data[0] in ("max", "min", "argmax", "argmin")
