"""What a spec says: the op model that generated packages share, with what only opgen needs added to it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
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
    "Libraries",
    "Op",
    "PairedOp",
    "Project",
    "Reference",
    "ShapePlan",
    "StageOp",
    "Tensor",
]


@dataclass(frozen=True, kw_only=True)
class Tensor(tensors.Tensor):
    span: Span = field(compare=False)
    range: tuple[Formula, Formula] | None = None
    is_whole: bool = False
    """Its `...` is that of the outputs, and so does not broadcast."""


@dataclass(frozen=True)
class Example:
    inputs: dict[str, Array | tuple[Array, ...]]
    attributes: dict[str, Any]
    outputs: dict[str, Array | tuple[Array, ...]]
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
    """Every file that is copied with it, its `sources` too."""
    sources: tuple[str, ...] = ()
    prepare: Text | None = None
    cuda: Text | None = None
    examples: tuple[Example, ...]
    reference: Reference | None
    path: str
    """The spec's file, relative to the specs folder, with `/`."""
    span: Span = field(compare=False)
    backward_span: Span | None = field(default=None, compare=False)
    broken: frozenset[str] = frozenset()
    """Names whose declarations were faulty and have been reported. Empty in a valid op."""

    @property
    def has_cuda_form(self) -> bool:
        return self.form == "compute" or self.cuda is not None

    @property
    def within_limits(self) -> bool:
        return math.prod(len(dtypes) for dtypes in self.types.values()) <= limits.TYPE_COMBINATIONS

    # These only say that the tensors are this module's.
    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return cast(tuple[Tensor, ...], super().tensors)

    def tensor(self, name: str) -> Tensor:
        return cast(Tensor, super().tensor(name))

    def input_at(self, position: int) -> Tensor:
        return cast(Tensor, super().input_at(position))

    def output_at(self, position: int) -> Tensor:
        return cast(Tensor, super().output_at(position))


@dataclass(frozen=True, kw_only=True)
class StageOp(Op):
    """One kernel of an op's gradient. It has that op's inputs first, and is called with the sizes that those gave."""

    purpose: str
    given_sizes: tuple[str, ...]
    same_sizes: dict[str, str]
    """Axes of its own, each with the given one that it is as long as."""
    short_axes: frozenset[str]
    """Those that are likely to be short. The op's own math shows that better than its gradient does."""

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        return (*self.given_sizes, *self.same_sizes)


@dataclass(frozen=True, kw_only=True)
class PairedOp(Op):
    """An op that reads 4-bit inputs as bytes. One axis is cut into pairs, whose number is passed as one more size."""

    given_sizes: tuple[str, ...]
    pairs: str

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        return (*self.given_sizes, self.pairs)


@dataclass(frozen=True)
class Libraries:
    """What `cmake` in opgen.yaml asks for."""

    packages: tuple[tuple[str, ...], ...] = ()
    """The arguments of each `find_package`."""
    link: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        """The items that are paths."""
        return [item for item in self.link if not item.startswith("-") and "/" in item]


@dataclass(frozen=True)
class Project(Package):
    folder: str = field(compare=False)
    ops: tuple[Op, ...]
    package_version: str
    functions: Text | None = None
    libraries: Libraries = Libraries()
    has_cuda_target: bool = False
