"""The steps of `opgen fuse`, from a model to the groups that it keeps."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from opgen.analysis import Library, analyse
from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.errors import OpgenError
from opgen.fusion.candidates import Candidates
from opgen.fusion.choosing import Whole, without_overlaps
from opgen.fusion.graph import Graph
from opgen.fusion.grouping import Policy
from opgen.fusion.inference import Inferred
from opgen.fusion.matching.search import Closest, Search
from opgen.fusion.names import OpNames
from opgen.fusion.plan import Fusion
from opgen.fusion.project import Project
from opgen.fusion.rewriting import fused_model
from opgen.fusion.trials import Alone, Trial, trials_of
from opgen.fusion.workbench import Workbench
from opgen.progress import progress
from opgen.running.feeds import with_two_rows
from opgen.running.sessions import Feed, package_of, time_of
from opgen.targets.cpu import CPU
from opgen.wording import counted
from opgen.workspace import write_tree

# An op whose groups take less of the model's time is not worth compiling.
_LEAST_SHARE, _MOST_OPS = 0.003, 40
_LEAST_SPEEDUP = 1.03


@dataclass(frozen=True)
class Settings:
    path: Path
    given: Library | None = None
    only_specs: bool = False
    keeps_all: bool = False
    threads: int = 1
    feed_help: str | None = None


@dataclass
class Outcome:
    trials: list[Trial] = field(default_factory=list)
    kept: list[Fusion] = field(default_factory=list)
    misses: dict[str, Closest] = field(default_factory=dict)
    """For each of the user's ops that fits nowhere."""
    times: tuple[float, float] | None = None
    largest_error: float = 0
    random_outputs: set[str] = field(default_factory=set)


def _say(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


class Fusing:
    def __init__(self, model: onnx.ModelProto, feed: Feed, project: Project, settings: Settings, scratch: Path) -> None:
        self._project, self._settings, self._scratch, self.outcome = project, settings, scratch, Outcome()
        project.adopt_calls(model)
        (scratch / "model").mkdir()
        self._bench = Workbench(model, settings.path, scratch / "model", settings.threads)
        if project.called:
            self._build([])
        _say("Finding the sizes of the model's tensors")
        self._feeds = [feed, *filter(None, [with_two_rows(model, feed)])]
        observed = self._bench.observed(model, self._feeds, settings.feed_help)
        self.model = Inferred(Graph(model), observed, len(self._feeds))
        self.cuts = self._cuts()
        self.outcome.trials = trials_of(self.model, [each for cut in self.cuts for each in cut])

    def _cuts(self) -> list[list[Fusion]]:
        settings, matches = self._settings, []
        if settings.given:
            _say("Looking for the project's ops")
            search = Search(self.model, [each for each in settings.given.programs if each.op.form == "compute"])
            matches, found = search.fusions, {each.op for each in search.fusions} | self._project.called
            self.outcome.misses = {op: each for op, each in search.closest.items() if op not in found}
        if settings.only_specs:
            return [matches]
        _say("Lifting groups of nodes to math")
        policies = [Policy(True, True)] if settings.keeps_all else [Policy(False), Policy(True)]
        taken = {node for each in matches for node in (*each.owned, each.nodes[-1])}
        candidates = Candidates(self.model, policies, taken, OpNames(self._project.own))
        self._project.written = candidates.specs
        return [matches + cut for cut in candidates.cuts]

    def _specs(self, ops: Iterable[str]) -> Path:
        shutil.rmtree(folder := self._scratch / "specs", ignore_errors=True)
        write_tree(folder, self._project.files(ops))
        return folder

    def _build(self, ops: Iterable[str]) -> None:
        self._bench.packages = [package_of(self._specs(ops))]

    def _drop(self, op: str, reason: str) -> None:
        for trial in self.outcome.trials:
            trial.dropped = trial.dropped or (reason if trial.op == op else None)

    def _living(self) -> list[Trial]:
        return [each for each in self.outcome.trials if not each.dropped]

    def run(self) -> onnx.ModelProto:
        """The new model, whose weights are still in the original's file."""
        if self.outcome.trials or not self._settings.keeps_all:
            self._choose()
        result = fused_model(self.model, self.outcome.kept, self._project.domain)
        self._bench.restore(result)
        return result

    def _choose(self) -> None:
        settings, outcome, domain = self._settings, self.outcome, self._project.domain
        is_timed, must_gain = not settings.keeps_all, not (settings.keeps_all or settings.only_specs)
        whole = Whole(self.model, self._bench, self._feeds, domain, settings.feed_help)
        self._try_alone(whole, is_timed, must_gain)
        _say("Checking the whole model")
        outcome.kept = whole.that_agree(without_overlaps(self.cuts, outcome.trials), self._drop)
        if must_gain:
            _say("Timing the whole model")
            gain_of = {fusion: trial.gain for trial in outcome.trials for fusion in trial.fusions}
            gains = {each.op: 0.0 for each in outcome.kept}
            for fusion in outcome.kept:
                gains[fusion.op] += gain_of[fusion]
            outcome.kept, outcome.times = whole.that_gain(outcome.kept, gains, self._drop, _say)
        elif is_timed:
            outcome.times = whole.times([], outcome.kept)
        errors = (each.largest or 0 for each in (whole.differences(outcome.kept) if outcome.kept else ()))
        outcome.largest_error, outcome.random_outputs = max(errors, default=0), whole.random_outputs
        kept = set(outcome.kept)
        for trial in self._living():
            trial.dropped = "other groups of these nodes gain more" if kept.isdisjoint(trial.fusions) else None

    def _try_alone(self, whole: Whole, is_timed: bool, must_gain: bool) -> None:
        alone = Alone(self.model, self._bench, self.outcome.trials, self._feeds[0], self._project.domain)
        if must_gain:
            self._drop_small(alone, whole)
        self._drop_faulty_specs()
        if not (trials := self._living()):
            return
        _say(f"Compiling {counted(len(ops := {each.op for each in trials}), 'op')}")
        self._build(ops)
        with progress("Trying") as report:
            for number, trial in enumerate(trials, 1):
                report(number, len(trials), trial.op)
                alone.check(trial)
                if is_timed and not trial.dropped:
                    alone.time(trial)
                if must_gain and trial.before and trial.after and trial.before < trial.after * _LEAST_SPEEDUP:
                    trial.dropped = "it is no faster"

    def _drop_small(self, alone: Alone, whole: Whole) -> None:
        call, totals = whole.call([]), dict[str, float]()
        seconds = min(time_of(call) for _ in range(3))
        del call
        for trial in self.outcome.trials:
            alone.estimate(trial)
            totals[trial.op] = totals.get(trial.op, 0) + (trial.before or 0) * len(trial.fusions)
        for rank, op in enumerate(sorted(totals, key=lambda op: -totals[op])):
            if (totals[op] < _LEAST_SHARE * seconds or rank >= _MOST_OPS) and op not in self._project.own:
                self._drop(op, "it takes too little of the model's time")

    def _drop_faulty_specs(self) -> None:
        """A group may be past one of the language's limits."""
        for op in {each.op for each in self._living()} - self._project.own.keys():
            try:
                [program] = analyse(self._specs([op])).matching(op)
                math_kernel_source(program, CPU)
            except OpgenError as error:
                self._drop(op, f"its spec is refused: {str(error).splitlines()[0].partition('error: ')[2]}")
            except Exception as error:
                # The other groups are still worth having.
                self._drop(op, f"opgen failed to compile it: {error!r}")
