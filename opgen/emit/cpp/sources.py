"""Every C++ and CMake file of a library."""

from __future__ import annotations

from collections.abc import Sequence

from opgen.analysis import Library
from opgen.emit.cpp.backward import LIST, backward_files
from opgen.emit.cpp.body_kernel import body_kernel_source
from opgen.emit.cpp.definition import definition_source
from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.emit.rendering import Files, render, runtime_files
from opgen.lang.program import Program
from opgen.spec.model import Libraries
from opgen.targets.cpu import CPU

HEADERS_FOLDER = "cpp/include"


def cpp_files(library: Library, differentiated: Sequence[Program], with_cuda: bool = False) -> Files:
    """`differentiated` are the ops whose gradients get kernels. CUDA's own files are not among these."""
    runtime = runtime_files("cpp", "cpp", ".h", ".cc", ".map", ".cmake")
    programs = [program for program in library.programs if program.op.form != "external"]
    ops = [program.op for program in programs]
    files, libraries = dict(runtime), library.project.libraries
    for program, op in zip(programs, ops, strict=True):
        files[f"cpp/ops/{op.snake_name}/definition.cc"] = definition_source(op)
        kernel = math_kernel_source(program, CPU) if op.form == "compute" else body_kernel_source(op, libraries)
        files[f"cpp/ops/{op.snake_name}/kernel.cc"] = kernel
        files |= {f"{HEADERS_FOLDER}/{header.path}": header.text for header in op.headers}
    files["cpp/opgen/target.h"] = render("cpp/target.h", target=CPU)
    name = library.project.name
    files["cpp/registry.cc"] = render("cpp/registry.cc", name=name, ops=ops)
    bodies = [op for op in ops if op.form == "cpp"]
    files["cpp/globals.cc"] = render("cpp/globals.cc", ops=bodies, isas=("avx2", "avx512"))
    host = [path for path in runtime if path.endswith(".cc")]
    files |= (backward := backward_files(differentiated, CPU))
    gradients = [path for path in backward if path != LIST]
    files["CMakeLists.txt"] = render(
        "cmake/CMakeLists.txt",
        name=name,
        ops=ops,
        host=host,
        gradients=gradients,
        with_cuda=with_cuda,
        sources=sorted({f"{HEADERS_FOLDER}/{path}" for op in ops for path in op.sources}),
        libraries=libraries if bodies else Libraries(),
    )
    return files
