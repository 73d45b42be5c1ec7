"""Which values are computed at a point of a loop nest, and which are stored for a later loop."""

from __future__ import annotations

from collections.abc import Collection

from opgen.loops.space import Space
from opgen.loops.values import (
    WHOLE_LOOPS,
    Fold,
    Limit,
    Patches,
    State,
    Table,
    Value,
    View,
)
from opgen.passes.nesting.tasks import (
    MADE_WHOLE,
    Output,
    Scope,
    Task,
    needs_of,
    scans_stepped_by,
)
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Scan

TABLES = (Table, View, Patches, State, Fold, *MADE_WHOLE)


def due_values(scope: Scope, needs: list[Value], steps: list[Value]) -> list[Value]:
    """The values that take loops of their own, and whose axes are all fixed."""
    return [
        value for value in scope.unknown(needs, steps) if isinstance(value, WHOLE_LOOPS) and value.axes <= scope.bound
    ]


def waiting_for(due: list[Value], scope: Scope, needs: list[Value], steps: list[Value]) -> set[Value]:
    """The due values, and whatever cannot be computed before them."""
    waiting = set(due)
    for value in scope.unknown(needs, steps):
        if value not in steps and not waiting.isdisjoint(value.args):
            waiting.add(value)
    return waiting


def can_follow(task: Task, work: list[Value], group: list[Task], axis: str, scope: Scope, steps: list[Value]) -> bool:
    """Whether a task that waits for scan steps reads them only at the same index, and so can share their loop."""
    stepping = set(steps)
    waiting = stepping.intersection(work)
    if axis not in scope.free(task) or not waiting.issubset(scans_stepped_by(group)):
        return False
    for value in work:
        if value not in stepping and not waiting.isdisjoint(value.args):
            waiting.add(value)
    return all(axis in value.axes and not (isinstance(value, Scan) and value.axis == axis) for value in waiting)


def outermost(
    scope: Scope, roots: list[Value], opaque: Collection[Value], wanted: set[Value], space: Space
) -> list[Value]:
    """Those of `wanted` that are nearest to `roots`, among the ones that take a loop for each of their elements."""
    looping: set[Value] = set()
    # These read a fold's tables or its limit, which exist only within its own loop.
    confined: set[Value] = set()
    for value in scope.unknown(wanted):
        if isinstance(value, State | Limit) or (not isinstance(value, Fold) and not confined.isdisjoint(value.args)):
            confined.add(value)
        free = value.axes - scope.bound
        if not free.isdisjoint(space.steps):
            confined.add(value)
        if isinstance(value, (*WHOLE_LOOPS, Scan)) or any(
            arg in looping and arg.axes - scope.bound == free for arg in value.args
        ):
            looping.add(value)

    def is_open(value: Value) -> bool:
        return value not in scope.known and value not in opaque and not value.axes <= scope.bound

    chosen = {value for value in wanted & looping - confined if is_open(value)}
    reached = walk(roots, lambda value: value.args if is_open(value) and value not in chosen else ())
    return [value for value in reached if value in chosen]


def needed_again(scope: Scope, axis: str, group: list[Task], later: list[Value], space: Space) -> list[Value]:
    """What takes loops within this one, and would take them again in a later one."""
    steps = scans_stepped_by(group)
    values = scope.unknown(needs_of(group), steps)
    unsafe = {task.value for task in group if not isinstance(task, Output) and task.value}
    for value in values:
        # Storing a scan would take memory for every step, which running it again does not.
        if isinstance(value, Scan) or not unsafe.isdisjoint(value.args):
            unsafe.add(value)
    here: set[Value] = {
        value for value in values if value.axes >= scope.bound | {axis} and not isinstance(value, TABLES)
    }
    return outermost(scope, later, unsafe, here, space)
