"""`opgen build`: from a generated tree to an importable package with its library."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from opgen.errors import Fault
from opgen.platforms import HOST
from opgen.toolchain.cmake import compile_library
from opgen.toolchain.cuda import has_cuda
from opgen.toolchain.seals import restore_file
from opgen.workspace import MANIFEST, locked, read_manifest, write_tree

_LOAD_SECONDS = 120
_DEFINED_OP = re.compile(r'definition = \{\s*"(\w+)",\s*"([^"]+)"')


def build(generated: Path, folder: Path, options: Mapping[str, str] | None = None) -> Path:
    """Returns the library's path. If anything fails, the last good package stays as it was."""
    if not (generated / MANIFEST).is_file():
        message = f"{generated} is not a generated tree: it has no {MANIFEST}"
        raise Fault(message, help="run `opgen generate specs/` first")
    if folder.exists() and (not folder.is_dir() or folder.samefile(generated)):
        raise Fault(f"cannot build in {folder}", help="give -B a folder of its own")
    # The tree is held too, so that the library and its Python come from one run of `generate`.
    with locked(folder) as lock, locked(generated):
        files = _read_tree(generated)
        sources = {path.removeprefix("python/"): text for path, text in files.items() if path.startswith("python/")}
        [name] = _packages(sources)
        if has_cuda(options or {}) and "cuda.cmake" not in files:
            help = "add `targets: [cpu, cuda]` to opgen.yaml, and run `opgen generate` again"
            raise Fault(f"{generated} has no CUDA kernels", help=help)
        compile_library(generated, folder, lock, options or {}, generated.parent / "specs")
        # A tree from release 0.1.0 gives `.so` on every system.
        built = own if (own := folder / HOST.library(name)).exists() else own.with_suffix(".so")
        check_loads(built, files)
        return _install(folder / "python", name, sources, built).resolve()


def _install(root: Path, name: str, sources: Mapping[str, str], built: Path) -> Path:
    installed = root / name / built.name
    for former in _packages(read_manifest(root)) - {name}:
        (root / former / HOST.library(former)).unlink(missing_ok=True)
    # The library shows that the package is opgen's, even where the manifest is too damaged to.
    write_tree(root, sources, force=True, is_own=installed.exists())
    restore_file(installed, built.read_bytes(), mode=0o755)
    # Python trusts bytecode that is damaged, or that is stale by less than a second.
    for bytecode in list(installed.parent.rglob("__pycache__")):
        shutil.rmtree(bytecode, ignore_errors=True)
    return installed


def _packages(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths}


def _read_tree(generated: Path) -> dict[str, str]:
    listed, again = read_manifest(generated), "run `opgen generate` again"
    packages = _packages(path.removeprefix("python/") for path in listed if path.startswith("python/"))
    if len(packages) != 1 or any(len(digests) > 1 for digests in listed.values()):
        raise Fault(f"{generated} is only partly written", help=again)
    if missing := [path for path in listed if not (generated / path).is_file()]:
        raise Fault(f"{generated / missing[0]} is missing", help=again)
    return {path: (generated / path).read_text(encoding="utf-8", errors="replace") for path in listed}


def check_loads(library: Path, files: Mapping[str, str]) -> None:
    """Also warns of each op that would replace one of ONNX Runtime's own."""
    script = Path(__file__).with_name("load_check.py").read_text(encoding="utf-8")
    command = [sys.executable, "-c", script, str(library.resolve())]
    try:
        result = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_LOAD_SECONDS,
            check=False,
            cwd=library.parent,
        )
    except subprocess.TimeoutExpired:
        raise Fault(f"loading {library} in ONNX Runtime did not finish") from None
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2] or f"the process ended with status {result.returncode}"
        raise Fault(f"ONNX Runtime cannot load {library}: {reason}")
    built_in = set(json.loads(result.stdout.splitlines()[-1]))
    for path, text in files.items():
        if path.endswith("/definition.cc") and (op := _DEFINED_OP.search(text)) and f"{op[2]}::{op[1]}" in built_in:
            effect = "replaces ONNX Runtime's own op of that name, in every session that has this library"
            print(f"warning: {op[2]}::{op[1]} {effect}", file=sys.stderr)
