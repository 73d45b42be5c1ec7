"""The units of work that loops are built for, and what is known at one depth of a nest."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from opgen.loops.statements import Statement, Store
from opgen.loops.values import (
    Buffer,
    Carry,
    Fold,
    Last,
    Outcome,
    Product,
    Recorded,
    Reduction,
    Scattered,
    Sorted,
    Value,
)
from opgen.runtime.python.math.graph import NO_AXES, walk
from opgen.runtime.python.math.nodes import Scan

MADE_WHOLE = (Product, Outcome, Recorded, Scattered, Sorted)
"""Tables that cannot be computed an element at a time."""


@dataclass(frozen=True, eq=False)
class _Task:
    axes: frozenset[str]
    """It is to be done once for every index of these."""
    needs: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Output(_Task):
    store: Store


@dataclass(frozen=True, eq=False)
class Keep(_Task):
    """Stores its one need."""

    buffer: Buffer
    value: Value | None
    """What the buffer then stands for."""


@dataclass(frozen=True, eq=False)
class Accumulate(_Task):
    value: Reduction
    carry: Carry


@dataclass(frozen=True, eq=False)
class Advance(_Task):
    """One step of a scan."""

    value: Scan[Value]
    carry: Carry
    home: Buffer | None


@dataclass(frozen=True, eq=False)
class Await(_Task):
    """Only runs a scan to its end."""

    value: Last


@dataclass(frozen=True, eq=False)
class Prepare(_Task):
    """Only runs the loops that its needs take."""

    value: None


@dataclass(frozen=True, eq=False)
class MakeProduct(_Task):
    value: Product


@dataclass(frozen=True, eq=False)
class MakeOrder(_Task):
    value: Sorted


@dataclass(frozen=True, eq=False)
class Send(_Task):
    """Merges one term of a scatter."""

    value: Scattered
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Sweep(_Task):
    """One step of a fold."""

    value: Fold
    carries: tuple[Carry, ...]
    homes: tuple[Buffer, ...]
    histories: dict[Recorded, Buffer]


Task = Output | Keep | Accumulate | Advance | Await | MakeProduct | MakeOrder | Send | Sweep | Prepare


def scans_stepped_by(tasks: Iterable[Task]) -> list[Value]:
    return [task.value for task in tasks if isinstance(task, Advance)]


def needs_of(tasks: Iterable[Task]) -> list[Value]:
    return [need for task in tasks for need in task.needs]


@dataclass(frozen=True)
class Scope:
    """The body of a loop, or of the kernel."""

    bound: frozenset[str] = NO_AXES
    known: dict[Value, Value] = field(default_factory=dict)
    """What needs no more loops, with what reads it."""
    tables: dict[Value, Buffer] = field(default_factory=dict)
    body: list[Statement] = field(default_factory=list)

    def inside(self, axis: str) -> Scope:
        return Scope(self.bound | {axis}, dict(self.known), dict(self.tables))

    def unknown(self, roots: Iterable[Value], opaque: Collection[Value] = ()) -> list[Value]:
        """What would have to be computed for `roots`, operands first. It stops at the `opaque` values."""
        reached = walk(roots, lambda value: () if value in self.known or value in opaque else value.args)
        return [value for value in reached if value not in self.known]

    def hold(self, tables: Iterable[Value], buffers: Iterable[Buffer]) -> None:
        for table, buffer in zip(tables, buffers, strict=True):
            self.known[table], self.tables[table] = table, buffer

    def hold_unless_known(self, tables: Iterable[Value], buffers: Iterable[Buffer]) -> None:
        """A copy that an earlier loop made is whole, where one that the loops around this scope fill is not yet."""
        for table, buffer in zip(tables, buffers, strict=True):
            if table not in self.tables:
                self.hold([table], [buffer])

    def free(self, task: Task) -> frozenset[str]:
        return task.axes - self.bound
