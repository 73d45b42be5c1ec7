"""The whole generated tree, as {path: text}."""

from __future__ import annotations

from opgen.analysis import Library
from opgen.emit.cpp.sources import cpp_files
from opgen.emit.docs import doc_files
from opgen.emit.python.package import python_files
from opgen.emit.rendering import Files


def generated_files(library: Library, with_backward: bool = True) -> Files:
    cpp = cpp_files(library, library.programs if with_backward else ())
    return dict(sorted({**cpp, **python_files(library), **doc_files(library)}.items()))
