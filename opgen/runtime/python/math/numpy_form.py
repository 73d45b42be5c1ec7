"""An op's math in NumPy."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..model import attribute_checks
from ..model.dtypes import dtype_name, integer_range, kind_of, numpy_dtype
from ..model.op import Op
from ..shapes.sizes import Sizes
from .eager_form import EagerForm
from .primitives import Primitive


def erf(a: Any) -> Any:
    return np.vectorize(math.erf, otypes=[a.dtype])(a)


def sigmoid(a: Any) -> Any:
    small = np.exp(-np.abs(a))
    return np.where(a < 0, small, 1) / (1 + small)


def power(a: Any, b: Any) -> Any:
    # Given a scalar exponent of 0.5, NumPy takes a square root, which differs at -inf and -0.
    return np.power(*map(np.array, np.broadcast_arrays(np.atleast_1d(a), b))).reshape(np.broadcast(a, b).shape)


class NumpyForm(EagerForm):
    def scalar(self, value: Any, dtype: str) -> Any:
        return np.asarray(value).astype(numpy_dtype(dtype))

    def arange(self, size: Any) -> Any:
        return np.arange(size, dtype=np.int64)

    def astype(self, array: Any, dtype: str) -> Any:
        return np.asarray(array).astype(numpy_dtype(dtype), copy=False)

    def saturate(self, array: Any, dtype: str) -> Any:
        low, high = integer_range(dtype)
        if array.dtype.kind != "f":
            return np.clip(array.astype(np.int64), low, high)
        inside = np.where((array > low) & (array < high), array, 0).astype(np.int64)
        return np.where(array >= high, high, np.where(array <= low, low, inside))

    def rearrange(self, array: Any, order: list[int], new_axes: list[int]) -> Any:
        return np.expand_dims(array.transpose(order), tuple(new_axes))

    def expand(self, array: Any, sizes: list[Any]) -> Any:
        return np.broadcast_to(array, sizes)

    def first_where(self, mask: Any, array: Any) -> int | None:
        return int(array[mask].flat[0]) if mask.any() else None

    def is_integer(self, array: Any) -> bool:
        return bool(array.dtype.kind == "i")

    def apply(self, primitive: Primitive, arrays: list[Any]) -> Any:
        return np.asarray(primitive.numpy(np, sys.modules[__name__], *arrays))

    def where(self, mask: Any, then: Any, otherwise: Any) -> Any:
        return np.where(mask, then, otherwise)

    def zeros(self, sizes: list[Any], like: Any) -> Any:
        return np.zeros(sizes, like.dtype)

    def reduce(
        self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...], may_be_empty: bool
    ) -> Any:
        if how in ("sum", "mean") and array.dtype.kind == "f":
            # NumPy sums pairwise only along the contiguous axis.
            total = np.sum(array, axis=positions, dtype=np.float64)
            count = math.prod(array.shape[position] for position in positions) if how == "mean" else 1
            return np.asarray(total / np.float64(count), dtype=array.dtype)
        if (empty := self.of_nothing(how, array, positions, names, may_be_empty)) is not None:
            return empty
        return np.asarray(getattr(np, how)(array, axis=positions[0] if how.startswith("arg") else positions))

    def part(self, array: Any, position: int, index: int) -> Any:
        return np.asarray(np.take(array, index, axis=position))

    def stack(self, arrays: list[Any]) -> Any:
        return np.stack(arrays)

    def running(self, combine: str, array: Any, size: Any) -> Any:
        return getattr(np, combine).accumulate(array, axis=0)

    def argsort(self, array: Any, position: int, size: Any) -> Any:
        return np.argsort(array, axis=position, kind="stable").astype(np.int64)

    def scatter(self, how: str, value: Any, places: Any, count: Any) -> Any:
        merged = np.full(count + 1, self.identity(how, value))
        {"sum": np.add, "max": np.maximum, "min": np.minimum}[how].at(merged, places, value)
        return merged


def _arrays(op: Op, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]:
    """Lists and Python numbers take the dtype of an array of their type variable, or else the closest one allowed."""
    arrays: list[Any] = [value if value is None else np.asarray(value) for value in inputs]
    is_typed = [hasattr(value, "dtype") for value in inputs]
    chosen = {
        tensor.dtype: dtype_name(array)
        for tensor, array, typed in zip(op.inputs, arrays, is_typed, strict=True)
        if typed
    }
    chosen |= {variable: attributes[each.name] for variable, each in op.choosers.items()}
    kinds = ["bool", "int", "float", "string"]
    loose = [position for position, array in enumerate(arrays) if array is not None and not is_typed[position]]
    for position in sorted(loose, key=lambda position: -kinds.index(kind_of(dtype_name(arrays[position])))):
        tensor, own = op.inputs[position], dtype_name(arrays[position])
        wide_enough = [
            dtype for dtype in op.dtype_names(tensor) if kinds.index(kind_of(dtype)) >= kinds.index(kind_of(own))
        ]
        dtype = chosen.setdefault(tensor.dtype, own if own in wide_enough else next(iter(wide_enough), own))
        if dtype in wide_enough or not arrays[position].size:
            arrays[position] = np.asarray(inputs[position], dtype=numpy_dtype(dtype))
    return arrays


def compute(
    op: Op, inputs: Sequence[Any], given: Mapping[str, Any], wanted: Sequence[bool] = (), in_float64: bool = False
) -> list[Any]:
    """The outputs, with None for those not `wanted`. By default all are."""
    values = attribute_checks.resolve(op, given)
    arrays = _arrays(op, [*inputs, *[None] * (len(op.inputs) - len(inputs))], values)
    signature = op.signature_for((None if array is None else dtype_name(array) for array in arrays), values)
    if in_float64:
        signature = signature._replace(float_type="float64")
    form = NumpyForm(op, signature, arrays, values, Sizes())
    with np.errstate(all="ignore"):
        outputs = zip(op.outputs, form.build(), wanted or [True] * len(op.outputs), strict=False)
        return [
            np.array(form.output(tensor, node), order="C") if is_wanted else None for tensor, node, is_wanted in outputs
        ]
