"""Reads `cmake` in opgen.yaml."""

from __future__ import annotations

import os
import re
from pathlib import Path

from opgen.errors import Fault, Report, Span
from opgen.spec import values
from opgen.spec.keys import CMAKE_KEYS
from opgen.spec.model import Libraries
from opgen.spec.yaml_tree import Node

_PACKAGE = re.compile(r"[\w.+-]+( +[\w.+-]+)*", re.ASCII)
# However it is quoted, CMake reads these as a list or a generator expression.
_NOT_FOR_CMAKE = re.compile(r'[;"\[\]\\\x00-\x1f\ud800-\udfff]|\$[<({]')


def check_fits_cmake(text: str, span: Span) -> str:
    if found := _NOT_FOR_CMAKE.search(text):
        raise Fault(f"CMake cannot take a name or a path with {found[0]!r} in it", span, "rename it")
    return text


def read_libraries(node: Node, root: Path, report: Report) -> Libraries:
    if values.is_null(node):
        return Libraries()
    body = values.fields(node, "`cmake`", CMAKE_KEYS, report)
    return Libraries(
        tuple(map(_package, values.one_or_more(body.get("packages")))),
        tuple(_link_item(each, root) for each in values.one_or_more(body.get("link"))),
    )


def _package(node: Node) -> tuple[str, ...]:
    if not _PACKAGE.fullmatch(text := values.text(node, "a package").strip()):
        raise values.wrong(node, "a package", "a name such as `ZLIB`, or `Boost 1.74 COMPONENTS regex`")
    return tuple(word for word in text.split() if word != "REQUIRED")


def _link_item(node: Node, root: Path) -> str:
    item = check_fits_cmake(values.text(node, "a link item").strip().replace("\\", "/"), node.span)
    if not item:
        raise values.wrong(node, "a link item", "a target, or a library's name or path")
    if "/" not in item and os.path.isfile(root / item) and re.search(r"\.(a|so)\b", item):
        return f"./{item}"
    return item
