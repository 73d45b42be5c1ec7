"""Chooses which tasks share the next loop, and its axis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeGuard

from opgen.loops.space import Space
from opgen.loops.values import WHOLE_LOOPS, Fold, Load, Lookup, Product, Reduction, Scattered, Sorted, Table, Value
from opgen.passes.nesting.tasks import MADE_WHOLE, Keep, Output, Scope, Task
from opgen.runtime.python.math.graph import axes_of
from opgen.runtime.python.math.nodes import Index, Scan

# Tasks that read one of these share the loops around it, or it would be run for each.
_RUN_ONCE = (Fold, Scattered, Sorted, Product)


def next_loop(scope: Scope, work: Mapping[Task, list[Value]], space: Space) -> tuple[list[Task], str]:
    """`work` has the tasks that could start now, each with what it must compute."""
    tasks, common = _cluster(scope, work, space)
    values = {value for task in tasks for value in work[task] if not value.axes <= scope.bound}
    scanned = {value.axis for value in values if isinstance(value, Scan)}
    # Entering an axis that one of these lacks would store it whole: an extra pass over the main data, or a matrix of
    # scratch memory where a row would do.
    heavy = [
        value
        for value in values
        if isinstance(value, (*WHOLE_LOOPS, Scan))
        and (len(value.axes - scope.bound) > 1 or isinstance(value, Table) or _spans(value, common, scope))
    ]

    # These are made whole, so their own axes wait for all the others. Above all, a copy of one cannot start without it.
    within = {axis for value in values if isinstance(value, MADE_WHOLE) for axis in value.over}
    copied = [task.value for task in tasks if isinstance(task, Keep) and task.value in values]
    awaited = {axis for value in copied if isinstance(value, MADE_WHOLE) for axis in value.over}

    def lateness(axis: str) -> tuple[bool, bool, bool, int, bool]:
        has_no_extent = not space.extent(axis).axes <= scope.bound
        lacking = sum(axis not in value.axes for value in heavy)
        return has_no_extent, axis in awaited, axis in within, lacking, axis in scanned

    return tasks, min(space.ordered(common), key=lateness)


def _spans(value: Value, axes: frozenset[str], scope: Scope) -> bool:
    return any(axes <= part.axes for part in scope.unknown([value]))


def _source_of(value: Value) -> object:
    if isinstance(value, Lookup) and not value.fill:
        return "read from", value.table
    return value.place.memory if isinstance(value, Load) else value


def _cluster(scope: Scope, work: Mapping[Task, list[Value]], space: Space) -> tuple[list[Task], frozenset[str]]:
    """The most pressing task, with those that read the same data, and the axes that all of them have left."""

    def runs_a_scan(task: Task) -> bool:
        return any(isinstance(value, Scan) and value.axis in scope.free(task) for value in work[task])

    def data(task: Task) -> dict[object, frozenset[str]]:
        touched: dict[object, frozenset[str]] = {}
        for value in [*work[task], *task.needs]:
            if not value.axes <= scope.bound and not isinstance(value, Index):
                touched[_source_of(value)] = value.axes
        if isinstance(task, Output):
            touched[task.store.place.memory] = task.axes
        return touched

    def is_run_once(key: object) -> TypeGuard[Value]:
        is_a_block = isinstance(key, Reduction) and sum(bool(space[axis].most) for axis in key.axes) > 1
        return is_a_block or isinstance(key, _RUN_ONCE)

    # A scan goes first, since it leaves its final state behind for the others. Outputs go last, so that more of
    # them are ready together.
    lead, *others = sorted(work, key=lambda task: (not runs_a_scan(task), isinstance(task, Output)))
    tasks, common, touched = [lead], scope.free(lead), data(lead)
    for task in others:
        own, free = data(task), scope.free(task)
        shared = [own[key] | touched[key] for key in own if key in touched]
        if free & common and any(free == common or free | common <= axes for axes in shared):
            tasks.append(task)
            common &= free
            touched |= own
        elif around := free & common & axes_of(key for key in own if is_run_once(key) and key in touched):
            tasks.append(task)
            common = around
            touched |= own
    return tasks, common
