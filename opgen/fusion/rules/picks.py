"""Ops that read some of a tensor's positions."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from opgen.fusion.rules.base import Call, Dim, Layout, Result, axes_in, changed, need, rule
from opgen.fusion.sizes import ONE, Least, Most, Quotient, Size, as_size, exact_quotient, is_static
from opgen.fusion.snippets import literal, math
from opgen.runtime.python.math.nodes import Const, Math

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader


class _Stretch(NamedTuple):
    start: Size
    length: Size
    step: int = 1

    def as_part(self, whole: Size) -> tuple[int, int] | None:
        """Of how many equal parts it is one, and which. With a step, the parts are interleaved."""
        count = exact_quotient(whole, self.length)
        which = exact_quotient(self.start, self.length) if self.step == 1 else self.start
        if count is None or which is None or not (is_static(count) and is_static(which)):
            return None
        return (int(count), int(which)) if 0 <= which < count and self.step in (1, count) else None


def _sliced(call: Call, stretches: Mapping[int, _Stretch]) -> Result:
    shape = call.shape()
    stretches = {axis: each for axis, each in stretches.items() if each != (0, shape[axis], 1)}
    call.role = call.role if stretches else "view"

    def pull(reader: Reader, layout: Layout) -> Math:
        source, positions, parts = list(layout), {}, {}
        for axis, stretch in stretches.items():
            if part := stretch.as_part(shape[axis]):
                which = reader.axes.of_parts(part[0], axes_in(source))
                source[axis] = which + layout[axis] if stretch.step == 1 else layout[axis] + which
                parts[which] = part[1]
            else:
                start, index = reader.size(stretch.start), reader.index(layout[axis])
                positions[axis] = math("start + step * i", start=start, step=stretch.step, i=index)
                reader.axes.pin(layout[axis])
        value = reader.taken(0, tuple(source), positions, is_pinned=True)
        for which, position in parts.items():
            value = reader.part(value, which, position)
        return value

    return Result(tuple(stretches[at].length if at in stretches else size for at, size in enumerate(shape)), pull)


def _from_the_start(position: Size, size: Size) -> Size:
    need(position.is_nonnegative or position.is_negative)
    if is_static(position) and position <= -(2**31) + 1:
        return as_size(-1)
    return position if position.is_nonnegative else as_size(position + size)


@rule("move", "Slice")
def _slice(call: Call) -> list[Result]:
    shape, starts, ends = call.shape(), call.sizes(1, "starts"), call.sizes(2, "ends")
    axes, steps = call.ints(3, "axes") or range(len(starts)), call.ints(4) or [1] * len(starts)
    stretches = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = shape[axis]
        # The runtime takes a huge end for "all the way", whatever the direction.
        need(step > 0 or not (is_static(end) and end >= 2**31 - 1))
        start, end = _from_the_start(start, size), _from_the_start(end, size)
        if step > 0:
            start, end = Least(Most(start, 0), size), Least(Most(end, 0), size)
        else:
            start, end = Least(Most(start, 0), size - 1), Least(Most(end, -1), size - 1)
        span = as_size(end - start if step > 0 else start - end)
        length = Quotient(as_size(Most(span, 0) + abs(step) - 1), abs(step))
        stretches[axis % len(shape)] = _Stretch(start, length, step)
    return [_sliced(call, stretches)]


@rule("move", "Split")
def _split(call: Call) -> list[Result]:
    axis, count = call.axis(), len(call.node.outputs)
    size = call.shape()[axis]
    each = exact_quotient(size, as_size(count)) or Quotient(as_size(size + count - 1), count)
    lengths = call.sizes(1, "split") or [*[each] * (count - 1), as_size(size - each * (count - 1))]
    call.same(as_size(sum(lengths)), size)
    starts = itertools.accumulate(lengths, initial=as_size(0))
    return [_sliced(call, {axis: _Stretch(start, length)}) for start, length in zip(starts, lengths, strict=False)]


def _counted(reader: Reader, position: Math, size: Size) -> Math:
    """A negative position counts from the end."""
    if isinstance(position, Const) and position.value >= 0:
        return position
    return math("where(i < 0, i + size, i)", i=position, size=reader.extent(size))


@rule("gather", "Gather")
def _gather(call: Call) -> list[Result]:
    axis, shape, indices = call.axis(), call.shape(), call.shape(1)
    known = call.facts(1).value
    if known is not None and known.size == 1 and is_static(position := as_size(known.item())):
        call.role = "move"
        _, one = _sliced(call, {axis: _Stretch(_from_the_start(position, shape[axis]), ONE)})

        def pull_one(reader: Reader, layout: Layout) -> Math:
            return one(reader, (*layout[:axis], (), *layout[axis + len(indices) :]))

        # Only a static size proves that the position exists.
        if is_static(shape[axis]):
            return [Result(changed(shape, axis, *indices), pull_one)]

    def pull(reader: Reader, layout: Layout) -> Math:
        end = axis + len(indices)
        position = _counted(reader, reader.read(1, layout[axis:end]), shape[axis])
        return reader.taken(0, (*layout[:axis], (), *layout[end:]), {axis: position})

    return [Result(changed(shape, axis, *indices), pull)]


@rule("gather", "GatherElements")
def _gather_elements(call: Call) -> list[Result]:
    axis, shape, indices = call.axis(), call.shape(), call.shape(1)
    for a, b in zip(changed(shape, axis), changed(indices, axis), strict=True):
        call.same(a, b, is_assumed=True)

    def pull(reader: Reader, layout: Layout) -> Math:
        return reader.taken(0, layout, {axis: _counted(reader, reader.read(1, layout), shape[axis])})

    return [Result(indices, pull)]


@rule("gather", "GatherND")
def _gather_nd(call: Call) -> list[Result]:
    shape, (*outer, depth) = call.shape(), call.shape(1)
    need(is_static(depth) and not call.attribute("batch_dims", 0))
    count = int(depth)

    def pull(reader: Reader, layout: Layout) -> Math:
        which: Dim = reader.axes.of_parts(count, axes_in(layout))
        indices = reader.read(1, (*layout[: len(outer)], which))
        positions = {at: _counted(reader, reader.part(indices, which, at), shape[at]) for at in range(count)}
        return reader.taken(0, ((),) * count + layout[len(outer) :], positions)

    return [Result((*outer, *shape[count:]), pull)]


_BEYOND_THE_EDGE = {
    "constant": "i",
    "edge": "clip(i, 0, size - 1)",
    "reflect": "size - 1 - abs(size - 1 - abs(i))",
    "wrap": "i % size",
}


@rule("gather", "Pad")
def _pad(call: Call) -> list[Result]:
    shape, pads, mode = call.shape(), call.sizes(1), call.attribute("mode")
    axes = [axis % len(shape) for axis in call.ints(3)] or range(len(shape))
    need(len(pads) == 2 * len(axes) and mode in _BEYOND_THE_EDGE)
    ends = {axis: pair for axis, *pair in zip(axes, pads, pads[len(axes) :], strict=False) if pair != [0, 0]}
    call.role = call.role if ends else "view"
    # The runtime cuts before it pads, which only a constant hides.
    need(mode == "constant" or all(each.is_nonnegative for each in pads))
    need(mode != "reflect" or all(max(call.samples.shape((*ends[at],))) < call.samples.of(shape[at])[0] for at in ends))

    def pull(reader: Reader, layout: Layout) -> Math:
        positions = {}
        for axis, (before, _) in ends.items():
            index = math("i - before", i=reader.index(layout[axis]), before=reader.size(before))
            size = None if mode == "constant" else reader.extent(shape[axis])
            positions[axis] = math(_BEYOND_THE_EDGE[mode], i=index, size=size)
        fill = reader.read(2, ((),) * len(call.shape(2))) if call.has(2) else literal(0, call.dtype)
        return reader.taken(0, layout, positions, fill if mode in ("constant", "reflect") else None)

    return [Result(tuple(as_size(size + sum(ends.get(at, ()))) for at, size in enumerate(shape)), pull)]
