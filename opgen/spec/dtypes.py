"""Reads the name of a dtype."""

from __future__ import annotations

import re

from opgen.errors import Fault, Span, suggest
from opgen.runtime.python.model.dtypes import DTYPES, DType, Kind, own_spelling

__all__ = ["DTYPES", "USE_VARIADIC", "DType", "Kind", "cannot_pass", "find_dtype", "read_dtype"]

_NICKNAMES = {"half": "float16", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_ONNX_SPELLINGS = {"float": "float32", "double": "float64"}
_CONTAINER = re.compile(r"\s*(seq|map|optional)(?:uence)?\s*(\(|<|$)", re.IGNORECASE)
_CONTAINERS = {"seq": "a sequence", "map": "a map", "optional": "ONNX's optional type"}
USE_VARIADIC = "pass the tensors one by one, with `variadic: true`; one that a node may leave out is `optional: true`"


def cannot_pass(container: str) -> str:
    """`container` is as ONNX's schemas spell it."""
    return f"{_CONTAINERS[container]} cannot pass through a lite custom op"


def find_dtype(spelling: str) -> DType | None:
    name = spelling.strip().lower()
    if name.startswith("tensor(") and name.endswith(")"):
        name = name[len("tensor(") : -1].strip()
    return DTYPES.get(_ONNX_SPELLINGS.get(name, name))


def read_dtype(spelling: str, span: Span, variables: tuple[str, ...] = ()) -> DType:
    if dtype := find_dtype(spelling):
        return dtype
    if container := _CONTAINER.match(spelling):
        raise Fault(cannot_pass(container[1].lower()), span, USE_VARIADIC)
    meant = _NICKNAMES.get(spelling.lower(), own_spelling(spelling))
    raise Fault(f"unknown dtype `{spelling}`", span, suggest(meant, [*variables, *DTYPES]))
