"""Plain loops for the stores between the products, in which every loop that carries nothing is parallel."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.statements import (
    Body,
    Branch,
    Deposit,
    Loop,
    Nest,
    Start,
    Statement,
    Store,
    Swap,
    Update,
    body_of,
    descend,
    map_loops,
    with_body,
)
from opgen.loops.values import Carried, Load, Place, Value
from opgen.loops.version import Version
from opgen.passes.nesting import build_loops
from opgen.targets.target import Target


def build_stages(version: Version, target: Target) -> Version:
    """Gives plain loops for each group of stores. A scatter's loops carry nothing, since it merges atomically."""

    def loops_for(stores: Body) -> Body:
        return build_loops(version.with_body(stores), target).body

    body: list[Statement] = []
    for statement in version.body:
        if not isinstance(statement, Store):
            body += loops_for(statement.body) if isinstance(statement, Branch) else [statement]
    body += loops_for(tuple(version.stores))
    version = replace(version, body=_starting_late(map_loops(tuple(body), _without_scatters)), has_loops=True)
    return version.rewritten(_read_from_home)


def _without_scatters(nest: Nest) -> list[Loop]:
    loop = nest[-1]
    if not any(isinstance(each, Deposit) for each in descend(loop.body)):
        return [loop]
    stepped = {each.carry for each in descend(loop.body) if isinstance(each, Update | Swap)}
    return [replace(loop, carries=tuple(carry for carry in loop.carries if carry in stepped))]


def _starting_late(body: Body) -> Body:
    """Each `Start` stands just before its loop, so that no launch can end between them."""
    starts = {each.carry: each for each in body if isinstance(each, Start)}
    done: list[Statement] = []
    for statement in (each for each in body if not isinstance(each, Start)):
        done += [
            starts[carry] for carry in (statement.carries if isinstance(statement, Loop) else ()) if carry in starts
        ]
        done.append(with_body(statement, _starting_late(body_of(statement))))
    return tuple(done)


def _read_from_home(value: Value) -> Value | None:
    match value:
        case Carried(_, "final", Place() as home):
            return Load(home, value.kind)
    return None
