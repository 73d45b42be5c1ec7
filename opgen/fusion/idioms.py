"""Respells lifted math as a person would write it, which is also how the compiler knows it best."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from opgen.fusion.matching.forms import Forms, unguarded
from opgen.fusion.matching.unify import Binding, Matcher
from opgen.fusion.snippets import math
from opgen.lang.labels import Labels
from opgen.lang.simplify import simplify
from opgen.runtime.python.math.graph import Kind, Node, walk, with_args
from opgen.runtime.python.math.nodes import Const, Input, Math, Pointwise, Reduce

_X = Input("x", "float", ("A",))
_SPELT_MANY_WAYS = {name: math(f"{name}(x)", x=_X) for name in ("gelu", "silu")}
_SPELT_MANY_WAYS["softmax"] = math("softmax(x, A)", x=_X, A=("A",))
_MODERATE = 2.0**20


@dataclass(frozen=True, eq=False, repr=False)
class Called(Node):
    """A function of the library, for printing."""

    function: str
    value: Any
    over: tuple[str, ...] = ()

    def find_axes(self) -> frozenset[str]:
        axes: frozenset[str] = self.value.axes
        return axes if "softmax" in self.function else axes.difference(self.over)

    def find_kind(self) -> Kind:
        return "bool" if self.function == "isinf" else self.value.kind


class _Everything:
    def __contains__(self, value: object) -> bool:
        return True


def respelt(values: Sequence[Math], tolerance: float) -> list[Math]:
    values = list(simplify(dict(zip(map(str, range(len(values))), values, strict=True)), Labels()).values())
    for rule in (_guard_after_product, _numbers_outside, _times_rsqrt):
        values = _rewritten(values, rule)
    calls = {node: call for node in walk(values) if (call := _as_written(node) or _as_matched(node, tolerance))}
    done: dict[Any, Any] = {}
    for node in walk(values):
        done[node] = with_args(calls.get(node, node), done.__getitem__)
    return [done[value] for value in values]


def _rewritten(values: Sequence[Math], rule: Callable[[Math], Math | None]) -> list[Math]:
    done: dict[Math, Math] = {}
    for node in walk(values):
        rebuilt = with_args(node, done.__getitem__)
        done[node] = rule(rebuilt) or rebuilt
    return [done[value] for value in values]


def _guard_after_product(node: Math) -> Math | None:
    """A softmax that has one NaN is all NaN, so one test serves the row, and the product need not wait for it."""
    match node:
        case Reduce("sum", over, Pointwise("multiply", (guarded, other))) if (
            weights := unguarded(guarded)
        ) is not guarded:
            totals = [each for each in walk([weights], _within_softmax) if isinstance(each, Reduce)]
            if guarded.args[0].function == "isnan" and totals[0].over == over:
                return math("where(isnan(total), 0, sum(p * v, A))", total=totals[0], p=weights, v=other, A=over)
    return None


def _within_softmax(node: Math) -> Sequence[Math]:
    return node.args if isinstance(node, Pointwise) and node.function != "exp" else ()


def _numbers_outside(node: Math) -> Math | None:
    """`sum((q * 0.5) * (k * 0.5), D)` is `sum(q * k, D) * 0.25`."""
    if not (isinstance(node, Reduce) and node.how == "sum" and node.kind == "float"):
        return None
    if not (isinstance(node.value, Pointwise) and node.value.function == "multiply"):
        return None
    scale, factors = 1.0, []
    for factor in node.value.operands:
        match factor:
            case Pointwise("multiply", (inner, Const(number)) | (Const(number), inner)) if _is_moderate(number):
                scale, factor = scale * number, inner
            case Pointwise("divide", (inner, Const(number))) if _is_moderate(number):
                scale, factor = scale / number, inner
        factors.append(factor)
    if scale == 1 or not all(each.axes.issuperset(node.over) for each in factors):
        return None
    return math("sum(a * b, A) * scale", a=factors[0], b=factors[1], A=node.over, scale=scale)


def _is_moderate(number: float) -> bool:
    return 1 / _MODERATE < abs(number) < _MODERATE


def _times_rsqrt(node: Math) -> Math | None:
    match node:
        case Pointwise("divide", (Const(1), Pointwise("sqrt", (x,)))):
            return math("rsqrt(x)", x=x)
        case Pointwise("divide", (a, Pointwise("sqrt", (x,)))) if x.axes < a.axes:
            return math("a * rsqrt(x)", a=a, x=x)
    return None


def _as_written(node: Math) -> Called | None:
    """Those that only a rule, or their plain spelling, gives."""
    match node:
        case Pointwise("where", (Pointwise("less_equal"), Const(0), x)):
            found = Called("relu", x)
        case Pointwise("equal", (Pointwise("abs", (x,)), Const())):
            found = Called("isinf", x)
        case Reduce("mean", over, Pointwise("multiply", (Pointwise("subtract", (x, _)), _))):
            found = Called("var", x, over)
        case Pointwise("subtract", (Pointwise("subtract", (x, Reduce("max", over))), _)):
            found = Called("log_softmax", x, over)
        case Pointwise("add", (Pointwise("log", (Reduce("sum", over, Pointwise("exp", (shifted,))),)), _)) if (
            shifted.args
        ):
            found = Called("logsumexp", shifted.args[0], over)
        case _:
            return None
    if not found.value.axes.issuperset(found.over):
        return None
    return found if math(f"{found.function}(x, A)", x=found.value, A=found.over) is node else None


def _as_matched(node: Math, tolerance: float) -> Called | None:
    if not (isinstance(node, Pointwise) and node.function in ("multiply", "divide") and node.kind == "float"):
        return None
    for function, pattern in _SPELT_MANY_WAYS.items():
        matcher = Matcher(Forms(sympy.Symbol), Forms(sympy.Symbol, _Everything()), tolerance)
        for binding in matcher.match(pattern, node, Binding()):
            overs = {theirs for _, theirs in binding.axes}
            if len(overs) < 2 and not binding.equations and binding.values[_X].axes == node.axes:
                return Called(function, binding.values[_X], tuple(sorted(next(iter(overs), ()))))
    return None
