"""`opgen build`."""

from __future__ import annotations

import argparse

from opgen.toolchain.build import build
from opgen.toolchain.cmake import DEBUG


def run(arguments: argparse.Namespace) -> int:
    print(build(arguments.generated, arguments.build_dir, DEBUG if arguments.debug else {}))
    return 0
