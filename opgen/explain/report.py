"""The text of `opgen explain`."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgen.explain import findings
from opgen.gradient.derive import derive
from opgen.gradient.stages import backwards_of, whole_program, why_not_compiled
from opgen.lang.pairs import in_pairs
from opgen.lang.printer import compute_text
from opgen.lang.program import Program, Typing
from opgen.loops.printer import condition_text, version_text
from opgen.loops.version import Version
from opgen.passes.pipeline import schedule, simplified, stages
from opgen.runtime.python.model.dtypes import PACKED
from opgen.runtime.python.model.gradient_plan import Plan
from opgen.spec.model import Op
from opgen.targets.target import CpuTarget, Target

_NO_MATH = {
    "cpp": "It has a C++ body, which is compiled as it is written.",
    "external": "It is external, so opgen makes no kernel for it.",
}


def explanation(program: Program, target: Target, with_passes: bool) -> str:
    op = program.op
    if op.form != "compute":
        return f"{op.domain}::{op.name}\n\n{_NO_MATH[op.form]}"
    return "\n\n".join(part for typing in program.typings for part in _parts(program, typing, target, with_passes))


def backward_explanation(program: Program, target: Target, with_passes: bool) -> str:
    if reason := why_not_compiled(program):
        return f"{program.op.domain}::{program.op.name}\n\nIt has no compiled gradient of its own, since {reason}."
    parts = (_backward_parts(program, typing, target, with_passes) for typing in program.typings)
    return "\n\n".join(part for each in parts for part in each)


def _section(title: str, text: str) -> str:
    return f"{title}\n{textwrap.indent(text, '  ')}".rstrip()


def _heading(op: Op, typing: Typing) -> str:
    dtypes = {name: dict.fromkeys(each[name].name for each in typing.combinations) for name in op.types}
    return ", ".join([f"{op.domain}::{op.name}", *(f"with {name} as {' or '.join(dtypes[name])}" for name in dtypes)])


def math_text(op: Op, typing: Typing) -> str:
    simple = simplified(op, typing)
    return compute_text(op, simple.outputs, simple.labels)


def _parts(program: Program, typing: Typing, target: Target, with_passes: bool) -> Iterator[str]:
    yield _heading(program.op, typing)
    yield _section("Math", math_text(program.op, typing))
    yield from _kernel(program, typing, target, with_passes)
    for combination in typing.combinations:
        packed = [each.name for each in program.op.tensors if each.dtype_in(combination).name in PACKED]
        if packed:
            yield f"That kernel works on copies of {', '.join(packed)}, which have a byte for each element."
        if paired := in_pairs(program.op, typing, combination):
            when = f"Where {paired.even_size} is even, another" if paired.even_size else "In its place, another"
            yield f"{when} reads {', '.join(sorted(paired.inputs))} in place:"
            yield from _kernel(Program(paired.op), paired.typing, target, with_passes)
        if packed:
            # The other combinations differ in little more than a sign.
            break


def _backward_parts(program: Program, typing: Typing, target: Target, with_passes: bool) -> Iterator[str]:
    yield _heading(program.op, typing)
    if not (derived := derive(program.op, typing)).gradients:
        yield "It has no gradient, since no float output depends on a float input."
        return
    whole = whole_program(derived)
    aliases = [f"# dims: {{{name}: {size}}}\n" for name, size in derived.context.same_sizes.items()]
    yield _section("Gradient", "".join(aliases) + math_text(whole.op, whole.typings[0]))
    for backward in backwards_of(replace(program, typings=(typing,))):
        plan, count = backward.plan, len(backward.plan.stages)
        yield from _stages(plan, backward.programs[:count], target, with_passes)
        if plan.roomy:
            wanted = f" and {' or '.join(plan.roomy.wanted_by)} needs a gradient" if plan.roomy.wanted_by else ""
            yield f"Where the results of its products are small{wanted}, these stages keep them and run instead."
            yield from _stages(plan.roomy, backward.programs[count:], target, with_passes)


def _stages(plan: Plan, programs: Sequence[Program], target: Target, with_passes: bool) -> Iterator[str]:
    for number, stage in enumerate(programs, 1):
        is_forward = number == 1 and plan.has_saving
        title = f"Stage {number}{', which is the forward pass in training' if is_forward else ''}"
        yield _section(title, math_text(stage.op, stage.typings[0]))
        yield from _kernel(stage, stage.typings[0], target, with_passes)


def _kernel(program: Program, typing: Typing, target: Target, with_passes: bool) -> Iterator[str]:
    op = program.op
    if with_passes:
        yield from _passes(program, typing, target)
    versions = schedule(op, typing, target)
    for version in versions:
        yield _section(_title(version, versions), version_text(version))
        notes = [f"Scratch memory: {each}" for each in findings.scratch(version) or ["none"]]
        if isinstance(target, CpuTarget):
            notes = [
                f"Vectorised along: {', '.join(findings.vector_axes(version)) or 'nothing'}",
                f"Threads share: {'; then '.join(findings.shared_axes(version)) or 'nothing'}",
                *notes,
                *(f"Slow: {each}" for each in findings.slow_parts(version)),
            ]
        yield textwrap.indent("\n".join(notes), "  ")


def _title(version: Version, versions: list[Version]) -> str:
    if len(versions) == 1:
        return "For every call"
    condition = f"when {condition_text(version)}" if version.conditions else "for every call"
    condition = "for every other call" if version is versions[-1] else condition
    return f"Version {version.name}, {condition}" + ", unless it gives a NaN" * bool(version.unless_nan_in)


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
