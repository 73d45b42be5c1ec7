"""Puts other values in the place of some, and makes loops, while keeping each loop's level right."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from opgen.lang.labels import Labels
from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import walk, with_args
from opgen.runtime.python.math.nodes import Loop, Math, Previous, Step


class Rewriter:
    """An open loop has a level below 0 that no other has, so its body may read any loop."""

    def __init__(self, labels: Labels) -> None:
        self.labels, self.bodies = labels, Bodies()
        self._levels = itertools.count(-1, -1)

    def new_step(self, axis: str) -> Step:
        return Step(next(self._levels), axis)

    def opened(self, loop: Loop, known: Mapping[Math, Math] | None = None, axis: str | None = None) -> Loop:
        """`known` may replace what the loop reads from outside, and `axis` its own by one that is as long."""
        known = {each: (known or {}).get(each, each) for each in self.bodies.operands(loop)}
        step = self.new_step(axis or loop.axis)
        previous = tuple(replace(each, level=step.level) for each in loop.previous)
        variables = self._renaming([loop.step, *loop.previous], [step, *previous])
        results = self.substituted(loop.results, known | variables)
        starts = tuple(known[each] for each in loop.starts)
        return Loop(step, previous, starts, results[: len(previous)], results[len(previous) :])

    def closed(self, loop: Loop) -> Loop:
        reached = walk(loop.results)
        level = 1 + max((each.step.level for each in reached if isinstance(each, Loop)), default=0)
        variables: list[Step | Previous] = [loop.step, *loop.previous]
        done = self._renaming(variables, [replace(each, level=level) for each in variables])
        for node in reached:
            if node not in done:
                done[node] = with_args(node, done.__getitem__)
                self.labels.inherit(node, done[node])
        return with_args(loop, lambda each: done.get(each, each))

    def _renaming(self, old: Sequence[Math], new: Sequence[Math]) -> dict[Math, Math]:
        for pair in zip(old, new, strict=True):
            self.labels.inherit(*pair)
        return dict(zip(old, new, strict=True))

    def substituted(self, roots: Iterable[Math], known: Mapping[Math, Math]) -> tuple[Math, ...]:
        roots, done = list(roots), dict(known)
        for node in walk(roots, lambda node: () if node in known else self.bodies.operands(node)):
            if node in known:
                continue
            if not isinstance(node, Loop):
                done[node] = with_args(node, done.__getitem__)
            elif all(done[each] is each for each in self.bodies.operands(node)):
                done[node] = node
            else:
                done[node] = self.closed(self.opened(node, done))
            self.labels.inherit(node, done[node])
        return tuple(done[root] for root in roots)
