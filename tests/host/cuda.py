"""Has nvcc compile the catalogue and random programs, and runs that library's CPU kernels in the CPU-only runtime."""

import subprocess
import sys

import onnxruntime
from fuzz import cuda_library
from fuzz.structures import draw_program
from support import ROOT

from host.fatbin import images_in
from host.running import build_host, run_trials, runtime_library, work_folder
from host.trials import catalogue_trials
from opgen.toolchain.build import build
from opgen.toolchain.cmake import BACKWARD
from opgen.toolchain.cuda import CUDA, nvcc
from opgen.toolchain.instruction_sets import isa_options
from opgen.toolchain.programs import compiler


def compiles_random_programs(folder, seeds, with_backward):
    """The emulator's compiler accepts some things that nvcc does not, such as a host function in a kernel."""
    files = cuda_library.generate(list(map(draw_program, seeds)), folder, with_backward)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    # With no optimiser, which would find no more faults.
    command = [nvcc(), "-std=c++17", "--expt-relaxed-constexpr", "-G", "-w", "-I", "cpp", "--ptx", "-o", "/dev/null"]
    units = [subprocess.Popen([*command, path], cwd=folder) for path in files if path.startswith("cpp/unit_")]
    failures = sum(unit.wait() != 0 for unit in units)
    print(f"{len(seeds)} random programs{', with gradients' * with_backward}: {failures} files failed", flush=True)
    return not failures


def main():
    folder = work_folder("cuda")
    library = build(ROOT / "generated", folder / "build", CUDA | BACKWARD | isa_options("native"))
    images = images_in(library)
    print(f"{nvcc()} built {', '.join(sorted(images))}, in a library of {library.stat().st_size >> 20} MiB")
    command = [build_host(folder, compiler()), library, runtime_library(onnxruntime.__path__[0])]
    has_passed = run_trials("Its CPU kernels", command, catalogue_trials())
    has_passed &= compiles_random_programs(folder / "random", range(150), with_backward=False)
    has_passed &= compiles_random_programs(folder / "random", range(150, 200), with_backward=True)
    return has_passed and images == {"sm_75", "sm_80", "sm_90", "compute_75"}


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
