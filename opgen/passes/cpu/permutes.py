"""Gathers along a row whose positions many rows share, as in a resize."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.cpu_values import Permutation
from opgen.loops.statements import (
    Body,
    Declare,
    Loop,
    Nest,
    Statement,
    Store,
    body_of,
    map_loops,
    nests,
    rewrite,
    with_body,
)
from opgen.loops.values import Buffer, Gather, Load, Place, Slide, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


def plan_permutes(version: Version, target: CpuTarget) -> Version:
    """Where positions are stored, so is the permute that each vector of them takes, if they lie close together."""
    stores = [
        each
        for nest in nests(version.body)
        for each in nest[-1].body
        if nest[-1].vectors and isinstance(each, Store) and _is_along(each.place, nest[-1])
    ]
    places = [store.place for store in stores]
    plans: dict[Place, Store] = {}

    def reading(nest: Nest) -> list[Loop]:
        loop = nest[-1]

        def rule(gather: Value) -> Value | None:
            match gather:
                case Gather(Place(str()) as row, slide=Slide(Load(place), size, None) as slide, kind="float"):
                    is_one_row = loop.axis not in row.axes | gather.offset.axes and not size.axes
                    if is_one_row and _is_along(place, loop) and places.count(place) == 1:
                        plan = plans.setdefault(place, _plan_beside(stores[places.index(place)], size))
                        if plan.value.args[1] is size:
                            return replace(gather, slide=slide._replace(plan=Load(plan.place, "int32")))
            return None

        return [with_body(loop, rewrite(loop.body, rule, version.labels)) if loop.vectors else loop]

    body = map_loops(version.body, reading)
    return version.with_body(_with_plans(body, plans)) if plans else version


def _is_along(place: Place, loop: Loop) -> bool:
    return isinstance(place.memory, Buffer) and not place.memory.block and place.indices[-1:] == (Index(loop.axis),)


def _plan_beside(store: Store, size: Value) -> Store:
    positions = store.place.memory
    assert isinstance(positions, Buffer)
    buffer = replace(positions, name=f"{positions.name}_permute", kind="int32")
    return Store(store.place._replace(memory=buffer), Permutation(store.value, size))


def _with_plans(body: Body, plans: dict[Place, Store]) -> Body:
    done: list[Statement] = []
    for statement in body:
        done.append(with_body(statement, _with_plans(body_of(statement), plans)))
        for place, plan in plans.items():
            assert isinstance(plan.place.memory, Buffer)
            if isinstance(statement, Declare) and statement.buffer is place.memory:
                done.append(Declare(plan.place.memory))
            elif isinstance(statement, Store) and statement.place == place:
                done.append(replace(plan, value=Permutation(statement.value, plan.value.args[1])))
    return tuple(done)
