"""Compares two versions of a project, op by op."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from opgen.analysis import analyse
from opgen.compatibility import meaning, signatures
from opgen.compatibility.changes import Change, Severity
from opgen.compatibility.shape_probe import shape_change
from opgen.errors import OpgenError
from opgen.lang.program import Program
from opgen.spec.model import Op


def compare(old_specs: Path, new_specs: Path) -> list[tuple[str, Change]]:
    """Each change, with the op or file that it is in."""
    libraries, faults = [], []
    for specs in (old_specs, new_specs):
        try:
            libraries.append(analyse(specs))
        except OpgenError as error:
            faults.append(str(error))
    if faults:
        raise OpgenError("\n\n".join(dict.fromkeys(faults)))
    old, new = libraries

    changes = []
    if old.project.name != new.project.name:
        reason = (
            f"`name` changed from `{old.project.name}` to `{new.project.name}`, and with it the package and library"
        )
        changes.append(("opgen.yaml", Change("warning", reason)))
    if old.project.libraries != new.project.libraries:
        changes.append(("opgen.yaml", Change("warning", "`cmake` changed, so the library may need other libraries")))
    # Within a project, the name alone tells an op from the others.
    before, after = ({program.op.name: program for program in library.programs} for library in libraries)
    for name, program in (after | before).items():
        if name not in after:
            found = [Change("breaking", "the op is removed")]
        elif name not in before:
            found = [Change("safe", "new op")]
        else:
            found = list(_op_changes(program, after[name]))
        changes += [(f"{program.op.domain}::{name}", change) for change in found]
    return changes


def _gradient_source(op: Op) -> str:
    return f"`{op.backward}`" if op.backward else "its math" if op.form == "compute" else "nowhere"


def _op_changes(old_program: Program, new_program: Program) -> Iterator[Change]:
    old, new = old_program.op, new_program.op
    if old.domain != new.domain:
        yield Change("breaking", f"the op is removed from this domain, and is now in `{new.domain}`")
    if new.version > old.version:
        yield Change("breaking", f"its version rose from {old.version} to {new.version}, which older imports lack")
    elif new.version < old.version:
        yield Change("safe", f"its version fell from {old.version} to {new.version}")
    if set(old.replaces) != set(new.replaces):
        was, now = (" and ".join(f"`{name}`" for name in op.replaces) or "no torch op" for op in (old, new))
        severity: Severity = "safe" if set(old.replaces) <= set(new.replaces) else "warning"
        yield Change(severity, f"in exports it replaced {was}, and now replaces {now}")
    if old.backward != new.backward:
        was, now = map(_gradient_source, (old, new))
        had_one = old.backward or old.form == "compute"
        yield Change("warning" if had_one else "safe", f"its gradient came from {was}, and now comes from {now}")
    yield from signatures.attribute_changes(old, new)

    sides = (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs))
    moves = [change for side in sides for change in signatures.position_changes(*side)]
    yield from moves
    if any(change.severity == "breaking" for change in moves):
        # Positions no longer pair the tensors, so names do. Shapes and math cannot be compared.
        for side, before, after in sides:
            for pair in ((a, b) for a in before for b in after if a.name == b.name):
                yield from signatures.tensor_changes(side, *pair)
        yield from signatures.dtype_changes(*signatures.with_common_tensors(old, new))
        return
    for side, before, after in sides:
        for pair in zip(before, after, strict=False):
            yield from signatures.tensor_changes(side, *pair)
    yield from signatures.dtype_changes(old, new)
    if meaning.shape_rule_key(old, new) != meaning.shape_rule_key(new, old) and signatures.can_share_calls(old, new):
        yield shape_change(old, new)
    yield from meaning.body_changes(old_program, new_program)
