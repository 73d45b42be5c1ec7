"""Reductions that would leave a whole device to one team."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ZERO, call, unchanged
from opgen.loops.space import Axis
from opgen.loops.statements import Body, Declare, Loop, Statement, Store, Update, descend
from opgen.loops.values import Buffer, Carried, Load, Named, Value
from opgen.loops.version import Version
from opgen.passes.blocks import MERGES
from opgen.runtime.python.math.graph import NO_AXES
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CudaTarget


def split_reductions(version: Version, target: CudaTarget) -> Version:
    """An outermost reduction first stores its terms in parallel, or the results of its parts, and then merges those."""
    body: list[Statement] = []
    results: dict[Value, Value] = {}
    for statement in version.body:
        if not isinstance(statement, Loop) or not statement.carries or statement.is_sequential:
            body.append(statement)
        elif statement.inner_loops:
            body += _storing_terms(version, statement, NO_AXES)
        elif all(carry.merge in MERGES for carry in statement.carries):
            parts = f"{statement.axis} part"
            length = Named("part length", target.part_length)
            if parts not in version.space:
                count = call("ceiling_divide", statement.end, length)
                version = replace(version, space=version.space.with_axis(Axis(parts, count), statement.axis))
            outer = _in_parts(statement, version.space[parts], length)
            for before, after in zip(statement.carries, outer.carries, strict=True):
                results[Carried(before, "final")] = Carried(after, "final")
            body += _storing_terms(version, outer, NO_AXES)
        else:
            body.append(statement)
    return version.with_body(_beside_outputs(version, tuple(body), NO_AXES)).rewritten(unchanged, results)


def _beside_outputs(version: Version, body: Body, bound: frozenset[str]) -> Body:
    """Within parallel loops, only one that also writes whole rows of a tensor, beside which its terms are few."""
    done: list[Statement] = []
    for statement in body:
        if not isinstance(statement, Loop) or statement.is_sequential:
            done.append(statement)
        elif not statement.carries:
            done.append(replace(statement, body=_beside_outputs(version, statement.body, bound | {statement.axis})))
        elif any(
            isinstance(each, Store) and isinstance(each.place.memory, str) for each in descend(statement.inner_loops)
        ):
            done += _storing_terms(version, statement, bound)
        else:
            done.append(statement)
    return tuple(done)


def _in_parts(loop: Loop, parts: Axis, length: Value) -> Loop:
    own = {carry: replace(carry, axes=carry.axes | {parts.name}) for carry in loop.carries}
    whole = [Update(replace(carry, axis=parts.name), (Carried(part, "final"),)) for carry, part in own.items()]
    begin = call("multiply", Index(parts.name), length)
    end = call("minimum", call("add", begin, length), loop.end)
    steps = tuple(replace(each, carry=own[each.carry]) if isinstance(each, Update) else each for each in loop.body)
    inner = Loop(loop.axis, begin, end, steps, tuple(own.values()))
    return Loop(parts.name, ZERO, parts.extent, (inner, *whole), tuple(each.carry for each in whole))


def _storing_terms(version: Version, loop: Loop, bound: frozenset[str]) -> list[Statement]:
    declared: list[Statement] = []
    first: list[Statement] = []
    second: list[Statement] = []
    for statement in loop.body:
        if isinstance(statement, Update) and statement.carry in loop.carries:
            carry, terms = statement.carry, statement.terms
            buffer = Buffer(f"{carry.name}_terms", carry.kind, (loop.axis,), bound)
            place = version.space.place_in(buffer)
            declared.append(Declare(buffer))
            first.append(Store(place, call("multiply", *terms) if len(terms) > 1 else terms[0]))
            second.append(Update(carry, (Load(place, carry.kind),)))
        else:
            first.append(statement)
    return [*declared, replace(loop, body=tuple(first), carries=()), replace(loop, body=tuple(second))]
