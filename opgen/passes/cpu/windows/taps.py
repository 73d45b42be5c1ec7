"""Scatters along a few taps whose values are at hand, as the gradient of a max pooling with channels last has them."""

from __future__ import annotations

import itertools
import math

from opgen.loops.algebra import ZERO, unchanged
from opgen.loops.statements import Body, Deposit, Loop, Statement, body_of, rewrite, roots_of, with_body
from opgen.loops.values import Buffer, Gather, Value, place_of
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import CpuTarget

_MOST_TAPS = 9


def write_out_taps(version: Version, target: CpuTarget) -> Version:
    """A scatter that reads all its taps anyway, as to count a pooling's ties, sends to them in the same step."""

    def within(body: Body) -> Body:
        return tuple(_written_out(version, each) or with_body(each, within(body_of(each))) for each in body)

    return version.with_body(within(version.body))


def _written_out(version: Version, statement: Statement) -> Loop | None:
    """A nest of taps around a loop with one deposit, as that loop with a deposit for each tap."""
    sizes: dict[str, int] = {}
    while isinstance(statement, Loop) and (size := _count_of_taps(version, statement)):
        sizes[statement.axis] = size
        [statement] = statement.body
    match statement:
        case Loop(body=(Deposit() as deposit,), carries=()) if 1 < math.prod(sizes.values()) <= _MOST_TAPS:
            values = walk(deposit.operands)
        case _:
            return None
    # A buffer's places follow the indices of loops.
    buffered = (place for place in map(place_of, values) if place and isinstance(place.memory, Buffer))
    if any(not each.axes.isdisjoint(sizes) for each in [statement.begin, statement.end, *buffered]):
        return None

    deposits: list[Statement] = []
    for tap in itertools.product(*map(range, sizes.values())):
        known: dict[Value, Value] = {Index(axis): Const(at) for axis, at in zip(sizes, tap, strict=True)}
        deposits += rewrite([deposit], unchanged, version.labels, known)
    reads = {each for each in walk(roots_of(deposits)) if isinstance(each, Gather)}
    return with_body(statement, deposits) if len(reads) > 1 and reads <= set(values) else None


def _count_of_taps(version: Version, loop: Loop) -> int | None:
    is_whole = loop.begin is ZERO and loop.end is version.space.extent(loop.axis)
    return version.space.fixed_size(loop.axis) if is_whole and loop.carries and len(loop.body) == 1 else None
