"""Makes math from short `compute` expressions, so that a rule reads as its formula."""

from __future__ import annotations

import ast
import functools
import math as numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from opgen.lang import rules
from opgen.lang.functions import library_functions, steps_of
from opgen.runtime.python.math.nodes import Const, How, Index, Math
from opgen.runtime.python.math.primitives import OPERATORS, PRIMITIVES

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
_SYMBOLS |= {ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.Invert: "~", ast.USub: "unary -"}
_SYMBOLS |= {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_CONSTANTS = {"inf": numbers.inf, "pi": numbers.pi}
_parsed = functools.cache(functools.partial(ast.parse, mode="eval"))


def math(text: str, /, **values: Any) -> Math:
    """A value is math, a number, or a tuple of axes. A reduction over no axes is of one element."""
    result: Math = _evaluate(_parsed(text).body, values)
    return result


def literal(value: Any, dtype: str) -> Const:
    """A float has the fewest digits that give it back."""
    if "float" in dtype:
        return Const(float(value) if dtype == "float64" else float(str(np.float32(value))))
    return Const(bool(value) if dtype == "bool" else int(value))


def spread(value: Math, axes: Iterable[str]) -> Math:
    """The same value, which now has these axes."""
    for axis in axes:
        if axis not in value.axes:
            value = math("where(i >= 0, x, x)", i=Index(axis), x=value)
    return value


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    def applied(operator: ast.AST, *operands: ast.expr) -> Math:
        return rules.pointwise(OPERATORS[_SYMBOLS[type(operator)]], [_evaluate(each, values) for each in operands])

    match node:
        case ast.Constant(value=int() | float() as number):
            return Const(number)
        case ast.Name(id=name):
            value = values[name] if name in values else _CONSTANTS[name]
            return Const(value) if isinstance(value, int | float) else value
        case ast.Starred(value=inner):
            return _evaluate(inner, values)
        case ast.BinOp(left, operator, right):
            return applied(operator, left, right)
        case ast.Compare(left, [comparison], [right]):
            return applied(comparison, left, right)
        case ast.UnaryOp(unary, operand):
            return applied(unary, operand)
        case ast.Call(ast.Name(id=function), arguments, keywords):
            given = [_evaluate(each, values) for each in arguments]
            return _call(function, given, [_evaluate(each.value, values) for each in keywords])
    raise AssertionError(f"no snippet has {ast.unparse(node)}")


def _call(function: str, arguments: list[Any], initial: list[Math]) -> Any:
    if function in PRIMITIVES:
        return rules.pointwise(PRIMITIVES[function], arguments)
    value, axes = arguments[0], sum(arguments[1:], ())
    if how := next((how for how in rules.REDUCTIONS if how == function), None):
        return _reduced(how, value, axes, initial)
    defined = library_functions()[function]
    assert defined
    values = {"x": value, "A": axes, "more": ()}
    for step in steps_of(defined.node):
        assert isinstance(step, ast.Assign | ast.Return) and step.value
        value = _evaluate(step.value, values)
        values |= {ast.unparse(target): value for target in getattr(step, "targets", ())}
    return value


def _reduced(how: How, value: Math, axes: tuple[str, ...], initial: list[Math]) -> Math:
    if not axes:
        return Const(0) if how.startswith("arg") else value
    value = spread(value, axes)
    return rules.reduce_from(how, value, axes, *initial) if initial else rules.reduce(how, value, axes)
