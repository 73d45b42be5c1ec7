"""An op's math as a graph over named axes, and its evaluation by any array library.

A value is an array with one axis for each name in `axes`; a group of axes is flattened into one. A `Form` supplies
the few array operations that are needed, and this module lines the axes up.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model.dtypes import kind_of
from ..model.op import Op, Signature
from ..model.tensors import Tensor


@dataclass(frozen=True)
class Primitive:
    """A pointwise function. Each spelling takes its library's modules, and then the operands."""

    name: str
    numpy: Callable[..., Any]
    torch: Callable[..., Any]
    onnx: Callable[..., Any]
    partials: tuple[Callable[..., Any] | None, ...]


@dataclass(frozen=True, eq=False)
class Node:
    order: int
    op: str
    args: tuple[Node, ...]
    data: Any


class Builder:
    """What generated math is written against. Choices are made at once, so a graph holds only what was chosen."""

    def __init__(self, formula: Callable[[str], Any]) -> None:
        self._formula, self._count = formula, 0

    def _node(self, op: str, data: Any, *args: Node) -> Node:
        self._count += 1
        return Node(self._count, op, args, data)

    def input(self, name: str) -> Node:
        return self._node("input", name)

    def const(self, value: bool | int | float, kind: str) -> Node:
        return self._node("const", (value, kind))

    def formula(self, text: str, kind: str) -> Node:
        return self._node("formula", (text, kind))

    def index(self, axis: str) -> Node:
        return self._node("index", axis)

    def call(self, primitive: Primitive, *args: Node) -> Node:
        return self._node("call", primitive, *args)

    def convert(self, value: Node, kind: str) -> Node:
        return self._node("convert", kind, value)

    def cast(self, value: Node, dtype: str) -> Node:
        return self._node("cast", dtype, value)

    def choice(self, test: str, then: Node, otherwise: Node, axes: tuple[str, ...]) -> Node:
        return self._node("spread", axes, then if self._formula(test) else otherwise)

    def reduce(self, how: str, value: Node, axes: tuple[str, ...]) -> Node:
        return self._node("reduce", (how, axes), value)

    def part(self, value: Node, axis: str, position: int) -> Node:
        return self._node("part", (axis, position), value)

    def stack(self, *parts: Node) -> Node:
        return self._node("stack", str(len(parts)), *parts)

    def take(self, source: Node, indices: dict[str, Node], fill: Node | None = None) -> Node:
        return self._node("take", tuple(indices), source, *indices.values(), *([fill] if fill else []))

    def scan(self, factor: Node, term: Node, initial: Node, axis: str) -> Node:
        return self._node("scan", axis, factor, term, initial)


def needed_for(roots: Iterable[Node]) -> list[Node]:
    """Arguments before their users."""
    seen: set[Node] = set()
    stack = list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            stack += node.args
    return sorted(seen, key=lambda node: node.order)


class Value(NamedTuple):
    array: Any
    axes: tuple[str, ...]


class Form(abc.ABC):
    """Evaluates one call's math. Subclasses hold the inputs, and know the sizes."""

    def __init__(self, op: Op, signature: Signature) -> None:
        self.op, self.signature = op, signature
        self.dtypes = {"bool": "bool", "int": "int64", "float": signature.float_type}
        self.values: dict[Node, Value] = {}
        widest_first = sorted(op.outputs + op.inputs, key=lambda tensor: -len(tensor.axes))
        self._order = list(dict.fromkeys(axis for tensor in widest_first for axis in tensor.axes))

    @abc.abstractmethod
    def size(self, axis: str) -> Any: ...

    @abc.abstractmethod
    def formula(self, text: str) -> Any: ...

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

    def build(self) -> Sequence[Node]:
        assert self.signature.math
        return self.signature.math(Builder(self.formula))

    def evaluate(self, roots: Iterable[Node]) -> None:
        for node in needed_for(roots):
            if node not in self.values:
                self.values[node] = self._evaluate(node, [self.values[arg] for arg in node.args])

    def stored(self, tensor: Tensor, node: Node) -> Any:
        """An output in its dtype, with one axis for each of its `axes`."""
        self.evaluate([node])
        dtype = self.signature.dtype(tensor)
        array, axes = self.values[node]
        return self.spread(
            Value(self.astype(self.astype(array, self.dtypes[kind_of(dtype)]), dtype), axes), tensor.axes
        )

    def _evaluate(self, node: Node, args: list[Value]) -> Value:
        axes = self.union(*(arg.axes for arg in args))
        match node.op:
            case "input":
                return self._input(next(tensor for tensor in self.op.inputs if tensor.name == node.data))
            case "const" | "formula":
                value, kind = node.data
                return Value(self.scalar(value if node.op == "const" else self.formula(value), self.dtypes[kind]), ())
            case "index":
                return Value(self.arange(self.size(node.data)), (node.data,))
            case "call":
                return Value(self.call(node.data, [self.lined_up(arg, axes) for arg in args]), axes)
            case "convert":
                return Value(self.astype(args[0].array, self.dtypes[node.data]), args[0].axes)
            case "cast":
                return Value(self._cast(args[0].array, self.signature.types.get(node.data, node.data)), args[0].axes)
            case "spread":
                return Value(self.spread(args[0], self.union(node.data)), self.union(node.data))
            case "reduce":
                how, names = node.data
                positions = tuple(map(args[0].axes.index, names))
                return Value(self.reduce(how, args[0].array, positions, names), _without(args[0].axes, names))
            case "part":
                axis, index = node.data
                return Value(self.part(args[0].array, args[0].axes.index(axis), index), _without(args[0].axes, [axis]))
            case "stack":
                return Value(self.stack([self.spread(arg, axes) for arg in args]), (node.data, *axes))
            case "take":
                axes, indices = self.take_indices(node, args)
                fill = self.lined_up(args[-1], axes) if len(args) > 1 + len(node.data) else None
                return Value(self.take(args[0], indices, fill, axes), axes)
        rest = _without(axes, [node.data])
        is_sum = node.args[0].op == "const" and node.args[0].data[0] == 1
        factor, term = (self.spread(arg, (node.data, *rest)) for arg in args[:2])
        return Value(
            self.scan(None if is_sum else factor, term, self.spread(args[2], rest), self.size(node.data)),
            (node.data, *rest),
        )

    def take_indices(self, node: Node, args: list[Value]) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The axes of a take's result, and an index for each axis of its source. One that is kept indexes itself."""
        source, given = args[0], dict(zip(node.data, args[1:], strict=False))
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
