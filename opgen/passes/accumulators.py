"""Nested reductions of one kind."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from opgen.loops.statements import Loop, Nest, Statement, Update, map_loops, roots_of
from opgen.loops.values import Carried, Carry
from opgen.loops.version import Version
from opgen.passes.blocks import MERGES
from opgen.targets.target import Target


def share_accumulators(version: Version, target: Target) -> Version:
    """An inner loop adds straight to the accumulator of the loop around it, so that lanes are joined only once."""
    uses = Counter([*(arg for value in version.values() for arg in value.args), *roots_of(version.body)])

    def shared(nest: Nest) -> list[Loop]:
        loop = nest[-1]
        if loop.vectors:
            return [loop]
        # An inner loop that already lends its own is left, since each level loosens the bound on a sum's error.
        inner = {
            carry for each in loop.inner_loops if not each.inner_loops and not each.end.axes for carry in each.carries
        }
        outer_of: dict[Carry, Carry] = {}
        body: list[Statement] = []
        for statement in loop.body:
            match statement:
                case Update(carry, (Carried(part, "final") as result,)) if (
                    part in inner
                    and carry in loop.carries
                    and part.merge == carry.merge in MERGES
                    and uses[result] == 1
                ):
                    outer_of[part] = carry
                case _:
                    body.append(statement)
        return [replace(loop, body=tuple(_feeding(each, outer_of) for each in body))]

    return version.with_body(map_loops(version.body, shared))


def _feeding(statement: Statement, outer_of: dict[Carry, Carry]) -> Statement:
    if isinstance(statement, Update) and statement.carry in outer_of:
        return replace(statement, carry=outer_of[statement.carry])
    if not isinstance(statement, Loop):
        return statement
    carries = tuple(outer_of.get(carry, carry) for carry in statement.carries)
    return replace(statement, carries=carries, body=tuple(_feeding(each, outer_of) for each in statement.body))
