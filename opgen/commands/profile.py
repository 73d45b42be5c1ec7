"""`opgen profile`."""

from __future__ import annotations

import argparse
import json
from collections import Counter
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from opgen.running.feeds import feed_for, help_for
from opgen.running.profiles import node_times
from opgen.running.sessions import packages_for, sound_model
from opgen.wording import counted, printable
from opgen.workspace import check_file_can_be_written, replace_file

_MOST_NODES = 15


def run(arguments: argparse.Namespace) -> int:
    path = arguments.model
    check_file_can_be_written(arguments.json, [path])
    model = sound_model(path)
    feed, packages = (
        feed_for(model, arguments.inputs, arguments.shape),
        packages_for(model, path, arguments.specs, [path]),
    )
    times = node_times(path, packages, feed, arguments.threads, help_for(feed, arguments.inputs))
    total = sum(each.microseconds for each in times)

    def timed(microseconds: float) -> dict[str, float]:
        return {"microseconds": microseconds, "share": microseconds / (total or 1)}

    counts = Counter(each.op_type for each in times)
    sums = {op: sum(each.microseconds for each in times if each.op_type == op) for op in counts}
    op_types = [
        {"op_type": op, "nodes": counts[op], **timed(sums[op])} for op in sorted(sums, key=lambda op: -sums[op])
    ]
    slowest = sorted(times, key=lambda each: -each.microseconds)
    nodes = [{"name": each.name, "op_type": each.op_type, **timed(each.microseconds)} for each in slowest]
    reach = timed(sum(each.microseconds for each in times if each.is_reachable))["share"]
    _show(("op type", "nodes"), op_types)
    _show(("node", "op type"), nodes[:_MOST_NODES])
    print(f"{counted(len(nodes), 'node')} take {total / 1e3:,.3f} ms on {counted(arguments.threads, 'thread')}.")
    print(
        f"`opgen fuse` could reach {reach:.0%} of that. The rest is products with weights, convolutions and other ops."
    )
    if arguments.json:
        document = {"threads": arguments.threads, "microseconds": total, "reachable_share": reach}
        text = json.dumps(document | {"op_types": op_types, "nodes": nodes}, indent=2)
        replace_file(arguments.json, f"{text}\n".encode())
    return 0


def _show(headings: tuple[str, str], rows: list[dict[str, Any]]) -> None:
    table = Table(*headings, box=None)
    for heading in ("time, µs", "share"):
        table.add_column(heading, justify="right", no_wrap=True)
    for first, second, microseconds, share in (row.values() for row in rows):
        table.add_row(
            *(Text(printable(str(it)), overflow="fold") for it in (first, second)),
            f"{microseconds:,.0f}",
            f"{share:.1%}",
        )
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table, "")
