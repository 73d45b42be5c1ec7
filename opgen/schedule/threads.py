"""Which loops of a nest threads can share, and how much work they hold."""

from __future__ import annotations

from dataclasses import dataclass

from opgen.schedule.costs import NOMINAL_LANES, cost
from opgen.schedule.ir import Declare, Keep, Let, Loop, Prefetch, Statement, Store, accesses, descend

_INSTRUCTIONS_PER_NANOSECOND = 6
_MOST_SHARED_LOOPS = 8


def shared_loops(root: Loop) -> list[Loop]:
    """The loops, outermost first, whose joint range can be cut anywhere. Empty if `root` carries a dependence."""
    chain: list[Loop] = []
    loop: Statement | None = root
    while isinstance(loop, Loop) and not loop.is_sequential and not loop.reductions:
        chain.append(loop)
        before, loop = loop.body[:-1], next(reversed(loop.body), None)
        # Two threads that meet within one step both run what comes before its inner loop.
        if not all(map(_is_repeatable, descend(before))):
            break
    return chain[:_MOST_SHARED_LOOPS]


def reused_rows(chain: list[Loop], level: int) -> int:
    """How many rows each step of a shared loop reads that the loop around it reads again, if all it does is stream."""
    if not 0 < level == len(chain) - 2 or not chain[-1].vectors:
        return 0
    outer, rows, along = chain[-3:]
    if sum(isinstance(each, Loop) for each in descend(outer.body)) > 2:
        return 0
    loads = [each for each in accesses(along) if not isinstance(each, Store)]
    return sum({rows.axis, along.axis} <= load.axes and outer.axis not in load.axes for load in loads)


def _is_repeatable(statement: Statement) -> bool:
    if isinstance(statement, Loop):
        return not statement.reductions and not statement.is_sequential
    return not (isinstance(statement, Store) or isinstance(statement, Keep) and statement.buffer.is_shared)


@dataclass(frozen=True)
class Work:
    """Nanoseconds, roughly: the size of `axis` times the sum of `each` and the `inner` works."""

    axis: str
    each: float
    inner: tuple[Work, ...]


def work_of(loop: Loop, lanes: int = 1) -> Work:
    lanes = NOMINAL_LANES if loop.vectors else lanes
    plain = [each for each in loop.body if not isinstance(each, Loop | Declare | Prefetch)]
    instructions = sum(cost(each.value) if isinstance(each, Let) else 2 for each in plain)
    inner = tuple(work_of(each, lanes) for each in loop.body if isinstance(each, Loop))
    return Work(loop.axis, instructions / lanes / _INSTRUCTIONS_PER_NANOSECOND, inner)
