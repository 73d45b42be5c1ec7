"""Versions for the sides of a choice, and for an optional output that costs something."""

from __future__ import annotations

import re

from opgen.loops.algebra import FALSE, TRUE, call
from opgen.loops.values import Present, Reduction, Value
from opgen.loops.version import Version
from opgen.passes.costs import total_cost
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Choice, Scalar, Scan
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.model import Formula, StageOp
from opgen.targets.target import Target

# Past these, the remaining choices are branches within one version.
_MOST_CASES, _MOST_VALUES = 6, 250
_MOST_CASES_OF_FALLIBLE_TESTS = 12
_WORTH_SKIPPING = 12
_WORDS = {"==": "is", "!=": "is_not", "<": "below", "<=": "up_to", ">": "above", ">=": "from", "-": "minus"}
_LONGEST_NAME = 40


def split_cases(version: Version, target: Target) -> list[Version]:
    """Gives each side of a choice, and each costly optional output, loops of its own."""
    settled: list[Version] = []
    unsettled, values = [version], version.values()
    tests = {value.test for value in values if isinstance(value, Choice)}
    most = max(min(_MOST_CASES, _MOST_VALUES // len(values)), 2 * (len(tests) <= 1))
    if any(isinstance(test, Scalar) and _can_fail(test.formula) for test in tests):
        most = _MOST_CASES_OF_FALLIBLE_TESTS
    while unsettled:
        case = unsettled.pop(0)
        has_room = len(settled) + len(unsettled) + 2 <= most
        if has_room and (test := _next_test(case)):
            holds, fails = _names(test)
            unsettled.append(case.assuming(test, TRUE).when(test, holds))
            unsettled.append(case.assuming(test, FALSE).when(call("invert", test), fails))
        elif case.stores:
            settled.append(case)
    return settled


def _can_fail(formula: Formula) -> bool:
    return any(part.op in ("//", "%", "item") for part in formula.walk())


def _next_test(version: Version) -> Value | None:
    """The outermost first, since an inner test may be an error where the outer one rules it out."""
    values = walk(store.value for store in version.stores)
    if choices := [value for value in values if isinstance(value, Choice)]:
        return choices[-1].test
    # A gradient has too many outputs for that. `skip_absent_outputs` serves it.
    for store in version.stores if not isinstance(version.op, StageOp) else ():
        if isinstance(store.guard, Present):
            own = set(values).difference(walk(other.value for other in version.stores if other is not store))
            if any(isinstance(value, Reduction | Scan) for value in own) or total_cost(own) >= _WORTH_SKIPPING:
                return store.guard
    return None


def _names(test: Value) -> tuple[str, str]:
    if isinstance(test, Present):
        return f"with_{test.tensor}", f"without_{test.tensor}"
    assert isinstance(test, Scalar)
    tokens = re.findall(r"[A-Za-z0-9]+|[=!<>]=?|-", formula_text(test.formula))
    name = "_".join(_WORDS.get(token, token) for token in tokens if token.isalnum() or token in _WORDS)
    name = name[:_LONGEST_NAME].rstrip("_")
    return name, name.replace("_is_", "_is_not_", 1) if test.formula.op == "==" else f"not_{name}"
