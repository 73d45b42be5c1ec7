"""The files that start a project. None of them ever replaces one that exists."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from opgen.emit.rendering import render
from opgen.errors import Fault, Report
from opgen.spec import json_schema
from opgen.spec.files import SETTINGS_FILE, find_files
from opgen.spec.names import snake_case
from opgen.spec.source import Source
from opgen.spec.yaml_tree import Mapping, read_documents

_DOMAIN = "com.example"
_SCHEMAS = {"op_schema": "op.schema.json", "project_schema": "project.schema.json"}


@dataclass
class Scaffold:
    files: dict[Path, str]
    skipped: list[str] = field(default_factory=list)
    """Unknown ops that have no draft, with the reasons."""
    drafts: list[Path] = field(default_factory=list)
    has_nodes_to_move: bool = False


def _has_specs(specs: Path) -> bool:
    return specs.is_dir() and bool(find_files(specs).specs)


def _has_default_domain(specs: Path) -> bool:
    """Once the project's files are written."""
    if not (specs / SETTINGS_FILE).is_file():
        return not _has_specs(specs)
    report = Report()
    documents = read_documents(Source(specs / SETTINGS_FILE), report)
    report.raise_if_any()
    return any(isinstance(each, Mapping) and each.get("domain") for each in documents)


def _common_files(folder: Path) -> dict[Path, str]:
    specs = folder / "specs"
    for each in (*specs.parents, specs):
        if os.path.lexists(each) and not each.is_dir():
            raise Fault(f"{each} is not a folder", help="give `opgen init` another folder")
    files = {
        folder / ".gitignore": render("project/gitignore"),
        specs / _SCHEMAS["op_schema"]: json.dumps(json_schema.op_schema(), indent=2) + "\n",
        specs / _SCHEMAS["project_schema"]: json.dumps(json_schema.project_schema(), indent=2) + "\n",
    }
    # Settings would rename the package of specs that have done without them.
    if not _has_specs(specs) or (specs / SETTINGS_FILE).exists():
        files[specs / SETTINGS_FILE] = render("project/opgen.yaml", domain=_DOMAIN, **_SCHEMAS)
    return files


def starter(folder: Path) -> Scaffold:
    """A project that has specs already gets no starter op."""
    files, specs = _common_files(folder), folder / "specs"
    if not _has_specs(specs) or (specs / "l2_normalize.yaml").exists():
        domain = None if _has_default_domain(specs) else _DOMAIN
        for name in ("l2_normalize_oracle.py", "l2_normalize.yaml"):
            files[specs / name] = render(f"project/{name}", domain=domain, **_SCHEMAS)
    return Scaffold(files)


def from_model(folder: Path, model: Path) -> Scaffold:
    from opgen.models.drafts import draft_specs, yaml_text
    from opgen.models.files import read_model
    from opgen.models.known_ops import KnownOps

    proto, specs = read_model(model), folder / "specs"
    drafts, skipped = draft_specs(proto, KnownOps(specs if _has_specs(specs) else None))
    scaffold = Scaffold(_common_files(folder) if drafts else {}, skipped)
    for draft in drafts:
        path = specs / f"{snake_case(draft.name)}.yaml"
        if path.name == SETTINGS_FILE:
            path = path.with_suffix(".yml")
        domain = draft.domain or (None if _has_default_domain(specs) else _DOMAIN)
        scaffold.files[path] = render(
            "project/draft.yaml",
            draft=draft,
            name=yaml_text(draft.name),
            domain=domain and yaml_text(domain),
            model=json.dumps(model.name),
            **_SCHEMAS,
        )
        scaffold.drafts.append(path)
        scaffold.has_nodes_to_move |= draft.in_default_domain
    return scaffold


def create(path: Path, text: str) -> bool:
    """False if something is there already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("x", encoding="utf-8", newline="\n")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(text)
    except BaseException:
        # The next run would keep a half-written file.
        path.unlink()
        raise
    return True
