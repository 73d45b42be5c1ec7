"""What `opgen fuse` prints, and leaves as `report.md`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opgen.fusion.matching.search import Closest
from opgen.fusion.pipeline import Outcome, Settings
from opgen.fusion.spec_text import nodes_text
from opgen.fusion.trials import Trial
from opgen.wording import counted, printable


def _plain(text: str) -> str:
    """Shown as it is, whatever Markdown it has."""
    return re.sub(r"([\\`*_\[\]<>|&#~!$])", r"\\\1", printable(text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * (fence != "`")
    return f"{fence}{space}{printable(text)}{space}{fence}"


def _microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:,.1f}"


def report(settings: Settings, outcome: Outcome) -> str:
    parts = [f"# {_plain(settings.path.name)}", " ".join(_summary(settings, outcome))]
    kept = set(outcome.kept)
    trials = sorted(outcome.trials, key=lambda each: (bool(each.dropped), -(each.before or 0) * len(each.fusions)))
    if trials:
        heading = "| Op | Nodes | Count | Before, µs | After, µs | Outcome |\n| --- | --- | ---: | ---: | ---: | --- |"
        rows = (_row(each, len(kept.intersection(each.fusions)), settings) for each in trials)
        places = dict.fromkeys(_place(each) for each in trials)
        parts += ["## Groups", "\n".join([heading, *rows]), "## Where they first occur", "\n".join(places)]
    if notes := sorted({(each.op, note) for each in outcome.kept for note in each.assumptions}):
        lines = (f"- {op} assumes that {_plain(note)}." for op, note in notes)
        rule = (
            "The graph does not prove these. A kernel refuses sizes that do not fit, where the old model may have run."
        )
        parts += ["## Assumptions", rule, "\n".join(lines)]
    if outcome.misses:
        parts += ["## Ops that fit nowhere", "\n".join(_miss(*each) for each in outcome.misses.items())]
    return "\n\n".join(parts) + "\n"


def _miss(op: str, closest: Closest) -> str:
    if not closest.node:
        return f"- {op}: nothing in the model is like it."
    difference = _plain(closest.difference.replace("`", ""))
    return f"- {op}: the closest place is node {_code(closest.node.label)}. There {difference}."


def _summary(settings: Settings, outcome: Outcome) -> Iterator[str]:
    if kept := outcome.kept:
        nodes, ops = {node for each in kept for node in each.nodes}, {each.op for each in kept}
        yield f"Kept {counted(len(kept), 'group')}, of {counted(len(nodes), 'node')}, as {counted(len(ops), 'op')}."
    else:
        yield "No group was kept, so the model is copied as it is."
    if outcome.times:
        (before, after), threads = outcome.times, counted(settings.threads, "thread")
        times = f"took {before * 1e3:,.3f} ms, and takes {after * 1e3:,.3f} ms"
        yield f"On {threads} the whole model {times}: {before / after:.2f}x."
    yield f"The largest error of an output is {outcome.largest_error:.2g}."
    if random := sorted(outcome.random_outputs):
        yield f"These change from run to run, and were not compared: {', '.join(map(_code, random))}."


def _row(trial: Trial, kept: int, settings: Settings) -> str:
    reason = "its values are right" if settings.keeps_all else "it matches" if settings.only_specs else "it is faster"
    outcome = f"Dropped: {_plain(trial.dropped)}" if trial.dropped else f"Kept: {reason}"
    cells = trial.op, nodes_text(trial.fusions[0].nodes), kept or len(trial.fusions)
    return f"| {' | '.join(map(str, [*cells, _microseconds(trial.before), _microseconds(trial.after), outcome]))} |"


def _place(trial: Trial) -> str:
    ends = dict.fromkeys(_code(node.label) for node in (trial.fusions[0].nodes[0], trial.fusions[0].nodes[-1]))
    return f"- {trial.op}: {' to '.join(ends)}"
