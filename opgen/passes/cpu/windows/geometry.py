"""Reads a take as a window that slides along some axes of its source."""

from __future__ import annotations

from typing import NamedTuple

from opgen.loops.algebra import ONE, ZERO, call, every, joined
from opgen.loops.linear import linear
from opgen.loops.space import Space
from opgen.loops.values import Checked, Load, Lookup, Named, Place, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, users_of
from opgen.runtime.python.math.nodes import Const, Index

# Within these, a padded copy is never much larger than the work that reads it, and no position overflows.
_LARGEST_STRIDE, _LARGEST_DILATION = Named("largest stride", 8), Named("largest dilation", 64)
_LARGEST_OFFSET = Named("largest offset", 2**31)
_MOST_TAPS = Named("most taps", 64)
LINE = Named("line", 16)
"""Each row of a padded copy is a multiple of it."""


class Window(NamedTuple):
    """Along one axis of the source, the position `index(output) * stride + start + tap`."""

    source: str
    output: str
    stride: Value
    slopes: dict[str, Value]
    """Along each axis of taps."""
    start: Value
    is_checked: bool

    @property
    def tap(self) -> Value:
        return joined("add", (call("multiply", Index(axis), slope) for axis, slope in self.slopes.items()), ZERO)

    def span(self, space: Space) -> Value:
        """From the first tap to the last."""
        lasts = {axis: call("subtract", space.extent(axis), ONE) for axis in self.slopes}
        return joined("add", (call("multiply", lasts[axis], slope) for axis, slope in self.slopes.items()), ZERO)

    def reach(self, space: Space, outputs: Value) -> Value:
        """How many positions this many outputs cover."""
        if self.stride is ONE:
            return call("add", outputs, self.span(space))
        moved = call("multiply", call("subtract", outputs, ONE), self.stride)
        return call("add", call("add", moved, self.span(space)), ONE)


def first_window(version: Version) -> tuple[Lookup, list[Window]] | None:
    if len(version.stores) != 1:
        return None
    for value in version.values():
        if isinstance(value, Lookup) and (windows := _windows_of(value, version.stores[0].place)):
            is_free = bound_by(users_of(version, [value])).isdisjoint(window.output for window in windows)
            is_wide = not any(version.space[window.output].is_often_short for window in windows)
            return (value, windows) if is_free and is_wide else None
    return None


def _windows_of(lookup: Lookup, stored: Place) -> list[Window]:
    """Empty unless the last one slides along the last axis of both the input and the output."""
    load = lookup.table.source
    if not isinstance(load, Load) or not lookup.fill or lookup.fill.axes or not stored.indices:
        return []
    windows = []
    for source, position in lookup.positions.items():
        bare = position.value if isinstance(position, Checked) else position
        form, outputs = linear(bare, bare.axes), sorted(bare.axes & stored.axes)
        if not form or len(outputs) != 1 or outputs[0] in lookup.table.axes:
            return []
        slopes = {axis: slope for axis, slope in form.slopes.items() if axis != outputs[0]}
        windows.append(Window(source, outputs[0], form.slopes[outputs[0]], slopes, form.rest, bare is not position))
    axes = [axis for window in windows for axis in [window.output, *window.slopes]]
    last = windows[-1]
    is_last = load.place.indices[-1] is Index(last.source) and stored.indices[-1] is Index(last.output)
    is_apart = len(set(axes)) == len(axes) and lookup.table.axes.isdisjoint(axes)
    return windows if is_last and is_apart and len(axes) > len(windows) else []


def are_small(windows: list[Window], space: Space) -> Value:
    """The test of a call's sizes and attributes under which a padded copy serves."""
    tests = []
    for window in windows:
        tests += _between(1, window.stride, _LARGEST_STRIDE)
        tests += _between(-_LARGEST_OFFSET.value, window.start, _LARGEST_OFFSET)
        for axis, slope in window.slopes.items():
            tests += _between(0, slope, _LARGEST_DILATION)
            has_taps, has_few = _between(1, space.extent(axis), _MOST_TAPS)
            # A filter along one axis may be as long as it likes.
            tests += [has_taps, has_few] if len(windows) > 1 else [has_taps]
        if window.is_checked:
            # The other version reports a position that is outside.
            end = call("add", window.start, window.reach(space, space.extent(window.output)))
            tests += [call("greater_equal", window.start, ZERO), call("less_equal", end, space.extent(window.source))]
    return every(dict.fromkeys(tests))


def _between(low: int, value: Value, high: Named) -> list[Value]:
    bound = Const(high.value) if isinstance(value, Const) else high
    return [call("greater_equal", value, Const(low)), call("less_equal", value, bound)]
