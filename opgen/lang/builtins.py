"""The functions of `compute` that take axes or dtypes, and that cannot be written in it."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, get_args

from opgen.lang import rules
from opgen.lang.calls import Passed, PassedAxis
from opgen.runtime.python.math.nodes import Cast, Const, Index, Math, Part, ScatterHow
from opgen.spec import limits
from opgen.spec.dtypes import read_dtype
from opgen.spec.syntax import integer_literal

if TYPE_CHECKING:
    from opgen.lang.expressions import Expressions


def _reduction(scope: Expressions, node: ast.Call, function: str) -> Math:
    how = next(how for how in rules.REDUCTIONS if how == function)
    is_extreme = how in ("max", "min")
    scope.check_call(node, f"{how}(x, D)", 2, 2 if how.startswith("arg") else math.inf, ("initial",) * is_extreme)

    def rule(args: list[Math]) -> Math:
        for written in node.args[1:]:
            if is_extreme and _is_value(scope, written, args[0]):
                help = f"`{how}` reduces over axes; to compare two values, use `{how}imum(a, b)`"
                message = "expected an axis of the first argument here"
                raise scope.code.fault(written, message, f"{help}; {scope.named_axes(args[0])}")
        axes = _reduced_axes(scope, node.args[1:], args[0])
        return rules.reduce_from(how, args[0], axes, args[1]) if node.keywords else rules.reduce(how, args[0], axes)

    return scope.apply(node, [node.args[0], *(keyword.value for keyword in node.keywords)], rule)


def _reduced_axes(scope: Expressions, written: list[ast.expr], value: Math) -> list[str]:
    axes: list[str] = []
    for each in written:
        if (axis := scope.axis(each, value, may_be_ellipsis=True)) in axes:
            raise scope.code.fault(each, f"the axis `{axis}` is reduced twice")
        axes.append(axis)
    return axes


def _is_value(scope: Expressions, node: ast.expr, reduced: Math) -> bool:
    """Whether the second argument of `max` or `min` looks meant for `maximum` or `minimum`."""
    if isinstance(node, ast.Name):
        return scope.resolve(node) in scope.values
    is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
    return is_number and not scope.has_axis(reduced, ast.unparse(node))


def _cast(scope: Expressions, node: ast.Call, function: str) -> Math:
    scope.check_call(node, "cast(x, int8)", 2, 2)
    value, target = scope.value(node.args[0]), node.args[1]
    if not isinstance(target, ast.Name):
        raise scope.code.fault(target, "expected a dtype or a type variable here", "as in `cast(x, int8)`")
    name = scope.resolve(target)
    if (attribute := scope.op.attribute(name)) and attribute.of:
        name = attribute.of
    if name in scope.op.types:
        dtype = scope.combination[name]
    else:
        dtype = read_dtype(target.id, scope.code.span(target), tuple(scope.op.types))
        name = dtype.name
    if dtype.name in ("uint64", "string"):
        raise scope.code.fault(target, f"`compute` has no {dtype.name} values")
    scope.casts.add(name)
    return Cast(value, name, dtype.kind)


def _index(scope: Expressions, node: ast.Call, function: str) -> Math:
    scope.check_call(node, "index(D)", 1, 1)
    axis = scope.axis(node.args[0])
    return Const(0) if axis == "1" else Index(axis)


def _stack(scope: Expressions, node: ast.Call, function: str) -> Math:
    scope.check_call(node, "stack(a, b)", 2, math.inf)
    return scope.apply(node, node.args, rules.stack)


def _misplaced_unstack(scope: Expressions, node: ast.Call, function: str) -> Math:
    raise scope.code.fault(node, "`unstack` gives several values", "name each: `a, b = unstack(x, 2)`")


def unstack(scope: Expressions, node: ast.Call) -> list[Math]:
    scope.check_call(node, "unstack(x, 2)", 2, 2)
    value, size = scope.value(node.args[0]), node.args[1]
    if integer_literal(size) is None:
        raise scope.code.fault(size, "`unstack` removes a fixed axis, written as its size", "as in `unstack(x, 2)`")
    axis = scope.axis(size, value)
    if int(axis) > (limits.CODE_CHARACTERS if scope.call_site else len(scope.code.text.value)):
        raise scope.code.fault(size, f"`unstack` gives {axis} values, which is more than are named")
    return [Part(value, axis, position) for position in range(int(axis))]


def _by_axis(scope: Expressions, keywords: list[ast.keyword], indices: list[Math], of: Math | None) -> dict[str, Math]:
    found: dict[str, Math] = {}
    for keyword, index in zip(keywords, indices, strict=False):
        word = keyword.arg or ""
        name = (
            ast.Constant(int(word))
            if word.isdigit()
            else (Passed if isinstance(keyword, PassedAxis) else ast.Name)(word)
        )
        ast.copy_location(name, keyword)
        name.end_lineno, name.end_col_offset = keyword.lineno, keyword.col_offset + len(word)
        if (axis := scope.axis(name, of)) in found:
            raise scope.code.fault(name, f"the axis `{axis}` is indexed twice")
        found[axis] = index
    return found


def _take(scope: Expressions, node: ast.Call, function: str) -> Math:
    indexed = [keyword for keyword in node.keywords if keyword.arg != "fill"]
    fills = [keyword.value for keyword in node.keywords if keyword.arg == "fill"]
    if len(node.args) != 1 or not indexed or len(fills) > 1 or any(keyword.arg is None for keyword in indexed):
        message = "`take` needs a value, then an index for each axis to read along"
        raise scope.code.fault(node, message, "as in `take(x, H=i, W=j, fill=0)`")

    def rule(args: list[Math]) -> Math:
        return rules.take(args[0], _by_axis(scope, indexed, args[1:], args[0]), args[-1] if fills else None)

    return scope.apply(node, [node.args[0], *(keyword.value for keyword in indexed), *fills], rule)


def _scatter(scope: Expressions, node: ast.Call, function: str) -> Math:
    how = next(how for how in get_args(ScatterHow) if function.endswith(how))
    indexed = [keyword for keyword in node.keywords if keyword.arg not in ("fill", "drop")]
    fills, drops = ([keyword.value for keyword in node.keywords if keyword.arg == name] for name in ("fill", "drop"))
    if not node.args or not indexed or len(fills) > 1 or len(drops) > 1 or any(each.arg is None for each in indexed):
        message = f"`{function}` needs a value, the axes to consume, then a position for each new axis"
        raise scope.code.fault(node, message, f"as in `{function}(message, E, N=target)`")
    if fills and how == "sum":
        raise scope.code.fault(fills[0], "`scatter_sum` has no `fill`", "a place that receives nothing is 0")
    if any(not isinstance(drop, ast.Constant) or not isinstance(drop.value, bool) for drop in drops):
        raise scope.code.fault(
            drops[0], "`drop` is `True` or `False`", "to leave an element out, give it the position -1"
        )

    def rule(args: list[Math]) -> Math:
        indices = _by_axis(scope, indexed, args[1:], None)
        # Only its axes matter: those of the value and the positions together.
        together = functools.reduce(lambda a, b: rules.choice(Const(True), a, b), indices.values(), args[0])
        over = _reduced_axes(scope, node.args[1:], together)
        is_dropping = any(ast.literal_eval(drop) for drop in drops)
        return rules.scatter(how, args[0], over, indices, args[-1] if fills else None, is_dropping)

    return scope.apply(node, [node.args[0], *(keyword.value for keyword in indexed), *fills], rule)


def _along_one_axis(scope: Expressions, node: ast.Call, function: str) -> Math:
    scope.check_call(node, f"{function}(x, {'D' if function == 'argsort' else 'L'})", 2, 2)
    value = scope.value(node.args[0])
    axis = scope.axis(node.args[1], value)
    if function == "argsort":
        return rules.argsort(value, axis)
    if function == "cumsum":
        return rules.scan(axis, Const(1), value)
    return rules.running("maximum" if function == "cummax" else "minimum", axis, value)


def _scan(scope: Expressions, node: ast.Call, function: str) -> Math:
    scope.check_call(node, "scan(a, b, L, initial=0)", 3, 4 - len(node.keywords), ("initial",))
    if (axis := scope.axis(node.args[2])) == "1":
        raise scope.code.fault(node.args[2], "a size of 1 is no axis", scope.named_axes(None))
    operands = [*node.args[:2], *node.args[3:], *(keyword.value for keyword in node.keywords)]
    return scope.apply(node, operands, lambda args: rules.scan(axis, *args))


BUILTINS: dict[str, Callable[[Expressions, ast.Call, str], Math]] = {
    **dict.fromkeys(rules.REDUCTIONS, _reduction),
    "cast": _cast,
    "index": _index,
    "stack": _stack,
    "unstack": _misplaced_unstack,
    "take": _take,
    "scan": _scan,
    **dict.fromkeys(["cumsum", "cummax", "cummin", "argsort"], _along_one_axis),
    **dict.fromkeys(["scatter_sum", "scatter_max", "scatter_min"], _scatter),
}
