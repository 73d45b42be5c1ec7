"""`opgen package`."""

from __future__ import annotations

import argparse

from opgen.packaging.wheel import build_wheel


def run(arguments: argparse.Namespace) -> int:
    wheel, needs = build_wheel(arguments.specs, arguments.output)
    print(f"The library needs {needs}.")
    print(wheel)
    return 0
