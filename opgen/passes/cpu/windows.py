"""Takes whose positions are linear in the indices of loops: convolutions, pooling and stencils."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from opgen.loops.algebra import FALSE, ONE, TRUE, ZERO, call, every, joined, product
from opgen.loops.linear import linear
from opgen.loops.space import Axis
from opgen.loops.statements import Loop, Nest, map_loops, rewrite, with_body
from opgen.loops.values import Checked, Gather, Load, Lookup, Named, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by, in_blocks, stores_in_blocks, users_of, value_in_blocks
from opgen.passes.cpu.jamming import ROWS, jammed
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import Target

# Within these, a padded copy is never much larger than the work that reads it, and no position overflows.
_LARGEST_STRIDE, _LARGEST_DILATION = Named("largest stride", 8), Named("largest dilation", 64)
_LARGEST_OFFSET = Named("largest offset", 2**31)


class _Window(NamedTuple):
    """Along one axis of the source, the position `index(output) * stride + start + the taps' part`."""

    source: str
    output: str
    stride: Value
    taps: dict[str, Value]
    """The slope along each."""
    start: Value
    is_checked: bool


def pad_windows(version: Version, target: Target) -> Version | list[Version]:
    """Copies the rows that a window slides over, padded and parted by stride, so that every tap is a plain load."""
    if version.is_in_blocks or version.is_for_few or len(version.stores) != 1:
        return version
    found = {
        value: windows
        for value in version.values()
        if isinstance(value, Lookup) and (windows := _windows(version, value))
    }
    if not found:
        return version
    (lookup, windows), *_ = found.items()
    test = every(_suits(version, window) for window in windows)
    if test is FALSE or not bound_by(users_of(version, [lookup])).isdisjoint(window.output for window in windows):
        return version
    padded = _padded(version, lookup, windows, target)
    return padded if test is TRUE else [padded.when(test, "small_window"), replace(version, is_rare=True)]


def _windows(version: Version, lookup: Lookup) -> list[_Window]:
    """Empty unless the last one slides along the last axis of both the input and the output."""
    load, stored = lookup.table.source, version.stores[0].place
    if not isinstance(load, Load) or lookup.fill.axes or not stored.indices:
        return []
    windows = []
    for source, position in lookup.positions.items():
        bare = position.value if isinstance(position, Checked) else position
        form, outputs = linear(bare, bare.axes), sorted(bare.axes & stored.axes)
        if not form or len(outputs) != 1 or outputs[0] in lookup.table.axes:
            return []
        taps = {axis: slope for axis, slope in form.slopes.items() if axis != outputs[0]}
        windows.append(_Window(source, outputs[0], form.slopes[outputs[0]], taps, form.rest, bare is not position))
    axes = [axis for window in windows for axis in [window.output, *window.taps]]
    is_last = (load.place.indices[-1], stored.indices[-1]) == (Index(windows[-1].source), Index(windows[-1].output))
    is_apart = len(set(axes)) == len(axes) and lookup.table.axes.isdisjoint(axes)
    return windows if is_last and is_apart and len(axes) > len(windows) else []


def _span(version: Version, window: _Window) -> Value:
    """From the first tap to the last."""
    spans = (
        call("multiply", call("subtract", version.space.extent(axis), ONE), slope)
        for axis, slope in window.taps.items()
    )
    span = joined("add", spans, ZERO)
    version.labels.names.setdefault(span, f"{window.source}_span")
    return span


def _suits(version: Version, window: _Window) -> Value:
    def between(low: Value, value: Value, high: Value) -> Value:
        is_fixed = isinstance(value, Const) and isinstance(high, Named)
        return call(
            "both",
            call("greater_equal", value, low),
            call("less_equal", value, Const(high.value) if is_fixed else high),
        )

    space = version.space
    tests = [
        between(ONE, window.stride, _LARGEST_STRIDE),
        between(Const(-_LARGEST_OFFSET.value), window.start, _LARGEST_OFFSET),
    ]
    for axis, slope in window.taps.items():
        tests += [between(ZERO, slope, _LARGEST_DILATION), call("greater", space.extent(axis), ZERO)]
    if window.is_checked:
        # The other version reports a position that is outside.
        moved = call("multiply", call("subtract", space.extent(window.output), ONE), window.stride)
        end = call("add", call("add", moved, window.start), _span(version, window))
        tests += [call("greater_equal", window.start, ZERO), call("less", end, space.extent(window.source))]
    return every(tests)


def _padded(version: Version, lookup: Lookup, windows: list[_Window], target: Target) -> Version:
    *others, last = windows
    cut = others[-1] if others else last
    room: Value = Named("padded room", target.memory.padded_room)
    if others:
        width = product([cut.stride, last.stride, version.space.extent(last.output)])
        room = call("floor_divide", room, width)
    size = call("block_size", version.space.extent(cut.output), room, ROWS if others else Named("step multiple", 64))
    version, blocks = in_blocks(version, (cut.output,), size)
    space = version.space
    sources, over, reads = [], [], []
    for window in windows:
        # The outputs that one copy serves: a block of them, a whole row, or one.
        first, index, count, most = Index(window.output), ZERO, ONE, ONE
        if window is cut:
            first, index, count, most = (
                blocks.positions[cut.output].args[0],
                Index(blocks.inner),
                space.extent(blocks.inner),
                size,
            )
        elif window is last:
            first, index, count, most = ZERO, Index(last.output), space.extent(last.output), space.extent(last.output)
        tap = joined("add", (call("multiply", Index(axis), slope) for axis, slope in window.taps.items()), ZERO)
        start, span = call("add", call("multiply", first, window.stride), window.start), _span(version, window)
        name, phase = f"{window.source} padded", f"{window.source} phase"
        if window is last and window.stride is not ONE:
            extent, capacity = (call("add", each, call("floor_divide", span, window.stride)) for each in (count, most))
            space = space.with_axis(Axis(phase, window.stride, is_scalar=True), before=window.source)
            over.append(phase)
            sources.append(call("add", call("multiply", Index(name), window.stride), call("add", start, Index(phase))))
            reads += [call("modulo", tap, window.stride), call("add", index, call("floor_divide", tap, window.stride))]
        else:
            extent, capacity = (
                call("add", call("multiply", call("subtract", each, ONE), window.stride), call("add", span, ONE))
                for each in (count, most)
            )
            sources.append(call("add", Index(name), start))
            reads.append(call("add", call("multiply", index, window.stride), tap))
        space = space.with_axis(Axis(name, extent, capacity, is_scalar=window is not last), before=window.source)
        over.append(name)
    copy = Table(Lookup(lookup.table, tuple(sources), lookup.fill), tuple(over))
    version.labels.names.setdefault(copy, f"{lookup.table.source.place.name}_padded")
    version = stores_in_blocks(replace(version, space=space), blocks, [lookup])
    old, new = value_in_blocks(version, lookup, blocks), Lookup(copy, tuple(reads), None)
    version.labels.inherit(lookup, new)
    version = version.rewritten(lambda value: None, {old: new})
    return jammed(version, blocks.inner) if others else version


def stride_windows(version: Version, target: Target) -> Version:
    """A gather whose positions advance evenly across lanes becomes a plain or strided load, masked at the edges."""

    def on_loop(nest: Nest) -> list[Loop]:
        loop = nest[-1]

        def rule(gather: Value) -> Value | None:
            if (
                not isinstance(gather, Gather)
                or not gather.slide
                or loop.axis in gather.offset.axes | gather.place.axes
            ):
                return None
            form = linear(gather.slide.position, [loop.axis])
            if not form or not form.slopes:
                return None
            return replace(
                gather, slide=gather.slide._replace(position=form.rest, run=(Index(loop.axis), form.slopes[loop.axis]))
            )

        return [with_body(loop, rewrite(loop.body, rule, version.labels)) if loop.vectors else loop]

    return version.with_body(map_loops(version.body, on_loop))
