"""Draws programs, builds them, and compares every form with the interpreter. Exits 1 on any mismatch."""

import argparse
import re
import sys
import traceback
from collections import Counter

from compiling import gradient_text_fault, round_trip_fault
from isas import cpu_has
from support import ISAS

from fuzz import cuda_library, library
from fuzz.cases import draw_cases
from fuzz.interpreter import interpret
from fuzz.structures import draw_program
from fuzz.verdicts import differs_by_threads, mismatch
from fuzz.workers import CUDA, Worker
from opgen.toolchain.places import cache_folder
from opgen.workspace import locked


class Run:
    def __init__(self, flags, isas, of_gradients, is_cramped):
        self.is_cramped = is_cramped
        self.of_gradients, self.is_cuda = of_gradients, isas == [CUDA]
        self.library = cuda_library if self.is_cuda else library
        self.flags, self.isas, self.tally, self.failed = flags, isas, Counter(), []

    def fail(self, program, problems):
        self.failed.append(program.seed)
        flag = " --gradients" * self.of_gradients + " --cuda" * self.is_cuda + " --cramped" * self.is_cramped
        print(f"\nFAILED seed {program.seed}; to run it again: python -m fuzz --count 1 --seed {program.seed}{flag}")
        problems = [*problems, f"passes off: {', '.join(self.library.skipped_passes(program.seed)) or 'none'}"]
        print(program.spec() + "\n".join(f"# {problem}" for problem in problems), flush=True)

    def build(self, programs, folder):
        """The package, and the programs in it. Those that cannot be generated or compiled have failed."""
        try:
            if self.is_cuda:
                return cuda_library.build(programs, folder, self.of_gradients, self.is_cramped), programs
            return library.build(programs, folder, self.isas, self.flags, self.of_gradients), programs
        except Exception as error:
            if "opgen-build.log" not in str(error):
                refusals = {program.seed: self._refusal(program, folder) for program in programs}
                problems = {seed: problem for seed, problem in refusals.items() if problem}
            else:
                log = (folder / "build" / "opgen-build.log").read_text()
                found = re.findall(r"ops/fuzz(\d+)/(?=.*(?:error|from here))", log) + re.findall(
                    r"::fuzz(\d+)_run", log
                )
                problems = dict.fromkeys(map(int, found), str(error)[:2000])
            if not problems:
                raise
        for program in programs:
            if program.seed in problems:
                self.fail(program, [problems[program.seed]])
        rest = [program for program in programs if program.seed not in problems]
        return self.build(rest, folder) if rest else (None, [])

    def check_batch(self, programs):
        folder = cache_folder() / f"fuzz{self.flags.split()[0]}-{'-'.join(self.isas)}{'-gradients' * self.of_gradients}"
        with locked(folder):
            package, programs = self.build(programs, folder)
            kinds = self.isas if self.of_gradients or self.is_cuda else [*self.isas, None]
            workers = [Worker(package, isa, self.of_gradients) for isa in kinds if programs]
            for program in programs:
                (self.check_gradients if self.of_gradients else self.check)(program, workers)
            for worker in workers:
                worker.close()

    def check_gradients(self, program, workers):
        cases, problems = draw_cases(program), {}
        if text := gradient_text_fault(program.spec()):
            problems["text"] = f"its gradient does not read back: {text}"
        for worker in workers:
            worker.send(program, cases)
        for worker in workers:
            for case, result in zip(cases, worker.receive(cases), strict=True):
                problem, count = (result[worker.isa], 0) if isinstance(result, dict) else result
                self.tally["elements of gradients compared"] += count
                if problem:
                    problems.setdefault(worker.isa, f"{worker.isa}: {problem}\n#   with {case}")
        if problems:
            self.fail(program, problems.values())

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
                if worker.isa in ISAS and len(results) == 2 and differs_by_threads(*results.values()):
                    problems.setdefault(worker.isa, f"{worker.isa}: one thread and two differ\n#   with {case}")
        if problems:
            self.fail(program, problems.values())

    def _refusal(self, program, folder):
        try:
            self.library.generate([program], folder, self.of_gradients)
        except Exception:
            return traceback.format_exc(limit=-3, chain=False)
        return None


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="the first program's seed; the rest count up")
    parser.add_argument("--batch", type=int, default=100, help="how many programs go into one library")
    parser.add_argument("--optimised", action="store_true", help="compile as a release is, which is many times slower")
    parser.add_argument("--isa", choices=ISAS, help="only this instruction set, not all that the CPU has")
    parser.add_argument("--gradients", action="store_true", help="check the compiled gradients, and not the outputs")
    parser.add_argument("--cuda", action="store_true", help="check the CUDA kernels, on a GPU or the emulator")
    parser.add_argument("--cramped", action="store_true", help="with --cuda: launch as for a very small device")
    arguments = parser.parse_args()
    seeds = [first + offset for first in arguments.seed for offset in range(arguments.count)]
    isas = [arguments.isa] if arguments.isa else list(filter(cpu_has, ISAS))
    flags = "-O2" if arguments.optimised else library.QUICK_TO_COMPILE
    run = Run(flags, [CUDA] if arguments.cuda else isas, arguments.gradients, arguments.cramped)
    for start in range(0, len(seeds), arguments.batch):
        batch = seeds[start : start + arguments.batch]
        run.check_batch(list(map(draw_program, batch)))
        print(f"{start + len(batch)} of {len(seeds)} programs, {len(run.failed)} failed", flush=True)
    print(f"Kernels: {', '.join(run.isas)}", *(f"{n:>12,} {what}" for what, n in run.tally.items()), sep="\n")
    if run.failed:
        print("Failed seeds:", *run.failed)
    return 1 if run.failed else 0


if __name__ == "__main__":
    sys.exit(main())
