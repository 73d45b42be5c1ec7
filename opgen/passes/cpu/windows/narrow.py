"""Windows on planes so small that a vector along a row would be mostly empty."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, TRUE, ZERO, bounded, call, every, is_call, joined, unchanged, where
from opgen.loops.space import INNER, OUTER, Axis
from opgen.loops.values import Entry, Load, Lookup, Named, Place, Table, Value
from opgen.loops.version import Version
from opgen.passes.axes import merged_but_in
from opgen.passes.blocks import bound_by, in_blocks, stores_in_blocks, users_of, value_in_blocks
from opgen.passes.cpu.windows.geometry import CHANNELS, Window, first_window
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import CpuTarget

# A block of channels should stay in the second cache.
_LARGEST_PLANE = Named("largest plane", 1024)


def slide_across_channels(version: Version, target: CpuTarget) -> Version | list[Version]:
    """Where a window's rows are short, its lanes run along channels, from a transposed copy of a block of them."""
    if version.is_in_blocks or version.is_for_few or version.is_rare or not (found := first_window(version)):
        return version
    take, windows, space = found.take, found.along, version.space
    if found.channels or len(windows) < 2 or not (channels := _channels(version, take)):
        return version
    test = every(
        [
            bounded("less_equal", space.extent(windows[-1].output), Named("narrow row", target.lanes)),
            bounded("greater_equal", space.extent(channels), Named("least channels", target.lanes)),
            bounded("less_equal", space.volume(take.table.over), _LARGEST_PLANE),
        ]
    )
    if test is FALSE:
        return version
    across = _across(version, take, windows, channels)
    return across if test is TRUE else [across.when(test, "small_planes"), version]


def _channels(version: Version, take: Lookup) -> str | None:
    """The axis that the planes follow each other along, in the input and in the output."""
    load, stored = take.table.source, version.stores[0].place
    count = len(take.table.over)
    if not isinstance(load, Load):
        return None
    if {*load.place.indices[-count:]} != {*map(Index, take.table.over)} or len(load.place.indices) == count:
        return None
    index = load.place.indices[-count - 1]
    if not isinstance(index, Index) or index not in stored.indices or index.axis in (OUTER, INNER):
        return None
    return None if index.axis in bound_by(users_of(version, [take])) else index.axis


def _across(version: Version, take: Lookup, windows: list[Window], channels: str) -> Version:
    load, space, count = take.table.source, version.space, len(take.table.over)
    assert isinstance(load, Load)
    plane = " by ".join(take.table.over)
    space = space.with_axis(Axis(plane, space.volume(take.table.over), is_scalar=True), before=take.table.over[0])
    version, blocks = in_blocks(replace(version, space=space), (channels,), CHANNELS)

    memory, indices, strides = load.place
    flat = Load(Place(memory, (*indices[:-count], Index(plane)), (*strides[:-count], strides[-1])), load.kind)
    copy = Table(value_in_blocks(version, flat, blocks), (plane, blocks.inner))
    version.labels.names.setdefault(copy, f"{memory}_by_{channels}")
    steps = dict(zip(indices, strides, strict=True))
    offset = joined("add", (call("multiply", at, steps[Index(axis)]) for axis, at in take.positions.items()), ZERO)
    tap = Lookup(copy, (where(space.inside(take.positions), offset, Const(-1)), Index(blocks.inner)), take.fill)
    version.labels.inherit(take, tap)
    version = stores_in_blocks(version, blocks, [take])
    version = version.rewritten(unchanged, {value_in_blocks(version, take, blocks): tap})

    moving = [axis for window in windows for axis in (window.output, *window.slopes)]
    version, runs = merged_but_in(version, tap, moving)
    taps = {name for name, parts in runs.items() if any(parts[0] in window.slopes for window in windows)}
    pixels = {Index(name) for name in runs.keys() - taps}

    def stored(value: Value) -> Value | None:
        """Or each tap would divide again."""
        is_part = is_call(value, "floor_divide", "modulo") and value.args[0] in pixels
        return Entry(Table(value, tuple(value.axes))) if is_part and len(value.axes) == 1 else None

    return replace(version, space=version.space.with_scalar(*taps)).rewritten(stored)
