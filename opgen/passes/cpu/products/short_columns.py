"""Products whose columns lie along two axes, of which the last is too short to fill a tile."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, ONE, bounded, call, unchanged
from opgen.loops.space import INNER, OUTER
from opgen.loops.values import Entry, Lookup, Named, Reduction, Table
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, in_blocks, stores_in_blocks
from opgen.passes.cpu.products.factors import as_product, products_with, row_multiple
from opgen.passes.sides import split
from opgen.targets.target import Products

_LEAST_COLUMNS = Named("least columns", 16)


def with_columns_joined(
    version: Version, rows: tuple[str, ...], products: dict[Reduction, str], sizes: Products
) -> Version | None:
    """For the calls in which that axis is short: one product makes it for a block of the other."""
    if len(rows) != 1 or len(products) != 1 or any(isinstance(each, Lookup) for each in version.values()):
        return None
    [(total, columns)], space = products.items(), version.space
    sides = split(total.terms[0], rows, columns)
    assert sides
    others = space.ordered(total.axes - sides.left.axes - {columns, OUTER, INNER})
    is_short = bounded("less", space.extent(columns), _LEAST_COLUMNS)
    if not others or is_short is FALSE or not bound_by(version.values()).isdisjoint([*rows, others[-1]]):
        return None

    version = replace(version, labels=version.labels.copy())
    height = call("block_length", space.extent(rows[0]), Named("most rows", sizes.most_rows), row_multiple(sizes))
    count = call(
        "floor_divide", Named("joined columns", 2 * sizes.packed_columns), call("maximum", space.extent(columns), ONE)
    )
    version, down = in_blocks(version, rows, height)
    version = stores_in_blocks(version, down, {total})
    version, across = in_blocks(version, others[-1:], count)
    version = stores_in_blocks(version, across, products_with(version, (down.inner,)))
    first = min([down.outer, across.outer, columns], key=version.space.rank)
    space = version.space.moved(across.outer, before=first) if first != across.outer else version.space
    version = replace(version, space=space)

    [total] = products_with(version, (down.inner,))
    narrow = as_product(version, total, down.inner, columns)
    sides = split(total.terms[0], [down.inner], columns)
    assert sides
    right = Table(sides.right, (*narrow.depth, across.inner, columns))
    product = replace(narrow, over=(down.inner, across.inner, columns), right=right)
    version.labels.inherit(total, product)
    return version.rewritten(unchanged, {total: Entry(product)}).when(is_short, f"few_{columns}")
