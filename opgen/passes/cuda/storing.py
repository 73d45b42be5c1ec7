"""Values that are stored whole, by launches that come before the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from opgen.loops.algebra import TRUE, unchanged
from opgen.loops.naming import name_for
from opgen.loops.statements import Branch, Declare, Statement, Store, rewrite, roots_of
from opgen.loops.values import WHOLE_LOOPS, Buffer, Element, Entry, Fold, Load, Lookup, Reduction, Scattered, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Scan
from opgen.targets.target import Target

TAKE_LOOPS = (*WHOLE_LOOPS, Scan, Lookup, Entry, Element)


class Stored(NamedTuple):
    declaration: Declare
    store: Store
    load: Load


def stored(version: Version, value: Value) -> Stored:
    buffer = Buffer(name_for(value, version.labels), value.kind, version.space.ordered(value.axes), frozenset())
    load = Load(version.space.place_in(buffer), value.kind)
    version.labels.inherit(value, load)
    return Stored(Declare(buffer), Store(load.place, value), load)


def stage(values: Collection[Stored]) -> list[Statement]:
    """In a `Branch` that always runs, which keeps these stores apart from the later ones."""
    return (
        [*(each.declaration for each in values), Branch(TRUE, tuple(each.store for each in values))] if values else []
    )


def looping(roots: Iterable[Value]) -> list[Value]:
    """The values nearest to the roots that an expression cannot compute."""
    reached = walk(roots, lambda value: () if isinstance(value, TAKE_LOOPS) else value.args)
    return [value for value in reached if isinstance(value, TAKE_LOOPS)]


def shared_with(version: Version, value: Value) -> list[Value]:
    """The floats within a maximum or a minimum that take loops, and that the stores read elsewhere too."""
    if not isinstance(value, Reduction) or value.how not in ("max", "min") or value.terms[0].kind != "float":
        return []
    elsewhere = set(walk(roots_of(version.stores), lambda each: () if each is value else each.args))
    own = (each for each in looping(value.terms) if each.kind == "float" and each.axes.isdisjoint(version.space.steps))
    return [each for each in own if each in elsewhere]


def store_compared(version: Version, target: Target) -> Version:
    """Stores what would be added up twice, perhaps in two orders, and then might not equal its own maximum."""

    def is_run_again(value: Value) -> bool:
        """`build_loops` stores any other sum that it needs twice."""
        return any(isinstance(each, Scan | Scattered | Fold) for each in walk([value]))

    for value in walk(roots_of(version.stores)):
        if early := {each: stored(version, each) for each in shared_with(version, value) if is_run_again(each)}:
            known: dict[Value, Value] = {each: it.load for each, it in early.items()}
            done = [each for each in version.body if not isinstance(each, Store)]
            later = rewrite(version.stores, unchanged, version.labels, known)
            return store_compared(version.with_body([*done, *stage(early.values()), *later]), target)
    return version
