"""Exports a package's torch ops as ONNX nodes, through either of torch's exporters."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
import torch

from ..model.op import Op
from ..onnx import schemas as onnx_schemas
from ..onnx.nodes import import_domains, import_shared_domain
from . import private as torch_private
from .ops import Registration
from .replacing import replaced
from .script_export import own_symbolic, replacing_symbolic

_TORCHSCRIPT_OPSETS = range(9, 24)


def _replacers(registration: Registration) -> dict[str, Op]:
    """By the name of the overload that each replaces, which a library may define only later."""
    return {name.removesuffix(".default"): op for op in registration.package.ops for name in op.replaces}


def _present(registration: Registration) -> dict[Any, tuple[Op, str]]:
    return {overload: (op, name) for name, op in _replacers(registration).items() if (overload := replaced(op, name))}


def translation_table(registration: Registration) -> dict[Any, Callable[..., Any]]:
    from .dynamo_export import own_translation, replacing_translation

    table = {each.overload: own_translation(each) for each in registration.ops.values()}
    return table | {overload: replacing_translation(*each) for overload, each in _present(registration).items()}


def _add_translations(registration: Registration, only_complex: bool = False) -> Iterator[Callable[[], None]]:
    try:
        from .dynamo_export import own_translation, replacing_translation
    except ImportError:
        # Only the dynamo exporter needs onnxscript.
        return
    for name, op in _replacers(registration).items():
        yield torch_private.add_translation(name, replacing_translation(op, name), is_complex=True)
    if only_complex:
        return
    for torch_op in registration.ops.values():
        yield torch_private.add_translation(torch_op.overload.name(), own_translation(torch_op))
    for name, op in _replacers(registration).items():
        yield torch_private.add_translation(name, replacing_translation(op, name))


def _add_symbolics(registration: Registration) -> Iterator[Callable[[], None]]:
    for torch_op in registration.ops.values():
        name = torch_private.schema_of(torch_op.overload).name
        yield torch_private.add_symbolic(name, functools.partial(own_symbolic, torch_op), _TORCHSCRIPT_OPSETS[:1])
    for name, op in dict.fromkeys((name.partition(".")[0], op) for name, op in _replacers(registration).items()):
        yield torch_private.add_symbolic(name, functools.partial(replacing_symbolic, op, name), _TORCHSCRIPT_OPSETS)


def _keep_replaced_whole(registration: Registration) -> Iterator[Callable[[], None]]:
    return (torch_private.keep_whole(overload) for overload in _present(registration))


def register_symbolics(registration: Registration) -> None:
    if registration.undo_symbolics:
        return
    try:
        steps = (_add_symbolics, _keep_replaced_whole, _add_translations)
        for undo in itertools.chain.from_iterable(step(registration) for step in steps):
            registration.undo_symbolics.append(undo)
        if later := {domain: version for domain, version in registration.package.opsets.items() if version > 1}:
            registration.undo_symbolics.append(torch_private.add_default_opsets(later))
    except BaseException:
        registration.unregister_symbolics()
        raise


def _run_exporter(
    registration: Registration, module: Any, args: Any, path: str, dynamo: bool, options: dict[str, Any]
) -> Any:
    args = (args,) if isinstance(args, torch.Tensor) else tuple(args)
    if dynamo:
        table = translation_table(registration) | (options.get("custom_translation_table") or {})
        options = {"verbose": False, **options, "custom_translation_table": table}
    with contextlib.ExitStack() as stack:
        # A table of translations serves no call that has a complex input.
        for_dynamo = itertools.chain(
            _keep_replaced_whole(registration), _add_translations(registration, only_complex=True)
        )
        for undo in for_dynamo if dynamo else _add_symbolics(registration):
            stack.callback(undo)
        return torch.onnx.export(module, args, path, dynamo=dynamo, **options)


def export(registration: Registration, module: Any, args: Any, path: Any, dynamo: bool, options: dict[str, Any]) -> Any:
    """Exports beside `path`, and moves the result there only once it has passed the checker."""
    target = Path(path) if isinstance(path, str | os.PathLike) else None
    if target and not target.parent.is_dir():
        raise FileNotFoundError(f"cannot export to {target}: the folder {target.parent} does not exist")
    if target and target.is_dir():
        raise IsADirectoryError(f"cannot export to {target}: it is a folder")
    if not target:
        options = {**options, "external_data": False} if dynamo else options
    with tempfile.TemporaryDirectory(dir=target.parent if target else None, prefix=".export-") as folder:
        draft = Path(folder, target.name if target else "model.onnx")
        result = _run_exporter(registration, module, args, str(draft), dynamo, options)
        model = onnx.load(draft, load_external_data=False)
        for holder in [model, *model.functions]:
            import_domains(holder, registration.package)
        import_shared_domain(model, registration.package)
        draft.write_bytes(model.SerializeToString())
        with onnx_schemas.registered(registration.package):
            onnx.checker.check_model(draft, full_check=True)
        if target:
            for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
                os.replace(file, target.parent / file.name)
        elif path is not None:
            path.write(draft.read_bytes())
    return result
