"""`opgen explain`."""

from __future__ import annotations

import argparse

from opgen.analysis import analyse
from opgen.explain.report import backward_explanation, explanation
from opgen.targets.cpu import CPU


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    explain = backward_explanation if arguments.backward else explanation
    print("\n\n".join(explain(program, CPU, arguments.passes) for program in library.matching(arguments.op)))
    return 0
