"""Builds loop nests from the outside in.

Each value is computed in the outermost loop that fixes its axes. Before a loop is entered, whatever it would recompute
on every step is stored in a buffer: always if that takes a loop of its own, and otherwise if it is costly. This alone
is right for every program. Speed comes from the order of the loops, and from tasks sharing them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from opgen.lang.graph import Node, walk
from opgen.schedule.costs import is_scattered, own_cost
from opgen.schedule.ir import (
    BLOCK,
    Accumulate,
    Advance,
    Buffer,
    Declare,
    Fetch,
    Keep,
    Let,
    Loop,
    Statement,
    Store,
)
from opgen.schedule.loop_order import next_loop
from opgen.schedule.tasks import WHOLE_LOOPS, Scope, Task
from opgen.schedule.unrolling import vectors_per_step
from opgen.schedule.values import Values

_WORTH_HOISTING = 8
_WORTH_KEEPING = 14
_FREE = ("const", "formula", "index", "present", "extent", "moves")
_PACKING_ROUNDS = 3


def build_nests(values: Values, stores: list[Store], scalar_axes: frozenset[str] = frozenset()) -> list[Statement]:
    """`scalar_axes` are never the vector axis."""
    tasks = [Task(frozenset().union(*(index.axes for index in store.indices)), store) for store in stores]
    packed: frozenset[Node] = frozenset()
    for _ in range(_PACKING_ROUNDS):
        root, builder = Scope(), _Builder(values, packed, scalar_axes)
        builder.run(root, tasks)
        if builder.worth_packing <= packed:
            break
        packed |= builder.worth_packing
    return root.body


def _is_scattered_load(node: Node, scope: Scope) -> bool:
    return node.op == "load" and scope.vector is not None and is_scattered(node, scope.vector.axis)


class _Builder:
    def __init__(self, values: Values, packed: frozenset[Node], scalar_axes: frozenset[str]) -> None:
        self.values, self.layout, self.packed, self.scalar_axes = values, values.layout, packed, scalar_axes
        self.worth_packing: set[Node] = set()
        """Loads whose lanes lie apart and that are read many times, so that a contiguous copy would pay."""

    def run(self, scope: Scope, tasks: Iterable[Task]) -> None:
        """Appends to the scope whatever completes the tasks."""
        pending = list(tasks)
        while pending:
            # A scan's step changes its state, so it is run once, by its own task, and never on demand.
            steps = [task.statement.scan for task in pending if isinstance(task.statement, Advance)]
            for node in scope.unknown((need for task in pending for need in task.needs), steps):
                if self._is_due(node, scope) and not any(task.computes(node) for task in pending):
                    pending.append(self._task_for(node, scope))
            work = {task: scope.unknown(task.needs, steps) for task in pending}
            unblocked = [task for task in pending if not any(self._is_due(node, scope) for node in work[task])]
            ready = [task for task in unblocked if not set(steps).intersection(work[task])]
            if finished := [task for task in ready if not scope.free(task)]:
                for task in finished:
                    self._finish(scope, task)
            else:
                finished = self._open_loop(scope, ready, unblocked, work)
            pending = [task for task in pending if task not in finished and not self._is_moot(task, scope)]

    @staticmethod
    def _is_due(node: Node, scope: Scope) -> bool:
        return node.op in WHOLE_LOOPS and node.axes <= scope.bound

    @staticmethod
    def _is_moot(task: Task, scope: Scope) -> bool:
        """A scan's final state can come as a by-product of another task's loop."""
        return task.statement is None and task.defines in scope.known

    def _task_for(self, node: Node, scope: Scope) -> Task:
        if node.op == "reduce":
            return Task(node.axes | {node.data[1]}, Accumulate(node), node)
        if node.op == "last":
            return Task(node.axes | {node.args[0].data}, None, node, awaits=node.args[0])
        return self._keeping(node, scope)

    def _buffer(self, scope: Scope, value: Node, axes: frozenset[str], block: tuple[str, ...] = ()) -> Buffer:
        lanes = scope.vector if scope.vector and scope.vector.axis in value.axes else None
        buffer = Buffer(value, self.layout.ordered(axes - scope.bound), block, lanes, is_shared=not scope.bound)
        scope.body.append(Declare(buffer))
        return buffer

    def _keeping(self, node: Node, scope: Scope) -> Task:
        value, block = (node.args[0], node.data) if node.op == "table" else (node, ())
        return Task(node.axes.union(block), Keep(value, self._buffer(scope, value, node.axes, block)), node)

    def _open_loop(
        self, scope: Scope, ready: list[Task], unblocked: list[Task], work: dict[Task, list[Node]]
    ) -> list[Task]:
        """Runs some of the ready tasks in one loop, and returns them."""
        chosen = next_loop(scope, {task: work[task] for task in ready}, self.layout, self.scalar_axes)
        axis, group = chosen.axis, list(chosen.tasks)
        group += [task for task in unblocked if task not in ready and self._can_follow(task, group, axis, scope, work)]
        steps = [task.statement.scan for task in group if isinstance(task.statement, Advance)]

        def needs() -> list[Node]:
            return [need for task in group for need in task.needs]

        self.run(scope, [self._keeping(node, scope) for node in self._hoisted(scope, needs(), axis, steps)])
        scans = [
            node
            for node in scope.unknown(needs(), steps)
            if node.op == "scan" and node.data == axis and node not in steps
        ]
        states = {scan: self._buffer(scope, scan, scan.axes - {axis}) for scan in scans}
        self.run(scope, [Task(scan.axes - {axis}, Keep(scan.args[2], state)) for scan, state in states.items()])
        later = [need for task in work if task not in group for need in task.needs]
        kept = [self._keeping(node, scope) for node in self._shared(scope, needs(), later, axis, steps, group)]
        inner = [*(Task(scan.axes, Advance(scan, state), scan) for scan, state in states.items()), *kept, *group]
        self._evaluate(scope, self._invariants(scope, inner, [*steps, *scans]))

        loop = Loop(axis, int(chosen.is_vector), is_sequential=bool(scans))
        self.run(Scope(scope, loop), [task for task in inner if task.statement])
        if loop.vectors:
            loop.vectors = vectors_per_step(loop)
        scope.body.append(loop)
        scope.known.update({task.defines: task.buffer for task in [*kept, *group] if task.defines and task.statement})
        scope.known.update({self.values.last(scan): state for scan, state in states.items()})
        return group

    @staticmethod
    def _can_follow(task: Task, group: list[Task], axis: str, scope: Scope, work: dict[Task, list[Node]]) -> bool:
        """Whether a task that waits for scan steps reads them only at the same index, and so can share their loop."""
        stepping = {each.statement.scan for each in work if isinstance(each.statement, Advance)}
        waiting = stepping.intersection(work[task])
        if axis not in scope.free(task) or not waiting <= {each.defines for each in group}:
            return False
        for node in work[task]:
            if node not in stepping and waiting.intersection(node.args):
                waiting.add(node)
        return all(axis in node.axes and not (node.op == "scan" and node.data == axis) for node in waiting)

    def _cost_at_own_depth(self, node: Node, scope: Scope) -> float:
        """What one more computing of the node costs, less the parts that outer loops could hold."""

        def is_own(part: Node) -> bool:
            return part.axes - scope.bound == node.axes - scope.bound and part not in scope.known

        parts = [part for part in walk([node], lambda part: part.args if is_own(part) else ()) if is_own(part)]
        if any(part.op in (*WHOLE_LOOPS, "scan") or part in self.packed for part in parts):
            return math.inf
        # One kept row is quicker to read again than the rows of several tensors.
        is_row = scope.bound and scope.bound < node.axes and len(node.axes - scope.bound) == 1
        rows = sum(part.op == "load" and part.axes == node.axes for part in parts)
        # So is a short one whose lanes lie apart.
        is_gathered = self.layout.short_axis in node.axes and any(_is_scattered_load(part, scope) for part in parts)
        return own_cost(parts) + (_WORTH_KEEPING if is_row and (rows > 1 or is_gathered) else 0)

    def _outermost(
        self, scope: Scope, roots: list[Node], steps: list[Node], wanted: set[Node], least_cost: int
    ) -> list[Node]:
        """The costly nodes among `wanted` that are nearest to `roots`."""
        found: list[Node] = []

        def children(node: Node) -> tuple[Node, ...]:
            if node in scope.known or node in steps or node.axes <= scope.bound:
                return ()
            if node in wanted and self._cost_at_own_depth(node, scope) >= least_cost:
                found.append(node)
                return ()
            return node.args

        walk(roots, children)
        return sorted(found, key=lambda node: node.id)

    def _hoisted(self, scope: Scope, needs: list[Node], axis: str, steps: list[Node]) -> list[Node]:
        """What a loop over `axis` would compute again on every step."""
        lacking = {node for node in scope.unknown(needs, steps) if axis not in node.axes}
        return self._outermost(scope, needs, steps, lacking, _WORTH_HOISTING)

    def _shared(
        self, scope: Scope, needs: list[Node], later: list[Node], axis: str, steps: list[Node], group: list[Task]
    ) -> list[Node]:
        """What this loop computes, and a later one would compute again."""
        nodes = scope.unknown(needs, steps)
        unsafe = {*steps, *(task.defines for task in group if task.defines)}
        for node in nodes:
            # Storing a scan would take memory for every step, which running it again does not.
            if node.op == "scan" or unsafe.intersection(node.args):
                unsafe.add(node)
        here = {node for node in nodes if node.axes >= scope.bound | {axis} and node.op != "table"}
        return self._outermost(scope, later, [*unsafe], here, _WORTH_KEEPING)

    def _invariants(self, scope: Scope, tasks: list[Task], steps: list[Node]) -> list[Node]:
        """The values that the tasks read and that this scope can already compute."""

        def is_invariant(node: Node) -> bool:
            return node.axes <= scope.bound

        def children(node: Node) -> tuple[Node, ...]:
            return () if is_invariant(node) or node in scope.known or node in steps else node.args

        needs = (need for task in tasks if task.statement for need in task.needs)
        return [node for node in walk(needs, children) if is_invariant(node)]

    def _evaluate(self, scope: Scope, roots: Iterable[Node]) -> None:
        for node in walk(roots, lambda node: () if node in scope.known else node.args):
            if node.op in _FREE or node.op == "table":
                continue
            if node not in scope.known:
                assert node.op not in (*WHOLE_LOOPS, "scan"), f"{node} was not scheduled"
                scope.body.append(Let(node, self._table_of(node, scope)))
                if _is_scattered_load(node, scope) and scope.bound - node.axes - {self.layout.short_axis}:
                    self.worth_packing.add(node)
            elif buffer := scope.known[node]:
                scope.body.append(Fetch(node, self._accessed(buffer, scope)))
            else:
                continue
            scope.known[node] = None

    def _table_of(self, node: Node, scope: Scope) -> Buffer | None:
        table = scope.known[node.args[3]] if node.op == "lookup" else None
        if table and scope.vector:
            axis = BLOCK if scope.vector.axis in node.args[2].axes else scope.vector.axis
            table.votes[axis] += math.prod(map(self.layout.nominal_size, scope.bound))
        return table

    def _accessed(self, buffer: Buffer, scope: Scope) -> Buffer:
        if scope.vector:
            axis = BLOCK if scope.vector.axis in buffer.block else scope.vector.axis
            buffer.votes[axis] += math.prod(map(self.layout.nominal_size, scope.bound))
        return buffer

    def _finish(self, scope: Scope, task: Task) -> None:
        assert task.statement
        self._evaluate(scope, task.needs)
        scope.body.append(task.statement)
        if task.buffer:
            self._accessed(task.buffer, scope)
        if isinstance(task.statement, Advance):
            scope.known[task.statement.scan] = None
