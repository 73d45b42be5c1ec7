"""Orders what the threads of a team do to the memory that they share."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from opgen.loops.cuda_statements import Alone, Barrier, Launch
from opgen.loops.statements import (
    Body,
    Declare,
    Deposit,
    Let,
    Loop,
    Sort,
    Statement,
    Store,
    Swap,
    Update,
    body_of,
    descend,
    with_body,
)
from opgen.loops.values import Buffer, Gather, Place, Value, place_of
from opgen.loops.version import Version
from opgen.passes.cuda.teams import team_lengths
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import Target

_FIRST_THREAD = "the first thread"


class _Touch(NamedTuple):
    buffer: Buffer | str
    writes: bool
    thread: Hashable
    """Two touches with the same one reach each element from the same thread. None if any thread may reach it."""


def synchronise(version: Version, target: Target) -> Version:
    """A store for the whole team is left to one thread, and a barrier parts each write from other threads' accesses."""

    def ordered(launch: Launch) -> Launch:
        if not team_lengths(launch):
            return launch
        ordering = _Ordering(launch)
        own = {ordering.owner(each.buffer) for each in descend(launch.body) if isinstance(each, Declare)}
        # The next item meets this one only in the team's own buffers.
        return with_body(launch, ordering.repeated(_left_to_one(launch.body), set(), own)[0])

    return version.with_body(ordered(each) if isinstance(each, Launch) else each for each in version.body)


def _left_to_one(body: Body) -> Body:
    done: list[Statement] = []
    for statement in body:
        if isinstance(statement, Store | Deposit) or isinstance(statement, Update) and statement.home:
            done.append(Alone((statement,)))
        elif isinstance(statement, Loop) and not statement.is_spread:
            done.append(replace(statement, body=_left_to_one(statement.body)))
        else:
            done.append(statement)
    return tuple(done)


def _clash(earlier: set[_Touch], later: set[_Touch]) -> bool:
    return any(
        one.buffer == other.buffer
        and (one.writes or other.writes)
        and (one.thread is None or one.thread != other.thread)
        for one in earlier
        for other in later
    )


class _Ordering:
    def __init__(self, launch: Launch) -> None:
        self._twins = {each.filled: each.home for each in descend(launch.body) if isinstance(each, Swap)}
        # Every other output has each element written once.
        self._scattered = {each.place.memory for each in descend(launch.body) if isinstance(each, Deposit)}

    def owner(self, buffer: Buffer | str) -> Buffer | str:
        """A state and its next value change places, or share one, so they count as one buffer."""
        return self._twins.get(buffer, buffer) if isinstance(buffer, Buffer) else buffer

    def repeated(
        self, body: Body, known: set[Value], among: set[Buffer | str] | None = None
    ) -> tuple[Body, set[_Touch]]:
        """A body that runs again and again, and what it has touched since its last barrier."""
        done: list[Statement] = []
        pending: set[_Touch] = set()
        at_start: set[_Touch] = set()
        known = _not_named_in(body, known)
        for statement in body:
            touches = left = set(self._touches(statement, known, None))
            if isinstance(statement, Loop) and not statement.is_spread:
                inner, left = self.repeated(statement.body, known)
                statement = with_body(statement, inner)
            if _clash(pending, touches):
                done.append(Barrier())
                pending = set()
            if not any(isinstance(each, Barrier) for each in done):
                at_start |= touches
            done.append(statement)
            pending |= left
            known |= {statement.value} if isinstance(statement, Let) else set()
        if _clash({each for each in pending if among is None or each.buffer in among}, at_start):
            return (*done, Barrier()), set()
        return tuple(done), pending

    def _touches(self, statement: Statement, known: set[Value], runner: Loop | Alone | None) -> Iterator[_Touch]:
        """`known` values are in variables already. `runner` says which threads get here, unless all do."""
        accesses: list[tuple[Place, bool, bool]] = []
        for value in walk(statement.operands, lambda value: () if value in known else value.args):
            if value not in known and (place := place_of(value)):
                accesses.append((place, False, isinstance(value, Gather)))
        match statement:
            case Store(place) | Update(home=Place() as place):
                accesses.append((place, True, False))
            case Deposit(place=place):
                accesses.append((place, True, True))
            case Sort(result, keys):
                accesses += [(result, True, True), (keys, False, True)]
        for place, writes, is_anywhere in accesses:
            if isinstance(place.memory, Buffer) or place.memory in self._scattered:
                yield _Touch(self.owner(place.memory), writes, _thread(place, is_anywhere, runner))
        if isinstance(statement, Alone) or isinstance(statement, Loop) and statement.is_spread:
            runner = statement
        inner = _not_named_in(body_of(statement), known)
        for each in body_of(statement):
            yield from self._touches(each, inner, runner)
            inner = inner | {each.value} if isinstance(each, Let) else inner


def _not_named_in(body: Body, known: set[Value]) -> set[Value]:
    """What a loop changes may have been named before it, and is then read anew within it."""
    return known - {each.value for each in descend(body) if isinstance(each, Let)}


def _thread(place: Place, is_anywhere: bool, runner: Loop | Alone | None) -> Hashable:
    if isinstance(runner, Alone):
        return _FIRST_THREAD
    if runner is None or is_anywhere or Index(runner.axis) not in place.indices:
        return None
    return place.indices.index(Index(runner.axis)), runner.begin, runner.vectors
