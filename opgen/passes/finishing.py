"""The last passes, after which an emitter has nothing to decide."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.binding import bind_values
from opgen.loops.buffers import with_buffers
from opgen.loops.statements import (
    Body,
    Declare,
    Let,
    Multiply,
    Refuse,
    Remark,
    Statement,
    Store,
    StorePair,
    Threads,
    ToTile,
    Update,
    body_of,
    nests,
    vector_loop_in,
    with_body,
)
from opgen.loops.values import Buffer, Carried, Load, place_of
from opgen.loops.version import Version
from opgen.targets.target import Target


def allocate_buffers(version: Version, target: Target) -> Version:
    """Gives a buffer within a vector loop room for every lane, and makes each buffer once, before its loops."""
    widened = {}
    for nest in nests(version.body):
        vector = vector_loop_in(nest)
        for statement in nest[-1].body:
            if isinstance(statement, Declare) and vector and vector.axis in statement.buffer.within:
                widened[statement.buffer] = replace(statement.buffer, lanes=(vector.axis, vector.vectors))

    def without_declarations(body: Body, found: list[Statement]) -> list[Statement]:
        rest: list[Statement] = []
        for statement in body:
            if isinstance(statement, Declare):
                found.append(Declare(statement.buffer, tuple(map(version.space.capacity, statement.buffer.axes))))
            elif isinstance(statement, Threads):
                rest.append(with_body(statement, declarations_first(statement.body)))
            else:
                rest.append(with_body(statement, without_declarations(body_of(statement), found)))
        return rest

    def declarations_first(body: Body) -> list[Statement]:
        found: list[Statement] = []
        rest = without_declarations(body, found)
        # A call that is refused should not fail for want of memory first.
        refusals = [statement for statement in rest if isinstance(statement, Refuse)]
        return [*refusals, *found, *rest[len(refusals) :]]

    return version.with_body(declarations_first(with_buffers(version, widened).body))


def name_values(version: Version, target: Target) -> Version:
    """Computes each value once, in the outermost loop that fixes its axes."""
    return version.with_body(bind_values(version))


def quote_spec(version: Version, target: Target) -> Version:
    """Puts each line of the spec above what computes it."""
    labels = version.labels

    def own_line(statement: Statement) -> str | None:
        match statement:
            case Let(_, value) if not place_of(value) and not isinstance(value, Carried):
                return labels.lines.get(value)
            case Update(carry) if carry.merge:
                return labels.lines.get(Carried(carry, "final"))
            case Multiply(result):
                return (
                    labels.lines.get(Load(version.space.place_in(result.start.memory), "float"))
                    if isinstance(result.start.memory, Buffer)
                    else None
                )
            case Store() | StorePair() | ToTile() if isinstance(statement.place.memory, str):
                is_named = any(labels.names.get(value) == statement.place.memory for value in statement.operands)
                return None if is_named else labels.assignments.get(statement.place.memory)
        return None

    def lines_in(statement: Statement) -> list[str]:
        inner = (line for each in body_of(statement) for line in lines_in(each))
        return list(dict.fromkeys(filter(None, [own_line(statement), *inner])))

    def quoted(body: Body, current: str | None) -> Body:
        done: list[Statement] = []
        seen, start = {current}, 0
        for statement in body:
            lines = lines_in(statement)
            if len(lines) == 1 and lines[0] not in seen:
                # Above the loads that lead up to it.
                done.insert(start, Remark(lines[0]))
                seen.add(current := lines[0])
            done.append(with_body(statement, quoted(body_of(statement), current)))
            if len(lines) > 1:
                seen, current = {None}, None
            if lines or not isinstance(statement, Let):
                start = len(done)
        return tuple(done)

    # The top of the file has the whole text, which is enough if that is one line.
    return version.with_body(quoted(version.body, None)) if len(set(labels.assignments.values())) > 1 else version
