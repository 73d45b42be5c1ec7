"""Parses `dtype[axes]`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opgen.errors import Fault, Span
from opgen.spec import limits
from opgen.spec.dtypes import read_dtype
from opgen.spec.model import ELLIPSIS, Axis, Group
from opgen.spec.source import Text

_FORMS = "an axis is `D`, `4`, `G*C`, `...`, `*A` or `D@axis`"
_LARGEST_FIXED_SIZE = 2**31 - 1


class TypeText:
    """A parsed tensor type, with the place of every name in it."""

    def __init__(self, text: Text, variables: tuple[str, ...]) -> None:
        self._text = text
        self.places: dict[str, Span] = {}
        head, bracket, rest = text.value.rstrip().partition("[")
        name = head.strip()
        if not name:
            raise Fault("a type starts with its dtype", text.span(), "as in `float32[N, D]`")
        self.dtype = name if name in variables else read_dtype(name, self._span(head, 0), variables).name
        if not bracket:
            self.shape: tuple[Axis | Group, ...] = (Group(ELLIPSIS),)
        elif not rest.endswith("]"):
            raise Fault("a type ends with the `]` that closes its axes", text.span(), "as in `T[N, D]`")
        else:
            parts = list(_split(rest[:-1], ",", len(head) + 1))
            if not parts[-1][0].strip():
                parts.pop()
            if sum(1 + part.strip().count("*", 1) for part, _ in parts) > limits.AXES:
                raise Fault(f"this type is over the limit of {limits.AXES} axes", text.span())
            self.shape = tuple(self._item(part, offset) for part, offset in parts)

    def _span(self, part: str, offset: int) -> Span:
        return self._text.span(offset + len(part) - len(part.lstrip()), len(part.strip()))

    def _name(self, part: str, offset: int) -> str:
        name, span = part.strip(), self._span(part, offset)
        if not re.fullmatch(r"\w+", name):
            help = "give a formula a name under `dims`" if re.search(r"\w\s*[-+/%(]", name) else _FORMS
            raise Fault(f"`{name}` is not an axis" if name else "an axis is missing here", span, help)
        self.places.setdefault(name, span)
        return name

    def _item(self, part: str, offset: int) -> Axis | Group:
        body, marker, attribute = part.partition("@")
        at = self._name(attribute, offset + len(body) + 1) if marker else None
        if body.strip() in (ELLIPSIS, "\N{HORIZONTAL ELLIPSIS}"):
            return Group(ELLIPSIS, at)
        if body.lstrip().startswith("*"):
            start = body.index("*") + 1
            return Group(self._name(body[start:], offset + start), at)
        return Axis(tuple(self._factor(*factor) for factor in _split(body, "*", offset)), at)

    def _factor(self, part: str, offset: int) -> str | int:
        if not re.fullmatch(r"[0-9]+", digits := part.strip()):
            return self._name(part, offset)
        if len(digits) > 10 or int(digits) > _LARGEST_FIXED_SIZE:
            raise Fault(f"a fixed size is at most {_LARGEST_FIXED_SIZE}", self._span(part, offset))
        return int(digits)


def _split(text: str, separator: str, offset: int) -> Iterator[tuple[str, int]]:
    for part in text.split(separator):
        yield part, offset
        offset += len(part) + 1
