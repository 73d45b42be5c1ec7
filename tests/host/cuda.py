"""Builds the catalogue with nvcc, gradients too, and runs that library's CPU kernels in the CPU-only runtime."""

import sys

import onnxruntime
from support import ROOT

from host.fatbin import images_in
from host.running import build_host, run_trials, runtime_library, work_folder
from host.trials import catalogue_trials
from opgen.toolchain.build import build
from opgen.toolchain.cmake import BACKWARD
from opgen.toolchain.cuda import CUDA, nvcc
from opgen.toolchain.instruction_sets import isa_options
from opgen.toolchain.programs import compiler


def main():
    folder = work_folder("cuda")
    library = build(ROOT / "generated", folder / "build", CUDA | BACKWARD | isa_options("native"))
    images = images_in(library)
    print(f"{nvcc()} built {', '.join(sorted(images))}, in a library of {library.stat().st_size >> 20} MiB")
    command = [build_host(folder, compiler()), library, runtime_library(onnxruntime.__path__[0])]
    has_passed = run_trials("Its CPU kernels", command, catalogue_trials())
    return has_passed and images == {"sm_75", "sm_80", "sm_90", "compute_75"}


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
