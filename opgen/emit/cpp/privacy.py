"""Whether a `cpp` op's headers can go in an unnamed namespace, and what must then be included before them."""

from __future__ import annotations

import posixpath
import re

from opgen.spec.model import Libraries, Op

_INCLUDE = re.compile(r'^\s*#\s*include\s*(<[^>\n]+>|"[^"\n]+")', re.MULTILINE)
_EXTENDS_STD = re.compile(r"\bnamespace\s+std\s*\{|\b(struct|class)\s+(::)?std::")
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:\\\n|[^\n])*', re.DOTALL | re.MULTILINE)
_OPENS_SCOPE = re.compile(r"\b(namespace(\s+[\w:]+)?|extern)\s*$")
_FUNCTION = re.compile(r"[^=(]*[\s*&]((?!static_assert)\w+)\s*\(")
_EXTERN_VALUE = re.compile(r"\s*extern\b[^=(]*$")


def can_be_private(op: Op, libraries: Libraries) -> bool:
    """Nothing in an unnamed namespace can be defined by a source or a library."""
    text = "\n".join(header.text for header in op.headers)
    return not (op.sources or _EXTENDS_STD.search(text) or (libraries.link and _leaves_undefined(text)))


def outside_includes(op: Op) -> list[str]:
    """What the headers include that is not among them, with its brackets or quotes."""
    own = {posixpath.basename(header.path) for header in op.headers}
    found = {each for header in op.headers for each in _INCLUDE.findall(header.text)}
    return sorted(each for each in found if each[0] == "<" or posixpath.basename(each[1:-1]) not in own)


def _leaves_undefined(text: str) -> bool:
    """Whether it declares a function or an `extern` value, outside any class, that it does not define."""
    declared: set[str] = set()
    defined: set[str] = set()
    depth = 0
    for statement, end in re.findall(r"([^;{}]*)([;{}])", _NOT_CODE.sub(" ", text)):
        function = None if depth else _FUNCTION.match(statement)
        if function:
            (defined if end == "{" else declared).add(function[1])
        elif not depth and end == ";" and _EXTERN_VALUE.match(statement):
            return True
        if end == "{" and (depth or not _OPENS_SCOPE.search(statement)):
            depth += 1
        elif end == "}" and depth:
            depth -= 1
    return bool(declared - defined)
