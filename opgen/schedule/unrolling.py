"""How many vectors one step of a vector loop covers."""

from __future__ import annotations

from opgen.lang.graph import Node
from opgen.schedule.costs import cost, is_scattered
from opgen.schedule.ir import Let, Loop, descend, operands, values_and_stores


def vectors_per_step(loop: Loop) -> int:
    """Several vectors a step hide latency, until their values no longer fit in registers."""
    statements = list(descend([loop]))
    accumulators = max(len(each.reductions) for each in statements if isinstance(each, Loop))
    innermost = [
        each
        for each in statements
        if isinstance(each, Loop) and not any(isinstance(inner, Loop) for inner in each.body)
    ]
    heaviest = max(sum(cost(each.value) for each in inner.body if isinstance(each, Let)) for inner in innermost)
    if innermost == [loop] and any(is_scattered(each, loop.axis) for each in values_and_stores(loop)):
        return 1
    if accumulators > 6 or heaviest > 150:
        return 1
    return 2 if accumulators > 2 or heaviest > 60 or _most_live(loop) > 3 else 4


def _most_live(loop: Loop) -> int:
    """How many vectors that are read more than once the loop's own statements hold at a time."""
    readers: dict[Node, list[int]] = {}
    for position, statement in enumerate(loop.body):
        for node in operands(statement):
            if loop.axis in node.axes and node.op != "index":
                readers.setdefault(node, []).append(position)
    spans = [(places[0], places[-1]) for places in readers.values() if len(places) > 1]
    return max((sum(first <= start <= last for first, last in spans) for start, _ in spans), default=0)
