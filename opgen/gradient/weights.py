"""Tells which values are costly to compute again, and which are small enough to keep."""

from __future__ import annotations

import math
from collections.abc import Collection

from opgen.gradient.products import as_fraction
from opgen.gradient.terms import factors_of
from opgen.runtime.python.math.nodes import Argsort, Final, History, Math, Pointwise, Reduce, Scatter
from opgen.runtime.python.math.primitives import PRIMITIVES
from opgen.spec.model import Op

_TINY, _COSTLY = 4, 6


def is_small(op: Op, node: Math) -> bool:
    """Whether it is no larger than one of the op's tensors, or than a few, as the gates of a recurrent layer are."""
    extras = (node.axes.difference(tensor.axes) for tensor in op.tensors)
    return any(map(_is_tiny, extras))


def _is_tiny(axes: Collection[str]) -> bool:
    return all(map(str.isdigit, axes)) and math.prod(map(int, axes)) <= _TINY


def is_statistic(op: Op, node: Math) -> bool:
    return any(node.axes < set(tensor.axes) for tensor in op.tensors)


def is_costly(node: Math) -> bool:
    return isinstance(node, Pointwise) and PRIMITIVES[node.function].cost >= _COSTLY


def is_heavy(node: Math) -> bool:
    """Whether each element takes a loop."""
    if isinstance(node, Reduce):
        return not _is_tiny(node.over)
    return isinstance(node, Scatter | Argsort | Final | History)


def operands_of_product(node: Math) -> list[Math]:
    """Of a matrix product: a sum with two kept axes that no factor has together. Empty for anything else."""
    if not isinstance(node, Reduce) or node.how != "sum" or node.kind != "float" or not is_heavy(node):
        return []
    factors = list(factors_of(node.value) or as_fraction(node.value, frozenset(node.over))[0])
    return factors if all(not node.axes <= factor.axes for factor in factors) else []
