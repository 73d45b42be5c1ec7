"""`opgen diff`."""

from __future__ import annotations

import argparse
from typing import get_args

from opgen.compatibility.changes import Severity
from opgen.compatibility.compare import compare
from opgen.compatibility.revisions import old_specs


def run(arguments: argparse.Namespace) -> int:
    with old_specs(arguments.old, arguments.new) as old:
        changes = compare(old, arguments.new)
    for severity in get_args(Severity):
        for subject, change in changes:
            if change.severity == severity:
                print(f"{severity}: {subject}: {change.reason}")
    if not changes:
        print("no change that a model could notice")
    return int(any(change.severity == "breaking" for _, change in changes))
