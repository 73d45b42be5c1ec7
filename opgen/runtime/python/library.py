"""The compiled library: where it is, and loading it into ONNX Runtime or into this process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .definition import RUNTIME_DOMAIN, Package

# A serialised ModelProto that holds only the import of that domain at opset 1. Joining two messages merges them.
_RUNTIME_IMPORT = b"\x42\x11\x0a\x0d" + RUNTIME_DOMAIN.encode() + b"\x10\x01"
_EXTRAS = {"onnxruntime": "onnxruntime", "onnx": "onnx", "ml_dtypes": "onnx", "torch": "torch", "onnxscript": "torch"}


@contextlib.contextmanager
def naming_extras(package: Package) -> Iterator[None]:
    """The wheel requires only NumPy, so a missing module comes with the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        message = f"{error}; install it, or the extra `{package.name}[{_EXTRAS[error.name]}]`"
        raise ModuleNotFoundError(message, name=error.name) from None


def library_path(package: Package) -> str:
    found = sorted(package.folder.glob(f"lib{package.name}*.so"))
    if not found:
        raise FileNotFoundError(
            f"{package.folder} holds the sources of {package.name} but not its library; run `opgen build`, "
            "and import the package from build/python"
        )
    return str(found[0])


@functools.cache
def handle(package: Package) -> ctypes.CDLL:
    library = ctypes.CDLL(library_path(package))
    for function in (library.opgen_isa, library.opgen_make_node, library.opgen_run):
        function.restype = ctypes.c_char_p
    library.opgen_free_node.restype = library.opgen_share_threads.restype = None
    return library


def isa(package: Package) -> str:
    name = ctypes.c_char_p()
    if error := handle(package).opgen_isa(ctypes.byref(name)):
        raise ValueError(error.decode())
    return (name.value or b"").decode()


def session(package: Package, model: Any, options: Any, providers: Any) -> Any:
    import onnxruntime  # type: ignore[import-untyped, unused-ignore]

    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    elif isinstance(model, bytearray | memoryview):
        model = bytes(model)
    elif isinstance(model, str | os.PathLike):
        model = os.fspath(model)
    elif not isinstance(model, bytes):
        raise TypeError(f"the model must be a path, bytes or a ModelProto, but is a {type(model).__name__}")
    if options is None:
        options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(library_path(package))
    settings: dict[str, Any] = {"providers": providers or ["CPUExecutionProvider"]}
    has_string_tensor = any(attribute.dtype == "string" for op in package.ops for attribute in op.attributes)
    if has_string_tensor and onnxruntime.__version__.startswith(("1.25.", "1.26.")):
        # In these releases, this pass fails on an attribute that is a tensor of strings.
        settings["disabled_optimizers"] = ["CommonSubexpressionElimination"]
    try:
        return onnxruntime.InferenceSession(model, options, **settings)
    except Exception as error:
        if not (package.shares_runtime_domain and re.search(rf"{RUNTIME_DOMAIN}:\w+\(-1\) is not a", str(error))):
            raise
    if isinstance(model, str):
        folder = os.path.dirname(os.path.abspath(model))
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        model = Path(model).read_bytes()
    return onnxruntime.InferenceSession(_RUNTIME_IMPORT + model, options, **settings)
