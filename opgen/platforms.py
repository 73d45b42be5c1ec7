"""What differs between operating systems and processors. The C++ side of that is `platform.h` in the runtime."""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Platform(NamedTuple):
    system: str
    """As CMake names it."""
    processor: str
    zig_target: str = ""
    wheel_tag: str = ""
    """What a library that zig built for that target may claim."""

    def library(self, name: str) -> str:
        return f"lib{name}{_OTHER_SUFFIXES.get(self.system, '.so')}"


_OTHER_SUFFIXES = {"Windows": ".dll", "Darwin": ".dylib"}
LIBRARY_SUFFIXES = (".so", *_OTHER_SUFFIXES.values())
PLATFORMS = {
    "linux-x86_64": Platform("Linux", "x86_64", "x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64"),
    "linux-aarch64": Platform("Linux", "aarch64", "aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64"),
    "windows-x86_64": Platform("Windows", "AMD64", "x86_64-windows-gnu", "win_amd64"),
    "macos-arm64": Platform("Darwin", "arm64", "aarch64-macos.13.0", "macosx_13_0_arm64"),
}
# Among a build's options, this names the platform that zig is to compile for.
OPTION = "OPGEN_PLATFORM"

IS_WINDOWS = sys.platform == "win32"
PROGRAM_SUFFIX = ".exe" if IS_WINDOWS else ""
# Those on a Windows PATH are for Microsoft's ABI, or are a g++ that does not align AVX values on the stack.
SYSTEM_COMPILERS = () if IS_WINDOWS else ("c++", "g++", "clang++")


def _host() -> Platform:
    # On Windows it is Python's processor that counts, and that may be emulated.
    found = (
        ("Windows", sysconfig.get_platform().removeprefix("win-").upper())
        if IS_WINDOWS
        else (platform.system(), platform.machine())
    )
    return next((each for each in PLATFORMS.values() if each[:2] == found), Platform(*found))


HOST = _host()


def built_for(options: Mapping[str, str]) -> Platform:
    return PLATFORMS[options[OPTION]] if OPTION in options else HOST


def open_to_lock(folder: Path) -> int:
    """Windows cannot lock a folder, so a file elsewhere stands for it."""
    if not IS_WINDOWS:
        return os.open(folder, os.O_RDONLY)
    name = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).hexdigest()[:16]
    return os.open(Path(tempfile.gettempdir(), f"opgen-{name}.lock"), os.O_RDWR | os.O_CREAT)


def inheritable(lock: int) -> list[int]:
    """For `pass_fds`. A lock on Windows belongs to one process."""
    return [] if IS_WINDOWS else [lock]


def split_command(text: str) -> list[str]:
    return shlex.split(text.replace("\\", "/") if IS_WINDOWS else text)


def quoted(argument: str) -> str:
    """For a command that the user is to type."""
    if IS_WINDOWS:
        return argument if shlex.quote(plain := argument.replace("\\", "/")) == plain else f'"{argument}"'
    return shlex.quote(argument)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
