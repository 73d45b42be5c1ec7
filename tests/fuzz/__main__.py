"""Draws programs, builds them, and compares every form with the interpreter. Exits 1 on any mismatch."""

import argparse
import re
import sys
import traceback
from collections import Counter

from compiling import round_trip_fault
from isas import cpu_has
from support import ISAS

from fuzz import library
from fuzz.cases import draw_cases
from fuzz.interpreter import interpret
from fuzz.structures import draw_program
from fuzz.verdicts import differs_by_threads, mismatch
from fuzz.workers import Worker
from opgen.toolchain.places import cache_folder
from opgen.workspace import locked

# Without forced inlining, kernels share the code of the runtime's functions.
_QUICK_TO_COMPILE = "-O0 -Werror -Dalways_inline=unused -Dflatten=unused"


class Run:
    def __init__(self, flags, isas):
        self.flags, self.isas, self.tally, self.failed = flags, isas, Counter(), []

    def fail(self, program, problems):
        self.failed.append(program.seed)
        print(f"\nFAILED seed {program.seed}; to run it again: python -m fuzz --count 1 --seed {program.seed}")
        problems = [*problems, f"passes off: {', '.join(library.skipped_passes(program.seed)) or 'none'}"]
        print(program.spec() + "\n".join(f"# {problem}" for problem in problems), flush=True)

    def build(self, programs, folder):
        """The package, and the programs in it. Those that cannot be generated or compiled have failed."""
        try:
            return library.build(programs, folder, self.isas, self.flags), programs
        except Exception as error:
            if "opgen-build.log" not in str(error):
                problems = {program.seed: problem for program in programs if (problem := _refusal(program, folder))}
            else:
                log = (folder / "build" / "opgen-build.log").read_text()
                found = re.findall(r"ops/fuzz(\d+)/(?=.*(?:error|from here))", log)
                problems = dict.fromkeys(map(int, found), str(error)[:2000])
            if not problems:
                raise
        for program in programs:
            if program.seed in problems:
                self.fail(program, [problems[program.seed]])
        rest = [program for program in programs if program.seed not in problems]
        return self.build(rest, folder) if rest else (None, [])

    def check_batch(self, programs):
        folder = cache_folder() / f"fuzz{self.flags.split()[0]}-{'-'.join(self.isas)}"
        with locked(folder):
            package, programs = self.build(programs, folder)
            workers = [Worker(package, isa) for isa in [*self.isas, None] if programs]
            for program in programs:
                self.check(program, workers)
            for worker in workers:
                worker.close()

    def check(self, program, workers):
        cases, problems = draw_cases(program), {}
        if text := round_trip_fault(program.spec()):
            problems["text"] = f"its math does not read back from:\n{text}"
        for worker in workers:
            worker.send(program, cases)
        expectations = [interpret(program, case) for case in cases]
        for worker in workers:
            for case, expected, results in zip(cases, expectations, worker.receive(cases), strict=True):
                for form, result in results.items():
                    if problem := mismatch(program, case, expected, form, result, self.tally):
                        problems.setdefault(form, f"{form}: {problem}\n#   with {case}")
                if worker.isa and len(results) == 2 and differs_by_threads(*results.values()):
                    problems.setdefault(worker.isa, f"{worker.isa}: one thread and two differ\n#   with {case}")
        if problems:
            self.fail(program, problems.values())


def _refusal(program, folder):
    try:
        library.generate([program], folder)
    except Exception:
        return traceback.format_exc(limit=-3)
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="the first program's seed; the rest count up")
    parser.add_argument("--batch", type=int, default=100, help="how many programs go into one library")
    parser.add_argument("--optimised", action="store_true", help="compile as a release is, which is many times slower")
    parser.add_argument("--isa", choices=ISAS, help="only this instruction set, not all that the CPU has")
    arguments = parser.parse_args()
    seeds = [first + offset for first in arguments.seed for offset in range(arguments.count)]
    isas = [arguments.isa] if arguments.isa else list(filter(cpu_has, ISAS))
    run = Run("-O2" if arguments.optimised else _QUICK_TO_COMPILE, isas)
    for start in range(0, len(seeds), arguments.batch):
        batch = seeds[start : start + arguments.batch]
        run.check_batch(list(map(draw_program, batch)))
        print(f"{start + len(batch)} of {len(seeds)} programs, {len(run.failed)} failed", flush=True)
    print(f"Instruction sets: {', '.join(run.isas)}", *(f"{n:>12,} {what}" for what, n in run.tally.items()), sep="\n")
    if run.failed:
        print("Failed seeds:", *run.failed)
    return 1 if run.failed else 0


if __name__ == "__main__":
    sys.exit(main())
