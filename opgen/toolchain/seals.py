"""Tells whether files that opgen made are still as it made them.

A folder's seal lists its files with their checksums. It goes by content, since a crash can lose a file's data and keep
its size and time. It guards against accidents, not against someone who can write to the folder.
"""

from __future__ import annotations

import json
import os
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opgen.platforms import LIBRARY_SUFFIXES
from opgen.workspace import replace_file

SEAL = ".opgen-seal"
_CHUNK_BYTES = 1 << 18


def checksum(path: str | Path) -> str | None:
    """None if the file cannot be read."""
    size = crc = 0
    try:
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                size, crc = size + len(chunk), zlib.crc32(chunk, crc)
    except OSError:
        return None
    return f"{size} {crc:08x}"


def _checksum_of(content: bytes) -> str:
    return f"{len(content)} {zlib.crc32(content):08x}"


def _heading(path: Path, body: bytes) -> bytes:
    # With the name in it, one record cannot pass for another.
    return _checksum_of(os.fsencode(f"{path.parent.name}/{path.name}") + body).encode()


def write_record(path: Path, value: Any) -> None:
    """JSON under a checksum of its own."""
    body = json.dumps(value).encode()
    restore_file(path, _heading(path, body) + b"\n" + body)


def read_record(path: Path) -> Any:
    """None if it is missing or damaged."""
    try:
        heading, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(body) if heading == _heading(path, body) else None


def is_intact(folder: Path) -> bool:
    sealed = read_record(folder / SEAL)
    return sealed is not None and all(checksum(os.path.join(folder, path)) == each for path, each in sealed.items())


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def restore_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """A file that has this content already keeps its time, so that nothing is rebuilt for it."""
    try:
        if path.read_bytes() == content:
            return
    except IsADirectoryError:
        remove(path)
    except OSError:
        pass
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content, mode)


def restore(folder: Path, files: Mapping[str, bytes]) -> None:
    """Makes or mends a sealed folder. It goes file by file, so other processes never miss one that was sound.

    The caller holds a lock against other writers.
    """
    for path, content in files.items():
        restore_file(folder / path, content, 0o755 if path.endswith(LIBRARY_SUFFIXES) else None)
    write_record(folder / SEAL, {path: _checksum_of(content) for path, content in files.items()})
