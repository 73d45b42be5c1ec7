"""The front end as one step: spec files in, checked programs out."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from opgen.errors import Fault, Report, suggest
from opgen.lang.program import Program, check_program
from opgen.spec.model import Project
from opgen.spec.project import read_project


@dataclass(frozen=True)
class Library:
    project: Project
    programs: tuple[Program, ...]

    def matching(self, pattern: str | None) -> list[Program]:
        """The op that `pattern` names, else the ops whose names contain it."""
        if pattern is None:
            return list(self.programs)

        def plain(name: str) -> str:
            return name.lower().replace("_", "")

        found = [program for program in self.programs if plain(pattern) == plain(program.op.name)]
        found = found or [program for program in self.programs if plain(pattern) in plain(program.op.name)]
        if not found:
            raise Fault(f"no op matches `{pattern}`", help=suggest(pattern, [op.name for op in self.project.ops]))
        return found


def analyse(specs: Path) -> Library:
    """Raises `OpgenError` with every fault found."""
    report = Report()
    project = read_project(specs, report)
    programs = []
    for op in project.ops:
        with report.collect():
            programs.append(check_program(op, report))
    report.raise_if_any()
    return Library(project, tuple(programs))
