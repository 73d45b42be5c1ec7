"""Runs math through a target's passes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opgen.lang import verifier as math_verifier
from opgen.lang.program import Typing
from opgen.lang.simplify import simplify
from opgen.loops.algebra import call
from opgen.loops.lower import lower
from opgen.loops.printer import version_text
from opgen.loops.verifier import verify
from opgen.loops.version import Condition, Version
from opgen.spec.model import Op
from opgen.targets.target import Target


def simplified(op: Op, typing: Typing) -> Typing:
    labels = typing.labels.copy()
    outputs = simplify(typing.outputs, labels)
    math_verifier.verify(op, outputs)
    return replace(typing, outputs=outputs, labels=labels)


def stages(op: Op, typing: Typing, target: Target) -> Iterator[tuple[str, list[Version]]]:
    """The name of each step, with the versions after it."""
    versions = [lower(op, simplified(op, typing))]
    yield "lower", versions
    for step in target.passes:
        results = [each if step.skips_steps and each.space.steps else step.run(each, target) for each in versions]
        versions = [each for result in results for each in (result if isinstance(result, list) else [result])]
        yield step.name, versions
    yield "join_twins", join_twins(versions)


def join_twins(versions: list[Version]) -> list[Version]:
    """Two neighbours that differ only in their last condition, and came to the same loops, are compiled once."""
    joined = versions[:1]
    for version in versions[1:]:
        earlier = joined[-1]
        are_siblings = earlier.is_for_few and version.is_for_few and earlier.conditions[:-1] == version.conditions[:-1]
        are_siblings = are_siblings and earlier.unless_nan_in == version.unless_nan_in
        if are_siblings and version_text(earlier) == version_text(version):
            first, second = earlier.conditions[-1], version.conditions[-1]
            either = Condition(call("either", first.test, second.test), f"{first.name}_or_{second.name}")
            joined[-1] = replace(earlier, conditions=(*earlier.conditions[:-1], either))
        else:
            joined.append(version)
    return joined


def schedule(op: Op, typing: Typing, target: Target) -> list[Version]:
    *_, (_, versions) = stages(op, typing, target)
    for version in versions:
        verify(version)
    return versions
