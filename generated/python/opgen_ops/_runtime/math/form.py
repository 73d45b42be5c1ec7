"""Evaluates an op's math with any array library.

A value is an array with one axis for each name in `axes`; a group of axes is flattened into one. A `Form` supplies
the few array operations that are needed, and this module lines the axes up.
"""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..model.dtypes import kind_of
from ..model.formulas import Formula
from ..model.op import Op, Signature
from ..model.tensors import Tensor
from . import nodes
from .graph import assert_never, walk
from .nodes import Math
from .primitives import PRIMITIVES, Primitive


class Value(NamedTuple):
    array: Any
    axes: tuple[str, ...]


class Form(abc.ABC):
    """Evaluates one call's math. Subclasses hold the inputs, and know the sizes."""

    def __init__(self, op: Op, signature: Signature) -> None:
        self.op, self.signature = op, signature
        self.dtypes = {"bool": "bool", "int": "int64", "float": signature.float_type}
        self.values: dict[Math, Value] = {}
        widest_first = sorted(op.outputs + op.inputs, key=lambda tensor: -len(tensor.axes))
        self._order = list(dict.fromkeys(axis for tensor in widest_first for axis in tensor.axes))

    @abc.abstractmethod
    def size(self, axis: str) -> Any: ...

    @abc.abstractmethod
    def formula(self, formula: Formula) -> Any: ...

    @abc.abstractmethod
    def read(self, tensor: Tensor) -> Any:
        """The input with one axis for each of its `axes`, in its kind's dtype. None if it is omitted."""

    @abc.abstractmethod
    def scalar(self, value: Any, dtype: str) -> Any: ...

    @abc.abstractmethod
    def arange(self, size: Any) -> Any: ...

    @abc.abstractmethod
    def astype(self, array: Any, dtype: str) -> Any:
        """Rounds a float, or wraps an integer."""

    @abc.abstractmethod
    def saturate(self, array: Any, dtype: str) -> Any:
        """As int64: truncated, within the integer dtype's range, and 0 for NaN."""

    @abc.abstractmethod
    def rearrange(self, array: Any, order: list[int], new_axes: list[int]) -> Any:
        """Transposed, and then with axes of size 1 at `new_axes`."""

    @abc.abstractmethod
    def expand(self, array: Any, sizes: list[Any]) -> Any: ...

    @abc.abstractmethod
    def call(self, primitive: Primitive, arrays: list[Any]) -> Any: ...

    @abc.abstractmethod
    def reduce(self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...]) -> Any: ...

    @abc.abstractmethod
    def part(self, array: Any, position: int, index: int) -> Any: ...

    @abc.abstractmethod
    def stack(self, arrays: list[Any]) -> Any:
        """Along a new first axis."""

    @abc.abstractmethod
    def take(self, source: Value, indices: dict[str, Any], fill: Any, axes: tuple[str, ...]) -> Any:
        """`indices` has an array for every axis of the source, and `fill` is one or None. All line up on `axes`."""

    @abc.abstractmethod
    def scan(self, factor: Any, term: Any, initial: Any, size: Any) -> Any:
        """Along the first axis, which `initial` lacks. All have their full shape. A factor of None is 1."""

    def union(self, *groups: Iterable[str]) -> tuple[str, ...]:
        axes = {axis for group in groups for axis in group}
        return tuple(sorted(axes, key=lambda axis: (self._order.index(axis) if axis in self._order else -1, axis)))

    def lined_up(self, value: Value, axes: Sequence[str]) -> Any:
        """The array, such that it broadcasts against one with these axes."""
        if not value.axes or value.axes == tuple(axes):
            return value.array
        order = [value.axes.index(axis) for axis in axes if axis in value.axes]
        return self.rearrange(
            value.array, order, [position for position, axis in enumerate(axes) if axis not in value.axes]
        )

    def spread(self, value: Value, axes: Sequence[str]) -> Any:
        """The array, with exactly these axes at their full sizes."""
        array = self.lined_up(value, axes)
        return array if len(value.axes) == len(axes) else self.expand(array, [self.size(axis) for axis in axes])

    def build(self) -> Sequence[Math]:
        assert self.signature.math
        return self.signature.math()

    def evaluate(self, roots: Iterable[Math]) -> None:
        for node in walk(roots, self.operands):
            if node not in self.values:
                self.values[node] = self._evaluate(node, [self.values[arg] for arg in self.operands(node)])

    def operands(self, node: Math) -> tuple[Math, ...]:
        """Of a choice, only the side that this call takes."""
        match node:
            case nodes.Choice(nodes.Scalar(formula), then, otherwise):
                return (then if self.formula(formula) else otherwise,)
            case nodes.Choice(nodes.Const(holds), then, otherwise):
                return (then if holds else otherwise,)
        return node.args

    def stored(self, tensor: Tensor, node: Math) -> Any:
        """An output in its dtype, with one axis for each of its `axes`."""
        self.evaluate([node])
        dtype = self.signature.dtype(tensor)
        array, axes = self.values[node]
        return self.spread(
            Value(self.astype(self.astype(array, self.dtypes[kind_of(dtype)]), dtype), axes), tensor.axes
        )

    def _evaluate(self, node: Math, args: list[Value]) -> Value:
        axes = self.union(*(arg.axes for arg in args))
        match node:
            case nodes.Input(name):
                return self._input(self.op.tensor(name))
            case nodes.Const(value):
                return Value(self.scalar(value, self.dtypes[node.kind]), ())
            case nodes.Scalar(formula):
                return Value(self.scalar(self.formula(formula), self.dtypes[node.kind]), ())
            case nodes.Index(axis):
                return Value(self.arange(self.size(axis)), (axis,))
            case nodes.Pointwise(function):
                return Value(self.call(PRIMITIVES[function], [self.lined_up(arg, axes) for arg in args]), axes)
            case nodes.Convert(_, kind):
                return Value(self.astype(args[0].array, self.dtypes[kind]), args[0].axes)
            case nodes.Cast(_, dtype):
                return Value(self._cast(args[0].array, self.signature.types.get(dtype, dtype)), args[0].axes)
            case nodes.Choice():
                return Value(self.spread(args[0], self.union(node.axes)), self.union(node.axes))
            case nodes.Reduce(how, over):
                positions = tuple(map(args[0].axes.index, over))
                return Value(self.reduce(how, args[0].array, positions, over), _without(args[0].axes, over))
            case nodes.Part(_, axis, index):
                return Value(self.part(args[0].array, args[0].axes.index(axis), index), _without(args[0].axes, [axis]))
            case nodes.Stack():
                return Value(self.stack([self.spread(arg, axes) for arg in args]), (node.axis, *axes))
            case nodes.Take():
                axes, indices = self.take_indices(node, args)
                fill = self.lined_up(args[-1], axes) if node.fill else None
                return Value(self.take(args[0], indices, fill, axes), axes)
            case nodes.Scan(axis):
                rest = _without(axes, [axis])
                factor, term = (self.spread(arg, (axis, *rest)) for arg in args[:2])
                states = self.scan(None if node.is_sum else factor, term, self.spread(args[2], rest), self.size(axis))
                return Value(states, (axis, *rest))
            case _:
                assert_never(node)

    def take_indices(self, node: nodes.Take, args: list[Value]) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The axes of a take's result, and an index for each axis of its source. One that is kept indexes itself."""
        source, given = args[0], dict(zip(node.along, args[1:], strict=False))
        axes = self.union(_without(source.axes, given), *(arg.axes for arg in args[1:]))
        indices = {axis: given.get(axis) or Value(self.arange(self.size(axis)), (axis,)) for axis in source.axes}
        return axes, {axis: self.lined_up(index, axes) for axis, index in indices.items()}

    def _input(self, tensor: Tensor) -> Value:
        array = self.read(tensor)
        if array is None:
            default = self.scalar(tensor.default, self.dtypes[kind_of(self.signature.dtype(tensor))])
            array = self.spread(Value(default, ()), tensor.axes)
        return Value(array, tensor.axes)

    def _cast(self, array: Any, dtype: str) -> Any:
        if kind_of(dtype) == "int":
            return self.saturate(array, dtype)
        working = self.dtypes[kind_of(dtype)]
        return self.astype(self.astype(self.astype(array, working), dtype), working)


def _without(axes: Iterable[str], removed: Iterable[str]) -> tuple[str, ...]:
    return tuple(axis for axis in axes if axis not in set(removed))
