"""Tells which values are costly to compute again, and which are small enough to keep."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opgen.gradient.products import as_fraction
from opgen.gradient.terms import factors_of
from opgen.runtime.python.math.nodes import Argsort, Final, History, Math, Pointwise, Reduce, Scatter
from opgen.runtime.python.math.primitives import PRIMITIVES
from opgen.spec.model import Op

_TINY, _COSTLY = 4, 6


class Room(NamedTuple):
    """What a gradient may keep in memory."""

    op: Op
    hidden: tuple[frozenset[str], ...] = ()
    """The axes of values that no tensor has, but which a call has room for."""

    def holds(self, node: Math) -> bool:
        """Whether it is no larger than one tensor, or than a few, as the gates of a recurrent layer are."""
        shapes = [*(tensor.axes for tensor in self.op.tensors), *self.hidden]
        return any(_is_tiny(node.axes.difference(axes)) for axes in shapes)


def hidden_layers(op: Op, ordered: Sequence[Math]) -> tuple[frozenset[str], ...]:
    """The axes of the products that may be large or small, as the sizes of a call decide."""
    products = {node: operands for node in ordered if (operands := operands_of_product(node))}
    # Attention's scores are quicker to compute again in cache, a head at a time, than to store.
    powers = {node.axes for node in ordered if isinstance(node, Pointwise) and node.function == "exp"}
    found = [
        node.axes
        for node, operands in products.items()
        if not Room(op).holds(node) and not (node.axes in powers and _is_batched(node, operands))
    ]
    return tuple(dict.fromkeys(found))


def _is_batched(product: Math, operands: Sequence[Math]) -> bool:
    return bool(product.axes.intersection(*(each.axes for each in operands if not each.axes <= product.axes)))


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
