"""Reads back what `formula_text` wrote. The spec's reader has checked it, and it is never executed."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from .formulas import Formula, FormulaType
from .names import code_name

ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}
COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_LITERAL_TYPES: dict[type, FormulaType] = {bool: "bool", int: "int", float: "float", str: "string"}
# A list attribute stands in a formula with the type of its items.
_ITEM_TYPES = {"ints": "int", "floats": "float"}


def read_formula(text: str, sizes: Iterable[str] = (), attributes: Mapping[str, str] | None = None) -> Formula:
    """`attributes` gives the type of each."""
    return _cached(text, tuple(sizes), tuple((attributes or {}).items()))


@functools.lru_cache(maxsize=4096)
def _cached(text: str, sizes: tuple[str, ...], attributes: tuple[tuple[str, Any], ...]) -> Formula:
    names = {code_name(name): Formula("size", "int", value=name) for name in sizes}
    for name, kind in attributes:
        element: Any = _ITEM_TYPES.get(kind, kind)
        names[code_name(name)] = Formula("attribute", element, value=name)
    return _read(ast.parse(text, mode="eval").body, names)


def arithmetic(operator: str, args: Iterable[Formula]) -> Formula:
    args = tuple(args)
    return Formula(operator, "float" if any(arg.type == "float" for arg in args) else "int", args)


def chain(operator: str, parts: Iterable[Formula]) -> Formula:
    """The parts joined by `and` or `or`, from the left."""
    return functools.reduce(lambda left, right: Formula(operator, "bool", (left, right)), parts)


def _read(node: ast.expr, names: Mapping[str, Formula]) -> Formula:
    def read(*nodes: ast.expr) -> tuple[Formula, ...]:
        return tuple(_read(each, names) for each in nodes)

    match node:
        case ast.Constant(value=value):
            return Formula("literal", _LITERAL_TYPES[type(value)], value=value)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))) if not isinstance(value, bool):
            return Formula("literal", "int", value=-value)
        case ast.Name(id=name):
            return names[name]
        case ast.Subscript():
            items, position = read(node.value, node.slice)
            return Formula("item", items.type, (items,), position.value)
        case ast.Call(func=ast.Name(id=function)):
            return arithmetic(function, read(*node.args))
        case ast.UnaryOp(op=ast.USub()):
            return arithmetic("neg", read(node.operand))
        case ast.UnaryOp(op=ast.Not()):
            return Formula("not", "bool", read(node.operand))
        case ast.BinOp():
            return arithmetic(ARITHMETIC[type(node.op)], read(node.left, node.right))
        case ast.Compare(ops=[comparison], comparators=[right]):
            return Formula(COMPARISONS[type(comparison)], "bool", read(node.left, right))
        case ast.BoolOp():
            return chain("and" if isinstance(node.op, ast.And) else "or", read(*node.values))
    raise ValueError(f"`{ast.unparse(node)}` cannot appear in a formula")
