"""The lowered graph, in which every access has an address and every operation is total.

It keeps the typed graph's const, formula, index, pointwise, convert and cast, and adds these. `data` is in brackets.

    present [tensor]        whether the node has this tensor
    extent [axis]           the size of OUTER or INNER
    moves [tensor]          1 if the input advances along INNER, 0 if it is broadcast
    locate [tensor]: i      where the input is for index i of OUTER, in units of what follows `...`
    load [Access]: indices
    gather [Access]: offset, fill, window, indices      the element at an offset, or `fill` where that is negative
    table [axes]: x                                     x, stored so that `lookup` can read it along those axes
    lookup [Access]: offset, fill, window, table
    check [Check]: x, needed, size                      x, after failing the call if it is needed and faulty
    pick [axis]: i, parts   the i-th part
    fused [form]: a, b, c   `a * b + c`, `a * b - c` or `c - a * b`, rounded once
    reduce [how, axis]: x   or, for a sum of products, the two factors
    scan [axis]: a, b, initial
    last: scan              its state after the final step
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from opgen.lang.graph import Graph, Node, walk
from opgen.lang.primitives import PRIMITIVES
from opgen.schedule.layout import INNER, OUTER, Layout
from opgen.spec.dtypes import Kind
from opgen.spec.model import ELLIPSIS, Formula, Op

_FOLDED: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "equal": operator.eq,
    "less": operator.lt,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


@dataclass(frozen=True)
class Access:
    tensor: str | None
    strides: tuple[Node, ...] = ()
    """One for each index."""
    window: Node | None = None
    """The size of the innermost axis, when its index is apart from the offset because it slides along a loop."""


@dataclass(frozen=True)
class Check:
    fault: str
    """`divisor`, `exponent` or `index`."""
    axis: str = ""


def indices_of(node: Node) -> tuple[Node, ...]:
    """The indices of a `load` or a `gather`, matching its strides."""
    return node.args if node.op == "load" else node.args[3:]


def stride_along(axis: str, indices: Iterable[Node], strides: Iterable[Node]) -> Node | None:
    return next((stride for index, stride in zip(indices, strides, strict=True) if axis in index.axes), None)


def is_const(node: Node, value: object) -> bool:
    return node.op == "const" and bool(node.data == value)


class Values(Graph):
    def __init__(self, op: Op, layout: Layout) -> None:
        super().__init__()
        self.op, self.layout = op, layout
        self.extents: dict[str, Node] = {}
        self.true, self.false = self.const(True), self.const(False)

    def call(self, name: str, *args: Node) -> Node:
        if name in _FOLDED and all(arg.op == "const" and arg.kind == "int" for arg in args):
            folded = _FOLDED[name](*(arg.data for arg in args))
            if -(2**63) <= folded < 2**63:
                return self.const(folded)
        for constant, other in (args, args[::-1]) if len(args) == 2 else ():
            neutral = {"multiply": 1, "both": True, "either": False, "add": 0 if other.kind == "int" else None}
            if is_const(constant, neutral.get(name)):
                return other
        is_test = PRIMITIVES[name].rule in ("comparison", "test")
        return self.node("pointwise", args, "bool" if is_test else args[-1].kind, name)

    def fold(self, name: str, args: Iterable[Node], empty: Node) -> Node:
        return functools.reduce(lambda left, right: self.call(name, left, right), args, empty)

    def where(self, test: Node, then: Node, otherwise: Node) -> Node:
        """For the compiler's own selections, whose unchosen side may be dropped."""
        if test.op == "const" or then is otherwise:
            return then if test.data or then is otherwise else otherwise
        return self.call("where", test, then, otherwise)

    def zero(self, kind: Kind) -> Node:
        return self.convert(self.false, kind)

    def default_of(self, tensor: str, kind: Kind) -> Node:
        return self.const({"bool": bool, "int": int, "float": float}[kind](self.op.tensor(tensor).default))

    def present(self, tensor: str) -> Node:
        return self.node("present", (), "bool", tensor)

    def extent(self, axis: str) -> Node:
        if axis in self.extents:
            return self.extents[axis]
        if (size := self.layout.fixed_size(axis)) is not None:
            return self.const(size)
        return self.stated_extent(axis)

    def stated_extent(self, axis: str) -> Node:
        """The size as the call gives it, whatever this version assumes."""
        if axis in self.layout.parts:
            return self.volume(self.layout.parts[axis])
        if axis in (OUTER, INNER):
            return self.node("extent", (), "int", axis)
        return self.node("formula", (), "int", Formula("size", "int", value=axis))

    def volume(self, axes: Iterable[str]) -> Node:
        return self.fold("multiply", map(self.extent, axes), self.const(1))

    def addressing(self, tensor: str) -> dict[str, tuple[Node, Node]]:
        """The index and the stride of a tensor along each of its loop axes, outermost first."""
        axes = self.layout.tensors[tensor]
        is_broadcast = OUTER in axes and any(each.name == tensor for each in self.op.inputs)
        terms = {}
        stride = self.const(1)
        for axis in reversed(axes):
            if is_broadcast and axis == INNER:
                terms[axis] = (self.index(axis), self.call("multiply", stride, self.node("moves", (), "int", tensor)))
            elif is_broadcast and axis == OUTER:
                terms[axis] = (self.node("locate", [self.index(axis)], "int", tensor), stride)
                stride = self.call("multiply", stride, self.node("extent", (), "int", f"{tensor}{ELLIPSIS}"))
            else:
                terms[axis] = (self.index(axis), stride)
                stride = self.call("multiply", stride, self.extent(axis))
        return dict(reversed(terms.items()))

    def reduce(self, how: str, axis: str, *args: Node) -> Node:
        axes = frozenset().union(*(arg.axes for arg in args)) - {axis}
        return self.node("reduce", args, "int" if how.startswith("arg") else args[0].kind, (how, axis), axes)

    def scan(self, axis: str, *args: Node) -> Node:
        return self.node("scan", args, args[0].kind, axis, frozenset([axis]).union(*(arg.axes for arg in args)))

    def last(self, scan: Node) -> Node:
        return self.node("last", [scan], scan.kind, None, scan.axes - {scan.data})

    def table(self, source: Node, axes: tuple[str, ...]) -> Node:
        return self.node("table", [source], source.kind, axes, source.axes.difference(axes))

    def rebuilt(self, node: Node, args: list[Node]) -> Node:
        """The same operation on other arguments, under the same label."""
        if tuple(args) == node.args:
            return node
        match node.op:
            case "pointwise":
                result = self.call(node.data, *args)
            case "convert":
                result = self.convert(args[0], node.kind)
            case "pick" if args[0].op == "const":
                result = args[1 + args[0].data]
            case "reduce":
                result = self.reduce(*node.data, *args)
            case "scan":
                result = self.scan(node.data, *args)
            case "last":
                result = self.last(args[0])
            case "table":
                result = self.table(args[0], node.data)
            case _:
                result = self.node(node.op, args, node.kind, node.data)
        if node in self.labels:
            self.labels.setdefault(result, self.labels[node])
        return result

    def substituted(self, root: Node, axis: str, index: Node) -> Node:
        """The value at one index of an axis. The index is in range, and has no axis that `root` reduces."""
        done: dict[Node, Node] = {}

        def children(node: Node) -> tuple[Node, ...]:
            return node.args if axis in node.axes and not (node.op == "scan" and node.data == axis) else ()

        for node in walk([root], children):
            if axis not in node.axes:
                done[node] = node
            elif node.op == "index":
                done[node] = index
            elif node.op == "scan" and node.data == axis:
                done[node] = self.lookup(node, {axis: index}, self.zero(node.kind))
            else:
                done[node] = self.rebuilt(node, [done[arg] for arg in node.args])
        return done[root]

    def inside(self, indices: Mapping[str, Node]) -> Node:
        bounds = (
            self.call(
                "both", self.call("greater_equal", index, self.const(0)), self.call("less", index, self.extent(axis))
            )
            for axis, index in indices.items()
        )
        return self.fold("both", bounds, self.true)

    def _offset(
        self, indices: Mapping[str, Node], strides: Mapping[str, Node], readable: Node
    ) -> tuple[Node, Node, Node | None]:
        """The offset, or -1 outside; then the sliding index and its axis's size, if an index slides."""
        sliding = next((axis for axis in indices if is_const(strides[axis], 1) and _slides(indices[axis])), None)
        rest = {axis: index for axis, index in indices.items() if axis != sliding}
        total = self.fold("add", (self.call("multiply", rest[axis], strides[axis]) for axis in rest), self.const(0))
        offset = self.where(self.call("both", readable, self.inside(rest)), total, self.const(-1))
        return (offset, indices[sliding], self.extent(sliding)) if sliding else (offset, self.const(0), None)

    def gather(self, load: Node, indices: Mapping[str, Node], fill: Node) -> Node:
        """A loaded input, read at other indices along some of its axes."""
        tensor = self.op.tensor(load.data.tensor)
        terms = list(zip(load.args, load.data.strides, strict=True))
        kept = [(index, stride) for index, stride in terms if not index.axes & indices.keys()]
        strides = {index.data: stride for index, stride in terms if index.axes & indices.keys()}
        readable = self.true
        if tensor.default is not None:
            readable = self.present(tensor.name)
            default = self.default_of(tensor.name, load.kind)
            fill = self.where(self.call("both", self.call("invert", readable), self.inside(indices)), default, fill)
        offset, slide, window = self._offset(indices, strides, readable)
        access = Access(tensor.name, tuple(stride for _, stride in kept), window)
        return self.node("gather", [offset, fill, slide, *(index for index, _ in kept)], load.kind, access)

    def lookup(self, source: Node, indices: Mapping[str, Node], fill: Node) -> Node:
        axes = self.layout.ordered(indices)
        strides = {axis: self.volume(axes[position + 1 :]) for position, axis in enumerate(axes)}
        offset, slide, window = self._offset(indices, strides, self.true)
        return self.node(
            "lookup", [offset, fill, slide, self.table(source, axes)], source.kind, Access(None, (), window)
        )


def _slides(index: Node) -> bool:
    """Whether an index is a loop's own plus something, so that neighbours read neighbours."""
    while index.op == "check":
        index = index.args[0]
    terms = walk([index], lambda node: node.args if node.is_call("add") else node.args[: node.is_call("subtract")])
    return any(term.op == "index" for term in terms)
