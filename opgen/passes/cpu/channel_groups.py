"""Statistics of short groups of channels that lie last, as in a GroupNorm with channels last."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from opgen.loops.algebra import FALSE, TRUE, bounded, call, every
from opgen.loops.space import INNER, OUTER, Axis
from opgen.loops.statements import Statement, Store
from opgen.loops.values import Entry, Load, Lookup, Named, Place, Reduction, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import MERGES, bound_by, in_blocks, value_in_blocks
from opgen.runtime.python.math.graph import with_args
from opgen.runtime.python.math.nodes import Cast, Choice, Convert, Index, Pointwise
from opgen.targets.target import CpuTarget

_LEAST_LONG_GROUP, _GROUPS_TOGETHER = Named("least long group", 64), Named("groups together", 16)
_LEAST_PIXELS = Named("least pixels", 16)


class _Layout(NamedTuple):
    """The last three axes of the widest tensors."""

    pixels: str
    groups: str
    channels: str


def run_across_groups(version: Version, target: CpuTarget) -> Version | list[Version]:
    """Lanes run along the channels of several groups. Each sums its own pixels, and a group then adds up its lanes."""
    if version.is_in_blocks or version.is_for_few or version.is_rare or not (layout := _layout_of(version)):
        return version
    own = _with_sums_joined(replace(version, labels=version.labels.copy()), layout)
    is_short = bounded("less", version.space.extent(layout.channels), _LEAST_LONG_GROUP)
    if not _suits(own, layout) or (test := every([is_short, *_tests_of_pixels(own, layout)])) is FALSE:
        return version
    across = _Across(own, layout).version
    return across if test is TRUE else [across.when(test, "short_groups"), version]


def _tests_of_pixels(version: Version, layout: _Layout) -> list[Value]:
    """Adding up a group's lanes is slow, so each must stand for many pixels. The taps of a pooling are too few."""
    counts = (
        version.space.volume(axis for axis in each.over if axis != layout.channels) for each in _sums(version, layout)
    )
    return [bounded("greater_equal", count, _LEAST_PIXELS) for count in dict.fromkeys(counts)]


def _sums(version: Version, layout: _Layout) -> list[Reduction]:
    return [each for each in version.values() if isinstance(each, Reduction) and layout.pixels in each.over]


def _layout_of(version: Version) -> _Layout | None:
    widest = max((each.place.indices for each in version.values() if isinstance(each, Load)), key=len, default=())
    axes = [index.axis for index in widest[-3:] if isinstance(index, Index) and index.axis not in (OUTER, INNER)]
    return _Layout(*axes) if len(axes) == 3 else None


def _with_sums_joined(version: Version, layout: _Layout) -> Version:
    def rule(value: Value) -> Value | None:
        match value:
            case Reduction(how, over, (Reduction() as inner,)) if inner.how == how and layout.pixels in over:
                return replace(inner, over=version.space.ordered([*over, *inner.over]))
        return None

    return version.rewritten(rule)


def _suits(version: Version, layout: _Layout) -> bool:
    """Whether all that has pixels is pointwise in those three axes, and has statistics of each group."""
    values, indices = version.values(), tuple(map(Index, layout))
    inside = [each for each in values if layout.pixels in each.axes and not isinstance(each, Index)]
    loads = [each for each in inside if isinstance(each, Load)]
    readers = [each for each in values if each not in loads and any(layout.pixels in arg.axes for arg in each.args)]
    sums = _sums(version, layout)
    stored = (each.place for each in version.stores if layout.pixels in each.place.axes)
    places = [*(each.place for each in loads), *stored]
    return (
        all(place.indices[-3:] == indices for place in places)
        and all(isinstance(each, Pointwise | Convert | Cast | Choice) or each in sums for each in readers)
        and all(each.axes.issuperset(layout) for each in inside)
        and all(each.how in MERGES and each.terms[0] in inside for each in sums)
        and layout.groups not in bound_by(values)
        and not any(isinstance(each, Table) for each in values)
        and any(
            layout.groups in each.axes and layout.channels not in each.axes for each in values if each.kind == "float"
        )
        and bool(sums)
    )


class _Across:
    def __init__(self, version: Version, layout: _Layout) -> None:
        self._layout, self._run = layout, f"{layout.groups}*{layout.channels} run"
        version, self._blocks = in_blocks(version, (layout.groups,), _GROUPS_TOGETHER)
        space, self._count = version.space, version.space.extent(layout.channels)
        extent, most = (
            call("multiply", each, self._count) for each in (space.extent(self._blocks.inner), _GROUPS_TOGETHER)
        )
        space = space.with_axis(Axis(self._run, extent, most), before=self._blocks.inner)
        self._version = replace(version, space=space.moved(self._blocks.outer, before=layout.pixels))
        self._done: dict[Value, Value] = {}

    @property
    def version(self) -> Version:
        for value in self._version.values():
            self._done[value] = self._converted(value)
            self._version.labels.inherit(value, self._done[value])
        return self._version.with_body(map(self._statement, self._version.body))

    def _statement(self, statement: Statement) -> Statement:
        if not isinstance(statement, Store):
            return statement
        target = self._converted(Load(statement.place, "float"))
        assert isinstance(target, Load)
        is_wide = self._layout.pixels in statement.place.axes
        value = self._along_run(statement.value) if is_wide else self._done[statement.value]
        return Store(target.place, value, statement.guard)

    def _converted(self, value: Value) -> Value:
        """What has pixels runs along the channels of a block's groups, and the rest along its groups."""
        pixels, groups, channels = self._layout
        if isinstance(value, Load) and pixels in value.axes:
            return Load(self._place_along_run(value.place), value.kind)
        if isinstance(value, Load | Index):
            return value_in_blocks(self._version, value, self._blocks)
        if pixels in value.axes:
            return with_args(value, self._along_run)
        if not isinstance(value, Reduction) or pixels not in value.over:
            return with_args(value, self._done.__getitem__)
        over = tuple(axis for axis in value.over if axis != channels)
        lanes = Table(Reduction(value.how, over, tuple(map(self._along_run, value.terms))), (self._run,))
        place = call("add", call("multiply", Index(self._blocks.inner), self._count), Index(channels))
        own: Value = Lookup(lanes, (place,), None)
        return Reduction(value.how, (channels,), (own,)) if channels in value.over else own

    def _along_run(self, value: Value) -> Value:
        pixels, groups, channels = self._layout
        done = self._done[value]
        if pixels in value.axes or value.axes.isdisjoint([groups, channels]):
            return done
        if isinstance(value, Load) and value.place.indices[-2:] == (Index(groups), Index(channels)):
            return Load(self._place_along_run(value.place), value.kind)
        parts = {self._blocks.inner: "floor_divide", channels: "modulo"}
        over = tuple(axis for axis in parts if axis in done.axes)
        indices = tuple(call(parts[axis], Index(self._run), self._count) for axis in over)
        within = frozenset([self._blocks.outer])
        return Entry(Table(Lookup(Table(done, over, within), indices, None), (self._run,), within))

    def _place_along_run(self, place: Place) -> Place:
        first = call("multiply", Index(self._blocks.outer), _GROUPS_TOGETHER)
        return place._replace(indices=(*place.indices[:-2], first, Index(self._run)))
