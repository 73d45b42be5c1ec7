"""The statements of the loop IR, and the walks over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias, TypeVar

from opgen.lang.labels import Labels
from opgen.loops.algebra import FALSE, TRUE, ZERO, Rule, rewritten, zero
from opgen.loops.base_statement import BaseStatement, value_fields
from opgen.loops.cpu_values import Row
from opgen.loops.cuda_statements import Alone, Barrier, Contract, Give, Join, Launch, Part, TeamScan
from opgen.loops.values import Buffer, Carry, Gather, Limit, Matrix, Merge, Place, Slide, Value
from opgen.runtime.python.math.graph import walk, with_nodes
from opgen.runtime.python.math.nodes import widened


@dataclass(frozen=True, eq=False)
class Store(BaseStatement):
    """Before there are loops, it stands for a store at every index of its place's axes."""

    place: Place
    value: Value
    guard: Value = TRUE


@dataclass(frozen=True, eq=False)
class Refuse(BaseStatement):
    """Fails the call if the condition holds."""

    condition: Value
    message: str


@dataclass(frozen=True, eq=False)
class Declare(BaseStatement):
    buffer: Buffer
    sizes: tuple[Value, ...] = ()
    """Of its axes, once it is allocated."""
    in_place_of: Buffer | None = None
    """One of the same shape that is no longer needed, whose memory it takes."""


@dataclass(frozen=True, eq=False)
class Define(BaseStatement):
    limit: Limit
    value: Value


@dataclass(frozen=True, eq=False)
class Let(BaseStatement):
    """Computes a value, for all that follows in its body. One that no `Let` names is computed where it is used."""

    name: str
    value: Value


@dataclass(frozen=True, eq=False)
class Start(BaseStatement):
    """Gives its first value to a carry that has no `merge` and no home."""

    carry: Carry
    value: Value


@dataclass(frozen=True, eq=False)
class Update(BaseStatement):
    """Merges the terms into a carry, or, if it has no `merge`, makes the one term its next value."""

    carry: Carry
    terms: tuple[Value, ...]
    home: Place | None = None


@dataclass(frozen=True, eq=False)
class Swap(BaseStatement):
    """Ends a step for a carry that is a whole buffer: the one that the step has filled takes its place."""

    carry: Carry
    home: Buffer
    filled: Buffer
    is_in_place: bool = False
    """The two have the same memory."""


@dataclass(frozen=True, eq=False)
class Multiply(BaseStatement):
    """Overwrites `result` with a matrix product. The result's second stride is along the columns, and is 1."""

    result: Matrix
    left: Matrix
    right: Matrix
    sizes: tuple[Value, Value, Value]
    """Rows, columns and depth."""
    axes: tuple[str, ...]
    """The same, by name."""
    may_keep_packed: bool = False
    """If `right` is a constant of the model, it is packed once for the session."""
    is_repeated: bool = False
    """Many steps read the same `right`, so one that is not a constant is packed once for the call."""
    is_by_block: bool = False
    """`right` is one of many computed blocks that use the same `left`, so that may be packed once for the call."""
    zeros: tuple[bool, bool] = (False, False)
    """For each operand: whether its zeros give zero, even times what is not finite."""
    adds: bool = False
    """It adds to `result`."""
    offsets: tuple[Place, ...] = ()
    """In place of the left operand's strides: where the offsets of its rows start, and those of its steps."""
    picks: Place | None = None
    """Where the offsets start that give each row a right operand of its own."""
    key: Value | None = None
    """With one, `picks` are for the steps of the depth instead, and only the steps whose pick it is count."""
    is_one_row: bool = False
    """Then `axes` has no rows, and `picks` say how far on each column of the right operand lies."""

    @property
    def reads(self) -> list[Place]:
        return [self.left.start, self.right.start, *self.offsets, *filter(None, [self.picks])]


@dataclass(frozen=True, eq=False)
class Deposit(BaseStatement):
    """Merges a value into the element `offset` units on from `place`, unless the offset is negative."""

    how: Merge
    place: Place
    unit: Value
    offset: Value
    value: Value
    slide: Slide | None = None
    """A run that is added to the offset. Lanes that it takes outside its axis merge nothing."""

    @property
    def access(self) -> Gather:
        """What would read the same element."""
        kind = widened(self.value.kind)
        return Gather(self.place, self.unit, self.offset, self.slide, zero(kind) if self.slide else None, kind)


@dataclass(frozen=True, eq=False)
class Sort(BaseStatement):
    """Writes the positions of the `count` least of a row's keys, in order."""

    result: Place
    keys: Place
    length: Value
    count: Value


@dataclass(frozen=True, eq=False)
class Remark(BaseStatement):
    text: str


@dataclass(frozen=True, eq=False)
class Loop(BaseStatement):
    axis: str
    begin: Value
    end: Value
    body: Body
    carries: tuple[Carry, ...] = ()
    vectors: int = 0
    """How many vectors one step covers; 0 for a loop over single indices."""
    is_peeled: bool = False
    """Of a loop with one vector a step: a short last step is compiled apart, so the others need no masks."""
    is_spread: bool = False
    """The threads of a team take its steps in turn."""

    @property
    def is_sequential(self) -> bool:
        return any(carry.merge is None for carry in self.carries)

    @property
    def inner_loops(self) -> list[Loop]:
        return [each for each in self.body if isinstance(each, Loop)]


@dataclass(frozen=True, eq=False)
class Branch(BaseStatement):
    """Runs its body if a test of no axes holds."""

    test: Value
    body: Body


# Only the CPU's passes make these.


class Work(NamedTuple):
    """Nanoseconds, roughly: `steps` times the sum of `each` and the `inner` works."""

    steps: Value
    each: float
    inner: tuple[Work, ...]


class Shared(NamedTuple):
    """One of the loops that threads share."""

    axis: str
    extent: Value
    vectors: int
    reused: Value | None = None
    """How many elements each index reads that the enclosing loop reads again."""
    before: tuple[Work, ...] = ()
    """What comes before it in a step of the enclosing loop, and so is repeated for each part of it."""


@dataclass(frozen=True, eq=False)
class Threads(BaseStatement):
    """Runs its body for parts of some nested loops. If the outermost has carries, the parts' results are merged."""

    loops: tuple[Shared, ...]
    work: Work
    body: Body


@dataclass(frozen=True, eq=False)
class StorePair(BaseStatement):
    """Two values whose elements alternate in memory along the vector axis, from `place` on."""

    place: Place
    even: Value
    odd: Value
    guard: Value


@dataclass(frozen=True, eq=False)
class PrefetchRow(BaseStatement):
    """A hint that a later pass along a row of `length` will access the place `ahead` elements on."""

    place: Place
    ahead: Value
    length: Value


@dataclass(frozen=True, eq=False)
class PrefetchPanel(BaseStatement):
    """A hint that the vector loop's next step will access its own part of this row."""

    place: Place


@dataclass(frozen=True, eq=False)
class PrefetchStep(BaseStatement):
    """A hint that the next step of a `for` will access `length` elements, or its lanes, `ahead` of this place."""

    place: Place
    ahead: Value
    length: Value


@dataclass(frozen=True, eq=False)
class Remember(BaseStatement):
    """Makes room for a row that `Reread` values read, in the rest of its body."""

    row: Row


@dataclass(frozen=True, eq=False)
class Borrow(BaseStatement):
    """Declares a row that lies in an output, from `place` on, or else in `spare` if the output cannot hold it."""

    row: Buffer
    place: Place
    spare: Buffer


@dataclass(frozen=True, eq=False)
class ToTile(BaseStatement):
    """A store that the enclosing `InTiles` transposes."""

    place: Place
    value: Value
    guard: Value


@dataclass(frozen=True, eq=False)
class InTiles(BaseStatement):
    """Runs the one loop of its body a register's width of steps at a time, for its `FromTile` and `ToTile`."""

    body: Body


class Stretch(NamedTuple):
    """`length` positions from `first` on, along an axis of this `size`. Some may lie outside it."""

    first: Value
    length: Value
    size: Value


@dataclass(frozen=True, eq=False)
class Pad(BaseStatement):
    """Copies part of a plane. Each row becomes `stride` rows, which are `pitch` apart and hold its elements in turn."""

    result: Place
    pitch: Value
    source: Place
    rows: Stretch
    row_stride: Value
    columns: Stretch
    stride: Value
    fill: Value


@dataclass(frozen=True, eq=False)
class GatherRow(BaseStatement):
    """Copies the elements of a row at stored positions, from the one at `begin` up to `end`."""

    result: Place
    source: Place
    offset: Value
    """Of the row, from `source`. Negative for outside."""
    size: Value
    positions: Place
    plans: Place
    begin: Value
    end: Value
    fill: Value
    repeats: Value = FALSE
    """Whether the step before gathered the same elements."""
    back: Value = ZERO
    """How far before `result` that step put them."""


Statement: TypeAlias = (
    Store | Refuse | Declare | Define | Let | Start | Update | Swap | Multiply | Deposit | Sort | Remark | Loop | Branch
    | Threads | StorePair | PrefetchRow | PrefetchPanel | PrefetchStep | Remember | Borrow | ToTile | InTiles | Pad
    | GatherRow | Launch | Barrier | Alone | Join | TeamScan | Contract | Part | Give
)  # fmt: skip
Body: TypeAlias = tuple[Statement, ...]
Nest: TypeAlias = tuple[Loop, ...]
"""Loops, each within the one before."""
S = TypeVar("S", bound=Statement)
_WITH_BODIES = (Loop, Branch, Threads, InTiles, Launch, Alone, Contract, Part)


def body_of(statement: Statement) -> Body:
    return statement.body if isinstance(statement, _WITH_BODIES) else ()


def axes_entered(statement: Statement) -> tuple[str, ...]:
    """Those that are fixed within its body, and not before."""
    if isinstance(statement, Loop):
        return (statement.axis,)
    return statement.axes if isinstance(statement, Launch | Part) else ()


def with_body(statement: S, body: Iterable[Statement]) -> S:
    return replace(statement, body=tuple(body)) if body_of(statement) else statement  # type: ignore[arg-type]


def descend(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        yield from descend(body_of(statement))


def nests(body: Iterable[Statement], outer: Nest = ()) -> Iterator[Nest]:
    """Each loop, after those that enclose it."""
    for statement in body:
        nest = (*outer, statement) if isinstance(statement, Loop) else outer
        if nest is not outer:
            yield nest
        yield from nests(body_of(statement), nest)


def bound_in(nest: Nest) -> frozenset[str]:
    return frozenset(loop.axis for loop in nest)


def vector_loop_in(nest: Nest) -> Loop | None:
    return next((loop for loop in nest if loop.vectors), None)


def roots_of(body: Iterable[Statement]) -> list[Value]:
    return [operand for statement in descend(body) for operand in statement.operands]


def own_values(nest: Nest) -> list[Value]:
    """What the last loop computes in each step: not before it, and not within its inner loops."""
    axis, bound = nest[-1].axis, bound_in(nest)
    reached = walk(roots_of(nest[-1].body), lambda value: value.args if not value.axes <= bound - {axis} else ())
    return [value for value in reached if axis in value.axes and value.axes <= bound]


def with_values(statement: S, change: Callable[[Value], Value]) -> S:
    """The statement and its body, on other operands."""
    if any(change(operand) is not operand for operand in statement.operands):
        fields = {name: with_nodes(getattr(statement, name), change) for name in value_fields(statement)}
        statement = replace(statement, **fields)
    return with_body(statement, [with_values(each, change) for each in body_of(statement)])


def rewrite(body: Iterable[Statement], rule: Rule, labels: Labels, known: dict[Value, Value] | None = None) -> Body:
    body = tuple(body)
    done = rewritten(roots_of(body), rule, labels, known)
    return tuple(with_values(statement, done.__getitem__) for statement in body)


def map_loops(body: Body, change: Callable[[Nest], Iterable[Statement]], outer: Nest = ()) -> Body:
    """Replaces each loop, innermost first, by the statements that `change` gives for it."""
    changed: list[Statement] = []
    for statement in body:
        if isinstance(statement, Loop):
            changed += change((*outer, with_body(statement, map_loops(statement.body, change, (*outer, statement)))))
        else:
            changed.append(with_body(statement, map_loops(body_of(statement), change, outer)))
    return tuple(changed)
