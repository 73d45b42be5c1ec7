"""`opgen explain`."""

from __future__ import annotations

import argparse

from opgen.analysis import analyse
from opgen.explain.report import backward_explanation, explanation
from opgen.targets.cpu import CPU
from opgen.targets.cuda import CUDA


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    explain = backward_explanation if arguments.backward else explanation
    target = CUDA if arguments.cuda else CPU
    print("\n\n".join(explain(program, target, arguments.passes) for program in library.matching(arguments.op)))
    return 0
