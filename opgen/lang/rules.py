"""The typing rules of `compute`, apart from its syntax. A broken rule raises `Violation`."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.lang.graph import Graph, Node
from opgen.lang.primitives import Primitive
from opgen.spec.dtypes import Kind

REDUCTIONS = ("sum", "mean", "max", "min", "prod", "any", "all", "argmax", "argmin")
KIND_NAMES = {"bool": "a bool", "int": "an integer", "float": "a float"}


class Violation(Exception):
    def __init__(self, message: str, help: str | None = None, operand: int | None = None) -> None:
        """`operand` is the position of the value at fault, if one is."""
        self.message, self.help, self.operand = message, help, operand


def meet(values: Iterable[Node], at_least: Kind = "bool") -> Kind:
    kinds = {at_least, *(value.kind for value in values)}
    return "float" if "float" in kinds else "int" if "int" in kinds else "bool"


def _need_bool(value: Node, what: str, operand: int) -> None:
    if value.kind != "bool":
        help = "compare it, as in `x != 0`; beside `&` and `|`, put comparisons in parentheses"
        raise Violation(f"{what} must be a bool, but this is {KIND_NAMES[value.kind]}", help, operand)


class TypedGraph(Graph):
    def _widened(self, values: Iterable[Node], at_least: Kind) -> list[Node]:
        values = list(values)
        return [self.convert(value, meet(values, at_least)) for value in values]

    def pointwise(self, primitive: Primitive, args: list[Node]) -> Node:
        shown = f"`{primitive.symbol or primitive.name}`"
        match primitive.rule:
            case "logic":
                for position, arg in enumerate(args):
                    _need_bool(arg, f"an operand of {shown}", position)
            case "select":
                _need_bool(args[0], f"the condition of {shown}", 0)
                args = [args[0], *self._widened(args[1:], "bool")]
            case "float" | "test":
                args = self._widened(args, "float")
            case _:
                args = self._widened(args, "int")
        if primitive.rule == "rounding" and args[0].kind == "int":
            return args[0]
        if primitive.name == "negate" and args[0].op == "const" and args[0].data != -(2**63):
            return self.const(-args[0].data)
        kind = "bool" if primitive.rule in ("comparison", "test") else args[-1].kind
        return self.node("pointwise", args, kind, primitive.name)

    def choice(self, test: Node, then: Node, otherwise: Node) -> Node:
        branches = self._widened([then, otherwise], "bool")
        return self.node("choice", [test, *branches], branches[0].kind)

    def reduce(self, how: str, value: Node, axes: tuple[str, ...]) -> Node:
        if how in ("any", "all"):
            _need_bool(value, f"the operand of `{how}`", 0)
        else:
            [value] = self._widened([value], "float" if how == "mean" else "int")
        kind = "int" if how.startswith("arg") else value.kind
        return self.node("reduce", [value], kind, (how, axes), value.axes.difference(axes))

    def part(self, value: Node, axis: str, position: int) -> Node:
        return self.node("part", [value], value.kind, (axis, position), value.axes - {axis})

    def stack(self, parts: list[Node]) -> Node:
        axis = str(len(parts))
        for position, part in enumerate(parts):
            if axis in part.axes:
                help = "a value cannot have one axis twice; unstack or reduce it first"
                raise Violation(f"`stack` makes the axis `{axis}`, which this value already has", help, position)
        parts = self._widened(parts, "bool")
        return self.node("stack", parts, parts[0].kind, axis, frozenset([axis]).union(*(part.axes for part in parts)))

    def take(self, source: Node, indices: dict[str, Node], fill: Node | None) -> Node:
        for position, index in enumerate(indices.values()):
            if index.kind == "float":
                help = "convert it, as in `cast(floor(i), int64)`"
                raise Violation("an index must be an integer, but this is a float", help, 1 + position)
        source, *fills = self._widened([source, fill] if fill else [source], "bool")
        others = [*(self.convert(index, "int") for index in indices.values()), *fills]
        axes = source.axes.difference(indices).union(*(other.axes for other in others))
        return self.node("take", [source, *others], source.kind, tuple(indices), axes)

    def scan(self, factor: Node, term: Node, initial: Node, axis: str) -> Node:
        if axis in initial.axes:
            raise Violation(f"`initial` comes before the first step, so it cannot have the axis `{axis}`", None, 2)
        args = self._widened([factor, term, initial], "int")
        return self.node("scan", args, args[0].kind, axis, frozenset([axis]).union(*(arg.axes for arg in args)))
