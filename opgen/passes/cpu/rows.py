"""Cuts the memory traffic of a loop that makes passes over each row."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from opgen.loops.algebra import ZERO, call, unchanged
from opgen.loops.buffers import pinned_buffers, with_accesses_moved
from opgen.loops.cpu_values import IsApart, Reread, Row
from opgen.loops.statements import (
    Borrow,
    Declare,
    Loop,
    Nest,
    PrefetchPanel,
    PrefetchRow,
    Remember,
    Statement,
    Store,
    Swap,
    descend,
    map_loops,
    rewrite,
    with_body,
)
from opgen.loops.values import Buffer, Load, Place, Value
from opgen.loops.version import Version
from opgen.passes.strides import is_adjacent, own_accesses
from opgen.runtime.python.math.nodes import Const, Index
from opgen.runtime.python.model.dtypes import FLOAT8
from opgen.targets.target import CpuTarget

_MOST_REMEMBERED = 4
_NARROW_FLOATS = {"float16", "bfloat16", *FLOAT8}


def _on_rows(version: Version, change: Callable[[Nest, list[Loop]], Iterable[Statement]]) -> Version:
    """Replaces each loop whose inner loops are all plain vector passes along one axis."""

    def changed(nest: Nest) -> Iterable[Statement]:
        passes = nest[-1].inner_loops
        is_rows = passes and all(
            each.vectors and not each.inner_loops and each.axis == passes[0].axis for each in passes
        )
        return change(nest, passes) if is_rows else nest[-1:]

    return version.with_body(map_loops(version.body, changed))


def _with_hints(loop: Loop, hints: list[tuple[Loop, Statement]]) -> Loop:
    """Each hint goes at the end of its inner loop."""
    body = (
        with_body(each, [*each.body, *(hint for owner, hint in hints if owner is each)])
        if isinstance(each, Loop)
        else each
        for each in loop.body
    )
    return with_body(loop, body)


def prefetch_rows(version: Version, target: CpuTarget) -> Version:
    """Asks for each tensor's coming row during another pass than the first to touch it.

    That first pass would wait for memory, and the later ones would find the row in the cache and leave memory idle.
    """

    def prefetching(nest: Nest, passes: list[Loop]) -> list[Loop]:
        rows = nest[-1]
        first_pass: dict[Place, int] = {}
        for position, loop in enumerate(passes):
            for access in own_accesses((*nest, loop)):
                if is_adjacent(access, loop.axis) and rows.axis in access.place.axes:
                    first_pass.setdefault(access.place, position)
        if len(passes) < 2 or len(first_pass) > target.memory.prefetch_streams:
            return [rows]
        traffic = [0] * len(passes)
        hints: list[tuple[Loop, Statement]] = []
        for place, own in first_pass.items():
            chosen = min((position for position in range(len(passes)) if position != own), key=traffic.__getitem__)
            traffic[chosen] += 1
            ahead = place.stride_along(rows.axis) if chosen > own else None
            hints.append((passes[chosen], PrefetchRow(place, ahead or ZERO, passes[chosen].end)))
        return [_with_hints(rows, hints)]

    return _on_rows(version, prefetching)


def prefetch_panels(version: Version, target: CpuTarget) -> Version:
    """Where a vector loop's step walks down many rows, asks for the next step's part of each, a pass for a tensor."""

    def prefetching(nest: Nest) -> list[Loop]:
        panels, passes = nest[-1], nest[-1].inner_loops
        if not panels.vectors or len(passes) < 2 or any(loop.inner_loops for loop in passes):
            return [panels]
        streams = {
            access.place: loop.axis
            for loop in passes
            for access in own_accesses((*nest, loop))
            if is_adjacent(access, panels.axis)
            and all(isinstance(each, Index | Const) for each in access.place.indices)
        }
        if len(streams) > target.memory.prefetch_streams:
            return [panels]
        hints: list[tuple[Loop, Statement]] = []
        for position, (place, axis) in enumerate(streams.items()):
            along = [loop for loop in passes if loop.axis == axis]
            hints.append((along[(position + 1) % len(along)], PrefetchPanel(place)))
        return [_with_hints(panels, hints)]

    return version.with_body(map_loops(version.body, prefetching))


def convert_rows_once(version: Version, target: CpuTarget) -> Version:
    """A 16-bit row that every step reads, or that several passes do, is converted only the first time."""

    def may_be_half(load: Load) -> bool:
        return any(dtype.name in _NARROW_FLOATS for dtype in version.op.dtypes_of(version.op.tensor(load.place.name)))

    def remembering(nest: Nest, passes: list[Loop]) -> list[Statement]:
        rows = nest[-1]
        readers: dict[Load, int] = {}
        for loop in passes:
            for load in own_accesses((*nest, loop)):
                if (
                    isinstance(load, Load)
                    and load.kind == "float"
                    and may_be_half(load)
                    and is_adjacent(load, loop.axis)
                ):
                    readers[load] = readers.get(load, 0) + 1
        repeated = [load for load, count in readers.items() if count > 1 or rows.axis not in load.axes]
        made = {load: Row(load.place.name) for load in repeated[:_MOST_REMEMBERED]}
        rereads: dict[Value, Value] = {load: Reread(load.place, row) for load, row in made.items()}
        inside = [Remember(row) for load, row in made.items() if rows.axis in load.axes]
        before = [Remember(row) for load, row in made.items() if rows.axis not in load.axes]
        return [*before, with_body(rows, [*inside, *rewrite(rows.body, unchanged, version.labels, rereads)])]

    return _on_rows(version, remembering)


def keep_rows_in_outputs(version: Version, target: CpuTarget) -> Version:
    """A row that is both kept for a later pass and stored need be written only once."""
    borrowed: dict[Buffer, Buffer] = {}
    fixed = pinned_buffers(version) | {each.filled for each in descend(version.body) if isinstance(each, Swap)}

    def borrowing(loop: Loop, declared: set[Buffer]) -> list[Statement]:
        stores = [each for each in loop.body if isinstance(each, Store) and each.value.kind == "float"]
        kept = {each.value: each.place.memory for each in stores if isinstance(each.place.memory, Buffer)}
        before: list[Statement] = []
        body = list(loop.body)
        for store in stores:
            spare = kept.get(store.value)
            # A gather may read on past the end of a block, as only scratch memory allows.
            if spare in declared and spare.axes == (loop.axis,) and not spare.block and is_adjacent(store, loop.axis):
                declared.remove(spare)
                row = borrowed[spare] = replace(spare, name=store.place.name)
                start = tuple(ZERO if loop.axis in index.axes else index for index in store.place.indices)
                before.append(Borrow(row, store.place._replace(indices=start), spare))
                body[body.index(store)] = replace(store, guard=call("both", store.guard, IsApart(row)))
        return [*before, with_body(loop, body)]

    def on_passes(nest: Nest, passes: list[Loop]) -> list[Statement]:
        declared = {each.buffer for each in nest[-1].body if isinstance(each, Declare)} - fixed
        body = (
            each for old in nest[-1].body for each in (borrowing(old, declared) if isinstance(old, Loop) else [old])
        )
        return [with_body(nest[-1], body)]

    return with_accesses_moved(_on_rows(version, on_passes), borrowed)
