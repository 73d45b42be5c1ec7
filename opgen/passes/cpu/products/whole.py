"""Matrix products that cannot run a block at a time."""

from __future__ import annotations

from opgen.loops.space import OUTER
from opgen.loops.values import Entry, Reduction, Scattered, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, users_of
from opgen.passes.cpu.products.factors import as_product, columns_for
from opgen.targets.target import CpuTarget


def multiply_whole(version: Version, target: CpuTarget) -> Version:
    """A product that a `take` or a scatter reads across, or that stands beside a `for`, is made all at once."""
    space = version.space
    if version.is_for_few or (version.is_in_blocks and not space.steps):
        return version
    scalar = {axis.name for axis in space.axes if axis.is_scalar or axis.most}

    def shape_of(value: Value) -> tuple[str, str] | None:
        if not isinstance(value, Reduction) or not value.axes.isdisjoint(scalar):
            return None
        for rows in space.ordered(value.axes - {OUTER}):
            if columns := columns_for(value, [rows], space):
                return rows, columns
        return None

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
