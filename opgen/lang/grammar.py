"""Which of Python's syntax `compute` has, and what to say of the rest."""

from __future__ import annotations

import ast
import math

from opgen.lang.hints import MATRIX_PRODUCT

BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
BINARY |= {ast.BitAnd: "&", ast.BitOr: "|"}
CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
STRUCTURAL = ("cast", "index", "stack", "unstack", "take", "scan", "cumsum")
_ON_TENSORS = "on values write `&`, `|` and `~`, with comparisons in parentheses"
REFUSED: dict[type, tuple[str, str]] = {
    ast.MatMult: ("there is no `@`", MATRIX_PRODUCT),
    ast.BitXor: ("there is no `^`", "a power is `**`; on bools, exclusive or is `!=`"),
    ast.Attribute: ("`compute` has no methods or modules", "call functions by their bare names, as in `exp(x)`"),
    ast.Subscript: (
        "only a list attribute can be indexed",
        "use `take(x, N=i)` or `unstack(x, 2)`; to broadcast, write just `x`: axes line up by name",
    ),
    ast.BoolOp: ("`and` and `or` are for the test of a choice", _ON_TENSORS),
    ast.Not: ("`not` is for the test of a choice", _ON_TENSORS),
}
