"""Which of Python's syntax `compute` has, and what to say of the rest."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Iterator

from opgen.lang.hints import MATRIX_PRODUCT
from opgen.spec.syntax import Code

BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
BINARY |= {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>"}
CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
_ON_TENSORS = "on values write `&`, `|` and `~`, with comparisons in parentheses"
REFUSED: dict[type, tuple[str, str]] = {
    ast.MatMult: ("there is no `@`", MATRIX_PRODUCT),
    ast.Attribute: ("`compute` has no methods or modules", "call functions by their bare names, as in `exp(x)`"),
    ast.Subscript: (
        "only a list attribute can be indexed by anything but a loop's variable",
        "use `take(x, N=i)` or `unstack(x, 2)`; to broadcast, write just `x`: axes line up by name",
    ),
    ast.BoolOp: ("`and` and `or` are for the test of a choice", _ON_TENSORS),
    ast.Not: ("`not` is for the test of a choice", _ON_TENSORS),
}


def targets_of(statement: ast.Assign) -> list[ast.expr]:
    target = statement.targets[0]
    return target.elts if isinstance(target, ast.Tuple | ast.List) else [target]


def assigned_names(statements: Iterable[ast.stmt]) -> Iterator[ast.Name]:
    """In order, within loops too. `y[t] = h` assigns `y`."""
    for statement in statements:
        if isinstance(statement, ast.For):
            yield from assigned_names(statement.body)
        for target in targets_of(statement) if isinstance(statement, ast.Assign) else ():
            if isinstance(name := target.value if isinstance(target, ast.Subscript) else target, ast.Name):
                yield name


def loop_parts(code: Code, loop: ast.For) -> tuple[ast.Name, ast.expr]:
    """Its variable and its size."""
    match loop:
        case ast.For(ast.Name() as variable, ast.Call(ast.Name("range"), [size], []), orelse=[]):
            return variable, size
    help = "for another start or direction, compute the position from `t`, as in `take(x, L=L - 1 - t)`"
    raise code.fault(loop.iter, "a loop is written `for t in range(L):`", help)
