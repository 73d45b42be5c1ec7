"""The axes that loops run over, and how each tensor lies along them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping

from opgen.lang.graph import Node
from opgen.spec.model import ELLIPSIS, Op

# Where inputs may broadcast, `...` is two axes. Along the inner one, each input either advances or stands still.
OUTER, INNER = "...outer", "...inner"
_NOMINAL_SIZE, _NOMINAL_SHORT_SIZE = 64, 2


class Layout:
    def __init__(self, op: Op, nodes: list[Node], outputs: Iterable[str], known_sizes: Mapping[str, int]) -> None:
        """`nodes` are the typed nodes that will be computed. `known_sizes` are assumed of loop axes."""
        used = {*outputs, *(node.data for node in nodes if node.op == "input")}
        tensors = [tensor for tensor in op.tensors if tensor.name in used]
        self.broadcasts = sum(ELLIPSIS in tensor.groups for tensor in op.inputs) > 1
        self.fixed = {
            dim.name: int(dim.formula.value) for dim in op.dims if dim.formula and dim.formula.op == "literal"
        }
        self.fixed.update(known_sizes)
        self.short_axis: str | None = None
        """An axis that is expected to have only a few indices."""
        self.parts: dict[str, tuple[str, ...]] = {}
        """The spec's axes within each merged one."""
        self._merged_into: dict[str, str] = {}
        self._merge([tensor.axes for tensor in tensors], nodes)
        self.tensors = {tensor.name: self.loop_axes(tensor.axes) for tensor in tensors}
        self._order = self._memory_order([self.tensors[tensor.name] for tensor in reversed(tensors)])

    def loop_axes(self, axes: Iterable[str]) -> tuple[str, ...]:
        split = ((OUTER, INNER) if axis == ELLIPSIS and self.broadcasts else (axis,) for axis in axes)
        return tuple(dict.fromkeys(self._merged_into.get(axis, axis) for axis in itertools.chain.from_iterable(split)))

    def fixed_size(self, axis: str) -> int | None:
        return int(axis) if axis.isdigit() else self.fixed.get(axis)

    def nominal_size(self, axis: str) -> int:
        """A guess, for comparing schedules."""
        guess = _NOMINAL_SHORT_SIZE if axis == self.short_axis else _NOMINAL_SIZE
        return min(self.fixed_size(axis) or guess, _NOMINAL_SIZE)

    def ordered(self, axes: Iterable[str]) -> tuple[str, ...]:
        """Outermost first, as the largest tensors have them."""
        return tuple(sorted(axes, key=lambda axis: (self._order.index(axis) if axis in self._order else -1, axis)))

    def alias(self, axis: str, like: str) -> None:
        """Orders a new axis where `like` is."""
        self._order.insert(self._order.index(like), axis)

    def _merge(self, layouts: list[tuple[str, ...]], nodes: list[Node]) -> None:
        """Joins neighbouring axes that nothing tells apart, so that the inner loop is as long as it can be."""
        singled_out = {ELLIPSIS} if self.broadcasts else set()
        reduced = []
        for node in nodes:
            if node.op in ("index", "stack", "scan"):
                singled_out.add(node.data)
            elif node.op == "part":
                singled_out.add(node.data[0])
            elif node.op == "take":
                singled_out.update(node.data)
            elif node.op == "reduce":
                reduced.append(node.data[1])

        def inseparable(outer: str, inner: str) -> bool:
            if {outer, inner} & singled_out or any((outer in axes) != (inner in axes) for axes in layouts + reduced):
                return False
            return all(axes.index(inner) == axes.index(outer) + 1 for axes in layouts if outer in axes)

        for axes in layouts:
            runs = [[axis] for axis in axes[:1]]
            for outer, inner in itertools.pairwise(axes):
                if inseparable(outer, inner):
                    runs[-1].append(inner)
                else:
                    runs.append([inner])
            for run in runs:
                if len(run) > 1:
                    self.parts["*".join(run)] = tuple(run)
                    self._merged_into.update(dict.fromkeys(run, "*".join(run)))

    @staticmethod
    def _memory_order(layouts: list[tuple[str, ...]]) -> list[str]:
        order: list[str] = []
        for axes in sorted(layouts, key=len, reverse=True):
            for position, axis in enumerate(axes):
                if axis not in order:
                    placed = [order.index(inner) for inner in axes[position + 1 :] if inner in order]
                    order.insert(min(placed, default=len(order)), axis)
        return order
