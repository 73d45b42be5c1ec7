"""The typing rules of `compute`, apart from its syntax. Each makes a node, or raises `Violation`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from opgen.runtime.python.math.graph import Kind, axes_of
from opgen.runtime.python.math.nodes import (
    Argsort,
    Choice,
    Combine,
    Const,
    Convert,
    How,
    Item,
    Math,
    Pointwise,
    Reduce,
    Scan,
    Scatter,
    ScatterHow,
    Stack,
    Take,
    identity_of,
)
from opgen.runtime.python.math.primitives import ON_INTEGERS, OPERATORS, PRIMITIVES, Primitive

REDUCTIONS: tuple[How, ...] = get_args(How)
KIND_NAMES = {"bool": "a bool", "int": "an integer", "float": "a float"}
_COMPARE = "compare it, as in `x != 0`; beside `&` and `|`, put comparisons in parentheses"


class Violation(Exception):
    def __init__(self, message: str, help: str | None = None, operand: int | None = None) -> None:
        """`operand` is the position of the value at fault, if one is."""
        self.message, self.help, self.operand = message, help, operand


def convert(value: Math, kind: Kind) -> Math:
    if value.kind == kind:
        return value
    if isinstance(value, Const):
        return Const(float(value.value) if kind == "float" else int(value.value))
    return Convert(value, kind)


def widest(*kinds: Kind) -> Kind:
    return max(kinds, key=list(KIND_NAMES).index)


def _met(values: Iterable[Math], at_least: Kind) -> list[Math]:
    """The values, each converted to the widest kind among them."""
    values = list(values)
    return [convert(value, widest(at_least, *(value.kind for value in values))) for value in values]


def _need_bool(value: Math, what: str, operand: int) -> None:
    if value.kind != "bool":
        raise Violation(f"{what} must be a bool, but this is {KIND_NAMES[value.kind]}", _COMPARE, operand)


def pointwise(primitive: Primitive, operands: Sequence[Math]) -> Math:
    shown = f"`{primitive.symbol or primitive.name}`"
    if primitive.name == "stop_gradient" and operands[0].kind != "float":
        return operands[0]
    if primitive.rule in ("logic", "bits"):
        for position in (position for position, operand in enumerate(operands) if operand.kind == "float"):
            help = _COMPARE if primitive.rule == "logic" else "convert it, as in `cast(x, int64)`"
            if primitive.symbol == "^":
                help = "a power is `**`"
            raise Violation(f"an operand of {shown} must be a bool or an integer, but this is a float", help, position)
        if all(operand.kind == "bool" for operand in operands) and primitive.symbol not in ("<<", ">>"):
            if primitive.symbol == "^":
                return pointwise(PRIMITIVES["not_equal"], operands)
            primitive = OPERATORS[primitive.symbol or ""]
        else:
            primitive, operands = ON_INTEGERS[primitive.symbol], _met(operands, "int")
    elif primitive.rule == "select":
        _need_bool(operands[0], f"the condition of {shown}", 0)
        operands = [operands[0], *_met(operands[1:], "bool")]
    else:
        operands = _met(operands, "float" if primitive.rule in ("float", "test") else "int")
    first = operands[0]
    if primitive.rule == "rounding" and first.kind == "int":
        return first
    if primitive.name == "negate" and isinstance(first, Const) and first.value != -(2**63):
        return Const(-first.value)
    return Pointwise(primitive.name, tuple(operands), "bool" if primitive.gives_bool else operands[-1].kind)


def choice(test: Math, then: Math, otherwise: Math) -> Math:
    then, otherwise = _met([then, otherwise], "bool")
    return Choice(test, then, otherwise)


def reduce(how: How, value: Math, over: Iterable[str]) -> Math:
    if how in ("any", "all"):
        _need_bool(value, f"the operand of `{how}`", 0)
    else:
        [value] = _met([value], "float" if how == "mean" else "int")
    return Reduce(how, tuple(sorted(over)), value)


def reduce_from(how: How, value: Math, over: Iterable[str], initial: Math) -> Math:
    """A `max` or a `min` in which `initial` takes part."""
    value, initial = _met([value, initial], "int")
    best = Reduce(how, tuple(sorted(over)), value, may_be_empty=True)
    return best if initial is identity_of(how, value.kind) else pointwise(PRIMITIVES[f"{how}imum"], [best, initial])


def stack(parts: Sequence[Math]) -> Math:
    axis = str(len(parts))
    for position, part in enumerate(parts):
        if axis in part.axes:
            help = "a value cannot have one axis twice; unstack or reduce it first"
            raise Violation(f"`stack` makes the axis `{axis}`, which this value already has", help, position)
    return Stack(tuple(_met(parts, "bool")))


def _positions(indices: Mapping[str, Math]) -> tuple[Math, ...]:
    for position, index in enumerate(indices.values()):
        if index.kind == "float":
            help = "convert it, as in `cast(floor(i), int64)`"
            raise Violation("an index must be an integer, but this is a float", help, 1 + position)
    return tuple(convert(index, "int") for index in indices.values())


def take(source: Math, indices: Mapping[str, Math], fill: Math | None) -> Math:
    if fill:
        source, fill = _met([source, fill], "bool")
    return Take(source, tuple(indices), _positions(indices), fill)


def scatter(
    how: ScatterHow, value: Math, over: Iterable[str], indices: Mapping[str, Math], fill: Math | None, drops: bool
) -> Math:
    over = tuple(sorted(over))
    kept = axes_of([value, *indices.values()]).difference(over)
    for position, axis in enumerate(indices):
        if axis in kept:
            help = f"consume it too, as in `scatter_{how}(x, {axis}, {axis}=i)`, or name another axis"
            raise Violation(f"the result cannot get a new axis `{axis}`, since that one is kept", help, 1 + position)
    if how == "sum":
        [value] = _met([value], "int")
    else:
        value, fill = _met([value, fill or Const(0)], "int")
    return Scatter(how, over, tuple(indices), value, _positions(indices), fill, drops)


def argsort(value: Math, axis: str) -> Math:
    return Argsort(_met([value], "int")[0], axis)


def running(combine: Combine, axis: str, value: Math) -> Math:
    [value] = _met([value], "int")
    return Scan(axis, convert(Const(1), value.kind), value, identity_of(combine[:3], value.kind), combine)


def scan(axis: str, factor: Math, term: Math, initial: Math | None = None) -> Math:
    if initial and axis in initial.axes:
        raise Violation(f"`initial` comes before the first step, so it cannot have the axis `{axis}`", None, 2)
    factor, term, initial = _met([factor, term, initial or Const(0)], "int")
    return Scan(axis, factor, term, initial)


def is_fallible(node: Math) -> bool:
    """Whether computing this node can be a run-time error."""
    match node:
        case Pointwise("floor_divide" | "modulo", (_, divisor), "int"):
            return not isinstance(divisor, Const) or divisor.value == 0
        case Pointwise("power", (_, exponent), "int"):
            return not isinstance(exponent, Const) or exponent.value < 0
        case Pointwise("left_shift" | "right_shift", (_, count)):
            return not isinstance(count, Const) or not 0 <= count.value < 64
        case Take(fill=None) | Reduce("max" | "min" | "argmax" | "argmin", may_be_empty=False):
            return True
        case Scatter(drops=False) | Item():
            return True
    return False
