"""Lowers math to stores of addressed values, with each run-time error an explicit check."""

from __future__ import annotations

from opgen.lang.program import Typing
from opgen.lang.rules import is_fallible
from opgen.loops.algebra import FALSE, ONE, TRUE, ZERO, at, call, converted, every, folded, joined, zero
from opgen.loops.space import INNER, OUTER, Axis, Space
from opgen.loops.statements import Body, Refuse, Store
from opgen.loops.values import Broadcast, Checked, Load, Locate, Lookup, Pick, Place, Present, Reduction, Table, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import assert_never, walk
from opgen.runtime.python.math.nodes import (
    Cast,
    Choice,
    Const,
    Convert,
    Index,
    Input,
    Math,
    Part,
    Pointwise,
    Reduce,
    Scalar,
    Scan,
    Stack,
    Take,
)
from opgen.spec.model import ELLIPSIS, Formula, Op, Tensor


def lower(op: Op, typing: Typing) -> Version:
    lowering = _Lowering(op, typing)
    body: Body = (*lowering.refusals, *map(lowering.store, op.outputs))
    return Version(op, typing.combinations, typing.float_types, typing.labels, lowering.space, body)


def size_of(op: Op, name: str) -> Value:
    if name in (OUTER, INNER):
        return Broadcast("outer" if name == OUTER else "inner")
    formula = next((dim.formula for dim in op.dims if dim.name == name), None)
    if formula and formula.op == "literal":
        return Const(int(formula.value))
    return Const(int(name)) if name.isdigit() else Scalar(Formula("size", "int", value=name))


class _Lowering:
    def __init__(self, op: Op, typing: Typing) -> None:
        self._op, self._typing = op, typing
        self._broadcasts = sum(ELLIPSIS in tensor.groups for tensor in op.inputs) > 1
        nodes = walk(typing.outputs.values())
        self.space = Space(tuple(Axis(name, size_of(op, name)) for name in self._memory_order(nodes)))
        self.refusals: list[Refuse] = []
        # A kernel is not called when all its outputs are empty.
        self._never_empty = set.intersection(*(set(tensor.axes) for tensor in op.outputs))
        self._needed = self._find_needs(nodes) if any(map(is_fallible, nodes)) else {}
        self._lowered: dict[Math, Value] = {}
        for node in nodes:
            self._lowered[node] = self._lower(node, [self._lowered[arg] for arg in node.args])
            if self._lowered[node].args:
                typing.labels.inherit(node, self._lowered[node])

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
        others = {axis for node in nodes for axis in node.axes}.difference(order, [ELLIPSIS])
        return [*sorted(others), *order]

    def _place(self, tensor: Tensor) -> Place:
        axes = self._loop_axes(tensor.axes)
        is_broadcast = OUTER in axes and tensor in self._op.inputs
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
            else:
                for arg in node.args:
                    reasons[arg].append(need)
        return needed

    def _matters(self, node: Math) -> Value:
        return call("both", self._needed[node], self._has_elements(node.axes))

    def _lower(self, node: Math, args: list[Value]) -> Value:
        match node:
            case Input(name, kind):
                return Load(self._place(self._op.tensor(name)), kind)
            case Scalar(formula) if formula.op in ("size", "attribute") and formula.value in self._op.sizes:
                return size_of(self._op, formula.value)
            case Const() | Scalar() | Index():
                return node
            case Pointwise(function) if is_fallible(node):
                operand = Checked(args[1], self._matters(node), "exponent" if function == "power" else "divisor")
                return call(function, args[0], operand)
            case Pointwise(function):
                return call(function, *args)
            case Convert(_, kind):
                return converted(args[0], kind)
            case Cast(_, dtype, kind):
                return Cast(args[0], dtype, kind)
            case Choice():
                return folded(Choice(args[0], args[1], args[2]))
            case Scan(axis):
                return Scan(axis, args[0], args[1], args[2])
            case Reduce():
                return self._reduce(node, args[0])
            case Part(_, axis, position):
                return at(args[0], axis, Const(position), self._typing.labels)
            case Stack():
                return Pick(Index(node.axis), tuple(args))
            case Take():
                return self._take(node, args)
            case _:
                assert_never(node)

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

    def _take(self, node: Take, args: list[Value]) -> Value:
        positions = dict(zip(node.along, args[1:], strict=False))
        if node.fill is None:
            for axis, position in positions.items():
                positions[axis] = Checked(position, self._matters(node), "index", axis, self.space.extent(axis))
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
