"""Lowers math to stores of addressed values, with each run-time error an explicit check."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace

from opgen.lang.program import Typing
from opgen.lang.rules import is_fallible
from opgen.loops.algebra import FALSE, ONE, TRUE, ZERO, at, call, converted, every, folded, joined, zero
from opgen.loops.independence import independent_axes, reversed_record, slicing_step
from opgen.loops.space import INNER, OUTER, Axis, Space
from opgen.loops.statements import Body, Refuse, Store
from opgen.loops.values import (
    AnyTable,
    Broadcast,
    Checked,
    Entry,
    Fault,
    Fold,
    ListItem,
    Load,
    Locate,
    Lookup,
    Merge,
    Outcome,
    Pick,
    Place,
    Present,
    Recorded,
    Reduction,
    Scattered,
    Sorted,
    State,
    Table,
    Value,
)
from opgen.loops.version import Version
from opgen.naming import Namer
from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import NO_AXES, assert_never, axes_of, walk
from opgen.runtime.python.math.nodes import (
    Argsort,
    Cast,
    Choice,
    Const,
    Convert,
    Final,
    History,
    Index,
    Input,
    Item,
    Loop,
    Math,
    Part,
    Pointwise,
    Previous,
    Reduce,
    Scalar,
    Scan,
    Scatter,
    Stack,
    Step,
    Take,
    identity_of,
)
from opgen.spec.model import ELLIPSIS, Formula, Op, StageOp, Tensor

_FAULTS: dict[str, Fault] = {"power": "exponent", "floor_divide": "divisor", "modulo": "divisor"}
_FAULTS |= {"left_shift": "shift", "right_shift": "shift"}


def lower(op: Op, typing: Typing) -> Version:
    lowering = _Lowering(op, typing)
    body: Body = (*lowering.refusals, *map(lowering.store, op.outputs))
    return Version(op, typing.combinations, typing.float_types, typing.labels, lowering.space, body)


def size_of(op: Op, name: str) -> Value:
    if name in (OUTER, INNER):
        return Broadcast("outer" if name == OUTER else "inner")
    if isinstance(op, StageOp):
        name = op.same_sizes.get(name, name)
    formula = next((dim.formula for dim in op.dims if dim.name == name), None)
    if formula and formula.op == "literal":
        return Const(int(formula.value))
    return Const(int(name)) if name.isdigit() else Scalar(Formula("size", "int", value=name))


class _Lowering:
    def __init__(self, op: Op, typing: Typing) -> None:
        self._op, self._typing = op, typing
        self._broadcasts = sum(ELLIPSIS in tensor.groups and not tensor.is_whole for tensor in op.inputs) > 1
        nodes = walk(typing.outputs.values())
        short = op.short_axes if isinstance(op, StageOp) else NO_AXES
        order = self._memory_order(nodes)
        self.space = Space(tuple(Axis(name, size_of(op, name), is_often_short=name in short) for name in order))
        self.refusals: list[Refuse] = []
        # A kernel is not called when all its outputs are empty.
        self._never_empty = set.intersection(*(set(tensor.axes) for tensor in op.outputs))
        self._needed = self._find_needs(nodes) if any(map(is_fallible, nodes)) else {}
        self._bodies = Bodies()
        self._lowered: ChainMap[Math, Value] = ChainMap()
        self._fixed = NO_AXES
        """Within loops: the axes of their steps, and those for each index of which they run apart."""
        self._lower_each(self._bodies.walk(typing.outputs.values()))

    def _lower_each(self, ordered: Iterable[Math]) -> None:
        for node in ordered:
            self._lowered[node] = self._lower(node, [self._lowered[arg] for arg in self._bodies.operands(node)])
            if self._lowered[node].args:
                self._typing.labels.inherit(node, self._lowered[node])

    def store(self, output: Tensor) -> Store:
        kind = output.dtype_in(self._typing.combinations[0]).kind
        value = converted(self._lowered[self._typing.outputs[output.name]], kind)
        return Store(self._place(output), value, Present(output.name) if output.optional else TRUE)

    def _loop_axes(self, axes: tuple[str, ...]) -> tuple[str, ...]:
        if ELLIPSIS not in axes or not self._broadcasts:
            return axes
        position = axes.index(ELLIPSIS)
        return (*axes[:position], OUTER, INNER, *axes[position + 1 :])

    def _memory_order(self, nodes: list[Math]) -> list[str]:
        """Axes that no tensor has come first."""
        order: list[str] = []
        layouts = [self._loop_axes(tensor.axes) for tensor in reversed(self._op.tensors)]
        for axes in sorted(layouts, key=len, reverse=True):
            for position, axis in enumerate(axes):
                if axis not in order:
                    placed = [order.index(inner) for inner in axes[position + 1 :] if inner in order]
                    order.insert(min(placed, default=len(order)), axis)
        others = {axis for node in nodes for axis in ([node.axis] if isinstance(node, Step) else node.axes)}
        return [*sorted(others.difference(order, [ELLIPSIS])), *order]

    def _place(self, tensor: Tensor) -> Place:
        axes = self._loop_axes(tensor.axes)
        is_broadcast = OUTER in axes and tensor in self._op.inputs and not tensor.is_whole
        indices: list[Value] = []
        strides: list[Value] = []
        stride: Value = ONE
        for axis in reversed(axes):
            indices.insert(0, Locate(tensor.name, Index(axis)) if is_broadcast and axis == OUTER else Index(axis))
            if is_broadcast and axis == INNER:
                strides.insert(0, call("multiply", stride, Broadcast("moves", tensor.name)))
            else:
                strides.insert(0, stride)
                size = Broadcast("size", tensor.name) if is_broadcast and axis == OUTER else self.space.extent(axis)
                stride = call("multiply", size, stride)
        return Place(tensor.name, tuple(indices), tuple(strides))

    def _has_elements(self, axes: frozenset[str]) -> Value:
        extents = map(self.space.extent, self._loop_axes(tuple(sorted(axes - self._never_empty))))
        return every(call("greater", extent, ZERO) for extent in extents)

    def _find_needs(self, nodes: list[Math]) -> dict[Math, Value]:
        """For each node, when some element of a produced output depends on it. Only then are its faults errors."""
        reasons: dict[Math, list[Value]] = {node: [] for node in nodes}
        for output in self._op.outputs:
            is_present = Present(output.name) if output.optional else TRUE
            need = call("both", is_present, self._has_elements(frozenset(output.axes)))
            reasons[self._typing.outputs[output.name]].append(need)
        needed = {}
        for node in reversed(nodes):
            need = needed[node] = _any_of(reasons[node])
            if isinstance(node, Choice):
                test = self._lower(node.test, [])
                reasons[node.then].append(call("both", need, test))
                reasons[node.otherwise].append(call("both", need, call("invert", test)))
            elif isinstance(node, Loop):
                for start in node.starts:
                    reasons[start].append(need)
                for result in node.results:
                    reasons[result].append(call("both", need, self._has_elements(frozenset([node.axis]))))
            else:
                for arg in node.args:
                    reasons[arg].append(need)
        return needed

    def _matters(self, node: Math) -> Value:
        axes = node.sent if isinstance(node, Scatter) else node.axes
        return call("both", self._needed[node], self._has_elements(axes))

    def _lower(self, node: Math, args: list[Value]) -> Value:
        match node:
            case Input(name, kind):
                return Load(self._place(self._op.tensor(name)), kind)
            case Scalar(formula) if formula.op in ("size", "attribute") and formula.value in self._op.sizes:
                return size_of(self._op, formula.value)
            case Const() | Scalar() | Index():
                return node
            case Pointwise(function) if is_fallible(node):
                return call(function, args[0], Checked(args[1], self._matters(node), _FAULTS[function]))
            case Pointwise("stop_gradient"):
                return args[0]
            case Pointwise(function):
                return call(function, *args)
            case Convert(_, kind):
                return converted(args[0], kind)
            case Cast(Input(name), "float32" | "float64") if self._op.tensor(name).dtype in ("int8", "uint8"):
                # It is exact, and a product can read a converted input where it lies.
                return converted(args[0], "float")
            case Cast(_, dtype, kind):
                return Cast(args[0], dtype, kind)
            case Choice():
                return folded(Choice(args[0], args[1], args[2]))
            case Scan(axis):
                return Scan(axis, args[0], args[1], args[2], node.combine)
            case Reduce():
                return self._reduce(node, args[0])
            case Part(_, axis, position):
                return at(args[0], axis, Const(position), self._typing.labels)
            case Stack():
                return Pick(Index(node.axis), tuple(args))
            case Take():
                return self._take(node, args)
            case Scatter():
                return self._scatter(node, args)
            case Argsort(_, axis):
                return self._entry(node, Sorted(Table(args[0], (axis,)), self.space.extent(axis)))
            case Item(attribute, _, kind):
                return ListItem(attribute, args[0], self._matters(node), kind)
            case Loop():
                return self._fold(node)
            case Final() | History():
                return self._result_of_loop(node, args[0])
            case Step() | Previous():
                raise AssertionError("a loop's variable is read outside it")
            case _:
                assert_never(node)

    def _entry(self, node: Math, table: AnyTable) -> Value:
        self._typing.labels.inherit(node, table)
        return Entry(table)

    def _ordered(self, axes: Iterable[str]) -> tuple[str, ...]:
        return self.space.ordered(self._loop_axes(tuple(axes)))

    def _fold(self, loop: Loop) -> Fold:
        labels, count = self._typing.labels, len(self.space.steps)
        axis = f"{loop.axis} step{f' {count + 1}' if count else ''}"
        self.space = self.space.with_axis(
            Axis(axis, self.space.extent(loop.axis), is_scalar=True, is_step=True), loop.axis
        )
        apart = self._ordered(independent_axes(loop, self._bodies))
        outer = frozenset([axis, *apart, *(self._fixed & self.space.steps)])
        namer = Namer(lambda name: False)
        names = [namer.fresh(labels.names.get(each, "state")) for each in loop.previous]
        states = [
            State(name, each.kind, tuple(own for own in self._ordered(each.axes) if own not in apart), outer)
            for name, each in zip(names, loop.previous, strict=True)
        ]
        starts = tuple(self._lowered[start] for start in loop.starts)
        before = self._lowered, self._fixed
        self._lowered = self._lowered.new_child(
            {loop.step: Index(axis), **dict(zip(loop.previous, map(Entry, states), strict=True))}
        )
        self._fixed |= outer
        self._lower_each(self._bodies.of(loop).inner)
        steps = tuple(
            Table(self._lowered[value], state.over, outer, state.name)
            for value, state in zip(loop.nexts, states, strict=True)
        )
        records = tuple(
            Table(self._lowered[value], tuple(own for own in self._ordered(value.axes) if own not in apart), outer)
            for value in loop.records
        )
        self._lowered, self._fixed = before
        return Fold(axis, tuple(states), starts, steps, records=records)

    def _result_of_loop(self, node: Final | History, fold: Value) -> Value:
        assert isinstance(fold, Fold)
        if isinstance(node, Final):
            return Entry(Outcome(fold, node.position))
        over = self.space.ordered([node.loop.axis, *fold.records[node.position].over])
        return self._entry(node, Recorded(fold, node.position, node.loop.axis, over))

    def _positions(self, node: Take | Scatter, indices: list[Value], is_checked: bool) -> dict[str, Value]:
        positions = dict(zip(node.along, indices, strict=False))
        for axis, position in positions.items() if is_checked else ():
            positions[axis] = Checked(position, self._matters(node), "index", axis, self.space.extent(axis))
        return positions

    def _scatter(self, node: Scatter, args: list[Value]) -> Value:
        positions = self._positions(node, args[1:], is_checked=not node.drops)
        consumed = self._ordered(node.over)
        varying = axes_of(positions.values())
        if node.how == "sum" and (alike := tuple(axis for axis in consumed if axis not in varying)):
            args[0], consumed = Reduction("sum", alike, (args[0],)), tuple(each for each in consumed if each in varying)

        def table(how: Merge, term: Value, consumed: tuple[str, ...]) -> Scattered:
            # An axis that lies within a new one in memory is walked within each element, so that rows are merged whole.
            first = min(map(self.space.rank, positions))
            others = axes_of([term, *positions.values()]).difference(consumed, self._fixed)
            kept = self.space.ordered(axis for axis in others if self.space.rank(axis) > first)
            over = self.space.ordered([*positions, *kept])
            return Scattered(how, term, over, tuple(positions.get(axis, Index(axis)) for axis in over), consumed, kept)

        merged = self._entry(node, table(node.how, args[0], consumed))
        if node.fill is None or node.fill is identity_of(node.how, node.kind):
            return merged
        counts = Entry(table("sum", ONE, tuple(axis for axis in consumed if axis in varying)))
        others = frozenset(node.over) - axes_of(node.indices)
        return call("where", call("both", call("greater", counts, ZERO), self._has_elements(others)), merged, args[-1])

    def _reduce(self, node: Reduce, value: Value) -> Value:
        over = self.space.ordered(self._loop_axes(node.over))
        count = self.space.volume(over)
        if (
            is_fallible(node)
            and (is_empty := call("both", call("equal", count, ZERO), self._matters(node))) is not FALSE
        ):
            self.refusals.append(
                Refuse(is_empty, f"`{node.how}` over the empty axis {', '.join(node.over)} has no value")
            )
        if node.how == "mean":
            total = Reduction("sum", over, (value,))
            self._typing.labels.lines.setdefault(total, self._typing.labels.lines.get(node, ""))
            return call("divide", total, converted(count, "float"))
        if node.how in ("argmax", "argmin") and len(over) > 1:
            # A broadcast `...` is two loops: find the best row, then add the place within it.
            bests = Reduction("max" if node.how == "argmax" else "min", (INNER,), (value,))
            row = Reduction(node.how, (OUTER,), (bests,))
            within = Lookup(Table(Reduction(node.how, (INNER,), (value,)), (OUTER,)), (row,), ZERO)
            return call("add", call("multiply", row, self.space.extent(INNER)), within)
        return Reduction(node.how, over, (value,))

    def _are_as_long(self, *axes: str) -> bool:
        """Whether `dims` says so."""
        same = {dim.name: dim.formula.value for dim in self._op.dims if dim.formula and dim.formula.op == "size"}
        return len({same.get(axis, axis) for axis in axes}) == 1

    def _take(self, node: Take, args: list[Value]) -> Value:
        match node:
            case Take(_, (axis,)) if slicing_step(node):
                return at(args[0], axis, args[1], self._typing.labels)
            case Take(fill=None | Const()) if reversed_record(node) and isinstance(args[0], Entry):
                assert isinstance(args[0].table, Recorded)
                return self._entry(node, replace(args[0].table, is_reversed=True))
            case Take(_, (axis,), (Index(other),), _) if self._fixed and self._are_as_long(axis, other):
                return Lookup(Table(args[0], (axis,)), (args[1],), None)
            case Take(_, (axis,), (Argsort(_, along),), None) if along == axis:
                return Lookup(Table(args[0], (axis,)), (args[1],), zero(node.kind))
        positions = self._positions(node, args[1:], is_checked=node.fill is None)
        over = self.space.ordered(positions)
        fill = args[-1] if node.fill else zero(node.kind)
        return Lookup(Table(args[0], over), tuple(positions[axis] for axis in over), fill)


def _any_of(reasons: list[Value]) -> Value:
    """Where the two sides of a choice meet again, its test drops out, so that the result does not grow with each."""
    distinct = dict.fromkeys(reasons)
    for reason in list(distinct):
        match reason:
            case Pointwise("invert", (test,)) if test in distinct:
                return TRUE
            case Pointwise("both", (need, Pointwise("invert", (test,)))) if call("both", need, test) in distinct:
                del distinct[reason], distinct[call("both", need, test)]
                distinct[need] = None
    return joined("either", distinct, FALSE)
