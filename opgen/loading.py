"""`opgen.load`: specs in, an imported package out."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Literal

from opgen.errors import Fault
from opgen.spec.files import find_files
from opgen.toolchain.cache import cached_package, own_digest
from opgen.toolchain.cuda import CUDA
from opgen.toolchain.instruction_sets import isa_options

# By name: the folder of its specs, and its package.
_loaded: dict[str, tuple[str, ModuleType]] = {}
_lock = threading.Lock()


def import_package(folder: Path, cuda_options: Mapping[str, str] = CUDA) -> ModuleType:
    """Imports a package under its folder's name, without touching `sys.path`. The options are for late gradients."""
    if folder.name in sys.modules:
        return sys.modules[folder.name]
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    assert spec and spec.loader
    module = sys.modules[folder.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[folder.name]
        raise
    build = functools.partial(_gradient, module, cuda_options)
    module._library.late_gradients = module._library.LateGradients(own_digest, build)
    return module


def _gradient(module: ModuleType, cuda_options: Mapping[str, str], op: object, signature: int, on_cuda: bool) -> str:
    # The compiler is slow to import, and an unchanged project loads without it.
    from opgen.toolchain.late_gradients import gradient_library

    return gradient_library(module, op, signature, cuda_options if on_cuda else {})


def load(
    specs: str | os.PathLike[str] = "specs", *, isa: Literal["all", "native"] = "all", cuda: bool = False
) -> ModuleType:
    """Generates, builds and imports the ops in a folder of specs, or in one spec.

    Builds are cached by content. After an edit, loading again gives the new code, and its torch ops and schemas
    replace the old ones. With `isa="native"`, only this CPU's instruction set is compiled, which takes less time.
    With `cuda=True`, the CUDA kernels are compiled too. An op's gradient is compiled when torch first needs it.

    Raises:
        OpgenError: A spec is faulty, the build failed, or another folder has already been loaded under this `name`.
    """
    path = Path(specs)

    def accept_name(name: str) -> None:
        if name in _loaded and _loaded[name][0] != source:
            message = f"the name `{name}` is already loaded, from {_loaded[name][0]}"
            raise Fault(message, help=f"give {path} a different `name` in its opgen.yaml")

    with _lock:
        try:
            source = os.path.realpath(find_files(path).root)
            package = cached_package(path, options=isa_options(isa) | (CUDA if cuda else {}), accept_name=accept_name)
        except OSError as error:
            raise Fault(str(error)) from error
        module = import_package(package.folder)
        if package.name in _loaded and (previous := _loaded[package.name][1]) is not module:
            _hand_over(previous, module)
        _loaded[package.name] = (source, module)
        return module


def _hand_over(old: ModuleType, new: ModuleType) -> None:
    """Whatever the old package had registered, the new one now has."""
    if old._has_schemas:
        old.unregister_schemas()
        new.register_schemas()
    vars(old)["_successor"], vars(new)["_successor"] = new, None
    if torch := vars(old).get("torch"):
        had_symbolics = bool(torch._registration.undo_symbolics)
        # A package that is loaded for a second time has already imported its torch module.
        if (registration := new.torch._registration).current() is not registration:
            registration.take_over()
        if had_symbolics:
            new.torch.register_symbolics()
