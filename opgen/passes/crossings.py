"""One costly value, reduced along its rows and also along its columns."""

from __future__ import annotations

import itertools

from opgen.loops.space import INNER, OUTER
from opgen.loops.values import Named, Reduction, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, in_blocks, merges_in_blocks, rows_in_blocks, users_of
from opgen.passes.costs import total_cost
from opgen.runtime.python.math.graph import walk
from opgen.targets.target import Target

_ROWS = Named("rows at a time", 16)
_WORTH_SHARING = 8
_MOST_TRIED = 16


def block_crossing_reductions(version: Version, target: Target) -> Version:
    """Makes both reductions in one pass, a block of rows at a time, so that the value is never stored whole."""
    if version.is_in_blocks:
        return version
    reductions = [value for value in version.values() if isinstance(value, Reduction) and len(value.over) == 1]
    for down, across in itertools.permutations(reductions[-_MOST_TRIED:], 2):
        (rows,), (columns,) = down.over, across.over
        if rows not in across.axes or columns not in down.axes or {rows, columns} & {OUTER, INNER}:
            continue
        below_down, below_across = walk(down.terms), walk(across.terms)
        shared = {value for value in below_down if value.axes >= {rows, columns}}.intersection(below_across)
        if down in below_across or across in below_down or not _is_costly(shared):
            continue
        others = (user for user in users_of(version, shared) if not merges_in_blocks(user))
        if rows not in bound_by(others) and (
            version.space.ordered([rows, columns])[0] == rows or not merges_in_blocks(across)
        ):
            version, blocks = in_blocks(version, (rows,), _ROWS)
            return rows_in_blocks(version, blocks, shared, [columns])
    return version


def _is_costly(values: set[Value]) -> bool:
    return any(isinstance(value, Reduction) for value in values) or total_cost(values) >= _WORTH_SHARING
