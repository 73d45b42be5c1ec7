"""Stores a costly value that loops would otherwise compute more than once."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from opgen.loops.algebra import ZERO, unchanged
from opgen.loops.binding import depending_on, made_within
from opgen.loops.linear import linear
from opgen.loops.naming import name_for
from opgen.loops.statements import (
    Body,
    Declare,
    Loop,
    Nest,
    Statement,
    Store,
    Swap,
    bound_in,
    descend,
    rewrite,
    roots_of,
    vector_loop_in,
    with_body,
)
from opgen.loops.values import Buffer, Checked, Gather, Load, Value
from opgen.loops.version import Version
from opgen.passes.costs import total_cost
from opgen.passes.strides import is_scattered
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Pointwise
from opgen.targets.target import Target

_WORTH_HOISTING = 8
_WORTH_KEEPING = 14

IsWorth = Callable[[list[Value], Nest], bool]
"""Takes the parts of a value, the value itself last, and the loops around the place where it would be stored."""


def hoist_costly(version: Version, target: Target) -> Version:
    """Before a loop, stores what each of its steps would compute again."""
    uneven = _uneven_positions(version)

    def is_worth(parts: list[Value], outer: Nest) -> bool:
        is_once_a_block = all(version.space[axis].is_scalar for axis in parts[-1].axes - bound_in(outer))
        if is_once_a_block:
            return False
        is_picked = version.is_in_blocks and _is_lane_by_lane(parts[-1], outer)
        return is_picked or parts[-1] in uneven or _cost(version, parts, outer) >= _WORTH_HOISTING

    return hoisted(version, is_worth)


def _is_lane_by_lane(value: Value, outer: Nest) -> bool:
    """Whether each element that would be stored is gathered from a place of its own."""
    if not isinstance(value, Gather) or not value.fill or not outer:
        return False
    return value.axes - bound_in(outer) <= value.offset.axes


def _uneven_positions(version: Version) -> set[Value]:
    """Along rows. Once they are stored, a permute can be planned in place of each gather."""
    gathers = (each for each in version.values() if isinstance(each, Gather) and each.fill)
    positions = (each.slide.position for each in gathers if each.slide and each.kind == "float")
    return {
        each
        for each in positions
        if isinstance(core := each.value if isinstance(each, Checked) else each, Pointwise)
        and len(each.axes) == 1
        and not linear(core, each.axes)
    }


def hoisted(version: Version, is_worth: IsWorth, prepare: Callable[[Loop], Loop] = lambda loop: loop) -> Version:
    """`prepare` is applied to each new nest that lies outside every vector loop."""

    def within(body: Iterable[Statement], outer: Nest) -> Body:
        done: list[Statement] = []
        for statement in body:
            if not isinstance(statement, Loop):
                done.append(statement)
                continue
            loop, reached = statement, walk(roots_of(statement.body))
            # The extent of an inner axis may depend on this one.
            tied = {loop.axis, *(axis.name for axis in version.space.axes if loop.axis in axis.extent.axes)}
            tied |= version.space.steps - bound_in(outer)
            lacking = {value for value in reached if value.axes.isdisjoint(tied)}
            lacking -= depending_on(made_within(loop), reached)
            lacking = {value for value in lacking if _has_extents(version, value, outer)}
            if version.space[loop.axis].is_short:
                # A few steps do not repay a trip of more than a row through memory.
                lacking = {value for value in lacking if len(value.axes - bound_in(outer)) < 2}
            values = _outermost(roots_of(loop.body), lacking, outer, is_worth)
            stores = {value: _store(version, value, outer) for value in values}
            done += [Declare(_buffer_of(store)) for store in stores.values()]
            for nest in _nests_for(version, list(stores.values()), outer):
                done += within([nest if vector_loop_in(outer) else prepare(nest)], outer)
            done.append(with_body(loop, within(_reading(version, loop.body, stores), (*outer, loop))))
        return tuple(done)

    return version.with_body(within(version.body, ()))


def _has_extents(version: Version, value: Value, outer: Nest) -> bool:
    """Not if one of its axes counts within a block whose loop is further in."""
    return all(version.space.extent(axis).axes <= bound_in(outer) | value.axes for axis in value.axes)


def keep_for_later(version: Version, target: Target) -> Version:
    """Within a loop, stores what a later one would compute again, such as the `exp` of a softmax."""

    def is_worth(parts: list[Value], outer: Nest) -> bool:
        # A block's rows are short, so what is kept stays in the first cache.
        return _cost(version, parts, outer) >= (_WORTH_HOISTING if version.is_in_blocks else _WORTH_KEEPING)

    def within(body: Body, outer: Nest) -> Body:
        done: list[Statement] = []
        while body:
            loop, body = body[0], body[1:]
            if isinstance(loop, Loop):
                here = {value for value in walk(roots_of(loop.body)) if value.axes >= bound_in((*outer, loop))}
                here = {value for value in here if value.axes.isdisjoint(version.space.steps - bound_in(outer))}
                here -= depending_on(_changed_in(loop), walk(here))
                for value in _outermost(roots_of(body), here, outer, is_worth):
                    store = _store(version, value, outer)
                    if keeping := _with_store(loop, store, bound_in(outer)):
                        done.append(Declare(_buffer_of(store)))
                        loop, body = keeping, _reading(version, body, {value: store})
                loop = with_body(loop, within(loop.body, (*outer, loop)))
            done.append(loop)
        return tuple(done)

    return version.with_body(within(version.body, ()))


def _changed_in(loop: Loop) -> set[object]:
    """The buffers whose elements may hold one value within the loop, and another after it."""
    return {each.home for each in descend([loop]) if isinstance(each, Swap)}


def _cost(version: Version, parts: list[Value], outer: Nest) -> int:
    value, bound, vector = parts[-1], bound_in(outer), vector_loop_in(outer)
    if not (bound and bound < value.axes and len(value.axes - bound) == 1):
        return total_cost(parts)
    loads = [part for part in parts if isinstance(part, Load) and isinstance(part.place.memory, str)]
    # One kept row is quicker to read again than the rows of several tensors, or a short one whose lanes lie apart.
    has_several = sum(load.axes == value.axes for load in loads) > 1
    is_short = any(version.space[axis].is_short for axis in value.axes)
    is_gathered = vector and is_short and any(is_scattered(load, vector.axis) for load in loads)
    return total_cost(parts) + (_WORTH_KEEPING if has_several or is_gathered else 0)


def _outermost(roots: list[Value], wanted: set[Value], outer: Nest, is_worth: IsWorth) -> list[Value]:
    """Those of `wanted` that are worth storing and nearest to `roots`."""
    bound, found = bound_in(outer), []

    def children(value: Value) -> tuple[Value, ...]:
        free = value.axes - bound
        if free and value in wanted:
            # What has other axes is computed by another loop, whether this is stored or not.
            parts = walk([value], lambda part: [arg for arg in part.args if arg.axes - bound == free])
            if is_worth(parts, outer):
                found.append(value)
                return ()
        return value.args if free else ()

    if wanted:
        walk(roots, children)
    # A test of what is stored anyway is quicker to repeat than to store.
    return [each for each in found if each.kind != "bool" or any(arg.axes and arg not in found for arg in each.args)]


def _store(version: Version, value: Value, outer: Nest) -> Store:
    bound = bound_in(outer)
    buffer = Buffer(
        name_for(value, version.labels), value.kind, version.space.ordered(value.axes - bound), value.axes & bound
    )
    return Store(version.space.place_in(buffer), value)


def _buffer_of(store: Store) -> Buffer:
    assert isinstance(store.place.memory, Buffer)
    return store.place.memory


def _reading(version: Version, body: Body, stores: dict[Value, Store]) -> Body:
    """The body, with each value read from where it is stored."""
    loads: dict[Value, Value] = {value: Load(store.place, value.kind) for value, store in stores.items()}
    for value, load in loads.items():
        version.labels.inherit(value, load)
    return rewrite(body, unchanged, version.labels, loads) if loads else body


def _nests_for(version: Version, stores: list[Store], outer: Nest) -> list[Loop]:
    """Stores over the same axes share a nest."""
    by_axes: dict[tuple[str, ...], list[Statement]] = {}
    for store in stores:
        by_axes.setdefault(_buffer_of(store).axes, []).append(store)
    nests = []
    for axes, body in by_axes.items():
        for axis in reversed(axes):
            nest = Loop(axis, ZERO, version.space.extent(axis), tuple(body))
            body = [nest]
        nests.append(nest)
    return nests


def _with_store(loop: Loop, store: Store, bound: frozenset[str]) -> Loop | None:
    """The loop, storing a value where it first computes it. None if that is within a loop that might not run."""
    bound |= {loop.axis}
    if loop.axis not in store.value.axes:
        return None
    for position, statement in enumerate(loop.body):
        if store.value in walk(roots_of([statement])):
            before, after = loop.body[:position], loop.body[position + 1 :]
            if store.value.axes <= bound:
                return with_body(loop, (*before, store, statement, *after))
            if isinstance(statement, Loop) and (inner := _with_store(statement, store, bound)):
                return with_body(loop, (*before, inner, *after))
    return None
