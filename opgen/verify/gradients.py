"""Compares an op's gradient in torch with finite differences."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opgen.runtime.python.math.numpy_form import NumpyForm
from opgen.runtime.python.math.primitives import Primitive
from opgen.runtime.python.model.dtypes import kind_of
from opgen.runtime.python.shapes.sizes import Sizes
from opgen.verify.compare import NUDGE_ROUNDINGS, NUDGES, epsilon
from opgen.verify.subject import Case, Subject

_RANDOM_ELEMENTS = 2


class _SmoothForm(NumpyForm):
    """The math in float64, as a gradient sees it: `stop_gradient` and each rounding error stay as they first were."""

    first: list[Any]
    count = 0

    def _held(self, value: Any) -> Any:
        if self.count == len(self.first):
            self.first.append(value)
        self.count += 1
        return self.first[self.count - 1]

    def apply(self, primitive: Primitive, arrays: list[Any]) -> Any:
        result = super().apply(primitive, arrays)
        return self._held(result) if primitive.name == "stop_gradient" else result

    def astype(self, array: Any, dtype: str) -> Any:
        if kind_of(dtype) != "float" or dtype == "float64":
            return super().astype(array, dtype)
        exact = super().astype(array, "float64")
        return exact + self._held(np.nan_to_num(super().astype(array, dtype).astype(np.float64) - exact))


class _Slope(NamedTuple):
    value: float
    doubt: float
    """From rounding, and from how far the two sides differ, as they do at a kink."""


class _Differences:
    """Of the sum of the outputs times `upstream`. Math is evaluated in NumPy, and a C++ body by its kernel."""

    def __init__(self, subject: Subject, case: Case, upstream: dict[int, Any]) -> None:
        self._subject, self._case, self._upstream = subject, case, upstream
        self._is_math = subject.op.form == "compute"
        self._epsilon = epsilon("float64") if self._is_math else _coarsest(subject, case)
        self._first: list[Any] = []
        self._centre = self._terms(case.inputs)

    def _terms(self, inputs: list[Any]) -> Any:
        subject, case = self._subject, self._case
        if self._is_math:
            signature = subject.signature(case)._replace(float_type="float64")
            form = _SmoothForm(subject.op, signature, inputs, subject.attribute_values(case.attributes), Sizes())
            form.first = self._first
            outputs = list(map(form.output, subject.op.outputs, form.build()))
        else:
            outputs = subject.run(replace(case, inputs=inputs))
        if any(outputs[position].shape != each.shape for position, each in self._upstream.items()):
            raise ValueError("an output has changed its shape")
        products = (outputs[at].astype(np.float64) * each.astype(np.float64) for at, each in self._upstream.items())
        return np.concatenate([np.ravel(each) for each in products])

    def slope(self, position: int, element: int) -> _Slope | None:
        """None if the op has no finite value on either side."""
        given, sides = self._case.inputs[position], []
        centre = float(given.flat[element])
        for direction in (1, -1):
            inputs = list(self._case.inputs)
            moved = inputs[position] = given.astype(np.float64 if self._is_math else given.dtype)
            moved.flat[element] = centre + direction * self._epsilon ** (1 / 3) * max(abs(centre), 1)
            step = float(moved.flat[element]) - centre
            try:
                sides.append((self._terms(inputs) - self._centre) / step)
            except Exception:
                # The step has left the data that the op accepts.
                return None
        right, left = sides
        rounding = 4 * self._epsilon * np.abs(self._centre[(right != 0) | (left != 0)]).sum() / abs(step)
        slope = _Slope((right + left).sum() / 2, np.abs(right - left).sum() + rounding)
        return slope if np.isfinite(slope).all() else None


def _is_float(array: Any) -> bool:
    return array is not None and "float" in array.dtype.name and array.size > 0


def _coarsest(subject: Subject, case: Case) -> float:
    dtypes = (tensor.dtype_in(case.combination) for tensor in subject.op.tensors)
    return max(epsilon(dtype.name) for dtype in dtypes if dtype.kind == "float")


class GradientCheck:
    def __init__(self, subject: Subject, case: Case, outputs: list[Any], seed: int) -> None:
        self._subject, self._case, self._rng = subject, case, np.random.default_rng(abs(seed))
        self._upstream = {
            position: np.asarray(self._rng.standard_normal(each.shape)).astype(each.dtype)
            for position, each in enumerate(outputs)
            if _is_float(each)
        }

    def problems(self) -> Iterator[str | None]:
        """One for each element that is tried: in each input, that with the largest gradient and a few at random."""
        subject, case = self._subject, self._case
        positions = [at for at, each in enumerate(case.inputs) if _is_float(each) and subject.has_gradient(at)]
        if not positions or not self._upstream:
            return
        gradients = subject.torch_gradients(case, positions, self._upstream)
        with np.errstate(all="ignore"):
            differences = _Differences(subject, case, self._upstream)
            for position, gradient in zip(positions, gradients, strict=True):
                sizes = np.abs(gradient.astype(np.float64))
                for element in sorted({int(sizes.argmax()), *self._rng.integers(sizes.size, size=_RANDOM_ELEMENTS)}):
                    if slope := differences.slope(position, element):
                        yield self._problem(position, element, gradient, slope)

    def _problem(self, position: int, element: int, gradient: Any, slope: _Slope) -> str | None:
        got, sizes = float(gradient.flat[element]), np.abs(gradient.astype(np.float64))
        # Test data is of order 1, and so are the terms that may have cancelled in a small gradient.
        scale = abs(slope.value) + sizes[np.isfinite(sizes)].max(initial=1)
        working = epsilon(self._subject.signature(self._case).float_type)
        # Finite differences keep only about half of the digits.
        tolerance = slope.doubt + (4 * _coarsest(self._subject, self._case) + working**0.5 + 1e-6) * scale
        if abs(got - slope.value) <= tolerance:
            return None
        if abs(got - slope.value) <= tolerance + 2 * self._sensitivity(position, element, got):
            return None
        index = [int(each) for each in np.unravel_index(element, gradient.shape)]
        name = self._subject.op.input_at(position).name
        return f"that of {name}{index} is {got:.6g}, but {slope.value:.6g} is expected"

    def _sensitivity(self, position: int, element: int, got: float) -> float:
        """How far the gradient strays when the inputs move by a few roundings, as it does where its terms cancel."""
        subject, case = self._subject, self._case
        nudge = NUDGE_ROUNDINGS * epsilon(subject.signature(case).float_type)

        def nudged(array: Any) -> Any:
            if not _is_float(array):
                return array
            factors = 1 + nudge * self._rng.uniform(-1, 1, array.shape)
            return np.asarray(array.astype(np.float64) * factors).astype(array.dtype)

        cases = (replace(case, inputs=list(map(nudged, case.inputs))) for _ in range(NUDGES))
        nearby = (subject.torch_gradients(each, [position], self._upstream)[0] for each in cases)
        return max(abs(float(each.flat[element]) - got) for each in nearby)
