"""The whole generated tree, as {path: text}."""

from __future__ import annotations

from collections.abc import Sequence

from opgen.analysis import Library
from opgen.emit.cpp.sources import cpp_files
from opgen.emit.cuda.sources import cuda_files
from opgen.emit.docs import doc_files
from opgen.emit.python.package import python_files
from opgen.emit.rendering import Files
from opgen.lang.program import Program


def native_files(library: Library, differentiated: Sequence[Program], with_cuda: bool) -> Files:
    """What CMake builds. `differentiated` are the ops whose gradients get kernels."""
    return cpp_files(library, differentiated, with_cuda) | (cuda_files(library, differentiated) if with_cuda else {})


def generated_files(library: Library, with_backward: bool = True, with_cuda: bool | None = None) -> Files:
    """By default, `targets` in opgen.yaml says whether there is CUDA."""
    with_cuda = library.project.has_cuda_target if with_cuda is None else with_cuda
    cpp = native_files(library, library.programs if with_backward else (), with_cuda)
    return dict(sorted({**cpp, **python_files(library), **doc_files(library)}.items()))
