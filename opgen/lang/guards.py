"""`where(a == 0, 0, a * b)`: a product in which a zero factor gives zero whatever the other is. Gradients are these."""

from __future__ import annotations

from typing import TypeVar

from opgen.runtime.python.math.graph import Node
from opgen.runtime.python.math.nodes import Const, Pointwise

N = TypeVar("N", bound=Node)


def guarded_product(value: N) -> tuple[tuple[N, N], list[N]] | None:
    """Its factors, and those of them that are tested."""
    tested = []
    while True:
        match value:
            case Pointwise("where", (Pointwise("equal", (factor, Const(0))), zero, rest)) if zero is Const(0.0):
                tested.append(factor)
                value = rest
            case Pointwise("multiply", (a, b)) if tested and {a, b}.issuperset(tested):
                return (a, b), tested
            case _:
                return None
