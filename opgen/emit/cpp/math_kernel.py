"""The kernel source of a `compute` op."""

from __future__ import annotations

from typing import Any

from opgen.emit.cpp import spelling
from opgen.emit.cpp.expressions import Block, Speller
from opgen.emit.cpp.frame import Frame
from opgen.emit.cpp.statements import Writer
from opgen.emit.rendering import render
from opgen.lang.graph import walk
from opgen.lang.program import Program, Typing
from opgen.schedule.ir import Version, descend, operands
from opgen.schedule.layout import OUTER
from opgen.schedule.ranges import narrow_values
from opgen.schedule.versions import schedule
from opgen.spec.model import Op


def math_kernel_source(program: Program) -> str:
    op = program.op
    functions: list[dict[str, Any]] = []
    entries = []
    for number, typing in enumerate(program.typings):
        name = "run" if len(program.typings) == 1 else f"run_{number + 1}"
        versions = schedule(op, typing)
        if len(versions) == 1:
            functions.append(_function(op, typing, versions[0], name))
        else:
            names = [f"{name}_case_{case + 1}" for case in range(len(versions))]
            functions += [_function(op, typing, version, each) for version, each in zip(versions, names, strict=True)]
            functions.append(_dispatcher(op, dict(zip(names, versions, strict=True)), name))
        entries.append(name)
    kernels = [
        {
            "function": entries[program.typings.index(program.typing_of(combination))],
            "types": map(
                spelling.element_type,
                [program.float_type(combination), *(dtype.name for dtype in combination.values())],
            ),
        }
        for combination in op.combinations
    ]
    assert op.body
    math = [spelling.comment(line) for line in op.body.value.strip().split("\n")]
    return render("cpp/math_kernel.cc", op=op, math=math, functions=functions, kernels=kernels)


def _frame(op: Op, version: Version) -> Frame:
    tensors = version.values.layout.tensors
    return Frame(op, [tensor.name for tensor in op.inputs if OUTER in tensors.get(tensor.name, ())])


def _function(op: Op, typing: Typing, version: Version, name: str) -> dict[str, Any]:
    frame = _frame(op, version)
    roots = (node for statement in descend(version.body) for node in operands(statement))
    speller = Speller(frame, version.values, narrow_values(op, typing.combinations, walk(roots)))
    body = Writer(speller).kernel(version, Block(frame.namer))
    return {"name": name, "types": frame.type_variables, "declarations": frame.declarations, "body": body, "cases": []}


def _dispatcher(op: Op, versions: dict[str, Version], name: str) -> dict[str, Any]:
    frame = _frame(op, next(iter(versions.values())))
    cases: list[dict[str, str]] = []
    for function, version in versions.items():
        speller, block = Speller(frame, version.values, set()), Block(frame.namer)
        is_last = len(cases) == len(versions) - 1
        conditions = [] if is_last else [speller.text(condition, block).at(0) for condition in version.conditions]
        cases.append({"function": function, "condition": " && ".join(conditions)})
    return {"name": name, "types": frame.type_variables, "declarations": frame.declarations, "body": [], "cases": cases}
