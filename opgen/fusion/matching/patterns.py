"""An op's math for each way to call it: with some inputs omitted, and with each of its choices."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sympy

from opgen.fusion.matching.forms import Forms, Number, unguarded
from opgen.lang import rules
from opgen.lang.program import Program, Typing
from opgen.runtime.python.math.graph import walk, with_args
from opgen.runtime.python.math.nodes import Choice, Const, Convert, Index, Input, Loop, Math, Pointwise, Scalar
from opgen.runtime.python.shapes.evaluation import evaluate
from opgen.spec.model import Op

_MOST_WAYS = 32
# No tensor is this long.
_ENDLESS = 2**62
_MARGINS = {"less": (1, 1), "less_equal": (1, 0), "greater": (-1, 1), "greater_equal": (-1, 0)}


class Pattern(NamedTuple):
    op: Op
    outputs: dict[str, Math]
    attributes: dict[str, Any]
    """Those that are chosen already."""
    unequal: list[tuple[Number, Number]]
    """The math is this only where these differ."""
    is_guarded: bool


def number_of(op: Op, name: str) -> Number:
    if name.isdigit():
        return sympy.Integer(name)
    # A dummy's name would not do, since each use must give the same symbol.
    facts = {"integer": True, "positive": True} if name in op.sizes else {"real": True}
    return sympy.Symbol(f"op.{name}", **facts)


def patterns_of(program: Program) -> Iterator[Pattern]:
    """Those with more inputs first."""
    op = program.op
    omittable = [each.name for each in op.inputs if each.default is not None]
    omissions = (each for count in range(len(omittable) + 1) for each in itertools.combinations(omittable, count))
    choices = {
        each.name: each.choices or (False, True) for each in op.attributes if each.choices or each.type == "bool"
    }
    ways = ((omitted, chosen) for omitted in omissions for chosen in itertools.product(*choices.values()))
    seen = set()
    for omitted, chosen in itertools.islice(ways, _MOST_WAYS):
        for typing in program.typings:
            if not any(isinstance(each, Loop) for each in walk(typing.outputs.values())):
                pattern = _Specialising(op, omitted, dict(zip(choices, chosen, strict=True))).pattern(typing)
                if (key := tuple(pattern.outputs.values())) not in seen:
                    seen.add(key)
                    yield pattern


class _Specialising:
    def __init__(self, op: Op, omitted: tuple[str, ...], attributes: Mapping[str, Any]) -> None:
        self._op, self._omitted, self._attributes = op, omitted, attributes
        self._forms = Forms(lambda name: number_of(op, name))
        self._unequal: list[tuple[Number, Number]] = []

    def pattern(self, typing: Typing) -> Pattern:
        done: dict[Math, Math] = {}
        for node in walk(typing.outputs.values()):
            done[node] = self._simpler(with_args(node, done.__getitem__))
        outputs = {name: done[value] for name, value in typing.outputs.items()}
        is_guarded = any(unguarded(each) is not each for each in walk(outputs.values()))
        return Pattern(self._op, outputs, dict(self._attributes), self._unequal, is_guarded)

    def _simpler(self, node: Math) -> Math:
        match node:
            case Input(name, kind) if name in self._omitted:
                default = self._op.tensor(name).default
                assert isinstance(default, int | float)
                return Const(bool(default)) if kind == "bool" else rules.convert(Const(default), kind)
            case Scalar(formula) if not formula.sizes and self._attributes.keys() >= set(formula.attributes):
                value = evaluate(formula, self._attributes)
                return node if isinstance(value, str) else Const(bool(value) if node.kind == "bool" else value)
            case Convert(value, kind):
                return rules.convert(value, kind)
            case Choice(Const(test), a, b) | Pointwise("where", (Const(test), a, b)):
                return a if test else b
            case Pointwise("both" | "multiply", (Const(1), a) | (a, Const(1))):
                return a
            case Pointwise("add" | "either", (Const(0), a) | (a, Const(0))) | Pointwise("subtract", (a, Const(0))):
                return a
            case Pointwise("clip", (Const(value), Const(), high), "int") if value >= _ENDLESS:
                return high
            case Pointwise("minimum", (Const(value), a) | (a, Const(value)), "int") if value >= _ENDLESS:
                return a
            case Pointwise(function, (a, b)) if function in _MARGINS and a.kind == "int":
                return Const(True) if self._always(a, b, *_MARGINS[function]) else node
            case Pointwise("equal" | "not_equal" as function, (Scalar(formula) as a, Const() as b)):
                if formula.op == "attribute":
                    self._unequal.append((self._forms.number(a), self._forms.number(b)))
                    return Const(function == "not_equal")
        return node

    def _always(self, a: Math, b: Math, sign: int, margin: int) -> bool:
        indices = {each: sympy.Dummy() for each in walk([a, b]) if isinstance(each, Index)}
        low, high = (self._forms.expression(each, dict(indices.items())) for each in (a, b))
        if low is None or high is None:
            return False
        room = sympy.expand(sign * (high - low) - margin)
        for index, name in indices.items():
            if not (slope := room.diff(name)).is_number:
                return False
            room = room.subs(name, 0 if slope >= 0 else number_of(self._op, index.axis) - 1)
        return bool(room.is_nonnegative)
