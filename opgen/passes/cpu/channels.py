"""Takes that read many channels at each position."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, TRUE, bounded, call, converted, every, unchanged
from opgen.loops.linear import linear
from opgen.loops.values import Load, Lookup, Named, Table, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Convert, Index, Pointwise
from opgen.targets.target import CpuTarget

# An element that is read by itself takes as long as this many take to copy.
_COPIES_FOR_A_READ = Named("copies for a read", 16)


def gather_channels_last(version: Version, target: CpuTarget) -> Version | list[Version]:
    """Where all channels share positions that come from data, reads them as vectors, from a copy that has them last."""
    if version.is_for_few or version.is_rare:
        return version
    moved: dict[Value, Value] = {}
    innermost = version.space
    tests = []
    for lookup in version.values():
        if isinstance(lookup, Lookup) and (channels := _channels(version, lookup)):
            load = lookup.table.source
            assert isinstance(load, Load)
            # The copy is of the whole input, so that threads make it once between them.
            axes = [axis for index in load.place.indices for axis in index.axes]
            over = (*(axis for axis in axes if axis != channels), channels)
            table = Table(load, over)
            version.labels.names.setdefault(table, f"{load.place.name}_by_{channels}")
            moved[lookup] = Lookup(table, tuple(lookup.positions.get(axis, Index(axis)) for axis in over), lookup.fill)
            version.labels.inherit(lookup, moved[lookup])
            innermost = innermost.with_scalar(channels).moved_last(channels)
            least = Named("least channels", target.lanes)
            tests.append(bounded("greater_equal", version.space.capacity(channels), least))
            reads = version.space.room(version.space.ordered(lookup.axes))
            tests.append(call("greater_equal", reads, version.space.room(axes)))
    test = every(dict.fromkeys(tests))
    if not moved:
        return version
    # Otherwise the positions stay in registers for all the channels.
    few = replace(version, space=innermost) if not version.is_in_blocks else version
    if test is FALSE:
        return few
    transposed = version.rewritten(unchanged, moved)
    return transposed if test is TRUE else [transposed.when(test, "many_channels"), replace(few, is_rare=True)]


def gather_channels_first(version: Version, target: CpuTarget) -> Version | list[Version]:
    """A resize of an image with a few channels last, to planes, permutes the rows of a copy that has planes too."""
    if version.is_for_few or version.is_rare or version.is_in_blocks or len(version.stores) != 1:
        return version
    moved: dict[Value, Value] = {}
    tests = []
    for value in version.values():
        lookup = value.value if isinstance(value, Convert) else value
        if value.kind != "float" or not isinstance(lookup, Lookup) or not _is_resized_to_planes(version, lookup):
            continue
        load = lookup.table.source
        assert isinstance(load, Load) and lookup.fill
        *outer, channels = (axis for index in load.place.indices for axis in index.axes)
        over = (channels, *outer)
        table = Table(converted(load, "float"), over)
        version.labels.names.setdefault(table, f"{load.place.name}_in_planes")
        positions = tuple(lookup.positions.get(axis, Index(axis)) for axis in over)
        moved[value] = Lookup(table, positions, converted(lookup.fill, "float"))
        version.labels.inherit(value, moved[value])
        reads = call("multiply", version.space.room(version.space.ordered(lookup.axes)), _COPIES_FOR_A_READ)
        tests.append(bounded("less", version.space.extent(channels), Named("least channels", target.lanes)))
        tests.append(call("greater_equal", reads, version.space.volume(over)))
    if not moved or (test := every(dict.fromkeys(tests))) is FALSE:
        return version
    planar = replace(version, space=version.space.with_short(channels)).rewritten(unchanged, moved)
    return planar if test is TRUE else [planar.when(test, "few_channels"), version]


def _is_resized_to_planes(version: Version, lookup: Lookup) -> bool:
    load, stored = lookup.table.source, version.stores[0].place.indices[-1:]
    if not isinstance(load, Load) or load.kind == "bool" or not lookup.fill or len(load.place.indices) < 2:
        return False
    *_, row, channels = indices = load.place.indices
    if not all(isinstance(index, Index) for index in indices) or not channels.axes.isdisjoint(lookup.table.over):
        return False
    along = [position for axis, position in lookup.positions.items() if Index(axis) is row]
    if len(along) != 1 or channels in stored or not channels.axes.isdisjoint(axes_of(lookup.indices)):
        return False
    return bool(stored) and along[0].axes == stored[0].axes and not linear(along[0], along[0].axes)


def _is_plain(version: Version, index: Value) -> bool:
    """An axis's own index, or where a block of it starts."""
    match index:
        case Pointwise("multiply", (Index(), size)):
            return any(axis.most is size for axis in version.space.axes)
    return isinstance(index, Index)


def _channels(version: Version, lookup: Lookup) -> str | None:
    load = lookup.table.source
    if not isinstance(load, Load) or not all(_is_plain(version, index) for index in load.place.indices):
        return None
    if lookup.fill is None or not load.place.indices or load.place.indices[-1].axes.isdisjoint(lookup.table.over):
        return None
    below = walk(lookup.indices)
    if not any(isinstance(value, Load) for value in below) or any(isinstance(value, Lookup) for value in below):
        return None
    shared = [
        axis
        for axis in version.space.ordered(lookup.table.axes)
        if all(axis not in each.axes for each in lookup.indices)
    ]
    return shared[-1] if shared else None
