"""Products whose left operand is itself an outer product, as in a bilinear form, and so far larger than the inputs."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ONE, call, unchanged
from opgen.loops.values import WHOLE_LOOPS, Load, Lookup, Named, Reduction, Value
from opgen.loops.version import Version
from opgen.passes.blocks import in_blocks, value_in_blocks
from opgen.passes.costs import total_cost
from opgen.passes.cpu.products.factors import columns_for
from opgen.passes.sides import split
from opgen.runtime.python.math.graph import walk
from opgen.targets.target import Products

# Each block of columns makes its slabs again. A costlier operand is better made once, and stored whole.
_MOST_COST = 8


def in_slabs(version: Version, rows: str, sizes: Products) -> tuple[Version, str]:
    """Cuts the depth, so that each slab of that operand is used while it is in cache. With the axis of the slabs."""
    sums = [each for each in version.values() if isinstance(each, Reduction)]
    if len(sums) != 1 or not _has_outer_operand(version, total := sums[0], rows):
        return version, ""
    first, *rest = total.over
    each = call("maximum", version.space.volume(rest), ONE)
    version, slabs = in_blocks(version, (first,), call("ceiling_divide", Named("slab", sizes.packed_depth), each))
    part = Reduction("sum", (slabs.inner, *rest), (value_in_blocks(version, total.terms[0], slabs),))
    version.labels.inherit(total, part)
    version = replace(
        version, space=version.space.moved(slabs.outer, before=min([rows, slabs.inner], key=version.space.rank))
    )
    return version.rewritten(unchanged, {total: Reduction("sum", (slabs.outer,), (part,))}), slabs.outer


def _has_outer_operand(version: Version, total: Reduction, rows: str) -> bool:
    if len(total.over) < 2 or any(version.space[axis].most for axis in total.over):
        return False
    columns = columns_for(total, [rows], version.space)
    if not columns or not (sides := split(total.terms[0], [rows], columns)):
        return False
    parts: list[Value] = walk([sides.left])
    if any(isinstance(each, (Lookup, *WHOLE_LOOPS)) for each in parts):
        return False
    if total_cost(each for each in parts if each.axes.issuperset(total.over)) > _MOST_COST:
        return False
    return not any(isinstance(each, Load) and each.axes.issuperset(total.over) for each in parts)
