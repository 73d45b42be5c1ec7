"""Tells what each step of a loop computes from what is computed once, before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .graph import walk
from .nodes import Loop, Math


class Body(NamedTuple):
    inner: list[Math]
    """What changes from step to step, operands first, without the loop's own variables. An inner loop is one node."""
    captured: list[Math]
    """What those read from outside."""


class Bodies:
    """A view of a graph in which a loop's operands are only what it reads from outside."""

    def __init__(self, plain_operands: Callable[[Math], tuple[Math, ...]] = lambda node: node.args) -> None:
        self._plain_operands = plain_operands
        self._bodies: dict[Loop, Body] = {}

    def operands(self, node: Math) -> tuple[Math, ...]:
        return (*node.starts, *self.of(node).captured) if isinstance(node, Loop) else self._plain_operands(node)

    def walk(self, roots: Iterable[Math]) -> list[Math]:
        return walk(roots, self.operands)

    def of(self, loop: Loop) -> Body:
        if loop not in self._bodies:
            changing: set[Math] = {loop.step, *loop.previous}
            inner = []
            for node in self.walk(loop.results):
                if not changing.isdisjoint(self.operands(node)):
                    changing.add(node)
                    inner.append(node)
            read = [*loop.results, *(operand for node in inner for operand in self.operands(node))]
            self._bodies[loop] = Body(inner, [node for node in dict.fromkeys(read) if node not in changing])
        return self._bodies[loop]
