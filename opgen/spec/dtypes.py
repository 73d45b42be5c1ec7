"""Reads the name of a dtype."""

from __future__ import annotations

from opgen.errors import Fault, Span, suggest
from opgen.runtime.python.model.dtypes import DTYPES, DType, Kind

__all__ = ["DTYPES", "DType", "Kind", "find_dtype", "read_dtype"]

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
