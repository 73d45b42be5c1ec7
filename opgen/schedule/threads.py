"""Which loops of a nest threads can share, and how much work they hold."""

from __future__ import annotations

from dataclasses import dataclass

from opgen.schedule.costs import NOMINAL_LANES, cost
from opgen.schedule.ir import Declare, Keep, Let, Loop, Prefetch, Statement, Store, descend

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
