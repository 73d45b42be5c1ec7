"""The ways to read a value as a number, as a product and as a sum."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import sympy

from opgen.fusion.snippets import math
from opgen.runtime.python.math.nodes import Cast, Const, Convert, Math, Pointwise, Reduce, Scalar

Number: TypeAlias = Any
"""A SymPy expression, which may have sizes and attributes."""
_HALF = sympy.Rational(1, 2)
_ARITHMETIC: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "negate": operator.neg,
    "power": operator.pow,
    "sqrt": sympy.sqrt,
    "rsqrt": lambda a: a**-_HALF,
    "minimum": sympy.Min,
    "maximum": sympy.Max,
    "clip": lambda a, low, high: sympy.Min(sympy.Max(a, low), high),
}


class Summed(NamedTuple):
    """A sum of a product, each of whose factors varies along the sum."""

    over: frozenset[str]
    factors: Factors

    @property
    def axes(self) -> frozenset[str]:
        return frozenset().union(*(base.axes for base, _ in self.factors)) - self.over


Factors: TypeAlias = "tuple[tuple[Math | Summed, Number], ...]"
"""Each with its power."""
Product: TypeAlias = tuple[Number, Factors]
Terms: TypeAlias = "tuple[tuple[int, Math], ...]"
"""Each with its sign."""


def leaves_in(factors: Factors) -> int:
    return sum(leaves_in(base.factors) if isinstance(base, Summed) else max(1, int(abs(p))) for base, p in factors)


def _merged(factors: Factors) -> Factors:
    powers: dict[Math | Summed, Number] = {}
    for base, power in factors:
        powers[base] = powers.get(base, 0) + power
    return tuple(powers.items())


def _raised(product: Product, power: Number) -> Product:
    return product[0] ** power, tuple((base, own * power) for base, own in product[1])


def unguarded(node: Math) -> Math:
    """Without a test that only gives a value to the softmax of a row in which all is masked."""
    match node:
        case Pointwise("where", (Pointwise("isnan", (tested,)), Const(0), value)) if tested is value:
            return value if isinstance(value, Pointwise) and _is_normalised(value) else node
        case Pointwise("where", (Pointwise("equal", (tested, Const(bound))), Const(), value)) if tested is value:
            if (_is_peak(value) and bound == float("-inf")) or (_is_total(value) and bound == 0):
                return value
    return node


def _is_peak(node: Math) -> bool:
    is_held = isinstance(node, Pointwise) and node.function == "stop_gradient"
    return _is_peak(node.args[0]) if is_held else isinstance(node, Reduce) and node.how == "max"


def _is_total(node: Math) -> bool:
    match node:
        case Reduce("sum", _, Pointwise("exp", (Pointwise("subtract", (_, peak)),))):
            return _is_peak(unguarded(peak))
    return False


def _is_normalised(node: Math) -> bool:
    match node:
        case Pointwise("multiply", (powers, Pointwise("divide", (Const(1), total)))) | Pointwise(
            "divide", (powers, total)
        ):
            return _is_total(total) and total.args[0] is powers
    return False


class Forms:
    """Of one side of a match."""

    def __init__(self, number_of: Callable[[str], Number], stops: Container[Math] = (), drops_guards: bool = False):
        """`number_of` gives a size or an attribute. A value among `stops` may also be left whole."""
        self.number_of, self.stops, self._drops_guards = number_of, stops, drops_guards
        self._numbers: dict[Math, Number | None] = {}

    def plain(self, node: Math) -> Math:
        """Without what changes no value, or only rounds it. `relu` is the maximum that it equals."""
        match node:
            case Pointwise("stop_gradient", (inner,)) | Convert(inner):
                return self.plain(inner)
            case Cast(inner, _, "float"):
                return self.plain(inner)
            case Pointwise("where", (Pointwise("less_equal", (tested, Const(0))), Const(0), kept)) if tested is kept:
                return math("maximum(x, 0)", x=kept)
        return self.plain(bare) if self._drops_guards and (bare := unguarded(node)) is not node else node

    def number(self, node: Math) -> Number | None:
        if node not in self._numbers:
            self._numbers[node] = None if node.axes else self.expression(node, {})
        return self._numbers[node]

    def expression(self, node: Math, unknowns: Mapping[Math, Number], depth: int = 12) -> Number | None:
        """None unless it is arithmetic on numbers and on these."""
        if node in unknowns or (node := self.plain(node)) in unknowns:
            return unknowns[node]
        match node:
            case Const(value) if value == value:
                return sympy.Integer(int(value)) if abs(value) < 2**63 and value == int(value) else sympy.Float(value)
            case Scalar(formula) if formula.op in ("size", "attribute"):
                return self.number_of(formula.value)
            case Pointwise(function, operands) if function in _ARITHMETIC and depth:
                found = [self.expression(each, unknowns, depth - 1) for each in operands]
                return None if any(each is None for each in found) else _ARITHMETIC[function](*found)
        return None

    def products(self, node: Math, room: int) -> Iterator[Product]:
        """Each way with at most `room` leaves, those that open the most first."""
        if (number := self.number(node)) is not None:
            yield number, ()
        elif room > 0:
            opened = self._opened(self.plain(node), room)
            yield from opened or ()
            if opened is None or node in self.stops:
                yield sympy.Integer(1), ((node, 1),)

    def is_product(self, node: Math) -> bool:
        return self._opened(self.plain(node), 0) is not None

    def _opened(self, node: Math, room: int) -> Iterator[Product] | None:
        match node:
            case Pointwise("multiply" | "divide" as function, (a, b)):
                return self._of_two(a, b, 1 if function == "multiply" else -1, room)
            case Pointwise("negate", (a,)):
                return ((-number, factors) for number, factors in self.products(a, room))
            case Pointwise("power", (a, Const(power))) if power in (-3, -2, -1, 2, 3, 4):
                return (_raised(each, int(power)) for each in self.products(a, room))
            case Pointwise("power", (a, Const(power))) if abs(power) == 0.5:
                return iter([(sympy.Integer(1), ((a, _HALF if power > 0 else -_HALF),))])
            case Pointwise("sqrt" | "rsqrt" as function, (a,)):
                return iter([(sympy.Integer(1), ((a, _HALF if function == "sqrt" else -_HALF),))])
            case Pointwise("add", (Const(1), Pointwise("tanh", (a,))) | (Pointwise("tanh", (a,)), Const(1))):
                return iter([(sympy.Integer(2), ((math("sigmoid(2 * a)", a=a), 1),))])
            case Pointwise("add", (Const(1), Pointwise("exp", (a,))) | (Pointwise("exp", (a,)), Const(1))):
                return iter([(sympy.Integer(1), ((math("sigmoid(-a)", a=a), -1),))])
            case Reduce("sum" | "mean"):
                return self._of_sum(node, room)
        return None

    def _of_two(self, a: Math, b: Math, power: int, room: int) -> Iterator[Product]:
        for number, factors in self.products(a, room):
            for other in self.products(b, room - leaves_in(factors)):
                more, others = _raised(other, power)
                yield number * more, _merged(factors + others)

    def _of_sum(self, node: Reduce, room: int) -> Iterator[Product]:
        over = frozenset(node.over)
        count = sympy.prod(map(self.number_of, over)) if node.how == "mean" else 1
        for number, factors in self.products(node.value, room):
            outside = tuple(each for each in factors if over.isdisjoint(each[0].axes))
            inside = tuple(each for each in factors if each not in outside)
            yield number / count, (*outside, (Summed(over, inside), 1))

    def sums(self, node: Math, room: int, sign: int = 1) -> Iterator[tuple[Number, Terms]]:
        """As a number plus at most `room` terms."""
        if (number := self.number(node)) is not None:
            yield sign * number, ()
            return
        bare = self.plain(node)
        is_sum = isinstance(bare, Pointwise) and bare.function in ("add", "subtract")
        if isinstance(bare, Pointwise) and is_sum and room > 0:
            for first, terms in self.sums(bare.args[0], room, sign):
                for second, more in self.sums(
                    bare.args[1], room - len(terms), sign if bare.function == "add" else -sign
                ):
                    yield first + second, terms + more
        if room > 0 and (not is_sum or node in self.stops):
            yield sympy.Integer(0), ((sign, node),)
