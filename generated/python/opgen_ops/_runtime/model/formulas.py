"""The expressions of `dims`, `range`, `require` and the test of a choice."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

FormulaType = Literal["int", "float", "bool", "string"]


@dataclass(frozen=True)
class Formula:
    """An expression over sizes and attributes.

    `op` is `literal`, `size`, `attribute`, `item` (of a list attribute), `minimum`, `maximum`, `neg`, or an operator.
    """

    op: str
    type: FormulaType
    args: tuple[Formula, ...] = ()
    value: Any = None

    def walk(self) -> Iterator[Formula]:
        pending = [self]
        while pending:
            yield (part := pending.pop())
            pending += reversed(part.args)

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.value for part in self.walk() if part.op == "size"))

    @cached_property
    def attributes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.value for part in self.walk() if part.op == "attribute"))
