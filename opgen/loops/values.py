"""The values of the loop IR. Every access has an address, and every operation is total.

Those from `Reduction` on imply loops. `build_loops` writes those out, and none is left after.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from opgen.loops.cpu_values import Book, FromTile, IsApart, Nibble, Permutation, Reread, Share
from opgen.runtime.python.math.graph import NO_AXES, Kind, Node, axes_of
from opgen.runtime.python.math.nodes import Cast, Choice, Const, Convert, Index, Pointwise, Scalar, Scan, widened

Merge = Literal["sum", "max", "min", "prod", "any", "all", "argmax", "argmin"]
Fault = Literal["divisor", "exponent", "shift", "index"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """Scratch memory for one value."""

    name: str
    kind: Kind
    axes: tuple[str, ...]
    """Outermost first."""
    within: frozenset[str]
    """The axes of enclosing loops on which its content depends."""
    block: tuple[str, ...] = ()
    """A run of `axes` that gathers read by one offset, and that must stay as it is."""
    lanes: tuple[str, int] | None = None
    """The axis and the vectors of an enclosing vector loop, if each element holds a whole step of it."""
    panels: tuple[str, int] | None = None
    """The last axis and some vectors, if all the rows' parts of that width lie together.

    A place's strides then count rows, and its last one is the number of rows.
    """


class Place(NamedTuple):
    """An element of a tensor or a buffer: the sum of each index times its stride."""

    memory: str | Buffer
    indices: tuple[Value, ...]
    strides: tuple[Value, ...]

    @property
    def axes(self) -> frozenset[str]:
        within = self.memory.within if isinstance(self.memory, Buffer) else NO_AXES
        return axes_of(self.indices) | within

    @property
    def name(self) -> str:
        return self.memory.name if isinstance(self.memory, Buffer) else self.memory

    def stride_along(self, axis: str) -> Value | None:
        terms = zip(self.indices, self.strides, strict=True)
        return next((stride for index, stride in terms if axis in index.axes), None)


@dataclass(frozen=True, eq=False)
class Carry:
    """One of the values that a loop hands from each step to the next."""

    name: str
    axis: str
    kind: Kind
    """Of what it is updated with."""
    axes: frozenset[str]
    """It is a separate value at each index of these."""
    merge: Merge | None = None
    """How the results of two parts of the loop join. Without it, the steps must run in order."""


@dataclass(frozen=True, eq=False)
class Present(Node):
    """Whether the node has this tensor."""

    tensor: str

    def find_kind(self) -> Kind:
        return "bool"


@dataclass(frozen=True, eq=False)
class Broadcast(Node):
    """How the inputs' `...` broadcast. It is two axes: along the inner one, an input moves or stands still."""

    fact: Literal["outer", "inner", "size", "moves"]
    tensor: str = ""

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False, repr=False)
class Locate(Node):
    """Where an input is in its own `...`, at an index of the outer axis."""

    tensor: str
    index: Value

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False)
class Named(Node):
    """An integer that a pass chose, under a name that says what it is."""

    name: str
    value: int

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False, repr=False)
class Load(Node):
    place: Place
    kind: Kind

    def find_axes(self) -> frozenset[str]:
        return self.place.axes


class Slide(NamedTuple):
    """An innermost position that is kept apart from the offset, since neighbouring lanes may read near each other."""

    position: Value
    size: Value
    run: tuple[Index, Value] | None = None
    """The vector loop's index and a step, whose product is still to be added to the position."""
    plan: Value | None = None
    """The `Permutation` of the position, or the `Book` that it picks from."""
    codes: Place | None = None
    """With a book: where the positions lie, if they are bytes side by side."""

    @property
    def axes(self) -> frozenset[str]:
        return axes_of([self.position, *(self.run or ())])


@dataclass(frozen=True, eq=False, repr=False)
class Gather(Node):
    """The element `offset + slide.position` units on from `place`. It is `fill` if either is outside its range."""

    place: Place
    unit: Value
    offset: Value
    """Negative for outside."""
    slide: Slide | None
    fill: Value | None
    """None if it is never outside."""
    kind: Kind

    def find_axes(self) -> frozenset[str]:
        return axes_of(self.args) | self.place.axes


@dataclass(frozen=True, eq=False, repr=False)
class Checked(Node):
    """The value, after failing the call if it is `needed` and faulty."""

    value: Value
    needed: Value
    fault: Fault
    axis: str = ""
    size: Value | None = None
    kind: Kind = "int"


@dataclass(frozen=True, eq=False, repr=False)
class ListItem(Node):
    """Of a list attribute. It fails the call if it is `needed`, and the list is too short."""

    attribute: str
    position: Value
    needed: Value
    kind: Kind


@dataclass(frozen=True, eq=False, repr=False)
class Pick(Node):
    position: Value
    parts: tuple[Value, ...]

    def find_kind(self) -> Kind:
        return widened(self.parts[0].kind)


@dataclass(frozen=True, eq=False, repr=False)
class Fused(Node):
    """`a * b + c`, `a * b - c` or `c - a * b`, rounded once."""

    form: Literal["multiply_add", "multiply_subtract", "subtract_product"]
    operands: tuple[Value, Value, Value]

    def find_kind(self) -> Kind:
        return "float"


@dataclass(frozen=True, eq=False, repr=False)
class Carried(Node):
    """What a carry holds before a step, after it, or once its loop has ended."""

    carry: Carry
    moment: Literal["before", "after", "final"]
    home: Place | None = None
    """Where it is kept, if it has axes that are walked within its loop."""

    def find_axes(self) -> frozenset[str]:
        return self.carry.axes if self.moment == "final" else self.carry.axes | {self.carry.axis}

    def find_kind(self) -> Kind:
        return "int" if self.carry.merge in ("argmax", "argmin") else self.carry.kind


@dataclass(frozen=True, eq=False)
class Limit(Node):
    """How far a `Fold` goes. The extents of its axes are in terms of it, and `Define` gives it its value."""

    name: str
    outer: frozenset[str]

    def find_axes(self) -> frozenset[str]:
        return self.outer

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Node):
    how: Merge
    over: tuple[str, ...]
    """Outermost first."""
    terms: tuple[Value, ...]
    """One value, or the two factors of a sum of products."""
    within: frozenset[str] = NO_AXES
    """The axes on which the extents of its own depend."""

    def find_axes(self) -> frozenset[str]:
        return (axes_of(self.terms) | self.within).difference(self.over)

    def find_kind(self) -> Kind:
        return "int" if self.how in ("argmax", "argmin") else widened(self.terms[0].kind)


@dataclass(frozen=True, eq=False, repr=False)
class Last(Node):
    """A scan's state after its final step."""

    scan: Scan[Value]

    def find_axes(self) -> frozenset[str]:
        return self.scan.axes - {self.scan.axis}

    def find_kind(self) -> Kind:
        return self.scan.kind


@dataclass(frozen=True, eq=False, repr=False)
class Table(Node):
    """A value at every index of some axes, for a `Lookup` or an `Entry` to read."""

    source: Value
    over: tuple[str, ...]
    """Outermost first."""
    within: frozenset[str] = NO_AXES
    """Axes for each index of which it is made anew, even if its source lacks them."""
    owner: str = ""
    """The state whose next value it is, since each needs memory of its own."""

    def find_axes(self) -> frozenset[str]:
        return self.source.axes.difference(self.over) | self.within

    def find_kind(self) -> Kind:
        return widened(self.source.kind)


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Node):
    table: Table
    indices: tuple[Value, ...]
    fill: Value | None
    """For an index outside its axis. None if there is none such."""

    @property
    def positions(self) -> dict[str, Value]:
        return dict(zip(self.table.over, self.indices, strict=True))

    def find_kind(self) -> Kind:
        return self.table.kind


class Matrix(NamedTuple):
    """An operand or the result of a product: its start, and its strides along its own axis and along the depth."""

    start: Place
    stride: Value
    depth_stride: Value


@dataclass(frozen=True, eq=False, repr=False)
class View(Node):
    """An operand of a product that is read where it lies, in an input."""

    matrix: Matrix

    def find_kind(self) -> Kind:
        return "float"


@dataclass(frozen=True, eq=False, repr=False)
class Patches(Node):
    """A left operand that is read where it lies in a table, at `start` plus an offset for its row and for its step."""

    source: Table
    start: Value
    rows: Table
    first_row: Value
    steps: Table

    def find_kind(self) -> Kind:
        return "float"


@dataclass(frozen=True, eq=False, repr=False)
class Product(Node):
    """A matrix product, as a table over its rows and columns. An operand's table has `depth` as a run of its axes."""

    over: tuple[str, ...]
    depth: tuple[str, ...]
    left: Table | View | Patches
    right: Table | View
    zeros: tuple[bool, bool] = (False, False)
    """For each operand: whether its zeros give zero, even times what is not finite."""
    picks: Table | None = None
    """For each row, how far on its own right operand lies. Where that is negative, its results are 0."""
    key: Value | None = None
    """With one, `picks` are for the steps of the depth instead, and only the steps whose pick it is count."""
    row_axes: int = 1
    """How many of `over` are rows. With none, `picks` say how far on each column of the right operand lies."""
    within: frozenset[str] = NO_AXES
    """Axes of the operands' tables, for each index of which it is made anew."""

    def find_axes(self) -> frozenset[str]:
        return axes_of(self.args) | self.within

    def find_kind(self) -> Kind:
        return "float"


@dataclass(frozen=True, eq=False)
class State(Node):
    """One of the tables that a `Fold` carries, as it is before a step."""

    name: str
    kind: Kind
    over: tuple[str, ...]
    outer: frozenset[str]
    """With the fold's own axis."""
    mark: object = field(default_factory=object)
    """Keeps it apart from another fold's state of the same name and axes."""

    def find_axes(self) -> frozenset[str]:
        return self.outer


@dataclass(frozen=True, eq=False, repr=False)
class Fold(Node):
    """Carries several tables along an axis. A step may read any entry of any of them."""

    axis: str
    states: tuple[State, ...]
    starts: tuple[Value, ...]
    steps: tuple[Table, ...]
    limit: tuple[Limit, Value] | None = None
    records: tuple[Table, ...] = ()
    """What is kept of every step."""
    blocks: str = ""
    """If the steps run a block at a time, the axis of the blocks. `axis` then counts within one."""

    @property
    def along(self) -> tuple[str, ...]:
        """Outermost first."""
        return (self.blocks, self.axis) if self.blocks else (self.axis,)

    def find_axes(self) -> frozenset[str]:
        return (self.states[0].outer if self.states else self.records[0].axes).difference(self.along)

    def find_kind(self) -> Kind:
        return [*self.states, *self.records][0].kind


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Node):
    """One of a fold's tables, after its last step."""

    fold: Fold
    position: int

    @property
    def over(self) -> tuple[str, ...]:
        return self.fold.states[self.position].over

    def find_kind(self) -> Kind:
        return self.fold.states[self.position].kind


@dataclass(frozen=True, eq=False, repr=False)
class Recorded(Node):
    """One of a fold's records, for all the steps."""

    fold: Fold
    position: int
    axis: str
    """Which the steps make."""
    over: tuple[str, ...]
    """That and the record's own, outermost first."""
    is_reversed: bool = False
    """The first step makes the last element."""

    def find_kind(self) -> Kind:
        return self.fold.records[self.position].kind


@dataclass(frozen=True, eq=False, repr=False)
class Scattered(Node):
    """A table into which a term is merged, at its positions, for every index of some axes. One outside is left out."""

    how: Merge
    term: Value
    over: tuple[str, ...]
    positions: tuple[Value, ...]
    """One for each axis of `over`."""
    consumed: tuple[str, ...]
    """Two indices of these may meet in one place."""
    kept: tuple[str, ...]
    """Those of `over` that the term is walked along too."""
    is_inside: bool = False
    """No position is outside."""

    def find_axes(self) -> frozenset[str]:
        return axes_of(self.args).difference(self.consumed, self.kept)

    def find_kind(self) -> Kind:
        return widened(self.term.kind)


@dataclass(frozen=True, eq=False, repr=False)
class Sorted(Node):
    """The order of a table of one axis. Only the first `count` entries exist."""

    keys: Table
    count: Value

    @property
    def over(self) -> tuple[str, ...]:
        return self.keys.over

    def find_kind(self) -> Kind:
        return "int"


AnyTable: TypeAlias = Table | Product | State | Outcome | Recorded | Scattered | Sorted


@dataclass(frozen=True, eq=False, repr=False)
class Element(Node):
    """A `Lookup` of a table that is in memory already."""

    table: AnyTable
    indices: tuple[Value, ...]
    fill: Value | None

    def find_kind(self) -> Kind:
        return self.table.kind


@dataclass(frozen=True, eq=False, repr=False)
class Entry(Node):
    """A table's value at the current index of each of its axes."""

    table: AnyTable

    def find_axes(self) -> frozenset[str]:
        return self.table.axes.union(self.table.over)

    def find_kind(self) -> Kind:
        return self.table.kind


Value: TypeAlias = (
    "Const | Scalar | Index | Pointwise[Value] | Convert[Value] | Cast[Value] | Choice[Value] | Present | Broadcast"
    " | Locate | Named | Load | Gather | Checked | ListItem | Pick | Fused | Carried | Limit"
    " | Reduction | Scan[Value] | Last | Table | Lookup | View | Product | State | Fold | Outcome | Entry"
    " | Patches | Recorded | Scattered | Sorted | Element"
    " | Share | Reread | FromTile | IsApart | Nibble | Permutation | Book"
)
WHOLE_LOOPS = (Reduction, Last, Table, Product, Fold, Scattered, Sorted)
"""Their value exists only after a loop over an axis that they lack."""


def place_of(value: Value) -> Place | None:
    """The memory that a value reads."""
    if isinstance(value, Load | Gather | Reread | FromTile):
        return value.place
    return value.home if isinstance(value, Carried) else None
