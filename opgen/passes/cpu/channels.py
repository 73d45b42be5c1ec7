"""Takes that read many channels at each position."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, TRUE, bounded, call, every, unchanged
from opgen.loops.values import Load, Lookup, Named, Table, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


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
            tests.append(bounded("greater_equal", version.space.extent(channels), least))
            reads = version.space.room(version.space.ordered(lookup.axes))
            tests.append(call("greater_equal", reads, version.space.volume(axes)))
    test = every(dict.fromkeys(tests))
    if not moved:
        return version
    # Otherwise the positions stay in registers for all the channels.
    few = replace(version, space=innermost) if not version.is_in_blocks else version
    if test is FALSE:
        return few
    transposed = version.rewritten(unchanged, moved)
    return transposed if test is TRUE else [transposed.when(test, "many_channels"), replace(few, is_rare=True)]


def _channels(version: Version, lookup: Lookup) -> str | None:
    load = lookup.table.source
    if not isinstance(load, Load) or not all(isinstance(index, Index) for index in load.place.indices):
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
