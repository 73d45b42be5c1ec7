"""Reverse-mode differentiation of math, with one rule for each kind of node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from opgen.gradient import choices, recurrences
from opgen.gradient.choices import When
from opgen.gradient.derivatives import derivative
from opgen.gradient.positions import inside, read_at, sent_back
from opgen.gradient.products import as_fraction
from opgen.gradient.shares import Context, Share
from opgen.gradient.shifts import idle_shifts
from opgen.gradient.terms import ZERO, call, only_where, times, volume
from opgen.lang import rules
from opgen.runtime.python.math import nodes
from opgen.runtime.python.math.graph import assert_never, axes_of
from opgen.runtime.python.math.nodes import Const, Math


class Sweep:
    """Goes back through some nodes. The shares of any others are left in `passed_on`."""

    def __init__(self, context: Context, ordered: Sequence[Math], results: Sequence[Math], active: Iterable[Math]):
        """`active` are the values whose gradients are wanted."""
        self.context, self._ordered, self._own = context, ordered, set(ordered)
        self.active, self.passed_on = set(active), list[Share]()
        self._parts: dict[Math, list[tuple[When, Math]]] = {}
        self._of_loops: dict[Math, dict[nodes.Final | nodes.History, tuple[When, Math]]] = {}
        self._when: When = ()
        bodies = context.rewriter.bodies
        idle = idle_shifts(ordered, results, bodies)
        for node in ordered:
            is_float = node.kind == "float" or isinstance(node, nodes.Loop)
            is_stopped = node in idle or (isinstance(node, nodes.Pointwise) and node.function == "stop_gradient")
            if is_float and not is_stopped and not self.active.isdisjoint(bodies.operands(node)):
                self.active.add(node)

    def run(self) -> None:
        labels = self.context.rewriter.labels
        for node in reversed(self._ordered):
            if isinstance(node, nodes.Loop) and node in self._of_loops:
                for share in recurrences.of_loop(self.context, node, self._of_loops[node], self.active, Sweep):
                    self.accept(share)
            elif node in self._parts:
                self._when, gradient = choices.merged(self._parts[node])
                if node in labels.names and gradient.args:
                    labels.names.setdefault(gradient, f"grad_{labels.names[node]}")
                self._step(node, gradient)

    def gradient_of(self, node: Math) -> Math | None:
        return choices.only(*choices.merged(self._parts[node])) if node in self._parts else None

    def accept(self, share: Share) -> None:
        receiver, sums = share.receiver, self.context.sums
        if receiver not in self.active or share.gradient is ZERO:
            return
        if receiver not in self._own:
            self.passed_on.append(share)
            return
        if share.positions:
            gradient = sent_back(share.gradient, dict(share.positions), share.over, sums, self.context.op)
        else:
            gradient = sums.of_product(share.gradient, share.factors, share.over)
        self._parts.setdefault(receiver, []).append((share.when, gradient))

    def _give(self, receiver: Math, axes: frozenset[str], gradient: Math, *factors: Math) -> None:
        """The product stands for one at every index of `axes`."""
        self.accept(Share(receiver, gradient, factors, axes - receiver.axes, self._when))

    def _step(self, node: Math, gradient: Math) -> None:
        match node:
            case nodes.Pointwise("multiply" | "divide"):
                self._fraction(node, node, gradient)
            case nodes.Pointwise():
                for position, operand in enumerate(node.operands):
                    if operand in self.active and (partial := derivative(node, position)):
                        self._give(operand, node.axes, gradient, *([] if partial is Const(1.0) else [partial]))
            case nodes.Cast(value):
                self._give(value, node.axes, gradient)
            case nodes.Choice(_, then, otherwise):
                for side, holds in ((then, True), (otherwise, False)):
                    if (node.test, not holds) not in self._when:
                        when = choices.within(self._when, node, holds)
                        self.accept(Share(side, gradient, (), node.axes - side.axes, when))
            case nodes.Reduce("sum", _, term):
                self._fraction(node, term, gradient)
            case nodes.Reduce("mean", over, term):
                self._fraction(node, term, gradient, call("divide", gradient, volume(over)))
            case nodes.Reduce("prod", over, term):
                self._product(over, term, gradient)
            case nodes.Reduce(_, over, term):
                self.context.ties.append((term, node))
                is_best = call("equal", term, node)
                of_each = times(gradient, call("divide", 1, rules.reduce("sum", is_best, over)))
                self._give(term, term.axes, of_each, rules.convert(is_best, "float"))
            case nodes.Part(value, axis, position):
                parts = [gradient if each == position else ZERO for each in range(int(axis))]
                self._parts_of(value, parts)
            case nodes.Stack(parts):
                for position, part in enumerate(parts):
                    own = nodes.Part(gradient, node.axis, position) if node.axis in gradient.axes else gradient
                    self._give(part, node.axes - {node.axis}, own)
            case nodes.Take():
                self._take(node, gradient)
            case nodes.Scatter():
                self._scatter(node, gradient)
            case nodes.Scan():
                for share in recurrences.of_scan(self.context, node, gradient, self._when):
                    self.accept(share)
            case nodes.Final(loop) | nodes.History(loop):
                self._of_loops.setdefault(loop, {})[node] = self._when, gradient
            case nodes.Input() | nodes.Previous():
                pass
            case nodes.Const() | nodes.Scalar() | nodes.Index() | nodes.Convert() | nodes.Argsort():
                raise AssertionError("it has no float operand")
            case nodes.Item() | nodes.Step() | nodes.Loop():
                raise AssertionError("it is given no gradient")
            case _:
                assert_never(node)

    def _fraction(self, result: Math, term: Math, gradient: Math, of_term: Math | None = None) -> None:
        """`result` is the term, or its sum. A divisor's gradient comes from that, and needs no second sum."""
        factors, divisors = as_fraction(term, term.axes - result.axes)
        of_term = of_term or gradient
        for divisor in divisors:
            reciprocal = call("divide", 1, divisor)
            self._give(divisor, result.axes, gradient, result, call("negate", reciprocal))
            of_term = times(of_term, reciprocal)
        for factor in dict.fromkeys(factors):
            others = list(factors)
            others.remove(factor)
            repeats = factors.count(factor)
            self._give(factor, term.axes, times(of_term, Const(float(repeats))), *others)

    def _product(self, over: tuple[str, ...], term: Math, gradient: Math) -> None:
        """Each element's is the product of all the others, found without dividing since one may be zero."""
        others = []
        for position, axis in enumerate(over):
            inner = over[position + 1 :]
            others.append(recurrences.product_of_others(rules.reduce("prod", term, inner) if inner else term, axis))
        self._give(term, term.axes, gradient, *others)

    def _parts_of(self, value: Math, parts: list[Math]) -> None:
        """The gradients of a value's parts fill one stack, so that they are not added to each other's zeros."""
        given = self._parts.get(value, [])
        for position, (when, earlier) in enumerate(given):
            if when == self._when and isinstance(earlier, nodes.Stack) and len(earlier.parts) == len(parts):
                pairs = zip(earlier.parts, parts, strict=True)
                both = [b if a is ZERO else a if b is ZERO else call("add", a, b) for a, b in pairs]
                given[position] = when, rules.stack(both)
                return
        self._give(value, value.axes, rules.stack(parts))

    def _take(self, node: nodes.Take, gradient: Math) -> None:
        positions = dict(zip(node.along, node.indices, strict=True))
        if node.fill:
            self._give(node.fill, node.axes, gradient, call("invert", inside(positions)))
        over = node.axes - node.source.axes.difference(node.along)
        self.accept(Share(node.source, gradient, (), over, self._when, tuple(positions.items())))

    def _scatter(self, node: nodes.Scatter, gradient: Math) -> None:
        positions = dict(zip(node.along, node.indices, strict=True))
        own = node.sent.difference(node.over).union(node.along)

        def count(test: Math) -> Math:
            sent = axes_of([test, *node.indices])
            return rules.scatter("sum", test, sent.intersection(node.over), positions, None, drops=True)

        if node.fill:
            self._give(node.fill, node.axes, gradient, call("equal", count(Const(True)), 0))
        collected = read_at(self.context.sums.of_product(gradient, [], node.axes - own), positions)
        if node.how != "sum":
            best = replace(node, fill=nodes.identity_of(node.how, "float"))
            self.context.ties.append((node.value, best))
            is_best = call("both", call("equal", node.value, read_at(best, positions)), inside(positions))
            ties = call("maximum", read_at(count(is_best), positions), 1)
            collected = only_where(is_best, call("divide", collected, ties))
        self._give(node.value, node.sent, collected)
