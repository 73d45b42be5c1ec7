"""`opgen generate`."""

from __future__ import annotations

import argparse
import shlex
import sys

from opgen.analysis import analyse
from opgen.emit.tree import generated_files
from opgen.wording import counted
from opgen.workspace import MANIFEST, compare, write_tree


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    files, output = generated_files(library), arguments.output
    ops = counted(len(library.programs), "op")
    if not arguments.check:
        changes = write_tree(output, files, arguments.force)
        written = len({*changes.missing, *changes.changed} - {MANIFEST})
        print(f"{ops} in {output}: {counted(written, 'file')} written, {len(changes.orphaned)} removed")
        return 0
    if not (changes := compare(output, files)):
        print(f"{ops} in {output}: up to date")
        return 0
    for state, paths in (("changed", changes.changed), ("missing", changes.missing), ("orphaned", changes.orphaned)):
        for path in paths:
            print(f"{state}: {output / path}", file=sys.stderr)
    command = shlex.join(["opgen", "generate", str(arguments.specs), "-o", str(output)])
    if changes.at_risk:
        command += " --force"
    print(f"error: {output} is not what the specs give\nhelp: run `{command}`", file=sys.stderr)
    return 1
