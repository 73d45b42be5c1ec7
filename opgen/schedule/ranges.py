"""Finds the integer values that fit in 32 bits, which can then share a float's lane width."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.lang.graph import Node, walk
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Combination, Op

Interval = tuple[float, float]
_LOW, _HIGH = -(2**31), 2**31 - 1


def narrow_values(op: Op, combinations: Iterable[Combination], roots: Iterable[Node]) -> set[Node]:
    """The nodes that fit, and whose integer operands are narrow too."""
    combinations = list(combinations)
    bounds: dict[Node, Interval] = {}

    def dtype_bounds(name: str) -> Interval:
        dtypes = [combination.get(name) or DTYPES[name] for combination in combinations]
        return min(dtype.low for dtype in dtypes), max(dtype.high for dtype in dtypes)

    def interval(node: Node) -> Interval | None:
        match node.op:
            case "const":
                return node.data, node.data
            case "load":
                return dtype_bounds(op.tensor(node.data.tensor).dtype)
            case "cast":
                return dtype_bounds(node.data)
            case "convert":
                return 0, 1
            case "pointwise" if all(arg in bounds for arg in node.args if arg.kind == "int"):
                return _result(node.data, [bounds[arg] for arg in node.args if arg.kind == "int"])
        return None

    for node in walk(roots):
        if node.kind == "int" and (found := interval(node)) and found[0] >= _LOW and found[1] <= _HIGH:
            bounds[node] = found
    return set(bounds)


def _result(primitive: str, args: list[Interval]) -> Interval | None:
    ends = [end for arg in args for end in arg]
    match primitive:
        case "add":
            return args[0][0] + args[1][0], args[0][1] + args[1][1]
        case "subtract":
            return args[0][0] - args[1][1], args[0][1] - args[1][0]
        case "multiply":
            products = [left * right for left in args[0] for right in args[1]]
            return min(products), max(products)
        case "minimum" | "maximum" | "clip" | "where":
            return min(ends), max(ends)
        case "negate" | "abs" | "sign":
            return -max(1, *map(abs, ends)), max(1, *map(abs, ends))
    return None
