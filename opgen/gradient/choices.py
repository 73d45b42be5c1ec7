"""The choices under which a value is needed. Outside them it is not computed, and could be a run-time error."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from opgen.gradient.terms import ZERO, total
from opgen.lang import rules
from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.nodes import Choice, Const, Math

When = tuple[tuple[Math, bool], ...]
"""Tests, outermost first, each with what it must give."""


def common(whens: Sequence[When]) -> When:
    shared = []
    for steps in zip(*whens, strict=False):
        if len(set(steps)) > 1:
            break
        shared.append(steps[0])
    return tuple(shared)


def only(when: When, value: Math) -> Math:
    nothing = rules.convert(Const(False), value.kind) if value.kind != "bool" else Const(False)
    for test, holds in reversed(when):
        value = Choice(test, value, nothing) if holds else Choice(test, nothing, value)
    return value


def merged(parts: Sequence[tuple[When, Math]]) -> tuple[When, Math]:
    """The sum of gradients, under the tests that they all share."""
    shared = common([when for when, _ in parts])
    return shared, _sum([(when[len(shared) :], gradient) for when, gradient in parts])


def _sum(parts: Sequence[tuple[When, Math]]) -> Math:
    terms = [gradient for when, gradient in parts if not when]
    for test in dict.fromkeys(when[0][0] for when, _ in parts if when):
        sides = ([(when[1:], each) for when, each in parts if when[:1] == ((test, holds),)] for holds in (True, False))
        terms.append(Choice(test, *map(_sum, sides)))
    return total(terms) if terms else ZERO


def needs(roots: Iterable[Math], bodies: Bodies) -> dict[Math, When]:
    reasons: dict[Math, list[When]] = {root: [()] for root in roots}
    found = {}
    for node in reversed(bodies.walk(list(reasons))):
        when = found[node] = common(reasons[node])
        if isinstance(node, Choice):
            given = [(node.test, when), (node.then, within(when, node, True))]
            given.append((node.otherwise, within(when, node, False)))
        else:
            given = [(operand, when) for operand in bodies.operands(node)]
        for operand, own in given:
            reasons.setdefault(operand, []).append(own)
    return found


def within(when: When, choice: Choice[Math], holds: bool) -> When:
    return when if (choice.test, holds) in when else (*when, (choice.test, holds))
