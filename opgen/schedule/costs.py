"""Rough costs, in simple vector instructions. They rank schedules and size the work given to threads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

from opgen.lang.graph import Node
from opgen.lang.primitives import PRIMITIVES
from opgen.schedule.ir import Statement, Store
from opgen.schedule.layout import Layout
from opgen.schedule.values import indices_of, is_const, stride_along

NOMINAL_LANES = 8
_COSTS = {"const": 0, "formula": 0, "index": 0, "present": 0, "extent": 0, "moves": 0, "table": 0, "last": 0}
_COSTS |= {"load": 2, "gather": 4, "lookup": 4, "check": 4, "cast": 3, "pick": 4, "locate": 4}
# For one element, where a plain vector access costs 2 for all its lanes.
_SCATTERED_LOAD = 2.0
_SCATTERED_STORE = 2.5
_PAIRED_ACCESS = 0.5
_ACROSS_LANES = 10.0


def cost(node: Node) -> int:
    return PRIMITIVES[node.data].cost if node.op == "pointwise" else _COSTS.get(node.op, 1)


def own_cost(nodes: Iterable[Node]) -> int:
    return sum(map(cost, nodes))


def is_contiguous(stride: Node | None) -> bool:
    """Whether lanes at this stride are neighbours, or all the same element."""
    return stride is None or is_const(stride, 1) or stride.op == "moves"


def lane_stride(access: Node | Store, axis: str) -> Node | None:
    if isinstance(access, Store):
        return stride_along(axis, access.indices, access.strides)
    return stride_along(axis, indices_of(access), access.data.strides) if access.op in ("load", "gather") else None


def is_scattered(access: Node | Store, axis: str) -> bool:
    """Whether the lanes of a vector along `axis` lie apart in memory."""
    if isinstance(access, Node) and access.op in ("gather", "lookup"):
        offset, _, slide = access.args[:3]
        if axis in offset.axes or (axis in slide.axes and lane_stride(access, axis)):
            return True
    return not is_contiguous(lane_stride(access, axis))


def alternating_stores(statements: Iterable[Statement], axis: str) -> dict[Store, Store]:
    """Each store to the even elements along `axis`, with the later one that fills the odd elements between them."""
    stores = [each for each in statements if isinstance(each, Store) and is_alternate(each, axis)]
    return {
        even: odd
        for even, odd in itertools.combinations(stores, 2)
        if (even.tensor, even.indices[:-1]) == (odd.tensor, odd.indices[:-1])
        and is_const(even.indices[-1], 0)
        and is_const(odd.indices[-1], 1)
    }


def is_alternate(access: Node | Store, axis: str) -> bool:
    stride = lane_stride(access, axis)
    return stride is not None and is_const(stride, 2)


def vector_cost(axis: str, nodes: list[Node], stores: list[Store], outer: frozenset[str], layout: Layout) -> float:
    """The cost of some work if `axis` is its vector axis. `outer` are the axes that its results have."""
    lanes = min(NOMINAL_LANES, layout.nominal_size(axis))

    def count(axes: Iterable[str]) -> int:
        return math.prod(map(layout.nominal_size, axes))

    def price(item: Node | Store, axes: frozenset[str], each: int) -> float:
        if axis not in axes:
            # With a loop of its own, it will find its own vector axis.
            return count(axes) * each / (1 if axes <= outer else NOMINAL_LANES)
        if is_scattered(item, axis):
            scattered = _SCATTERED_STORE if isinstance(item, Store) else _SCATTERED_LOAD
            return count(axes) * (_PAIRED_ACCESS if is_alternate(item, axis) else scattered)
        return count(axes) * each / lanes

    total = sum(price(store, frozenset().union(*(index.axes for index in store.indices)), 3) for store in stores)
    for node in nodes:
        if node.op == "reduce":
            total += price(node, node.axes | {node.data[1]}, 1) + count(node.axes) * _ACROSS_LANES * (
                node.data[1] == axis
            )
        else:
            total += price(node, node.axes, cost(node))
    return total
