"""Packages built from specs, kept in the cache by content.

packages/<name>_<hash>/    a finished package, never changed again
inputs/<hash>.json         which package some spec files gave, so that an unchanged project is not even parsed
work/<hash>/               one tree and build folder for all projects, so that they share the compiled runtime
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import platform
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgen.resources import PACKAGE, TEMPLATES
from opgen.spec.files import find_files
from opgen.toolchain.places import cache_folder
from opgen.workspace import locked, replace_file

_TOOLCHAIN_VARIABLES = ("CXX", "CXXFLAGS", "LDFLAGS")


@dataclass(frozen=True)
class CachedPackage:
    name: str
    folder: Path
    """Its last part is the module's name."""


def _digest(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(os.fsencode(part)).digest())
    return total.hexdigest()[:16]


def _contents(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return hashlib.sha256(file.read(1 << 24)).digest()
    except OSError:
        return b""


@functools.cache
def _own_digest() -> str:
    files = {path for root in (PACKAGE, TEMPLATES) for path in root.rglob("*") if path.suffix not in ("", ".pyc")}
    return _digest(map(_contents, sorted(files)))


def _toolchain(options: Mapping[str, str]) -> list[str]:
    return [
        platform.machine(),
        json.dumps(options, sort_keys=True),
        *(os.environ.get(name, "") for name in _TOOLCHAIN_VARIABLES),
    ]


def cached_package(
    specs: Path,
    with_library: bool = True,
    options: Mapping[str, str] | None = None,
    accept_name: Callable[[str], None] = lambda name: None,
) -> CachedPackage:
    """`accept_name` may raise, before anything is built. `options` are CMake's."""
    options, found = options or {}, find_files(specs)
    toolchain = _toolchain(options) if with_library else []

    def inputs_digest() -> str:
        files = [*filter(None, [found.settings]), *found.specs]
        return _digest(
            [
                _own_digest(),
                *toolchain,
                *(part for path in files for part in (os.path.relpath(path, found.root), _contents(path))),
            ]
        )

    def headers_digest(paths: Iterable[str]) -> dict[str, str]:
        return {path: _contents(found.root / path).hex() for path in paths}

    before = inputs_digest()
    memo = cache_folder() / "inputs" / f"{before}.json"
    try:
        name, module, headers = json.loads(memo.read_text())
        if headers == headers_digest(headers) and (folder := cache_folder() / "packages" / module).is_dir():
            accept_name(name)
            return CachedPackage(name, folder)
    except (OSError, ValueError):
        pass

    from opgen.analysis import analyse
    from opgen.emit.python.package import python_files
    from opgen.emit.tree import generated_files

    library = analyse(specs)
    name = library.project.name
    headers = headers_digest(header.path for op in library.project.ops for header in op.headers)
    accept_name(name)
    files = generated_files(library) if with_library else python_files(library)
    digest = _digest([*toolchain, *(part for path, text in files.items() for part in (path, text))])
    package = CachedPackage(name, cache_folder() / "packages" / f"{name}_{digest}")
    work = cache_folder() / "work" / _digest(toolchain)
    if not package.folder.is_dir():
        with locked(work) as lock:
            if not package.folder.is_dir():
                _make(package, files, work, lock, options if with_library else None, found.root)
    # A file that was saved meanwhile may or may not be in this package.
    if inputs_digest() == before:
        with locked(memo.parent):
            replace_file(memo, json.dumps([name, package.folder.name, headers]).encode())
    return package


def _make(
    package: CachedPackage,
    files: Mapping[str, str],
    work: Path,
    lock: int,
    options: Mapping[str, str] | None,
    specs: Path,
) -> None:
    from opgen.emit.cpp.sources import HEADERS_FOLDER
    from opgen.toolchain.build import check_loads
    from opgen.toolchain.cmake import compile_library

    draft, tree = work / "draft", work / "tree"
    shutil.rmtree(draft, ignore_errors=True)
    # Other projects' kernels stay, so that going back to one rebuilds nothing. Their headers could hide a missing one.
    for header in (tree / HEADERS_FOLDER).rglob("*"):
        if header.is_file() and header.relative_to(tree).as_posix() not in files:
            header.unlink()
    prefix = f"python/{package.name}/"
    for path, text in files.items():
        file = draft / path.removeprefix(prefix) if path.startswith(prefix) else tree / path
        if not path.startswith("docs/") and not (file.is_file() and file.read_bytes() == text.encode()):
            file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(file, text.encode())
    if options is not None:
        compile_library(tree, work / "build", lock, options, specs)
        built = work / "build" / f"lib{package.name}.so"
        if options.get("OPGEN_SANITIZE") != "ON":
            check_loads(built, files)
        built.rename(draft / f"lib{package.folder.name}.so")
    package.folder.parent.mkdir(parents=True, exist_ok=True)
    draft.rename(package.folder)
