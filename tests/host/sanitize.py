"""Runs the catalogue, the misbehaving bodies and the blocked kernels under AddressSanitizer and UBSan."""

import argparse
import sys

import onnxruntime
from signature_cases import SIGNATURES
from structure_cases import STRUCTURES
from support import ISAS, SPECS

from host.running import build_host, run_trials, runtime_library, work_folder
from host.trials import BODIES, body_trials, catalogue_trials, signature_trials, structure_trials
from opgen.loading import import_package
from opgen.toolchain.cache import cached_package
from opgen.toolchain.programs import compiler

_ENVIRONMENT = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=256:detect_leaks=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--highest-isa", choices=ISAS, default="avx2")
    parser.add_argument("--slice", action="store_true", help="only that set, and not the catalogue")
    arguments = parser.parse_args()
    highest = arguments.highest_isa
    isas = [highest] if arguments.slice else ISAS[: ISAS.index(highest) + 1]
    options = {
        "OPGEN_SANITIZE": "ON",
        "OPGEN_LOWEST_ISA": isas[0],
        "OPGEN_HIGHEST_ISA": highest,
        "CMAKE_BUILD_TYPE": "Sanitize",
        # Guarding the scope of every inlined temporary makes a math kernel several times slower to compile.
        "CMAKE_CXX_FLAGS": "-O1 -g1 -fno-sanitize-address-use-after-scope",
    }
    host = build_host(
        work_folder("sanitize"), [*compiler(), "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    )
    runtime, passed = runtime_library(onnxruntime.__path__[0]), []
    suites = {} if arguments.slice else {SPECS: catalogue_trials(with_hostile=True)}
    suites |= {BODIES: body_trials(), STRUCTURES: structure_trials(), SIGNATURES: signature_trials()}
    for specs, trials in suites.items():
        library = import_package(cached_package(specs, options=options).folder).library_path()
        # Only a node can say how many outputs an op without a `count` has.
        counted = [each for each in trials if not each.subject.op.parts or each.subject.op.parts.count]
        for isa in isas:
            environment = {**_ENVIRONMENT, "OPGEN_ISA": isa}
            passed.append(run_trials(f"{specs.name}, C interface", [host, library], counted, env=environment))
        # ONNX Runtime allocates with `new`, which under AddressSanitizer aborts where it would throw.
        modest = [trial for trial in trials if not trial.is_too_large]
        passed.append(run_trials(f"{specs.name}, ONNX Runtime", [host, library, runtime], modest, env=environment))
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
