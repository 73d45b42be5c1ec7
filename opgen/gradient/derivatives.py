"""Reads the derivatives in the table of primitives as math. They are written once, for any library of arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opgen.gradient.terms import call
from opgen.runtime.python.math.nodes import Const, Math, Pointwise
from opgen.runtime.python.math.primitives import PRIMITIVES

# Past this, 1 is lost beside the square even in float64.
_LARGE = 1e9


def derivative(node: Pointwise[Math], position: int) -> Math | None:
    """With respect to one operand. None if it passes no gradient."""
    if (partial := PRIMITIVES[node.function].partials[position]) is None:
        return None
    match node:
        case Pointwise("power", (base, Const(exponent))) if position == 0:
            return call("multiply", exponent, call("power", base, exponent - 1)) if exponent else None
    found = _unwrapped(partial(_LIBRARY, _LIBRARY, *map(_Array, [*node.operands, node])))
    return Const(float(found)) if isinstance(found, int | float) else found


def _unwrapped(operand: _Array | float) -> Math | float:
    return operand.node if isinstance(operand, _Array) else operand


def _function(name: str) -> Callable[..., Any]:
    return lambda *operands: _Array(call(name, *map(_unwrapped, operands)))


def _reflected(name: str) -> Callable[..., Any]:
    return lambda right, left: _function(name)(left, right)


class _Array:
    def __init__(self, node: Math) -> None:
        self.node = node

    __add__, __radd__ = _function("add"), _reflected("add")
    __sub__, __rsub__ = _function("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _function("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _function("divide"), _reflected("divide")
    __pow__, __neg__ = _function("power"), _function("negate")
    __and__, __or__, __invert__ = _function("both"), _function("either"), _function("invert")
    __lt__, __le__, __eq__ = _function("less"), _function("less_equal"), _function("equal")
    __gt__, __ge__ = _function("greater"), _function("greater_equal")
    abs, rsqrt = _function("abs"), _function("rsqrt")


class _Library:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _function(name)

    def share(self, wins: Any, ties: Any, like: Any) -> Any:
        return self.where(ties, 0.5, self.where(wins, 1.0, 0.0))

    def sign(self, a: Any) -> Any:
        """As torch's, which is 0 for NaN."""
        return self.where(a > 0, 1.0, self.where(a < 0, -1.0, 0.0))

    def ones_like(self, array: Any) -> float:
        return 1.0

    def hypot(self, a: Any, b: float) -> Any:
        return self.where(a.abs() < _LARGE, self.sqrt(a * a + b * b), a.abs())


_LIBRARY = _Library()
