"""Finds the columns that a test of positions hides from a whole block of rows, as a causal mask does."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from opgen.lang.guards import guarded_product
from opgen.loops.algebra import ONE, TRUE, ZERO, at, call, can_fail, every, is_call, where
from opgen.loops.linear import linear
from opgen.loops.space import Axis
from opgen.loops.values import WHOLE_LOOPS, Named, Reduction, Value
from opgen.loops.version import Version
from opgen.passes.blocks import Blocks, value_in_blocks
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index, Pointwise, Scalar, Scan

_MOST_TESTS, _DEEPEST = 16, 8
_HIDDEN = Const(-math.inf)
_OPPOSITES = {"less": "greater_equal", "less_equal": "greater", "greater": "less_equal", "greater_equal": "less"}
# Sums of a few integers within these bounds do not wrap.
_LARGEST_SAFE, _LARGEST_SLOPE = Named("largest safe", 2**61), 2**16


def valid_columns(
    version: Version, scores: Value, weights: list[Value], axis: str, rows: Blocks
) -> tuple[Value, list[Value]]:
    """Where one count ends both the scores and every weight, as in a cache: that, and the weights up to it."""
    for test in _tests(scores):
        if not weights or not (count := _count_in(test, axis, rows)):
            continue
        bare = [each.args[1] for each in weights if is_call(each, "where") and each.args[::2] == (test, Const(0.0))]
        if len(bare) == len(weights) and not any(map(can_fail, [scores, *weights])):
            return call("clip", count, ZERO, version.space.extent(axis)), bare
    return version.space.extent(axis), weights


def columns_to_visit(
    version: Version, scores: Value, weights: list[Value], axis: str, rows: Blocks, total: Value
) -> tuple[Version, Value]:
    """How many of `total` columns the current block of rows needs. A hidden weight that is not finite counts."""
    ends = [end for test in _tests(scores) if (end := _end(test, axis, rows.inner))]
    if not ends or any(map(can_fail, [scores, *weights])) or any(rows.inner in weight.axes for weight in weights):
        return version, total
    labels = version.labels

    def at_row(value: Value, row: Value) -> Value:
        return at(value, rows.inner, row, labels)

    # No row hides a column before the very first row's end. That holds for every row only if none of them wraps.
    def of_all_rows(value: Value) -> list[Value]:
        last = call("subtract", version.space.volume(rows.positions), ONE)
        return [at(at_row(value, row), rows.outer, ZERO, labels) for row in (ZERO, last)]

    never_wraps = every(_is_safe(each) for _, parts in ends for part in parts for each in of_all_rows(part))
    start = where(never_wraps, of_all_rows(_least([end for end, _ in ends], total))[0], ZERO)
    labels.names.setdefault(start, "first_hidden")
    hidden = Blocks("", f"{axis} hidden", {axis: call("add", start, Index(f"{axis} hidden"))})
    count = call("subtract", total, start)
    space = version.space.with_axis(Axis(hidden.inner, count, version.space.extent(axis)), before=axis)
    version = replace(version, space=space)
    finite: list[Value] = []
    for weight in weights:
        test = call("less", call("abs", value_in_blocks(version, weight, hidden)), Const(math.inf))
        over = space.ordered(test.axes - scores.axes)
        finite.append(Reduction("all", over, (test,), count.axes) if over else test)
        labels.names.setdefault(finite[-1], "hidden_are_finite")
    return version, where(every(finite), _end_of_block(version, ends, rows, total), total)


def columns_seen(version: Version, terms: list[Value], axis: str, rows: Blocks) -> tuple[Value | None, list[Value]]:
    """For the current block of rows, a column from which on every term is zero, and the tests that hold up to it."""
    first, *others = (list(_comparisons(_needed_for(term))) for term in terms)
    shared = dict.fromkeys(test for test in first if all(test in each for each in others))
    counts = {test: count for test in shared if (count := _count_in(test, axis, rows))}
    ends = [end for test in shared if test not in counts and (end := _end(test, axis, rows.inner))]
    total = version.space.extent(axis)
    found = [*counts.values(), *([_end_of_block(version, ends, rows, total)] if ends else [])]
    return _least(found, total) if found else None, list(counts)


def _count_in(test: Pointwise[Value], axis: str, rows: Blocks) -> Value | None:
    """The `n` of `index(K) < n`, if all the rows have the same."""
    low, count = test.operands if test.function == "less" else test.operands[::-1]
    is_count = test.function in ("less", "greater") and low is Index(axis) and _is_known_early(count)
    return count if is_count and count.axes.isdisjoint([axis, rows.inner]) else None


def _needed_for(value: Value, depth: int = _DEEPEST) -> list[tuple[Value, bool]]:
    """Tests, each with what it must give for the value not to be zero."""
    if not depth:
        return []
    if guarded := guarded_product(value):
        return [test for factor in guarded[1] for test in _needed_for(factor, depth - 1)]
    match value:
        case Pointwise("where", (test, kept, Const(0))):
            return [(test, True), *_needed_for(kept, depth - 1)]
        case Pointwise("where", (test, Const(0), kept)):
            return [(test, False), *_needed_for(kept, depth - 1)]
        case Pointwise("negate", (kept,)):
            return _needed_for(kept, depth - 1)
        case Pointwise("multiply", (kept, Const(factor))) if math.isfinite(factor):
            return _needed_for(kept, depth - 1)
    return []


def _least(values: list[Value], total: Value) -> Value:
    return call("clip", functools.reduce(functools.partial(call, "minimum"), values), ZERO, total)


def _end_of_block(version: Version, ends: list[tuple[Value, tuple[Value, Value]]], rows: Blocks, total: Value) -> Value:
    last_row = call("subtract", version.space.extent(rows.inner), ONE)

    def last_end(end: Value, parts: tuple[Value, Value]) -> Value:
        at_ends = (at(part, rows.inner, row, version.labels) for part in parts for row in (ZERO, last_row))
        return where(every(map(_is_safe, at_ends)), at(end, rows.inner, last_row, version.labels), total)

    return _least([last_end(*each) for each in ends], total)


def _tests(scores: Value) -> Iterator[Pointwise[Value]]:
    """Comparisons that must all hold for a score to be seen."""
    pending: list[tuple[Value, bool]] = []
    while isinstance(scores, Pointwise) and scores.function == "where" and _HIDDEN in scores.operands[1:]:
        test, then, otherwise = scores.operands
        pending.append((test, otherwise is _HIDDEN))
        scores = then if otherwise is _HIDDEN else otherwise
    return _comparisons(pending)


def _comparisons(pending: list[tuple[Value, bool]]) -> Iterator[Pointwise[Value]]:
    """Those of integers that hold if each test gives what stands beside it."""
    for test, holds in pending:
        match test:
            case Pointwise("both" | "either" as function, operands) if (function == "both") == holds:
                if len(pending) < _MOST_TESTS:
                    pending += [(operand, holds) for operand in operands]
            case Pointwise("invert", (operand,)):
                pending.append((operand, not holds))
            case Pointwise(function, operands) if function in _OPPOSITES and operands[0].kind == "int":
                yield Pointwise(function if holds else _OPPOSITES[function], operands, "bool")


def _end(test: Pointwise[Value], axis: str, rows: str) -> tuple[Value, tuple[Value, Value]] | None:
    """The first column that fails the test, if that never falls from row to row; and the two parts that it is from."""
    low, high = test.operands if test.function.startswith("less") else test.operands[::-1]
    if not ((left := linear(low, [axis])) and (right := linear(high, [axis]))):
        return None
    is_gentle = all(isinstance(each, Const) and abs(each.value) < _LARGEST_SLOPE for each in left.slopes.values())
    if left.minus(right).slopes.get(axis) is not ONE or not is_gentle:
        return None
    end = call("subtract", right.rest, left.rest)
    if _direction(end, rows) not in (0, 1) or not _is_known_early(end):
        return None
    return call("add", end, ONE) if test.function.endswith("equal") else end, (left.rest, right.rest)


def _is_known_early(value: Value) -> bool:
    return not any(isinstance(each, (*WHOLE_LOOPS, Scan)) for each in walk([value]))


def _direction(value: Value, axis: str, depth: int = 12) -> int | None:
    """1 if it never falls along the axis, -1 if it never rises, 0 if it lacks the axis, and None if that is unknown."""
    if axis not in value.axes or isinstance(value, Index):
        return int(axis in value.axes)
    if not depth or not isinstance(value, Pointwise) or len(value.operands) != 2:
        return None
    left, right = (_direction(operand, axis, depth - 1) for operand in value.operands)
    if left is None or right is None:
        return None
    if value.function in ("add", "subtract"):
        right = right if value.function == "add" else -right
        return None if left * right < 0 else left or right
    is_scaled = value.function in ("multiply", "floor_divide") and _is_count(value.operands[1])
    return left if is_scaled else None


def _is_count(value: Value) -> bool:
    if isinstance(value, Const):
        return 0 <= value.value < _LARGEST_SLOPE
    return isinstance(value, Scalar) and value.formula.op == "size"


def _is_safe(part: Value) -> Value:
    """Sizes, positions and small numbers are. Attributes and data must be tested."""
    leaves = [value for value in walk([part]) if not isinstance(value, Pointwise)]
    if all(isinstance(leaf, Index | Named) or _is_count(leaf) or leaf is Const(-1) for leaf in leaves):
        return TRUE
    return call("both", call("less", part, _LARGEST_SAFE), call("greater", part, call("negate", _LARGEST_SAFE)))
