"""The element types that a tensor can have."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

Kind = Literal["bool", "int", "float", "string"]


class DType(NamedTuple):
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

Combination = dict[str, DType]
"""A dtype for each of an op's type variables."""


def dtypes(*names: str) -> tuple[DType, ...]:
    return tuple(DTYPES[name] for name in names)


def kind_of(dtype: str) -> str:
    """A dtype that no op takes, such as NumPy's complex64, is a kind of its own."""
    if dtype in DTYPES:
        return DTYPES[dtype].kind
    return "float" if "float" in dtype else dtype


def integer_range(dtype: str) -> tuple[int, int]:
    return int(DTYPES[dtype].low), int(DTYPES[dtype].high)


def numpy_dtype(name: str) -> Any:
    import numpy as np

    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(object if name == "string" else name)


def dtype_name(array: Any) -> str:
    return "string" if array.dtype.kind in "OUST" else str(array.dtype.name)
