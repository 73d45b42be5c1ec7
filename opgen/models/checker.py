"""Everything that is wrong with a model, and what a runtime needs in order to run it."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime

from opgen.models import plain_sessions, runtime_schemas
from opgen.models.files import short_weights, weight_files, weight_locations
from opgen.models.fixer import lower_shared_imports
from opgen.models.known_ops import KnownOps, plain_domain, show_domain
from opgen.models.node_rules import ONNX_ERRORS, one_line
from opgen.models.survey import FIX, Problem, Survey, imported
from opgen.runtime.python.onnx.protos import every_node
from opgen.spec.op_reader import NEWEST_OPSET


@dataclass(frozen=True)
class Findings:
    problems: list[Problem]
    warnings: list[str]
    runtime_only: Counter[str]
    """Ops that only ONNX Runtime has, with their numbers of nodes."""
    from_specs: Counter[str]
    """Ops that need the project's library."""
    advised_imports: list[str]
    """Domains that no node uses, but that the runtime's optimiser may, once the library is loaded."""


def check(model: onnx.ModelProto, known: KnownOps, folder: Path) -> Findings:
    """`model` is not changed. `folder` is where its external weights belong."""
    warnings = [
        f"the weights file {folder / name} is missing"
        for name in weight_files(model)
        if not os.path.isfile(folder / name)
    ]
    for side, values in (("input", model.graph.input), ("output", model.graph.output)):
        advice = f"; {FIX} stores it if it can be inferred" if side == "output" else ""
        warnings += [
            f"{side} '{value.name}' has no shape, which ONNX Runtime accepts and onnx.checker does not{advice}"
            for value in values
            if _lacks_shape(value)
        ]
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    warnings += plain_sessions.warnings(model, known)
    lower_shared_imports(copy, known)
    survey = Survey(copy, known)
    problems = _version_problems(copy) + _nameless_parameters(copy) + survey.problems
    advised = [each for each in known.shared_domains() if survey.from_specs and each not in imported(model)]
    # It would only repeat the first of the others, in vaguer words.
    return Findings(problems or _onnx_problems(copy), warnings, survey.runtime_only, survey.from_specs, advised)


def _lacks_shape(value: onnx.ValueInfoProto) -> bool:
    return value.type.WhichOneof("value") in (None, "tensor_type") and not value.type.tensor_type.HasField("shape")


def _nameless_parameters(model: onnx.ModelProto) -> list[Problem]:
    """onnx.checker lets these through, and ONNX Runtime does not."""
    return [
        Problem(f"function `{function.name}`", f"one of its {side} has no name", "name it, or remove it")
        for function in model.functions
        for side, names in (("inputs", function.input), ("outputs", function.output))
        if "" in names
    ]


def _version_problems(model: onnx.ModelProto) -> list[Problem]:
    problems, runtime = [], f"ONNX Runtime {onnxruntime.__version__}"
    if (newest := runtime_schemas.newest_ir(model.ir_version)) < model.ir_version:
        message = f"IR version {model.ir_version} is too new for {runtime}, which reads up to {newest}"
        problems.append(Problem("", message, f"set `model.ir_version = {newest}`, or upgrade onnxruntime"))
    for domain, opset in imported(model).items():
        if (newest := runtime_schemas.newest_opset(domain, min(opset, NEWEST_OPSET))) < opset:
            message = f"opset {opset} of {show_domain(domain)} is too new for {runtime}, which runs up to {newest}"
            help = f"import opset {newest} or lower"
            if not domain:
                help = f"export at opset {newest} or lower, use `onnx.version_converter`, or upgrade onnxruntime"
            problems.append(Problem("", message, help))
    return problems


def _onnx_problems(model: onnx.ModelProto) -> list[Problem]:
    """What only onnx's checker looks at, such as the data in tensors. What has been judged already is masked."""
    if short := short_weights(model):
        return [Problem("", message) for message in short]
    for entry in weight_locations(model):
        # onnx looks for no file under such a name.
        entry.value = "#external"
    for value in [*model.graph.input, *model.graph.output]:
        if _lacks_shape(value):
            value.type.tensor_type.shape.SetInParent()
    for value in model.graph.output:
        if value.type.HasField("tensor_type") and not value.type.tensor_type.elem_type:
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for node in every_node(model):
        node.domain = plain_domain(node.domain)
    model.ir_version = min(model.ir_version, onnx.IR_VERSION)
    try:
        onnx.checker.check_model(model)
    except ONNX_ERRORS as error:
        return [Problem("", one_line(error))]
    return []
