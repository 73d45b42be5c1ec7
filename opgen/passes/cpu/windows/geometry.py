"""Reads a take as a window that slides along some axes of its source."""

from __future__ import annotations

from typing import NamedTuple

from opgen.loops.algebra import ONE, ZERO, bounded, call, every, joined
from opgen.loops.slides import Sliding, as_sliding
from opgen.loops.space import INNER, OUTER, Space
from opgen.loops.values import Load, Lookup, Named, Place, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, users_of
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index

# Within these, a padded copy is never much larger than the work that reads it, and no position overflows.
_LARGEST_STRIDE, _LARGEST_DILATION = Named("largest stride", 8), Named("largest dilation", 64)
_LARGEST_OFFSET = Named("largest offset", 2**31)
_MOST_TAPS = Named("most taps", 64)
LINE = Named("line", 16)
"""Each row of a padded copy is a multiple of it."""
CHANNELS = Named("channels together", 64)


class Window(NamedTuple):
    """Along one axis of the source, the position `index(output) * stride + start + tap`."""

    source: str
    output: str
    stride: Value
    slopes: dict[str, Value]
    """Along each axis of taps."""
    start: Value
    sliding: Sliding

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


class Windows(NamedTuple):
    take: Lookup
    along: list[Window]
    channels: str | None
    """The last axis of both the source and the output, if the window does not slide along it."""
    is_summed: bool = False
    """The taps are stored and the places are summed, as in the gradient of a filter."""


def first_window(version: Version) -> Windows | None:
    """All the outputs lie alike and read it, as an activation and the sum that is saved for its gradient do."""
    if len({store.place.indices for store in version.stores}) != 1:
        return None
    for value in version.values():
        if isinstance(value, Lookup) and (found := _windows_of(value, version.stores[0].place, version.space)):
            if not all(value in walk([store.value]) for store in version.stores):
                return None
            kept = [*(window.output for window in found.along), found.channels]
            if not bound_by(users_of(version, [value])).isdisjoint(kept):
                return None
            has_short_outputs = any(version.space[window.output].is_often_short for window in found.along)
            return _as_summed(found) if has_short_outputs else found
    return None


def _as_summed(found: Windows) -> Windows | None:
    if found.channels or any(len(window.slopes) != 1 for window in found.along):
        return None
    swapped = [
        window._replace(output=axis, stride=slope, slopes={window.output: window.stride})
        for window in found.along
        for axis, slope in window.slopes.items()
    ]
    return Windows(found.take, swapped, None, is_summed=True)


def _windows_of(lookup: Lookup, stored: Place, space: Space) -> Windows | None:
    """Only if the source and the output end with the axes of the last window, or with the same channels."""
    source = lookup.table.source
    if not lookup.fill or lookup.fill.axes or not stored.indices or not source.axes:
        return None
    windows = []
    for axis, position in lookup.positions.items():
        sliding, outputs = as_sliding(position, space.extent(axis)), sorted(position.axes & stored.axes)
        if not sliding or len(outputs) != 1 or outputs[0] in lookup.table.axes:
            return None
        form = sliding.form
        slopes = {tap: slope for tap, slope in form.slopes.items() if tap != outputs[0]}
        windows.append(Window(axis, outputs[0], form.slopes[outputs[0]], slopes, form.rest, sliding))
    axes = [axis for window in windows for axis in [window.output, *window.slopes]]
    if len(set(axes)) < len(axes) or not lookup.table.axes.isdisjoint(axes) or len(axes) == len(windows):
        return None
    loads = [each for each in walk([source]) if isinstance(each, Load) and each.axes >= source.axes]
    if not loads or not isinstance(read := loads[0].place.indices[-1], Index):
        return None
    if read.axis == windows[-1].source and stored.indices[-1] is Index(windows[-1].output):
        return Windows(lookup, windows, None)
    are_channels_last = stored.indices[-1] is read and read.axis in lookup.table.axes - {OUTER, INNER}
    return Windows(lookup, windows, read.axis) if are_channels_last and len(windows) > 1 else None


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
        if window.sliding.core is not window.sliding.position:
            tests.append(call("greater", space.extent(window.source), ZERO))
        if window.sliding.is_checked:
            # The other version reports a position that is outside.
            end = call("add", window.start, window.reach(space, space.extent(window.output)))
            tests += [call("greater_equal", window.start, ZERO), call("less_equal", end, space.extent(window.source))]
    return every(dict.fromkeys(tests))


def _between(low: int, value: Value, high: Named) -> list[Value]:
    return [call("greater_equal", value, Const(low)), bounded("less_equal", value, high)]
