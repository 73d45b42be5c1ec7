"""Rewrites of the lowered graph that make its loops faster."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from opgen.lang.graph import Node, walk
from opgen.schedule.ir import Store
from opgen.schedule.lower import at
from opgen.schedule.values import Values

TILE_ROWS = 4


def fuse_products(values: Values, stores: list[Store]) -> list[Store]:
    """Joins a float product to the one sum that uses it.

    This is done here, and not left to the C++ compiler, so that a value has the same bits in every loop that
    recomputes it. Otherwise `exp(s - max(s))` could see a positive difference.
    """
    nodes = walk(store.value for store in stores)
    uses = Counter([*(arg for node in nodes for arg in node.args), *(store.value for store in stores)])
    done: dict[Node, Node] = {}

    def factors(product: Node, axes: frozenset[str]) -> tuple[Node, ...]:
        """Empty if the product is shared, or could be computed in an outer loop."""
        is_private = product.is_call("multiply") and uses[product] == 1 and product.axes == axes
        return tuple(done[arg] for arg in product.args) if is_private and product.kind == "float" else ()

    for node in nodes:
        done[node] = values.rebuilt(node, [done[arg] for arg in node.args])
        if node.op == "reduce" and node.data[0] == "sum" and (pair := factors(node.args[0], node.args[0].axes)):
            done[node] = values.reduce(*node.data, *pair)
        elif node.is_call("add", "subtract"):
            left, right = node.args
            if pair := factors(right, node.axes):
                form = "multiply_add" if node.data == "add" else "subtract_product"
                done[node] = values.node("fused", [*pair, done[left]], "float", form)
            elif pair := factors(left, node.axes):
                done[node] = values.node("fused", [*pair, done[right]], "float", f"multiply_{node.data}")
        if node in values.labels:
            values.labels.setdefault(done[node], values.labels[node])
    return [replace(store, value=done[store.value]) for store in stores]


def tile_rows(values: Values, stores: list[Store], axis: str) -> list[Store]:
    """Computes several indices of an output axis side by side, so that they share the loads that lack it.

    The last tile repeats the last index instead of having a loop of its own.
    """
    tiles, size = f"{axis}/{TILE_ROWS}", values.extent(axis)
    values.layout.alias(tiles, like=axis)
    rows, one = values.const(TILE_ROWS), values.const(1)
    values.extents[tiles] = values.call("floor_divide", values.call("add", size, values.const(TILE_ROWS - 1)), rows)
    first = values.call("multiply", values.index(tiles), rows)
    later = (values.call("add", first, values.const(row)) for row in range(1, TILE_ROWS))
    indices = [first, *(values.call("minimum", index, values.call("subtract", size, one)) for index in later)]
    tiled: list[Store] = []
    for store in stores:
        has_axis = any(axis in index.axes for index in store.indices)
        tiled += [at(values, store, axis, index) for index in indices] if has_axis else [store]
    return tiled
