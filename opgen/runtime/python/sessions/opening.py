"""Opens a model in ONNX Runtime with the library, adapting it where the runtime would otherwise fail or go wrong.

What a model needs depends on every library that its options have, so each leaves marks there: see ort_register.cc.
"""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime  # type: ignore[import-untyped, unused-ignore]

from ..library import library_path
from ..model.package import RUNTIME_DOMAINS, Package
from ..onnx import protos
from ..onnx.inlining import inline
from . import chosen_dtypes
from .mistaken_names import ALIASED_NAMES, mistaken_among
from .staging import Stage

_LONGEST_KEY = 128


def session(package: Package, model: Any, options: Any, providers: Any) -> Any:
    source = _source(model)
    with _content(source) as content:
        if options is None:
            options = _own_options(package, content)
        options.register_custom_ops_library(library_path(package))
        adapted = _adapted(package, content, options)
    settings: dict[str, Any] = {"providers": providers or ["CPUExecutionProvider"]}
    has_string_tensor = any(attribute.dtype == "string" for op in package.ops for attribute in op.attributes)
    if has_string_tensor and onnxruntime.__version__.startswith(("1.25.", "1.26.")):
        # In these releases, this pass fails on an attribute that is a tensor of strings.
        settings["disabled_optimizers"] = ["CommonSubexpressionElimination"]
    if adapted is None:
        return onnxruntime.InferenceSession(source, options, **settings)
    if isinstance(source, bytes):
        return onnxruntime.InferenceSession(adapted.SerializeToString(), options, **settings)
    return _StagedSession(package, Path(source), adapted, options, settings)


class _StagedSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    """Keeps neither the adapted copy of a file nor its bytes, and makes them again if the providers change."""

    def __init__(self, package: Package, path: Path, adapted: Any, options: Any, settings: dict[str, Any]) -> None:
        self.__origin = package, str(path.absolute()), options
        self.__stage = Stage(path)
        with self.__stage.holding(adapted) as staged:
            super().__init__(staged, options, **settings)

    def set_providers(self, *arguments: Any, **keywords: Any) -> None:
        package, path, options = self.__origin
        with _content(path) as content:
            adapted = _adapted(package, content, options) or protos.parse_model(content)
        with self.__stage.holding(adapted):
            super().set_providers(*arguments, **keywords)


def _source(model: Any) -> str | bytes:
    if hasattr(model, "SerializeToString"):
        return bytes(model.SerializeToString())
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    raise TypeError(f"the model must be a path, bytes or a ModelProto, but is a {type(model).__name__}")


@contextlib.contextmanager
def _content(source: str | bytes) -> Iterator[Any]:
    """Empty for a file that cannot be read, which is for the runtime to report."""
    if isinstance(source, bytes):
        yield source
    elif not (os.path.isfile(source) and os.access(source, os.R_OK) and os.path.getsize(source)):
        yield b""
    else:
        with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content


def _own_options(package: Package, content: Any) -> Any:
    """No other model will use them, so the library can stay out of a runtime's domain that this one does not need."""
    options = onnxruntime.SessionOptions()
    for domain in package.shared_domains:
        if all(content.find(op.name.encode()) < 0 for op in package.ops if op.domain == domain):
            options.add_session_config_entry(f"opgen.skip.{domain}", "1")
    return options


def _is_marked(options: Any, key: str) -> bool:
    try:
        return bool(options.get_session_config_entry(key[:_LONGEST_KEY]))
    except RuntimeError:
        return False


def _adapted(package: Package, content: Any, options: Any) -> Any:
    """None if the model is right as it is."""
    outline = protos.outline(content) if content else None
    if outline is None:
        return None
    repinned = []
    for domain in RUNTIME_DOMAINS:
        is_shared, opset = _is_marked(options, f"opgen.has.{domain}"), outline.imports.get(domain.encode())
        if (is_shared and opset != 1) or (domain in package.shared_domains and opset not in (None, 1)):
            repinned.append(domain)
    has_mistaken_names = _is_marked(options, "opgen.aliases") or any(op.name in ALIASED_NAMES for op in package.ops)
    may_choose = any(op.choosers and content.find(op.name.encode()) >= 0 for op in package.ops)
    if not (repinned or outline.has_functions or has_mistaken_names or may_choose):
        return None
    if (model := protos.parse_model(content)) is None:
        return None
    local = {(function.domain, function.name) for function in model.functions}

    def is_custom(node: Any) -> bool:
        op = package.find(node.domain, node.op_type)
        if (node.domain, node.op_type) in local:
            return op is not None and op.form != "external"
        return op is not None or not (node.domain in ("", *RUNTIME_DOMAINS) or node.domain.startswith("ai.onnx"))

    inlined = inline(model, is_custom)
    declared = may_choose and chosen_dtypes.declare(model, package.find)
    mistaken = mistaken_among(node.op_type for node in protos.every_node(model))
    renamed = _use_aliases(model, options, mistaken)
    _refuse_mistaken(package, model, options, mistaken, local)
    for domain in repinned:
        _import_first_opset(model, domain)
    return model if inlined or declared or renamed or repinned else None


def _use_aliases(model: Any, options: Any, mistaken: dict[str, str]) -> bool:
    nodes = [node for node in protos.every_node(model) if node.domain and node.op_type in mistaken]
    nodes = [node for node in nodes if _is_marked(options, f"opgen.alias.{node.op_type}.{node.domain}")]
    for node in nodes:
        node.op_type = f"_{node.op_type}"
    return bool(nodes)


def _refuse_mistaken(
    package: Package, model: Any, options: Any, mistaken: dict[str, str], functions: set[tuple[str, str]]
) -> None:
    """An external op's kernel is not ours to give a second name."""
    if options.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL:
        return
    for domain, name in {(node.domain, node.op_type) for node in protos.every_node(model)} - functions:
        if name in mistaken and domain not in RUNTIME_DOMAINS and package.find(domain, name):
            raise ValueError(
                f"ONNX Runtime can take {domain}::{name} for its own `{name}`, and {mistaken[name]}; "
                "rename the op, or turn graph optimisation off"
            )


def _import_first_opset(model: Any, domain: str) -> None:
    """See `Package.shared_domains`."""
    if all(entry.domain != domain for entry in model.opset_import):
        model.opset_import.add(domain=domain)
    for holder in [model, *model.functions]:
        for entry in holder.opset_import:
            if entry.domain == domain:
                entry.version = 1
