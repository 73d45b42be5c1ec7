"""Cuts axes into blocks: an outer axis over the blocks, and an inner one whose last extent may be shorter."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from opgen.loops.algebra import at, call, rewritten
from opgen.loops.naming import axis_name, index_name, name_for
from opgen.loops.space import INNER, Axis
from opgen.loops.statements import Statement, Store
from opgen.loops.values import (
    Entry,
    Fold,
    Gather,
    Load,
    Merge,
    Outcome,
    Place,
    Reduction,
    Scattered,
    State,
    Table,
    Value,
)
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index, Pointwise, Scan, identity_of, widened

MERGES = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "any": "either", "all": "both"}


class Blocks(NamedTuple):
    outer: str
    inner: str
    positions: dict[str, Value]
    """Of each axis that was cut, in terms of the two. The one that moves fastest comes first."""
    position: Value | None = None
    """Along all of them as one."""


def in_blocks(
    version: Version, axes: tuple[str, ...], size: Value, end: Value | None = None, is_last_fastest: bool = False
) -> tuple[Version, Blocks]:
    """Adds the two axes. Several are cut as one, by default with the last moving slowest. `end` may stop them early."""
    space, name, names = version.space, "*".join(axes), version.labels.names
    outer, inner, total = f"{name} block", f"{name} within", space.volume(axes)
    first = call("multiply", Index(outer), size)
    # So whatever reads the block depends on all that its extent does.
    first = call("minimum", first, end) if end else first
    count, extent = (
        call("ceiling_divide", end or total, size),
        call("minimum", size, call("subtract", end or total, first)),
    )
    most = call("ceiling_divide", total, size) if end else None
    space = space.with_axis(Axis(outer, count, most, is_scalar=True), before=axes[0])
    space = space.with_axis(Axis(inner, extent, size, is_scalar=len(axes) > 1), before=axes[-1])
    for value, wanted in [(size, "per_block"), (count, "blocks"), (extent, "here")]:
        if value.args:
            names.setdefault(value, f"{axis_name(name).replace('*', '_')}_{wanted}")
    names.setdefault(first, f"first_{index_name(name)}")
    positions, rest = {}, call("add", first, Index(inner))
    *fastest_first, slowest = reversed(axes) if is_last_fastest else (*reversed(axes[:-1]), axes[-1])
    for axis in fastest_first:
        positions[axis] = call("modulo", rest, space.extent(axis))
        rest = call("floor_divide", rest, space.extent(axis))
    positions[slowest] = rest
    for axis, position in positions.items():
        names.setdefault(position, index_name(axis))
    return replace(version, space=space), Blocks(outer, inner, positions, call("add", first, Index(inner)))


def value_in_blocks(version: Version, value: Value, blocks: Blocks) -> Value:
    for axis, position in blocks.positions.items():
        value = at(value, axis, position, version.labels)

    def separate(each: Value) -> Value | None:
        return replace(each, place=separated(each.place, blocks)) if isinstance(each, Load | Gather) else None

    return rewritten([value], separate, version.labels)[value]


def separated(place: Place, blocks: Blocks) -> Place:
    """With the inner axis's index as a term of its own, so that lanes can run along it."""
    terms: list[tuple[Value, Value]] = []
    for index, stride in _as_one_run(place, blocks):
        is_sum = isinstance(index, Pointwise) and index.function == "add" and index.operands[1] is Index(blocks.inner)
        terms += [(part, stride) for part in (index.args if is_sum else [index])]
    return Place(place.memory, tuple(index for index, _ in terms), tuple(stride for _, stride in terms))


def _as_one_run(place: Place, blocks: Blocks) -> list[tuple[Value, Value]]:
    """Its indices and strides. Axes that a tensor has side by side, as they were cut, need no division."""
    terms, run = list(zip(place.indices, place.strides, strict=True)), tuple(reversed(blocks.positions.values()))
    is_dense = isinstance(place.memory, str) and INNER not in blocks.positions
    if blocks.position and is_dense and len(run) > 1 and run[0] in place.indices:
        start = place.indices.index(run[0])
        if place.indices[start : (end := start + len(run))] == run:
            terms[start:end] = [(blocks.position, place.strides[end - 1])]
    return terms


def stores_in_blocks(version: Version, blocks: Blocks, having: Collection[Value]) -> Version:
    """Cuts each store that has the axes, and whose value has one of `having` in it."""

    def cut(statement: Statement) -> Statement:
        if not isinstance(statement, Store) or not statement.place.axes.issuperset(blocks.positions):
            return statement
        if not any(value in having for value in walk([statement.value])):
            return statement
        target = value_in_blocks(version, Load(statement.place, "float"), blocks)
        assert isinstance(target, Load)
        return Store(target.place, value_in_blocks(version, statement.value, blocks), statement.guard)

    return version.with_body(map(cut, version.body))


def users_of(version: Version, sources: Collection[Value]) -> list[Value]:
    found: dict[Value, None] = {}
    for value in version.values():
        if any(arg in sources or arg in found for arg in value.args):
            found[value] = None
    return list(found)


def bound_by(values: Iterable[Value]) -> set[str]:
    """The axes along which these read all of an operand."""
    bound: set[str] = set()
    for value in values:
        if isinstance(value, Reduction | Table):
            bound.update(value.over)
        elif isinstance(value, Scattered):
            bound.update(value.over, value.consumed)
        elif isinstance(value, Scan):
            bound.add(value.axis)
    return bound


def merges_in_blocks(value: Value) -> bool:
    return isinstance(value, Reduction) and value.how in MERGES


def rows_in_blocks(version: Version, blocks: Blocks, sources: Collection[Value], columns: Collection[str]) -> Version:
    """Cuts whatever uses the sources. A reduction over the rows keeps its results for all of `columns` as it goes."""
    having = {*sources, Index(blocks.inner)}

    def rule(value: Value) -> Value | None:
        if not isinstance(value, Reduction) or blocks.positions.keys().isdisjoint(value.over):
            return None
        if not any(each in having for each in walk(value.terms)):
            return None
        over = version.space.ordered({*value.over, blocks.inner} - blocks.positions.keys())
        part = Reduction(value.how, over, tuple(value_in_blocks(version, term, blocks) for term in value.terms))
        version.labels.inherit(value, part)
        if not (kept := version.space.ordered(value.axes.intersection(columns))):
            return Reduction(value.how, (blocks.outer,), (part,))
        return merged_in_table(name_for(value, version.labels), value.how, part, blocks.outer, kept)

    return stores_in_blocks(version.rewritten(rule), blocks, having)


def merged_in_table(name: str, how: Merge, term: Value, axis: str, kept: tuple[str, ...]) -> Value:
    """A reduction whose loop is outside those over `kept`."""
    kind = widened(term.kind)
    state = State(name, kind, kept, term.axes.difference(kept))
    step = Table(call(MERGES[how], Entry(state), term), kept)
    return Entry(Outcome(Fold(axis, (state,), (identity_of(how, kind),), (step,)), 0))
