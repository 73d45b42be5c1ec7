"""Puts other buffers in the place of some."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from opgen.loops.statements import Declare, Statement, Store, Update, body_of, with_body
from opgen.loops.values import Buffer, Carried, Gather, Load, Place, Value
from opgen.loops.version import Version


def with_buffers(version: Version, changes: Mapping[Buffer, Buffer]) -> Version:
    """Each new buffer has the old one's axes, in any order that keeps its block whole."""

    def declared(statement: Statement) -> Statement:
        if isinstance(statement, Declare):
            return Declare(changes.get(statement.buffer, statement.buffer))
        return with_body(statement, map(declared, body_of(statement)))

    return version.with_body(map(declared, with_accesses_moved(version, changes).body))


def with_accesses_moved(version: Version, changes: Mapping[Buffer, Buffer]) -> Version:
    if not changes:
        return version

    def moved(place: Place) -> Place:
        if isinstance(place.memory, str) or place.memory not in changes:
            return place
        whole = version.space.place_in(changes[place.memory])
        kept = [term for term in zip(whole.indices, whole.strides, strict=True) if term[0] in place.indices]
        return Place(whole.memory, tuple(index for index, _ in kept), tuple(stride for _, stride in kept))

    def rule(value: Value) -> Value | None:
        match value:
            case Load(place):
                return replace(value, place=moved(place))
            case Carried(home=Place() as home):
                return replace(value, home=moved(home))
            case Gather(Place(Buffer() as old) as place) if old in changes:
                whole = version.space.place_in(changes[old])
                terms = zip(whole.indices, whole.strides, strict=True)
                unit = [stride for index, stride in terms if index not in place.indices][-1]
                return replace(value, place=moved(place), unit=unit)
        return None

    def changed(statement: Statement) -> Statement:
        match statement:
            case Store(place):
                return replace(statement, place=moved(place))
            case Update(home=Place() as home):
                return replace(statement, home=moved(home))
        return with_body(statement, map(changed, body_of(statement)))

    return version.with_body(map(changed, version.rewritten(rule).body))
