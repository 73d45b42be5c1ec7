"""Lays scratch memory out so that the lanes of a vector are neighbours."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from opgen.loops.algebra import unchanged
from opgen.loops.buffers import pinned_buffers, with_buffers
from opgen.loops.statements import (
    Declare,
    Loop,
    Nest,
    Store,
    Update,
    bound_in,
    descend,
    map_loops,
    nests,
    own_values,
    rewrite,
    vector_loop_in,
    with_body,
)
from opgen.loops.values import Buffer, Gather, Load, Place, Value, place_of
from opgen.loops.version import Version
from opgen.passes.cpu.vectors import vectorised
from opgen.passes.reuse import hoisted
from opgen.passes.strides import is_alternate, is_scattered
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


def pack_strided_loads(version: Version, target: CpuTarget) -> Version:
    """A load whose lanes lie apart, and that an enclosing loop repeats, is copied to a buffer once."""
    repeated: dict[Value, str] = {}
    for nest in nests(version.body):
        if vector := vector_loop_in(nest):
            long_axes = {axis for axis in bound_in(nest) if not version.space[axis].is_short}
            loads = (value for value in own_values(nest) if isinstance(value, Load))
            repeated |= {
                load: vector.axis for load in loads if is_scattered(load, vector.axis) and long_axes - load.axes
            }
    if not repeated:
        return version

    def prepared(loop: Loop) -> Loop:
        return _transposing(loop, repeated) or vectorised(loop, version.space, target)

    packed = hoisted(version, lambda parts, _: not repeated.keys().isdisjoint(parts), prepared)
    older = {each.buffer for each in descend(version.body) if isinstance(each, Declare)}
    stores = (each for each in descend(packed.body) if isinstance(each, Store) and each.value in repeated)
    copies = [each for each in stores if isinstance(each.place.memory, Buffer) and each.place.memory not in older]
    return _with_originals_where_adjacent(packed, copies)


def _transposing(outermost: Loop, lanes_of: dict[Value, str]) -> Loop | None:
    """A copy with its readers' lanes, and its steps along the rows of its source, so that tiles serve it."""
    loops = {loop.axis: loop for loop in list(nests([outermost]))[-1]}
    match [each for each in descend([outermost]) if isinstance(each, Store)]:
        case [Store(value=Load(Place(str(), (*_, Index(steps))), "float") as load) as store] if load in lanes_of:
            lanes = lanes_of[load]
        case _:
            return None
    if not loops.keys() >= {lanes, steps} or lanes == steps or is_alternate(load, lanes):
        return None
    nest = with_body(replace(loops.pop(lanes), vectors=1), [with_body(loops.pop(steps), [store])])
    for loop in reversed(loops.values()):
        nest = with_body(loop, [nest])
    return nest


def _with_originals_where_adjacent(version: Version, copies: list[Store]) -> Version:
    """A copy has one layout, so a loop whose lanes suit the original keeps reading that."""

    def reading(nest: Nest) -> list[Loop]:
        loop = nest[-1]
        originals: dict[Value, Value] = {
            Load(copy.place, copy.value.kind): copy.value
            for copy in copies
            if loop.vectors and loop.axis in copy.value.axes and not is_scattered(copy.value, loop.axis)
        }
        return [with_body(loop, rewrite(loop.body, unchanged, version.labels, originals)) if originals else loop]

    return version.with_body(map_loops(version.body, reading))


def order_buffers(version: Version, target: CpuTarget) -> Version:
    """In each buffer, the axis that vectors most often run along comes last."""
    uses: dict[Buffer, Counter[str]] = defaultdict(Counter)
    for nest in nests(version.body):
        if not (vector := vector_loop_in(nest)):
            continue
        weight, values = version.space.nominal_volume(bound_in(nest)), own_values(nest)
        places = [*map(place_of, values), *(each.place for each in nest[-1].body if isinstance(each, Store))]
        places += [each.home for each in nest[-1].body if isinstance(each, Update)]
        for place in places:
            if place and isinstance(place.memory, Buffer) and vector.axis in place.memory.axes:
                uses[place.memory][vector.axis] += weight
        for gather in values:
            if isinstance(gather, Gather) and isinstance(buffer := gather.place.memory, Buffer) and gather.slide:
                uses[buffer][buffer.block[-1]] += weight if vector.axis in gather.slide.axes else 0

    def reordered(buffer: Buffer) -> tuple[str, ...]:
        runs = [*((axis,) for axis in buffer.axes if axis not in buffer.block), buffer.block]
        runs.sort(key=lambda run: sum(uses[buffer][axis] for axis in run))
        return tuple(axis for run in runs for axis in run)

    pinned = pinned_buffers(version)
    free = (buffer for buffer in uses if buffer not in pinned)
    changes = {buffer: replace(buffer, axes=reordered(buffer)) for buffer in free if reordered(buffer) != buffer.axes}
    return with_buffers(version, changes)
