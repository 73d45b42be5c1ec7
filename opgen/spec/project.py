"""Finds and reads all the specs of a project."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opgen.errors import Fault, Report, Span, suggest
from opgen.spec import values
from opgen.spec.backward import check_backward_ops
from opgen.spec.files import SETTINGS_FILE, find_files
from opgen.spec.keys import PROJECT_KEYS, TARGETS
from opgen.spec.libraries import read_libraries
from opgen.spec.model import Libraries, Op, Project
from opgen.spec.names import KEYWORDS, PACKAGE_NAMES, check_identifier
from opgen.spec.op_reader import OpReader, read_domain
from opgen.spec.source import Source, Text
from opgen.spec.syntax import AlreadyReported
from opgen.spec.yaml_tree import Mapping, Node, read_documents

FORMAT = 1
# Modules that the package imports, and torch's own namespaces.
_TAKEN = frozenset("aten ml_dtypes numpy onnx onnx_ir onnxruntime onnxscript opgen prim prims quantized torch".split())
_VERSION = re.compile(r"[0-9]+(\.[0-9]+)*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?")


@dataclass
class _Settings:
    name: str = "custom_ops"
    domain: str | None = None
    package_version: str = "0.1.0"
    functions: Text | None = None
    libraries: Libraries = Libraries()
    has_cuda_target: bool = False


def read_project(specs: Path, report: Report) -> Project:
    """Reads a folder or one file. The result is whole only if `report` stays empty."""
    files = find_files(specs)
    settings = _Settings()
    if files.settings:
        with report.collect():
            _read_settings(files.settings, settings, report)
    ops = []
    for file in files.specs:
        with report.collect():
            _check_file_name(file, files.root)
            for document in read_documents(Source(file), report):
                with report.collect(), suppress(AlreadyReported):
                    _check_not_settings(file, document, files.root)
                    ops.append(OpReader(document, file, files.root, settings.domain, report).read())
    # Settings alone make a project with no ops, as `opgen fuse` may leave one.
    if not ops and not report.faults and (files.specs or not files.settings):
        raise Fault(f"no specs in {specs}", help="a spec is a .yaml or .yml file; `opgen init` writes a first one")
    _check_distinct(ops, report)
    if not report.faults:
        # An op that could not be read whole would seem to lack what it has.
        check_backward_ops(ops, report)
    ordered = tuple(sorted(ops, key=lambda op: op.snake_name))
    return Project(
        settings.name,
        os.path.abspath(files.root),
        ordered,
        settings.package_version,
        settings.functions,
        settings.libraries,
        settings.has_cuda_target,
    )


def _check_file_name(file: Path, root: Path) -> None:
    """The path goes into generated text."""
    if re.search("[\x00-\x1f\ud800-\udfff]", file.relative_to(root).as_posix()):
        raise Fault("this file's name has a control character or is not UTF-8", Span(str(file), 1, 1), "rename it")


def _check_not_settings(file: Path, document: Node, root: Path) -> None:
    is_settings = isinstance(document, Mapping) and document.entries.keys() <= PROJECT_KEYS.keys()
    if is_settings and file.stem == "opgen":
        help = f"move them to {root / SETTINGS_FILE}, or give the folder of one project"
        raise Fault(f"settings are read only from the {SETTINGS_FILE} at the root of the specs", document.span, help)


def _read_settings(file: Path, settings: _Settings, report: Report) -> None:
    # Until the file proves sound, a missing domain is this file's fault and not each op's.
    settings.domain = ""
    documents = read_documents(Source(file), report)
    if len(documents) > 1:
        raise Fault("opgen.yaml holds one document", documents[1].span, "move ops into files of their own")
    body = values.fields(documents[0], "opgen.yaml", PROJECT_KEYS, report) if documents else None
    if body and (node := body.get("format")) and (written := values.integer(node, "`format`")) != FORMAT:
        help = "upgrade opgen" if written > FORMAT else None
        raise Fault(f"these specs are in format {written}, but this opgen reads format {FORMAT}", node.span, help)
    with report.collect():
        settings.domain = read_domain(node) if body and (node := body.get("domain")) else None
    with report.collect():
        if body and (node := body.get("name")):
            settings.name = _read_name(node)
    with report.collect():
        if body and (node := body.get("functions")):
            settings.functions = values.scalar(node, "`functions`").text
    with report.collect():
        if body and (node := body.get("cmake")):
            settings.libraries = read_libraries(node, file.parent, report)
    with report.collect():
        if body and (node := body.get("targets")):
            settings.has_cuda_target = "cuda" in _read_targets(node)
    if body and (node := body.get("package_version")):
        settings.package_version = values.text(node, "`package_version`")
        if not _VERSION.fullmatch(settings.package_version):
            raise values.wrong(node, "`package_version`", "a Python package version such as `1.2.0`")


def _read_targets(node: Node) -> list[str]:
    targets = []
    for item in values.one_or_more(node):
        targets.append(target := values.text(item, "a target"))
        if target not in TARGETS:
            raise Fault(f"unknown target `{target}`", item.span, suggest(target, TARGETS))
    if "cpu" not in targets:
        raise Fault("`targets` must list `cpu`, which every library has", node.span, "write `targets: [cpu, cuda]`")
    return targets


def _read_name(node: Node) -> str:
    name = check_identifier(values.text(node, "`name`"), "a Python package", node.span)
    if name in KEYWORDS or name in _TAKEN or name in sys.stdlib_module_names:
        message = f"`{name}` is a keyword, a module or a torch namespace already"
        raise Fault(message, node.span, f"choose another, such as `{name}_ops`")
    return name


def _check_distinct(ops: list[Op], report: Report) -> None:
    by_function: dict[str, Op] = {}
    by_replaced: dict[str, Op] = {}
    for op in ops:
        if not op.name:
            continue
        first = by_function.setdefault(op.function_name, op)
        if op.name.endswith("_"):
            report.add("an op's name cannot end in `_`", op.span, "that marks the in-place form of a torch op")
        elif op.snake_name in PACKAGE_NAMES:
            message = f"the generated package keeps the name `{op.snake_name}` for its own use"
            report.add(message, op.span, "rename the op")
        elif first is not op and (first.domain, first.name) == (op.domain, op.name):
            help = f"ONNX Runtime cannot choose between versions of one name; name the new one `{op.name}V2`"
            report.add(f"`{op.domain}::{op.name}` is already defined at {first.span}", op.span, help)
        elif first is not op:
            message = f"`{op.name}` and `{first.name}` ({first.span}) would both be `{op.function_name}` in Python"
            report.add(message, op.span, "rename one")
        for overload in op.replaces:
            if (first := by_replaced.setdefault(overload.removesuffix(".default"), op)) is not op:
                report.add(
                    f"`{first.name}` already replaces `{overload}`", op.span, "a torch op exports as one op only"
                )
