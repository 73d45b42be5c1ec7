"""Where each node came from in the spec, so that what is generated can use its names and quote its lines."""

from __future__ import annotations

from dataclasses import dataclass, field

from opgen.runtime.python.math.graph import Node


@dataclass(frozen=True)
class Labels:
    """It only ever gains entries, so every form of one op's graph can share it."""

    names: dict[Node, str] = field(default_factory=dict)
    lines: dict[Node, str] = field(default_factory=dict)
    """The text of the assignment that first computes a node."""
    assignments: dict[str, str] = field(default_factory=dict)
    """The text that assigns each name."""

    def inherit(self, old: Node, new: Node) -> None:
        """For a node that takes another's place."""
        for table in (self.names, self.lines):
            if old in table and old is not new:
                table.setdefault(new, table[old])

    def copy(self) -> Labels:
        return Labels(dict(self.names), dict(self.lines), dict(self.assignments))
