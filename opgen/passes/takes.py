"""Spares a `take` the table that it would otherwise read from."""

from __future__ import annotations

from opgen.loops.algebra import ONE, TRUE, call, rewritten, unchanged, where, zero
from opgen.loops.gathers import gather
from opgen.loops.values import Checked, Last, Load, Lookup, Present, Reduction, Table, Value
from opgen.loops.version import Version
from opgen.passes.costs import total_cost
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Cast, Const, Convert, Index, Pointwise, Scan
from opgen.targets.target import Target

_CHEAP = 8


def read_final_states(version: Version, target: Target) -> Version:
    """The last step of a scan is the state that its loop ends with."""

    def rule(value: Value) -> Value | None:
        match value:
            case Lookup(Table(Scan(axis) as scan, (along,)), (position,), fill) if along == axis and fill:
                final = call("subtract", version.space.extent(axis), ONE)
                if position is final and fill is scan.initial:
                    return Last(scan)
                if (position.value if isinstance(position, Checked) else position) is final:
                    return where(version.space.inside({axis: position}), Last(scan), fill)
        return None

    return version.rewritten(rule)


def move_takes_to_loads(version: Version, target: Target) -> Version:
    """A `take` of pointwise math becomes that math on takes of its inputs, unless storing it would be cheaper."""

    def rule(lookup: Value) -> Value | None:
        if not isinstance(lookup, Lookup) or _is_of_an_input(lookup) or not lookup.fill:
            return None
        source, positions = lookup.table.source, lookup.positions

        def varies(value: Value) -> bool:
            return not value.axes.isdisjoint(positions)

        reached = walk([source], lambda value: value.args if varies(value) and not isinstance(value, Load) else ())
        varying = list(filter(varies, reached))
        if not all(isinstance(value, Load | Index | Pointwise | Convert | Cast | Reduction) for value in varying):
            return None
        reads_more = any(position.axes - source.axes for position in positions.values())
        # A few entries of a product are computed by themselves, rather than picked from all of it.
        reduced = {axis for value in varying if isinstance(value, Reduction) for axis in value.over}
        if reduced and (
            reads_more or any(not each.axes.isdisjoint([*positions, *reduced]) for each in positions.values())
        ):
            return None
        if reads_more and total_cost(varying) > _CHEAP:
            return None
        known = {value: value for value in reached if not varies(value)}
        known.update({Index(axis): position for axis, position in positions.items()})
        for load in (value for value in varying if isinstance(value, Load)):
            own = tuple(axis for axis in positions if axis in load.axes)
            known[load] = Lookup(Table(load, own), tuple(map(positions.__getitem__, own)), zero(load.kind))
        moved = rewritten([source], unchanged, version.labels, known)[source]
        return call("where", version.space.inside(positions), moved, lookup.fill)

    return version.rewritten(rule)


def _is_of_an_input(lookup: Lookup) -> bool:
    source = lookup.table.source
    return isinstance(source, Load) and all(Index(axis) in source.place.indices for axis in lookup.table.over)


def gather_in_place(version: Version, target: Target) -> Version:
    """A `take` of an input reads the input itself."""

    def rule(lookup: Value) -> Value | None:
        if not isinstance(lookup, Lookup) or not _is_of_an_input(lookup):
            return None
        load, fill = lookup.table.source, lookup.fill or zero(lookup.kind)
        assert isinstance(load, Load)
        stored = [index.axis for index in load.place.indices if isinstance(index, Index)]
        if stored[-1] != lookup.table.over[-1] and load.axes == set(lookup.table.over):
            # Another pass has asked for a copy in this order.
            return None
        tensor = version.op.tensor(load.place.name)
        readable: Value = TRUE
        if tensor.default is not None:
            readable = Present(tensor.name)
            default = Const({"bool": bool, "int": int, "float": float}[load.kind](tensor.default))
            fill = where(call("both", call("invert", readable), version.space.inside(lookup.positions)), default, fill)
        return gather(version.space, load.place, lookup.positions, fill, load.kind, readable)

    return version.rewritten(rule)
