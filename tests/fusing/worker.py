"""Checks one batch of cases, in a process of its own."""

import contextlib
import io
from collections import Counter

import onnx
from fuzz.library import QUICK_TO_COMPILE

from fusing.batches import check
from fusing.graphs import random_case
from fusing.node_tests import node_cases
from opgen.toolchain.places import cache_folder
from opgen.workspace import locked

WORKERS = 2


def checked(worker, every, seeds):
    cases = list(node_cases(every))[worker::WORKERS] if every else list(filter(None, map(random_case, seeds)))
    with locked(work := cache_folder() / f"fusing-{worker}"), contextlib.redirect_stderr(io.StringIO()):
        check(cases, work, QUICK_TO_COMPILE)
    tally = Counter()
    for case in cases:
        kind = (
            "random graphs" if not every else "expanded node tests" if "_expanded" in case.name else "other node tests"
        )
        tally.update([kind, *[f"{kind}, fused"] * bool(case.fused), *["failed"] * bool(case.problem)])
        if case.problem:
            graph = onnx.printer.to_text(case.model.graph)[:3000]
            print(f"\nFAILED {case.name}: {case.problem}", graph, *case.specs, sep="\n", flush=True)
    return tally
