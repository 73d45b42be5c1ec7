"""Scatters whose results are only added up, as the gradients of an interpolation's corners are."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from opgen.loops.algebra import call, is_call
from opgen.loops.buffers import pinned_buffers
from opgen.loops.statements import Body, Declare, Deposit, Statement, Store, body_of, descend, roots_of, with_body
from opgen.loops.values import Buffer, Load, Place, Value, place_of
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const
from opgen.targets.target import Target


def share_scatter_tables(version: Version, target: Target) -> Version:
    """Scatters that are only added to each other go into one table."""
    if not any(isinstance(each, Deposit) for each in descend(version.body)):
        return version
    for store in [each for each in descend(version.body) if isinstance(each, Store) and is_call(each.value, "add")]:
        tables = _tables_read_only_by(store.value, version)
        if others := [each for each in tables[1:] if _can_join(version, tables[0], each)]:
            summed = replace(store, value=_without(store.value, others))
            version = version.with_body(_joined(version.body, tables[0], others, {store: summed}))
    return version


def _without(total: Value, tables: list[Buffer]) -> Value:
    """The sum, less the terms that read these."""
    terms = walk([total], lambda each: each.args if is_call(each, "add") else ())
    left: dict[Value, Value | None] = {}
    for term in terms:
        if is_call(term, "add"):
            a, b = (left[each] for each in term.args)
            left[term] = call("add", a, b) if a and b else a or b
        else:
            left[term] = None if isinstance(term, Load) and term.place.memory in tables else term
    rest = left[total]
    assert rest
    return rest


def _tables_read_only_by(total: Value, version: Version) -> list[Buffer]:
    """In the order of their declarations."""
    values = version.values()
    uses = Counter([*roots_of(version.body), *(arg for value in values for arg in value.args)])
    places = Counter(place.memory for place in map(place_of, values) if place)
    pending, own = list(total.args) if uses[total] == 1 else [], set[Value]()
    while pending:
        if uses[term := pending.pop()] == 1:
            own.add(term)
            pending += term.args if is_call(term, "add") else ()
    buffers = (each.buffer for each in descend(version.body) if isinstance(each, Declare))
    read = [each for each in buffers if places[each] == 1 and Load(version.space.place_in(each), "float") in own]
    return [each for each in read if each not in pinned_buffers(version) and _is_summed_into(version, each)]


def _writes(version: Version, buffer: Buffer) -> list[Statement]:
    return [each for each in descend(version.body) if isinstance(each, Store | Deposit) and each.place.memory is buffer]


def _is_summed_into(version: Version, buffer: Buffer) -> bool:
    match _writes(version, buffer):
        case [Store(value=Const(0)), *deposits] if deposits:
            return all(isinstance(each, Deposit) and each.how == "sum" for each in deposits)
    return False


def _can_join(version: Version, first: Buffer, other: Buffer) -> bool:
    """They lie alike, and the first is set to zero before the other is."""
    if (first.axes, first.block, first.within) != (other.axes, other.block, other.within):
        return False
    bodies = [version.body, *map(body_of, descend(version.body))]
    declared = ({each.buffer for each in body if isinstance(each, Declare)} for body in bodies)
    order = list(descend(version.body))
    is_in_time = order.index(_writes(version, first)[0]) < order.index(_writes(version, other)[0])
    return is_in_time and any({first, other} <= each for each in declared)


def _joined(body: Body, first: Buffer, others: list[Buffer], changes: dict[Statement, Statement]) -> Body:
    done: list[Statement] = []
    for statement in body:
        match statement:
            case Declare(memory) | Store(Place(memory)) if memory in others:
                pass
            case Deposit(place=place) if place.memory in others:
                done.append(replace(statement, place=place._replace(memory=first)))
            case _ if body_of(statement):
                inner = _joined(body_of(statement), first, others, changes)
                done += [with_body(statement, inner)] if inner else []
            case _:
                done.append(changes.get(statement, statement))
    return tuple(done)
