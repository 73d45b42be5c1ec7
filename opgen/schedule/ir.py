"""Loop nests: what the scheduler gives a code generator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opgen.lang.graph import Node

if TYPE_CHECKING:
    from opgen.schedule.values import Values

BLOCK = "<block>"
"""Stands, among a buffer's axes, for the axes that a `lookup` reads by offset."""


@dataclass(eq=False)
class Buffer:
    """Scratch memory for one value, over the axes that no enclosing loop has fixed."""

    value: Node
    axes: tuple[str, ...]
    block: tuple[str, ...] = ()
    lanes: Loop | None = None
    """The enclosing vector loop, if each element is one of its vectors."""
    is_shared: bool = False
    """Made outside every loop, so all threads see the one copy."""
    votes: Counter[str] = field(default_factory=Counter)
    """How heavily it is accessed along each vector axis."""

    @property
    def layout(self) -> tuple[str, ...]:
        """Outermost first. The axis that is most used as a vector comes last."""
        return tuple(sorted([*self.axes, *([BLOCK] if self.block else [])], key=lambda axis: self.votes[axis]))


@dataclass(frozen=True)
class Declare:
    buffer: Buffer


@dataclass(frozen=True)
class Let:
    """Computes a value from values in scope. A `lookup` reads `table`."""

    value: Node
    table: Buffer | None = None


@dataclass(frozen=True)
class Fetch:
    """Brings a value into scope from its buffer."""

    value: Node
    buffer: Buffer


@dataclass(frozen=True)
class Keep:
    value: Node
    buffer: Buffer


@dataclass(frozen=True)
class Advance:
    """One step of a scan: updates its state, and brings the new state into scope."""

    scan: Node
    state: Buffer


@dataclass(frozen=True)
class Accumulate:
    """Feeds a reduction's operands to it. Its result is in scope after the loop."""

    reduction: Node


@dataclass(frozen=True)
class Store:
    tensor: str
    indices: tuple[Node, ...]
    strides: tuple[Node, ...]
    value: Node
    may_be_absent: bool
    home_of: Buffer | None = None
    """A buffer of the same row of values, which the output can stand in for."""


@dataclass(frozen=True)
class Prefetch:
    """A hint that a later loop over the vector axis will access a tensor, `ahead` elements on from these indices."""

    tensor: str
    indices: tuple[Node, ...]
    strides: tuple[Node, ...]
    ahead: Node | None
    is_panel: bool = False
    """It is the vector loop's own next step that will, from within a loop over rows."""


@dataclass(eq=False)
class Loop:
    axis: str
    vectors: int = 0
    """How many vectors one step covers; 0 for a loop over single indices."""
    is_sequential: bool = False
    body: list[Statement] = field(default_factory=list)
    tiled: list[Node | Store] = field(default_factory=list)
    """The loads and stores of its own body that several steps do together, through a transposition."""
    rereads: list[Node] = field(default_factory=list)
    """Loads of a 16-bit row that is read again, from this loop to the end of the body that holds it."""

    @property
    def reductions(self) -> list[Node]:
        return [statement.reduction for statement in self.body if isinstance(statement, Accumulate)]


Statement = Declare | Let | Fetch | Keep | Advance | Accumulate | Store | Prefetch | Loop


def descend(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Loop):
            yield from descend(statement.body)


def place_of(access: Node | Store) -> tuple[str, tuple[Node, ...], tuple[Node, ...]]:
    """The tensor, indices and strides of a load or a store."""
    if isinstance(access, Store):
        return access.tensor, access.indices, access.strides
    return access.data.tensor, access.args, access.data.strides


def values_and_stores(loop: Loop) -> list[Node | Store]:
    """What a loop's own body computes and stores."""
    return [each.value if isinstance(each, Let) else each for each in loop.body if isinstance(each, Let | Store)]


def accesses(loop: Loop) -> list[Node | Store]:
    """The loads and stores of a loop's own body."""
    return [each for each in values_and_stores(loop) if isinstance(each, Store) or each.op == "load"]


def operands(statement: Statement) -> tuple[Node, ...]:
    """The values that a statement reads."""
    match statement:
        case Let(value):
            return value.args
        case Keep(value):
            return (value,)
        case Advance(scan):
            return scan.args[:2]
        case Accumulate(reduction):
            return reduction.args
        case Store():
            return (statement.value, *statement.indices)
        case Prefetch():
            return statement.indices
    return ()


@dataclass(frozen=True)
class Version:
    """The loop nests that serve a call when all of `conditions` hold."""

    conditions: tuple[Node, ...]
    refusals: tuple[tuple[Node, str], ...]
    """Conditions that make the call fail before it starts, each with its message."""
    body: list[Statement]
    values: Values
