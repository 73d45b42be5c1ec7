"""What a spec says. Frozen, and free of any target's spelling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from opgen.errors import Span
from opgen.spec import limits
from opgen.spec.dtypes import DTYPES, DType
from opgen.spec.names import code_name, snake_case
from opgen.spec.source import Text

ELLIPSIS = "..."

AttributeType = Literal["int", "float", "bool", "string", "ints", "floats", "strings", "tensor"]
FormulaType = Literal["int", "float", "bool", "string"]
Combination = dict[str, DType]


@dataclass(frozen=True)
class Formula:
    """An expression over sizes and attributes.

    `op` is `literal`, `size`, `attribute`, `item` (of a list attribute), `minimum`, `maximum`, `neg`, or an operator.
    """

    op: str
    type: FormulaType
    args: tuple[Formula, ...] = ()
    value: Any = None

    def walk(self) -> Iterator[Formula]:
        pending = [self]
        while pending:
            yield (part := pending.pop())
            pending += reversed(part.args)

    @property
    def sizes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.value for part in self.walk() if part.op == "size"))

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.value for part in self.walk() if part.op == "attribute"))


@dataclass(frozen=True)
class Axis:
    """One stored axis: the product of its factors, each a named or a fixed size."""

    factors: tuple[str | int, ...]
    at: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor for factor in self.factors if isinstance(factor, str))

    def __str__(self) -> str:
        return "*".join(map(str, self.factors)) + (f"@{self.at}" if self.at else "")


@dataclass(frozen=True)
class Group:
    """Any number of axes: `*A`, or `...`."""

    name: str
    at: str | None = None

    def __str__(self) -> str:
        return (self.name if self.name == ELLIPSIS else f"*{self.name}") + (f"@{self.at}" if self.at else "")


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    """A type variable, or the name of a dtype."""
    shape: tuple[Axis | Group, ...]
    span: Span = field(compare=False)
    doc: str = ""
    default: bool | int | float | str | None = None
    optional: bool = False
    variadic: bool = False
    range: tuple[Formula, Formula] | None = None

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

    def dtype_in(self, combination: Combination) -> DType:
        return combination.get(self.dtype) or DTYPES[self.dtype]


@dataclass(frozen=True)
class Array:
    """A tensor written out in a spec."""

    shape: tuple[int, ...]
    values: tuple[Any, ...]

    def nested(self) -> Any:
        rows: list[Any] = list(self.values)
        if 0 in self.shape:
            return []
        for size in reversed(self.shape):
            rows = [rows[start : start + size] for start in range(0, len(rows), size)]
        return rows[0]


@dataclass(frozen=True)
class Attribute:
    name: str
    type: AttributeType
    span: Span = field(compare=False)
    doc: str = ""
    default: Any = None
    choices: tuple[Any, ...] = ()
    min: int | float | None = None
    max: int | float | None = None
    length: int | None = None
    dtype: str | None = None
    optional: bool = False

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional


@dataclass(frozen=True)
class Dim:
    name: str
    formula: Formula | None
    """None for a `dynamic` size."""
    span: Span = field(compare=False)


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


@dataclass(frozen=True)
class ShapePlan:
    """The order in which an op's sizes are found."""

    placing: tuple[int, ...] = ()
    """The required inputs, ordered so that each one's groups can be told apart."""
    steps: tuple[tuple[int, int] | str, ...] = ()
    """An axis to read or check, as (input, position in its type), or the name of a `dims` formula to evaluate."""


@dataclass(frozen=True)
class Op:
    name: str
    domain: str
    version: int
    doc: str
    form: Literal["compute", "cpp", "external"]
    body: Text | None
    types: dict[str, tuple[DType, ...]]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    attributes: tuple[Attribute, ...]
    dims: tuple[Dim, ...]
    requires: tuple[Formula, ...]
    headers: tuple[Header, ...]
    examples: tuple[Example, ...]
    reference: Reference | None
    replaces: str | None
    path: str
    """The spec's file, relative to the specs folder, with `/`."""
    span: Span = field(compare=False)
    plan: ShapePlan = ShapePlan()
    body_sizes: tuple[str, ...] = ()
    """Int attributes that only `compute` uses as axes."""
    broken: frozenset[str] = frozenset()
    """Names whose declarations were faulty and have been reported. Empty in a valid op."""

    @property
    def snake_name(self) -> str:
        return snake_case(self.name)

    @property
    def function_name(self) -> str:
        return code_name(self.snake_name)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs

    @cached_property
    def groups(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for tensor in self.tensors for name in tensor.groups))

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        """Every named size and group, `...` and the attributes that are sizes among them."""
        on_tensors = (
            name
            for tensor in self.tensors
            for item in tensor.shape
            for name in (item.names if isinstance(item, Axis) else (item.name,))
        )
        return tuple(dict.fromkeys([*on_tensors, *(dim.name for dim in self.dims), *self.body_sizes]))

    @cached_property
    def dynamic(self) -> frozenset[str]:
        return frozenset(dim.name for dim in self.dims if dim.formula is None)

    @property
    def within_limits(self) -> bool:
        return math.prod(len(dtypes) for dtypes in self.types.values()) <= limits.TYPE_COMBINATIONS

    @cached_property
    def combinations(self) -> list[Combination]:
        return [dict(zip(self.types, dtypes, strict=True)) for dtypes in itertools.product(*self.types.values())]

    def dtypes_of(self, tensor: Tensor) -> tuple[DType, ...]:
        return self.types.get(tensor.dtype) or (DTYPES[tensor.dtype],)

    def tensor(self, name: str) -> Tensor:
        return next(tensor for tensor in self.tensors if tensor.name == name)

    def attribute(self, name: str) -> Attribute | None:
        return next((attribute for attribute in self.attributes if attribute.name == name), None)


@dataclass(frozen=True)
class Project:
    name: str
    package_version: str
    ops: tuple[Op, ...]
    root: Path = field(compare=False)

    @property
    def opsets(self) -> dict[str, int]:
        """Each domain, with the opset at which all its ops exist."""
        domains = sorted({op.domain for op in self.ops})
        return {domain: max(op.version for op in self.ops if op.domain == domain) for domain in domains}
