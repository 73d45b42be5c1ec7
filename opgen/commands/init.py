"""`opgen init`."""

from __future__ import annotations

import argparse
import os
import sys

from opgen import scaffold
from opgen.platforms import quoted


def run(arguments: argparse.Namespace) -> int:
    folder, model = arguments.folder, arguments.from_model
    plan = scaffold.from_model(folder, model) if model else scaffold.starter(folder)
    for path, text in plan.files.items():
        print(f"created {path}" if scaffold.create(path, text) else f"kept {path}, which exists")
    for reason in plan.skipped:
        print(f"warning: no draft for {reason}", file=sys.stderr)
    if not plan.files:
        print(f"nothing to draft{'' if plan.skipped else f': every op in {model} is known'}")
        return 0

    steps = [] if folder.samefile(".") else [f"cd {quoted(str(folder))}"]
    if plan.has_nodes_to_move:
        relative = quoted(str(model) if model.is_absolute() else os.path.relpath(model, folder))
        steps.append(f"opgen check {relative} --fix -o fixed.onnx  # moves the nodes out of the default domain")
    steps += [f"# write the math in {path.relative_to(folder)}" for path in plan.drafts]
    print("\nNext:", *steps, "opgen test", "opgen generate", "opgen build", sep="\n  ")
    return 0
