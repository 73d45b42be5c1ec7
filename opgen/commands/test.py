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
from opgen.toolchain.cmake import BACKWARD, DEBUG
from opgen.toolchain.instruction_sets import ISAS, isa_options
from opgen.verify.cuda_routes import find_route
from opgen.verify.workers import Job, outcomes


def run(arguments: argparse.Namespace) -> int:
    library = analyse(arguments.specs)
    library.print_warnings()
    chosen = [program.op for program in library.matching(arguments.op)]
    ops = [op for op in chosen if (op.has_cuda_form if arguments.cuda else op.form != "external")]
    jobs = _cuda_jobs(arguments) if arguments.cuda else _cpu_jobs(arguments)

    failed = 0
    streams = {place: outcomes(job, ops) for place, job in jobs.items()}
    with ThreadPoolExecutor(len(streams)) as pool:
        for op in ops:
            results = dict(zip(streams, pool.map(next, streams.values()), strict=True))
            place, failure = next(((at, each.failure) for at, each in results.items() if each.failure), ("", None))
            if failure:
                failed += 1
                print(f"FAILED  {op.name}, under {place}, seed {arguments.seed}")
                print(
                    textwrap.indent(f"{failure}\nrepeat it with: {_command(arguments, op.name)}", " " * 8), flush=True
                )
            else:
                print(f"ok      {op.name}: {sum(each.comparisons for each in results.values())} checks", flush=True)
            for note in dict.fromkeys(note for each in results.values() for note in each.notes):
                print(f"        note: {note}")
    for stream in streams.values():
        stream.close()
    for op in chosen:
        if op.form == "external":
            print(f"skipped {op.name}: its kernel is external")
        elif op not in ops:
            print(f"skipped {op.name}: it has no `cuda` body, so it stays on the CPU")
    if not arguments.debug and not arguments.cuda and any(op.form == "cpp" for op in ops):
        print("note: indices in C++ bodies are checked only with --debug")
    print(f"{len(ops) - failed} passed, {failed} failed, {len(chosen) - len(ops)} skipped")
    return int(failed > 0)


def _cpu_jobs(arguments: argparse.Namespace) -> dict[str, Job]:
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
    # The other forms do not depend on the instruction set, so only the best one's worker checks them.
    return {isa: Job(folder, isa, arguments.seed, isa == best, arguments.backward) for isa in [best, *lower]}


def _cuda_jobs(arguments: argparse.Namespace) -> dict[str, Job]:
    route = find_route()
    print(f"seed {arguments.seed}; CUDA kernels run {route}", flush=True)
    # All the gradients build sooner together, and a few ops' sooner one by one.
    options = route.options | (BACKWARD if arguments.backward and not arguments.op else {})
    options |= {"OPGEN_HIGHEST_ISA": ISAS[0]} | (DEBUG if arguments.debug else {})
    folder = cached_package(arguments.specs, options=options, prints_warnings=False).folder
    place = "the CUDA emulator" if route.is_emulated else "CUDA"
    return {place: Job(folder, ISAS[0], arguments.seed, True, arguments.backward, route)}


def _command(arguments: argparse.Namespace, op: str) -> str:
    flags = {
        "--debug": arguments.debug,
        "--no-backward": not arguments.backward,
        "--isa native": arguments.isa == "native",
        "--cuda": arguments.cuda,
    }
    words = ["opgen", "test", str(arguments.specs), "-k", op, "--seed", str(arguments.seed)]
    return " ".join([shlex.join(words), *(flag for flag, is_given in flags.items() if is_given)])
