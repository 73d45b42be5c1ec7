"""Breaks generated C++ lines that are too long."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

WIDTH = 120
_CONTINUATION = " " * 4
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/|(?<=\w)<\w[^<>()]*>| (?:&&|\|\||[=<>!]=|[-+*/<>=]) |, |\) (?=\w)|.')
# Between two breaks at one depth, the operator that binds less is better.
_RANKS = {", ": 0, ") ": 0, " = ": 7, " || ": 1, " && ": 2, " + ": 4, " - ": 4, " * ": 5, " / ": 5, "(": 6}
_COMPARISON = 3


def wrapped(source: str) -> str:
    return "".join(f"{part}\n" for line in source.splitlines() for part in _parts(line))


def _parts(line: str) -> Iterator[str]:
    indent = line[: len(line) - len(line.lstrip())]
    if len(line) > WIDTH and line.lstrip().startswith("//"):
        yield from textwrap.wrap(line, WIDTH, subsequent_indent=f"{indent}//     ", break_long_words=False)
        return
    depth = 0
    while len(line) > WIDTH and (found := _best_break(line, depth)):
        position, depth = found
        yield line[:position].rstrip()
        line = indent + _CONTINUATION + line[position:]
    yield line


def _best_break(line: str, depth: int) -> tuple[int, int] | None:
    """The position after the break, and the depth of brackets there. None if the line has no place for one."""
    start = len(line) - len(line.lstrip()) + len(_CONTINUATION)
    breaks = []
    for token in _TOKEN.finditer(line, start - len(_CONTINUATION)):
        text = token[0]
        depth += text[0] in "({["
        depth -= text[0] in ")}]"
        if (text in _RANKS or text[0] == " " != text) and token.end() > start:
            breaks.append((token.end(), depth, _RANKS.get(text, _COMPARISON)))
    if not (fitting := [each for each in breaks if each[0] <= WIDTH + 1 and len(line[: each[0]].rstrip()) <= WIDTH]):
        return breaks[0][:2] if breaks else None
    # Best is a break after which the rest fits.
    final = [each for each in fitting if start + len(line) - each[0] <= WIDTH]
    late = [each for each in fitting if each[0] > (start + WIDTH) // 2]
    return min(final or late or fitting, key=lambda each: (max(each[1], 1), each[2], -each[0]))[:2]
