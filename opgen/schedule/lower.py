"""Lowers a typed graph, under a set of decided choices, to stores of addressed values."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from opgen.lang.graph import Node, is_fallible, walk
from opgen.lang.program import Typing
from opgen.schedule.costs import own_cost
from opgen.schedule.ir import Store
from opgen.schedule.layout import Layout
from opgen.schedule.values import Access, Check, Values, is_const
from opgen.spec.model import Op

_SHORT_AXIS = 4
_LONGEST_STACK = 16
_UNROLL_BUDGET = 600
_LARGEST_EXPANDED_POWER = 4
_CHEAP = 8
_COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum", "any": "either", "all": "both"}


@dataclass(frozen=True)
class Decisions:
    """What one version of a kernel may assume."""

    tests: Mapping[Node, bool]
    outputs: Mapping[str, bool]
    """Whether each of some optional outputs is there."""
    sizes: Mapping[str, int]

    def children(self, node: Node) -> tuple[Node, ...]:
        if node.op == "choice" and node.args[0] in self.tests:
            return (node.args[1 if self.tests[node.args[0]] else 2],)
        return node.args

    def produced(self, typing: Typing) -> dict[str, Node]:
        return {name: value for name, value in typing.outputs.items() if self.outputs.get(name, True)}


class Lowering:
    def __init__(self, op: Op, typing: Typing, decisions: Decisions) -> None:
        self.op, self.decisions = op, decisions
        self._kinds = {tensor.name: tensor.dtype_in(typing.combinations[0]).kind for tensor in op.outputs}
        outputs = decisions.produced(typing)
        typed = walk(outputs.values(), decisions.children)
        self.layout = Layout(op, typed, outputs, decisions.sizes)
        self.values = Values(op, self.layout)
        self.refusals: list[tuple[Node, str]] = []
        # A kernel is not called when all its outputs are empty.
        self._never_empty = set.intersection(*(set(op.tensor(name).axes) for name in outputs)) if outputs else set()
        self._lowered: dict[Node, Node] = {}
        self._needed = self._find_needs(typed, outputs) if any(map(is_fallible, typed)) else {}
        for node in typed:
            self._lowered[node] = self._lower(node, [self._lowered[arg] for arg in decisions.children(node)])
            if node in typing.graph.labels:
                self.values.labels.setdefault(self._lowered[node], typing.graph.labels[node])
        self.stores = [store for name, value in outputs.items() for store in self._stores(name, self._lowered[value])]

    def scalar(self, node: Node) -> Node:
        return self.values.node(node.op, (), node.kind, node.data)

    def _may_be_absent(self, output: str) -> bool:
        return self.op.tensor(output).optional and output not in self.decisions.outputs

    def _has_elements(self, axes: frozenset[str]) -> Node:
        values = self.values
        extents = map(values.extent, self.layout.loop_axes(sorted(axes - self._never_empty)))
        return values.fold("both", (values.call("greater", extent, values.const(0)) for extent in extents), values.true)

    def _find_needs(self, typed: list[Node], outputs: dict[str, Node]) -> dict[Node, Node]:
        """For each node, when some element of a produced output depends on it. Only then are its faults errors."""
        values = self.values
        reasons: dict[Node, dict[Node, None]] = {node: {} for node in typed}
        for name, value in outputs.items():
            present = values.present(name) if self._may_be_absent(name) else values.true
            reasons[value][values.call("both", present, self._has_elements(frozenset(self.op.tensor(name).axes)))] = (
                None
            )
        needed = {}
        for node in reversed(typed):
            need = values.true if values.true in reasons[node] else values.fold("either", reasons[node], values.false)
            needed[node] = need
            if node.op == "choice" and node.args[0] not in self.decisions.tests:
                test = self.scalar(node.args[0])
                reasons[node.args[1]][values.call("both", need, test)] = None
                reasons[node.args[2]][values.call("both", need, values.call("invert", test))] = None
            else:
                for arg in self.decisions.children(node):
                    reasons[arg][need] = None
        return needed

    def _matters(self, node: Node) -> Node:
        return self.values.call("both", self._needed[node], self._has_elements(node.axes))

    def _checked(self, value: Node, user: Node, check: Check) -> Node:
        size = self.values.extent(check.axis) if check.axis else self.values.const(0)
        return self.values.node("check", [value, self._matters(user), size], "int", check)

    def _lower(self, node: Node, args: list[Node]) -> Node:
        values = self.values
        match node.op:
            case "input":
                terms = values.addressing(node.data).values()
                access = Access(node.data, tuple(stride for _, stride in terms))
                return values.node("load", [index for index, _ in terms], node.kind, access)
            case "const" | "formula":
                return self.scalar(node)
            case "index":
                return values.index(node.data)
            case "convert":
                return values.convert(args[0], node.kind)
            case "cast":
                return values.node("cast", args, node.kind, node.data)
            case "choice":
                return args[0] if len(args) == 1 else values.call("where", *args)
            case "pointwise":
                return self._pointwise(node, args)
            case "part":
                return values.substituted(args[0], node.data[0], values.const(node.data[1]))
            case "stack":
                return values.node("pick", [values.index(node.data), *args], node.kind, node.data)
            case "reduce":
                return self._reduce(node, args[0])
            case "scan":
                return values.scan(node.data, *args)
        return self._take(node, args)

    def _pointwise(self, node: Node, args: list[Node]) -> Node:
        values = self.values
        if is_fallible(node):
            args = [args[0], self._checked(args[1], node, Check("exponent" if node.data == "power" else "divisor"))]
        elif node.data == "power" and args[1].op == "const" and args[1].data in range(1, _LARGEST_EXPANDED_POWER + 1):
            return functools.reduce(
                lambda left, right: values.call("multiply", left, right), [args[0]] * int(args[1].data)
            )
        return values.call(node.data, *args)

    def _unrolled_size(self, axis: str, value: Node, copies: int = 1) -> int:
        """The axis's size if the value is better written out along it, else 0."""
        size = self.layout.fixed_size(axis) or 0
        if not 0 < size <= _LONGEST_STACK:
            return 0
        nodes = [
            node for node in walk([value], lambda node: node.args if axis in node.axes else ()) if axis in node.axes
        ]
        if size > 1 and (size * copies * len(nodes) > _UNROLL_BUDGET or any(node.op == "scan" for node in nodes)):
            return 0
        return size if size <= _SHORT_AXIS or any(node.op == "pick" and node.data == axis for node in nodes) else 0

    def _reduce(self, node: Node, value: Node) -> Node:
        values = self.values
        how, written = node.data
        axes = self.layout.ordered(self.layout.loop_axes(written))
        count = values.volume(axes)
        if is_fallible(node):
            message = f"`{how}` over the empty axis {', '.join(written)} has no value"
            self.refusals.append(
                (values.call("both", values.call("equal", count, values.const(0)), self._matters(node)), message)
            )
        if how.startswith("arg"):
            return self._search(how, value, axes)
        combine = "sum" if how == "mean" else how
        innermost_first = axes[::-1]
        for axis in sorted(innermost_first, key=lambda axis: not self._unrolled_size(axis, value)):
            if size := self._unrolled_size(axis, value):
                parts = [values.substituted(value, axis, values.const(position)) for position in range(size)]
                value = values.fold(_COMBINERS[combine], parts[1:], parts[0])
            else:
                value = values.reduce(combine, axis, value)
        return values.call("divide", value, values.convert(count, "float")) if how == "mean" else value

    def _search(self, how: str, value: Node, axes: tuple[str, ...]) -> Node:
        values = self.values
        if len(axes) == 1:
            return values.reduce(how, axes[0], value)
        # A broadcast `...` is two loops: find the best row, then add the place within it.
        outer, inner = axes
        row = values.reduce(how, outer, values.reduce(how.removeprefix("arg"), inner, value))
        within = values.lookup(values.reduce(how, inner, value), {outer: row}, values.const(0))
        return values.call("add", values.call("multiply", row, values.extent(inner)), within)

    def _take(self, node: Node, args: list[Node]) -> Node:
        values, source = self.values, args[0]
        indices = dict(zip(node.data, args[1:], strict=False))
        fill = args[-1]
        if is_fallible(node):
            indices = {axis: self._checked(index, node, Check("index", axis)) for axis, index in indices.items()}
            fill = values.zero(node.kind)
        if source.op == "scan" and node.data == (source.data,) and self._is_final(args[1], source.data):
            last = values.last(source)
            return (
                last
                if fill is source.args[2] and not is_fallible(node)
                else values.where(values.inside(indices), last, fill)
            )
        if source.op == "load" and indices.keys() <= source.axes:
            return values.gather(source, indices, fill)
        moved = self._moved_to_loads(source, indices)
        if moved is None:
            return values.lookup(source, indices, fill)
        return values.call("where", values.inside(indices), moved, fill)

    def _is_final(self, index: Node, axis: str) -> bool:
        return index.is_call("subtract") and index.args[0] is self.values.extent(axis) and is_const(index.args[1], 1)

    def _moved_to_loads(self, source: Node, indices: dict[str, Node]) -> Node | None:
        """`source` at `indices`, by gathering what it is made from. None if storing it would be cheaper."""
        values = self.values

        def varies(node: Node) -> bool:
            return bool(node.axes & indices.keys())

        nodes = [
            node
            for node in walk([source], lambda node: node.args if varies(node) and node.op != "load" else ())
            if varies(node)
        ]
        if any(node.op not in ("load", "index", "pointwise", "convert", "cast") for node in nodes):
            return None
        reads_more = any(index.axes - source.axes for index in indices.values())
        if reads_more and own_cost(nodes) > _CHEAP:
            return None
        moved: dict[Node, Node] = {}
        for node in nodes:
            if node.op == "load":
                own = {axis: index for axis, index in indices.items() if axis in node.axes}
                moved[node] = values.gather(node, own, values.zero(node.kind))
            elif node.op == "index":
                moved[node] = indices[node.data]
            else:
                moved[node] = values.rebuilt(node, [moved.get(arg, arg) for arg in node.args])
        return moved.get(source, source)

    def _stores(self, output: str, value: Node) -> list[Store]:
        values = self.values
        terms = values.addressing(output)
        indices, strides = (tuple(term[side] for term in terms.values()) for side in (0, 1))
        stores = [
            Store(output, indices, strides, values.convert(value, self._kinds[output]), self._may_be_absent(output))
        ]
        for axis in terms:
            if size := self._unrolled_size(axis, stores[0].value, len(stores)):
                stores = [
                    at(values, store, axis, values.const(position)) for store in stores for position in range(size)
                ]
        return stores


def at(values: Values, store: Store, axis: str, index: Node) -> Store:
    """The store at one index of an axis."""
    indices = tuple(values.substituted(each, axis, index) for each in store.indices)
    return replace(store, indices=indices, value=values.substituted(store.value, axis, index))
