"""Reads a sum of products as a matrix product: which axes are its rows and columns, and what its operands are."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable

from opgen.loops.algebra import call, factors_of
from opgen.loops.linear import linear
from opgen.loops.space import INNER, OUTER, Space
from opgen.loops.values import Gather, Load, Lookup, Matrix, Named, Place, Product, Reduction, Table, Value, View
from opgen.loops.version import Version
from opgen.passes.sides import is_float_sum, split
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Convert, Index, Pointwise
from opgen.targets.target import Products

_TINY = 4


def row_multiple(sizes: Products) -> Named:
    """Of rows that fill whole tiles on every instruction set."""
    return Named("row multiple", math.lcm(*sizes.tile_rows.values()))


def panel_columns(sizes: Products) -> Named:
    return Named("packed columns", sizes.packed_columns)


def columns_for(reduction: Reduction, rows: Collection[str], space: Space) -> str | None:
    """The innermost axis that makes it a product with these rows. A window's taps come last."""
    innermost = reversed(space.ordered(reduction.axes.difference(rows, [OUTER, INNER])))
    candidates = sorted(innermost, key=lambda axis: space[axis].is_often_short)
    return next((columns for columns in candidates if is_product(reduction, rows, columns, space)), None)


def products_with(version: Version, rows: tuple[str, ...]) -> dict[Reduction, str]:
    """Each with the axis of its columns."""
    reductions = (value for value in version.values() if isinstance(value, Reduction))
    return {each: columns for each in reductions if (columns := columns_for(each, rows, version.space))}


def is_product(reduction: Reduction, rows: Collection[str], columns: str, space: Space) -> bool:
    if not is_float_sum(reduction) or not reduction.axes.issuperset([*rows, columns]):
        return False
    if _is_tiny(space, reduction.over) or _is_tiny(space, [columns]) or space[columns].is_scalar:
        return False
    if sum(bool(space[axis].most) for axis in reduction.over) > 1:
        return False
    sides = split(reduction.terms[0], rows, columns)
    return bool(sides and sides.left.axes >= {*rows, *reduction.over} and sides.right.axes >= set(reduction.over))


def _is_tiny(space: Space, axes: Iterable[str]) -> bool:
    """Such axes are better written out."""
    volume = space.volume(axes)
    return isinstance(volume, Const) and volume.value <= _TINY


def shared_by_gathers(operand: Value, axes: Collection[str]) -> str | None:
    """One of the axes, if the operand reads at positions that come from data, and those do not depend on it."""
    reads = [value for value in walk([operand]) if isinstance(value, Lookup | Gather)]
    positions = [part for read in reads for part in (read.indices if isinstance(read, Lookup) else [read.offset])]
    scattered = [part for part in positions if any(isinstance(value, Load) for value in walk([part]))]
    shared = [axis for axis in axes if all(axis not in part.axes for part in scattered)]
    return shared[-1] if scattered and shared and len(shared) < len(axes) else None


def as_product(version: Version, reduction: Reduction, rows: str, columns: str) -> Product:
    sides = split(reduction.terms[0], [rows], columns)
    assert sides
    depth = reduction.over
    if last := shared_by_gathers(sides.left, depth):
        depth = (*(axis for axis in depth if axis != last), last)
    elif not view_of(version, sides.right, columns, depth):
        # Lanes run along the last axis as the operand is computed.
        depth = tuple(sorted(depth, key=lambda axis: not _is_tiny(version.space, [axis])))
    # The depth is read as one run, so only its first axis may be shorter than its room.
    depth = tuple(sorted(depth, key=lambda axis: not version.space[axis].most))

    def table(operand: Value, over: tuple[str, ...]) -> Table:
        return Table(operand, over, frozenset().union(*(version.space.extent(axis).axes for axis in over)))

    # Only the right operand is converted as it is packed.
    is_ready = isinstance(sides.left, Load) and version.is_stored_as_computed(sides.left.place.memory)
    left = view_of(version, sides.left, rows, depth) if is_ready else None
    right = view_of(version, sides.right, columns, depth)
    right_order = (columns, *depth) if lies_along_depth(sides.right, columns, depth) else (*depth, columns)
    left_order = (*depth, rows) if lies_along_rows(version, sides.left, rows, depth) else (rows, *depth)
    operands = left or table(sides.left, left_order), right or table(sides.right, right_order)
    return Product((rows, columns), depth, *operands, sides.zeros)


def lies_along_depth(operand: Value, columns: str, depth: tuple[str, ...]) -> bool:
    """Whether the widest of its inputs has the columns further apart than the depth."""
    loads = [value for value in walk([operand]) if isinstance(value, Load) and columns in value.axes]
    widest = max(loads, key=lambda load: len(load.axes), default=None)
    return bool(widest and columns not in widest.place.indices[-1].axes and not widest.axes.isdisjoint(depth))


def lies_along_rows(version: Version, operand: Value, rows: str, depth: tuple[str, ...]) -> bool:
    """Whether it is pointwise in inputs whose rows are side by side."""
    parts = [each for each in walk([operand]) if each.axes.issuperset([rows, *depth])]
    if version.space[rows].is_scalar or not all(isinstance(each, Pointwise | Convert | Load) for each in parts):
        return False
    loads = [each for each in parts if isinstance(each, Load)]
    return bool(loads) and all(each.place.indices[-1] is Index(rows) for each in loads)


def view_of(version: Version, operand: Value, axis: str, depth: tuple[str, ...]) -> View | None:
    """If it is an input that advances evenly along its own axis, and along the depth taken as one axis."""
    load = operand.value if isinstance(operand, Convert) else operand
    if not isinstance(load, Load) or load.kind == "bool" or version.op.tensor(load.place.name).omittable:
        return None
    if not load.axes.issuperset([axis, *depth]):
        return None
    starts, strides = [], {}
    for index, stride in zip(load.place.indices, load.place.strides, strict=True):
        if not (form := linear(index, [axis, *depth])) or len(form.slopes) > 1:
            return None
        starts.append(form.rest)
        strides.update({name: call("multiply", stride, slope) for name, slope in form.slopes.items()})
    for outer, inner in zip(depth, depth[1:], strict=False):
        expected = call("multiply", version.space.extent(inner), strides[inner])
        if Counter(factors_of(strides[outer])) != Counter(factors_of(expected)):
            return None
    return View(Matrix(Place(load.place.memory, tuple(starts), load.place.strides), strides[axis], strides[depth[-1]]))
