"""Scatters that send a row to evenly spaced elements."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ONE, ZERO, conjuncts, every, is_call, where
from opgen.loops.linear import linear
from opgen.loops.space import Space
from opgen.loops.statements import Deposit, Loop, Nest, map_loops, own_values, vector_loop_in
from opgen.loops.values import Scattered, Slide, Value
from opgen.loops.version import Version
from opgen.passes.cpu.windows.runs import with_runs
from opgen.passes.strides import is_scattered
from opgen.runtime.python.math.nodes import Const, Index, Pointwise
from opgen.targets.target import CpuTarget

_OUTSIDE = Const(-1)


def deposit_taps_together(version: Version, target: CpuTarget) -> Version:
    """With channels last, a pixel sends to all its taps in turn, while what they share is in the first cache."""
    if version.is_in_blocks:
        return version
    space = version.space
    for table in (each for each in version.values() if isinstance(each, Scattered)):
        taps = [axis for axis in table.consumed if all(axis not in each.axes for each in version.op.tensors)]
        if space.axes and space.axes[-1].name in table.kept and 0 < len(taps) < len(table.consumed):
            for tap in taps:
                space = space.moved(tap, before=space.axes[-1].name)

    def in_order(value: Value) -> Value | None:
        return replace(value, consumed=space.ordered(value.consumed)) if isinstance(value, Scattered) else None

    return replace(version, space=space).rewritten(in_order) if space is not version.space else version


def stride_deposits(version: Version, target: CpuTarget) -> Version:
    """A scatter whose last position advances evenly along its innermost loop merges a vector at a time."""

    def on_loop(nest: Nest) -> list[Loop]:
        if vector_loop_in(nest) or not (along := _as_a_run(nest, version.space)):
            return [nest[-1]]
        return [with_runs(replace(nest[-1], body=(along,), carries=(), vectors=1), version.labels)]

    return version.with_body(map_loops(version.body, on_loop))


def merges_whole_vectors(nest: Nest, space: Space) -> bool:
    """Whether the last loop will scatter to neighbouring elements, if no loop around it has lanes."""
    deposit = _as_a_run(nest, space)
    return bool(deposit and deposit.slide and deposit.slide.run and deposit.slide.run[1] is ONE)


def _as_a_run(nest: Nest, space: Space) -> Deposit | None:
    """The last loop's only statement, if it can merge a vector of its steps at a time."""
    loop, axis = nest[-1], space[nest[-1].axis]
    if axis.is_short or axis.is_scalar or axis.is_brief or len(loop.carries) != 1:
        return None
    match loop.body:
        case (Deposit() as deposit,) if not any(is_scattered(each, loop.axis) for each in own_values(nest)):
            return _along(deposit, loop.axis)
    return None


def _along(deposit: Deposit, axis: str) -> Deposit | None:
    """With the one position that varies along the axis kept apart, as a run."""
    if deposit.value.kind != "float" or axis in deposit.place.axes or not is_call(deposit.offset, "where"):
        return None
    test, total, otherwise = deposit.offset.args
    tests = conjuncts(test)
    match [each for each in tests if axis in each.axes]:
        case [Pointwise("greater_equal", (position, least)), Pointwise("less", (same, size))]:
            if least is not ZERO or same is not position or otherwise is not _OUTSIDE or axis in size.axes:
                return None
        case _:
            return None
    row, form = _without_term(total, position), linear(position, [axis])
    if not row or axis in row.axes or not form:
        return None
    offset = where(every(each for each in tests if axis not in each.axes), row, _OUTSIDE)
    return replace(deposit, offset=offset, slide=Slide(form.rest, size, (Index(axis), form.slopes[axis])))


def _without_term(total: Value, term: Value) -> Value | None:
    if total is term:
        return ZERO
    sides: tuple[Value, ...] = total.args if is_call(total, "add") else ()
    return sides[1 - sides.index(term)] if term in sides else None
