"""`opgen test`."""

from __future__ import annotations

import argparse
import shlex
import textwrap
from concurrent.futures import ThreadPoolExecutor

from opgen.analysis import analyse
from opgen.errors import Fault
from opgen.loading import import_package
from opgen.toolchain.cache import cached_package
from opgen.toolchain.cmake import DEBUG
from opgen.toolchain.instruction_sets import ISAS, isa_options
from opgen.verify.workers import Job, outcomes


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    chosen = [program.op for program in library.matching(arguments.op)]
    ops = [op for op in chosen if op.form != "external"]
    options = isa_options(arguments.isa) | (DEBUG if arguments.debug else {})
    folder = cached_package(arguments.specs, options=options, prints_warnings=False).folder
    try:
        *lower, best = ISAS[: ISAS.index(import_package(folder).isa()) + 1]
    except ValueError as error:
        raise Fault(str(error)) from None
    if arguments.isa == "native":
        lower = []
    print(f"seed {arguments.seed}; instruction sets: {', '.join([*lower, best])}")
    for isa in ISAS[ISAS.index(best) + 1 :]:
        print(f"skipped {isa}: this CPU lacks it, or OPGEN_ISA excludes it")

    failed = 0
    # The other forms do not depend on the instruction set, so only the best one's worker checks them.
    streams = {
        isa: outcomes(Job(folder, isa, arguments.seed, isa == best, arguments.backward), ops) for isa in [best, *lower]
    }
    with ThreadPoolExecutor(len(streams)) as pool:
        for op in ops:
            results = dict(zip(streams, pool.map(next, streams.values()), strict=True))
            isa, failure = next(((isa, each.failure) for isa, each in results.items() if each.failure), ("", None))
            if failure:
                failed += 1
                repeat = shlex.join(
                    ["opgen", "test", str(arguments.specs), "-k", op.name, "--seed", str(arguments.seed)]
                )
                if arguments.debug:
                    repeat += " --debug"
                if not arguments.backward:
                    repeat += " --no-backward"
                if arguments.isa == "native":
                    repeat += " --isa native"
                print(f"FAILED  {op.name}, under {isa}, seed {arguments.seed}")
                print(textwrap.indent(f"{failure}\nrepeat it with: {repeat}", " " * 8), flush=True)
            else:
                print(f"ok      {op.name}: {sum(each.comparisons for each in results.values())} checks", flush=True)
            for note in dict.fromkeys(note for each in results.values() for note in each.notes):
                print(f"        note: {note}")
    for stream in streams.values():
        stream.close()
    for op in chosen:
        if op.form == "external":
            print(f"skipped {op.name}: its kernel is external")
    if not arguments.debug and any(op.form == "cpp" for op in ops):
        print("note: indices in C++ bodies are checked only with --debug")
    print(f"{len(ops) - failed} passed, {failed} failed, {len(chosen) - len(ops)} skipped")
    return int(failed > 0)
