"""Every CUDA file of a library."""

from __future__ import annotations

from collections.abc import Sequence

from opgen.analysis import Library
from opgen.emit.cpp.backward import backward_sources
from opgen.emit.cpp.body_kernel import cuda_body_source
from opgen.emit.cpp.math_kernel import Dialect, math_kernel_source
from opgen.emit.cuda.expressions import HostSpeller
from opgen.emit.cuda.frame import HostFrame
from opgen.emit.cuda.functions import function
from opgen.emit.rendering import Files, render, runtime_files
from opgen.lang.program import Program
from opgen.targets.cuda import CUDA

CMAKE_FILE = "cuda.cmake"
REGISTRY = "cpp/cuda_registry.cc"
CUDA_CPP = Dialect("cuda", "cu", function, lambda op: HostSpeller(HostFrame(op)))


def cuda_files(library: Library, differentiated: Sequence[Program]) -> Files:
    """`differentiated` are the ops whose gradients get kernels."""
    runtime = runtime_files("cuda", "cpp/opgen/cuda", ".cuh", ".cu")
    programs = [program for program in library.programs if program.op.has_cuda_form]
    kernels = {}
    for program in programs:
        op = program.op
        source = (
            cuda_body_source(op, library.project.libraries) if op.cuda else math_kernel_source(program, CUDA, CUDA_CPP)
        )
        kernels[f"cpp/ops/{op.snake_name}/kernel.cu"] = source
    backward, gradients = backward_sources(differentiated, CUDA, CUDA_CPP)
    ops = [program.op for program in programs]
    lists = {"kernels": [*(path for path in runtime if path.endswith(".cu")), *kernels], "gradients": list(backward)}
    return {
        **runtime,
        **kernels,
        **backward,
        REGISTRY: render("cuda/registry.cc", ops=ops, gradients=gradients),
        CMAKE_FILE: render("cuda/cuda.cmake", **lists),
    }
