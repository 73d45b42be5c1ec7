"""Chooses the loops that the threads of a team share, and how those threads lie in a block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opgen.loops.algebra import call, unchanged
from opgen.loops.buffers import made_by
from opgen.loops.cuda_statements import Contract, Join, Launch, TeamScan
from opgen.loops.statements import Body, Declare, Deposit, Loop, Sort, Statement, Update, descend, rewrite, roots_of
from opgen.loops.values import Carried, Carry, Merge, Named, Value, place_of
from opgen.loops.version import Version
from opgen.passes.cuda.accesses import accesses_in, adjacency
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Pointwise
from opgen.targets.target import CudaTarget

_WARP = Const(32)
_SCANS: dict[str, Merge] = {"add": "sum", "maximum": "max", "minimum": "min"}


def share_in_teams(version: Version, target: CudaTarget) -> Version:
    """Spreads loops over a team, so that neighbouring threads read neighbouring elements, and joins what they carry."""

    def shared(launch: Launch) -> Launch:
        body = tuple(_Sharing(version, target, has_one_team=not launch.axes).body(launch.body, frozenset()))
        spread = [each.axis for each in descend(body) if isinstance(each, Loop) and each.is_spread]
        if not spread or not launch.axes:
            return replace(launch, body=body)
        accesses = accesses_in(body)
        if adjacency(accesses, launch.axes[-1]) <= max(adjacency(accesses, axis) for axis in spread):
            return replace(launch, body=body)
        return replace(launch, body=body, is_interleaved=True) if _can_repeat(launch) else launch

    return version.with_body(
        shared(each) if isinstance(each, Launch) and not isinstance(each.body[-1], Contract) else each
        for each in version.body
    )


def team_lengths(launch: Launch) -> list[Value]:
    """Those of the loops that its teams should be sized for. Empty if it needs no team."""

    def within(body: Body) -> list[Value]:
        found: list[Value] = []
        for each in descend(body):
            if isinstance(each, Sort):
                found.append(each.length)
            elif isinstance(each, Loop) and each.is_spread:
                # An end that depends on the item is that of a part.
                found += (
                    [value for value in walk([each.end]) if isinstance(value, Named)] if each.end.axes else [each.end]
                )
        return list(dict.fromkeys(found))

    # Every thread takes every step, so a long loop before or after the steps must not make the team large.
    loops = (each for each in descend(launch.body) if isinstance(each, Loop))
    steps = tuple(each for each in loops if each.is_sequential and not each.is_spread)
    lengths = within(launch.body)
    return (within(steps) or [call("minimum", each, _WARP) for each in lengths]) if steps else lengths


def _can_repeat(launch: Launch) -> bool:
    """Whether two teams may run one item at once, as the spare ones of an interleaved block do."""
    own = {each.buffer for each in descend(launch.body) if isinstance(each, Declare)}
    written = made_by(launch) - own
    changes = (
        each.place if isinstance(each, Deposit) else each.result
        for each in descend(launch.body)
        if isinstance(each, Deposit | Sort)
    )
    read = filter(None, map(place_of, walk(roots_of(launch.body))))
    return all(place.memory in own for place in changes) and all(place.memory not in written for place in read)


class _Sharing:
    def __init__(self, version: Version, target: CudaTarget, has_one_team: bool) -> None:
        self._version, self._least, self._has_one_team = version, target.least_shared, has_one_team

    def body(self, body: Body, running: frozenset[Carry]) -> Iterator[Statement]:
        for statement in body:
            if not isinstance(statement, Loop):
                yield statement
                continue
            if self._is_best(statement):
                loop = replace(statement, is_spread=True)
            elif scanning := self._scanning(statement):
                loop = scanning
            else:
                loop = replace(statement, body=tuple(self.body(statement.body, running.union(statement.carries))))
            yield loop
            spread = [each for each in descend([loop]) if isinstance(each, Loop) and each.is_spread]
            parted = {carry for each in spread for carry in each.carries if carry.merge}
            yield from (Join(carry) for carry in loop.carries if carry in parted and carry not in running)

    def _is_long(self, loop: Loop) -> bool:
        return self._version.space.nominal_size(loop.axis) >= self._least

    def _can_spread(self, loop: Loop) -> bool:
        return not loop.is_sequential and not any(isinstance(each, Declare | Sort) for each in descend(loop.body))

    def _is_best(self, loop: Loop) -> bool:
        if not self._can_spread(loop):
            return False
        inner = [each for each in descend(loop.body) if isinstance(each, Loop) and self._can_spread(each)]
        rivals = [each.axis for each in inner if self._is_long(each)]
        if not self._is_long(loop):
            return not rivals and self._version.space.fixed_size(loop.axis) is None
        if self._has_one_team:
            # It is a whole block, whose threads would all meet at every step of this loop.
            return True
        accesses = accesses_in([loop])
        return all(adjacency(accesses, axis) <= adjacency(accesses, loop.axis) for axis in rivals)

    def _scanning(self, loop: Loop) -> Loop | None:
        """Spread, if all that it carries in order is running sums, maxima and minima, along neighbouring elements."""
        if not loop.is_sequential or not self._is_long(loop) or not adjacency(accesses_in([loop]), loop.axis):
            return None
        body: list[Statement] = []
        known: dict[Value, Value] = {}
        for statement in loop.body:
            match statement:
                case Update(carry, (Pointwise(function, (Carried(own, "before", None), term)) as stepped,), None) if (
                    own is carry and function in _SCANS
                ):
                    body.append(TeamScan(carry, _SCANS[function], term))
                    known[stepped] = Carried(carry, "after")
                    self._version.labels.inherit(stepped, known[stepped])
                case Loop() | Declare() | Sort():
                    return None
                case _:
                    body.append(statement)
        if len(known) != sum(carry.merge is None for carry in loop.carries):
            return None
        return replace(loop, body=rewrite(body, unchanged, self._version.labels, known), is_spread=True)
