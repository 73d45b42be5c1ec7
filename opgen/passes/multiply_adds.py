"""Fuses multiplies with adds.

This is done here, and never by the C++ compiler, so that a value has the same bits in every loop that recomputes it.
Otherwise `exp(s - max(s))` could see a positive difference.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from opgen.loops.algebra import is_call
from opgen.loops.statements import roots_of, with_values
from opgen.loops.values import Fused, Reduction, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import with_args
from opgen.runtime.python.math.nodes import Pointwise
from opgen.targets.target import Target


def fuse_multiply_adds(version: Version, target: Target) -> Version:
    """Joins a float product to the one sum that uses it."""
    values = version.values()
    uses = Counter([*(arg for value in values for arg in value.args), *roots_of(version.body)])
    done: dict[Value, Value] = {}

    def is_private(product: Value, axes: frozenset[str]) -> bool:
        """Not if it is shared, or could be computed in an outer loop."""
        return is_call(product, "multiply") and product.kind == "float" and uses[product] == 1 and product.axes == axes

    def with_factors(product: Value, other: Value) -> tuple[Value, Value, Value]:
        return done[product.args[0]], done[product.args[1]], done[other]

    def fused(value: Value) -> Value:
        match value:
            case Reduction("sum", _, (term,)) if is_private(term, term.axes):
                return replace(value, terms=tuple(done[factor] for factor in term.args))
            case Pointwise("add", (left, right)) if is_private(right, value.axes):
                return Fused("multiply_add", with_factors(right, left))
            case Pointwise("add", (left, right)) if is_private(left, value.axes):
                return Fused("multiply_add", with_factors(left, right))
            case Pointwise("subtract", (left, right)) if is_private(right, value.axes):
                return Fused("subtract_product", with_factors(right, left))
            case Pointwise("subtract", (left, right)) if is_private(left, value.axes):
                return Fused("multiply_subtract", with_factors(left, right))
        return with_args(value, done.__getitem__)

    for value in values:
        done[value] = fused(value)
        version.labels.inherit(value, done[value])
    return version.with_body(with_values(statement, done.__getitem__) for statement in version.body)
