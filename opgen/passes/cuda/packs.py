"""Wide accesses, and rows that stay in registers."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from opgen.loops.algebra import ONE
from opgen.loops.cpu_values import Reread, Row
from opgen.loops.cuda_statements import Contract, Launch
from opgen.loops.statements import (
    Body,
    Declare,
    Deposit,
    Loop,
    Nest,
    Remember,
    Statement,
    descend,
    map_loops,
    rewrite,
    roots_of,
    with_body,
)
from opgen.loops.values import Gather, Load, Value
from opgen.loops.version import Version
from opgen.passes.cuda.accesses import Access, accesses_in
from opgen.passes.strides import is_contiguous
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CudaTarget

_FEWEST_LANES = 4


def pack_accesses(version: Version, target: CudaTarget) -> Version:
    """A thread moves 16 bytes at a time, along a spread loop or along the last axis of its launch."""

    def in_loop(nest: Nest) -> list[Loop]:
        loop = nest[-1]
        is_packed = loop.is_spread and not loop.inner_loops and _can_pack(version, (loop,), loop.axis)
        return [replace(loop, vectors=1) if is_packed else loop]

    def packed(launch: Launch) -> Launch:
        has_team = any(isinstance(each, Loop) and each.is_spread for each in descend(launch.body))
        if has_team and not launch.is_interleaved:
            return replace(launch, body=map_loops(launch.body, in_loop))
        return replace(launch, is_packed=bool(launch.axes) and _can_pack(version, launch.body, launch.axes[-1]))

    return version.with_body(packed(each) if isinstance(each, Launch) else each for each in version.body)


def _can_pack(version: Version, body: Body, axis: str) -> bool:
    for statement in descend(body):
        if isinstance(statement, Declare | Deposit | Contract):
            return False
        if isinstance(statement, Loop) and (statement.is_sequential or axis in statement.end.axes):
            return False
    along = [access for access in accesses_in(body) if axis in access.axes]
    is_whole = (version.space.fixed_size(axis) or 0) % _FEWEST_LANES == 0
    return is_whole and bool(along) and all(_moves_whole(version, access, axis) for access in along)


def _moves_whole(version: Version, access: Access, axis: str) -> bool:
    """Whether its lanes are neighbours or one element, and the first lies at a multiple of their number."""
    if isinstance(access, Gather):
        return not access.slide and axis not in access.offset.axes and _moves_whole(version, access.place, axis)
    others = [index for index in access.indices if index is not Index(axis)]
    return (
        len(others) < len(access.indices) and axis not in axes_of(others) and is_contiguous(access.stride_along(axis))
    )


def keep_rows(version: Version, target: CudaTarget) -> Version:
    """What several loops over a row would each load is loaded once, and stays in the threads' registers."""

    def keeping(body: Body, bound: frozenset[str]) -> Body:
        loops = [each for each in body if isinstance(each, Loop) and each.is_spread and each.vectors]
        counts = Counter(load for loop in loops for load in _own_loads(version, loop, bound))
        loads = [load for load, count in counts.items() if count > 1][: target.most_kept_rows]
        rereads = {load: Reread(load.place, Row(load.place.name)) for load in loads}
        known: dict[Value, Value] = dict(rereads.items())
        done: list[Statement] = [Remember(each.row) for each in rereads.values()]
        for statement in body:
            if statement in loops:
                done += rewrite([statement], lambda value: None, version.labels, known)
            elif isinstance(statement, Loop) and not statement.is_spread:
                done.append(with_body(statement, keeping(statement.body, bound | {statement.axis})))
            else:
                done.append(statement)
        return tuple(done)

    return version.with_body(
        with_body(each, keeping(each.body, frozenset(each.axes))) if isinstance(each, Launch) else each
        for each in version.body
    )


def _own_loads(version: Version, loop: Loop, bound: frozenset[str]) -> list[Load]:
    """Of inputs that no other item reads. What all items read stays in the cache."""
    loads = (value for value in walk(roots_of(loop.body)) if isinstance(value, Load) and value.kind == "float")
    return [
        load
        for load in loads
        if isinstance(load.place.memory, str)
        and load.axes == bound | {loop.axis}
        and load.place.stride_along(loop.axis) is ONE
        and not version.op.tensor(load.place.memory).omittable
    ]
