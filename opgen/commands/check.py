"""`opgen check`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from opgen.models.checker import check
from opgen.models.files import read_model, write_copy
from opgen.models.fixer import fix
from opgen.models.known_ops import KnownOps
from opgen.spec.files import find_files
from opgen.wording import counted


def run(arguments: argparse.Namespace) -> int:
    path, specs = arguments.model, arguments.specs
    model = read_model(path)
    if specs is None and Path("specs").is_dir() and find_files(Path("specs")).specs:
        specs = Path("specs")
    known = KnownOps(specs)
    if arguments.fix:
        done = fix(model, known)
        copies = write_copy(model, path, arguments.output)
        path = arguments.output
        print(*done, *(f"copied the weights to {copy}" for copy in copies), f"wrote {path}", sep="\n")

    findings = check(model, known, path.parent)
    for warning in findings.warnings:
        print(f"{path}: warning: {warning}", file=sys.stderr)
    for problem in findings.problems:
        place = f"{problem.place}: " if problem.place else ""
        help = f"\nhelp: {problem.help}" if problem.help else ""
        print(f"{path}: error: {place}{problem.message}{help}", file=sys.stderr)
    for title, counts in (
        ("not portable (only ONNX Runtime has these ops)", findings.runtime_only),
        ("defined by the specs", findings.from_specs),
    ):
        if counts:
            print(f"{title}: {', '.join(f'{name} ({count})' for name, count in sorted(counts.items()))}")
    if external := known.without_kernels(findings.from_specs):
        print(f"note: the library has no kernel for {', '.join(external)}, marked `external`")
    for domain in findings.advised_imports:
        print(f"note: the library has an op in `{domain}`; import that domain too, as --fix does, so that fusions load")
    count = len(findings.problems)
    print(f"{path}: {counted(count, 'problem')}" if count else f"{path}: ok")
    return int(count > 0)
