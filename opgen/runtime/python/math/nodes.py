"""The math IR: what a `compute` text means, for one mix of float, integer and bool.

The generic kinds also serve the loop IR, with its own values as their operands.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

from ..model.formulas import Formula
from .graph import NO_AXES, Kind, Node, axes_of

How = Literal["sum", "mean", "max", "min", "prod", "any", "all", "argmax", "argmin"]
Combine = Literal["add", "maximum", "minimum"]
ScatterHow = Literal["sum", "max", "min"]
Operand_co = TypeVar("Operand_co", bound=Node, covariant=True)


def widened(kind: Kind) -> Kind:
    return "int" if kind == "int32" else kind


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    name: str
    kind: Kind
    stored: tuple[str, ...]
    """Its axes, outermost first."""

    def find_axes(self) -> frozenset[str]:
        return frozenset(self.stored)


@dataclass(frozen=True, eq=False)
class Const(Node):
    value: bool | int | float

    def identity(self) -> Hashable:
        # So 0.0 differs from -0.0 and from 0, and NaN equals itself.
        return repr(self.value)

    def find_kind(self) -> Kind:
        if isinstance(self.value, bool):
            return "bool"
        return "int" if isinstance(self.value, int) else "float"


@dataclass(frozen=True, eq=False)
class Scalar(Node):
    """A formula of sizes and attributes."""

    formula: Formula

    def find_kind(self) -> Kind:
        return self.formula.type


@dataclass(frozen=True, eq=False)
class Index(Node):
    axis: str

    def find_axes(self) -> frozenset[str]:
        return frozenset([self.axis])

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False, repr=False)
class Pointwise(Node, Generic[Operand_co]):
    function: str
    """The name of a primitive."""
    operands: tuple[Operand_co, ...]
    kind: Kind


@dataclass(frozen=True, eq=False, repr=False)
class Convert(Node, Generic[Operand_co]):
    """A bool as an integer, or either as a float."""

    value: Operand_co
    kind: Kind


@dataclass(frozen=True, eq=False, repr=False)
class Cast(Node, Generic[Operand_co]):
    value: Operand_co
    dtype: str
    """A dtype's name, or a type variable."""
    kind: Kind


@dataclass(frozen=True, eq=False, repr=False)
class Choice(Node, Generic[Operand_co]):
    """The test has no axes, and the side that it rules out need not be computed."""

    test: Operand_co
    then: Operand_co
    otherwise: Operand_co

    def find_kind(self) -> Kind:
        return widened(self.then.kind)


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Node, Generic[Operand_co]):
    """`h[t] = combine(factor[t] * h[t - 1], term[t])`, along `axis`."""

    axis: str
    factor: Operand_co
    term: Operand_co
    initial: Operand_co
    combine: Combine = "add"
    """For the other two, the factor is 1 and `initial` changes nothing."""

    @property
    def is_sum(self) -> bool:
        return self.combine == "add" and isinstance(self.factor, Const) and self.factor.value == 1

    def find_axes(self) -> frozenset[str]:
        return axes_of(self.args) | {self.axis}

    def find_kind(self) -> Kind:
        return widened(self.term.kind)


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    how: How
    over: tuple[str, ...]
    """Sorted."""
    value: Math
    may_be_empty: bool = False
    """The `max` of nothing is then the lowest value, and not an error. Likewise for `min`."""

    def find_axes(self) -> frozenset[str]:
        return self.value.axes.difference(self.over)

    def find_kind(self) -> Kind:
        return "int" if self.how in ("argmax", "argmin") else self.value.kind


@dataclass(frozen=True, eq=False, repr=False)
class Part(Node):
    """A value at one position of a fixed axis."""

    value: Math
    axis: str
    position: int

    def find_axes(self) -> frozenset[str]:
        return self.value.axes - {self.axis}

    def find_kind(self) -> Kind:
        return self.value.kind


@dataclass(frozen=True, eq=False, repr=False)
class Stack(Node):
    parts: tuple[Math, ...]

    @property
    def axis(self) -> str:
        return str(len(self.parts))

    def find_axes(self) -> frozenset[str]:
        return axes_of(self.parts) | {self.axis}

    def find_kind(self) -> Kind:
        return self.parts[0].kind


@dataclass(frozen=True, eq=False, repr=False)
class Take(Node):
    source: Math
    along: tuple[str, ...]
    indices: tuple[Math, ...]
    """One for each axis of `along`."""
    fill: Math | None
    """Without one, a position outside the source is a run-time error."""

    def find_axes(self) -> frozenset[str]:
        return self.source.axes.difference(self.along) | axes_of(self.args[1:])

    def find_kind(self) -> Kind:
        return self.source.kind


@dataclass(frozen=True, eq=False, repr=False)
class Scatter(Node):
    """Reduces each element over `over`, into the place that its indices name."""

    how: ScatterHow
    over: tuple[str, ...]
    """Sorted."""
    along: tuple[str, ...]
    value: Math
    indices: tuple[Math, ...]
    """One for each axis of `along`."""
    fill: Math | None
    """For a place that receives nothing. A sum has none."""
    drops: bool
    """Otherwise a position outside the result is a run-time error."""

    @property
    def sent(self) -> frozenset[str]:
        """The axes of the elements."""
        return axes_of([self.value, *self.indices])

    def find_axes(self) -> frozenset[str]:
        return self.sent.difference(self.over).union(self.along, self.fill.axes if self.fill else ())

    def find_kind(self) -> Kind:
        return self.value.kind


@dataclass(frozen=True, eq=False, repr=False)
class Argsort(Node):
    """Ascending and stable, with NaN last."""

    value: Math
    axis: str

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False, repr=False)
class Item(Node, Generic[Operand_co]):
    """Of a list attribute, at a position that has no axes."""

    attribute: str
    position: Operand_co
    kind: Kind


@dataclass(frozen=True, eq=False)
class Step(Node):
    """The variable of the enclosing loop of this level."""

    level: int
    axis: str

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False)
class Previous(Node):
    """What the enclosing loop of this level carries into a step."""

    level: int
    position: int
    kind: Kind
    over: tuple[str, ...]
    """Sorted."""

    def find_axes(self) -> frozenset[str]:
        return frozenset(self.over)


@dataclass(frozen=True, eq=False, repr=False)
class Loop(Node):
    """A `for`. Only `Final` and `History` read it.

    Its level is one more than that of any loop that its body reaches. So equal loops are one node, whatever their
    values are called, and no inner loop can take an outer one's variables for its own.
    """

    step: Step
    previous: tuple[Previous, ...]
    starts: tuple[Math, ...]
    nexts: tuple[Math, ...]
    records: tuple[Math, ...]
    """What is kept of every step."""

    @property
    def axis(self) -> str:
        return self.step.axis

    @property
    def results(self) -> tuple[Math, ...]:
        """Of one step."""
        return (*self.nexts, *self.records)

    def find_axes(self) -> frozenset[str]:
        return NO_AXES

    def find_kind(self) -> Kind:
        return "int"


@dataclass(frozen=True, eq=False, repr=False)
class Final(Node):
    """A carried value, after the last step."""

    loop: Loop
    position: int

    def find_axes(self) -> frozenset[str]:
        return self.loop.previous[self.position].axes

    def find_kind(self) -> Kind:
        return self.loop.previous[self.position].kind


@dataclass(frozen=True, eq=False, repr=False)
class History(Node):
    """A record of every step, along the loop's axis."""

    loop: Loop
    position: int

    def find_axes(self) -> frozenset[str]:
        return self.loop.records[self.position].axes | {self.loop.axis}

    def find_kind(self) -> Kind:
        return self.loop.records[self.position].kind


Math: TypeAlias = (
    "Input | Const | Scalar | Index | Pointwise[Math] | Convert[Math] | Cast[Math] | Choice[Math] | Scan[Math]"
    " | Reduce | Part | Stack | Take | Scatter | Argsort | Item[Math] | Step | Previous | Loop | Final | History"
)


def identity_of(how: str, kind: Kind) -> Const:
    """What a reduction starts from."""
    if how in ("max", "min"):
        lowest, highest = (-math.inf, math.inf) if kind == "float" else (-(2**63), 2**63 - 1)
        return Const(lowest if how == "max" else highest)
    return Const({"float": float, "bool": bool}.get(kind, int)(how in ("prod", "all")))
