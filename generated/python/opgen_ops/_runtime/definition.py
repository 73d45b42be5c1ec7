"""An op as data. One definition drives its checks, its shape inference and each of its forms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .graph import Builder, Node

BATCH = "..."
# ONNX Runtime's own domains. Each has one opset.
RUNTIME_DOMAINS = ("com.microsoft", "com.microsoft.nchwc", "com.microsoft.experimental", "org.pytorch.aten")


@dataclass(frozen=True)
class Axis:
    """One stored axis: the product of named and fixed sizes."""

    factors: tuple[str | int, ...]
    at: str | None = None

    def __str__(self) -> str:
        return "*".join(map(str, self.factors))


@dataclass(frozen=True)
class Group:
    """Any number of axes."""

    name: str
    at: str | None = None

    def __str__(self) -> str:
        return self.name if self.name == BATCH else f"*{self.name}"


@dataclass(frozen=True)
class Tensor:
    name: str
    parameter: str
    """The name in Python."""
    dtype: str
    """A type variable, or the name of a dtype."""
    shape: tuple[Axis | Group, ...]
    doc: str = ""
    default: Any = None
    optional: bool = False
    variadic: bool = False

    @property
    def omittable(self) -> bool:
        return self.optional or self.default is not None

    @property
    def type_text(self) -> str:
        return f"{self.dtype}[{', '.join(str(item) + (f'@{item.at}' if item.at else '') for item in self.shape)}]"

    @property
    def axes(self) -> tuple[str, ...]:
        """As the math sees them: each factor and each group is one axis, and a size of 1 is none."""
        parts = (item.factors if isinstance(item, Axis) else (item.name,) for item in self.shape)
        return tuple(str(part) for group in parts for part in group if part != 1)


@dataclass(frozen=True)
class Attribute:
    name: str
    parameter: str
    type: str
    doc: str = ""
    default: Any = None
    optional: bool = False
    expected: str = ""
    """What `choices`, `min` and `max` ask, in words."""
    choices: tuple[Any, ...] = ()
    min: float | None = None
    max: float | None = None
    length: int | None = None
    dtype: str = ""

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional


@dataclass(frozen=True)
class Signature:
    """One type combination."""

    types: Mapping[str, str]
    float_type: str = "float32"
    math: Callable[[Builder], Sequence[Node]] | None = None

    def dtype(self, tensor: Tensor) -> str:
        return self.types.get(tensor.dtype, tensor.dtype)


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    domain: str
    version: int
    function: str
    form: str
    """`compute`, `cpp` or `external`."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    signatures: tuple[Signature, ...]
    doc: str = ""
    attributes: tuple[Attribute, ...] = ()
    dims: Mapping[str, str] = field(default_factory=dict)
    """Formulas, among them one for each attribute that is a size."""
    dynamic: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    placing: tuple[int, ...] = ()
    """The required inputs, in the order in which their groups can be told apart."""
    steps: tuple[tuple[int, int] | str, ...] = ()
    """An axis to read or check, as (input, place in its type), or the name of a formula to evaluate."""
    replaces: str | None = None

    def input_at(self, position: int) -> Tensor:
        """The last input stands for every tensor of a variadic."""
        return self.inputs[min(position, len(self.inputs) - 1)]

    def dtypes_of(self, tensor: Tensor) -> list[str]:
        return list(dict.fromkeys(signature.dtype(tensor) for signature in self.signatures))

    def signature_for(self, dtypes: Iterable[str | None]) -> Signature:
        """The combination for these dtypes of the inputs, where None is an omitted one."""
        chosen: dict[str, tuple[str, str]] = {}
        for position, dtype in enumerate(dtypes):
            tensor = self.input_at(position)
            if dtype is None:
                continue
            if dtype not in (allowed := self.dtypes_of(tensor)):
                wanted = allowed[0] if len(allowed) == 1 else f"one of {', '.join(allowed)}"
                raise TypeError(f"{self.name}: input '{tensor.name}' must be {wanted}, but is {dtype}")
            first, source = chosen.setdefault(tensor.dtype, (dtype, tensor.name))
            if first != dtype:
                raise TypeError(
                    f"{self.name}: input '{tensor.name}' must be {first}, as '{source}' is, but is {dtype}"
                    f" (both are {tensor.dtype}: one of {', '.join(allowed)})"
                )
        matching = (
            each for each in self.signatures if all(each.types.get(key, key) == chosen[key][0] for key in chosen)
        )
        return next(matching)


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    folder: Path
    ops: tuple[Op, ...]

    @property
    def opsets(self) -> dict[str, int]:
        """Each domain, with the opset at which all its ops exist."""
        domains = sorted({op.domain for op in self.ops})
        return {domain: max(op.version for op in self.ops if op.domain == domain) for domain in domains}

    @property
    def shared_domains(self) -> list[str]:
        """ONNX Runtime's own domains to which the library adds kernels. Every model must import them at opset 1.

        Otherwise the runtime assumes opset 1000 of that domain, and cannot find the ops that its optimiser adds.
        """
        return sorted({op.domain for op in self.ops if op.form != "external"}.intersection(RUNTIME_DOMAINS))

    def find(self, domain: str, name: str) -> Op | None:
        return next((op for op in self.ops if (op.domain, op.name) == (domain, name)), None)
