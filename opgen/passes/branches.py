"""The choices that got no version of their own."""

from __future__ import annotations

from opgen.loops.algebra import FALSE, TRUE, call, unchanged
from opgen.loops.buffers import made_by, used_by
from opgen.loops.statements import (
    Body,
    Branch,
    Declare,
    Deposit,
    InTiles,
    Loop,
    Statement,
    Store,
    StorePair,
    ToTile,
    body_of,
    bound_in,
    descend,
    nests,
    rewrite,
    roots_of,
    with_body,
)
from opgen.loops.values import Buffer, Carry, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Choice
from opgen.targets.target import Target


def branch_on_choices(version: Version, target: Target) -> Version:
    """A loop that only stores a choice is written once for each side, with the loops that only that side needs."""
    if not any(isinstance(value, Choice) for value in version.values()):
        return version

    def branched(body: Body, is_in_tiles: bool = False) -> Body:
        done: list[Statement] = []
        for statement in body:
            if not is_in_tiles and (test := _stored_test(statement)):
                for holds, condition in [(TRUE, test), (FALSE, call("invert", test))]:
                    done.append(Branch(condition, rewrite([statement], unchanged, version.labels, {test: holds})))
            else:
                done.append(with_body(statement, branched(body_of(statement), isinstance(statement, InTiles))))
        return _sunk(done)

    return version.with_body(branched(version.body))


def _stored_test(statement: Statement) -> Value | None:
    loops = [each for each in descend([statement]) if isinstance(each, Loop)]
    if not loops or any(loop.carries for loop in loops) or sum(not any(nests(each.body)) for each in loops) > 1:
        return None
    choices = [value for value in walk(roots_of([statement])) if isinstance(value, Choice) and value.axes]
    return choices[-1].test if choices else None


def _sunk(body: list[Statement]) -> Body:
    """Moves each loop into the one branch that reads what it makes."""
    readers: dict[Buffer | Carry, set[int]] = {}
    homes: dict[int, int] = {}
    declared = {each.buffer for each in body if isinstance(each, Declare)}
    for position, statement in reversed(list(enumerate(body))):
        made, home = made_by(statement), position
        users = {user for each in made for user in readers.get(each, ())}
        if len(users) == 1 and isinstance(body[min(users)], Branch) and _is_movable(statement, declared):
            home = homes[position] = min(users)
        for each in used_by(statement):
            readers.setdefault(each, set()).add(home)
    moved: dict[int, list[Statement]] = {}
    for position in sorted(homes):
        moved.setdefault(homes[position], []).append(body[position])
    return tuple(
        with_body(statement, [*moved.get(position, ()), *body_of(statement)])
        for position, statement in enumerate(body)
        if position not in homes
    )


def _is_movable(statement: Statement, declared: set[Buffer]) -> bool:
    """If it is a nest whose results are all read within the body that it stands in."""
    inner = list(descend([statement]))
    own = declared.union(each.buffer for each in inner if isinstance(each, Declare))
    stores = (each for each in inner if isinstance(each, Store | StorePair | ToTile | Deposit))
    loops = [each for each in inner if isinstance(each, Loop)]
    is_whole = all(carry.axis in bound_in(tuple(loops)) and carry.merge for loop in loops for carry in loop.carries)
    return bool(loops) and is_whole and all(each.place.memory in own for each in stores)
