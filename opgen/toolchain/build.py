"""`opgen build`: from a generated tree to an importable package with its library."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from opgen.errors import Fault
from opgen.toolchain.cmake import compile_library
from opgen.workspace import MANIFEST, locked, read_manifest, replace_file, write_tree

_LOAD_SECONDS = 120
_DEFINED_OP = re.compile(r'_definition = \{\s*"(\w+)",\s*"([^"]+)"')


def build(generated: Path, folder: Path, options: Mapping[str, str] | None = None) -> Path:
    """Returns the library's path. If anything fails, the last good package stays as it was."""
    listed = read_manifest(generated) if generated.is_dir() else {}
    if not listed:
        raise Fault(
            f"{generated} is not a generated tree: it has no {MANIFEST}", help="run `opgen generate specs/` first"
        )
    if missing := [path for path in listed if not (generated / path).is_file()]:
        raise Fault(f"{generated / missing[0]} is missing", help="run `opgen generate` again")
    if folder.exists() and (not folder.is_dir() or folder.samefile(generated)):
        raise Fault(f"cannot build in {folder}", help="give -B a folder of its own")
    files = {path: (generated / path).read_text(encoding="utf-8") for path in listed}
    sources = {path.removeprefix("python/"): text for path, text in files.items() if path.startswith("python/")}
    name = next(iter(sources)).partition("/")[0]
    with locked(folder) as lock:
        compile_library(generated, folder, lock, options or {}, generated.parent / "specs")
        built, installed = folder / f"lib{name}.so", folder / "python" / name / f"lib{name}.so"
        content = built.read_bytes()
        check_loads(built, files)
        for stale in set((folder / "python").glob("*/lib*.so")) - {installed}:
            stale.unlink()
        write_tree(folder / "python", sources, force=True)
        if not installed.is_file() or installed.read_bytes() != content:
            replace_file(installed, content, mode=0o755)
    return installed.resolve()


def check_loads(library: Path, files: Mapping[str, str]) -> None:
    """Also warns of each op that would replace one of ONNX Runtime's own."""
    command = [sys.executable, "-c", Path(__file__).with_name("load_check.py").read_text(), str(library.resolve())]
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
            print(
                f"warning: {op[2]}::{op[1]} replaces ONNX Runtime's own op of that name, in every session that has this library",
                file=sys.stderr,
            )
