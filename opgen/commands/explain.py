"""`opgen explain`."""

from __future__ import annotations

import argparse

from opgen.analysis import analyse
from opgen.explain.report import explanation
from opgen.targets.cpu import CPU


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    print("\n\n".join(explanation(program, CPU, arguments.passes) for program in library.matching(arguments.op)))
    return 0
