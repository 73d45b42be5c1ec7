"""What the NumPy and torch forms share: both have real inputs, and raise the kernel's run-time errors."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.dtypes import kind_of
from ..model.formulas import Formula
from ..model.op import Op, Signature
from ..model.tensors import ELLIPSIS, Group, Tensor
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Sizes, is_exactly
from .form import Form, Value
from .nodes import Math
from .primitives import Primitive


class EagerForm(Form):
    def __init__(
        self, op: Op, signature: Signature, inputs: Sequence[Any], attributes: Mapping[str, Any], math: Sizes
    ) -> None:
        super().__init__(op, signature)
        self.inputs = {tensor.name: array for tensor, array in zip(op.inputs, inputs, strict=True)}
        self.rule = ShapeRule(op, [None if array is None else tuple(array.shape) for array in inputs], attributes, math)

    @abc.abstractmethod
    def first_where(self, mask: Any, array: Any) -> int | None:
        """The first element of `array` under a mask of its shape. None if there is none, or if data cannot be seen."""

    @abc.abstractmethod
    def is_integer(self, array: Any) -> bool: ...

    @abc.abstractmethod
    def apply(self, primitive: Primitive, arrays: list[Any]) -> Any: ...

    @abc.abstractmethod
    def where(self, mask: Any, then: Any, otherwise: Any) -> Any: ...

    @abc.abstractmethod
    def zeros(self, sizes: list[Any], like: Any) -> Any: ...

    def size(self, axis: str) -> Any:
        return self.rule.size(axis)

    def formula(self, formula: Formula) -> Any:
        try:
            return self.rule.evaluate(formula)
        except ValueError as error:
            raise ValueError(f"{self.op.name}: {error}") from None

    def full_shape(self, tensor: Tensor) -> list[Any]:
        """With `...` as it is after broadcasting."""
        shape = self.rule.shape_of(tensor)
        assert shape is not None
        return shape

    def batch_start(self, tensor: Tensor) -> int:
        before = tensor.shape[: tensor.ellipsis_place]
        return sum(len(self.rule.groups[item.name]) if isinstance(item, Group) else 1 for item in before)

    def padded_shape(self, tensor: Tensor) -> list[Any]:
        """An input's own shape, with its `...` brought to the broadcast rank."""
        shape = list(self.inputs[tensor.name].shape)
        if ELLIPSIS in tensor.axes:
            start = self.batch_start(tensor)
            shape[start:start] = [1] * (len(self.full_shape(tensor)) - len(shape))
        return shape

    def read(self, tensor: Tensor) -> Any:
        if (array := self.inputs[tensor.name]) is None:
            return None
        array = self.astype(array, self.dtypes[kind_of(self.signature.dtype(tensor))])
        if ELLIPSIS in tensor.axes:
            array = self.expand(array.reshape(self.padded_shape(tensor)), self.full_shape(tensor))
        return array.reshape([self.size(axis) for axis in tensor.axes])

    def output(self, tensor: Tensor, node: Math) -> Any:
        shape = self.full_shape(tensor)
        if any(is_exactly(size, 0) for size in shape):
            # An output with no elements needs nothing, so nothing can fail.
            return self.zeros(shape, self.scalar(0, self.signature.dtype(tensor)))
        return self.stored(tensor, node).reshape(shape)

    def call(self, primitive: Primitive, arrays: list[Any]) -> Any:
        if primitive.name in ("floor_divide", "modulo", "power") and self.is_integer(arrays[1]):
            right = arrays[1]
            if 0 in tuple(arrays[0].shape):
                return arrays[0] + right
            if primitive.name != "power" and self.first_where(right == 0, right) is not None:
                raise ValueError(f"{self.op.name}: integer division by zero")
            if primitive.name == "power" and (exponent := self.first_where(right < 0, right)) is not None:
                raise ValueError(f"{self.op.name}: an integer is raised to the negative exponent {exponent}")
        return self.apply(primitive, arrays)

    def check_not_empty(
        self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...]
    ) -> list[Any] | None:
        """For a reduction with no identity: the result's shape if there is nothing to reduce, and None otherwise."""
        if not any(is_exactly(array.shape[position], 0) for position in positions):
            return None
        kept = [size for position, size in enumerate(array.shape) if position not in positions]
        if 0 not in kept:
            raise ValueError(f"{self.op.name}: `{how}` over the empty axis {', '.join(names)} has no value")
        return kept

    def safe_indices(self, indices: dict[str, Any]) -> tuple[tuple[Any, ...], Any]:
        """The indices with those outside set to 0, and the mask of where all were inside."""
        masks = {axis: (index >= 0) & (index < self.size(axis)) for axis, index in indices.items()}
        inside = self.scalar(True, "bool")
        for mask in masks.values():
            inside = inside & mask
        return tuple(index * masks[axis] for axis, index in indices.items()), inside

    def _check_inside(self, indices: dict[str, Any]) -> None:
        for axis, index in indices.items():
            if (outside := self.first_where((index < 0) | (index >= self.size(axis)), index)) is not None:
                raise ValueError(f"{self.op.name}: index {outside} is outside axis {axis}, of size {self.size(axis)}")

    def take(self, source: Value, indices: dict[str, Any], fill: Any, axes: tuple[str, ...]) -> Any:
        sizes = [self.size(axis) for axis in axes]
        if any(is_exactly(size, 0) for size in sizes):
            return self.zeros(sizes, source.array)
        if fill is None:
            self._check_inside(indices)
        if any(is_exactly(size, 0) for size in source.array.shape):
            return self.zeros(sizes, source.array) if fill is None else self.expand(fill, sizes)
        safe, inside = self.safe_indices(indices)
        taken = self.gather(source.array, safe)
        return self.expand(taken if fill is None else self.where(inside, taken, fill), sizes)

    def gather(self, array: Any, indices: tuple[Any, ...]) -> Any:
        return array[indices]

    def scan(self, factor: Any, term: Any, initial: Any, size: Any) -> Any:
        if factor is None:
            return term.cumsum(0) + initial
        states = [initial]
        for step in range(size):
            states.append(factor[step] * states[-1] + term[step])
        return self.stack(states)[1:]
