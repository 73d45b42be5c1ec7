"""Simplifies math by small rules. None changes a value, NaN and the sign of zero included, or hides an error."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from opgen.lang import rules
from opgen.lang.labels import Labels
from opgen.runtime.python.math.graph import walk, with_args
from opgen.runtime.python.math.nodes import (
    Cast,
    Choice,
    Const,
    Convert,
    Index,
    Loop,
    Math,
    Part,
    Pointwise,
    Stack,
    Take,
)
from opgen.runtime.python.math.primitives import PRIMITIVES

Rule = Callable[["Math"], "Math | None"]

_LARGEST_EXPANDED_POWER = 4
_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "ceiling_divide": lambda size, part: -(-size // part),
    "negate": operator.neg,
    "minimum": min,
    "maximum": max,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "both": operator.and_,
    "either": operator.or_,
    "invert": operator.not_,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "bit_not": operator.invert,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
}


def _call(function: str, *operands: Math) -> Math:
    return rules.pointwise(PRIMITIVES[function], operands)


def exact_constant(function: str, operands: tuple[Any, ...]) -> Const | None:
    """A primitive of integer or bool constants. Floats are left, since their rounding depends on the kernel's type."""
    if function not in _EXACT or not all(isinstance(each, Const) and each.kind != "float" for each in operands):
        return None
    if function in ("floor_divide", "modulo", "ceiling_divide") and operands[1].value == 0:
        return None
    if function.endswith("_shift") and not 0 <= operands[1].value < 64:
        return None
    result = _EXACT[function](*(each.value for each in operands))
    return Const(result) if -(2**63) <= result < 2**63 else None


def fold_constants(node: Math) -> Math | None:
    """`2 + 3` is `5`."""
    return exact_constant(node.function, node.operands) if isinstance(node, Pointwise) else None


def drop_neutral_operand(node: Math) -> Math | None:
    """`x * 1` is `x`. A float plus 0 is not, since that turns -0.0 into 0.0."""
    match node:
        case Pointwise("multiply" | "both", (x, Const(1)) | (Const(1), x)) | Pointwise("divide", (x, Const(1))):
            return x
        case Pointwise("add" | "either", (x, Const(0)) | (Const(0), x), "int" | "bool"):
            return x
        case Pointwise("subtract", (x, zero)) if zero in (Const(0), Const(0.0)):
            return x
    return None


def cancel_negations(node: Math) -> Math | None:
    """`-(-x)` is `x`, and so is `~(~x)`."""
    match node:
        case Pointwise("negate", (Pointwise("negate", (x,)),)) | Pointwise("invert", (Pointwise("invert", (x,)),)):
            return x
    return None


def absorb_negation(node: Math) -> Math | None:
    """`a + -b` is `a - b`, and `a - -b` is `a + b`."""
    match node:
        case Pointwise("add", (a, Pointwise("negate", (b,))) | (Pointwise("negate", (b,)), a)):
            return _call("subtract", a, b)
        case Pointwise("subtract", (a, Pointwise("negate", (b,)))):
            return _call("add", a, b)
    return None


def expand_small_power(node: Math) -> Math | None:
    """`x ** 3` is `x * x * x`. This alone may change the last bit."""
    match node:
        case Pointwise("power", (x, Const(exponent))) if exponent in range(1, _LARGEST_EXPANDED_POWER + 1):
            return functools.reduce(functools.partial(_call, "multiply"), [x] * int(exponent))
    return None


def multiply_by_exact_reciprocal(node: Math) -> Math | None:
    """`x / 4` is `x * 0.25`."""
    match node:
        case Pointwise("divide", (x, Const(divisor))) if math.frexp(divisor)[0] == 0.5 and 2**-64 < divisor < 2**64:
            return _call("multiply", x, Const(1 / divisor))
    return None


def decide_selection(node: Math) -> Math | None:
    """`where(True, a, b)` is `a`, and so is `where(test, a, a)`."""
    match node:
        case Pointwise("where", (test, then, otherwise)) | Choice(test, then, otherwise):
            if isinstance(test, Const):
                return then if test.value else otherwise
            if then is otherwise:
                return then
    return None


def swap_inverted_selection(node: Math) -> Math | None:
    """`where(~test, a, b)` is `where(test, b, a)`."""
    match node:
        case Pointwise("where", (Pointwise("invert", (test,)), then, otherwise)):
            return _call("where", test, otherwise, then)
    return None


def drop_repeated_operation(node: Math) -> Math | None:
    """`maximum(x, x)` is `x`, and `abs(abs(x))` is `abs(x)`."""
    match node:
        case Pointwise("minimum" | "maximum" | "both" | "either", (a, b)) if a is b:
            return a
        case Pointwise("abs", (Pointwise("abs") as inner,)):
            return inner
        case Pointwise("floor" | "ceil" | "round", (Pointwise("floor" | "ceil" | "round") as inner,)):
            return inner
        case Cast(Cast(_, first) as inner, second) if first == second:
            return inner
    return None


def unstack_stack(node: Math) -> Math | None:
    """The first part of `stack(a, b)` is `a`."""
    match node:
        case Part(Stack(parts) as stack, axis, position) if axis == stack.axis:
            return parts[position]
    return None


def drop_take_in_place(node: Math) -> Math | None:
    """`take(x, N=index(N))` is `x`."""
    match node:
        case Take(source, along, indices) if indices == tuple(map(Index, along)):
            return source
    return None


RULES: tuple[Rule, ...] = (
    fold_constants,
    drop_neutral_operand,
    cancel_negations,
    absorb_negation,
    expand_small_power,
    multiply_by_exact_reciprocal,
    decide_selection,
    swap_inverted_selection,
    drop_repeated_operation,
    unstack_stack,
    drop_take_in_place,
)


def simplify(outputs: Mapping[str, Math], labels: Labels, chosen: tuple[Rule, ...] = RULES) -> dict[str, Math]:
    done: dict[Math, Math] = {}
    for node in walk(outputs.values()):
        done[node] = _simplified(_rebuilt(node, done), chosen)
        if done[node].args:
            labels.inherit(node, done[node])
    return {name: done[value] for name, value in outputs.items()}


def _rebuilt(node: Math, done: Mapping[Math, Math]) -> Math:
    """Some operations read differently once an operand has become a constant."""
    match rebuilt := with_args(node, done.__getitem__):
        case Convert(value, kind):
            return rules.convert(value, kind)
        case Pointwise("negate", operands):
            return _call("negate", *operands)
        case Pointwise("power", (Const(), Const(exponent)), "int") if exponent < 0:
            return node
    return rebuilt


def _simplified(node: Math, chosen: tuple[Rule, ...]) -> Math:
    for rule in chosen:
        if (result := rule(node)) is not None and _can_stand_for(result, node):
            return _simplified(result, chosen)
    return node


def _can_stand_for(result: Math, node: Math) -> bool:
    # `compute` cannot write a conversion that no operation asks for.
    is_bare = isinstance(result, Convert) or {type(arg) for arg in result.args} == {Convert}
    if is_bare or result.axes != node.axes:
        return False
    kept = {result, *result.args}
    dropped = [arg for arg in node.args if arg not in kept]
    lost = walk(dropped, lambda each: [] if each in kept else each.args)
    # The level of a loop counts on those that it reaches.
    return not any(rules.is_fallible(each) or isinstance(each, Loop) for each in lost)
