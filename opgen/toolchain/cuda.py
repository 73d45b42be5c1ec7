"""What a build needs for CUDA: nvcc, or else the emulator that `opgen test --cuda` uses."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from opgen.errors import Fault
from opgen.platforms import HOST, OPTION
from opgen.resources import PACKAGE

CUDA = {"OPGEN_CUDA": "ON"}
ONLY_CUDA = {"OPGEN_ONLY_CUDA": "ON"}
_EMULATOR = "OPGEN_CUDA_EMULATOR"
EMULATED = CUDA | ONLY_CUDA | {_EMULATOR: (PACKAGE / "verify/emulator/emulator.cmake").as_posix()}

_IN_PIP_PACKAGE = "nvidia/cu13/bin/nvcc"
_LAUNCH = re.compile(r"([\w:]+(?:<[^;<>]*(?:<[^;<>]*>[^;<>]*)*>)?)(\s*)<<<(.*?)>>>", re.DOTALL)
_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:__align__\(\w+\)\s+)?([\w: ]+?)\s+(?!opgen_)(\w+)\s*\[\s*\]\s*;"
)


def has_cuda(options: Mapping[str, str]) -> bool:
    return options.get("OPGEN_CUDA") == "ON"


def definitions(options: Mapping[str, str], own_compiler: list[str] | None) -> dict[str, str]:
    """CMake's, beyond the options."""
    if not has_cuda(options):
        return {}
    if OPTION in options or HOST.system != "Linux":
        raise Fault("CUDA kernels are built on Linux, for this machine", help="leave out --cuda, or --platform")
    if not own_compiler:
        raise Fault("CUDA kernels need g++ or clang++, and cannot use zig", help="install one, or set CXX")
    return {} if _EMULATOR in options else {"CMAKE_CUDA_COMPILER": nvcc().as_posix()}


def nvcc() -> Path:
    if chosen := os.environ.get("CUDACXX"):
        if not (found := shutil.which(chosen)):
            raise Fault(f"CUDACXX is `{chosen}`, which is not a program", help="set it to nvcc, or unset it")
        return Path(os.path.abspath(found))
    for candidate in ["nvcc", *(os.path.join(folder, _IN_PIP_PACKAGE) for folder in sys.path if folder)]:
        if found := shutil.which(candidate):
            return Path(os.path.abspath(found))
    raise Fault(
        "nvcc was not found", help="run `pip install 'opgen[cuda]'`, or put the CUDA toolkit's nvcc on the PATH"
    )


def for_build(path: str, text: str, options: Mapping[str, str]) -> str:
    """For the emulator, the two things in hand-written CUDA that are not C++ are rewritten. opgen writes neither."""
    if _EMULATOR not in options or not path.endswith((".cu", ".cuh")):
        return text
    text = _LAUNCH.sub(r"::emulator::launcher([](auto... _each) { \1(_each...); },\2 \3)", text)
    return _DYNAMIC_SHARED.sub(r"\1* const \2 = reinterpret_cast<\1*>(opgen_shared_memory);", text)
