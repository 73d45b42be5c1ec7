"""Errors that are the user's to fix, and how they are shown."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from opgen.wording import printable

_EXCERPT_WIDTH = 160


class OpgenError(Exception):
    """A fault in a spec, a model or the machine's set-up. Its text is ready to print."""


@dataclass(frozen=True)
class Span:
    """A stretch of one line of a file. Lines and columns count from 1."""

    path: str
    line: int
    column: int
    length: int = 1
    line_text: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def excerpt(self) -> list[str]:
        """The line, cut to a readable width, and carets under the span."""
        start = max(0, self.column - _EXCERPT_WIDTH + 40)
        text = self.line_text[start : start + _EXCERPT_WIDTH]
        text = "".join(char if char.isprintable() else " " for char in text)
        offset = self.column - 1 - start
        indent = sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text[:offset])
        carets = "^" * max(1, min(self.length, len(text) - offset))
        return [f"    {text}", f"    {' ' * indent}{carets}"]


def _diagnostic(severity: str, message: str, span: Span | None, help: str | None) -> str:
    lines = [f"{span}: {severity}: {message}" if span else f"{severity}: {message}"]
    if span and span.line_text:
        lines += span.excerpt()
    if help:
        lines.append(f"help: {help}")
    return "\n".join(map(printable, lines) if span else lines)


class Fault(OpgenError):
    """One diagnostic: what is wrong, where, and how to mend it."""

    def __init__(
        self, message: str, span: Span | None = None, help: str | None = None, calls: tuple[Span, ...] = ()
    ) -> None:
        """`calls` lead to the span, innermost first. Only the two ends are shown."""
        notes = [_diagnostic("note", "in this call", call, None) for call in dict.fromkeys([*calls[:1], *calls[-1:]])]
        super().__init__("\n".join([_diagnostic("error", message, span, help), *notes]))
        self.message, self.span, self.help, self.calls = message, span, help, calls

    def __reduce__(self) -> tuple[type[Fault], tuple[str, Span | None, str | None, tuple[Span, ...]]]:
        return Fault, (self.message, self.span, self.help, self.calls)


class Report:
    """Gathers the faults of a run, so that they are all shown together."""

    MOST_SHOWN = 100

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.warnings: list[str] = []

    def warn(self, message: str, span: Span, help: str | None = None) -> None:
        if (text := _diagnostic("warning", message, span, help)) not in self.warnings:
            self.warnings.append(text)

    def add(self, message: str, span: Span | None = None, help: str | None = None) -> None:
        self._keep(Fault(message, span, help))

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Keeps a fault raised in the block and carries on after it."""
        try:
            yield
        except Fault as fault:
            self._keep(fault)

    def _keep(self, fault: Fault) -> None:
        self.faults.append(fault)
        if len(self.faults) >= self.MOST_SHOWN:
            raise OpgenError(f"{self._text()}\n\nerror: stopping after {self.MOST_SHOWN} errors")

    def _text(self) -> str:
        def place(fault: Fault) -> tuple[str, int, int]:
            return (fault.span.path, fault.span.line, fault.span.column) if fault.span else ("", 0, 0)

        return "\n\n".join(dict.fromkeys(str(fault) for fault in sorted(self.faults, key=place)))

    def raise_if_any(self) -> None:
        if self.faults:
            raise OpgenError(self._text())


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is most likely a misspelling of."""
    by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.lower()[:100], by_lowercase, n=1, cutoff=0.6)
    return by_lowercase[matches[0]] if matches else None


def suggest(word: str, candidates: Iterable[str], otherwise: str | None = None) -> str | None:
    """A help line: the near miss, else `otherwise`, else everything that would do."""
    known = list(candidates)
    if match := nearest(word, known):
        return f"did you mean `{match}`?"
    return otherwise or (f"expected one of: {', '.join(known)}" if known else None)
