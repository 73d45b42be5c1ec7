"""The text of `opgen explain`."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterator

from opgen.explain import findings
from opgen.lang.printer import compute_text
from opgen.lang.program import Program, Typing
from opgen.loops.printer import condition_text, version_text
from opgen.loops.version import Version
from opgen.passes.pipeline import schedule, simplified, stages
from opgen.targets.target import Target

_NO_MATH = {
    "cpp": "It has a C++ body, which is compiled as it is written.",
    "external": "It is external, so opgen makes no kernel for it.",
}


def explanation(program: Program, target: Target, with_passes: bool) -> str:
    op = program.op
    if op.form != "compute":
        return f"{op.domain}::{op.name}\n\n{_NO_MATH[op.form]}"
    return "\n\n".join(part for typing in program.typings for part in _parts(program, typing, target, with_passes))


def _section(title: str, text: str) -> str:
    return f"{title}\n{textwrap.indent(text, '  ')}".rstrip()


def _parts(program: Program, typing: Typing, target: Target, with_passes: bool) -> Iterator[str]:
    op = program.op
    dtypes = {name: dict.fromkeys(each[name].name for each in typing.combinations) for name in op.types}
    yield ", ".join([f"{op.domain}::{op.name}", *(f"with {name} as {' or '.join(dtypes[name])}" for name in dtypes)])
    simple = simplified(op, typing)
    yield _section("Math", compute_text(op, simple.outputs, simple.labels))
    if with_passes:
        yield from _passes(program, typing, target)
    versions = schedule(op, typing, target)
    for version in versions:
        yield _section(_title(version, versions), version_text(version))
        notes = [
            f"Vectorised along: {', '.join(findings.vector_axes(version)) or 'nothing'}",
            f"Threads share: {'; then '.join(findings.shared_axes(version)) or 'nothing'}",
            *(f"Scratch memory: {each}" for each in findings.scratch(version) or ["none"]),
            *(f"Slow: {each}" for each in findings.slow_parts(version)),
        ]
        yield textwrap.indent("\n".join(notes), "  ")


def _title(version: Version, versions: list[Version]) -> str:
    if len(versions) == 1:
        return "For every call"
    condition = "for every other call" if version is versions[-1] else f"when {condition_text(version)}"
    return f"Version {version.name}, {condition}"


def _passes(program: Program, typing: Typing, target: Target) -> Iterator[str]:
    summaries = {each.name: (inspect.getdoc(each.run) or "").partition("\n")[0] for each in target.passes}
    summaries |= {"lower": "The math, as stores to tensors.", "join_twins": "Equal versions become one."}
    before = ""
    for name, versions in stages(program.op, typing, target):
        text = "\n".join(_section(_title(version, versions), version_text(version)) for version in versions)
        if text == before:
            yield f"After {name}: no change."
        else:
            yield _section(f"After {name}: {summaries[name]}", text)
        before = text
