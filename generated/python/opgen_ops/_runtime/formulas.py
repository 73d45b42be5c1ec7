"""Evaluates the formulas of `dims`, `require` and choices. They are parsed, never executed."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from .attributes import float32

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.USub: "neg",
    ast.Not: "not_",
    ast.And: "and_",
    ast.Or: "or_",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}

Apply = Callable[..., Any]
"""Takes the name of a function of `operator`, or `minimum` or `maximum`, and then its operands."""


def apply_plain(name: str, *operands: Any) -> Any:
    if name in ("floordiv", "mod") and operands[1] == 0:
        raise ValueError("a formula divides by zero")
    result = (
        {"minimum": min, "maximum": max}[name](operands) if name.endswith("mum") else getattr(operator, name)(*operands)
    )
    if type(result) is int and not -(2**63) <= result < 2**63:
        raise ValueError("a formula overflows int64")
    return result


@functools.cache
def _parse(formula: str) -> ast.expr:
    return ast.parse(formula, mode="eval").body


@functools.cache
def names_in(formula: str) -> tuple[str, ...]:
    nodes = list(ast.walk(_parse(formula)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    found = sorted(
        (node for node in nodes if isinstance(node, ast.Name) and node not in functions),
        key=lambda node: node.col_offset,
    )
    return tuple(dict.fromkeys(node.id for node in found))


def evaluate(formula: str, values: Mapping[str, Any], apply: Apply = apply_plain) -> Any:
    """`values` is keyed by names as Python spells them. Operations on plain numbers never reach `apply`."""

    def call(name: str, *operands: Any) -> Any:
        is_plain = all(isinstance(operand, int | float | str) for operand in operands)
        return (apply_plain if is_plain else apply)(name, *operands)

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=constant):
                return float32(constant) if isinstance(constant, float) else constant
            case ast.Name(id=name):
                return values[name]
            case ast.Subscript(value=ast.Name(id=name)):
                items, position = values[name], value(node.slice)
                if not -len(items) <= position < len(items):
                    raise ValueError(f"attribute '{name}' must have an item {position}, but has length {len(items)}")
                return items[position]
            case ast.Call(func=ast.Name(id=name)):
                return call(name, *map(value, node.args))
            case ast.UnaryOp():
                return call(_OPERATORS[type(node.op)], value(node.operand))
            case ast.BinOp():
                return call(_OPERATORS[type(node.op)], value(node.left), value(node.right))
            case ast.Compare():
                return call(_OPERATORS[type(node.ops[0])], value(node.left), value(node.comparators[0]))
        assert isinstance(node, ast.BoolOp)
        result = value(node.values[0])
        for operand in node.values[1:]:
            if result is isinstance(node.op, ast.Or):
                break
            result = call(_OPERATORS[type(node.op)], result, value(operand))
        return result

    return value(_parse(formula))
