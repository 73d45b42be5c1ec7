"""Reads a product as its factors and divisors, so that each one's gradient is a contraction of the others."""

from __future__ import annotations

from opgen.gradient.terms import is_outer
from opgen.runtime.python.math.nodes import Const, Math, Pointwise

_DEEPEST = 4


def as_fraction(term: Math, summed: frozenset[str]) -> tuple[list[Math], list[Math]]:
    """Its factors, and its divisors. Those lack the axes that it is summed over."""
    factors: list[Math] = []
    divisors: list[Math] = []

    def read(value: Math, depth: int) -> None:
        is_open = not depth or (depth < _DEEPEST and bool(summed))
        match value:
            case Pointwise("divide", (dividend, divisor)) if divisor.axes.isdisjoint(summed) and (
                is_open or dividend is Const(1.0)
            ):
                divisors.append(divisor)
                read(dividend, depth + 1)
            case Pointwise("multiply", (a, b)) if is_open and (not depth or is_outer(a, b) or _divides(value, summed)):
                read(a, depth + 1)
                read(b, depth + 1)
            case Const(1):
                pass
            case _:
                factors.append(value)

    read(term, 0)
    return factors, divisors


def _divides(value: Math, summed: frozenset[str], depth: int = _DEEPEST) -> bool:
    match value:
        case Pointwise("divide", (_, divisor)):
            return bool(divisor.axes) and divisor.axes.isdisjoint(summed)
        case Pointwise("multiply", operands) if depth:
            return any(_divides(each, summed, depth - 1) for each in operands)
    return False
