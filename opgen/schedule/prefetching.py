"""Keeps memory busy in a loop that makes several passes over each row.

The first pass over a tensor's row waits for memory, and the later ones find it in the cache and leave memory idle. So
each tensor's coming row is asked for during another pass.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opgen.schedule.ir import Let, Loop, Prefetch, Statement, Store, descend
from opgen.schedule.values import is_const, stride_along

_MOST_STREAMS = 6


def add_prefetches(body: list[Statement]) -> None:
    for rows in [each for each in descend(body) if isinstance(each, Loop) and not each.vectors]:
        passes = [each for each in rows.body if isinstance(each, Loop)]
        if len(passes) > 1 and all(_is_flat(each) and each.axis == passes[0].axis for each in passes):
            _spread(rows.axis, passes)


def _is_flat(loop: Loop) -> bool:
    return bool(loop.vectors) and not any(isinstance(each, Loop) for each in loop.body)


def _spread(row_axis: str, passes: list[Loop]) -> None:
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
    for statement in loop.body:
        if isinstance(statement, Store):
            tensor, indices, strides = statement.tensor, statement.indices, statement.strides
        elif isinstance(statement, Let) and statement.value.op == "load":
            tensor, indices, strides = statement.value.data.tensor, statement.value.args, statement.value.data.strides
        else:
            continue
        along, ahead = (stride_along(axis, indices, strides) for axis in (loop.axis, row_axis))
        if along and is_const(along, 1) and ahead:
            yield Prefetch(tensor, indices, strides, ahead)
