"""Sums of a row times each of the rows that it takes, as in attention to a band or to neighbours."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, ONE, ZERO, bounded, call, every, joined, rewritten, unchanged, where
from opgen.loops.space import INNER, OUTER, Space
from opgen.loops.values import Checked, Entry, Load, Lookup, Matrix, Named, Product, Reduction, Table, Value, View
from opgen.loops.version import Version
from opgen.passes.blocks import users_of
from opgen.passes.sides import Sides, beside, is_float_sum
from opgen.passes.takes import is_of_an_input
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Const, Index, Pointwise
from opgen.targets.target import CpuTarget

_LEAST_NEIGHBOURS = Named("least neighbours", 4)


def multiply_neighbours(version: Version, target: CpuTarget) -> Version | list[Version]:
    """A row meets several of its neighbours at a time, and the math on their results runs on vectors."""
    if version.is_in_blocks or version.is_for_few or version.is_rare or version.space.steps:
        return version
    own, space = replace(version, labels=version.labels.copy()), version.space
    products: list[Product] = []

    def rule(total: Value) -> Value | None:
        if not isinstance(total, Reduction) or not (found := _with_neighbours(own, total)):
            return None
        sides, rows, columns = found
        products.append(product := _product(space, total, sides, rows, columns))
        own.labels.inherit(total, product)
        own.labels.names.setdefault(product.picks or product, "neighbours")
        if all(isinstance(each, Checked) for each in rows.indices) or not rows.fill:
            return Entry(product)
        filled = rewritten([total], unchanged, own.labels, {rows: rows.fill})[total]
        return where(space.inside(rows.positions), Entry(product), filled)

    own = own.rewritten(rule)
    tests = [bounded("greater_equal", space.volume(each.over), _LEAST_NEIGHBOURS) for each in products]
    tests += [
        bounded("greater_equal", space.volume(each.depth), Named("least lanes", target.lanes)) for each in products
    ]
    if not products or (test := every(dict.fromkeys(tests))) is FALSE:
        return version
    return [_with_weights_stored(own).when(test, "long_neighbours"), version]


def _with_neighbours(version: Version, total: Reduction) -> tuple[Sides, Lookup, tuple[str, ...]] | None:
    """With the take of the rows, and the axes that count them."""
    if not is_float_sum(total) or len(total.over) != 1 or total.within:
        return None
    [term], [depth] = total.terms, total.over
    parts = walk([term], lambda each: each.args if isinstance(each, Pointwise) else ())
    for rows in (each for each in parts if isinstance(each, Lookup) and _is_of_rows(version, each, depth)):
        if not (sides := beside(term, rows)) or depth not in sides.left.axes:
            continue
        columns = version.space.ordered(axes_of(rows.indices) - sides.left.axes)
        # With axes of its own, what is taken is a matrix.
        if columns and rows.table.axes <= sides.left.axes and {OUTER, INNER}.isdisjoint(columns):
            return sides, rows, columns
    return None


def _is_of_rows(version: Version, take: Lookup, depth: str) -> bool:
    source = take.table.source
    if not isinstance(source, Load) or not is_of_an_input(take) or not take.fill or take.fill.axes:
        return False
    if source.kind != "float" or version.op.tensor(source.place.name).omittable:
        return False
    *outer, last = source.place.indices
    is_along_rows = last is Index(depth) and source.place.strides[-1] is ONE and depth not in take.table.over
    return is_along_rows and depth not in axes_of([*outer, *take.indices])


def _product(space: Space, total: Reduction, sides: Sides, rows: Lookup, columns: tuple[str, ...]) -> Product:
    assert isinstance(rows.table.source, Load)
    place = rows.table.source.place
    strides = dict(zip(place.indices, place.strides, strict=True))
    offset = joined("add", (call("multiply", at, strides[Index(axis)]) for axis, at in rows.positions.items()), ZERO)
    moving = set(map(Index, (*rows.table.over, *total.over)))
    start = place._replace(indices=tuple(ZERO if index in moving else index for index in place.indices))
    around = total.axes.difference(columns)
    picks = _for_each_step(space, where(space.inside(rows.positions), offset, Const(-1)), columns, around)
    left = _for_each_step(space, sides.left, total.over, around)
    return Product(columns, total.over, left, View(Matrix(start, ONE, ONE)), sides.zeros, picks, row_axes=0)


def _for_each_step(space: Space, value: Value, over: tuple[str, ...], around: frozenset[str]) -> Table:
    """Made anew in the loops outside its own, which would otherwise store it for all its axes."""
    last = max(map(space.rank, value.axes.difference(over)), default=-1)
    return Table(value, over, frozenset(axis for axis in around if space.rank(axis) < last))


def _with_weights_stored(version: Version) -> Version:
    """What is worked out for each neighbour and then scales a row would else be computed one at a time."""
    products = [each for each in version.values() if isinstance(each, Product) and not each.row_axes]
    users = users_of(version, products)
    axes, columns = axes_of(map(Entry, products)), [each.over for each in products]
    scaled = (each for each in users if isinstance(each, Pointwise) and not each.axes <= axes)
    weights = {arg for each in scaled for arg in each.args if isinstance(arg, Pointwise) and arg.kind == "float"}
    # The outermost first, so that those within it are still the same values.
    for weight in (each for each in reversed(users) if each in weights and each.axes <= axes):
        if over := next((each for each in columns if weight.axes.issuperset(each)), None):
            stored = Entry(Table(weight, over))
            version.labels.inherit(weight, stored.table)
            version = version.rewritten(unchanged, {weight: stored})
    return version
