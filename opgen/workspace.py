"""Writes a generated tree without ever losing a file that opgen did not write.

A manifest lists opgen's files with their digests. A write first records the new digests beside the old ones, then
replaces files one by one, then drops the old digests. So wherever it is interrupted, every file is still recognised.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgen.errors import Fault

MANIFEST = ".opgen-manifest"
_PARTIAL = ".opgen-partial"
_HEADING = "# The files that opgen wrote here, with their SHA-256. It replaces or removes no others.\n"

Digests = dict[str, set[str]]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Holds the folder against other processes. A child that is given the descriptor holds it until it ends too."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, mode: int | None = None) -> None:
    """Readers see the old file or the new one, and a process that has the old one open keeps it."""
    partial = path.with_name(f".{path.name}{_PARTIAL}")
    try:
        partial.unlink(missing_ok=True)
        partial.write_bytes(content)
        if mode is not None:
            partial.chmod(mode)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    # Git may have changed the line ends on checkout.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def read_manifest(root: Path) -> Digests:
    """Lines that are not entries, such as the marks of a merge conflict, are skipped."""
    digests: Digests = {}
    text = (root / MANIFEST).read_text(encoding="utf-8", errors="replace") if (root / MANIFEST).is_file() else ""
    for digest, path in re.findall(r"^([0-9a-f]{64})  ([^\0\n]+)$", text, re.MULTILINE):
        if _is_inside(root, path):
            digests.setdefault(path, set()).add(digest)
    return digests


def _manifest_text(digests: Digests) -> bytes:
    return (
        _HEADING + "".join(f"{digest}  {path}\n" for path in sorted(digests) for digest in sorted(digests[path]))
    ).encode()


def _is_inside(root: Path, path: str) -> bool:
    return (
        Path(os.path.realpath((root / path).parent)).is_relative_to(os.path.realpath(root)) and Path(path).name != ".."
    )


@dataclass(frozen=True)
class Changes:
    missing: list[str]
    changed: list[str]
    orphaned: list[str]
    at_risk: list[str]
    """Among the changed and the orphaned, those that are not as opgen left them."""

    def __bool__(self) -> bool:
        return bool(self.missing or self.changed or self.orphaned)


def _wanted(files: Mapping[str, str]) -> Digests:
    return {path: {_digest(text.encode())} for path, text in files.items()}


def compare(root: Path, files: Mapping[str, str]) -> Changes:
    recorded, wanted = read_manifest(root), _wanted(files)
    found = {path: _digest((root / path).read_bytes()) for path in {*wanted, *recorded} if (root / path).is_file()}
    changed = [path for path in wanted if path in found and found[path] not in wanted[path]]
    orphaned = sorted(found.keys() - wanted.keys())
    at_risk = [path for path in changed + orphaned if found[path] not in recorded.get(path, ())]
    changes = Changes([path for path in wanted if path not in found], changed, orphaned, at_risk)
    if not changes and recorded != wanted:
        (changes.changed if (root / MANIFEST).exists() else changes.missing).append(MANIFEST)
    return changes


def write_tree(root: Path, files: Mapping[str, str], force: bool = False) -> Changes:
    """Writes only what differs, so that a build redoes only that."""
    if root.exists() and not root.is_dir():
        raise Fault(f"{root} is a file, so the generated tree cannot go there")
    with locked(root):
        for path in files:
            if not _is_inside(root, path):
                raise Fault(f"{root / path} leads outside {root}, through a link", help="remove the link")
            blockers = [root / path] * (root / path).is_dir() + [
                each for each in (root / path).parents if each.is_file()
            ]
            if blockers:
                raise Fault(f"{blockers[0]} is in the way of the generated file {path}", help="move it elsewhere")
        changes, recorded, wanted = compare(root, files), read_manifest(root), _wanted(files)
        if changes.at_risk and not force:
            reasons = (
                f"  {root / path} ({'edited by hand' if path in recorded else 'not written by opgen'})"
                for path in changes.at_risk
            )
            help = "move what you want to keep into the spec or to another file, then run again with --force"
            raise Fault("generating would overwrite or remove:\n" + "\n".join(reasons), help=help)
        if not changes:
            return changes
        replace_file(
            root / MANIFEST,
            _manifest_text(
                {path: recorded.get(path, set()) | wanted.get(path, set()) for path in {*recorded, *wanted}}
            ),
        )
        for path in {*changes.missing, *changes.changed} - {MANIFEST}:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            replace_file(root / path, files[path].encode())
        for path in recorded.keys() - wanted.keys():
            _remove(root, root / path)
        replace_file(root / MANIFEST, _manifest_text(wanted))
    return changes


def _remove(root: Path, file: Path) -> None:
    if not file.is_dir():
        file.unlink(missing_ok=True)
    file.with_name(f".{file.name}{_PARTIAL}").unlink(missing_ok=True)
    for folder in file.parents:
        if folder == root or not folder.is_dir() or any(folder.iterdir()):
            break
        folder.rmdir()
