"""Every pointwise primitive: its typing rule, its cost, and its spelling in each target. One row each.

In a spelling the operands are `a`, `b` and `c`. NumPy's may use `np` and torch's `torch`; both reach their runtime
module as `extra`. ONNX's use the graph builder `g`. `partials` are torch expressions, one for each operand, in which
`y` is the result; None means that no gradient flows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Rule = Literal["arithmetic", "float", "rounding", "comparison", "test", "logic", "select"]
"""
arithmetic  operands meet as integers, or as floats if any is one; the result is the same
float       operands and result are floats
rounding    a float gives a float; an integer is left alone
comparison  operands meet as in arithmetic; the result is a bool
test        a float gives a bool
logic       operands and result are bools
select      a bool, then two values that meet; two bools stay bools
"""


@dataclass(frozen=True)
class Primitive:
    name: str
    rule: Rule
    cost: int
    """Roughly, in simple vector instructions."""
    cpp: str
    """An operator, or a function of the kernel runtime."""
    numpy: str
    torch: str
    onnx: str
    partials: tuple[str | None, ...]
    symbol: str | None = None
    """Its operator in `compute`, if it is not called by name."""

    @property
    def arity(self) -> int:
        return len(self.partials)

    @property
    def gives_bool(self) -> bool:
        return self.rule in ("comparison", "test", "logic")


def _operator(name: str, symbol: str, rule: Rule, onnx: str, *partials: str | None, cost: int = 1) -> Primitive:
    """An operator that C++, NumPy and torch all spell as `compute` does."""
    return Primitive(name, rule, cost, symbol, f"a {symbol} b", f"a {symbol} b", onnx, partials, symbol)


def _function(name: str, cost: int, onnx: str, partial: str | None, rule: Rule = "float", **other: str) -> Primitive:
    """A function of one value that keeps its name in every target, but for those in `other`."""
    numpy, torch = other.get("numpy", f"np.{name}(a)"), other.get("torch", f"torch.{name}(a)")
    return Primitive(name, rule, cost, name, numpy, torch, onnx, (partial,))


# fmt: off
_ROWS = [
    _operator("add", "+", "arithmetic", "g.Add(a, b)", "1", "1"),
    _operator("subtract", "-", "arithmetic", "g.Sub(a, b)", "1", "-1"),
    _operator("multiply", "*", "arithmetic", "g.Mul(a, b)", "b", "a"),
    _operator("divide", "/", "float", "g.Div(a, b)", "1 / b", "-y / b", cost=6),
    _operator("equal", "==", "comparison", "g.Equal(a, b)", None, None),
    _operator("not_equal", "!=", "comparison", "g.Not(g.Equal(a, b))", None, None),
    _operator("less", "<", "comparison", "g.Less(a, b)", None, None),
    _operator("less_equal", "<=", "comparison", "g.LessOrEqual(a, b)", None, None),
    _operator("greater", ">", "comparison", "g.Greater(a, b)", None, None),
    _operator("greater_equal", ">=", "comparison", "g.GreaterOrEqual(a, b)", None, None),
    Primitive("both", "logic", 1, "both", "a & b", "a & b", "g.And(a, b)", (None, None), "&"),
    Primitive("either", "logic", 1, "either", "a | b", "a | b", "g.Or(a, b)", (None, None), "|"),
    Primitive("invert", "logic", 1, "!", "~a", "~a", "g.Not(a)", (None,), "~"),
    Primitive("negate", "arithmetic", 1, "-", "-a", "-a", "g.Neg(a)", ("-1",), "unary -"),
    Primitive("floor_divide", "arithmetic", 60, "floor_divide", "a // b", "extra.floor_divide(a, b)",
              "g.floor_divide(a, b)", (None, None), "//"),
    Primitive("modulo", "arithmetic", 60, "modulo", "a % b", "extra.modulo(a, b)", "g.modulo(a, b)",
              ("1", "-extra.floor_divide(a, b)"), "%"),
    Primitive("power", "arithmetic", 80, "power", "extra.power(a, b)", "a**b", "g.power(a, b)",
              ("torch.where(b == 0, 0, b * a ** (b - 1))", "torch.where((a == 0) & (b >= 0), 0, y * torch.log(a))"),
              "**"),
    Primitive("where", "select", 1, "where", "np.where(a, b, c)", "torch.where(a, b, c)", "g.where(a, b, c)",
              (None, "a", "~a")),
    Primitive("minimum", "arithmetic", 2, "minimum", "np.minimum(a, b)", "torch.minimum(a, b)", "g.minimum(a, b)",
              ("extra.share(a < b, a == b, y)", "extra.share(b < a, a == b, y)")),
    Primitive("maximum", "arithmetic", 2, "maximum", "np.maximum(a, b)", "torch.maximum(a, b)", "g.maximum(a, b)",
              ("extra.share(a > b, a == b, y)", "extra.share(b > a, a == b, y)")),
    Primitive("clip", "arithmetic", 4, "clip", "np.minimum(np.maximum(a, b), c)",
              "torch.minimum(torch.maximum(a, b), c)", "g.minimum(g.maximum(a, b), c)",
              ("(a >= b) & (a <= c)", "(a < b) & (b <= c)", "(a > c) | (b > c)")),
    Primitive("atan2", "float", 50, "atan2", "np.arctan2(a, b)", "torch.atan2(a, b)", "g.atan2(a, b)",
              ("b / (a * a + b * b)", "-a / (a * a + b * b)")),
    _function("abs", 1, "g.Abs(a)", "torch.sign(a)", "arithmetic"),
    _function("sign", 4, "g.sign(a)", None, "arithmetic", torch="torch.where(a != a, a, torch.sign(a))"),
    _function("floor", 1, "g.Floor(a)", None, "rounding"),
    _function("ceil", 1, "g.Ceil(a)", None, "rounding"),
    _function("round", 1, "g.Round(a)", None, "rounding", numpy="np.rint(a)"),
    _function("isnan", 1, "g.isnan(a)", None, "test"),
    _function("sqrt", 8, "g.Sqrt(a)", "0.5 / y"),
    _function("rsqrt", 14, "g.Reciprocal(g.Sqrt(a))", "-0.5 * y * y * y", numpy="1 / np.sqrt(a)"),
    _function("exp", 14, "g.Exp(a)", "y"),
    _function("expm1", 30, "g.expm1(a)", "y + 1"),
    _function("log", 24, "g.Log(a)", "1 / a"),
    _function("log1p", 34, "g.log1p(a)", "1 / (1 + a)"),
    _function("sin", 18, "g.Sin(a)", "torch.cos(a)"),
    _function("cos", 18, "g.Cos(a)", "-torch.sin(a)"),
    _function("tanh", 22, "g.Tanh(a)", "1 - y * y"),
    _function("erf", 24, "g.Erf(a)", "1.1283791670955126 * torch.exp(-a * a)", numpy="extra.erf(a)"),
    _function("sigmoid", 22, "g.sigmoid(a)", "y * (1 - y)", numpy="extra.sigmoid(a)"),
    _function("softplus", 28, "g.softplus(a)", "torch.sigmoid(a)", numpy="np.logaddexp(a, np.zeros_like(a))",
              torch="torch.logaddexp(a, torch.zeros_like(a))"),
]
# fmt: on
# Only passes use these, on integers, so C++ alone spells them.
_FOR_LOOPS = [
    Primitive(name, "arithmetic", cost, name, "", "", "", (None,) * arity)
    for name, cost, arity in [
        ("ceiling_divide", 20, 2),
        ("block_size", 60, 3),
        ("shift_right", 1, 2),
        ("low_bits", 1, 2),
    ]
]

PRIMITIVES = {row.name: row for row in _ROWS + _FOR_LOOPS}
FUNCTIONS = {row.name: row for row in _ROWS if row.symbol is None}
OPERATORS = {row.symbol: row for row in _ROWS if row.symbol}
