"""Spares a call the work for the optional outputs that it does not ask for."""

from __future__ import annotations

from collections.abc import Callable

from opgen.loops.algebra import FALSE, TRUE, joined
from opgen.loops.buffers import made_by, used_by
from opgen.loops.cpu_values import Reread
from opgen.loops.statements import (
    Body,
    Borrow,
    Branch,
    Declare,
    Define,
    Deposit,
    GatherRow,
    InTiles,
    Loop,
    Multiply,
    Pad,
    Sort,
    Start,
    Statement,
    Store,
    StorePair,
    Swap,
    Threads,
    ToTile,
    Update,
    body_of,
    descend,
    roots_of,
    with_body,
)
from opgen.loops.values import Carry, Matrix, Place, Present, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.targets.target import Target

Guards = frozenset[Value]
"""It is needed if any of them holds."""


def skip_absent_outputs(version: Version, target: Target) -> Version:
    """A loop or a product that only serves some optional outputs runs only if one of them is there."""
    if not any(isinstance(value, Present) and version.op.tensor(value.tensor).optional for value in version.values()):
        return version
    needs = _needs(version.body)

    def guards_of(statement: Statement) -> Guards:
        found = frozenset().union(*(needs.get(each, ()) for each in descend([statement])))
        return frozenset([TRUE]) if TRUE in found else found

    def skipping(body: Body, outer: Guards, is_shared: bool = False) -> Body:
        done: list[Statement] = []
        for run in _runs(body, guards_of):
            own = guards_of(run[-1])
            is_skipped = own and own != outer and TRUE not in own and any(map(_is_work, run))
            is_skipped = is_skipped and not is_shared and _is_closed(run, version.body)
            inner = own if is_skipped else outer
            run = [
                each
                if isinstance(each, InTiles)
                else with_body(each, skipping(body_of(each), inner, isinstance(each, Threads)))
                for each in run
            ]
            if is_skipped:
                test = joined("either", sorted(own, key=repr), FALSE)
                done += [each for each in run if isinstance(each, Declare)]
                done.append(Branch(test, tuple(each for each in run if not isinstance(each, Declare))))
            else:
                done += run
        return tuple(done)

    always = frozenset().union(*needs.values())
    return version.with_body(skipping(version.body, frozenset([TRUE]) if TRUE in always else always))


def _is_work(statement: Statement) -> bool:
    return isinstance(statement, Loop | Threads | InTiles | Multiply | Sort | Pad | GatherRow)


def _needs(body: Body) -> dict[Statement, Guards]:
    """Of each statement that has no body. Order is ignored, which can only find too many."""
    plain = [each for each in descend(body) if not body_of(each)]
    needs = {each: _own_guards(each) for each in plain}
    makers: dict[object, list[Statement]] = {}
    for statement in plain:
        for made in _written_by(statement):
            makers.setdefault(made, []).append(statement)
    pending = [each for each in plain if needs[each]]
    while pending:
        user = pending.pop()
        for maker in (each for used in {*used_by(user), *_rows_of(user)} for each in makers.get(used, ())):
            if not needs[user] <= needs[maker]:
                needs[maker] |= needs[user]
                pending.append(maker)
    return needs


def _own_guards(statement: Statement) -> Guards:
    match statement:
        case Store() | StorePair() | ToTile() if isinstance(statement.place.memory, str):
            return frozenset([statement.guard if isinstance(statement.guard, Present) else TRUE])
        case (
            Deposit(place=Place(str())) | Multiply(Matrix(Place(str()))) | GatherRow(Place(str())) | Define() | Borrow()
        ):
            return frozenset([TRUE])
    return frozenset()


def _written_by(statement: Statement) -> set[object]:
    carried = [statement.carry] if isinstance(statement, Start | Update | Swap) else []
    stored = [statement.place.memory] if isinstance(statement, StorePair | ToTile) else []
    return {*made_by(statement), *carried, *stored, *_rows_of(statement)}


def _rows_of(statement: Statement) -> set[object]:
    """Whichever first reads a remembered row also writes it."""
    return {value.row for value in walk(roots_of([statement])) if isinstance(value, Reread)}


def _runs(body: Body, guards_of: Callable[[Statement], Guards]) -> list[list[Statement]]:
    """Neighbours with the same guards. Declarations join whatever follows them."""
    runs: list[list[Statement]] = []
    waiting: list[Statement] = []
    for statement in body:
        waiting.append(statement)
        if isinstance(statement, Declare):
            continue
        if runs and guards_of(runs[-1][-1]) == guards_of(statement):
            runs[-1] += waiting
        else:
            runs.append(waiting)
        waiting = []
    return [*runs, waiting] if waiting else runs


def _is_closed(run: list[Statement], body: Body) -> bool:
    """A carry is a variable, which would end with the branch."""
    carries = {each for statement in run for each in made_by(statement) if isinstance(each, Carry)}
    carries |= {each.carry for each in run if isinstance(each, Start)}
    inside = set(descend(run))
    others = (each for each in descend(body) if each not in inside and not body_of(each))
    return not carries or all(carries.isdisjoint({*used_by(each), *_written_by(each)}) for each in others)
