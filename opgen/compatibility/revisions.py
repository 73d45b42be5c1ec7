"""The specs as they were at a git revision. The repository and its working tree are only read."""

from __future__ import annotations

import contextlib
import io
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opgen.errors import Fault, OpgenError
from opgen.spec.files import SETTINGS_FILE, find_files


def _git(folder: Path, *arguments: str, feed: bytes = b"") -> bytes | None:
    """None if git refuses."""
    result = subprocess.run(["git", "-C", str(folder), *arguments], input=feed, capture_output=True, check=False)
    return None if result.returncode else result.stdout


def _extract(folder: Path, tree: str, path: str, destination: Path, depth: int = 0) -> None:
    """`path` is in the tree, from the repository's top. Links are followed within the repository."""
    request = os.fsencode(f"{tree}:{path}\n")
    found = (_git(folder, "cat-file", "--batch-check", "--follow-symlinks", feed=request) or b"").split()
    listing = _git(folder, "ls-tree", "-rz", "--full-tree", found[0].decode()) if found[1:2] == [b"tree"] else None
    names = [os.fsdecode(entry.partition(b"\t")[2]) for entry in (listing or b"").split(b"\0")]
    names = [name for name in names if name and "\n" not in name and ".." not in Path(name).parts]
    paths = [f"{path}/{name}".lstrip("/") for name in names]
    requests = b"".join(os.fsencode(f"{tree}:{each}\n") for each in paths)
    answers = io.BytesIO(_git(folder, "cat-file", "--batch", "--follow-symlinks", feed=requests) or b"")
    for name, each in zip(names, paths, strict=True):
        *heading, size = answers.readline().split() or [b""]
        content = answers.read(int(size) + 1)[:-1] if size.isdigit() else b""
        if heading[1:] == [b"blob"]:
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (destination / name).write_bytes(content)
        elif heading[1:] == [b"tree"] and not depth:
            _extract(folder, tree, each, destination / name, depth + 1)


@contextlib.contextmanager
def old_specs(old: str, new: Path) -> Iterator[Path]:
    """`old` is a path, a revision of the folder that `new` is in, or `REVISION:folder` for specs that have moved."""
    if old and os.path.exists(old):
        yield Path(old)
        return
    root = find_files(new).root
    revision, has_path, path = old.partition(":")
    try:
        prefix = _git(root, "rev-parse", "--show-prefix")
    except FileNotFoundError:
        raise Fault(f"{old} does not exist, and git, which could read it as a revision, is not installed") from None
    if prefix is None:
        raise Fault(f"{old} does not exist, and {new} is in no git repository in which it could be a revision")
    tree = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")
    if tree is None:
        raise Fault(f"`{old}` is neither a folder nor a git revision", help="in a shallow clone, fetch it first")
    path = (path if has_path else os.fsdecode(prefix).rstrip("\n")).strip("/")
    with tempfile.TemporaryDirectory() as scratch:
        specs = Path(scratch, "specs")
        _extract(root, tree.decode().strip(), path, specs)
        is_one_spec = new.is_file() and new.name != SETTINGS_FILE
        wanted = specs / os.path.relpath(new, root) if is_one_spec else specs
        if not wanted.exists() or not find_files(wanted).specs:
            help = f"if they were elsewhere, say where: `{revision}:path/from/the/top`"
            raise Fault(f"there are no specs in `{path if has_path else new}` at {revision}", help=help)
        try:
            yield wanted
        except OpgenError as error:
            shown = f"{revision}:{path}/" if path else f"{revision}:"
            raise OpgenError(str(error).replace(f"{specs}/", shown)) from None
