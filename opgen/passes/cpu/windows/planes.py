"""Loops that only copy part of a plane, with padding around it."""

from __future__ import annotations

from opgen.loops.algebra import ONE, ZERO, call, factors_of, is_call
from opgen.loops.linear import linear
from opgen.loops.statements import Body, Loop, Pad, Statement, Store, Stretch, body_of, with_body
from opgen.loops.values import Buffer, Gather, Place, Slide, Value
from opgen.loops.version import Version
from opgen.passes.cpu.windows.geometry import LINE
from opgen.runtime.python.math.nodes import Pointwise
from opgen.targets.target import CpuTarget


def copy_planes_whole(version: Version, target: CpuTarget) -> Version:
    """A padded copy becomes one call, which finds its masks once for all rows and parts a stride by shuffles."""

    def replaced(outermost: Loop) -> Statement:
        loops = [outermost]
        while len(loops[-1].body) == 1 and loops[-1].inner_loops:
            loops += loops[-1].inner_loops
        is_whole = all(loop.begin is ZERO and not loop.carries for loop in loops)
        return (is_whole and len(loops) > 1 and _as_pad(loops)) or outermost

    def outermost_first(body: Body) -> Body:
        done = (replaced(each) if isinstance(each, Loop) else each for each in body)
        return tuple(with_body(each, outermost_first(body_of(each))) for each in done)

    return version.with_body(outermost_first(version.body))


def _as_pad(loops: list[Loop]) -> Pad | None:
    *outer, along = loops
    match along.body:
        case (
            Store(
                Place(Buffer() as buffer) as place, Gather(source, unit, offset, Slide(start, size, run), fill, "float")
            ),
        ) if run and fill and not fill.axes and unit is ONE and isinstance(source.memory, str):
            stride = run[1]
        case _:
            return None
    axes = tuple(loop.axis for loop in loops)
    if buffer.block[-len(axes) :] != axes or buffer.axes[-len(axes) :] != axes or not source.axes.isdisjoint(axes):
        return None
    if LINE not in factors_of(along.end):
        # The call writes whole registers.
        return None
    if stride is not ONE:
        phases = outer.pop()
        if phases.end is not stride or not (first := _from(start, phases.axis)):
            return None
        start = first
    found = _rows(offset, outer[0]) if len(outer) == 1 else None
    if not (found or (not outer and offset is ZERO)):
        return None
    rows, row_stride = found or (Stretch(ZERO, ONE, ONE), ZERO)
    if any(not value.axes.isdisjoint(axes) for value in [start, *rows, row_stride]):
        return None
    kept = len(place.indices) - len(axes)
    result = Place(buffer, place.indices[:kept], place.strides[:kept])
    return Pad(result, place.strides[-2], source, rows, row_stride, Stretch(start, along.end, size), stride, fill)


def _from(position: Value, axis: str) -> Value | None:
    """Where it starts, if it advances by 1 along the axis."""
    form = linear(position, [axis])
    return form.rest if form and form.slopes == {axis: ONE} else None


def _rows(offset: Value, loop: Loop) -> tuple[Stretch, Value] | None:
    """With their stride, if the offset is that of a row which is tested against its bounds."""
    match offset:
        case Pointwise("where", (Pointwise("both", (low, Pointwise("less", (row, size)))), moved, _)):
            is_tested = low is call("greater_equal", row, ZERO)
            if is_tested and is_call(moved, "multiply") and moved.args[0] is row and (first := _from(row, loop.axis)):
                return Stretch(first, loop.end, size), moved.args[1]
    return None
