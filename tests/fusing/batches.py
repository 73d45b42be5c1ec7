"""Plans each model as `opgen fuse --all` does, and keeps every group unchecked, so that a wrong rule shows."""

import re
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx
import onnxruntime
from fuzz import library

from opgen.fusion.pipeline import Fusing, Settings
from opgen.fusion.project import Project
from opgen.fusion.rewriting import fused_model
from opgen.loading import import_package
from opgen.running.sessions import Refusal, sound_model
from opgen.toolchain.instruction_sets import isa_options
from opgen.verify.subject import session_options

DOMAIN = "test.fuzz"
# The fuzzer's library turns no pass off for this seed.
_PLAIN_SEED = next(seed for seed in range(0, 99, 2) if not library.skipped_passes(seed))


def _options():
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def plain_session(model):
    return onnxruntime.InferenceSession(model.SerializeToString(), _options())


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    feeds: list
    judge: Callable
    """Takes a feed and the results, and says what is wrong."""
    fused: onnx.ModelProto | None = None
    specs: list = field(default_factory=list)
    has_assumptions: bool = False
    problem: str | None = None


@dataclass
class _Op:
    name: str
    body: str
    seed: int = _PLAIN_SEED

    @property
    def function(self):
        return self.name.lower()

    def spec(self):
        return f"name: {self.name}\ndomain: {DOMAIN}\n{self.body}"


def _plan(case, ops, folder):
    onnx.save(case.model, path := folder / "model.onnx")
    project = Project(folder, None)
    fusing = Fusing(sound_model(path), case.feeds[0], project, Settings(path, keeps_all=True), folder)
    fusions = []
    for fusion in fusing.cuts[0]:
        case.specs.append(text := project.written[fusion.op])
        body = text[re.search("^inputs:", text, re.MULTILINE).start() :]
        fusions.append(replace(fusion, op=ops.setdefault(body, _Op(f"Fuzz{len(ops)}", body)).name))
    if fusions:
        case.fused, case.has_assumptions = (
            fused_model(fusing.model, fusions, DOMAIN),
            any(it.assumptions for it in fusions),
        )
        onnx.load_external_data_for_model(case.fused, str(folder / "model"))


def _problem(case, package):
    session = package.session(case.fused, _options())
    for feed in case.feeds:
        shapes = {name: getattr(each, "shape", None) for name, each in feed.items()}
        try:
            results = session.run(None, feed)
        except Exception as error:
            if not case.has_assumptions or feed is case.feeds[0]:
                return f"{error}\nwith {shapes}"
        else:
            if problem := case.judge(feed, results):
                return f"{problem}\nwith {shapes}"
    return None


def check(cases, work, flags):
    """Sets each case's `fused` and `problem`."""
    ops = {}
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                _plan(case, ops, Path(folder))
            except Exception as error:
                case.problem = str(error) if isinstance(error, Refusal) else traceback.format_exc(-4)
    if not ops:
        return
    isa = isa_options("native")["OPGEN_HIGHEST_ISA"]
    package = import_package(library.build(list(ops.values()), work, [isa], flags, with_backward=False))
    for case in (each for each in cases if each.fused):
        try:
            case.problem = _problem(case, package)
        except Exception as error:
            case.problem = str(error)
