"""Evaluates a formula, on plain numbers or on any other kind of size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from ..model.attribute_checks import float32
from ..model.formulas import Formula
from ..model.names import code_name
from ..model.op import Op

_FUNCTIONS = {"+": "add", "-": "sub", "*": "mul", "//": "floordiv", "%": "mod", "neg": "neg"}
_FUNCTIONS |= {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_FUNCTIONS |= {"not": "not_", "and": "and_", "or": "or_", "minimum": "minimum", "maximum": "maximum"}
_EXTREMES = {"minimum": min, "maximum": max}

Apply = Callable[..., Any]
"""Takes the name of a function of `operator`, or `minimum` or `maximum`, and then its operands."""


def are_plain(*operands: Any) -> bool:
    return all(isinstance(operand, int | float | str) for operand in operands)


def apply_plain(name: str, *operands: Any) -> Any:
    if name in ("floordiv", "mod") and operands[1] == 0:
        raise ValueError("a formula divides by zero")
    result = _EXTREMES[name](operands) if name in _EXTREMES else getattr(operator, name)(*operands)
    if type(result) is int and not -(2**63) <= result < 2**63:
        raise ValueError("a formula overflows int64")
    return result


def evaluate(formula: Formula, values: Mapping[str, Any], apply: Apply = apply_plain) -> Any:
    """`values` has the sizes and the attributes. Operations on plain numbers never reach `apply`."""
    if formula.op == "literal":
        return float32(formula.value) if formula.type == "float" else formula.value
    if formula.op in ("size", "attribute"):
        return values[formula.value]
    first = evaluate(formula.args[0], values, apply)
    if formula.op == "item":
        if not -len(first) <= formula.value < len(first):
            name = code_name(formula.args[0].value)
            raise ValueError(f"attribute '{name}' must have an item {formula.value}, but has length {len(first)}")
        return first[formula.value]
    if (formula.op == "and" and first is False) or (formula.op == "or" and first is True):
        return first
    operands = [first, *(evaluate(arg, values, apply) for arg in formula.args[1:])]
    function = apply_plain if are_plain(*operands) else apply
    return function(_FUNCTIONS[formula.op], *operands)


def with_derived_sizes(op: Op, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """For making up a call: adds to its attributes and free sizes those that `dims` gives. Raises ValueError."""
    values = dict(chosen)
    for step in op.plan.steps:
        if isinstance(step, str):
            values[step] = evaluate(op.size_formulas[step], values)
            if values[step] < 0:
                raise ValueError(f"{op.name}: the size {step} must be at least 0, but is {values[step]}")
    return values
