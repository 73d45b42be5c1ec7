"""The element types that a tensor can have."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from opgen.errors import Fault, Span, suggest

Kind = Literal["bool", "int", "float", "string"]


@dataclass(frozen=True)
class DType:
    name: str
    kind: Kind
    low: float = 0
    high: float = 0

    def holds(self, value: object) -> bool:
        """Whether `value` can be stored with no loss but rounding."""
        if isinstance(value, str) or self.kind == "string":
            return isinstance(value, str) and self.kind == "string"
        assert isinstance(value, int | float)
        if isinstance(value, float) and not math.isfinite(value):
            return self.kind == "float"
        return self.low <= value <= self.high and (self.kind == "float" or value == int(value))


def _float(name: str, largest: float) -> DType:
    return DType(name, "float", -largest, largest)


DTYPES = {
    dtype.name: dtype
    for dtype in [
        _float("float16", 65504.0),
        _float("bfloat16", 3.39e38),
        _float("float32", 3.4028235e38),
        _float("float64", math.inf),
        *(DType(f"int{bits}", "int", -(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)),
        *(DType(f"uint{bits}", "int", 0, 2**bits - 1) for bits in (8, 16, 32, 64)),
        DType("bool", "bool", 0, 1),
        DType("string", "string"),
    ]
}
_NICKNAMES = {"half": "float16", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_ONNX_SPELLINGS = {"float": "float32", "double": "float64"}


def find_dtype(spelling: str) -> DType | None:
    name = spelling.strip().lower()
    if name.startswith("tensor(") and name.endswith(")"):
        name = name[len("tensor(") : -1].strip()
    return DTYPES.get(_ONNX_SPELLINGS.get(name, name))


def read_dtype(spelling: str, span: Span, variables: tuple[str, ...] = ()) -> DType:
    if dtype := find_dtype(spelling):
        return dtype
    meant = _NICKNAMES.get(spelling.lower(), spelling)
    raise Fault(f"unknown dtype `{spelling}`", span, suggest(meant, [*variables, *DTYPES]))
