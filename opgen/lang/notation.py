"""Writes operations in Python's syntax, with only the parentheses that they need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from opgen.runtime.python.math.primitives import PRIMITIVES

CHOICE, COMPARISON, EITHER, XOR, BOTH, SHIFT, SUM, PRODUCT, UNARY, POWER, ATOM = range(11)
_LEVELS = {"|": EITHER, "&": BOTH, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "//": PRODUCT, "%": PRODUCT}
_LEVELS |= {"^": XOR, "<<": SHIFT, ">>": SHIFT}


class Text(NamedTuple):
    code: str
    level: int = ATOM
    """How tightly its outermost operator binds."""

    def at(self, least: int) -> str:
        return self.code if self.level >= least else f"({self.code})"


def called(function: str, *arguments: Text | str) -> Text:
    return Text(f"{function}({', '.join(each if isinstance(each, str) else each.code for each in arguments)})")


def number(value: bool | int | float) -> Text:
    code = "pi" if value == math.pi else repr(value)
    return Text(code, UNARY if code.startswith("-") else ATOM)


def applied(function: str, operands: Sequence[Text]) -> Text:
    """A primitive, by its operator if it has one."""
    symbol = PRIMITIVES[function].symbol
    if symbol is None:
        return called(function, *operands)
    if len(operands) == 1:
        return Text(symbol.removeprefix("unary ") + operands[0].at(ATOM), UNARY)
    left, right = operands
    if symbol == "**":
        return Text(f"{left.at(ATOM)} ** {right.at(UNARY)}", POWER)
    level = _LEVELS.get(symbol, COMPARISON)
    # Comparisons would chain.
    return Text(f"{left.at(max(level, EITHER))} {symbol} {right.at(level + 1)}", level)


def chosen(test: str, then: Text, otherwise: Text) -> Text:
    return Text(f"{then.at(COMPARISON)} if {test} else {otherwise.code}", CHOICE)
