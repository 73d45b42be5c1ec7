"""Cuts plain loops into launches, each with as many parallel axes as it can have."""

from __future__ import annotations

import itertools
from dataclasses import replace

from opgen.loops.algebra import unchanged
from opgen.loops.buffers import made_by, used_by, with_places
from opgen.loops.cuda_statements import Launch
from opgen.loops.statements import (
    Body,
    Declare,
    Deposit,
    Loop,
    Refuse,
    Statement,
    Store,
    Swap,
    Update,
    descend,
    rewrite,
)
from opgen.loops.values import Buffer, Carried, Carry, Load, Place, Value
from opgen.loops.version import Version
from opgen.passes.cuda.accesses import accesses_in, adjacency
from opgen.runtime.python.math.graph import NO_AXES
from opgen.targets.target import Target


def form_launches(version: Version, target: Target) -> Version:
    """Parallel loops become the axes of launches. One that holds more than rows is cut into a launch for each part."""
    former = _Former(version)
    refusals = [each for each in version.body if isinstance(each, Refuse)]
    launches = former.launches(tuple(each for each in version.body if not isinstance(each, Refuse)), ())
    wholes = former.wholes

    def in_whole(place: Place) -> Place:
        if not isinstance(place.memory, Buffer) or place.memory not in wholes:
            return place
        whole = version.space.place_in(wholes[place.memory])
        count = len(whole.indices) - len(place.memory.axes)
        return Place(whole.memory, (*whole.indices[:count], *place.indices), (*whole.strides[:count], *place.strides))

    return with_places(version.with_body([*refusals, *map(Declare, wholes.values()), *launches]), in_whole)


def order_launch_axes(version: Version, target: Target) -> Version:
    """The last axis of a launch is the one along which most elements are neighbours."""

    def ordered(launch: Launch) -> Launch:
        accesses = accesses_in(launch.body)
        last = max(reversed(launch.axes), key=lambda axis: adjacency(accesses, axis))
        return replace(launch, axes=(*(axis for axis in launch.axes if axis != last), last))

    return version.with_body(ordered(each) if isinstance(each, Launch) and each.axes else each for each in version.body)


class _Former:
    def __init__(self, version: Version) -> None:
        self._version = version
        self.wholes: dict[Buffer, Buffer] = {}
        """For each buffer that outlives a launch, the one that holds it for all the items."""

    def launches(self, body: Body, outer: tuple[str, ...]) -> list[Statement]:
        """For a body within parallel loops over `outer`."""
        declared = [each.buffer for each in body if isinstance(each, Declare)]
        groups = _groups([each for each in body if not isinstance(each, Declare)], is_outermost=not outer)
        uses = [set().union(*map(used_by, group)) for group in groups]
        found: list[Statement] = []
        results: dict[Value, Value] = {}
        for position, group in enumerate(groups):
            made = (each for statement in group if isinstance(statement, Loop) for each in statement.carries)
            for carry in [each for each in made if any(each in later for later in uses[position + 1 :])]:
                group.append(self._kept(carry, outer, results))
            own = [each for each in declared if each in uses[position]]
            ready = self._reading(group, results)
            private: list[Buffer] = []
            launches: list[Statement]
            match ready:
                case (Launch() as launch,):
                    launches = [launch]
                case (Loop(axis, carries=()) as loop,):
                    launches = self.launches(loop.body, (*outer, axis))
                case _:
                    private = [each for each in own if sum(each in used for used in uses) == 1]
                    launches = [Launch(outer, (*map(Declare, private), *ready))]
            for buffer in (each for each in own if each not in private and each not in self.wholes):
                self.wholes[buffer] = Buffer(buffer.name, buffer.kind, (*outer, *buffer.axes), NO_AXES)
            found += launches
        return found

    def _kept(self, carry: Carry, outer: tuple[str, ...], results: dict[Value, Value]) -> Store:
        result = Carried(carry, "final")
        buffer = Buffer(carry.name, result.kind, (), frozenset(outer))
        self.wholes[buffer] = Buffer(carry.name, result.kind, outer, NO_AXES)
        results[result] = Load(Place(buffer, (), ()), result.kind)
        self._version.labels.inherit(result, results[result])
        return Store(Place(buffer, (), ()), result)

    def _reading(self, group: list[Statement], results: dict[Value, Value]) -> Body:
        """With what earlier launches carried read from memory."""
        own = set().union(*map(made_by, group))
        known: dict[Value, Value] = {
            result: load for result, load in results.items() if isinstance(result, Carried) and result.carry not in own
        }
        return rewrite(group, unchanged, self._version.labels, known)


def _groups(body: list[Statement], is_outermost: bool) -> list[list[Statement]]:
    """The statements of each launch, or of each parallel loop that gets launches of its own."""
    joined = _joined_by_states(body)

    def stands_alone(position: int) -> bool:
        statement = body[position]
        if isinstance(statement, Launch):
            return True
        if not isinstance(statement, Loop) or statement.carries or position in joined:
            return False
        return is_outermost or any(isinstance(each, Loop | Deposit) for each in statement.body)

    groups: list[list[Statement]] = []
    for is_alone, run in itertools.groupby(range(len(body)), stands_alone):
        statements = [body[position] for position in run]
        groups += [[each] for each in statements] if is_alone else [statements]
    return groups


def _joined_by_states(body: list[Statement]) -> set[int]:
    """The positions from the first use of a state to its last. It stays in its team's own memory."""
    joined: set[int] = set()
    homes = set[object]()
    for statement in descend(body):
        if isinstance(statement, Swap):
            homes.add(statement.home)
        elif isinstance(statement, Update) and statement.home:
            homes.add(statement.home.memory)
    uses = [used_by(statement) & homes if homes else set() for statement in body]
    for home in homes:
        positions = [position for position, used in enumerate(uses) if home in used]
        if len(positions) > 1:
            joined.update(range(positions[0], positions[-1] + 1))
    return joined
