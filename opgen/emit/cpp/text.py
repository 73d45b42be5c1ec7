"""C++ expressions that know when they need parentheses."""

from __future__ import annotations

from opgen.lang.notation import ATOM, COMPARISON, PRODUCT, SUM, UNARY, Text
from opgen.lang.notation import called as call

__all__ = ["ATOM", "COMPARISON", "LOGIC", "PRODUCT", "SUM", "UNARY", "Text", "call", "infix"]

LOGIC, _CONJUNCTION = COMPARISON - 2, COMPARISON - 1
_LEVELS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT}


def infix(left: Text, operator: str, right: Text) -> Text:
    # Compilers warn of `&&` within `||`, and of a comparison within another.
    if operator == "&&":
        return Text(f"{left.at(_CONJUNCTION)} && {right.at(_CONJUNCTION)}", _CONJUNCTION)
    if operator == "||":
        return Text(f"{left.at(COMPARISON)} || {right.at(COMPARISON)}", LOGIC)
    level = _LEVELS.get(operator, COMPARISON)
    return Text(f"{left.at(max(level, SUM))} {operator} {right.at(level + 1)}", level)
