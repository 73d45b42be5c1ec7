"""Moves the sums that read a scan's gradient into the loop that makes it, which then need not record every state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from opgen.gradient.recurrences import flipped, from_the_end, sliced
from opgen.gradient.rewriting import Rewriter
from opgen.gradient.terms import ZERO, call
from opgen.lang import rules
from opgen.runtime.python.math.graph import with_args
from opgen.runtime.python.math.nodes import Cast, Final, History, Loop, Math, Pointwise, Previous, Reduce


def sunk(roots: Sequence[Math], rewriter: Rewriter, is_small: Callable[[Math], bool]) -> Sequence[Math]:
    done: set[Loop] = set()
    while True:
        ordered = rewriter.bodies.walk(roots)
        loops = (each for each in ordered if isinstance(each, Loop) and len(each.records) == 1 and each not in done)
        if not (loop := next(loops, None)):
            return roots
        done.add(loop)
        if not is_small(History(loop, 0)) and (known := _into(loop, ordered, rewriter, is_small)):
            roots = rewriter.substituted(roots, known)
            done.update(
                each for value in known.values() for each in rewriter.bodies.walk([value]) if isinstance(each, Loop)
            )


def _into(loop: Loop, ordered: list[Math], rewriter: Rewriter, is_small: Callable[[Math], bool]) -> dict[Math, Math]:
    """What replaces each value that reads the loop. Empty if some large one would still have to be recorded."""
    axis, states, inner = loop.axis, flipped(History(loop, 0), loop.axis), rewriter.opened(loop)
    within: dict[Math, Math] = {states: inner.records[0]}
    later: set[Math] = {loop}
    records: dict[Math, Math] = {}
    sums: dict[Reduce, Math] = {}
    for node in ordered:
        operands = rewriter.bodies.operands(node)
        if not later.isdisjoint(operands):
            later.add(node)
        if History(loop, 0) in operands and node is not states:
            return {}
        if within.keys().isdisjoint(operands):
            continue
        if not isinstance(node, Pointwise | Cast | Reduce) or any(
            each in later.difference(within) for each in operands
        ):
            return {}
        here = {each: within.get(each) or sliced(each, axis, from_the_end(axis, inner.step)) for each in operands}
        if not isinstance(node, Reduce) or axis not in node.over:
            (records if is_small(node) else within)[node] = with_args(node, here.__getitem__)
        elif node.how == "sum":
            sums[node] = here[node.value]
        else:
            return {}
    if not records and not sums:
        return {}

    first, level = len(inner.previous), inner.step.level
    totals = [Previous(level, at, "float", tuple(sorted(term.axes))) for at, term in enumerate(sums.values(), first)]
    longer = replace(
        inner,
        previous=(*inner.previous, *totals),
        starts=(*inner.starts, *[ZERO] * len(totals)),
        nexts=(*inner.nexts, *(call("add", *pair) for pair in zip(totals, sums.values(), strict=True))),
        records=tuple(records.values()),
    )
    whole = rewriter.closed(longer)
    known: dict[Math, Math] = {Final(loop, at): Final(whole, at) for at in range(first)}
    known |= {node: flipped(History(whole, at), axis) for at, node in enumerate(records)}
    for at, total in enumerate(sums, first):
        rest = set(total.over) - {axis}
        known[total] = rules.reduce("sum", Final(whole, at), rest) if rest else Final(whole, at)
    return known
