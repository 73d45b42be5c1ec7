"""The element types that a tensor can have."""

from __future__ import annotations

import math
import numbers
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
        _float("float8e4m3fn", 448.0),
        _float("float8e5m2", 57344.0),
        *(DType(f"int{bits}", "int", -(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (4, 8, 16, 32, 64)),
        *(DType(f"uint{bits}", "int", 0, 2**bits - 1) for bits in (4, 8, 16, 32, 64)),
        DType("bool", "bool", 0, 1),
        DType("string", "string"),
    ]
}

FLOAT8 = ("float8e4m3fn", "float8e5m2")
# Two to a byte, the first in the low bits, with no gap between rows.
PACKED = ("int4", "uint4")
NARROW = (*FLOAT8, *PACKED)
NOT_IN_TORCH = ("string", *PACKED)

# The numbers of onnx's `TensorProto`.
ONNX_CODES = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "string": 8}
ONNX_CODES |= {"bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "bfloat16": 16}
ONNX_CODES |= {"float8e4m3fn": 17, "float8e5m2": 19, "uint4": 21, "int4": 22}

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


def array_spelling(name: str) -> str:
    """As ml_dtypes and torch have it."""
    return name.replace("float8e", "float8_e")


def own_spelling(name: str) -> str:
    """Of a dtype's name in NumPy or torch."""
    return name.removeprefix("torch.").replace("float8_e", "float8e")


def numpy_dtype(name: str) -> Any:
    import numpy as np

    if name in ("bfloat16", *NARROW):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, array_spelling(name)))
    return np.dtype(object if name == "string" else name)


def dtype_name(array: Any) -> str:
    return "string" if array.dtype.kind in "OUST" else own_spelling(array.dtype.name)


def name_of_dtype(value: Any) -> str:
    """Of a dtype of NumPy or torch, an ONNX code or a name. Raises TypeError for anything else."""
    if isinstance(value, bool):
        raise TypeError
    if isinstance(value, numbers.Integral):
        return next((name for name, code in ONNX_CODES.items() if code == int(value)), str(int(value)))
    if isinstance(value, str) or type(value).__module__ == "torch":
        return own_spelling(str(value))
    import numpy as np

    return dtype_name(np.empty(0, value))
