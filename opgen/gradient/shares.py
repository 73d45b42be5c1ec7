"""What the rules of differentiation hand each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.gradient.choices import When
from opgen.gradient.rewriting import Rewriter
from opgen.gradient.terms import Sums
from opgen.naming import Namer
from opgen.runtime.python.math.nodes import Math
from opgen.spec.model import Op


@dataclass(frozen=True)
class Context:
    """What the sweeps of one op share."""

    op: Op
    rewriter: Rewriter
    sums: Sums
    namer: Namer
    same_sizes: dict[str, str] = field(default_factory=dict)
    """New axes, each with the one that it is as long as."""
    ties: list[tuple[Math, Math]] = field(default_factory=list)
    """Values that are compared with their own maximum or minimum, each with that."""


class Share(NamedTuple):
    """Part of a value's gradient: a product, summed over some axes. With `positions`, it was read at those."""

    receiver: Math
    gradient: Math
    factors: tuple[Math, ...]
    over: frozenset[str]
    when: When
    positions: tuple[tuple[str, Math], ...] = ()
