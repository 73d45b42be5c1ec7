"""The last passes over a list of launches."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, TRUE, joined
from opgen.loops.buffers import made_by, used_by
from opgen.loops.cuda_statements import Launch
from opgen.loops.statements import Body, Branch, Declare, Deposit, Statement, Store, body_of, descend, with_body
from opgen.loops.values import Buffer, Present, Value
from opgen.loops.version import Version
from opgen.targets.target import Target


def size_buffers(version: Version, target: Target) -> Version:
    """Gives each buffer its sizes. A team makes its own once, before its items."""

    def sized(declaration: Declare) -> Declare:
        return replace(declaration, sizes=tuple(map(version.space.capacity, declaration.buffer.axes)))

    def without_declarations(body: Body) -> Body:
        rest = (each for each in body if not isinstance(each, Declare))
        return tuple(with_body(each, without_declarations(body_of(each))) for each in rest)

    def finished(statement: Statement) -> Statement:
        if not isinstance(statement, Launch):
            return sized(statement) if isinstance(statement, Declare) else statement
        declared = [sized(each) for each in descend(statement.body) if isinstance(each, Declare)]
        return with_body(statement, [*declared, *without_declarations(statement.body)])

    return version.with_body(map(finished, version.body))


def skip_absent_launches(version: Version, target: Target) -> Version:
    """A launch that only serves some optional outputs runs only if one of them is there."""
    needs: dict[object, frozenset[Value]] = {}
    done: list[Statement] = []
    for statement in reversed(version.body):
        if isinstance(statement, Launch):
            guards = _own_guards(statement).union(*(needs.get(each, ()) for each in made_by(statement)))
            for buffer in (each for each in used_by(statement) if isinstance(each, Buffer)):
                needs[buffer] = guards.union(needs.get(buffer, ()))
            if guards and TRUE not in guards:
                statement = Branch(joined("either", sorted(guards, key=repr), FALSE), (statement,))
        done.append(statement)
    return version.with_body(reversed(done))


def _own_guards(launch: Launch) -> frozenset[Value]:
    writes = (each for each in descend(launch.body) if isinstance(each, Store | Deposit))
    return frozenset(
        each.guard if isinstance(each, Store) and isinstance(each.guard, Present) else TRUE
        for each in writes
        if isinstance(each.place.memory, str)
    )
