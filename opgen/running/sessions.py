"""Opens and runs a model, and turns the runtime's failures into messages."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx
import onnxruntime

from opgen.analysis import analyse
from opgen.errors import Fault
from opgen.loading import import_package
from opgen.models.files import read_model, short_weights, weight_files
from opgen.runtime.python.onnx import protos
from opgen.spec.files import find_files
from opgen.toolchain.cache import cached_package
from opgen.toolchain.instruction_sets import isa_options
from opgen.verify.subject import session_options

Feed = Mapping[str, Any]
_BATCH_SECONDS, _LEAST_ROUNDS = 0.01, 7
_PREAMBLE = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed:)?")


class Refusal(Fault):
    """ONNX Runtime would not load or run a model."""


@contextlib.contextmanager
def explained(what: str, help: str | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The runtime's own classes share no base.
        raise Refusal(f"{what}: {_PREAMBLE.sub('', str(error)).strip()}", help=help) from None


def sound_model(path: Path) -> onnx.ModelProto:
    """Without its weights, which must all be there."""
    model = read_model(path)
    if problems := short_weights(model):
        raise Fault(f"{path} is damaged: {problems[0]}")
    if missing := [name for name in weight_files(model) if not os.path.isfile(path.parent / name)]:
        raise Fault(
            f"{path} keeps its weights in {missing[0]!r}, which is missing", help="put that file beside the model"
        )
    return model


def package_of(specs: Path) -> ModuleType:
    return import_package(cached_package(specs, options=isa_options("native")).folder)


def packages_for(model: onnx.ModelProto, path: Path, given: Path | None, others: Sequence[Path]) -> list[ModuleType]:
    """Of the project that is given and of those beside the models, the first that has each op that this one calls."""
    called, packages = {(node.domain, node.op_type) for node in protos.every_node(model)}, []
    beside = (each.parent / "specs" for each in (path, *others))
    for specs in [*filter(None, [given]), *(each for each in beside if each.is_dir() and find_files(each).specs)]:
        if own := called & {(op.domain, op.name) for op in analyse(specs).project.ops if op.form != "external"}:
            packages.append(package_of(specs))
            called -= own
    return packages


def options_for(threads: int) -> Any:
    options = session_options(threads)
    # Otherwise one session's idle threads would slow the next one's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def opened(path: Path, options: Any, packages: Sequence[ModuleType] = (), title: object = None) -> Any:
    with explained(
        f"ONNX Runtime cannot load {title or path}", "for custom ops, give --specs; `opgen check` says more"
    ):
        for package in packages[1:]:
            options.register_custom_ops_library(package.library_path())
        if packages:
            return packages[0].session(path, options)
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def results_of(
    session: Any, feed: Feed, title: object, help: str | None = None, names: Sequence[str] = ()
) -> dict[str, Any]:
    names = names or [each.name for each in session.get_outputs()]
    with explained(f"{title} does not run on this feed", help):
        return dict(zip(names, session.run(names, dict(feed)), strict=True))


def time_of(call: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def paired_times(first: Callable[[], object], second: Callable[[], object], seconds: float) -> tuple[float, float]:
    """Their ratio is the median of those of neighbouring turns, which a machine's changing speed hardly moves."""
    # The second run of a session makes its plan of memory.
    warm = min(time_of(call) for call in (first, second, first, second))
    repeats, deadline = max(1, int(_BATCH_SECONDS / warm)), time.perf_counter() + seconds
    rounds: list[tuple[float, float]] = []
    while len(rounds) < _LEAST_ROUNDS or time.perf_counter() < deadline:
        is_swapped = len(rounds) % 2
        a, b = (time_of(call, repeats) for call in ((second, first) if is_swapped else (first, second)))
        rounds.append((b, a) if is_swapped else (a, b))
    before = statistics.median(a for a, _ in rounds)
    return before, before * statistics.median(b / a for a, b in rounds)
