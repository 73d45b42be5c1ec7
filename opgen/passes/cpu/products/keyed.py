"""A scatter of outer products, as the gradient of a mixture of experts' weights is."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, ZERO, bounded, call, every, unchanged
from opgen.loops.space import INNER, OUTER
from opgen.loops.values import Entry, Load, Named, Reduction, Scattered, Table, Value, View
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, in_blocks, stores_in_blocks, users_of
from opgen.passes.cpu.products.factors import as_product, panel_columns, row_multiple
from opgen.passes.sides import split
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget

# Each matrix looks at every key, which must cost less than the products do.
_ELEMENTS_FOR_A_MATRIX = Named("elements for a matrix", 32)


def multiply_by_key(version: Version, target: CpuTarget) -> Version | list[Version]:
    """Each matrix of the result is one product, over the steps that are sent to it."""
    tables = [value for value in version.values() if isinstance(value, Scattered)]
    if version.is_in_blocks or version.is_for_few or len(tables) != 1 or not (axes := _axes_of(version, tables[0])):
        return version
    matrices, rows, columns = axes
    count, size = version.space.extent(matrices), version.space.volume([rows, columns])
    is_large = bounded("greater_equal", size, Named("least to group for", target.products.least_picked_matrix))
    is_one_of_few = call("less_equal", count, call("ceiling_divide", size, _ELEMENTS_FOR_A_MATRIX))
    if (test := every([is_large, is_one_of_few, call("greater", count, ZERO)])) is FALSE:
        return version
    own = replace(version, labels=version.labels.copy())
    return [_in_blocks(own, tables[0], axes, target).when(test, "large_matrices"), version]


def _axes_of(version: Version, table: Scattered) -> tuple[str, str, str] | None:
    """Of the matrices, their rows and their columns."""
    sent = [axis for axis in table.over if axis not in table.kept]
    own = version.space.ordered(table.term.axes.difference(table.consumed))
    if table.how != "sum" or table.kind != "float" or len(sent) != 1 or len(own) < 2 or sent[0] in table.term.axes:
        return None
    keys, axes = table.positions[table.over.index(sent[0])], (sent[0], own[-2], own[-1])
    if not any(isinstance(each, Load) for each in walk([keys])) or not (keys.axes | {OUTER, INNER}).isdisjoint(axes):
        return None
    users = users_of(version, {table})
    is_read_plainly = all(each is Entry(table) for each in users if table in each.args)
    is_stored = all(store.place.axes.issuperset(axes) for store in version.stores)
    is_free = is_read_plainly and is_stored and bound_by(users).isdisjoint(axes)
    return axes if is_free and split(table.term, [own[-2]], own[-1]) else None


def _in_blocks(version: Version, table: Scattered, axes: tuple[str, str, str], target: CpuTarget) -> Version:
    (matrices, rows, columns), sizes, space = axes, target.products, version.space
    keys = table.positions[table.over.index(matrices)]
    # It stands for the product until that is cut into blocks.
    total = Reduction("sum", table.consumed, (table.term,), keys.axes.difference(table.consumed) | {matrices})
    version = version.rewritten(unchanged, {Entry(table): total})
    multiple = row_multiple(sizes)
    height = call("block_length", space.extent(rows), Named("most rows", sizes.most_rows), multiple)
    panel = panel_columns(sizes)
    width = call("block_length", space.extent(columns), Named("keyed columns", sizes.chained_columns), panel)
    version, down = in_blocks(version, (rows,), height)
    version, across = in_blocks(version, (columns,), width)
    space = version.space.moved(across.outer, before=down.inner).moved(matrices, before=down.inner)
    version = stores_in_blocks(replace(version, space=space.with_scalar(matrices)), down, {total})

    def is_total(value: Value) -> bool:
        return isinstance(value, Reduction) and matrices in value.within

    version = stores_in_blocks(version, across, list(filter(is_total, version.values())))

    def to_product(value: Value) -> Value | None:
        if not isinstance(value, Reduction) or not is_total(value):
            return None
        product = as_product(version, value, down.inner, across.inner)
        picks = Table(keys, product.depth)
        version.labels.names.setdefault(picks, "keys")
        # Each step is copied as a whole.
        left, right = (
            replace(operand, over=(*product.depth, axis)) if isinstance(operand, Table) else operand
            for operand, axis in zip((product.left, product.right), product.over, strict=True)
        )
        assert isinstance(right, Table | View)
        return Entry(replace(product, left=left, right=right, picks=picks, key=Index(matrices)))

    return version.rewritten(to_product)
