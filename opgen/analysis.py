"""The front end as one step: spec files in, checked programs out."""

from __future__ import annotations

import ast
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from opgen.errors import Fault, Report, suggest
from opgen.lang.functions import library_functions, read_functions
from opgen.lang.program import Program, check_program
from opgen.spec import limits
from opgen.spec.dtypes import find_dtype
from opgen.spec.model import Op, Project
from opgen.spec.project import read_project
from opgen.spec.syntax import Code


@dataclass(frozen=True)
class Library:
    project: Project
    programs: tuple[Program, ...]
    warnings: tuple[str, ...] = ()

    def print_warnings(self) -> None:
        for warning in self.warnings:
            print(warning, file=sys.stderr)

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
    functions, programs = library_functions(), []
    if project.functions:
        try:
            functions = read_functions(project.functions, functions, report)
        except Fault as fault:
            # Every call of them would be a further error.
            report.add(fault.message, fault.span, fault.help)
            report.raise_if_any()
    for op in project.ops:
        with report.collect():
            programs.append(check_program(op, functions, report))
    report.raise_if_any()
    for position, written in enumerate(project.ops):
        if (op := _with_own_dtype_names(written)) is not written:
            programs[position] = check_program(op, functions, Report())
    project = replace(project, ops=tuple(program.op for program in programs))
    return Library(project, tuple(programs), tuple(report.warnings))


def _with_own_dtype_names(op: Op) -> Op:
    """Docs and comments quote the math, and must not depend on how a cast spells its dtype."""
    if op.form != "compute" or op.body is None or "cast" not in op.body.value:
        return op
    code, words = Code(op.body, "`compute`", limits.EXPRESSION_DEPTH), []
    parameters = {node.arg for node in ast.walk(code.tree) if isinstance(node, ast.arg)} | op.types.keys()
    for node in ast.walk(code.tree):
        match node:
            case ast.Call(func=ast.Name(id="cast"), args=[_, ast.Name() as target]) if dtype := find_dtype(target.id):
                words.append((target, target.id if target.id in parameters else dtype.name))
    body = code.replaced(words)
    return op if body.value == op.body.value else replace(op, body=body)
