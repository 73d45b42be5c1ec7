"""A group of nodes, and the call that can take its place."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from opgen.fusion.graph import Node
from opgen.fusion.lifting import Lifted
from opgen.fusion.sizes import Broadcast, Shape, Size, size_text


@dataclass(eq=False)
class Fusion:
    op: str
    nodes: list[Node]
    """In order. A move may be in several groups, and stays in the model if anything else reads it."""
    owned: frozenset[Node]
    """Those that no other group that is kept may have."""
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    assumptions: list[str]
    """What it rests on that the graph does not prove."""
    expanded: dict[int, Shape] = field(default_factory=dict)
    """Inputs that must be broadcast first."""


def _not_empty(size: Size) -> str:
    if size.is_Add and all(each.is_nonnegative for each in size.args):
        return f"the sizes {' and '.join(size_text(each.as_coeff_Mul()[1]) for each in size.args)} are not all 0"
    return f"the size {size_text(size)} is not 0"


def assumptions_of(lifted: Lifted) -> list[str]:
    alike: dict[object, dict[str, None]] = {}
    for equality in lifted.axes.assumed:
        for size in (equality.a, equality.b):
            texts = map(size_text, size.args if isinstance(size, Broadcast) else [size])
            alike.setdefault(lifted.axes.likely(size), {}).update(dict.fromkeys(texts))
    notes = [
        f"the sizes {' and '.join(sorted(sizes))} are equal, with none stretched from 1" for sizes in alike.values()
    ]
    notes += map(_not_empty, lifted.nonzero)
    facts = {place.tensor: lifted.model.facts[place.tensor] for place in lifted.values}
    return notes + [f"{name} has {len(it.shape or ())} axes" for name, it in facts.items() if it.is_rank_observed]
