"""Products whose operands and result all end in the same axis, so that no matrix has its elements side by side."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import call, unchanged
from opgen.loops.space import INNER, OUTER
from opgen.loops.values import Entry, Load, Named, Product, Reduction, Table
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, in_blocks, stores_in_blocks
from opgen.passes.cpu.products.factors import panel_columns, row_multiple
from opgen.passes.sides import is_float_sum, split
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import Products

# More would be quicker to transpose, but the copies would be as large as the inputs.
_MATRICES_TOGETHER = Named("matrices together", 8)


def with_batch_last(
    version: Version, rows: tuple[str, ...], products: dict[Reduction, str], sizes: Products
) -> Version | None:
    """Several matrices at a time are transposed out of each operand, and their results are transposed back."""
    if len(rows) != 1 or len(version.stores) != 1 or list(products) != _sums_in(version):
        return None
    [(total, columns), *others] = products.items()
    sides, last = split(total.terms[0], rows, columns), version.stores[0].place.indices[-1]
    if others or not sides or not isinstance(last, Index) or last.axis in (OUTER, INNER):
        return None
    if not all(isinstance(side, Load) and side.place.indices[-1] is last for side in (sides.left, sides.right)):
        return None
    if not bound_by(version.values()).isdisjoint([*rows, columns, last.axis]):
        return None
    return _from_copies(version, (last.axis, rows[0], columns), sizes)


def _sums_in(version: Version) -> list[Reduction]:
    return [each for each in version.values() if isinstance(each, Reduction) and is_float_sum(each)]


def _from_copies(version: Version, axes: tuple[str, str, str], sizes: Products) -> Version:
    height, width = (version.space.extent(axis) for axis in axes[1:])
    lengths = (
        _MATRICES_TOGETHER,
        call("block_length", height, Named("batched rows", sizes.chained_rows), row_multiple(sizes)),
        call("block_length", width, Named("batched columns", sizes.crossing_columns), panel_columns(sizes)),
    )
    inner: list[str] = []
    for axis, length in zip(axes, lengths, strict=True):
        version, blocks = in_blocks(version, (axis,), length)
        version = stores_in_blocks(version, blocks, _sums_in(version))
        inner.append(blocks.inner)
        first = min([*inner, *axes], key=version.space.rank)
        version = replace(version, space=version.space.moved(blocks.outer, before=first))
    (matrices, rows, columns), [total] = inner, _sums_in(version)
    sides = split(total.terms[0], [rows], columns)
    assert sides
    left, right = Table(sides.left, (matrices, rows, *total.over)), Table(sides.right, (matrices, *total.over, columns))
    product = Product((rows, columns), total.over, left, right, sides.zeros, within=frozenset([matrices]))
    version.labels.inherit(total, product)
    return version.rewritten(unchanged, {total: Entry(Table(Entry(product), (matrices, rows, columns)))})
