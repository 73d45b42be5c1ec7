"""The C++ of derived gradients: a file of kernels for each op, and one that lists them all."""

from __future__ import annotations

import json
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

from opgen.emit.cpp.math_kernel import CPP, Dialect, functions_for, instance
from opgen.emit.cpp.wrapping import wrapped
from opgen.emit.rendering import Files, render
from opgen.gradient.stages import Backward, backwards_of
from opgen.lang.program import Program
from opgen.naming import Namer
from opgen.runtime.python.model.gradient_plan import Plan
from opgen.spec.model import StageOp
from opgen.targets.target import Target

LIST = "cpp/gradients.cc"


def backward_files(programs: Iterable[Program], target: Target) -> Files:
    files, gradients = backward_sources(programs, target, CPP)
    return files | {LIST: render("cpp/gradients.cc", gradients=gradients)}


def backward_sources(
    programs: Iterable[Program], target: Target, dialect: Dialect
) -> tuple[Files, list[dict[str, Any]]]:
    """With what a list of the gradients says of each."""
    files, gradients = {}, []
    for program in programs:
        try:
            source, entries = backward_kernels(program, target, dialect)
        except Exception as error:
            # The op itself is sound, and whoever only deploys it must not be stopped.
            effect = f"the gradient of {program.op.name} runs as torch ops, since opgen failed to compile it"
            print(f"warning: {effect}: {error!r}", file=sys.stderr)
            continue
        if entries:
            files[f"cpp/ops/{program.op.snake_name}/backward.{dialect.suffix}"] = source
            gradients += entries
    return files, gradients


def backward_kernels(program: Program, target: Target, dialect: Dialect = CPP) -> tuple[str, list[dict[str, Any]]]:
    op, namer = program.op, Namer(lambda name: False)
    functions: list[dict[str, Any]] = []
    tables, entries = {}, []
    for number, backward in enumerate(backwards_of(program), 1):
        columns = []
        for stage in backward.programs:
            assert isinstance(stage.op, StageOp)
            [typing], entry = stage.typings, namer.fresh(f"run_{stage.op.purpose}")
            functions += functions_for(stage.op, typing, target, entry, namer, dialect)
            columns.append(
                [instance(entry, *each) for each in zip(typing.float_types, typing.combinations, strict=True)]
            )
        table = f"{op.snake_name}_stages_{number}"
        tables[table] = list(zip(*columns, strict=True))
        entries.append(_entry(backward, table))
    template = f"{dialect.folder}/backward_kernel.{dialect.suffix}"
    return wrapped(render(template, op=op, functions=functions, tables=tables)), entries


def _entry(backward: Backward, table: str) -> dict[str, Any]:
    signatures = list(map(backward.op.combinations.index, backward.typing.combinations))
    plan, stages = _plan_text(backward.plan), len(backward.programs)
    return {"op": backward.op, "table": table, "signatures": signatures, "plan": plan, "stages": stages}


def _plan_text(plan: Plan) -> str:
    """A line or a few for each field. It holds only names, which have no spaces or quotes."""
    fields = (f'"{name}": {json.dumps(value)}' for name, value in plan._asdict().items() if value is not None)
    lines = (textwrap.fill(each, 106, subsequent_indent="  ", break_long_words=False) for each in fields)
    return "{" + ",\n ".join(each.replace("\n", "\n ") for each in lines) + "}"
