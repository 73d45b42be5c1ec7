"""The statements of the loop IR that only CUDA's passes make."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from opgen.loops.base_statement import BaseStatement
from opgen.loops.values import Carry, Merge, Value

if TYPE_CHECKING:
    from opgen.loops.statements import Body


@dataclass(frozen=True, eq=False)
class Launch(BaseStatement):
    """A kernel. Each index of its axes is an item, for which a team runs the body.

    All of a team's threads run each statement, but for those in a spread loop or in `Alone`. Buffers that the body
    declares are the team's own.
    """

    axes: tuple[str, ...]
    """Outermost first."""
    body: Body
    is_interleaved: bool = False
    """Neighbouring threads belong to neighbouring teams, and not to one team."""
    is_packed: bool = False
    """An item is a pack of indices of the last axis."""


@dataclass(frozen=True, eq=False)
class Barrier(BaseStatement):
    """The threads of a team wait for each other, and then see what the others wrote."""


@dataclass(frozen=True, eq=False)
class Alone(BaseStatement):
    """Only the first thread of a team runs its body."""

    body: Body


@dataclass(frozen=True, eq=False)
class Join(BaseStatement):
    """Merges the parts of a carry that the threads of a team hold, and gives each the whole."""

    carry: Carry


@dataclass(frozen=True, eq=False)
class TeamScan(BaseStatement):
    """A step of a running sum, maximum or minimum, in a spread loop. Each thread's carry is then its own result."""

    carry: Carry
    how: Merge
    term: Value


@dataclass(frozen=True, eq=False)
class Contract(BaseStatement):
    """A matrix product, in tiles. Its body is three parts: the left operand, the right one, and what uses the sum."""

    carry: Carry
    """Holds the sum, in the last part."""
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    depth: tuple[str, ...]
    zeros: tuple[bool, bool]
    """For each operand: whether its zeros give zero, even times what is not finite."""
    lie_along_depth: tuple[bool, bool]
    """For each operand: whether its elements are neighbours in memory along the depth."""
    body: Body


@dataclass(frozen=True, eq=False)
class Part(BaseStatement):
    """What a `Contract` runs for one index of two groups of its axes."""

    groups: tuple[tuple[str, ...], tuple[str, ...]]
    body: Body

    @property
    def axes(self) -> tuple[str, ...]:
        return (*self.groups[0], *self.groups[1])


@dataclass(frozen=True, eq=False)
class Give(BaseStatement):
    """Ends the part for an operand."""

    value: Value
