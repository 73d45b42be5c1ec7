"""Passes that change which axes there are."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from opgen.loops.algebra import ONE, at, call, joined, rewritten, unchanged, zero
from opgen.loops.space import INNER, OUTER, Axis
from opgen.loops.statements import Statement, Store
from opgen.loops.values import Entry, Load, Lookup, Pick, Place, Reduction, Scattered, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import MERGES, bound_by
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index, Scan
from opgen.targets.target import Target

_SHORT_AXIS = 4
_LONGEST_STACK = 16
_UNROLL_BUDGET = 600


def split_unit_group(version: Version, target: Target) -> list[Version]:
    """Adds a version for when the group after an `@` axis is no axes at all, as it is for `axis=-1`."""
    for tensor in version.op.inputs:
        is_marked = any(item.at for item in tensor.shape[:-1]) and not tensor.shape[-1].at
        if is_marked and tensor.axes and (axis := tensor.axes[-1]) in tensor.groups and axis in version.space:
            size = version.space.extent(axis)
            return [version.assuming(size, ONE).when(call("equal", size, ONE), f"{axis}_is_1"), version]
    return [version]


def merge_axes(version: Version, target: Target) -> Version:
    """Joins neighbouring axes that nothing tells apart, so that the inner loop is as long as it can be."""
    while pair := _inseparable_pair(version):
        version = _merged(version, *pair)
    return version


def merged_but_in(version: Version, read: Lookup, axes: Sequence[str]) -> tuple[Version, dict[str, tuple[str, ...]]]:
    """Joins those of the axes that only the read's positions tell apart. Each that is left comes with its parts."""
    runs: dict[str, tuple[str, ...]] = {axis: (axis,) for axis in axes}
    while pair := _inseparable_pair(version.rewritten(unchanged, {read: zero(read.kind)}), runs):
        (outer, inner), name = pair, "*".join(pair)
        parts = {Index(outer): "floor_divide", Index(inner): "modulo"}
        known: dict[Value, Value] = {
            index: call(how, Index(name), version.space.extent(inner)) for index, how in parts.items()
        }
        done = rewritten(read.indices, unchanged, version.labels, known)
        moved = replace(read, indices=tuple(done[index] for index in read.indices))
        version.labels.inherit(read, moved)
        version, read = _merged(version, outer, inner, {read: moved}), moved
        runs[name] = (*runs.pop(outer), *runs.pop(inner))
    return version, runs


def _axes_in(place: Place) -> list[str | None]:
    return [index.axis if isinstance(index, Index) else None for index in place.indices]


def _inseparable_pair(version: Version, among: Collection[str] | None = None) -> tuple[str, str] | None:
    values = version.values()
    layouts = [_axes_in(each.place) for each in [*values, *version.stores] if isinstance(each, Load | Store)]
    reduced = [value.over for value in values if isinstance(value, Reduction)]
    used = [arg for value in values if not isinstance(value, Load) for arg in value.args]
    used += [store.value for store in version.stores]
    singled_out = {OUTER, INNER, *(value.axis for value in [*used, *values] if isinstance(value, Scan))}
    singled_out.update(value.axis for value in used if isinstance(value, Index))
    singled_out.update(axis for value in values if isinstance(value, Table) for axis in value.over)
    singled_out.update(bound_by(value for value in values if isinstance(value, Scattered)))
    # Fixed taps are better written out than joined.
    taps = [over for over in reduced if among and not all(map(version.space.fixed_size, over))]
    orders: list[Sequence[str | None]] = [*layouts, *taps]
    for outer, inner in (pair for axes in orders for pair in itertools.pairwise(axes)):
        if outer is None or inner is None or {outer, inner} & singled_out:
            continue
        if among is not None and (outer not in among or inner not in among):
            continue
        go_together = all((outer in axes) == (inner in axes) for axes in [*layouts, *reduced])
        if go_together and all(axes.index(inner) == axes.index(outer) + 1 for axes in layouts if outer in axes):
            return outer, inner
    return None


def _merged(version: Version, outer: str, inner: str, known: dict[Value, Value] | None = None) -> Version:
    name = f"{outer}*{inner}"
    space = version.space.with_axis(Axis(name, version.space.volume([outer, inner])), before=outer)

    def merged_place(place: Place) -> Place:
        if Index(outer) not in place.indices:
            return place
        first = place.indices.index(Index(outer))
        indices = (*place.indices[:first], Index(name), *place.indices[first + 2 :])
        return Place(place.memory, indices, (*place.strides[:first], *place.strides[first + 1 :]))

    def rule(value: Value) -> Value | None:
        if isinstance(value, Reduction) and outer in value.over:
            return replace(value, over=space.ordered({*value.over, name} - {outer, inner}))
        return Load(merged_place(value.place), value.kind) if isinstance(value, Load) else None

    body = version.rewritten(rule, known).body
    return replace(version, space=space).with_body(
        replace(each, place=merged_place(each.place)) if isinstance(each, Store) else each for each in body
    )


def unroll_short_axes(version: Version, target: Target) -> Version:
    """Writes out reductions and stores along a fixed axis of up to 4, or along a stack."""

    def unroll_reduction(reduction: Value) -> Value | None:
        if not isinstance(reduction, Reduction) or reduction.how not in MERGES:
            return None
        value, rest = reduction.terms[0], list(reduction.over)
        for axis in reversed(reduction.over):
            if size := _unrolled_size(version, axis, value):
                parts = [at(value, axis, Const(position), version.labels) for position in range(size)]
                value = joined(MERGES[reduction.how], parts[1:], parts[0])
                rest.remove(axis)
        return Reduction(reduction.how, tuple(rest), (value,)) if rest else value

    def unroll_store(store: Store) -> list[Store]:
        stores = [store]
        for axis in version.space.ordered(store.place.axes):
            if size := _unrolled_size(version, axis, stores[0].value, len(stores)):
                stores = [store_at(version, each, axis, Const(place)) for each in stores for place in range(size)]
        return stores

    body: list[Statement] = []
    for statement in version.rewritten(unroll_reduction).body:
        body += unroll_store(statement) if isinstance(statement, Store) else [statement]
    return version.with_body(body)


def _unrolled_size(version: Version, axis: str, root: Value, copies: int = 1) -> int:
    """The axis's size if the value is better written out along it, else 0."""
    size = version.space.fixed_size(axis) or 0
    if not 0 < size <= _LONGEST_STACK:
        return 0
    values = [
        value for value in walk([root], lambda value: value.args if axis in value.axes else ()) if axis in value.axes
    ]
    if any(isinstance(value, Entry) for value in values):
        return 0
    if size > 1 and (size * copies * len(values) > _UNROLL_BUDGET or any(isinstance(each, Scan) for each in values)):
        return 0
    is_stack = any(isinstance(value, Pick) and value.position is Index(axis) for value in values)
    return size if size <= _SHORT_AXIS or is_stack else 0


def store_at(version: Version, store: Store, axis: str, index: Value) -> Store:
    indices = tuple(at(each, axis, index, version.labels) for each in store.place.indices)
    return Store(store.place._replace(indices=indices), at(store.value, axis, index, version.labels), store.guard)
