"""`opgen bench`."""

from __future__ import annotations

import argparse
import dataclasses
import json

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opgen.analysis import analyse
from opgen.errors import Fault
from opgen.loading import import_package
from opgen.progress import progress
from opgen.toolchain.cache import cached_package
from opgen.toolchain.instruction_sets import isa_options
from opgen.verify import bench_shapes
from opgen.verify.bench import Measurement, measure
from opgen.verify.data import fill
from opgen.verify.oracle import Oracle
from opgen.verify.subject import Subject
from opgen.wording import counted
from opgen.workspace import check_file_can_be_written, replace_file


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    programs = [each for each in library.matching(arguments.op) if each.op.form != "external"]
    if not programs:
        cause = "an external op's kernel lives elsewhere" if library.programs else "the project has no op"
        raise Fault(f"there is nothing to time: {cause}")
    check_file_can_be_written(arguments.json)
    settings = bench_shapes.parse_shape(arguments.shape, [program.op for program in programs])
    options = isa_options(arguments.isa)
    package = import_package(cached_package(arguments.specs, options=options, prints_warnings=False).folder)
    rng = np.random.default_rng(0)
    jobs = []
    for program in programs:
        subject = Subject(program.op, package)
        plan, combination = (
            bench_shapes.plan_for(subject, settings, rng),
            bench_shapes.combination_for(program.op, settings),
        )
        bench_shapes.check_fits(subject, plan, combination)
        jobs.append((program, plan, combination))

    results = []
    with progress("Timing") as report:
        for number, (program, plan, combination) in enumerate(jobs):
            report(number + 1, len(jobs), program.op.name)
            subject = Subject(program.op, package)
            oracle = Oracle(subject) if program.op.reference else None
            try:
                case = fill(subject, plan, combination, rng, oracle)
            except Exception as error:
                raise Fault(f"{program.op.name}: cannot make data of this shape: {error}") from None
            results.append(measure(subject, program, plan, case, arguments.threads))
    _show(results, f"{package.isa()}, {counted(arguments.threads, 'thread')}")
    if arguments.json:
        document = {
            "isa": package.isa(),
            "threads": arguments.threads,
            "results": list(map(dataclasses.asdict, results)),
        }
        replace_file(arguments.json, (json.dumps(document, indent=2) + "\n").encode())
    return 0


def _show(results: list[Measurement], title: str) -> None:
    table = Table("op", "shape", title=title, title_justify="left", box=None)
    for heading in ("time, µs", "GB/s", "standard ops, µs", "speedup"):
        table.add_column(heading, justify="right", no_wrap=True)
    for each in results:
        settings = {**each.sizes, **each.dtypes}.items()
        shape = ",".join(
            f"{name}={'x'.join(map(str, value)) if isinstance(value, list | tuple) else value}"
            for name, value in settings
        )
        compared = (f"{each.standard_microseconds:,.1f}", f"{each.speedup:.2f}x") if each.speedup else ("-", "-")
        table.add_row(
            each.op,
            Text(shape, overflow="fold"),
            f"{each.microseconds:,.1f}",
            f"{each.gigabytes_per_second:.1f}",
            *compared,
        )
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)
    for each in results:
        if each.note:
            print(f"{each.op} is timed alone: {each.note}")
