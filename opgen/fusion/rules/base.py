"""What a rule is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import onnx
from onnx import helper

from opgen.fusion.graph import Node
from opgen.fusion.sizes import ONE, Broadcast, Samples, Shape, Size, as_size, is_static
from opgen.runtime.python.math.nodes import Math

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader

Dim: TypeAlias = tuple[str, ...]
"""The named axes that one axis of a tensor is made of. One of size 1 has none."""
Layout: TypeAlias = tuple[Dim, ...]
Role = Literal["view", "move", "join", "gather", "pointwise", "reduction", "product", "dense", "window"]
"""A `view` costs the runtime nothing. A `join` has parts of different lengths. A `dense` product has weights."""
Pull: TypeAlias = Callable[["Reader", Layout], "Math"]
"""Gives an output's math, when its axes have these names."""


class Unsayable(Exception):
    """The node, or the group, cannot be said as math."""

    def __init__(self, node: Node | None = None) -> None:
        self.node = node


def need(condition: object) -> None:
    if not condition:
        raise Unsayable


@dataclass
class Facts:
    """What holds of a tensor for every feed."""

    dtype: str | None = None
    shape: Shape | None = None
    value: Any = None
    """A small array, whose items may be sizes."""
    is_constant: bool = False
    is_rank_observed: bool = False
    """Only the runs show its rank, and another feed might give another."""


class Result(NamedTuple):
    shape: Shape
    pull: Pull


class Equality(NamedTuple):
    a: Size
    b: Size
    is_assumed: bool
    """Otherwise the node itself fails without it."""


@dataclass
class Call:
    """A node, with the facts of its inputs."""

    node: Node
    opset: int
    inputs: list[Facts | None]
    dtype: str
    """Of its first output."""
    samples: Samples
    role: Role = "pointwise"
    equalities: list[Equality] = field(default_factory=list)
    has_unequal_samples: bool = False
    nonzero: list[Size] = field(default_factory=list)
    """Sizes that are assumed not to be 0."""
    results: Sequence[Result] = ()

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def facts(self, position: int) -> Facts:
        need(self.has(position))
        return self.inputs[position] or Facts()

    def shape(self, position: int = 0) -> Shape:
        need((shape := self.facts(position).shape) is not None)
        return shape or ()

    def attribute(self, name: str, default: Any = None) -> Any:
        value = self.node.attributes.get(name, default)
        if value is None and onnx.defs.has(self.node.op, self.opset):
            declared = onnx.defs.get_schema(self.node.op, self.opset).attributes.get(name)
            if declared and declared.default_value.type:
                value = helper.get_attribute_value(declared.default_value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def values(self, position: int, attribute: str = "") -> list[Any]:
        """A list that is an input, or an attribute in older opsets. Empty if the node has neither."""
        if not self.has(position):
            return list(self.node.attributes.get(attribute, ()))
        need((value := self.facts(position).value) is not None)
        return list(value.flat)

    def sizes(self, position: int, attribute: str = "") -> list[Size]:
        return list(map(as_size, self.values(position, attribute)))

    def ints(self, position: int, attribute: str = "") -> list[int]:
        need(all(map(is_static, sizes := self.sizes(position, attribute))))
        return list(map(int, sizes))

    def axis(self, default: int | None = None) -> int:
        axis: int = self.attribute("axis", default)
        return axis + len(self.shape()) * (axis < 0)

    def same(self, a: Size, b: Size, is_assumed: bool = False) -> None:
        if a != b:
            self.equalities.append(Equality(a, b, is_assumed))
            self.has_unequal_samples |= self.samples.of(a) != self.samples.of(b)

    def broadcast(self, *shapes: Shape) -> Shape:
        """A size that is not surely 1 is assumed not to be stretched."""
        rank = max(map(len, shapes))
        columns = list(zip(*((ONE,) * (rank - len(shape)) + shape for shape in shapes), strict=True))
        result = tuple(Broadcast(*column) for column in columns)
        for size, column in zip(result, columns, strict=True):
            for each in (each for each in column if each != 1):
                self.same(size, each, is_assumed=True)
        return result


Rule: TypeAlias = Callable[[Call], Sequence[Result]]
RULES: dict[str, Rule] = {}
ROLES: dict[str, Role] = {}


def rule(role: Role, *ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        ROLES.update(dict.fromkeys(ops, role))
        return function

    return register


def changed(items: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    """With these in the place of one."""
    return (*items[:position], *new, *items[position + 1 :])


def axes_in(layout: Sequence[Dim | None]) -> Dim:
    return tuple(axis for dim in layout for axis in dim or ())
