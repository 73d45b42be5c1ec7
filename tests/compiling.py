"""Runs small specs through the compiler's passes, with no C++ compiler."""

import tempfile
from pathlib import Path

import yaml

from opgen.analysis import analyse
from opgen.errors import OpgenError
from opgen.explain.report import math_text
from opgen.gradient.derive import derive
from opgen.gradient.stages import whole_program
from opgen.lang.printer import compute_text
from opgen.loops.printer import condition_text, version_text
from opgen.loops.statements import Loop, body_of
from opgen.loops.verifier import verify
from opgen.passes.pipeline import schedule, simplified, stages
from opgen.targets.cpu import CPU

FORWARD_KEYS = ("examples", "reference", "torch")


def checked(spec):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "op.yaml").write_text(spec)
        [program] = analyse(Path(folder)).programs
    return program


def small(inputs, output, compute, more=""):
    """`inputs` is as `x: N, D; i: int64[N]`, and is float32 unless it says. `;` also separates lines of math."""

    def tensors(text):
        pairs = (each.split(": ") for each in text.split("; "))
        return ", ".join(f"{name}: '{shape if '[' in shape else f'float32[{shape}]'}'" for name, shape in pairs)

    outputs = tensors(output if ": " in output else f"y: {output}")
    head = f"name: Op\ndomain: test\ninputs: {{{tensors(inputs)}}}\noutputs: {{{outputs}}}\n{more}\n"
    return checked(head + "compute: |\n  " + compute.replace("; ", "\n  "))


def texts_around(name, program, target=CPU):
    """The text of every version, before a pass and after it. Each step's result is verified."""
    before = None
    for step, versions in stages(program.op, program.typings[0], target):
        for version in versions:
            verify(version)
        after = "".join(_heading(each) + version_text(each) for each in versions)
        if step == name:
            return before, after
        before = after
    raise KeyError(name)


def _heading(version):
    trial = "".join(f"unless {each.tensor} gets a NaN:\n" for each in version.unless_nan_in)
    return (f"when {condition_text(version)}:\n" if version.conditions else "") + trial


def versions_of(program):
    return schedule(program.op, program.typings[0], CPU)


def outline(body):
    """The loops, with a vector loop's axis in angle brackets."""
    parts = []
    for statement in body:
        inner = outline(body_of(statement))
        if isinstance(statement, Loop):
            name = f"<{statement.axis}>" if statement.vectors else statement.axis
            parts.append(f"{name}({inner})" if inner else name)
        elif inner:
            parts.append(inner)
    return " ".join(parts)


def round_trip_fault(spec):
    """The printed math, as written or simplified, if it does not read back to the same graph."""
    program = checked(spec)
    for position, written in enumerate(program.typings):
        for typing in (written, simplified(program.op, written)):
            text = compute_text(program.op, typing.outputs, typing.labels)
            again = checked(yaml.safe_dump({**yaml.safe_load(spec), "compute": text}, sort_keys=False))
            if again.typings[position].outputs != typing.outputs:
                return text
    return None


def gradient_spec(spec, position=0):
    """A spec whose `compute` is the printed gradient. None if there is no gradient."""
    program = checked(spec)
    if not (derived := derive(program.op, program.typings[position])).gradients:
        return None
    whole, written = whole_program(derived), yaml.safe_load(spec)
    more = whole.op.inputs[len(program.op.inputs) :]
    written["inputs"] |= {each.name: each.type_text for each in more}
    written["outputs"] = {each.name: each.type_text for each in whole.op.outputs}
    written["dims"] = written.get("dims", {}) | derived.context.same_sizes
    written["types"] = {name: [dtype.name] for name, dtype in program.typings[position].combinations[0].items()}
    written["compute"] = math_text(whole.op, whole.typings[0])
    return yaml.safe_dump(
        {key: value for key, value in written.items() if value and key not in FORWARD_KEYS}, sort_keys=False
    )


def gradient_text_fault(spec):
    """Why the printed gradient is not valid `compute`, if it is not."""
    text = gradient_spec(spec) or spec
    try:
        checked(text)
    except OpgenError as error:
        return f"{error}\n{text}"
    return None
