"""Cuts the memory traffic of a loop that makes passes over each row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opgen.lang.graph import Node
from opgen.schedule.ir import Keep, Loop, Prefetch, Statement, Store, accesses, descend, place_of
from opgen.schedule.values import Values, is_const, stride_along

_MOST_STREAMS = 6
_MOST_REREADS = 4
_HALVES = {"float16", "bfloat16"}


def tune_rows(values: Values, body: list[Statement]) -> None:
    for rows in [each for each in descend(body) if isinstance(each, Loop) and not each.vectors]:
        passes = [each for each in rows.body if isinstance(each, Loop)]
        if all(_is_flat(each) and each.axis == passes[0].axis for each in passes):
            _convert_once(values, rows, passes)
            for loop in passes:
                _keep_in_outputs(loop)
            if len(passes) > 1:
                _prefetch(rows.axis, passes)
    for panels in [each for each in descend(body) if isinstance(each, Loop) and each.vectors]:
        _prefetch_panels(panels)


def _is_flat(loop: Loop) -> bool:
    return bool(loop.vectors) and not any(isinstance(each, Loop) for each in loop.body)


def _is_adjacent(axis: str, indices: tuple[Node, ...], strides: tuple[Node, ...]) -> bool:
    along = stride_along(axis, indices, strides)
    return along is not None and is_const(along, 1)


def _convert_once(values: Values, rows: Loop, passes: list[Loop]) -> None:
    """Marks the 16-bit loads that every row repeats, and those that several passes do."""
    readers: dict[Node, list[Loop]] = {}
    for loop in passes:
        for load in [each for each in accesses(loop) if isinstance(each, Node)]:
            dtypes = {dtype.name for dtype in values.op.dtypes_of(values.op.tensor(load.data.tensor))}
            if load.kind == "float" and dtypes & _HALVES and _is_adjacent(loop.axis, load.args, load.data.strides):
                readers.setdefault(load, []).append(loop)
    repeated = [load for load, loops in readers.items() if len(loops) > 1 or rows.axis not in load.axes]
    for load in repeated[:_MOST_REREADS]:
        (readers[load][0] if rows.axis in load.axes else rows).rereads.append(load)


def _keep_in_outputs(loop: Loop) -> None:
    """A row that is both kept for a later pass and stored need be written only once."""
    kept = {
        each.value: each.buffer
        for each in loop.body
        if isinstance(each, Keep) and each.buffer.value is each.value and each.buffer.layout == (loop.axis,)
    }
    for position, store in enumerate(loop.body):
        if not (isinstance(store, Store) and store.value in kept and store.value.kind == "float"):
            continue
        if _is_adjacent(loop.axis, store.indices, store.strides):
            loop.body[position] = replace(store, home_of=kept.pop(store.value))


def _prefetch(row_axis: str, passes: list[Loop]) -> None:
    """Asks for each tensor's coming row during another pass than the first to touch it.

    That first pass would wait for memory, and the later ones would find the row in the cache and leave memory idle.
    """
    first_pass: dict[Prefetch, int] = {}
    for position, loop in enumerate(passes):
        for stream in _streams(loop, row_axis):
            first_pass.setdefault(stream, position)
    if len(first_pass) > _MOST_STREAMS:
        return
    traffic = [0] * len(passes)
    for stream, own in first_pass.items():
        chosen = min((position for position in range(len(passes)) if position != own), key=traffic.__getitem__)
        traffic[chosen] += 1
        passes[chosen].body.append(stream if chosen > own else replace(stream, ahead=None))


def _streams(loop: Loop, row_axis: str) -> Iterator[Prefetch]:
    """The loop's contiguous accesses that move on from row to row, each as a hint for the next row."""
    for tensor, indices, strides in map(place_of, accesses(loop)):
        if _is_adjacent(loop.axis, indices, strides) and (ahead := stride_along(row_axis, indices, strides)):
            yield Prefetch(tensor, indices, strides, ahead)


def _prefetch_panels(panels: Loop) -> None:
    """Where a vector loop's step walks down many rows, asks for the next step's part of each, a pass for a tensor."""
    passes = [each for each in panels.body if isinstance(each, Loop)]
    if len(passes) < 2 or any(isinstance(each, Loop) for loop in passes for each in loop.body):
        return
    hints = {
        Prefetch(tensor, indices, strides, None, is_panel=True): loop.axis
        for loop in passes
        for tensor, indices, strides in map(place_of, accesses(loop))
        if _is_adjacent(panels.axis, indices, strides)
        and all(index.op in ("index", "const") for index in indices)
        and stride_along(loop.axis, indices, strides)
    }
    for position, (hint, axis) in enumerate(hints.items() if len(hints) <= _MOST_STREAMS else ()):
        along = [loop for loop in passes if loop.axis == axis]
        along[(position + 1) % len(along)].body.append(hint)
