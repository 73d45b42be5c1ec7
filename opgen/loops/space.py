"""The axes that loops can run over: how long each is, and in what order memory has them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from opgen.loops.algebra import ZERO, call, every, product
from opgen.loops.values import Buffer, Place, Value
from opgen.runtime.python.math.nodes import Const, Index

# Where inputs may broadcast, `...` is these two axes.
OUTER, INNER = "...outer", "...inner"
_NOMINAL_SIZE, _NOMINAL_SHORT_SIZE = 64, 2


class Axis(NamedTuple):
    name: str
    extent: Value
    """It may depend on the indices of outer axes."""
    most: Value | None = None
    """If so, the largest that it can be."""
    is_short: bool = False
    """This version expects only a few indices."""
    is_scalar: bool = False
    """Addresses do not move evenly along it, so it cannot be the vector axis."""
    is_brief: bool = False
    """It is not empty, and is too short for the rounding errors of a sum along it to build up."""
    is_step: bool = False
    """It counts the steps of a `for`. Nothing is stored along it, so that memory does not grow with them."""
    is_often_short: bool = False


@dataclass(frozen=True)
class Space:
    axes: tuple[Axis, ...]
    """Outermost first, as the largest tensors have them."""

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {axis.name: rank for rank, axis in enumerate(self.axes)}

    @cached_property
    def steps(self) -> frozenset[str]:
        return frozenset(axis.name for axis in self.axes if axis.is_step)

    def __getitem__(self, name: str) -> Axis:
        return self.axes[self._ranks[name]]

    def __contains__(self, name: str) -> bool:
        return name in self._ranks

    def rank(self, name: str) -> int:
        return self._ranks[name]

    def ordered(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(names, key=self._ranks.__getitem__))

    def extent(self, name: str) -> Value:
        return self[name].extent

    def capacity(self, name: str) -> Value:
        return self[name].most or self[name].extent

    def room(self, names: Iterable[str]) -> Value:
        return product(map(self.capacity, names))

    def fixed_size(self, name: str) -> int | None:
        extent = self.extent(name)
        return int(extent.value) if isinstance(extent, Const) else None

    def volume(self, names: Iterable[str]) -> Value:
        return product(map(self.extent, names))

    def nominal_size(self, name: str) -> int:
        """A guess, for comparing schedules."""
        guess = _NOMINAL_SHORT_SIZE if self[name].is_short or self[name].is_often_short else _NOMINAL_SIZE
        return min(self.fixed_size(name) or guess, _NOMINAL_SIZE)

    def nominal_volume(self, names: Iterable[str]) -> int:
        return math.prod(map(self.nominal_size, names))

    def inside(self, positions: Mapping[str, Value]) -> Value:
        """Whether each position is within its axis."""
        return every(
            call("both", call("greater_equal", position, ZERO), call("less", position, self.extent(axis)))
            for axis, position in positions.items()
            if position is not Index(axis)
        )

    def place_in(self, buffer: Buffer) -> Place:
        """The element at the current index of each of the buffer's axes."""
        strides = (self.room(buffer.axes[position + 1 :]) for position in range(len(buffer.axes)))
        return Place(buffer, tuple(map(Index, buffer.axes)), tuple(strides))

    def with_axis(self, axis: Axis, before: str) -> Space:
        rank = self._ranks[before]
        return Space((*self.axes[:rank], axis, *self.axes[rank:]))

    def with_brief(self, *names: str) -> Space:
        return Space(tuple(each._replace(is_brief=True) if each.name in names else each for each in self.axes))

    def with_scalar(self, *names: str) -> Space:
        return Space(tuple(each._replace(is_scalar=True) if each.name in names else each for each in self.axes))

    def moved(self, name: str, before: str) -> Space:
        return Space(tuple(each for each in self.axes if each.name != name)).with_axis(self[name], before)

    def moved_last(self, name: str) -> Space:
        return Space((*(each for each in self.axes if each.name != name), self[name]))

    def with_short(self, *names: str) -> Space:
        return replace(
            self, axes=tuple(each._replace(is_short=True) if each.name in names else each for each in self.axes)
        )
