"""Integers as sums of indices, each times a value that does not depend on them."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from opgen.loops.algebra import ONE, ZERO, call
from opgen.loops.values import Value
from opgen.runtime.python.math.nodes import Const, Index, Pointwise

_DEEPEST = 12


class Linear(NamedTuple):
    slopes: dict[str, Value]
    rest: Value

    def scaled(self, factor: Value) -> Linear:
        slopes = {axis: call("multiply", slope, factor) for axis, slope in self.slopes.items()}
        return Linear(slopes, call("multiply", self.rest, factor))

    def plus(self, other: Linear) -> Linear:
        slopes = dict(self.slopes)
        for axis, slope in other.slopes.items():
            slopes[axis] = call("add", slopes.get(axis, ZERO), slope)
        return Linear(slopes, call("add", self.rest, other.rest))

    def minus(self, other: Linear) -> Linear:
        slopes = self.plus(other.scaled(Const(-1))).slopes
        return Linear(slopes, call("subtract", self.rest, other.rest))


def linear(value: Value, axes: Collection[str], depth: int = _DEEPEST) -> Linear | None:
    """In the indices of `axes`. None if it is not linear in them."""
    if value.axes.isdisjoint(axes):
        return Linear({}, value)
    if isinstance(value, Index):
        return Linear({value.axis: ONE}, ZERO)
    if not depth or not isinstance(value, Pointwise) or value.kind != "int":
        return None
    left, right = linear(value.operands[0], axes, depth - 1), linear(value.operands[-1], axes, depth - 1)
    if not (left and right):
        return None
    match value.function:
        case "add":
            return left.plus(right)
        case "subtract":
            return left.minus(right)
        case "negate":
            return Linear({}, ZERO).minus(left)
        case "multiply" if not (left.slopes and right.slopes):
            return left.scaled(right.rest) if left.slopes else right.scaled(left.rest)
    return None
