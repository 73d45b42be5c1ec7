"""The units that the scheduler places, and what it knows at one depth of a nest."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass

from opgen.lang.graph import NO_AXES, Node, walk
from opgen.schedule.ir import Accumulate, Advance, Buffer, Keep, Loop, Statement, Store, operands

WHOLE_LOOPS = ("reduce", "table", "last")
"""Operations whose value exists only after a loop over an axis that it lacks."""


@dataclass(frozen=True, eq=False)
class Task:
    """A statement, to be run once for every index of `axes`."""

    axes: frozenset[str]
    statement: Store | Keep | Advance | Accumulate | None
    """None when the task is only to run the scan `awaits` to its end."""
    defines: Node | None = None
    """The value that is to be had once the task is done."""
    awaits: Node | None = None

    @property
    def needs(self) -> tuple[Node, ...]:
        if self.statement is None:
            assert self.awaits
            return (self.awaits,)
        return operands(self.statement)

    def computes(self, node: Node) -> bool:
        """A task that only stores a reduction still needs another to compute it."""
        return self.defines is node and node not in self.needs

    @property
    def buffer(self) -> Buffer | None:
        match self.statement:
            case Keep(_, buffer) | Advance(_, buffer):
                return buffer
        return None


class Scope:
    """The body of a loop, or of the kernel."""

    def __init__(self, parent: Scope | None = None, loop: Loop | None = None) -> None:
        self.body: list[Statement] = loop.body if loop else []
        self.bound: frozenset[str] = parent.bound | {loop.axis} if parent and loop else NO_AXES
        self.vector: Loop | None = loop if loop and loop.vectors else parent.vector if parent else None
        self.known: ChainMap[Node, Buffer | None] = parent.known.new_child() if parent else ChainMap()
        """Values that need no computing: each with its buffer, or with None if it is in a variable."""

    def unknown(self, roots: Iterable[Node], opaque: Iterable[Node] = ()) -> list[Node]:
        """What would have to be computed for `roots`, arguments first. It stops at the `opaque` nodes."""
        known, stops = set(self.known), set(opaque)
        reached = walk(roots, lambda node: () if node in known or node in stops else node.args)
        return [node for node in reached if node not in known]

    def free(self, task: Task) -> frozenset[str]:
        return task.axes - self.bound
