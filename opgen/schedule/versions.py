"""Schedules a kernel once for each case that deserves its own loops."""

from __future__ import annotations

from dataclasses import replace

from opgen.lang.graph import Node, walk
from opgen.lang.program import Typing
from opgen.schedule.costs import NOMINAL_LANES, own_cost
from opgen.schedule.ir import Fetch, Let, Loop, Statement, Store, Version, descend
from opgen.schedule.layout import OUTER
from opgen.schedule.lower import Decisions, Lowering
from opgen.schedule.nests import build_nests
from opgen.schedule.rewrite import TILE_ROWS, fuse_products, tile_rows
from opgen.schedule.rows import tune_rows
from opgen.schedule.tiles import add_tiles, needs_no_gather
from opgen.spec.model import Op

# Past this, the remaining choices compute both sides and select.
_MOST_CASES = 12
_WORTH_SKIPPING = 12
_MOST_TILED_NODES = 150
_MOST_REPEATED_NODES = 60
# Reducing the lanes of a vector takes about as long as transposing this many elements.
_ELEMENTS_PER_REDUCTION = 32


def schedule(op: Op, typing: Typing) -> list[Version]:
    """A call runs the first version whose conditions hold. The conditions cover every call."""
    return [version for decisions in _cases(op, typing) for version in _versions(op, typing, decisions)]


def _cases(op: Op, typing: Typing) -> list[Decisions]:
    """Splits on choices, and on the optional outputs that cost something."""
    settled: list[Decisions] = []
    unsettled = [Decisions({}, {}, {})]
    while unsettled:
        case = unsettled.pop(0)
        halves = _split(op, typing, case) if len(settled) + len(unsettled) + 2 <= _MOST_CASES else []
        unsettled += halves
        if not halves and case.produced(typing):
            settled.append(case)
    return settled


def _split(op: Op, typing: Typing, case: Decisions) -> list[Decisions]:
    outputs = case.produced(typing)
    nodes = walk(outputs.values(), case.children)
    if tests := [node.args[0] for node in nodes if node.op == "choice" and node.args[0] not in case.tests]:
        return [replace(case, tests={**case.tests, tests[-1]: holds}) for holds in (True, False)]
    for name in outputs:
        if op.tensor(name).optional and name not in case.outputs:
            anyway = walk((value for other, value in outputs.items() if other != name), case.children)
            own = set(nodes).difference(anyway)
            if any(node.op in ("reduce", "scan") for node in own) or own_cost(own) >= _WORTH_SKIPPING:
                return [replace(case, outputs={**case.outputs, name: present}) for present in (True, False)]
    return []


def _versions(op: Op, typing: Typing, case: Decisions) -> list[Version]:
    general = _Draft(op, typing, case)
    versions = []
    for axis in _may_be_one(general):
        # `*B` is often no axes at all, and a vector along it would have one lane.
        flat = _Draft(op, typing, replace(case, sizes={axis: 1}))
        versions.append(flat.version(flat.size_is("equal", axis, 1)))
    if found := _contraction(general.body):
        rows, columns = found
        # Too few rows or columns to pay for the tiles. The same loops often suit both.
        few_rows, few_columns = (_Draft(op, typing, case, short_axis=axis) for axis in found)
        if few_rows.loops() == few_columns.loops():
            few = (few_rows.size_is("less", axis, TILE_ROWS) for axis in found)
            versions.append(few_rows.version(few_rows.values.call("either", *few)))
        else:
            versions.append(few_rows.version(few_rows.size_is("less", rows, TILE_ROWS)))
            versions.append(few_columns.version(few_columns.size_is("less", columns, TILE_ROWS)))
        if len(walk(store.value for store in general.stores)) <= _MOST_TILED_NODES:
            general.body = build_nests(
                general.values, tile_rows(general.values, general.stores, rows), frozenset([f"{rows}/{TILE_ROWS}"])
            )
    elif version := _for_short_axis(general, op, typing):
        versions.append(version)
    return [*versions, general.version()]


def _for_short_axis(general: _Draft, op: Op, typing: Typing) -> Version | None:
    """A vector along a short axis is mostly empty. Lanes along another axis fill it."""
    axis = general.vector_axis()
    if not axis or not general.can_be_short(axis):
        return None
    across = _Draft(op, typing, general.case, short_axis=axis)
    values, other, short = across.values, across.vector_axis(), NOMINAL_LANES
    if not other:
        return None
    if needs_no_gather(values, across.body):
        reducing = sum(bool(loop.reductions) for loop in general.vector_loops() if loop.axis == axis)
        short = min(reducing, 2) * _ELEMENTS_PER_REDUCTION or short
    else:
        # A gather is long to compile.
        for loop in across.vector_loops():
            loop.vectors = 1
    is_shorter = values.call("less", values.extent(axis), values.extent(other))
    return across.version(across.size_is("less", axis, short), is_shorter)


class _Draft:
    def __init__(self, op: Op, typing: Typing, case: Decisions, short_axis: str | None = None) -> None:
        self.case, self.lowering = case, Lowering(op, typing, case)
        self.values = self.lowering.values
        self.stores = fuse_products(self.values, self.lowering.stores)
        self.values.layout.short_axis = short_axis
        self.body = build_nests(self.values, self.stores, frozenset(filter(None, [short_axis])))

    def loops(self) -> list[tuple[str, int]]:
        return [(loop.axis, loop.vectors) for loop in descend(self.body) if isinstance(loop, Loop)]

    def vector_loops(self) -> list[Loop]:
        return [loop for loop in descend(self.body) if isinstance(loop, Loop) and loop.vectors]

    def vector_axis(self) -> str | None:
        """That of the last vector loop, since those before it only prepare for it."""
        return next((loop.axis for loop in reversed(self.vector_loops())), None)

    def can_be_short(self, axis: str) -> bool:
        """Whether a second version, for when the axis is short, is worth compiling."""
        is_small = len(walk(store.value for store in self.stores)) <= _MOST_REPEATED_NODES
        return is_small and self.values.extent(axis).op != "const" and axis not in _may_be_one(self)

    def size_is(self, comparison: str, axis: str, size: int) -> Node:
        values = self.values
        extent = values.stated_extent(axis) if axis in self.case.sizes else values.extent(axis)
        return values.call(comparison, extent, values.const(size))

    def version(self, *extra: Node) -> Version:
        values = self.values
        tune_rows(values, self.body)
        add_tiles(values, self.body)
        facts = [(self.lowering.scalar(test), holds) for test, holds in self.case.tests.items()]
        facts += [(values.present(name), present) for name, present in self.case.outputs.items()]
        conditions = [fact if holds else values.call("invert", fact) for fact, holds in facts]
        return Version((*conditions, *extra), tuple(self.lowering.refusals), self.body, values)


def _may_be_one(draft: _Draft) -> list[str]:
    """The vector axis, if it is a group that follows an axis marked with `@`."""
    trailing = set()
    for tensor in draft.values.op.inputs:
        marked = [position for position, item in enumerate(tensor.shape) if item.at]
        if marked and marked[-1] < len(tensor.shape) - 1 and tensor.axes and tensor.axes[-1] in tensor.groups:
            trailing.add(tensor.axes[-1])
    return sorted(trailing.intersection(loop.axis for loop in draft.vector_loops()))[:1]


def _contraction(body: list[Statement], enclosing: tuple[Loop, ...] = ()) -> tuple[str, str] | None:
    """The row and the vector axis of a reduction whose vector operands are the same for every row."""
    for loop in body:
        if not isinstance(loop, Loop):
            continue
        vector = next((outer for outer in enclosing if outer.vectors), None)
        if vector and loop.reductions and not any(outer.is_sequential for outer in enclosing):
            read = [
                each.value
                for each in loop.body
                if isinstance(each, Fetch) or isinstance(each, Let) and each.value.op == "load"
            ]
            vectors = [value for value in read if vector.axis in value.axes]
            for outer in reversed(enclosing):
                is_row = outer.axis not in (vector.axis, OUTER) and outer.axis in _stored_axes(outer)
                if is_row and vectors and all(outer.axis not in value.axes for value in vectors):
                    return outer.axis, vector.axis
        if found := _contraction(loop.body, (*enclosing, loop)):
            return found
    return None


def _stored_axes(loop: Loop) -> set[str]:
    stores = (each for each in descend(loop.body) if isinstance(each, Store))
    return {axis for store in stores for index in store.indices for axis in index.axes}
