"""A softmax of a product: its maximum and its sums, made together in one pass over blocks of columns.

Each sum is kept relative to the maximum so far, and is rescaled when that grows.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from opgen.loops.algebra import ZERO, call, rewritten, unchanged
from opgen.loops.statements import roots_of
from opgen.loops.values import Entry, Fold, Limit, Named, Outcome, Reduction, State, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import Blocks, in_blocks, value_in_blocks
from opgen.passes.cpu.products.factors import columns_for, panel_columns
from opgen.passes.cpu.products.masks import columns_to_visit, valid_columns
from opgen.passes.sides import is_float_sum
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Pointwise
from opgen.targets.target import Products

_MOST_FACTORS = 16


class WeightedSum(NamedTuple):
    """`sum(exp(scores - shift) * weights)`, and then each of `after`, which is a function and its right operand."""

    reduction: Reduction
    shift: Value
    weights: tuple[Value, ...]
    after: tuple[tuple[str, Value], ...]


class Chain(NamedTuple):
    axis: str
    maximum: Reduction
    sums: tuple[WeightedSum, ...]
    plain_sums: tuple[Reduction, ...]
    """Other sums of the products, which do not read the maximum, as a smoothed label's does not."""


def chain_along(version: Version, axis: str, rows: tuple[str, ...]) -> Chain | None:
    """None unless its reductions are all that use the products with these columns."""
    reductions = [value for value in version.values() if isinstance(value, Reduction)]
    products = {each for each in reductions if columns_for(each, rows, version.space) == axis}
    for maximum in reductions:
        is_maximum = (maximum.how, maximum.over, maximum.kind) == ("max", (axis,), "float")
        if not is_maximum or not _is_plain(maximum.terms[0], axis):
            continue
        sums = [each for each in reductions if each.over == (axis,) and is_float_sum(each)]
        weighted = filter(None, (_weighted_sum(each, maximum) for each in sums))
        plain = (each for each in sums if each.axes == maximum.axes and _is_plain(each.terms[0], axis))
        chain = Chain(axis, maximum, tuple(weighted), tuple(each for each in plain if products & set(walk([each]))))
        if chain.sums and products.intersection(walk(maximum.terms)) and products.isdisjoint(_outside(version, chain)):
            return chain
    return None


def _is_plain(value: Value, axis: str) -> bool:
    """Whether it can be computed for one block of the axis, knowing nothing of the others."""
    return not any(isinstance(each, Reduction) and axis in each.over and each.axes for each in walk([value]))


def _outside(version: Version, chain: Chain) -> list[Value]:
    parts = {each.reduction: (each.shift, *(operand for _, operand in each.after)) for each in chain.sums}
    inner: dict[Value, tuple[Value, ...]] = dict.fromkeys([chain.maximum, *chain.plain_sums], ())
    inner.update(parts.items())
    return walk(roots_of(version.body), lambda value: inner.get(value, value.args))


def _weighted_sum(reduction: Reduction, maximum: Reduction) -> WeightedSum | None:
    (axis,), (scores,) = maximum.over, maximum.terms
    shifts, weights, after = [], [], []
    pending = list(reduction.terms)
    for _ in range(_MOST_FACTORS):
        if not pending:
            break
        factor = pending.pop()
        uses_maximum = maximum in walk([factor])
        match factor:
            case Pointwise("exp", (Pointwise("subtract", (same, shift)),)) if same is scores and axis not in shift.axes:
                shifts.append(shift)
            case _ if not uses_maximum:
                weights.append(factor)
            case _ if axis not in factor.axes:
                after.append(("multiply", factor))
            case Pointwise("multiply", operands):
                pending += operands
            case Pointwise("divide", (dividend, divisor)) if axis not in divisor.axes:
                pending.append(dividend)
                after.append(("divide", divisor))
            case _:
                return None
    return None if pending or len(shifts) != 1 else WeightedSum(reduction, shifts[0], tuple(weights), tuple(after))


def with_running_maximum(version: Version, chain: Chain, rows: Blocks, sizes: Products) -> Version:
    labels, axis = version.labels, chain.axis
    outer = chain.maximum.axes - {rows.inner}
    weights = [weight for each in chain.sums for weight in each.weights]
    total, (whole_scores,) = version.space.extent(axis), chain.maximum.terms
    visited, bare = total, weights
    if not chain.plain_sums:
        valid, bare = valid_columns(version, whole_scores, weights, axis, rows)
        version, visited = columns_to_visit(version, whole_scores, bare, axis, rows, valid)
    limit = None if visited is total else Limit(f"{axis}_visible", outer)
    width = call(
        "block_length",
        total,
        Named("chained columns", sizes.chained_columns),
        panel_columns(sizes),
    )
    version, columns = in_blocks(version, (axis,), width, limit)

    def state_for(name: str, inner: frozenset[str]) -> State:
        return State(
            name, "float", (rows.inner, *version.space.ordered(inner - outer - {rows.inner})), outer | {columns.outer}
        )

    def named(name: str, value: Value, like: Value) -> Value:
        labels.names.setdefault(value, name)
        labels.lines.setdefault(value, labels.lines.get(like, ""))
        return value

    def for_all_rows(value: Value) -> Value:
        """In a loop of its own, so that one row's short steps do not wait for each other."""
        return Entry(Table(value, states[0].over))

    scores = value_in_blocks(version, whole_scores, columns)
    states = [state_for("highest", frozenset())]
    in_block = named("block_max", Reduction("max", (columns.inner,), (scores,)), chain.maximum)
    highest = named("next_highest", call("maximum", Entry(states[0]), for_all_rows(in_block)), chain.maximum)
    # Until a finite score comes, any shift serves but an infinite one.
    is_infinite = call("equal", call("abs", highest), Const(math.inf))
    shift = named("shift", call("where", is_infinite, Const(0.0), highest), chain.maximum)
    rescale = named("rescale", call("exp", call("subtract", Entry(states[0]), shift)), chain.maximum)
    powers = named("powers", call("exp_of_negative", call("subtract", scores, for_all_rows(shift))), chain.maximum)
    steps = [Table(highest, states[0].over)]
    for each in chain.sums:
        states.append(state := state_for("weighted" if each.weights else "total", each.reduction.axes))
        factors = (value_in_blocks(version, bare[weights.index(weight)], columns) for weight in each.weights)
        term = functools.reduce(functools.partial(call, "multiply"), factors, powers)
        part = named(f"block_{state.name}", Reduction("sum", (columns.inner,), (term,)), each.reduction)
        step = call("add", call("multiply", Entry(state), for_all_rows(rescale)), part)
        steps.append(Table(named(f"next_{state.name}", step, each.reduction), state.over))
    for plain in chain.plain_sums:
        states.append(state := state_for("sum", frozenset()))
        part = Reduction("sum", (columns.inner,), (value_in_blocks(version, plain.terms[0], columns),))
        steps.append(
            Table(named("next_sum", call("add", Entry(state), named("block_sum", part, plain)), plain), state.over)
        )
    starts = (Const(-math.inf), *(Const(0.0) for _ in states[1:]))
    fold = Fold(columns.outer, tuple(states), starts, tuple(steps), (limit, visited) if limit else None)

    known: dict[Value, Value] = {chain.maximum: Entry(Outcome(fold, 0))}
    known |= {each: Entry(Outcome(fold, at)) for at, each in enumerate(chain.plain_sums, 1 + len(chain.sums))}
    for position, each in enumerate(chain.sums, 1):
        gap = call("subtract", chain.maximum, each.shift)
        # A value less itself is 0 or NaN.
        scale = call("add", gap, Const(1.0)) if each.shift is chain.maximum else call("exp", gap)
        result = call("multiply", Entry(Outcome(fold, position)), scale)
        for function, operand in each.after:
            result = call(function, result, operand)
        # A sum of nothing is 0, whatever its factors would be.
        result = call("where", call("greater", total, ZERO), result, Const(0.0))
        known[each.reduction] = rewritten([result], unchanged, labels, known)[result]
    return version.rewritten(unchanged, known)
