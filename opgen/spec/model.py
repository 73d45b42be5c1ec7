"""What a spec says: the op model that generated packages share, with what only opgen needs added to it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from opgen.errors import Span
from opgen.runtime.python.model import op, tensors
from opgen.runtime.python.model.attributes import Array, Attribute, AttributeType
from opgen.runtime.python.model.dtypes import Combination
from opgen.runtime.python.model.formulas import Formula, FormulaType
from opgen.runtime.python.model.op import Dim, ShapePlan
from opgen.runtime.python.model.package import Package
from opgen.runtime.python.model.tensors import ELLIPSIS, Axis, Group
from opgen.spec import limits
from opgen.spec.source import Text

__all__ = [
    "ELLIPSIS",
    "Array",
    "Attribute",
    "AttributeType",
    "Axis",
    "Combination",
    "Dim",
    "Example",
    "Formula",
    "FormulaType",
    "Group",
    "Header",
    "Op",
    "Project",
    "Reference",
    "ShapePlan",
    "Tensor",
]


@dataclass(frozen=True, kw_only=True)
class Tensor(tensors.Tensor):
    span: Span = field(compare=False)
    range: tuple[Formula, Formula] | None = None


@dataclass(frozen=True)
class Example:
    inputs: dict[str, Array | tuple[Array, ...]]
    attributes: dict[str, Any]
    outputs: dict[str, Array]
    span: Span = field(compare=False)


@dataclass(frozen=True)
class Header:
    path: str
    """Relative to the specs folder, with `/`."""
    text: str
    listed: bool
    """Named under `include`, as opposed to being included by such a header."""


@dataclass(frozen=True)
class Reference:
    file: Path
    function: str
    span: Span


@dataclass(frozen=True, kw_only=True)
class Op(op.Op):
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    body: Text | None
    headers: tuple[Header, ...]
    examples: tuple[Example, ...]
    reference: Reference | None
    path: str
    """The spec's file, relative to the specs folder, with `/`."""
    span: Span = field(compare=False)
    backward_span: Span | None = field(default=None, compare=False)
    broken: frozenset[str] = frozenset()
    """Names whose declarations were faulty and have been reported. Empty in a valid op."""

    @property
    def within_limits(self) -> bool:
        return math.prod(len(dtypes) for dtypes in self.types.values()) <= limits.TYPE_COMBINATIONS

    # These three only say that the tensors are this module's.
    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return cast(tuple[Tensor, ...], super().tensors)

    def tensor(self, name: str) -> Tensor:
        return cast(Tensor, super().tensor(name))

    def input_at(self, position: int) -> Tensor:
        return cast(Tensor, super().input_at(position))


@dataclass(frozen=True)
class Project(Package):
    folder: str = field(compare=False)
    ops: tuple[Op, ...]
    package_version: str
    functions: Text | None = None
