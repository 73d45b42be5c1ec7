"""Builds loop nests from the outside in, by one rule that is right for every program.

A value that takes a loop of its own is computed in the outermost loop that fixes its axes. If another loop would
compute it again, it is stored in a buffer first. Everything else is left as an expression, where it is used.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from opgen.loops.algebra import ONE, ZERO, call, rewritten
from opgen.loops.gathers import gather
from opgen.loops.naming import name_for
from opgen.loops.space import Space
from opgen.loops.statements import Declare, Define, Deposit, Loop, Multiply, Sort, Start, Store, Swap, Update
from opgen.loops.values import (
    Buffer,
    Carried,
    Carry,
    Element,
    Entry,
    Fold,
    Fused,
    Last,
    Load,
    Lookup,
    Matrix,
    Outcome,
    Patches,
    Place,
    Product,
    Recorded,
    Reduction,
    Scattered,
    Sorted,
    Table,
    Value,
    View,
)
from opgen.loops.version import Version
from opgen.passes.nesting.order import next_loop
from opgen.passes.nesting.placing import TABLES, can_follow, due_values, needed_again, outermost, waiting_for
from opgen.passes.nesting.tasks import (
    MADE_WHOLE,
    Accumulate,
    Advance,
    Await,
    Keep,
    MakeOrder,
    MakeProduct,
    Output,
    Prepare,
    Scope,
    Send,
    Sweep,
    Task,
    needs_of,
    scans_stepped_by,
)
from opgen.runtime.python.math.graph import assert_never, axes_of, with_nodes
from opgen.runtime.python.math.nodes import Const, Index, Scan, identity_of, widened
from opgen.targets.target import Target


def build_loops(version: Version, target: Target) -> Version:
    """Gives plain loops, in which tasks that read the same data share a pass over it."""

    def one_axis_each(value: Value) -> Value | None:
        if not isinstance(value, Reduction):
            return None
        terms = value.terms
        for axis in reversed(value.over):
            terms = (Reduction(value.how, (axis,), terms, version.space.extent(axis).axes),)
            if value in version.labels.lines:
                version.labels.lines.setdefault(terms[0], version.labels.lines[value])
        return terms[0]

    version = version.rewritten(one_axis_each)
    root = Scope(body=[statement for statement in version.body if not isinstance(statement, Store)])
    _Builder(version).run(root, [Output(store.place.axes, (store.value,), store) for store in version.stores])
    return replace(version, body=tuple(root.body), has_loops=True)


class _Builder:
    def __init__(self, version: Version) -> None:
        self._space, self._labels = version.space, version.labels
        self._recorded = [value for value in version.values() if isinstance(value, Recorded)]

    def run(self, scope: Scope, tasks: Iterable[Task]) -> None:
        """Appends to the scope whatever completes the tasks."""
        pending = list(tasks)
        while pending:
            # A scan's step changes its state, so it is run once, by its own task, and never on demand.
            steps = scans_stepped_by(pending)
            # A task that only stores a reduction still needs another to compute it.
            under_way = {task.value for task in pending if not isinstance(task, Output) and not _only_copies(task)}
            due = due_values(scope, needs_of(pending), steps)
            pending += [self._task_for(value, scope) for value in due if value not in under_way]
            blocked = waiting_for(due, scope, needs_of(pending), steps)
            work = {task: scope.unknown(task.needs, steps) for task in pending if blocked.isdisjoint(task.needs)}
            ready = [task for task in work if set(steps).isdisjoint(work[task])]
            if finished := [task for task in ready if not scope.free(task)]:
                for task in finished:
                    self._finish(scope, task)
            else:
                finished, axis = next_loop(scope, {task: work[task] for task in ready}, self._space)
                finished += [
                    task
                    for task in work
                    if task not in ready and can_follow(task, work[task], finished, axis, scope, steps)
                ]
                self._open_loop(scope, axis, finished, [task for task in pending if task not in finished])
            # A scan's final state can come as a by-product of another task's loop.
            finished += [task for task in pending if isinstance(task, Await) and task.value in scope.known]
            pending = [task for task in pending if task not in finished]

    def _task_for(self, value: Value, scope: Scope) -> Task:
        if isinstance(value, Reduction):
            [axis] = value.over
            kind = widened(value.terms[0].kind)
            carry = Carry(name_for(value, self._labels), axis, kind, value.axes, value.how)
            return Accumulate(value.axes | {axis}, value.terms, value, carry)
        if isinstance(value, Last):
            return Await(value.scan.axes, (value.scan,), value)
        if isinstance(value, Product):
            return MakeProduct(value.axes, (value.left, value.right, *filter(None, [value.picks])), value)
        if isinstance(value, Fold):
            homes = tuple(self._declare(scope, state, value.axes, state.over) for state in value.states)
            carries = tuple(Carry(home.name, value.axis, home.kind, value.axes.union(home.axes)) for home in homes)
            read = (each for each in self._recorded if each.fold is value)
            histories = {each: self._declare(scope, each, value.axes, each.over) for each in read}
            needs = (*value.steps, *(value.records[each.position].source for each in histories))
            return Sweep(value.axes.union(value.along), needs, value, carries, homes, histories)
        if isinstance(value, Sorted):
            return MakeOrder(value.axes, (value.keys, value.count), value)
        if isinstance(value, Scattered):
            buffer = self._declare(scope, value, value.axes, value.over)
            self.run(scope, [Keep(value.axes.union(value.over), (identity_of(value.how, value.kind),), buffer, None)])
            return Send(value.axes.union(value.consumed, value.kept), value.args, value, buffer)
        return self._keeping(value, scope)

    def _declare(self, scope: Scope, value: Value, axes: frozenset[str], block: tuple[str, ...] = ()) -> Buffer:
        layout = (*self._space.ordered(axes - scope.bound), *block)
        buffer = Buffer(name_for(value, self._labels), value.kind, layout, axes & scope.bound, block)
        scope.body.append(Declare(buffer))
        return buffer

    def _keeping(self, value: Value, scope: Scope) -> Keep:
        if not isinstance(value, (Table, *MADE_WHOLE)):
            return Keep(value.axes, (value,), self._declare(scope, value, value.axes), value)
        source = value.source if isinstance(value, Table) else Entry(value)
        return Keep(value.axes.union(value.over), (source,), self._declare(scope, value, value.axes, value.over), value)

    def _open_loop(self, scope: Scope, axis: str, group: list[Task], later: list[Task]) -> None:
        steps, needs = scans_stepped_by(group), needs_of(group)
        lacking = {value for value in scope.unknown(needs, steps) if axis not in value.axes}
        self.run(scope, [self._keeping(value, scope) for value in outermost(scope, needs, steps, lacking, self._space)])
        values = scope.unknown(needs, steps)
        scans = [value for value in values if isinstance(value, Scan) and value.axis == axis and value not in steps]
        advances = [self._advancing(scan, scope) for scan in scans]
        self._start(scope, advances)
        sweeps = [task for task in group if isinstance(task, Sweep) and task.value.axis == axis]
        starting = [task for task in group if isinstance(task, Sweep) and task.value.along[0] == axis]
        for sweep in starting:
            self._start_fold(scope, sweep)
        kept = [self._keeping(value, scope) for value in needed_again(scope, axis, group, needs_of(later), self._space)]

        inside = scope.inside(axis)
        for sweep in sweeps:
            inside.hold(sweep.value.states, sweep.homes)
        parts = [
            part
            for task in group
            for part in (self._step_of(task) if isinstance(task, Sweep) and task in sweeps else [task])
        ]
        self.run(inside, [*advances, *kept, *(task for task in parts if not isinstance(task, Await))])
        carries = [task.carry for task in [*advances, *group] if isinstance(task, Accumulate | Advance)]
        carries = [carry for carry in carries if carry.axis == axis]
        for send in (task for task in group if isinstance(task, Send) and axis in task.value.consumed):
            carries.append(Carry(send.buffer.name, axis, send.buffer.kind, send.value.axes.union(send.buffer.axes)))
        for sweep in (each for each in starting if each not in sweeps):
            carries += [replace(carry, axis=axis) for carry in sweep.carries]
        for sweep in sweeps:
            # Only now, since every step reads the states as they were.
            filled = (inside.tables[step] for step in sweep.value.steps)
            inside.body.extend(map(Swap, sweep.carries, sweep.homes, filled))
            carries += sweep.carries
        scope.body.append(Loop(axis, ZERO, self._space.extent(axis), tuple(inside.body), tuple(carries)))
        for task in [*kept, *group]:
            self._record(scope, task)
        for task in advances:
            self._know(scope, Last(task.value), Carried(task.carry, "final", self._home(task)))

    def _step_of(self, sweep: Sweep) -> list[Task]:
        fold = sweep.value
        first = call("multiply", Index(fold.blocks), self._space.capacity(fold.axis)) if fold.blocks else ZERO
        step = call("add", first, Index(fold.axis))
        tasks: list[Task] = [Prepare(sweep.axes, fold.steps, None)]
        for recorded, buffer in sweep.histories.items():
            place, source = self._space.place_in(buffer), fold.records[recorded.position].source
            last = call("subtract", self._space.extent(recorded.axis), ONE)
            position = call("subtract", last, step) if recorded.is_reversed else step
            indices = (position if index is Index(recorded.axis) else index for index in place.indices)
            store = Store(place._replace(indices=tuple(indices)), source)
            tasks.append(Output(store.place.axes, (source,), store))
        return tasks

    def _advancing(self, scan: Scan[Value], scope: Scope) -> Advance:
        axes = scan.axes - {scan.axis}
        home = None if axes <= scope.bound else self._declare(scope, scan, axes)
        carry = Carry(name_for(scan, self._labels), scan.axis, scan.kind, axes)
        return Advance(scan.axes, (scan.factor, scan.term), scan, carry, home)

    def _start(self, scope: Scope, advances: list[Advance]) -> None:
        self.run(
            scope, [Keep(task.carry.axes, (task.value.initial,), task.home, None) for task in advances if task.home]
        )
        for task in advances:
            if not task.home:
                scope.body.append(Start(task.carry, *self._resolved(scope, [task.value.initial])))

    def _start_fold(self, scope: Scope, sweep: Sweep) -> None:
        fold = sweep.value
        starts = zip(fold.starts, sweep.homes, strict=True)
        self.run(scope, [Keep(fold.axes.union(home.axes), (start,), home, None) for start, home in starts])
        if fold.limit:
            limit, value = fold.limit
            self.run(scope, [Prepare(fold.axes, (value,), None)])
            scope.body.append(Define(limit, *self._resolved(scope, [value])))

    def _matrix(self, scope: Scope, operand: Table | View, own: tuple[str, ...], depth: tuple[str, ...]) -> Matrix:
        if isinstance(operand, View):
            return with_nodes(operand.matrix, lambda value: self._resolved(scope, [value])[0])
        return _matrix_at(self._space.place_in(scope.tables[operand]), own, depth)

    def _multiply(self, scope: Scope, product: Product) -> None:
        depth, space = product.depth, self._space
        assert not any(space[axis].most for axis in depth[1:]), "a short block would leave gaps in the depth"
        scope.hold([product], [self._declare(scope, product, product.axes, product.over)])
        place = space.place_in(scope.tables[product])
        self._labels.inherit(product, Load(place, "float"))
        rows, columns = product.over[: product.row_axes], product.over[product.row_axes :]
        if isinstance(product.left, Patches):
            start, *offsets = self._places_of(scope, product.left)
            left = Matrix(start, ONE, ONE)
        else:
            left, offsets = self._matrix(scope, product.left, rows or depth, depth), []
        right = self._matrix(scope, product.right, columns, depth)
        sizes = space.volume(rows), space.volume(columns), space.volume(depth)
        result = _matrix_at(place, rows or columns, columns)
        axes = (*rows, *columns, *depth)
        multiply = Multiply(result, left, right, sizes, axes, zeros=product.zeros, offsets=tuple(offsets))
        if picks := product.picks:
            first = self._matrix(scope, picks, picks.over, picks.over).start
            multiply = replace(multiply, picks=first, key=product.key, is_one_row=not rows)
        scope.body.append(multiply)

    def _places_of(self, scope: Scope, patches: Patches) -> list[Place]:
        starts = self._resolved(scope, [patches.start, patches.first_row, ZERO])
        tables = zip((patches.source, patches.rows, patches.steps), starts, strict=True)
        return [Place(scope.tables[table], (start,), (ONE,)) for table, start in tables]

    def _sort(self, scope: Scope, order: Sorted, count: Value) -> None:
        [axis] = order.over
        scope.hold([order], [self._declare(scope, order, order.axes, order.over)])
        result, keys = (
            _matrix_at(self._space.place_in(scope.tables[each]), order.over, order.over) for each in (order, order.keys)
        )
        scope.body.append(Sort(result.start, keys.start, self._space.extent(axis), count))

    def _deposit(self, send: Send, term: Value, *indices: Value) -> Deposit:
        positions = {axis: at for axis, at in zip(send.value.over, indices, strict=True) if axis not in send.value.kept}
        fill = None if send.value.is_inside else term
        access = gather(self._space, self._space.place_in(send.buffer), positions, fill, term.kind, may_slide=False)
        return Deposit(send.value.how, access.place, access.unit, access.offset, term)

    def _home(self, task: Advance) -> Place | None:
        return self._space.place_in(task.home) if task.home else None

    def _know(self, scope: Scope, value: Value, reader: Value) -> None:
        scope.known[value] = reader
        self._labels.inherit(value, reader)

    def _record(self, scope: Scope, task: Task) -> None:
        """What can be read once the task's loops have ended."""
        match task:
            case Keep(value=table) | Send(value=table) if isinstance(table, TABLES):
                scope.hold_unless_known([table], [task.buffer])
            case Sweep(value=fold):
                scope.known[fold] = fold
                scope.hold_unless_known([Outcome(fold, position) for position in range(len(fold.states))], task.homes)
                scope.hold_unless_known(task.histories, task.histories.values())
            case Keep():
                if task.value:
                    self._know(scope, task.value, Load(self._space.place_in(task.buffer), task.value.kind))
            case Accumulate():
                self._know(scope, task.value, Carried(task.carry, "final"))
            case Advance():
                self._know(scope, task.value, Carried(task.carry, "after", self._home(task)))
            case Output() | Await() | MakeProduct() | MakeOrder() | Send() | Prepare():
                pass
            case _:
                assert_never(task)

    def _resolved(self, scope: Scope, values: Sequence[Value]) -> tuple[Value, ...]:
        """As expressions that imply no loop."""

        def read_table(lookup: Value) -> Value | None:
            if isinstance(lookup, Entry):
                return Load(self._space.place_in(scope.tables[lookup.table]), lookup.kind)
            if isinstance(lookup, Element):
                return _element(self._space, scope.tables[lookup.table], lookup)
            if not isinstance(lookup, Lookup):
                return None
            place = self._space.place_in(scope.tables[lookup.table])
            return gather(self._space, place, lookup.positions, lookup.fill, lookup.kind)

        done = rewritten(values, read_table, self._labels, scope.known)
        return tuple(done[value] for value in values)

    def _finish(self, scope: Scope, task: Task) -> None:
        operands = self._resolved(scope, task.needs)
        match task:
            case Output():
                scope.body.append(replace(task.store, value=operands[0]))
            case Keep():
                scope.body.append(Store(self._space.place_in(task.buffer), operands[0]))
                if isinstance(task.value, TABLES) and not task.buffer.axes:
                    self._record(scope, task)
            case Send():
                scope.body.append(self._deposit(task, *operands))
                self._record(scope, task)
            case MakeOrder():
                self._sort(scope, task.value, operands[1])
            case Accumulate():
                self._labels.inherit(task.value, Carried(task.carry, "final"))
                scope.body.append(Update(task.carry, operands))
            case Advance():
                home = self._home(task)
                self._know(scope, task.value, _stepped(task.value, Carried(task.carry, "before", home), *operands))
                scope.body.append(Update(task.carry, (scope.known[task.value],), home))
            case MakeProduct():
                self._multiply(scope, task.value)
            case Sweep() | Prepare():
                pass
            case Await():
                raise AssertionError("a scan is awaited only outside its own loop")
            case _:
                assert_never(task)


def _only_copies(task: Task) -> bool:
    return isinstance(task, Keep) and (task.value in task.needs or isinstance(task.value, MADE_WHOLE))


def _matrix_at(place: Place, own: tuple[str, ...], depth: tuple[str, ...]) -> Matrix:
    strides = dict(zip(place.indices, place.strides, strict=True))
    outer = [index for index in place.indices if index.axes.isdisjoint([*own, *depth])]
    start = Place(place.memory, tuple(outer), tuple(strides[index] for index in outer))
    return Matrix(start, strides[Index(own[-1])], strides[Index(depth[-1])])


def _element(space: Space, buffer: Buffer, element: Element) -> Value:
    place, positions = space.place_in(buffer), dict(zip(element.table.over, element.indices, strict=True))
    indices = tuple(positions.get(axis, Index(axis)) for axis in buffer.axes)
    is_renamed = all(isinstance(index, Index) for index in indices) and len(set(indices)) == len(indices)
    if is_renamed and not element.fill and buffer.within.isdisjoint(axes_of(indices)):
        return Load(place._replace(indices=indices), element.kind)
    return gather(space, place, positions, element.fill, element.kind)


def _stepped(scan: Scan[Value], state: Value, factor: Value, term: Value) -> Value:
    if scan.combine != "add":
        return call(scan.combine, state, term)
    if state.kind == "float" and factor is not Const(1.0):
        return Fused("multiply_add", (factor, state, term))
    return call("add", call("multiply", state, factor), term)
