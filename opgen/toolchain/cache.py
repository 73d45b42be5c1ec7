"""Packages built from specs, kept in the cache by content.

packages/<name>_<hash>/    a package with its bytecode, under a seal; it is changed only to mend it
gradients/<hash>/          one op's gradient in one type combination, as a library under a seal
inputs/<hash>.json         which package some spec files gave, so that an unchanged project is not even parsed
work/<hash>/               one tree and build folder for all projects, so that they share the compiled runtime
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
import marshal
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from opgen.platforms import HOST, built_for
from opgen.resources import PACKAGE, TEMPLATES
from opgen.spec.files import find_files
from opgen.toolchain import cuda
from opgen.toolchain.places import cache_folder
from opgen.toolchain.seals import is_intact, read_record, restore, restore_file, write_record
from opgen.workspace import locked

_TOOLCHAIN_VARIABLES = ("CXX", "CXXFLAGS", "CUDACXX", "CUDAFLAGS", "LDFLAGS", "CMAKE_PREFIX_PATH")
# Bytecode is sealed with its package, so each kind of interpreter has a package of its own.
_INTERPRETER = f"{sys.implementation.cache_tag} {importlib.util.MAGIC_NUMBER.hex()} {sys.flags.optimize}"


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
            # Windows commits all the memory that is asked for.
            return hashlib.sha256(file.read(min(path.stat().st_size, 1 << 28))).digest()
    except OSError:
        return b""


@functools.cache
def own_digest() -> str:
    files = {path for root in (PACKAGE, TEMPLATES) for path in root.rglob("*") if path.suffix not in ("", ".pyc")}
    return _digest(map(_contents, sorted(files)))


def _toolchain(options: Mapping[str, str]) -> list[str]:
    return [
        HOST.processor,
        json.dumps(options, sort_keys=True),
        *(os.environ.get(name, "") for name in _TOOLCHAIN_VARIABLES),
    ]


def cached_package(
    specs: Path,
    with_library: bool = True,
    options: Mapping[str, str] | None = None,
    accept_name: Callable[[str], None] = lambda name: None,
    prints_warnings: bool = True,
) -> CachedPackage:
    """`accept_name` may raise, before anything is built. `options` are CMake's.

    Warnings are printed only if the specs have to be analysed. A caller that has shown them turns that off.
    """
    options, found = options or {}, find_files(specs)
    toolchain = _toolchain(options) if with_library else []

    def inputs_digest() -> str:
        files = [*filter(None, [found.settings]), *found.specs]
        return _digest(
            [
                own_digest(),
                _INTERPRETER,
                *toolchain,
                *(part for path in files for part in (os.path.relpath(path, found.root), _contents(path))),
            ]
        )

    def headers_digest(paths: Iterable[str]) -> dict[str, str]:
        return {path: _contents(found.root / path).hex() for path in paths}

    before = inputs_digest()
    memo = cache_folder() / "inputs" / f"{before}.json"
    if remembered := read_record(memo):
        name, module, headers = remembered
        if headers == headers_digest(headers) and is_intact(folder := cache_folder() / "packages" / module):
            accept_name(name)
            return CachedPackage(name, folder)

    from opgen.analysis import analyse
    from opgen.emit.python.package import python_files
    from opgen.emit.tree import generated_files

    library = analyse(specs)
    if prints_warnings:
        library.print_warnings()
    name = library.project.name
    linked = headers_digest(library.project.libraries.files)
    headers = linked | headers_digest(header.path for op in library.project.ops for header in op.headers)
    accept_name(name)
    files = (
        generated_files(library, options.get("OPGEN_BACKWARD") == "ON", cuda.has_cuda(options))
        if with_library
        else python_files(library)
    )
    # A library that is linked by its path is then loaded from there.
    places = [os.path.abspath(found.root), *linked.values()] if linked else []
    digest = _digest(
        [_INTERPRETER, *toolchain, *places, *(part for path, text in files.items() for part in (path, text))]
    )
    package = CachedPackage(name, cache_folder() / "packages" / f"{name}_{digest}")
    work = cache_folder() / "work" / _digest(toolchain)
    if not is_intact(package.folder):
        with locked(work) as lock:
            if not is_intact(package.folder):
                contents = _python_contents(package, files)
                if with_library:
                    built = _build(name, files, work, lock, options, found.root)
                    contents[built_for(options).library(package.folder.name)] = built
                restore(package.folder, contents)
    # A file that was saved meanwhile may or may not be in this package.
    if inputs_digest() == before:
        with locked(memo.parent):
            write_record(memo, [name, package.folder.name, headers])
    return package


def cached_library(
    name: str, identity: Iterable[str | bytes], options: Mapping[str, str], sources: Callable[[], Mapping[str, str]]
) -> Path:
    """A library of gradients. `sources` is called only if there is none yet for this `identity`."""
    toolchain = _toolchain(options)
    folder = cache_folder() / "gradients" / _digest([own_digest(), *toolchain, *identity])
    work, library = cache_folder() / "work" / _digest(toolchain), folder / HOST.library(f"{name}_{folder.name}")
    if not is_intact(folder):
        files = sources()
        with locked(work) as lock:
            if not is_intact(folder):
                restore(folder, {library.name: _build(name, files, work, lock, options, None)})
    return library


def _python_contents(package: CachedPackage, files: Mapping[str, str]) -> dict[str, bytes]:
    """Python would trust bytecode of its own making, however damaged. So it is made here, to go under the seal."""
    prefix = f"python/{package.name}/"
    contents = {path.removeprefix(prefix): text.encode() for path, text in files.items() if path.startswith(prefix)}
    level = f".opt-{sys.flags.optimize}" if sys.flags.optimize else ""
    for path in [Path(each) for each in contents if each.endswith(".py")]:
        cached = path.parent / "__pycache__" / f"{path.stem}.{sys.implementation.cache_tag}{level}.pyc"
        contents[cached.as_posix()] = _bytecode(contents[path.as_posix()], package.folder / path)
    return contents


def _bytecode(source: bytes, path: Path) -> bytes:
    """PEP 552's form that is checked by hash, which Python does not write again when only a file's time changes."""
    heading = importlib.util.MAGIC_NUMBER + (0b11).to_bytes(4, "little") + importlib.util.source_hash(source)
    return heading + marshal.dumps(compile(source, path, "exec", dont_inherit=True))


def _build(
    name: str, files: Mapping[str, str], work: Path, lock: int, options: Mapping[str, str], specs: Path | None
) -> bytes:
    from opgen.emit.cpp.sources import HEADERS_FOLDER
    from opgen.toolchain.build import check_loads
    from opgen.toolchain.cmake import compile_library

    tree = work / "tree"
    # Other projects' kernels stay, so that going back to one rebuilds nothing. Their headers could hide a missing one.
    for header in (tree / HEADERS_FOLDER).rglob("*"):
        if header.is_file() and header.relative_to(tree).as_posix() not in files:
            header.unlink()
    for path, text in files.items():
        if not path.startswith(("docs/", "python/")):
            restore_file(tree / path, cuda.for_build(path, text, options).encode())
    compile_library(tree, work / "build", lock, options, specs)
    platform = built_for(options)
    built = work / "build" / platform.library(name)
    if platform == HOST and "ON" not in (options.get("OPGEN_SANITIZE"), options.get("OPGEN_ONLY_BACKWARD")):
        check_loads(built, files)
    library = built.read_bytes()
    built.unlink()
    return library
