"""The named axes of one group. Two that the math would align are one, and a reshape splits them as far as it needs."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence

import sympy

from opgen.fusion.rules.base import Dim, Equality, Layout, Unsayable, need
from opgen.fusion.sizes import Samples, Size, as_size, exact_quotient, is_static, volume

_MOST_FIXED_PARTS = 8


class StartAgain(Exception):
    """Something was learnt of the axes, and the math so far does not have it."""


class Axes:
    def __init__(self, samples: Samples, equalities: Iterable[Equality]) -> None:
        self._samples, self._sizes = samples, dict[str, Size]()
        self._halves: dict[str, tuple[str, str]] = {}
        self._pools: dict[Hashable, list[str]] = {}
        self._replacements: list[dict[Size, Size]] = []
        self._has_fixed = True
        self.assumed: list[Equality] = []
        self.pinned: set[str] = set()
        """Those whose sizes the math's own numbers depend on."""
        for equality in equalities:
            self._unite(equality)

    def _unite(self, equality: Equality) -> None:
        self.assumed += [equality] if equality.is_assumed else []
        sizes = {self.likely(equality.a), self.likely(equality.b)}
        simpler, *others = sorted(sizes, key=lambda size: (not is_static(size), sympy.default_sort_key(size)))
        for other in others:
            need(not is_static(other))
            self._replacements.append({simpler: other} if simpler.has(other) else {other: simpler})

    def likely(self, size: Size) -> Size:
        """One spelling for the sizes that this group takes to be equal. It guides the naming, and proves nothing."""
        for replacement in self._replacements if not is_static(size) else ():
            size = as_size(size.xreplace(replacement))
        return size

    def size_of(self, axis: str) -> Size:
        return as_size(int(axis)) if axis.isdigit() else self.likely(self._sizes[axis])

    def new(self, size: Size, pool: Hashable = None) -> str:
        self._sizes[axis := f"a{len(self._sizes)}"] = size
        self._pools.setdefault(pool, []).append(axis)
        return axis

    def _leaves(self, axis: str) -> Dim:
        return sum(map(self._leaves, self._halves[axis]), ()) if axis in self._halves else (axis,)

    def dim_for(self, size: Size, avoided: Collection[str] = (), pool: Hashable = None) -> Dim:
        """Earlier axes where they will do, so that a value that is read twice is one value."""
        if (size := self.likely(size)) == 1:
            return ()
        alike = (self._leaves(axis) for axis in self._pools.get(pool, ()) if self.size_of(axis) == size)
        return next((dim for dim in alike if set(dim).isdisjoint(avoided)), None) or (self.new(size, pool),)

    def of_parts(self, count: int, avoided: Collection[str]) -> Dim:
        """To tell equal parts apart."""
        if 1 < count <= _MOST_FIXED_PARTS and self._has_fixed and str(count) not in avoided:
            return (str(count),)
        return self.dim_for(as_size(count), avoided, "parts")

    def pin(self, dim: Iterable[str]) -> None:
        self.pinned.update(dim)

    def check_distinct(self, axes: Sequence[str]) -> None:
        if len(set(axes)) < len(axes):
            self._give_up_fixed()

    def _give_up_fixed(self) -> None:
        """A fixed axis is named by its size, so no value can have two alike."""
        need(self._has_fixed)
        self._has_fixed, self._halves = False, {}
        raise StartAgain

    def regrouped(self, axes: Dim, sizes: Sequence[Size], wants_fixed: bool = False) -> Layout:
        """The same axes in the same order, as dims of these sizes."""
        left, layout, sizes = list(axes), list[Dim](), list(map(self.likely, sizes))
        for size in sizes:
            dim: list[str] = []
            while size != 1:
                need(left)
                if (rest := exact_quotient(size, self.size_of(left[0]))) is None:
                    is_fixed = wants_fixed and not layout and not dim and self._has_fixed
                    self._adapt(left[0], size, volume(sizes), is_fixed and size <= _MOST_FIXED_PARTS)
                dim.append(left.pop(0))
                size = rest
            layout.append(tuple(dim))
        need(not left)
        return tuple(layout)

    def _adapt(self, axis: str, wanted: Size, whole: Size, is_fixed: bool) -> None:
        """So that the axis starts with one of the wanted size."""
        size = self.size_of(axis)
        if (inner := exact_quotient(size, wanted)) is not None:
            if axis.isdigit():
                self._give_up_fixed()
            pool = next(key for key, members in self._pools.items() if axis in members)
            self._halves[axis] = str(wanted) if is_fixed else self.new(wanted, pool), self.new(inner, pool)
        elif exact_quotient(whole, size) is None and self._samples.of(size) == self._samples.of(wanted):
            self._unite(Equality(size, wanted, is_assumed=True))
        else:
            raise Unsayable
        raise StartAgain
