"""Finds the headers and sources of a `cpp` op, and the headers that those include."""

from __future__ import annotations

import os
import re
from pathlib import Path

from opgen.errors import Fault, Span, suggest
from opgen.spec import values
from opgen.spec.libraries import check_fits_cmake
from opgen.spec.model import Header
from opgen.spec.source import Source
from opgen.spec.yaml_tree import Node

_SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx")
_QUOTED_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def read_headers(
    listed: list[Node], sources: list[Node], folder: Path, root: Path
) -> tuple[tuple[Header, ...], tuple[str, ...]]:
    """All the files, and the sources' paths. `folder` holds the spec, and `root` is the specs folder."""
    headers: dict[str, Header] = {}

    def add(file: Path, span: Span, is_listed: bool, what: str = "header") -> str:
        relative = Path(os.path.relpath(file, root)).as_posix()
        if relative.startswith("../"):
            help = "move it under the specs folder, from where it is copied into the generated tree"
            raise Fault(f"the {what} `{file.name}` lies outside the specs folder", span, help)
        if re.search(r'["\\\x00-\x1f\ud800-\udfff]', relative):
            raise Fault("C++ cannot include a path with a quote, a backslash or a control character", span)
        seen = relative in headers
        if seen and not is_listed:
            return relative
        source = Source(file)
        headers.pop(relative, None)
        headers[relative] = Header(relative, source.text, is_listed)
        for number, line in enumerate([] if seen else source.lines):
            included = _QUOTED_INCLUDE.match(line)
            if included and os.path.isfile(nested := os.path.normpath(file.parent / included[1])):
                add(Path(nested), source.span(number, included.start(1), len(included[1])), False)
        return relative

    for node in listed:
        add(_find(node, folder, "header", "*.h*"), node.span, True)
    paths = []
    for node in sources:
        if (file := _find(node, folder, "source", "*.c*")).suffix not in _SOURCE_SUFFIXES:
            help = "list a header under `include`; link C code as a library, under `cmake` in opgen.yaml"
            raise Fault(f"a source is C++, and its name ends in {', '.join(_SOURCE_SUFFIXES)}", node.span, help)
        paths.append(check_fits_cmake(add(file, node.span, False, "source"), node.span))
    return tuple(headers.values()), tuple(dict.fromkeys(paths))


def _find(node: Node, folder: Path, what: str, pattern: str) -> Path:
    written = values.text(node, f"a {what}").replace("\\", "/")
    file = Path(os.path.normpath(folder / written))
    if not os.path.isfile(file):
        nearby = sorted(path.name for path in folder.glob(pattern))
        help = suggest(written, nearby, f"a {what}'s path is relative to the spec's own folder")
        raise Fault(f"cannot find the {what} `{written}`", node.span, help)
    return file
