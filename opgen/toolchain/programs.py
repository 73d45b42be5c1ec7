"""Finds the programs that a build runs."""

from __future__ import annotations

import contextlib
import importlib
import os
import shlex
import shutil
import sysconfig
from pathlib import Path

from opgen.errors import Fault


def compiler() -> list[str]:
    """The C++ compiler's command, with any arguments that CXX gives it."""
    chosen = os.environ.get("CXX", "").strip()
    candidates = [[chosen]] if chosen else [["c++"], ["g++"], ["clang++"]]
    if chosen:
        with contextlib.suppress(ValueError):
            candidates.append(shlex.split(chosen))
    for name, *arguments in candidates:
        if path := shutil.which(name):
            return [os.path.abspath(path), *arguments]
    install = "install g++ or clang++ (on Debian or Ubuntu: `apt install g++`), or set CXX to a C++17 compiler"
    raise Fault(f"CXX is `{chosen}`, which is not a program" if chosen else "no C++ compiler was found", help=install)


def build_tool(name: str) -> str:
    """`cmake` or `ninja`: the one that was installed with opgen, whether or not its environment is active."""
    try:
        module = importlib.import_module(name)
        folders = [getattr(module, "CMAKE_BIN_DIR", None) or getattr(module, "BIN_DIR", "")]
    except ImportError:
        folders = []
    for folder in filter(None, [*folders, sysconfig.get_path("scripts")]):
        if os.access(path := Path(folder, name), os.X_OK):
            return str(path)
    if found := shutil.which(name):
        return found
    raise Fault(f"{name} was not found", help=f"run `pip install {name}`")
