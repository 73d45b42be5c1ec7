"""Finds the headers that a `cpp` body includes, and those that they include."""

from __future__ import annotations

import os
import re
from pathlib import Path

from opgen.errors import Fault, Span, suggest
from opgen.spec import values
from opgen.spec.model import Header
from opgen.spec.source import Source
from opgen.spec.yaml_tree import Node

_QUOTED_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def read_headers(listed: list[Node], folder: Path, root: Path) -> tuple[Header, ...]:
    """`folder` holds the spec, and `root` is the specs folder."""
    headers: dict[str, Header] = {}

    def add(file: Path, span: Span, is_listed: bool) -> None:
        relative = Path(os.path.relpath(file, root)).as_posix()
        if relative.startswith("../"):
            help = "move it under the specs folder, from where it is copied into the generated tree"
            raise Fault(f"the header `{file.name}` lies outside the specs folder", span, help)
        if re.search(r'["\\\x00-\x1f\ud800-\udfff]', relative):
            raise Fault("C++ cannot include a path with a quote, a backslash or a control character", span)
        seen = relative in headers
        if seen and not is_listed:
            return
        source = Source(file)
        headers.pop(relative, None)
        headers[relative] = Header(relative, source.text, is_listed)
        for number, line in enumerate([] if seen else source.lines):
            included = _QUOTED_INCLUDE.match(line)
            if included and os.path.isfile(nested := os.path.normpath(file.parent / included[1])):
                add(Path(nested), source.span(number, included.start(1), len(included[1])), False)

    for node in listed:
        written = values.text(node, "a header").replace("\\", "/")
        file = Path(os.path.normpath(folder / written))
        if not os.path.isfile(file):
            nearby = sorted(path.name for path in folder.glob("*.h*"))
            help = suggest(written, nearby, "a header's path is relative to the spec's own folder")
            raise Fault(f"cannot find the header `{written}`", node.span, help)
        add(file, node.span, True)
    return tuple(headers.values())
