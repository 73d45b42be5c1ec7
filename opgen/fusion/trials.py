"""Runs each group alone on the model's real tensors, as it was and as its op, for its values and its time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from opgen.fusion.inference import Inferred
from opgen.fusion.plan import Fusion
from opgen.fusion.rewriting import model_of_group
from opgen.fusion.workbench import Workbench
from opgen.running.differences import differences, tolerance_for
from opgen.running.sessions import Feed, Refusal, paired_times, results_of, time_of
from opgen.verify.timing import bound_call

_SECONDS = 0.15


@dataclass(eq=False)
class Trial:
    """Groups with one op and the same sizes. The first stands for all."""

    fusions: list[Fusion]
    before: float | None = None
    after: float | None = None
    dropped: str | None = None
    """Why, if they are."""

    @property
    def op(self) -> str:
        return self.fusions[0].op

    @property
    def gain(self) -> float:
        """Of one group, in seconds."""
        return self.before - self.after if self.before and self.after and not self.dropped else 0


def trials_of(model: Inferred, fusions: Sequence[Fusion]) -> list[Trial]:
    alike: dict[Hashable, list[Fusion]] = {}
    for fusion in dict.fromkeys(fusions):
        tensors = [model.facts[name] for name in fusion.inputs if name]
        sizes = tuple((each.dtype, each.is_constant, model.samples.shape(each.shape or ())) for each in tensors)
        whole = tuple(value for value in fusion.attributes.values() if not isinstance(value, float))
        alike.setdefault((fusion.op, sizes, whole, *(node.op for node in fusion.nodes)), []).append(fusion)
    return list(map(Trial, alike.values()))


class Alone:
    def __init__(self, model: Inferred, bench: Workbench, trials: Sequence[Trial], feed: Feed, domain: str) -> None:
        self._model, self._bench = model, bench
        self._parts = {each: [model_of_group(model, each.fusions[0], it) for it in (None, domain)] for each in trials}
        names = [given.name for parts in self._parts.values() for part in parts for given in part.graph.input]
        self._tensors = bench.tensors(model.graph.model, names, feed)

    def _started(self, trial: Trial, is_fused: bool, is_optimised: bool = True) -> tuple[Any, Feed]:
        part = self._parts[trial][is_fused]
        feed = {each.name: self._tensors[each.name] for each in part.graph.input}
        return self._bench.session(part, is_optimised), feed

    def _call(self, trial: Trial, is_fused: bool) -> Callable[[], object]:
        return bound_call(*self._started(trial, is_fused))[0]

    def estimate(self, trial: Trial) -> None:
        """Needs no kernel."""
        try:
            call = self._call(trial, is_fused=False)
            trial.before = min(time_of(call) for _ in range(3))
        except Refusal as refusal:
            trial.dropped = f"its nodes cannot be run alone: {refusal.message}"

    def check(self, trial: Trial) -> None:
        touched = (name for node in trial.fusions[0].nodes for name in node.inputs + node.outputs if name)
        least = tolerance_for(self._model.facts[name].dtype for name in touched)
        try:
            old, new = [results_of(*self._started(trial, each, is_optimised=False), "it") for each in (False, True)]
            problems = [each.problem for each in differences(old, new, least=least) if each.problem]
            trial.dropped = f"its results are not the nodes': {problems[0]}" if problems else None
        except Refusal as refusal:
            trial.dropped = refusal.message

    def time(self, trial: Trial) -> None:
        trial.before, trial.after = paired_times(self._call(trial, False), self._call(trial, True), _SECONDS)
