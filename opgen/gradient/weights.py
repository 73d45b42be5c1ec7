"""Tells which values are costly to compute again, and which are small enough to keep."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opgen.gradient.products import as_fraction
from opgen.gradient.terms import factors_of, pick_axes
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Argsort, Final, History, Input, Math, Pointwise, Reduce, Scatter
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
    # Attention's scores are quicker to compute again in cache, a head at a time, than to store.
    scores = axes_of_scores(ordered)
    large = (node.axes for node in ordered if operands_of_product(node) and not Room(op).holds(node))
    return tuple(dict.fromkeys(axes for axes in large if axes not in scores))


def axes_of_scores(ordered: Sequence[Math]) -> set[frozenset[str]]:
    """Of the batched products that are exponentiated."""
    powers = {node.axes for node in ordered if isinstance(node, Pointwise) and node.function == "exp"}
    products = ((node, operands_of_product(node)) for node in ordered if node.axes in powers)
    return {node.axes for node, operands in products if operands and _is_batched(node, operands)}


def picked_layers(op: Op, ordered: Sequence[Math]) -> tuple[frozenset[str], ...]:
    """The hidden layers whose rows pick their matrices. Each gradient groups the rows, so it needs them whole."""
    return hidden_layers(op, [node for node in ordered if pick_axes(operands_of_product(node))])


def _is_batched(product: Math, operands: Sequence[Math]) -> bool:
    return bool(product.axes.intersection(*(each.axes for each in operands if not each.axes <= product.axes)))


def _is_tiny(axes: Collection[str]) -> bool:
    return all(map(str.isdigit, axes)) and math.prod(map(int, axes)) <= _TINY


def is_statistic(op: Op, axes: Collection[str]) -> bool:
    return any(set(axes) < set(tensor.axes) for tensor in op.tensors)


def is_costly(node: Math) -> bool:
    return isinstance(node, Pointwise) and PRIMITIVES[node.function].cost >= _COSTLY


def is_heavy(node: Math) -> bool:
    """Whether each element takes a loop."""
    if isinstance(node, Reduce):
        return not _is_tiny(node.over)
    return isinstance(node, Scatter | Argsort | Final | History)


def operands_of_product(node: Math) -> list[Math]:
    """Of a matrix product: a sum with two kept axes that no factor has together. Empty for anything else."""
    if isinstance(node, Scatter):
        return _operands_of_outer_products(node)
    if not isinstance(node, Reduce) or node.how not in ("sum", "mean") or node.kind != "float" or not is_heavy(node):
        return []
    factors = list(factors_of(node.value) or as_fraction(node.value, frozenset(node.over))[0])
    picks = pick_axes(factors)
    is_picked = bool(picks) and picks.isdisjoint(node.over)
    return factors if is_picked or all(not node.axes <= factor.axes for factor in factors) else []


def _operands_of_outer_products(node: Scatter) -> list[Math]:
    """If data sends each to one of several matrices."""
    factors, sent = factors_of(node.value), axes_of(node.indices)
    if node.how != "sum" or len(node.along) != 1 or not factors or not sent.issubset(node.over):
        return []
    rows, columns = (factor.axes.difference(node.over) for factor in factors)
    is_by_data = any(isinstance(each, Input) for each in walk(node.indices))
    return list(factors) if is_by_data and len(rows) == len(columns) == 1 and rows != columns else []
