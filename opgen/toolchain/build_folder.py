"""Keeps damaged files out of a build. Ninja goes by times alone, so it would link an object that has been cut short."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from opgen.platforms import LIBRARY_SUFFIXES
from opgen.toolchain.seals import SEAL, checksum, read_record, remove, write_record

# The folder may hold other things too.
_CMAKE_AND_NINJA = ("CMakeCache.txt", "CMakeFiles", "build.ninja", ".ninja_deps", ".ninja_log")
# Ninja makes these again when they are missing.
_PRODUCTS = (".o", ".obj", ".gch", ".pch", *LIBRARY_SUFFIXES)


def cmake_setting(folder: Path, name: str) -> str | None:
    cache = folder / "CMakeCache.txt"
    text = cache.read_text(encoding="utf-8", errors="replace") if cache.is_file() else ""
    found = re.search(rf"^{name}:\w+=(.*)", text, re.MULTILINE)
    return found[1] if found else None


def _files(folder: Path) -> dict[str, os.stat_result]:
    paths = [*(folder / name for name in _CMAKE_AND_NINJA), *folder.glob("CMakeFiles/**/*")]
    if (project := cmake_setting(folder, "CMAKE_PROJECT_NAME")) and project.isidentifier():
        paths += [folder / f"lib{project}{suffix}" for suffix in LIBRARY_SUFFIXES]
    found = {}
    for path in paths:
        # After Ctrl-C, Ninja may still be removing what it had begun.
        with contextlib.suppress(FileNotFoundError):
            if not path.is_dir():
                found[path.relative_to(folder).as_posix()] = path.stat()
    return found


def clear(folder: Path) -> None:
    """Afterwards, CMake has to set the folder up again."""
    for name in _CMAKE_AND_NINJA:
        remove(folder / name)


def _discard_damage(folder: Path, sealed: dict[str, str]) -> None:
    damaged = [path for path, each in sealed.items() if checksum(folder / path) != each]
    if not sealed or not all(path.endswith(_PRODUCTS) for path in damaged):
        clear(folder)
        return
    for path in damaged:
        remove(folder / path)


@contextlib.contextmanager
def guarded(folder: Path) -> Iterator[None]:
    """Discards what is not as the last build left it, and seals what this one leaves, even if it fails."""
    sealed = read_record(folder / SEAL) or {}
    _discard_damage(folder, sealed)
    sound = {path: status.st_mtime_ns for path, status in _files(folder).items() if path in sealed}
    try:
        yield
    finally:
        # Without a new seal, as on a full disk, the next build only starts afresh.
        with contextlib.suppress(OSError):
            checksums = {
                path: sealed[path] if sound.get(path) == status.st_mtime_ns else checksum(folder / path)
                for path, status in _files(folder).items()
            }
            write_record(folder / SEAL, checksums)
