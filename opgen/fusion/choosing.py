"""Decides which groups stay: by their own times, and then by the whole model's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opgen.fusion.graph import Node, in_order
from opgen.fusion.inference import Inferred
from opgen.fusion.plan import Fusion
from opgen.fusion.rewriting import fused_model
from opgen.fusion.trials import Trial
from opgen.fusion.workbench import Workbench
from opgen.running.differences import Difference, differences, tolerance_for
from opgen.running.sessions import Feed, Refusal, paired_times, results_of

# Less than this cannot be told from noise.
LEAST_GAIN = 0.01
_SECONDS = 2.0
# Below this share of what the groups gain alone, some of them must cost the runtime a fusion or a layout of its own.
_EXPECTED_SHARE = 0.75


def without_overlaps(cuts: Sequence[Sequence[Fusion]], trials: Sequence[Trial]) -> list[Fusion]:
    """Wherever the cuts differ, the groups of the one that gains most there."""
    trial_of = {fusion: trial for trial in trials for fusion in trial.fusions}
    cuts = [[each for each in cut if not trial_of[each].dropped] for cut in cuts]
    owners: dict[Node, list[Fusion]] = {}
    for fusion in (each for cut in cuts for each in cut):
        for node in fusion.owned:
            owners.setdefault(node, []).append(fusion)
    members, chosen, seen = list(map(set, cuts)), [], set[Fusion]()
    for fusion in (each for cut in cuts for each in cut):
        if fusion not in seen:
            rivals = in_order([fusion], lambda each: [other for node in each.owned for other in owners[node]])
            seen.update(rivals)
            options = ([each for each in rivals if each in cut] for cut in members)
            chosen += max(options, key=lambda option: (sum(trial_of[each].gain for each in option), len(option)))
    return chosen


class Whole:
    """The whole model, with some groups replaced."""

    def __init__(self, model: Inferred, bench: Workbench, feeds: Sequence[Feed], domain: str, help: str | None) -> None:
        self._model, self._bench, self._feeds, self._domain = model, bench, feeds, domain
        self._least = tolerance_for(each.dtype for each in model.facts.values())
        session = self._session([])
        self._expected = [results_of(session, feed, "the model", help) for feed in feeds]
        again = results_of(session, feeds[0], "the model", help)
        self.random_outputs = {each.output for each in differences(self._expected[0], again) if each.problem}

    def _session(self, fusions: Sequence[Fusion]) -> Any:
        return self._bench.session(fused_model(self._model, fusions, self._domain))

    def call(self, fusions: Sequence[Fusion]) -> Callable[[], object]:
        session, feed = self._session(fusions), dict(self._feeds[0])
        return lambda: session.run(None, feed)

    def differences(self, fusions: Sequence[Fusion]) -> list[Difference]:
        try:
            session = self._session(fusions)
            results = [results_of(session, feed, "it") for feed in self._feeds]
        except Refusal as refusal:
            return [Difference("", None, refusal.message)]
        pairs = zip(self._expected, results, strict=True)
        found = (each for pair in pairs for each in differences(*pair, least=self._least))
        return [each for each in found if each.output not in self.random_outputs]

    def that_agree(self, fusions: list[Fusion], drop: Callable[[str, str], None]) -> list[Fusion]:
        """A small error in one group can still grow, or cross a threshold."""
        if not any(each.problem for each in self.differences(fusions)):
            return fusions
        kept: list[Fusion] = []
        for op in dict.fromkeys(each.op for each in fusions):
            more = kept + [each for each in fusions if each.op == op]
            if problems := [each.problem for each in self.differences(more) if each.problem]:
                drop(op, f"the whole model's results change with it: {problems[0]}")
            else:
                kept = more
        return kept

    def times(self, first: Sequence[Fusion], second: Sequence[Fusion]) -> tuple[float, float]:
        return paired_times(self.call(first), self.call(second), _SECONDS)

    def that_gain(
        self,
        fusions: list[Fusion],
        gains: dict[str, float],
        drop: Callable[[str, str], None],
        step: Callable[[str], None],
    ) -> tuple[list[Fusion], tuple[float, float]]:
        """Also the times without and with them."""
        before, after = self.times([], fusions)
        if before - after < _EXPECTED_SHARE * sum(gains.values()) and len(gains) > 1:
            for op in sorted(gains, key=gains.__getitem__):
                step(f"Timing the model without {op}")
                rest = [each for each in fusions if each.op != op]
                with_it, without = self.times(fusions, rest)
                if without <= with_it:
                    drop(op, "the whole model is no faster with it")
                    fusions = rest
            before, after = self.times([], fusions)
        if after < before * (1 - LEAST_GAIN) and fusions:
            return fusions, (before, after)
        for op in {each.op for each in fusions}:
            drop(op, "the whole model does not gain")
        return [], (before, before)
