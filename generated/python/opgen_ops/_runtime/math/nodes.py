"""The math IR: what a `compute` text means, for one mix of float, integer and bool.

The generic kinds also serve the loop IR, with its own values as their operands.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

from ..model.formulas import Formula
from .graph import Kind, Node, axes_of

How = Literal["sum", "mean", "max", "min", "prod", "any", "all", "argmax", "argmin"]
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
    """`h[t] = factor[t] * h[t - 1] + term[t]`, along `axis`."""

    axis: str
    factor: Operand_co
    term: Operand_co
    initial: Operand_co

    @property
    def is_sum(self) -> bool:
        return isinstance(self.factor, Const) and self.factor.value == 1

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


Math: TypeAlias = (
    "Input | Const | Scalar | Index | Pointwise[Math] | Convert[Math] | Cast[Math] | Choice[Math] | Scan[Math]"
    " | Reduce | Part | Stack | Take"
)
