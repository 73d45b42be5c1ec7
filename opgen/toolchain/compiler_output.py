"""Condenses a compiler's output. A body is compiled for each dtype and instruction set; its faults are said once."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from opgen.emit.cpp.body_kernel import BODY_INDENT
from opgen.errors import Fault, Span
from opgen.spec.source import Source

_DIAGNOSTIC = re.compile(r"(.+?):(\d+):(?:(\d+):)? +(fatal error|error|warning|note|required (?:from|by)):? (.*)")
_FROM_NVCC = re.compile(r"^(.+?)\((\d+)\): (?:catastrophic )?(error|warning)(?: #[\w-]+)?:")
_NEW_CONTEXT = re.compile(r"FAILED: |.*: (In|At) [a-z]+ ")
_LED_HERE = re.compile(r"in (expansion|instantiation) of |expanded from ")
_COPIED_HEADER = re.compile(r".*/cpp/(?:ops/\w+/\.\./\.\./)?include/(.+)")
_OWN_NAMESPACE = re.compile(r"opgen::(baseline|avx2|avx512|cuda)::|\{anonymous\}::|\(anonymous namespace\)::")
_MOST_SHOWN = 20


@dataclass
class _Diagnostic:
    severity: str
    message: str
    span: Span
    is_in_specs: bool


def condense(output: str, specs: Path | None) -> tuple[list[str], list[str]]:
    """The errors and the warnings. One inside a library header is placed at the spec's line that led there."""
    found: dict[str, dict[tuple[str, int, int], str]] = {"error": {}, "warning": {}}
    diagnostics = _diagnostics(output, specs)
    # Beside an error in the specs, one that has no place there only follows from it.
    if any(each.is_in_specs and each.severity == "error" for each in diagnostics):
        diagnostics = [each for each in diagnostics if each.is_in_specs]
    for each in diagnostics:
        text = str(Fault(each.message, each.span)).replace(": error: ", f": {each.severity}: ", 1)
        found[each.severity].setdefault((each.span.path, each.span.line, each.span.column), text)
    return list(found["error"].values())[:_MOST_SHOWN], list(found["warning"].values())[:_MOST_SHOWN]


def _diagnostics(output: str, specs: Path | None) -> list[_Diagnostic]:
    """g++ names the templates that led to a fault before it, clang after it; both go from the inside out."""
    found: list[_Diagnostic] = []
    cause = None
    for line in output.splitlines():
        line = _FROM_NVCC.sub(r"\1:\2: \3:", line)
        if not (match := _DIAGNOSTIC.fullmatch(line)):
            cause = None if _NEW_CONTEXT.match(line) else cause
            continue
        path, number, column, kind, message = match[1], int(match[2]), int(match[3] or 1), match[4], match[5]
        own = _in_specs(path, number, column, specs)
        if kind.startswith("required"):
            cause = cause or own
        elif kind != "note":
            severity, span = kind.removeprefix("fatal "), own or cause or Span(path, number, column)
            found.append(_Diagnostic(severity, _OWN_NAMESPACE.sub("", message), span, bool(own or cause)))
        elif own and found and not found[-1].is_in_specs and _LED_HERE.match(message):
            found[-1].span, found[-1].is_in_specs = own, True
    return found


def _in_specs(path: str, line: int, column: int, specs: Path | None) -> Span | None:
    header = _COPIED_HEADER.fullmatch(path.replace(os.sep, "/"))
    if not header and not path.lower().endswith((".yaml", ".yml")):
        return None
    relative = header[1] if header else path
    if specs is None or not (specs / relative).is_file():
        return Span(relative, line, column)
    try:
        source = Source(Path(os.path.normpath(specs / relative)))
    except Fault:
        return Span(relative, line, column)
    # An unclosed brace is noticed only after the body, which may be past the end of the file.
    line = max(1, min(line, len(source.text.rstrip().splitlines())))
    shift = 0 if header else _body_start(source.lines[:line]) - BODY_INDENT
    return source.span(line - 1, max(column - 1 + shift, 0))


def _body_start(lines: list[str]) -> int:
    """The column at which the body that includes the last of these lines starts."""
    for number in reversed(range(len(lines))):
        if key := re.match(r"\s*(cpp|cuda|prepare):\s*", lines[number]):
            first = next((line for line in lines[number + 1 :] if line), None)
            return key.end() if first is None else len(first) - len(first.lstrip())
    return BODY_INDENT
