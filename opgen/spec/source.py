"""Files as text, and text that remembers where in its file it came from."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from opgen.errors import Fault, Span
from opgen.spec import limits

_MARKED_ENCODINGS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# What YAML counts as a line break.
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_WIDEST_GAP = 200
_NOTHING_MORE = re.compile(r"\\?$")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKED_ENCODINGS:
        if data.startswith(mark):
            return encoding
    if len(data) >= 2 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


class Source:
    """A file's lines, the same whatever its encoding, line ends and trailing blanks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        start = Span(str(path), 1, 1)
        try:
            if path.exists() and not path.is_file():
                raise Fault("this is not a regular file", start)
            with path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise Fault(f"cannot read this file: {error.strerror}", start) from None
        if len(data) > limits.FILE_BYTES:
            raise Fault(f"this file is over the limit of {limits.FILE_BYTES:,} bytes", start, "split it into several")
        try:
            text = data.decode(_encoding(data))
        except UnicodeDecodeError as error:
            before = error.object[: error.start].split(b"\n")
            span = Span(str(path), len(before), len(before[-1]) + 1)
            raise Fault(f"this is not valid {error.encoding.upper()} text", span, "save the file as UTF-8") from None
        # Files that were joined together keep their byte-order marks.
        self.lines = [line.removeprefix("\ufeff").rstrip(" \t") for line in _LINE_BREAK.split(text)]

    @property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip("\n") + "\n"

    def span(self, line: int, column: int, length: int = 1) -> Span:
        """The span at a line and column that count from 0."""
        text = self.lines[line] if line < len(self.lines) else ""
        return Span(str(self.path), line + 1, column + 1, length, text)


@dataclass(frozen=True)
class Text:
    """The value of a YAML scalar, able to say where each of its characters was written."""

    value: str
    source: Source = field(compare=False)
    line: int = field(compare=False)
    column: int = field(compare=False)

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        """Of the characters that have been asked for so far."""
        return []

    def _place(self, offset: int) -> tuple[int, int]:
        # Quoting, folding and indentation only drop or blank characters, so the visible ones appear in order.
        places, lines = self._places, self.source.lines
        while len(places) <= offset:
            line, column = places[-1] if places else (self.line, self.column)
            if places and lines[line].startswith(self.value[len(places) - 1].strip() or "\n", column):
                column += 1
            if char := self.value[len(places) : len(places) + 1].strip():
                while line + 1 < len(lines) and _NOTHING_MORE.match(lines[line], column):
                    line, column = line + 1, 0
                column = max(column, lines[line].find(char, column, column + _WIDEST_GAP))
            places.append((line, column))
        return places[offset]

    def span(self, offset: int = 0, length: int | None = None) -> Span:
        line, column = self._place(min(offset, len(self.value)))
        return self.source.span(line, column, len(self.value) - offset if length is None else length)
