"""The math of a group of nodes. Each output names its axes, and asks its inputs for their values in those terms."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from opgen.fusion.axes import Axes, StartAgain
from opgen.fusion.graph import Node
from opgen.fusion.inference import Inferred
from opgen.fusion.rules.base import Call, Dim, Layout, Unsayable, axes_in, need
from opgen.fusion.sizes import Size, as_size, is_static
from opgen.fusion.snippets import literal, math, spread
from opgen.lang import rules
from opgen.runtime.python.math.nodes import Const, Index, Input, Math, Part, Scalar, Stack
from opgen.runtime.python.model.dtypes import DTYPES
from opgen.runtime.python.model.formulas import Formula

_MOST_STARTS, _MOST_READINGS = 64, 1000


class Place(NamedTuple):
    """A tensor, with names for its axes."""

    tensor: str
    layout: Layout


def extent_of(axis: str) -> Math:
    return Const(int(axis)) if axis.isdigit() else Scalar(Formula("size", "int", value=axis))


class Lifted:
    """Raises `Unsayable`, with the node at fault if there is one."""

    def __init__(self, model: Inferred, nodes: Collection[Node], outputs: Sequence[str]) -> None:
        self.model, self._nodes = model, set(nodes)
        self.axes = Axes(model.samples, (each for node in nodes for each in model.calls[node].equalities))
        self.nonzero = list(dict.fromkeys(size for node in nodes for size in model.calls[node].nonzero))
        self.values: dict[Place, Math] = {}
        """Of each tensor that was read, sources first."""
        self.inputs: dict[Math, Place] = {}
        self._layouts: dict[str, list[Layout]] = {}
        for _ in range(_MOST_STARTS):
            try:
                # The last output is likely to read the others.
                self.outputs = [self._output(name) for name in reversed(outputs)][::-1]
                return
            except StartAgain:
                self.values, self.inputs, self._layouts, self.axes.pinned = {}, {}, {}, set()
        raise Unsayable

    def _output(self, tensor: str) -> Place:
        place = Place(tensor, self.completed(tensor, [None] * len(self.model.shape(tensor))))
        self.read(place)
        return place

    def completed(
        self, tensor: str, known: Sequence[Dim | None], avoided: Dim = (), owner: Node | None = None
    ) -> Layout:
        """Names the axes that are None, if it can as an earlier reading did. An owner's axes are not shared."""
        avoided += axes_in(known)
        for layout in self._layouts.get(tensor, ()):
            free = axes_in([dim for dim, given in zip(layout, known, strict=True) if given is None])
            is_alike = all(given in (None, dim) for dim, given in zip(layout, known, strict=True))
            if is_alike and set(free).isdisjoint(avoided):
                return layout
        dims: list[Dim] = []
        for size, given in zip(self.model.shape(tensor), known, strict=True):
            dims.append(self.axes.dim_for(size, avoided + axes_in(dims), owner) if given is None else given)
        return tuple(dims)

    def read(self, place: Place) -> Math:
        if place not in self.values:
            need(len(self.values) < _MOST_READINGS and len(place.layout) == len(self.model.shape(place.tensor)))
            self.axes.check_distinct(axes_in(place.layout))
            self.values[place] = self._value(place)
            self._layouts.setdefault(place.tensor, []).append(place.layout)
        return self.values[place]

    def _value(self, place: Place) -> Math:
        facts, node = self.model.facts[place.tensor], self.model.graph.producers.get(place.tensor)
        assert facts.dtype
        if facts.value is not None and facts.value.size == 1 and facts.value.dtype != object:
            return literal(facts.value.item(), facts.dtype)
        if node is None or node not in self._nodes:
            value = Input(f"x{len(self.inputs)}", DTYPES[facts.dtype].kind, axes_in(place.layout))
            self.inputs[value] = place
            return value
        call = self.model.calls[node]
        try:
            return call.results[node.outputs.index(place.tensor)].pull(Reader(self, call), place.layout)
        except Unsayable as refusal:
            raise Unsayable(refusal.node or node) from None
        except rules.Violation:
            raise Unsayable(node) from None


class Reader:
    """What a rule may ask, of one node's inputs and of the group's axes."""

    def __init__(self, lifted: Lifted, call: Call) -> None:
        self._lifted, self.call, self.axes = lifted, call, lifted.axes

    def read(self, position: int, layout: Layout) -> Math:
        return self._lifted.read(Place(self.call.node.inputs[position], layout))

    def broadcast(self, position: int, layout: Layout) -> Math:
        """`layout` is that of the result."""
        shape = self.call.shape(position)
        need(len(shape) <= len(layout))
        aligned = zip(shape, layout[len(layout) - len(shape) :], strict=True)
        return self.read(position, tuple(() if size == 1 else dim for size, dim in aligned))

    def completed(
        self, position: int, known: Sequence[Dim | None], avoided: Dim = (), is_private: bool = False
    ) -> Layout:
        node = self.call.node
        return self._lifted.completed(node.inputs[position], known, avoided, node if is_private else None)

    def taps(self, count: int, number: int, avoided: Dim) -> Dim:
        dim = self.axes.dim_for(as_size(count), avoided, (self.call.node, number))
        self.axes.pin(dim)
        return dim

    def index(self, dim: Dim) -> Math:
        index: Math = Index(dim[0]) if dim else Const(0)
        for axis in dim[1:]:
            index = math("outer * size + inner", outer=index, size=extent_of(axis), inner=Index(axis))
        return index

    def size(self, size: Size) -> Math:
        """A static one is a number. Any may be negative, as an offset is."""
        if is_static(size):
            return Const(int(size))
        if size.is_nonnegative:
            return self.extent(size)
        if size.is_Add or size.is_Mul:
            text = "a + b" if size.is_Add else "a * b"
            return functools.reduce(lambda a, b: math(text, a=a, b=b), map(self.size, size.args))
        return math(size.spelling, a=self.size(size.args[0]), b=self.size(size.args[1]))

    def extent(self, size: Size) -> Math:
        """By the names of axes, so that the math serves other sizes."""
        return self._volume(self.axes.dim_for(size))

    def _volume(self, dim: Dim) -> Math:
        return functools.reduce(lambda a, b: math("a * b", a=a, b=b), map(extent_of, dim)) if dim else Const(1)

    def part(self, value: Math, which: Dim, position: int) -> Math:
        if value.axes.isdisjoint(which):
            return value
        if len(which) == 1 and which[0].isdigit():
            is_stacked = isinstance(value, Stack) and value.axis == which[0]
            return value.args[position] if is_stacked else Part(value, which[0], position)
        self.axes.pin(which)
        return rules.take(spread(value, which), self._by_axis(which, Const(position)), None)

    def _by_axis(self, dim: Dim, position: Math) -> dict[str, Math]:
        """A position that is outside the dim is outside its first axis."""
        indices = {}
        for axis in reversed(dim[1:]):
            size = extent_of(axis) if is_static(self.axes.size_of(axis)) else math("maximum(n, 1)", n=extent_of(axis))
            indices[axis] = math("i % size", i=position, size=size)
            position = math("i // size", i=position, size=size)
        return dict.fromkeys(dim[:1], position) | indices

    def taken(
        self, at: int, layout: Layout, positions: Mapping[int, Math], fill: Math | None = None, is_pinned: bool = False
    ) -> Math:
        """The input at these positions of some axes. `layout` names the others."""
        whole = self.completed(at, [None if axis in positions else dim for axis, dim in enumerate(layout)])
        value, indices = self.read(at, whole), dict[str, Math]()
        for axis, position in positions.items():
            indices |= self._by_axis(whole[axis], position)
            self.axes.pin(whole[axis] if is_pinned else ())
        if indices:
            value = rules.take(spread(value, indices), indices, fill)
        for position in (position for axis, position in positions.items() if fill and not whole[axis]):
            value = math("where(i == 0, x, fill)", i=position, x=value, fill=fill)
        return value
