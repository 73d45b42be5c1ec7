"""Finds the programs that a build runs."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import sysconfig
from pathlib import Path

from opgen.errors import Fault
from opgen.platforms import HOST, PROGRAM_SUFFIX, SYSTEM_COMPILERS, split_command
from opgen.toolchain import zig


def compiler() -> list[str]:
    """The C++ compiler's command for this machine, with any arguments that CXX gives it."""
    return own_compiler() or zig.command(HOST)


def own_compiler() -> list[str] | None:
    """The one that CXX names, or the system's. None if zig is to serve."""
    chosen = os.environ.get("CXX", "").strip()
    candidates = [[chosen]] if chosen else [[name] for name in SYSTEM_COMPILERS]
    if chosen:
        with contextlib.suppress(ValueError):
            candidates.append(split_command(chosen))
    for name, *arguments in candidates:
        if path := shutil.which(name):
            return [Path(os.path.abspath(path)).as_posix(), *arguments]
    if chosen:
        raise Fault(f"CXX is `{chosen}`, which is not a program", help="set it to a C++17 compiler, or unset it")
    if not HOST.zig_target:
        raise Fault("no C++ compiler was found", help="install g++ or clang++, or set CXX to a C++17 compiler")
    if not zig.is_installed():
        raise Fault("no C++ compiler was found", help=f"run `{zig.INSTALL}`, or install g++ or clang++")
    return None


def build_tool(name: str) -> str:
    """`cmake` or `ninja`: the one that was installed with opgen, whether or not its environment is active."""
    try:
        module = importlib.import_module(name)
        folders = [getattr(module, "CMAKE_BIN_DIR", None) or getattr(module, "BIN_DIR", "")]
    except ImportError:
        folders = []
    for folder in filter(None, [*folders, sysconfig.get_path("scripts")]):
        if os.access(path := Path(folder, name + PROGRAM_SUFFIX), os.X_OK):
            return path.as_posix()
    if found := shutil.which(name):
        return found
    raise Fault(f"{name} was not found", help=f"run `pip install {name}`")
