"""Products of integers that are quicker as plain loops over a small tile than in packed panels."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.values import Load, Named, Reduction
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by
from opgen.passes.cpu.groups import jammed
from opgen.passes.cpu.products.factors import lies_along_depth
from opgen.passes.sides import split
from opgen.runtime.python.math.graph import walk

_TILE_ROWS, _TILE_COLUMNS = Named("rows in a tile", 4), Named("columns in a tile", 2)
_MOST_TILED_VALUES = 100


def with_integers_in_tiles(version: Version, rows: tuple[str, ...], products: dict[Reduction, str]) -> Version | None:
    """Integer weights are widened once for several rows, and never stored."""
    if len(rows) != 1 or len(products) != 1 or len(version.stores) != 1 or len(version.values()) > _MOST_TILED_VALUES:
        return None
    [(total, columns)] = products.items()
    sides = split(total.terms[0], rows, columns)
    if not sides or not bound_by(version.values()).isdisjoint([*rows, columns]):
        return None
    is_widened = any(isinstance(each, Load) and each.kind == "int" for each in walk([sides.right]))
    if not is_widened or not lies_along_depth(sides.right, columns, total.over):
        return None
    version = jammed(jammed(version, rows[0], _TILE_ROWS), columns, _TILE_COLUMNS)
    down, across = f"{rows[0]} group", f"{columns} group"
    return replace(version, space=version.space.moved(across, before=down).with_short(down))
