"""`opgen build`."""

from __future__ import annotations

import argparse

from opgen.toolchain.build import build
from opgen.toolchain.cmake import BACKWARD, DEBUG
from opgen.toolchain.cuda import CUDA
from opgen.toolchain.instruction_sets import isa_options


def run(arguments: argparse.Namespace) -> int:
    options = isa_options(arguments.isa) | (DEBUG if arguments.debug else {}) | (BACKWARD if arguments.backward else {})
    options |= CUDA if arguments.cuda else {}
    print(build(arguments.generated, arguments.build_dir, options))
    return 0
