"""Transposed convolutions: a scatter of a product, in which each pixel sends a value for each tap."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from opgen.loops.algebra import ONE, at, call, rewritten
from opgen.loops.naming import index_name
from opgen.loops.space import INNER, OUTER, Axis
from opgen.loops.values import Element, Load, Named, Place, Reduction, Scattered, Value
from opgen.loops.version import Version
from opgen.passes.blocks import Blocks, bound_by, in_blocks, stores_in_blocks, users_of, value_in_blocks
from opgen.passes.cpu.products.factors import as_product, is_product
from opgen.passes.sides import is_float_sum, split
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


class _Spread(NamedTuple):
    table: Scattered
    total: Reduction
    channel: str
    taps: tuple[str, ...]
    pixels: tuple[str, ...]


class _Run(NamedTuple):
    """A block of one axis with all of some others, as one axis."""

    name: str
    axes: tuple[str, ...]
    first: Value
    place: Value
    """Along this axis, for the indices of its parts."""


def multiply_and_spread(version: Version, target: CpuTarget) -> Version:
    """One product gives a block of channels' taps for a block of pixels, which are scattered while in cache."""
    tables = (value for value in version.values() if isinstance(value, Scattered))
    if version.is_in_blocks or not (found := next(filter(None, (_spread(version, each) for each in tables)), None)):
        return version
    sizes, space, table = target.products, version.space, found.table
    taps, width = (call("maximum", space.volume(axes), ONE) for axes in (found.taps, found.pixels[1:]))
    channels = call("ceiling_divide", Named("spread rows", sizes.chained_rows), taps)
    lines = call("ceiling_divide", Named("spread columns", sizes.result_room // sizes.chained_rows), width)
    version, down = in_blocks(version, (found.channel,), channels)
    version, across = in_blocks(version, found.pixels[:1], lines)
    space = version.space
    if space.rank(across.outer) > space.rank(down.inner):
        space = space.moved(across.outer, before=down.inner)
    # The scatter then reads along a row of the product, and does not load what it has only just stored.
    for tap in found.taps:
        space = space.moved(tap, before=across.inner)
    # Lanes along channels that are not the last axis would each scatter to a plane of their own.
    version = replace(version, space=space if found.channel in table.kept else space.with_scalar(down.inner))
    version, rows = _run(version, down, found.taps)
    version, columns = _run(version, across, found.pixels[1:])

    term = found.total.terms[0]
    for run in (rows, columns):
        term = _read_straight(version, term, run)
        if not term.axes.isdisjoint(run.axes):
            version, term = replace(version, space=version.space.with_scalar(run.name)), _divided(version, term, run)
    product = as_product(version, replace(found.total, terms=(term,)), rows.name, columns.name)
    version.labels.inherit(found.total, product)
    own = {axis: each for axis, each in zip(table.over, table.positions, strict=True) if axis != found.channel}
    spread = replace(
        table,
        term=Element(product, (rows.place, columns.place), None),
        over=(down.inner, *own),
        positions=(Index(down.inner), *(value_in_blocks(version, each, across) for each in own.values())),
        consumed=version.space.ordered({*table.consumed, across.outer, across.inner} - {found.pixels[0]}),
        kept=(down.inner, *(axis for axis in table.kept if axis != found.channel)),
    )
    version.labels.inherit(table, spread)
    version = version.rewritten(lambda value: spread if value is table else None)
    return stores_in_blocks(version, down, {spread})


def _spread(version: Version, table: Scattered) -> _Spread | None:
    total, space = table.term, version.space
    if table.how != "sum" or not isinstance(total, Reduction) or not is_float_sum(total):
        return None
    consumed, users = space.ordered(table.consumed), users_of(version, {table})
    if not total.axes.issuperset(consumed) or {OUTER, INNER}.intersection(consumed):
        return None
    if set(users_of(version, {total})) != {table, *users}:
        return None
    moving = axes_of(each for axis, each in zip(table.over, table.positions, strict=True) if axis not in table.kept)
    free = total.axes - {*consumed, *moving, *(set(table.over) - set(table.kept)), OUTER, INNER}
    for channel in reversed(space.ordered(free)):
        for last in reversed(consumed):
            if not is_product(total, [channel], last, space) or not (sides := split(total.terms[0], [channel], last)):
                continue
            taps = tuple(axis for axis in consumed if axis not in sides.right.axes)
            pixels = tuple(axis for axis in consumed if axis not in sides.left.axes)
            if taps and len(taps) + len(pixels) == len(consumed):
                return None if channel in bound_by(users) else _Spread(table, total, channel, taps, pixels)
    return None


def _run(version: Version, blocks: Blocks, rest: tuple[str, ...]) -> tuple[Version, _Run]:
    space, [axis] = version.space, blocks.positions
    inner, length, name = space[blocks.inner], space.volume(rest), f"{'*'.join((axis, *rest))} run"
    assert inner.most
    extent, most = (call("multiply", each, length) for each in (inner.extent, inner.most))
    place: Value = Index(blocks.inner)
    for each in rest:
        place = call("add", call("multiply", place, space.extent(each)), Index(each))
    first = call("multiply", call("multiply", Index(blocks.outer), inner.most), length)
    version.labels.names.setdefault(first, f"first_{index_name(name)}")
    space = space.with_axis(Axis(name, extent, most), before=blocks.inner)
    return replace(version, space=space), _Run(name, (axis, *rest), first, place)


def _read_straight(version: Version, value: Value, run: _Run) -> Value:
    """An input that has the run's axes side by side is read along the run."""
    indices, count = tuple(map(Index, run.axes)), len(run.axes)

    def straight(load: Value) -> Value | None:
        if not isinstance(load, Load) or indices[0] not in load.place.indices:
            return None
        memory, own, strides = load.place
        start = own.index(indices[0])
        if own[start : start + count] != indices:
            return None
        step, before, after = strides[start + count - 1], slice(start), slice(start + count, None)
        own = (*own[before], run.first, Index(run.name), *own[after])
        return Load(Place(memory, own, (*strides[before], step, step, *strides[after])), load.kind)

    # Within a loop of its own over one of those axes, a load is not at the run's index.
    closed = {each: each for each in walk([value]) if not bound_by([each]).isdisjoint(run.axes)}
    return rewritten([value], straight, version.labels, closed)[value]


def _divided(version: Version, value: Value, run: _Run) -> Value:
    """With the index of each of the run's axes worked out from the run's."""
    position = call("add", run.first, Index(run.name))
    for axis in reversed(run.axes[1:]):
        value = at(value, axis, call("modulo", position, version.space.extent(axis)), version.labels)
        position = call("floor_divide", position, version.space.extent(axis))
    return at(value, run.axes[0], position, version.labels)
