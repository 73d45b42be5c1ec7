"""Evaluates an op's math with any array library.

A value is an array with one axis for each name in `axes`; a group of axes is flattened into one. A `Form` supplies
the few array operations that are needed, and this module lines the axes up.
"""

from __future__ import annotations

import abc
from collections import ChainMap
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any, NamedTuple

from ..model.dtypes import DTYPES, FLOAT8, kind_of
from ..model.formulas import Formula
from ..model.op import Op, Signature
from ..model.tensors import Tensor
from . import nodes
from .bodies import Bodies
from .graph import assert_never, walk
from .nodes import Math
from .primitives import PRIMITIVES, Primitive


class Value(NamedTuple):
    array: Any
    axes: tuple[str, ...]


class Run(NamedTuple):
    """Stands for the array of a loop."""

    finals: list[Value]
    histories: list[Value]
    steps: list[dict[Math, Value]]
    """What each step computed, if the form keeps that."""


Advance = Callable[[Any, list[Any]], tuple[list[Any], list[Any]]]
"""Takes a step's number and the carried arrays. Gives the next of those, and the step's records."""


class Form(abc.ABC):
    """Evaluates one call's math. Subclasses hold the inputs, and know the sizes."""

    keeps_steps = False

    def __init__(self, op: Op, signature: Signature) -> None:
        self.op, self.signature = op, signature
        self.dtypes = {"bool": "bool", "int": "int64", "float": signature.float_type}
        self.values: MutableMapping[Math, Value] = {}
        self.bodies = Bodies(self.plain_operands)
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
    def reduce(
        self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...], may_be_empty: bool
    ) -> Any: ...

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

    @abc.abstractmethod
    def running(self, combine: str, array: Any, size: Any) -> Any:
        """The `maximum` or `minimum` so far, along the first axis."""

    @abc.abstractmethod
    def argsort(self, array: Any, position: int, size: Any) -> Any: ...

    @abc.abstractmethod
    def scatter(self, how: str, value: Any, places: Any, count: Any) -> Any:
        """Merges a row of values into `count` elements and a spare one, which start as the identity."""

    @abc.abstractmethod
    def reshape(self, array: Any, sizes: list[Any]) -> Any: ...

    @abc.abstractmethod
    def volume(self, axes: Iterable[str]) -> Any: ...

    @abc.abstractmethod
    def first_of(self, array: Any, count: Any) -> Any:
        """The start of a row."""

    @abc.abstractmethod
    def check_inside(self, indices: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def item(self, attribute: str, position: Any, dtype: str) -> Any: ...

    @abc.abstractmethod
    def repeat(self, loop: nodes.Loop, starts: list[Any], advance: Advance) -> tuple[list[Any], list[Any]]:
        """The final arrays, and each record's, with the steps along a new first axis."""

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
        self._evaluate_each(node for node in walk(roots, self.operands) if node not in self.values)

    def _evaluate_each(self, ordered: Iterable[Math]) -> None:
        for node in ordered:
            self.values[node] = self.value_of(node, [self.values[arg] for arg in self.operands(node)])

    def operands(self, node: Math) -> tuple[Math, ...]:
        return self.bodies.operands(node)

    def plain_operands(self, node: Math) -> tuple[Math, ...]:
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

    def value_of(self, node: Math, args: list[Value]) -> Value:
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
                array = self.reduce(how, args[0].array, positions, over, node.may_be_empty)
                return Value(array, _without(args[0].axes, over))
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
                if node.combine != "add":
                    return Value(self.running(node.combine, term, self.size(axis)), (axis, *rest))
                states = self.scan(None if node.is_sum else factor, term, self.spread(args[2], rest), self.size(axis))
                return Value(states, (axis, *rest))
            case nodes.Scatter():
                return self._scatter(node, args)
            case nodes.Argsort(_, axis):
                return Value(self.argsort(args[0].array, args[0].axes.index(axis), self.size(axis)), args[0].axes)
            case nodes.Item(attribute):
                return Value(self.item(attribute, args[0].array, self.dtypes[node.kind]), ())
            case nodes.Loop():
                return Value(self._run(node, args), ())
            case nodes.Final() | nodes.History():
                run: Run = args[0].array
                return (run.finals if isinstance(node, nodes.Final) else run.histories)[node.position]
            case nodes.Step() | nodes.Previous():
                raise AssertionError("a loop's variable is read outside it")
            case _:
                assert_never(node)

    def _run(self, loop: nodes.Loop, args: list[Value]) -> Run:
        carried = [self.union(each.axes) for each in loop.previous]
        recorded = [self.union(each.axes) for each in loop.records]
        outer, steps = self.values, []

        def spread(values: Iterable[Math], axes: list[tuple[str, ...]]) -> list[Any]:
            return list(map(self.spread, map(self.values.__getitem__, values), axes))

        def advance(step: Any, arrays: list[Any]) -> tuple[list[Any], list[Any]]:
            own: dict[Math, Value] = dict(zip(loop.previous, map(Value, arrays, carried), strict=True))
            own[loop.step] = Value(step, ())
            self.values = ChainMap(own, outer)
            self._evaluate_each(self.bodies.of(loop).inner)
            results = spread(loop.nexts, carried), spread(loop.records, recorded)
            self.values = outer
            if self.keeps_steps:
                steps.append(own)
            return results

        finals, histories = self.repeat(loop, spread(loop.starts, carried), advance)
        along = [(loop.axis, *axes) for axes in recorded]
        return Run(list(map(Value, finals, carried)), list(map(Value, histories, along)), steps)

    def named(self, function: str, *arrays: Any) -> Any:
        return self.call(PRIMITIVES[function], list(arrays))

    def scatter_places(self, node: nodes.Scatter, args: list[Value]) -> tuple[tuple[str, ...], tuple[str, ...], Any]:
        """The axes of the elements and of the result, and a row of each element's place in the flattened result.

        One that is outside goes to a spare place, after the last.
        """
        sent, kept = self.union(node.sent), self.union(node.sent.difference(node.over))
        indices = {axis: self.spread(index, sent) for axis, index in zip(node.along, args[1:], strict=False)}
        if not node.drops:
            self.check_inside(indices)
        indices = {
            **{axis: self.lined_up(Value(self.arange(self.size(axis)), (axis,)), sent) for axis in kept},
            **indices,
        }
        place = zero = self.scalar(0, "int64")
        inside = self.scalar(True, "bool")
        for axis, index in indices.items():
            size = self.scalar(self.size(axis), "int64")
            place = self.named("add", self.named("multiply", place, size), index)
            is_within = self.named("both", self.named("greater_equal", index, zero), self.named("less", index, size))
            inside = self.named("both", inside, is_within)
        places = self.named("where", inside, place, self.scalar(self.volume(indices), "int64"))
        return sent, tuple(indices), self.reshape(places, [self.volume(sent)])

    def scattered(self, how: str, row: Any, places: Any, axes: tuple[str, ...]) -> Value:
        count = self.volume(axes)
        merged = self.first_of(self.scatter(how, row, places, count), count)
        return Value(self.reshape(merged, [self.size(axis) for axis in axes]), axes)

    def received(self, node: nodes.Scatter, places: Any, axes: tuple[str, ...]) -> Value:
        """Whether each place of the result receives anything."""
        ones = self.expand(self.scalar(1, "int64"), [self.volume(node.sent)])
        return Value(
            self.named("greater", self.scattered("sum", ones, places, axes).array, self.scalar(0, "int64")), axes
        )

    def _scatter(self, node: nodes.Scatter, args: list[Value]) -> Value:
        sent, own, places = self.scatter_places(node, args)
        merged = self.scattered(node.how, self.reshape(self.spread(args[0], sent), [self.volume(sent)]), places, own)
        axes = self.union(node.axes)
        if not node.fill:
            return Value(self.lined_up(merged, axes), axes)
        parts = self.received(node, places, own), merged, args[-1]
        return Value(self.named("where", *(self.lined_up(part, axes) for part in parts)), axes)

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
        array = self.astype(array, working)
        if dtype in FLOAT8:
            low, high = (self.scalar(end, working) for end in (DTYPES[dtype].low, DTYPES[dtype].high))
            array = self.named("clip", array, low, high)
        return self.astype(self.astype(array, dtype), working)


def _without(axes: Iterable[str], removed: Iterable[str]) -> tuple[str, ...]:
    return tuple(axis for axis in axes if axis not in set(removed))
