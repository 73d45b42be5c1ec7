"""Which files make up a project. Kept free of heavy imports, since a cached load needs nothing else."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from opgen.errors import Fault

SETTINGS_FILE = "opgen.yaml"


@dataclass(frozen=True)
class ProjectFiles:
    root: Path
    """The folder that the paths of specs and headers are relative to."""
    settings: Path | None
    specs: tuple[Path, ...]


def find_files(specs: Path) -> ProjectFiles:
    if specs.is_dir():
        settings = specs / SETTINGS_FILE
        found = tuple(sorted((file for file in _yaml_files(specs) if file != settings), key=Path.as_posix))
        return ProjectFiles(specs, settings if settings.is_file() else None, found)
    if not specs.is_file():
        raise Fault(f"{specs} does not exist", help="give a folder of specs or one spec; `opgen init` starts a project")
    if specs.name == SETTINGS_FILE:
        return find_files(specs.parent)
    absolute = Path(os.path.abspath(specs))
    for folder in absolute.parents:
        if (folder / SETTINGS_FILE).is_file():
            root = folder if specs.is_absolute() else Path(os.path.relpath(folder))
            return ProjectFiles(root, root / SETTINGS_FILE, (root / absolute.relative_to(folder),))
    return ProjectFiles(specs.parent, None, (specs,))


def _refuse(error: OSError) -> None:
    raise Fault(f"cannot read the folder {error.filename}: {error.strerror}")


def _yaml_files(root: Path) -> list[Path]:
    files = []
    seen: set[str] = set()
    for folder, children, names in os.walk(root, onerror=_refuse, followlinks=True):
        # Hidden entries are editors' and tools' own, such as .git or macOS's ._ files.
        seen.add(os.path.realpath(folder))
        children[:] = sorted(
            name for name in children if name[0] != "." and os.path.realpath(Path(folder, name)) not in seen
        )
        files += [Path(folder, name) for name in names if name[0] != "." and name.lower().endswith((".yaml", ".yml"))]
    return files
