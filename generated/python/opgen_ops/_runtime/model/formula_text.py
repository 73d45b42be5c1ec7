"""Formulas in the spec's own syntax, for messages, docs and generated Python."""

from __future__ import annotations

import json
import math

from .formulas import Formula
from .names import code_name

_COMPARISON, _ATOM = 4, 8
_PRECEDENCE = {"or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "//": 6, "%": 6, "neg": 7}
_PRECEDENCE |= dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _COMPARISON)


def formula_text(formula: Formula, least: int = 0) -> str:
    """`least` is the loosest operator that may stand here without parentheses."""
    level = _PRECEDENCE.get(formula.op, _ATOM)
    match formula.op:
        case "literal" if formula.type == "string":
            text = json.dumps(formula.value, ensure_ascii=False)
        case "literal":
            text = "1e999" if formula.value == math.inf else repr(formula.value)
        case "size" | "attribute":
            text = code_name(formula.value)
        case "item":
            text = f"{formula_text(formula.args[0])}[{formula.value}]"
        case "minimum" | "maximum":
            text = f"{formula.op}({', '.join(map(formula_text, formula.args))})"
        case "not" | "neg":
            text = ("not " if formula.op == "not" else "-") + formula_text(formula.args[0], level)
        case _:
            left, right = formula.args
            # Comparisons would chain, so even the left one needs parentheses.
            left_level = level + 1 if level == _COMPARISON else level
            text = f"{formula_text(left, left_level)} {formula.op} {formula_text(right, level + 1)}"
    return f"({text})" if level < least else text
