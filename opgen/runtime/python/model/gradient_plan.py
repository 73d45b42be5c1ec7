"""How an op's compiled gradient is run. The library holds this as JSON, beside the kernels."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple


class Stage(NamedTuple):
    """One kernel. It takes the op's inputs and then these tensors. Where it writes several, any may be left out."""

    reads: tuple[str, ...]
    writes: tuple[str, ...]


class Kept(NamedTuple):
    """A value that one stage leaves for later ones. A float has the type that the op computes with."""

    kind: str
    axes: tuple[str, ...]
    twin: str | None
    """The output that holds the same value, unless its dtype is narrower."""


class Plan(NamedTuple):
    has_saving: bool
    """Whether the first stage is the forward pass, which then writes the op's outputs and some kept values."""
    stages: tuple[Stage, ...]
    kept: dict[str, Kept]
    upstream: dict[str, str]
    """For each float output, the name of its gradient."""
    gradients: dict[str, str]
    """The same for each input on which an output depends. Two may share one, and it may be an output's."""
    roomy: Plan | None = None
    """One that keeps more and computes less, for the calls in which that is small. Its kernels follow these."""
    wanted_by: tuple[str, ...] = ()
    """If any, a roomy plan serves only the calls in which one of these inputs needs its gradient."""

    @staticmethod
    def read(text: bytes) -> Plan:
        return _typed(Plan(**json.loads(text)))

    def needed_for(self, inputs: Collection[str]) -> set[str]:
        """Every tensor that the gradients of these inputs take."""
        names = {self.gradients[name] for name in inputs if name in self.gradients}
        for stage in reversed(self.stages):
            if not names.isdisjoint(stage.writes):
                names.update(stage.reads)
        return names


def _typed(plan: Plan) -> Plan:
    return plan._replace(
        stages=tuple(Stage(*map(tuple, each)) for each in plan.stages),
        kept={name: Kept(*each) for name, each in plan.kept.items()},
        roomy=_typed(Plan(*plan.roomy)) if plan.roomy else None,
        wanted_by=tuple(plan.wanted_by),
    )
