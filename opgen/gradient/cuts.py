"""Decides which parts of a gradient share a kernel, and which values one kernel hands to the next.

Each kernel should look like a forward op: its products have the same rows, or all lie around one large value.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from opgen.gradient.terms import pick_axes
from opgen.gradient.weights import Room, is_heavy, operands_of_product
from opgen.loops.independence import reversed_record
from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import (
    Const,
    Final,
    History,
    Input,
    Loop,
    Math,
    Pointwise,
    Reduce,
    Scalar,
    Scan,
    Scatter,
    Take,
)
from opgen.spec.model import Tensor


class Cut(NamedTuple):
    handed: list[Math]
    """What it computes for later ones."""
    gradients: list[Tensor]
    """The inputs whose gradients it computes."""


class Cuts:
    def __init__(
        self, room: Room, roots: Mapping[Tensor, Math], ties: Sequence[tuple[Math, Math]], bodies: Bodies
    ) -> None:
        self._room, self._bodies, self._ordered = room, bodies, bodies.walk(roots.values())
        self._roots, self._users = set(roots.values()), dict[Math, list[Math]]()
        for node in self._ordered:
            for operand in bodies.operands(node):
                self._users.setdefault(operand, []).append(node)
        self.spanning: dict[Tensor, frozenset[str]] = {}
        """The inputs whose gradients compute a product again by themselves, each with its axes."""
        self._compared = {best for _, best in ties}
        self._tied = {value for value, best in ties if best in self._ordered and self._is_rounded(value)}
        self._alone = set(self._tied)
        results = self._results_of_loops()
        self._alone.update(node for each in results.values() for node in each)
        self._alone |= self._operands_of_products()
        self._alone |= self._sums_between_passes()
        self._handed = frozenset(self._alone)
        self._alone |= self._beside_handed()
        early = self._early_stages(results)
        groups = self._grouped({tensor: root for tensor, root in roots.items() if root not in self._alone})
        by_products = self._by_products([[roots[tensor] for tensor in group] for group in groups])
        self.stages = [
            *(Cut(self._read_later(nodes), [each for each in roots if roots[each] in nodes]) for nodes in early),
            *map(Cut, by_products, groups),
        ]

    def _early_stages(self, results: dict[Math, list[Math]]) -> list[list[Math]]:
        """Values that are each pointwise in one product share its stage."""
        singles, stages = self._alone.difference(*results.values()), list[list[Math]]()
        places: dict[Math, int] = {}
        for node in (each for each in self._ordered if each in results or each in singles):
            own, place = results.get(node, [node]), len(stages)
            if node in singles:
                earliest = max((places.get(each, 0) for each in self._reach(node.args, self._alone)), default=0)
                products = self._products_within(node)
                sharing = (at for each, at in places.items() if products & self._products_within(each))
                place = next((at for at in sharing if at >= earliest and singles.issuperset(stages[at])), place)
            if place == len(stages):
                stages.append([])
            stages[place] += own
            places |= dict.fromkeys(own, place)
        return stages

    def _read_later(self, nodes: list[Math]) -> list[Math]:
        others = (self._roots | self._alone).difference(nodes)
        read = set(self._reach([arg for each in others for arg in self._bodies.operands(each)], self._alone))
        return [each for each in nodes if each in read]

    def _products_within(self, value: Math) -> set[Math]:
        """Those in which it is pointwise, and which no stage hands on."""
        if value in self._tied:
            # It must be read from memory by all that compares it.
            return set()

        def parts(node: Math) -> Sequence[Math]:
            is_open = isinstance(node, Pointwise) and (node is value or node not in self._handed)
            return [each for each in node.args if each.axes == value.axes] if is_open else ()

        return {each for each in walk([value], parts) if each not in self._handed and operands_of_product(each)}

    def _beside_handed(self) -> set[Math]:
        """What gradients read of a product that an earlier stage computes anyway."""
        products = set[Math]().union(*map(self._products_within, self._alone))
        shapes = {each.axes for each in products}

        def is_of_one(node: Math) -> bool:
            return node.axes in shapes and not products.isdisjoint(self._products_within(node))

        reached = walk(self._roots, lambda node: () if node in self._alone or is_of_one(node) else node.args)
        return set(filter(is_of_one, reached))

    def _results_of_loops(self) -> dict[Math, list[Math]]:
        """Each nest that reads a loop would run it again. Only large states stay, with the loop that reads them."""
        results: dict[Math, list[Math]] = {}
        for node in self._ordered:
            source = reversed_record(node) or node
            is_read = node in self._roots or not all(map(reversed_record, self._users.get(node, ())))
            if isinstance(source, Final | History) and is_read:
                results.setdefault(source.loop, []).append(node)

        def stays(node: Math) -> bool:
            return node not in self._roots and all(isinstance(user, Loop) for user in self._users[node])

        return {
            loop: own
            for loop, own in results.items()
            if not all(map(stays, own)) or all(self._room.holds(each) for each in own)
        }

    def _reach(self, roots: Sequence[Math], ends: Collection[Math]) -> list[Math]:
        return walk(roots, lambda node: () if node in ends else self._bodies.operands(node))

    def _is_cell(self, node: Math) -> bool:
        """Too large to keep, and costly to compute again."""
        return (is_heavy(node) or isinstance(node, Scan)) and not self._room.holds(node)

    def _is_small_sum(self, node: Math) -> bool:
        return isinstance(node, Reduce) and is_heavy(node) and self._room.holds(node) and node not in self._compared

    def _is_rounded(self, value: Math) -> bool:
        """Whether two loops might give it different bits, by summing in different orders."""
        reached = self._bodies.walk([value])
        return any(isinstance(node, Reduce) and node.how in ("sum", "mean", "prod") for node in reached)

    def _operands_of_products(self) -> set[Math]:
        """Those that several products read, and the products that another one waits for."""
        products = {node: operands for node in self._ordered if (operands := operands_of_product(node))}
        small = [node for node in products if self._is_small_product(node, products[node])]
        picked = [node for node in products if node not in small and pick_axes(products[node])]
        read = [each for node in [*small, *picked] for each in products[node] if self._room.holds(each)]
        uses = Counter(each for each in read if not _is_quick_to_read(each))
        found = {operand for operand, count in uses.items() if count > 1}
        below = self._reach([operand for each in products.values() for operand in each], found | self._alone)
        return found | set(below).intersection(small)

    def _is_small_product(self, node: Math, operands: Sequence[Math]) -> bool:
        """A matrix that rows pick is read where it lies."""
        stored = [each for each in operands if not (isinstance(each, Take) and pick_axes(operands))]
        return all(map(self._room.holds, [node, *stored]))

    def _sums_between_passes(self) -> set[Math]:
        """Small sums of a cell that another pass over cells waits for."""
        found: set[Math] = set()
        over_cells: set[Math] = set()
        large = [node for node in self._ordered if not self._room.holds(node)]
        awaited = set(self._reach(large, self._alone))
        for node in self._ordered:
            if node in self._alone or not (self._is_cell(node) or over_cells.intersection(self._bodies.operands(node))):
                continue
            is_awaited = self._is_small_sum(node) and node in awaited
            (found if is_awaited else over_cells).add(node)
        return found

    def _grouped(self, roots: Mapping[Tensor, Math]) -> list[list[Tensor]]:
        """The widest first."""
        reached = {tensor: set(self._reach([root], self._alone)) - self._alone for tensor, root in roots.items()}
        placed = {
            tensor: axes_of(at for each in own if isinstance(each, Scatter) for at in each.indices).union(tensor.axes)
            for tensor, own in reached.items()
        }

        def spans(tensor: Tensor, cell: Math) -> bool:
            return self._spans(placed[tensor] if operands_of_product(cell) else frozenset(tensor.axes), cell)

        def belong_together(a: Tensor, b: Tensor) -> bool:
            shared = reached[a] & reached[b]
            if cells := [node for node in shared if self._is_cell(node) and not isinstance(node, Scan)]:
                apart = [(tensor, cell) for tensor in (a, b) for cell in cells if spans(tensor, cell)]
                self.spanning |= {tensor: cell.axes for tensor, cell in apart if operands_of_product(cell)}
                return not apart
            return a.axes == b.axes and not any(map(operands_of_product, reached[a] | reached[b]))

        groups: list[list[Tensor]] = []
        for tensor in sorted(roots, key=lambda tensor: -len(tensor.axes)):
            if group := next((each for each in groups if any(belong_together(tensor, other) for other in each)), None):
                group.append(tensor)
            else:
                groups.append([tensor])
        return groups

    def _spans(self, placed: frozenset[str], cell: Math) -> bool:
        """Whether a gradient's places follow a cell's rows and also its columns, as a mask's or a bias table's do."""
        read = [node.axes for node in self._bodies.walk([cell]) if isinstance(node, Input)]
        # An operand may get one of its axes from a take, as keys that several heads share do.
        read += [node.axes for node in operands_of_product(cell) if isinstance(node, Take)]
        pairs = itertools.combinations(cell.axes & placed, 2)
        return any(not any(axes.issuperset(pair) for axes in read) for pair in pairs)

    def _by_products(self, groups: list[list[Math]]) -> list[list[Math]]:
        """For each group, the small sums that it computes anyway and that a later one needs."""
        makers: dict[Math, int] = {}
        handed: list[list[Math]] = [[] for _ in groups]
        for position, roots in enumerate(groups):
            for node in self._reach(roots, {*self._alone, *makers}):
                if node in makers and node not in handed[makers[node]]:
                    handed[makers[node]].append(node)
                elif self._is_small_sum(node) and node not in self._alone:
                    makers.setdefault(node, position)
        return handed


def _is_quick_to_read(node: Math) -> bool:
    """An input, a window of one or a multiple of one. A product reads these a block at a time."""
    match node:
        case Take(Input()) | Pointwise("multiply", (Input(), Const() | Scalar())):
            return True
    return not node.args
