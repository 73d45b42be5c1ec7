"""An op's inputs and outputs, and the axes of their types."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

from .dtypes import DTYPES, Combination, DType
from .formulas import Formula
from .names import code_name

ELLIPSIS = "..."


@dataclass(frozen=True)
class Axis:
    """One stored axis: the product of its factors, each a named or a fixed size."""

    factors: tuple[str | int, ...]
    at: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor for factor in self.factors if isinstance(factor, str))

    @property
    def text(self) -> str:
        """Without its `@`."""
        return "*".join(map(str, self.factors))

    def __str__(self) -> str:
        return f"{self.text}@{self.at}" if self.at else self.text


@dataclass(frozen=True)
class Group:
    """Any number of axes: `*A`, or `...`."""

    name: str
    at: str | None = None

    @property
    def text(self) -> str:
        """Without its `@`."""
        return self.name if self.name == ELLIPSIS else f"*{self.name}"

    def __str__(self) -> str:
        return f"{self.text}@{self.at}" if self.at else self.text


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    """A type variable, or the name of a dtype."""
    shape: tuple[Axis | Group, ...]
    doc: str = ""
    default: bool | int | float | str | None = None
    optional: bool = False
    variadic: bool = False
    count: Formula | None = None
    """How many tensors a variadic output has. Without it, the node decides."""

    @property
    def parameter(self) -> str:
        """The name in Python."""
        return code_name(self.name)

    @property
    def gradient_name(self) -> str:
        return f"grad_{self.name}"

    @property
    def omittable(self) -> bool:
        return self.optional or self.default is not None

    @property
    def type_text(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.shape if isinstance(item, Group))

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The axes as `compute` sees them, outermost first. A fixed one is named by its number."""
        parts = (item.factors if isinstance(item, Axis) else (item.name,) for item in self.shape)
        return tuple(str(part) for part in itertools.chain.from_iterable(parts) if part != 1)

    @property
    def ellipsis_place(self) -> int:
        """Where `...` stands in the type, which must have it."""
        return [item.text for item in self.shape].index(ELLIPSIS)

    def dtype_in(self, combination: Combination) -> DType:
        return combination.get(self.dtype) or DTYPES[self.dtype]
