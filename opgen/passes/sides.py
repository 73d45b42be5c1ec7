"""Takes the term of a sum apart into the two operands of a matrix product."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import NamedTuple

from opgen.lang.guards import guarded_product
from opgen.loops.algebra import call, is_call
from opgen.loops.values import Reduction, Value
from opgen.runtime.python.math.nodes import Const, Pointwise

_MOST_FACTORS = 16


class Sides(NamedTuple):
    left: Value
    right: Value
    zeros: tuple[bool, bool] = (False, False)
    """For each: whether its zeros give zero, even times what is not finite."""


def is_float_sum(value: Value) -> bool:
    return isinstance(value, Reduction) and value.how == "sum" and value.kind == "float"


def split(term: Value, rows: Collection[str], columns: str) -> Sides | None:
    """A term as one factor that lacks the columns times one that lacks the rows."""
    if guarded := guarded_product(term):
        (a, b), tested = guarded
        a, b = (b, a) if columns in a.axes else (a, b)
        return Sides(a, b, (a in tested, b in tested)) if columns not in a.axes and b.axes.isdisjoint(rows) else None
    left: list[Value] = []
    right: list[Value] = []
    pending = [term]
    while pending and len(left) + len(right) + len(pending) <= _MOST_FACTORS:
        factor = pending.pop()
        if columns not in factor.axes:
            left.append(factor)
        elif factor.axes.isdisjoint(rows):
            right.append(factor)
        elif is_call(factor, "multiply"):
            pending += reversed(factor.args)
        elif isinstance(factor, Pointwise) and factor.function == "divide":
            pending += [call("divide", Const(1.0), factor.operands[1]), factor.operands[0]]
        else:
            return None
    if pending or not (left and right):
        return None
    multiply = functools.partial(call, "multiply")
    return Sides(functools.reduce(multiply, left), functools.reduce(multiply, right))


def beside(term: Value, right: Value) -> Sides | None:
    """A term as whatever multiplies one given factor."""
    if guarded := guarded_product(term):
        (a, b), tested = guarded
        a, b = (b, a) if a is right else (a, b)
        return Sides(a, b, (a in tested, b in tested)) if b is right else None
    if is_call(term, "multiply"):
        for own, other in (term.args, term.args[::-1]):
            if own is right:
                return Sides(other, right)
            if is_call(own, "multiply") and right in own.args and (inner := beside(own, right)):
                return Sides(call("multiply", inner.left, other), right)
    return None
