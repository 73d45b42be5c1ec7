"""Builds many programs' CUDA kernels into one library, for a GPU if there is one, and else for the emulator."""

import dataclasses
import os
import re

from fuzz import library
from opgen.emit.cpp.backward import LIST, backward_kernels
from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.emit.cuda.sources import CMAKE_FILE, CUDA_CPP, REGISTRY
from opgen.emit.rendering import render, runtime_files
from opgen.emit.tree import generated_files
from opgen.targets.cuda import CUDA
from opgen.toolchain.cuda import ONLY_CUDA
from opgen.verify.cuda_routes import find_route

_UNITS = os.cpu_count()
# A device so small that calls which can be interpreted whole fill it, and outgrow its grid, memory and offsets.
_CRAMPED = {"kThreadsThatFillADevice": 64, "kMostBlocks": 3, "kSharedBytes": 8448, "kMostIn32Bits": 2000}


def skipped_passes(seed):
    return library.skipped_passes(seed, CUDA)


def _target(seed):
    return dataclasses.replace(CUDA.without(skipped_passes(seed)), part_length=16 if seed % 2 else CUDA.part_length)


def generate(programs, folder, with_backward=False):
    analysed = library.analysed(programs, folder)
    files = generated_files(analysed, with_backward=False, with_cuda=True)
    checked, sources, gradients = {each.op.snake_name: each for each in analysed.programs}, [], []
    for program in programs:
        source = math_kernel_source(checked[program.function], _target(program.seed), CUDA_CPP)
        if with_backward:
            backward, entries = backward_kernels(checked[program.function], _target(program.seed), CUDA_CPP)
            source, gradients = source + backward * bool(entries), gradients + entries
        sources.append(f"cpp/ops/{program.function}/kernel.cu")
        files[sources[-1]] = library.renamed(source, program).replace("kernel_run", f"kernel_{program.function}_run")
    units = {f"cpp/unit_{unit}.cu": sources[unit::_UNITS] for unit in range(_UNITS)}
    files |= {unit: "".join(f'#include "{path[4:]}"\n' for path in paths) for unit, paths in units.items()}
    runtime = list(runtime_files("cuda", "cpp/opgen/cuda", ".cu"))
    files[CMAKE_FILE] = render("cuda/cuda.cmake", kernels=[*runtime, *units], gradients=[])
    files[REGISTRY] = render("cuda/registry.cc", ops=analysed.project.ops, gradients=gradients)
    files[LIST] = render("cpp/gradients.cc", gradients=gradients)
    return files


def build(programs, folder, with_backward, is_cramped):
    files = library.joined(generate(programs, folder, with_backward), programs)
    for name, value in _CRAMPED.items() if is_cramped else ():
        path = "cpp/opgen/cuda/launching.cu"
        files[path], count = re.subn(rf"\b{name} = [^,;]+", f"{name} = {value}", files[path])
        assert count == 1, f"{name} was not found"
    route = find_route()
    assert route.sanitizer or not route.is_emulated, "the emulator needs GCC's sanitizers here"
    return library.compiled(files, folder, route.options | ONLY_CUDA, library.QUICK_TO_COMPILE, with_backward)
