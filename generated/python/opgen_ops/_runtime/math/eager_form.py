"""What the NumPy and torch forms share: both have real inputs, and raise the kernel's run-time errors."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..model.dtypes import kind_of
from ..model.formulas import Formula
from ..model.op import Op, Signature
from ..model.tensors import ELLIPSIS, Tensor
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Sizes, is_exactly
from .form import Advance, Form, Value
from .nodes import Loop, Math, identity_of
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

    def padded_shape(self, tensor: Tensor) -> list[Any]:
        """An input's own shape, with its `...` brought to the broadcast rank."""
        shape = list(self.inputs[tensor.name].shape)
        if ELLIPSIS in tensor.axes:
            start = self.rule.batch_start(tensor)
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
        is_shift = primitive.symbol in ("<<", ">>") and 0 not in tuple(arrays[0].shape)
        if is_shift and (count := self.first_where((arrays[1] < 0) | (arrays[1] > 63), arrays[1])) is not None:
            raise ValueError(f"{self.op.name}: a shift by {count} is outside 0 to 63")
        return self.apply(primitive, arrays)

    def of_nothing(
        self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...], may_be_empty: bool
    ) -> Any:
        """The result of a `max` or its kin, if there is nothing to reduce. Otherwise None."""
        if not how.endswith(("max", "min")) or not any(is_exactly(array.shape[position], 0) for position in positions):
            return None
        kept = [size for position, size in enumerate(array.shape) if position not in positions]
        if not may_be_empty and 0 not in kept:
            raise ValueError(f"{self.op.name}: `{how}` over the empty axis {', '.join(names)} has no value")
        return self.expand(self.scalar(0, "int64") if how.startswith("arg") else self.identity(how, array), kept)

    def identity(self, how: str, like: Any) -> Any:
        start = identity_of(how, "int" if self.is_integer(like) else "float")
        return self.scalar(start.value, self.dtypes[start.kind])

    def safe_indices(self, indices: dict[str, Any]) -> tuple[tuple[Any, ...], Any]:
        """The indices with those outside set to 0, and the mask of where all were inside."""
        masks = {axis: (index >= 0) & (index < self.size(axis)) for axis, index in indices.items()}
        inside = self.scalar(True, "bool")
        for mask in masks.values():
            inside = inside & mask
        return tuple(index * masks[axis] for axis, index in indices.items()), inside

    def check_inside(self, indices: dict[str, Any]) -> None:
        for axis, index in indices.items():
            if (outside := self.first_where((index < 0) | (index >= self.size(axis)), index)) is not None:
                raise ValueError(f"{self.op.name}: index {outside} is outside axis {axis}, of size {self.size(axis)}")

    def take(self, source: Value, indices: dict[str, Any], fill: Any, axes: tuple[str, ...]) -> Any:
        sizes = [self.size(axis) for axis in axes]
        if any(is_exactly(size, 0) for size in sizes):
            return self.zeros(sizes, source.array)
        if fill is None:
            self.check_inside(indices)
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

    def reshape(self, array: Any, sizes: list[Any]) -> Any:
        return array.reshape(sizes)

    def volume(self, axes: Iterable[str]) -> Any:
        return self.rule.math.product([self.size(axis) for axis in axes])

    def first_of(self, array: Any, count: Any) -> Any:
        return array[:count]

    def item(self, attribute: str, position: Any, dtype: str) -> Any:
        items = self.rule.attributes[attribute]
        if (outside := self.first_where(position >= len(items), position)) is not None:
            raise ValueError(
                f"{self.op.name}: attribute '{attribute}' must have an item {outside}, but has length {len(items)}"
            )
        return self.gather(self.stack([self.scalar(each, dtype) for each in items]), (position,))

    def operands(self, node: Math) -> tuple[Math, ...]:
        """A loop of no steps needs only its starts."""
        if isinstance(node, Loop) and is_exactly(self.size(node.axis), 0):
            return node.starts
        return super().operands(node)

    def repeat(self, loop: Loop, starts: list[Any], advance: Advance) -> tuple[list[Any], list[Any]]:
        carried, steps = starts, []
        for step in range(self.size(loop.axis)):
            carried, records = advance(self.scalar(step, "int64"), carried)
            steps.append(records)
        if steps:
            return carried, [self.stack(list(each)) for each in zip(*steps, strict=True)]
        shapes = ([0, *map(self.size, self.union(record.axes))] for record in loop.records)
        likes = (self.scalar(0, self.dtypes[record.kind]) for record in loop.records)
        return carried, list(map(self.zeros, shapes, likes))
