"""Matrix products that cannot run a block at a time."""

from __future__ import annotations

import itertools

from opgen.loops.algebra import unchanged
from opgen.loops.space import INNER, OUTER
from opgen.loops.values import Entry, Load, Reduction, Scattered, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, users_of
from opgen.passes.cpu.products.factors import as_product, columns_for, is_product
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


def multiply_whole(version: Version, target: CpuTarget) -> Version:
    """A product that a `take` or a scatter reads across, or that stands beside a `for`, is made all at once."""
    space = version.space
    if version.is_for_few:
        return version
    if version.is_in_blocks and not space.steps:
        return _multiply_stored(version)
    scalar = {axis.name for axis in space.axes if axis.is_scalar or axis.most}

    def shape_of(value: Value) -> tuple[str, str] | None:
        if not isinstance(value, Reduction) or not value.axes.isdisjoint(scalar):
            return None
        shapes = [
            (rows, columns)
            for rows in space.ordered(value.axes - {OUTER})
            if (columns := columns_for(value, [rows], space))
        ]
        if not shapes:
            return None
        # Of the rows that go with the same columns, those along which an operand lies are the quickest to read.
        lasts = {each.place.indices[-1] for each in walk([value]) if isinstance(each, Load) and each.place.indices}
        return next((each for each in shapes if each[1] == shapes[0][1] and Index(each[0]) in lasts), shapes[0])

    def is_read_across(value: Value, axes: tuple[str, str]) -> bool:
        readers = (each for each in users_of(version, {value}) if isinstance(each, Table | Scattered))
        return not bound_by(readers).isdisjoint(axes)

    shapes = {value: shape for value in version.values() if (shape := shape_of(value))}
    wanted = {shape for value, shape in shapes.items() if space.steps or is_read_across(value, shape)}

    def to_product(value: Value) -> Value | None:
        if not isinstance(value, Reduction) or not (shape := shape_of(value)) or shape not in wanted:
            return None
        product = as_product(version, value, *shape)
        version.labels.inherit(value, product)
        return Entry(product)

    return version.rewritten(to_product) if wanted else version


def _multiply_stored(version: Version) -> Version:
    """The products that the blocks left out, where an operand or an output has room for all of one anyway."""
    space = version.space
    while True:
        homes = [(value.source, value.over) for value in version.values() if isinstance(value, Table)]
        homes += [(store.value, space.ordered(store.place.axes)) for store in version.stores]
        shapes: dict[Value, tuple[str, str]] = {}
        for source, stored in homes:
            axes = [axis for axis in stored if axis not in (OUTER, INNER) and not space[axis].is_scalar]
            for value in walk([source], lambda each: () if isinstance(each, Table) else each.args):
                if isinstance(value, Reduction) and (shape := _shape_among(version, value, axes)):
                    shapes.setdefault(value, shape)
        if not shapes:
            return version
        # The outermost first, since the operands that it stores may hold others.
        total = next(value for value in reversed(version.values()) if value in shapes)
        assert isinstance(total, Reduction)
        product = as_product(version, total, *shapes[total])
        version.labels.inherit(total, product)
        version = version.rewritten(unchanged, {total: Entry(product)})


def _shape_among(version: Version, total: Reduction, axes: list[str]) -> tuple[str, str] | None:
    pairs = itertools.combinations(reversed(axes), 2)
    return next(((rows, columns) for columns, rows in pairs if is_product(total, [rows], columns, version.space)), None)
