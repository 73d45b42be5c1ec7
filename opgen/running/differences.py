"""How far two models' results are apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

# Rounding errors grow through a model's layers, to some hundred times the dtype's own.
_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
# A value's error follows the large values around it, but one outlier must not hide every error.
_LEAST_TYPICAL, _MOST_ABOVE_MEAN = 0.01, 10
# More than this stands for "masked", and says nothing of how large the other values are.
_LARGEST_TYPICAL = 1e30


class Difference(NamedTuple):
    output: str
    largest: float | None
    """None if the two cannot be subtracted."""
    problem: str | None


def tolerance_for(dtypes: Iterable[str | None]) -> float:
    return max((_TOLERANCES.get(each or "", 0) for each in dtypes), default=0)


def differences(
    ours: Mapping[str, Any],
    theirs: Mapping[str, Any],
    rtol: float | None = None,
    atol: float | None = None,
    least: float = 0,
) -> list[Difference]:
    """By default both tolerances are the dtype's or `least`, and the absolute one is of an output's typical size."""
    found = []
    for name in {**ours, **theirs}:
        if name in ours and name in theirs:
            found.append(Difference(name, *_between(ours[name], theirs[name], rtol, atol, least)))
        else:
            found.append(Difference(name, None, f"only the {'first' if name in ours else 'second'} model has it"))
    return found


def _between(a: Any, b: Any, rtol: float | None, atol: float | None, least: float) -> tuple[float | None, str | None]:
    if type(a) is not type(b) or (isinstance(a, list | dict) and len(a) != len(b)):
        return None, "its kinds or its lengths differ"
    if isinstance(a, list | dict):
        pairs = zip(a, b, strict=True) if isinstance(a, list) else ((a[key], b.get(key)) for key in a)
        parts = [_between(*pair, rtol, atol, least) for pair in pairs]
        return max((size or 0 for size, _ in parts), default=0), next((text for _, text in parts if text), None)
    a, b = (np.asarray(each, np.float32 if isinstance(each, float) else None) for each in (a, b))
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return None, f"it is {a.dtype.name}{list(a.shape)} in one, and {b.dtype.name}{list(b.shape)} in the other"
    unequal = (a != b) & ((a == a) | (b == b))
    if a.dtype.kind == "O" or not unequal.any():
        return (None, "its strings differ") if unequal.any() else (0.0, None)
    own = max(tolerance_for([a.dtype.name]), least) if "float" in a.dtype.name else 0
    sizes = np.abs(a, dtype=np.float64) if a.dtype.kind == "f" else np.abs(a.astype(np.float64))
    usual = sizes < _LARGEST_TYPICAL
    mean = float(np.mean(sizes, where=usual)) if usual.any() else 0
    typical = max(min(float(np.max(sizes, where=usual, initial=0)), _MOST_ABOVE_MEAN * mean), _LEAST_TYPICAL)
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(a[unequal].astype(np.float64) - b[unequal]), nan=np.inf, posinf=np.inf)
        gaps = gaps if own else np.maximum(gaps, 1)
        room = (own * typical if atol is None else atol) + (own if rtol is None else rtol) * sizes[unequal]
    count = np.count_nonzero(~(gaps <= room) | np.isinf(gaps))
    return float(gaps.max()), f"{count} of {a.size} values differ beyond the tolerance" if count else None
