"""Runs `opgen test`'s checks on the AVX-512 kernels' source at 16 lanes, emulated, for CPUs without AVX-512.

It covers the loops, tails and reductions at that width, but not the AVX-512 intrinsics themselves.
"""

import sys
from pathlib import Path

from opgen.analysis import analyse
from opgen.toolchain.cache import cached_package
from opgen.verify.workers import Job, outcomes


def main(specs):
    ops = [op for op in analyse(specs).project.ops if op.form == "compute"]
    folder = cached_package(specs, options={"OPGEN_EMULATE_AVX512": "ON"}).folder
    failed = 0
    for op, outcome in zip(
        ops, outcomes(Job(folder, "avx512", seed=0, with_other_forms=False, builds_gradients=False), ops), strict=True
    ):
        print(f"{op.name}: {outcome.failure or f'{outcome.comparisons} checks'}", flush=True)
        failed += bool(outcome.failure)
    print(f"{len(ops) - failed} passed, {failed} failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
