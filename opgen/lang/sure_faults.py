"""Finds the run-time errors that no input can avoid."""

from __future__ import annotations

from collections import Counter

from opgen.runtime.python.math.nodes import Const, Index, Math, Pointwise, Reduce, Scalar, Take

# A sum of sizes and positions, each with its factor. The key is ("size", name), ("index", axis) or `_ONE`.
Linear = Counter[tuple[str, str]]
_ONE = ("one", "")
_DEEPEST = 8


def sure_fault(node: Math) -> tuple[str, str] | None:
    """What goes wrong whenever `node` is computed on axes that are not empty, and how to mend it."""
    match node:
        case Pointwise("floor_divide" | "modulo", (_, divisor), "int") if _constant(divisor) == 0:
            return "this divides an integer by zero", "change the divisor"
        case Pointwise("power", (_, exponent), "int") if (_constant(exponent) or 0) < 0:
            return "this raises an integer to a negative power", "write the exponent as a float, as in `-1.0`"
        case Pointwise("left_shift" | "right_shift", (_, count)) if not 0 <= (_constant(count) or 0) < 64:
            return "this shifts by a count outside 0 to 63", "change the count"
        case Take(_, along, indices, None):
            for axis, index in zip(along, indices, strict=True):
                if (position := _linear(index)) is not None and _leaves(position, axis):
                    return f"this reads outside the axis `{axis}`", "give `take` a `fill`, or `clip` the position"
        case Reduce("max" | "min" | "argmax" | "argmin" as how, over) if "0" in over and not node.may_be_empty:
            return f"this is the `{how}` of an empty axis", "reduce an axis that has elements"
    return None


def _constant(node: Math) -> int | None:
    terms = _linear(node)
    return terms[_ONE] if terms is not None and not any(terms[key] for key in terms if key != _ONE) else None


def _linear(node: Math, depth: int = 0) -> Linear | None:
    match node:
        case Const(value):
            return Counter({_ONE: int(value)})
        case Index(axis):
            return Counter({("index", axis): 1})
        case Scalar(formula) if formula.op == "size":
            return Counter({("size", formula.value): 1})
        case Pointwise("add" | "subtract" | "negate" | "multiply") if depth <= _DEEPEST:
            return _combined(node, depth)
    return None


def _combined(node: Pointwise[Math], depth: int) -> Linear | None:
    operands = [_linear(arg, depth + 1) for arg in node.args]
    left, right = operands[0], operands[-1]
    if left is None or right is None:
        return None
    if node.function == "negate":
        return _sum((left, -1))
    if node.function != "multiply":
        return _sum((left, 1), (right, 1 if node.function == "add" else -1))
    for terms, factor in ((left, right), (right, left)):
        if set(factor) <= {_ONE}:
            return _sum((terms, factor[_ONE]))
    return None


def _sum(*scaled: tuple[Linear, int]) -> Linear:
    total: Linear = Counter()
    for terms, factor in scaled:
        total.update({key: value * factor for key, value in terms.items()})
    return total


def _leaves(position: Linear, axis: str) -> bool:
    below = _sum((position, -1), (Counter({_ONE: 1}), -1))
    above = _sum((position, 1), (Counter({("size", axis): 1}), -1))
    return _always_reaches_zero(below) or _always_reaches_zero(above)


def _always_reaches_zero(terms: Linear) -> bool:
    """Whether the sum is 0 or more at some position, whatever the sizes are from 1 up."""
    highest: Linear = Counter()
    for (role, name), factor in terms.items():
        if role != "index":
            highest[role, name] += factor
        elif factor > 0 and name.isdigit():
            highest[_ONE] += factor * (int(name) - 1)
        elif factor > 0:
            highest.update({("size", name): factor, _ONE: -factor})
    return sum(highest.values()) >= 0 and all(factor >= 0 for key, factor in highest.items() if key != _ONE)
