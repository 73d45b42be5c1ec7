"""`opgen build`."""

from __future__ import annotations

import argparse

from opgen.toolchain.build import build


def run(arguments: argparse.Namespace) -> int:
    print(build(arguments.generated, arguments.build_dir, {"CMAKE_BUILD_TYPE": "Debug"} if arguments.debug else {}))
    return 0
