"""Chooses which tasks share the next loop, its axis, and whether it is the vector loop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from opgen.lang.graph import Node
from opgen.schedule.costs import is_contiguous, is_scattered, lane_stride, vector_cost
from opgen.schedule.ir import Store
from opgen.schedule.layout import OUTER, Layout
from opgen.schedule.tasks import WHOLE_LOOPS, Scope, Task


@dataclass(frozen=True)
class NextLoop:
    tasks: list[Task]
    axis: str
    is_vector: bool


def next_loop(scope: Scope, work: Mapping[Task, list[Node]], layout: Layout, scalar_axes: frozenset[str]) -> NextLoop:
    """`work` has the tasks that could start now, each with what it must compute."""
    tasks, common = _cluster(scope, work)
    nodes = sorted({node for task in tasks for node in work[task]}, key=lambda node: node.id)
    nodes = [node for node in nodes if not node.axes <= scope.bound]
    stores = [task.statement for task in tasks if isinstance(task.statement, Store)]
    scanned = {node.data for node in nodes if node.op == "scan"}
    free = frozenset().union(*(scope.free(task) for task in tasks))

    vector = None
    if scope.vector is None:
        reductions = [task.defines for task in tasks if task.defines and task.defines.op == "reduce"]
        results = scope.bound | free - {reduction.data[1] for reduction in reductions}
        axes = free.union(*(node.axes for node in nodes)) - scope.bound - scanned - scalar_axes - {OUTER}
        costs = {
            axis: vector_cost(axis, nodes + reductions, stores, results, layout) for axis in layout.ordered(axes)[::-1]
        }
        vector = min(costs, key=costs.__getitem__, default=None)

    inside = _inside_vector_loop(vector, common, scope.bound | free, nodes, stores) if vector in common else set()
    # Entering an axis that one of these lacks would store it whole: an extra pass over the main data, or a matrix of
    # scratch memory where a row would do.
    loops = [node for node in nodes if node.op in (*WHOLE_LOOPS, "scan")]
    heavy = [node for node in loops if _spans(node, common, scope) or len(node.axes - scope.bound) > 1]

    def lateness(axis: str) -> tuple[int, ...]:
        return (
            axis in scanned and vector in common,
            sum(axis not in node.axes for node in heavy),
            axis in scanned,
            axis in inside,
            axis == vector,
        )

    axis = min(layout.ordered(common), key=lateness)
    return NextLoop(tasks, axis, axis == vector)


def _spans(node: Node, axes: frozenset[str], scope: Scope) -> bool:
    return any(axes <= part.axes for part in scope.unknown([node]))


def _cluster(scope: Scope, work: Mapping[Task, list[Node]]) -> tuple[list[Task], frozenset[str]]:
    """The most pressing task, with those that read the same data, and the axes that all of them have left."""

    def runs_a_scan(task: Task) -> bool:
        return any(node.op == "scan" and node.data in scope.free(task) for node in work[task])

    def data(task: Task) -> dict[object, frozenset[str]]:
        nodes = [node for node in work[task] if not node.axes <= scope.bound and node.op != "index"]
        touched: dict[object, frozenset[str]] = {
            node.data.tensor if node.op == "load" else node: node.axes for node in nodes
        }
        touched |= {node: node.axes for node in task.needs if not node.axes <= scope.bound and node.op != "index"}
        return touched | ({task.statement.tensor: task.axes} if isinstance(task.statement, Store) else {})

    # A scan goes first, since it leaves its final state behind for the others. Stores go last, so that more of
    # them are ready together.
    lead, *others = sorted(work, key=lambda task: (not runs_a_scan(task), isinstance(task.statement, Store)))
    tasks, common, touched = [lead], scope.free(lead), data(lead)
    for task in others:
        own, free = data(task), scope.free(task)
        shared = [own[key] | touched[key] for key in own if key in touched]
        if free & common and any(free == common or free | common <= axes for axes in shared):
            tasks.append(task)
            common &= free
            touched |= own
    return tasks, common


def _inside_vector_loop(
    vector: str, common: frozenset[str], results: frozenset[str], nodes: list[Node], stores: list[Store]
) -> set[str]:
    """The axes that are best walked within one tile of the vector axis."""
    inside: set[str] = set()
    loads = [node for node in nodes if node.op == "load" and vector in node.axes]
    for load in loads:
        if not load.axes <= results:
            # A contraction: the tile's panel of this input stays in cache for all of them.
            inside |= common - load.axes
    accesses: list[Node | Store] = [*(load for load in loads if common <= load.axes), *stores]
    for access in accesses:
        if is_scattered(access, vector):
            # A transposition: each lane then walks along its own cache line.
            inside |= {axis for axis in common if (stride := lane_stride(access, axis)) and is_contiguous(stride)}
    return inside
