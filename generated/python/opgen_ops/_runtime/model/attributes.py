"""An op's attributes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from .dtypes import ONNX_CODES
from .names import code_name

AttributeType = Literal["int", "float", "bool", "string", "ints", "floats", "strings", "tensor", "dtype"]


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
    doc: str = ""
    default: Any = None
    choices: tuple[Any, ...] = ()
    min: int | float | None = None
    max: int | float | None = None
    length: int | None = None
    dtype: str | None = None
    optional: bool = False
    of: str | None = None
    """The type variable that a `dtype` attribute chooses. Its values and `choices` are the names of dtypes."""

    @property
    def required(self) -> bool:
        return self.default is None and not self.optional

    @property
    def parameter(self) -> str:
        """The name in Python."""
        return code_name(self.name)

    @property
    def plain_default(self) -> Any:
        """With a tensor as nested lists."""
        return self.default.nested() if isinstance(self.default, Array) else self.default

    @property
    def expectation(self) -> str:
        """In words, what the value or each item of a list must be. Empty if anything of the type will do."""
        if self.of:
            return "one of " + ", ".join(f"{name} ({ONNX_CODES[name]})" for name in self.choices)
        if self.choices:
            return "one of " + ", ".join(f"'{each}'" if isinstance(each, str) else str(each) for each in self.choices)
        if self.min is not None and self.max is not None:
            return f"from {self.min} to {self.max}"
        if self.min is not None:
            return f"at least {self.min}"
        if self.max is not None:
            return f"at most {self.max}"
        return "0 or 1" if self.type == "bool" else ""
