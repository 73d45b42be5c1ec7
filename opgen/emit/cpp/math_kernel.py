"""The kernel source of a `compute` op."""

from __future__ import annotations

from typing import Any

from opgen.emit.cpp import spelling
from opgen.emit.cpp.expressions import Block, Speller
from opgen.emit.cpp.frame import Frame
from opgen.emit.cpp.statements import Writer
from opgen.emit.cpp.wrapping import wrapped
from opgen.emit.rendering import render
from opgen.lang.program import Program, Typing
from opgen.loops.algebra import every
from opgen.loops.printer import condition_text
from opgen.loops.version import Version
from opgen.naming import Namer
from opgen.passes.pipeline import schedule
from opgen.targets.target import Target


def math_kernel_source(program: Program, target: Target) -> str:
    op, namer = program.op, Namer(lambda name: False)
    functions: list[dict[str, Any]] = []
    entries = []
    for typing in program.typings:
        versions = schedule(op, typing, target)
        entries.append(entry := namer.fresh(_entry_name(program, typing)))
        if len(versions) == 1:
            functions.append(_function(versions[0], entry, ""))
            continue
        named = {namer.fresh(f"{entry}_{version.name}"): version for version in versions}
        for name, version in named.items():
            purpose = (
                "For every other call." if version is versions[-1] else f"For calls with {condition_text(version)}."
            )
            functions.append(_function(version, name, purpose))
        functions.append(_dispatcher(named, entry))
    kernels = []
    for combination in op.combinations:
        dtypes = [program.float_type(combination), *(dtype.name for dtype in combination.values())]
        entry = entries[program.typings.index(program.typing_of(combination))]
        kernels.append({"function": entry, "types": map(spelling.element_type, dtypes)})
    assert op.body
    math = [spelling.comment(line) for line in op.body.value.strip().split("\n")]
    return wrapped(render("cpp/math_kernel.cc", op=op, math=math, functions=functions, kernels=kernels))


def _entry_name(program: Program, typing: Typing) -> str:
    kinds = [dtype.kind for dtype in typing.combinations[0].values()]
    return "_".join(["run", *kinds]) if len(program.typings) > 1 else "run"


def _function(version: Version, name: str, purpose: str) -> dict[str, Any]:
    frame = Frame(version.op)
    body = Writer(Speller(frame), version).body(version.body, Block(frame.namer))
    return {"name": name, "purpose": spelling.comment(purpose), "frame": frame, "body": body, "cases": []}


def _dispatcher(versions: dict[str, Version], name: str) -> dict[str, Any]:
    *tested, last = versions
    frame = Frame(versions[last].op)
    cases = []
    for function in tested:
        test = every(condition.test for condition in versions[function].conditions)
        cases.append({"function": function, "condition": Speller(frame).code(test, Block(frame.namer))})
    return {
        "name": name,
        "purpose": "",
        "frame": frame,
        "body": [],
        "cases": [*cases, {"function": last, "condition": ""}],
    }
