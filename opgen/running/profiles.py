"""Reads where a model's time goes from ONNX Runtime's own profiler."""

from __future__ import annotations

import json
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from opgen.fusion.rules import ROLES
from opgen.running.sessions import Feed, explained, opened, options_for, results_of, time_of

_SECONDS, _LEAST_RUNS, _MOST_RUNS = 1.0, 3, 20
_SUFFIX = "_kernel_time"
_ROLES = {op.rpartition("::")[2]: role for op, role in ROLES.items()}


class NodeTime(NamedTuple):
    name: str
    op_type: str
    microseconds: float
    is_reachable: bool
    """`fuse` can say it as math, and it is no product with weights."""


def _is_reachable(facts: dict[str, Any]) -> bool:
    op, inputs = facts["op_name"], facts.get("input_type_shape", ())
    # A weight that the runtime has packed is no longer among the inputs.
    has_weights = len(inputs) < 2 or int(facts.get("parameter_size", 0)) > 0
    return op in _ROLES and op != "Conv" and not (_ROLES[op] == "product" and has_weights)


def node_times(
    path: Path, packages: Sequence[ModuleType], feed: Feed, threads: int, help: str | None
) -> list[NodeTime]:
    """The median of a few runs. A node with subgraphs has their time."""
    with tempfile.TemporaryDirectory() as folder:
        options = options_for(threads)
        options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "profile"))
        session = opened(path, options, packages)
        try:
            seconds = time_of(lambda: results_of(session, feed, path, help))
            for _ in range(min(max(int(_SECONDS / seconds), _LEAST_RUNS), _MOST_RUNS)):
                session.run(None, dict(feed))
        finally:
            written = Path(session.end_profiling())
        with explained("ONNX Runtime wrote a profile that cannot be read"):
            events = _events(written)
    times: dict[tuple[str, str, bool], list[float]] = {}
    ended = 0
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= ended:
            key = event["name"].removesuffix(_SUFFIX), event["args"]["op_name"], _is_reachable(event["args"])
            times.setdefault(key, []).append(event["dur"])
            ended = event["ts"] + event["dur"]
    return [NodeTime(name, op, statistics.median(each), reaches) for (name, op, reaches), each in times.items()]


def _events(path: Path) -> list[dict[str, Any]]:
    return [each for each in json.loads(path.read_bytes()) if each.get("name", "").endswith(_SUFFIX)]
