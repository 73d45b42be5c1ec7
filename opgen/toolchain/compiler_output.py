"""Condenses a compiler's output. A body is compiled for every dtype and instruction set, and its faults are said once."""

from __future__ import annotations

import os
import re
from pathlib import Path

from opgen.emit.cpp.body_kernel import BODY_INDENT
from opgen.errors import Fault, Span
from opgen.spec.source import Source

_DIAGNOSTIC = re.compile(r"(.+?):(\d+):(\d+): +(fatal error|error|warning|note|required from here)(?:: (.*))?")
_COPIED_HEADER = re.compile(r".*/cpp/(?:ops/\w+/\.\./\.\./)?include/(.+)")
_MOST_SHOWN = 20


def condense(output: str, specs: Path | None) -> tuple[list[str], list[str]]:
    """The errors and the warnings. One inside a library header is placed at the spec's line that led there."""
    found: dict[tuple[str, str, int, int], str] = {}
    cause = None
    for line in output.splitlines():
        if not (match := _DIAGNOSTIC.fullmatch(line)):
            continue
        own = _in_specs(match[1], int(match[2]), int(match[3]), specs)
        if match[4] in ("required from here", "note"):
            cause = own if match[4] != "note" else cause
            continue
        span = own or cause or Span(match[1], int(match[2]), int(match[3]))
        severity = "warning" if match[4] == "warning" else "error"
        text = str(Fault(match[5] or "", span)).replace(": error: ", f": {severity}: ", 1)
        found.setdefault((severity, span.path, span.line, span.column), text)
        cause = None
    errors, warnings = ([text for key, text in found.items() if key[0] == kind] for kind in ("error", "warning"))
    return errors[:_MOST_SHOWN], warnings[:_MOST_SHOWN]


def _in_specs(path: str, line: int, column: int, specs: Path | None) -> Span | None:
    header = _COPIED_HEADER.fullmatch(path)
    if not header and not path.lower().endswith((".yaml", ".yml")):
        return None
    relative = header[1] if header else path
    if specs is None or not (specs / relative).is_file():
        return Span(relative, line, column)
    try:
        source = Source(Path(os.path.normpath(specs / relative)))
    except Fault:
        return Span(relative, line, column)
    shift = 0 if header else _body_start(source.lines[:line]) - BODY_INDENT
    return source.span(line - 1, max(column - 1 + shift, 0))


def _body_start(lines: list[str]) -> int:
    """The column at which the body that includes the last of these lines starts."""
    for number in reversed(range(len(lines))):
        if key := re.match(r"\s*cpp:\s*", lines[number]):
            first = next((line for line in lines[number + 1 :] if line), None)
            return key.end() if first is None else len(first) - len(first.lstrip())
    return BODY_INDENT
