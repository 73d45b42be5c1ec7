"""Decides whether two results agree."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from opgen.runtime.python.model.dtypes import FLOAT8, dtype_name, numpy_dtype
from opgen.spec.dtypes import DType
from opgen.verify.subject import Case, Subject

# In units of the precision that the kernel computes with. A C++ body may accumulate in any way, so it has more.
_ROUNDINGS = {"compute": 32, "cpp": 256}
# Test data is of order 1, and a sum of such values is only this accurate however small it comes out.
_LEAST_SCALE = 0.25
_EXAMPLE_PRECISION = 1e-4
NUDGES, NUDGE_ROUNDINGS = 12, 8


def epsilon(dtype: str) -> float:
    return float(ml_dtypes.finfo(numpy_dtype(dtype)).eps)  # type: ignore[no-untyped-call, unused-ignore]


class Judge:
    """Allows rounding error, and then as much as the math strays from its exact value when the inputs are nudged.

    The second part is measured in NumPy, at the kernel's precision. It covers cancellation, and values that fall on
    the edge of a `round` or a comparison.
    """

    def __init__(self, subject: Subject, case: Case) -> None:
        self.subject, self.case = subject, case
        self._floats = [
            dtype.name for tensor in subject.op.tensors if (dtype := tensor.dtype_in(case.combination)).kind == "float"
        ]
        self._working = epsilon(subject.signature(case).float_type)

    def difference(self, got: list[Any], wanted: list[Any], is_example: bool = False) -> str | None:
        """The worst element, in words, or None. An output that is wanted as None is not compared."""
        if len(got) != len(wanted):
            return f"there are {len(got)} outputs, but {len(wanted)} are expected"
        for position, (tensor, actual, expected) in enumerate(
            zip(self.subject.produced(self.case), got, wanted, strict=True)
        ):
            dtype = tensor.dtype_in(self.case.combination)
            if expected is None:
                continue
            if actual.shape != expected.shape:
                return f"`{tensor.name}` has shape {list(actual.shape)}, but {list(expected.shape)} is expected"
            if dtype.kind != "string" and dtype_name(actual) != dtype.name:
                return f"`{tensor.name}` is {dtype_name(actual)}, but {dtype.name} is expected"
            excess = self._excess(position, actual, expected, dtype, is_example)
            if (excess > 0).any():
                worst = np.unravel_index(np.argmax(excess), excess.shape)
                element = f"{tensor.name}{[int(index) for index in worst]}"
                extent = f"{np.count_nonzero(excess > 0)} of {excess.size} elements differ"
                return f"{element} is {actual[worst]!s}, but {expected[worst]!s} is expected ({extent})"
        return None

    def _excess(self, position: int, actual: Any, expected: Any, dtype: DType, is_example: bool) -> Any:
        if dtype.kind == "string":
            return np.asarray(actual != expected, float)
        with np.errstate(all="ignore"):
            if dtype.kind == "float":
                rounded = expected.astype(actual.dtype).astype(np.float64)
                actual, expected = (
                    actual.astype(np.float64),
                    np.where(~np.isfinite(rounded) | (dtype.name in FLOAT8), rounded, expected.astype(np.float64)),
                )
            same = (actual == expected) | ((actual != actual) & (expected != expected))
            error = np.nan_to_num(
                np.abs(actual.astype(np.float64) - expected.astype(np.float64)), nan=np.inf, posinf=np.inf
            )
            # Integers that differ only beyond a float64's precision still differ.
            error = error if dtype.kind == "float" else np.maximum(error, 1)
            excess = np.where(same, 0, error - self._tolerance(expected, dtype, is_example))
            if (excess > 0).any() and self.subject.op.form == "compute":
                excess = excess - 2 * self._sensitivity[position]
        return np.asarray(excess)

    def _tolerance(self, expected: Any, dtype: DType, is_example: bool) -> Any:
        if dtype.kind != "float":
            return 0
        size = np.where(np.isfinite(expected), np.abs(expected), 0)
        scale = size + size.max(initial=_LEAST_SCALE)
        # A step of a float8 is too coarse to allow. Values that lie at the edge of one are seen to by the nudges.
        is_stepped = dtype.name in FLOAT8 and self.subject.op.form == "compute" and not is_example
        tolerance = (0 if is_stepped else epsilon(dtype.name)) * size + _ROUNDINGS[
            self.subject.op.form
        ] * self._working * scale
        if is_example or self.subject.op.form == "cpp":
            # An example's inputs are rounded to the dtype, and a body may compute in it.
            coarsest = max((epsilon(name) for name in self._floats if name not in FLOAT8), default=self._working)
            tolerance = tolerance + 4 * coarsest * scale
        if is_example:
            tolerance = tolerance + _EXAMPLE_PRECISION * (size + 0.1)
        return tolerance

    @functools.cached_property
    def _sensitivity(self) -> list[Any]:
        rng = np.random.default_rng(0)

        def results(nudge: float) -> list[Any]:
            def nudged(position: int, array: Any) -> Any:
                is_float = self.subject.op.input_at(position).dtype_in(self.case.combination).kind == "float"
                return array.astype(np.float64) * (1 + nudge * rng.choice([-1, 1], array.shape)) if is_float else array

            inputs = [
                None if array is None else np.asarray(nudged(position, array))
                for position, array in enumerate(self.case.inputs)
            ]
            return [
                each.astype(np.float64)
                for each in self.subject.numpy_form(replace(self.case, inputs=inputs), precise=not nudge)
            ]

        try:
            exact = results(0)
            tries = [results(NUDGE_ROUNDINGS * self._working) for _ in range(NUDGES)]
        except ValueError:
            return [0] * len(self.subject.op.outputs)
        changes = ([np.abs(each[position] - centre) for each in tries] for position, centre in enumerate(exact))
        return [np.nan_to_num(change, nan=0, posinf=0).max(axis=0) for change in changes]
