"""Chooses which large values each of a gradient's two plans may keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from opgen.gradient.derive import Derived
from opgen.gradient.weights import Room, axes_of_scores, hidden_layers, operands_of_product, picked_layers
from opgen.lang.program import Program
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Math, Take
from opgen.spec.model import Op, Tensor


def least_room(derived: Derived) -> Room:
    forward = walk(derived.forward.outputs.values())
    # What is set against its own maximum is stored whole by any plan.
    compared = {value.axes for value, _ in derived.context.ties}
    whole = (axes for axes in hidden_layers(derived.op, forward) if axes in compared)
    return Room(derived.op, (*picked_layers(derived.op, forward), *whole))


def wider_room(
    op: Op, forward: Sequence[Math], stages: Sequence[Program], spanning: Mapping[Tensor, frozenset[str]]
) -> tuple[Room, tuple[str, ...]]:
    """For what the lean plan's later stages compute again. With the inputs that it serves, unless it serves all."""
    if hidden := (*hidden_layers(op, forward), *_of_computed_weights(op, forward, stages)):
        return Room(op, hidden), ()
    # A bias on the scores. An optional one is mostly a mask, which is not worth more kernels.
    scores = axes_of_scores(forward)
    biases = {tensor.name: axes for tensor, axes in spanning.items() if axes in scores and not tensor.omittable}
    return Room(op, tuple(dict.fromkeys(biases.values()))), tuple(biases)


def _of_computed_weights(op: Op, forward: Sequence[Math], stages: Sequence[Program]) -> list[frozenset[str]]:
    """The axes of those whose gradient is a large product, if several stages would each make it."""
    # What a window reads is many times its source, and would seldom fit.
    if any(isinstance(node, Take) for node in forward):
        return []
    counts = Counter(axes for each in stages for axes in hidden_layers(op, walk(each.typings[0].outputs.values())))
    made = {node.axes for node in forward if operands_of_product(node)}
    return [axes for axes, count in counts.items() if count > 1 and axes not in made]
