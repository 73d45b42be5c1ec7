"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

Reporter = Callable[[int, int, str], None]
"""Takes how many steps are done, how many there are, and what the latest was."""


@contextlib.contextmanager
def progress(title: str) -> Iterator[Reporter]:
    if not sys.stderr.isatty():
        yield lambda done, total, step: print(f"[{done}/{total}] {step}", file=sys.stderr, flush=True)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    # Drawn only when a step ends, so that no thread runs beside a measurement.
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, step: bar.update(task, completed=done, total=total, description=step, refresh=True)
