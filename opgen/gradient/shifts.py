"""Finds a shift that changes no result, as a softmax's maximum. Its gradient would take a pass, and come to zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Cast, Choice, Const, Loop, Math, Pointwise, Reduce, Take

_MOST_TRIED = 32


class _Change(NamedTuple):
    """What adding `d` to the shift does to a value: it adds `rate * d`, or it multiplies by `exp(rate * d)`."""

    is_scaled: bool
    rate: int


_NONE = _Change(False, 0)


def idle_shifts(ordered: Sequence[Math], results: Sequence[Math], bodies: Bodies) -> set[Math]:
    subtracted = (each.operands for each in ordered if isinstance(each, Pointwise) and each.function == "subtract")
    shifts = [shift for value, shift in subtracted if shift.axes < value.axes and _is_a_maximum(shift)]
    return {shift for shift in list(dict.fromkeys(shifts))[:_MOST_TRIED] if _is_idle(shift, ordered, results, bodies)}


def _is_a_maximum(shift: Math) -> bool:
    reached = walk([shift], lambda node: node.args if isinstance(node, Pointwise) else ())
    return any(isinstance(node, Reduce) and node.how in ("max", "min") for node in reached)


def _is_idle(shift: Math, ordered: Sequence[Math], results: Sequence[Math], bodies: Bodies) -> bool:
    changes = {shift: _Change(False, 1)}
    for node in ordered:
        is_float = node.kind == "float" or isinstance(node, Loop)
        if node is shift or not is_float or changes.keys().isdisjoint(bodies.operands(node)):
            continue
        if (change := _change_of(node, [changes.get(arg, _NONE) for arg in node.args], shift.axes)) is None:
            return False
        if change.rate:
            changes[node] = change
    return changes.keys().isdisjoint(results)


def _change_of(node: Math, args: list[_Change], axes: frozenset[str]) -> _Change | None:
    """None if it is of neither form."""
    first = args[0]
    are_added, are_scaled = (all(each.is_scaled == form for each in args if each.rate) for form in (False, True))
    match node:
        case Pointwise("add" | "subtract" as function) if are_added:
            return _Change(False, first.rate + args[1].rate * (1 if function == "add" else -1))
        case Pointwise("multiply" | "divide" as function) if are_scaled:
            return _Change(True, first.rate + args[1].rate * (1 if function == "multiply" else -1))
        case Pointwise("add" | "subtract" | "minimum" | "maximum") if first == args[1]:
            return first
        case Pointwise("negate"):
            return first if are_scaled else _Change(False, -first.rate)
        case Pointwise("exp") if are_added:
            return _Change(True, first.rate)
        case Pointwise("log") if are_scaled:
            return _Change(False, first.rate)
        case Pointwise("where", (Pointwise("equal", (tested, Const(0))), _, kept)) if tested is kept and _is_mass(kept):
            # Where the mass is zero, so is all that it is a sum of.
            return None if args[1].rate else args[2]
        case Pointwise("where") | Choice():
            return _of_either(node.args[1:], args[1:])
        case Take(_, along, _, fill) if axes.isdisjoint(along):
            return _of_either([node.source, fill], [first, args[-1]]) if fill else first
        case Reduce(how, over) if axes.isdisjoint(over):
            return first if how in ("mean", "max", "min") or (how == "sum" and are_scaled) else None
        case Cast():
            return first
    return None


def _is_mass(value: Math) -> bool:
    match value:
        case Reduce("sum", _, Pointwise("exp")):
            return True
    return False


def _of_either(values: Sequence[Math], changes: Sequence[_Change]) -> _Change | None:
    changed = max(changes, key=lambda change: abs(change.rate))
    steady = [Const(0.0)] if changed.is_scaled else [Const(float("inf")), Const(float("-inf"))]
    fits = all(change == changed or value in steady for value, change in zip(values, changes, strict=True))
    return changed if fits else None
