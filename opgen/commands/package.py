"""`opgen package`."""

from __future__ import annotations

import argparse

from opgen.packaging.wheel import build_wheels


def run(arguments: argparse.Namespace) -> int:
    wheels = build_wheels(arguments.specs, arguments.output, arguments.backward, arguments.platform, arguments.cuda)
    for wheel, needs in wheels:
        print(f"The library needs {needs}.")
        print(wheel, flush=True)
    return 0
