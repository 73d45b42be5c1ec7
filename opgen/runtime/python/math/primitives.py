"""Every pointwise primitive: its typing rule, its cost, and its spelling in each target. One row each.

A spelling for NumPy or torch takes the library, then its form's module as `extra`, then the operands. One for ONNX
takes the graph builder. `partials` are in torch, one for each operand, and also take the result `y`. None passes no
gradient.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Spelling = Callable[..., Any]
Rule = Literal["arithmetic", "float", "rounding", "comparison", "test", "logic", "bits", "select"]
"""
arithmetic  operands meet as integers, or as floats if any is one; the result is the same
float       operands and result are floats
rounding    a float gives a float; an integer is left alone
comparison  operands meet as in arithmetic; the result is a bool
test        a float gives a bool
logic       operands and result are bools
bits        operands and result are integers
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
    numpy: Spelling
    torch: Spelling
    onnx: Spelling
    partials: tuple[Spelling | None, ...]
    symbol: str | None = None
    """Its operator in `compute`, if it is not called by name."""

    @property
    def arity(self) -> int:
        return len(self.partials)

    @property
    def gives_bool(self) -> bool:
        return self.rule in ("comparison", "test", "logic")


def _operator(
    name: str, symbol: str, apply: Spelling, rule: Rule, onnx: Spelling, *partials: Spelling | None, cost: int = 1
) -> Primitive:
    """An operator that C++, NumPy and torch all spell as `compute` does."""

    def eager(library: Any, extra: Any, a: Any, b: Any) -> Any:
        return apply(a, b)

    return Primitive(name, rule, cost, symbol, eager, eager, onnx, partials, symbol)


def _function(
    name: str, cost: int, onnx: Spelling, partial: Spelling | None, rule: Rule = "float", **other: Spelling
) -> Primitive:
    """A function of one value that keeps its name in every library, but for those in `other`."""

    def eager(library: Any, extra: Any, a: Any) -> Any:
        return getattr(library, name)(a)

    return Primitive(name, rule, cost, name, other.get("numpy", eager), other.get("torch", eager), onnx, (partial,))


def _of_a_base(name: str, cost: int, onnx: Spelling, partial: Spelling) -> Primitive:
    """With AVX-512, NumPy's float32 is not exact on the powers of the base."""
    return _function(
        name, cost, onnx, partial, numpy=lambda np, extra, a: getattr(np, name)(a, dtype=np.float64).astype(a.dtype)
    )


def _inverse(name: str, cost: int, onnx: Spelling, partial: Spelling) -> Primitive:
    """NumPy before 2.0 knows `asin` only as `arcsin`."""
    return _function(name, cost, onnx, partial, numpy=lambda np, extra, a: getattr(np, f"arc{name[1:]}")(a))


def _one_less_square(torch: Any, a: Any) -> Any:
    """`1 - a * a` cancels near 1, and the derivative of its factors cancels near 0."""
    return torch.where(a.abs() < 0.5, 1 - a * a, (1 - a) * (1 + a))


# From half the argument, since torch's own sinh and cosh overflow as early as exp does.
def _sinh(torch: Any, extra: Any, a: Any, y: Any = None) -> Any:
    return 2 * torch.sinh(a / 2) * torch.cosh(a / 2)


def _cosh(torch: Any, extra: Any, a: Any, y: Any = None) -> Any:
    return torch.cosh(a / 2) ** 2 + torch.sinh(a / 2) ** 2


def _bits(name: str, symbol: str, apply: Spelling, onnx: Spelling) -> Primitive:
    def eager(library: Any, extra: Any, *operands: Any) -> Any:
        return apply(*operands)

    return Primitive(name, "bits", 1, name, eager, eager, onnx, (None,) * (1 if symbol == "~" else 2), symbol)


def _for_loops(name: str, cost: int, arity: int) -> Primitive:
    """A function that only passes use, so that C++ alone spells it."""

    def never(*_: Any) -> Any:
        raise AssertionError(f"math has no `{name}`")

    return Primitive(name, "arithmetic", cost, name, never, never, never, (None,) * arity)


_ROWS = [
    _operator(
        "add",
        "+",
        operator.add,
        "arithmetic",
        lambda g, a, b: g.Add(a, b),
        lambda torch, extra, a, b, y: 1,
        lambda torch, extra, a, b, y: 1,
    ),
    _operator(
        "subtract",
        "-",
        operator.sub,
        "arithmetic",
        lambda g, a, b: g.Sub(a, b),
        lambda torch, extra, a, b, y: 1,
        lambda torch, extra, a, b, y: -1,
    ),
    _operator(
        "multiply",
        "*",
        operator.mul,
        "arithmetic",
        lambda g, a, b: g.Mul(a, b),
        lambda torch, extra, a, b, y: b,
        lambda torch, extra, a, b, y: a,
    ),
    _operator(
        "divide",
        "/",
        operator.truediv,
        "float",
        lambda g, a, b: g.Div(a, b),
        lambda torch, extra, a, b, y: 1 / b,
        lambda torch, extra, a, b, y: -y / b,
        cost=6,
    ),
    _operator("equal", "==", operator.eq, "comparison", lambda g, a, b: g.Equal(a, b), None, None),
    _operator("not_equal", "!=", operator.ne, "comparison", lambda g, a, b: g.Not(g.Equal(a, b)), None, None),
    _operator("less", "<", operator.lt, "comparison", lambda g, a, b: g.Less(a, b), None, None),
    _operator("less_equal", "<=", operator.le, "comparison", lambda g, a, b: g.LessOrEqual(a, b), None, None),
    _operator("greater", ">", operator.gt, "comparison", lambda g, a, b: g.Greater(a, b), None, None),
    _operator("greater_equal", ">=", operator.ge, "comparison", lambda g, a, b: g.GreaterOrEqual(a, b), None, None),
    Primitive(
        "both",
        "logic",
        1,
        "both",
        lambda np, extra, a, b: a & b,
        lambda torch, extra, a, b: a & b,
        lambda g, a, b: g.And(a, b),
        (None, None),
        "&",
    ),
    Primitive(
        "either",
        "logic",
        1,
        "either",
        lambda np, extra, a, b: a | b,
        lambda torch, extra, a, b: a | b,
        lambda g, a, b: g.Or(a, b),
        (None, None),
        "|",
    ),
    Primitive(
        "invert",
        "logic",
        1,
        "!",
        lambda np, extra, a: ~a,
        lambda torch, extra, a: ~a,
        lambda g, a: g.Not(a),
        (None,),
        "~",
    ),
    Primitive(
        "negate",
        "arithmetic",
        1,
        "-",
        lambda np, extra, a: -a,
        lambda torch, extra, a: -a,
        lambda g, a: g.Neg(a),
        (lambda torch, extra, a, y: -1,),
        "unary -",
    ),
    Primitive(
        "floor_divide",
        "arithmetic",
        60,
        "floor_divide",
        lambda np, extra, a, b: a // b,
        lambda torch, extra, a, b: extra.floor_divide(a, b),
        lambda g, a, b: g.floor_divide(a, b),
        (None, None),
        "//",
    ),
    Primitive(
        "modulo",
        "arithmetic",
        60,
        "modulo",
        lambda np, extra, a, b: a % b,
        lambda torch, extra, a, b: extra.modulo(a, b),
        lambda g, a, b: g.modulo(a, b),
        (lambda torch, extra, a, b, y: 1, lambda torch, extra, a, b, y: -extra.floor_divide(a, b)),
        "%",
    ),
    Primitive(
        "power",
        "arithmetic",
        80,
        "power",
        lambda np, extra, a, b: extra.power(a, b),
        lambda torch, extra, a, b: a**b,
        lambda g, a, b: g.power(a, b),
        (
            lambda torch, extra, a, b, y: torch.where(b == 0, 0, b * a ** (b - 1)),
            lambda torch, extra, a, b, y: torch.where((a == 0) & (b >= 0), 0, y * torch.log(a)),
        ),
        "**",
    ),
    Primitive(
        "where",
        "select",
        1,
        "where",
        lambda np, extra, a, b, c: np.where(a, b, c),
        lambda torch, extra, a, b, c: torch.where(a, b, c),
        lambda g, a, b, c: g.where(a, b, c),
        (None, lambda torch, extra, a, b, c, y: a, lambda torch, extra, a, b, c, y: ~a),
    ),
    Primitive(
        "minimum",
        "arithmetic",
        2,
        "minimum",
        lambda np, extra, a, b: np.minimum(a, b),
        lambda torch, extra, a, b: torch.minimum(a, b),
        lambda g, a, b: g.minimum(a, b),
        (
            lambda torch, extra, a, b, y: extra.share(a < b, a == b, y),
            lambda torch, extra, a, b, y: extra.share(b < a, a == b, y),
        ),
    ),
    Primitive(
        "maximum",
        "arithmetic",
        2,
        "maximum",
        lambda np, extra, a, b: np.maximum(a, b),
        lambda torch, extra, a, b: torch.maximum(a, b),
        lambda g, a, b: g.maximum(a, b),
        (
            lambda torch, extra, a, b, y: extra.share(a > b, a == b, y),
            lambda torch, extra, a, b, y: extra.share(b > a, a == b, y),
        ),
    ),
    Primitive(
        "clip",
        "arithmetic",
        4,
        "clip",
        lambda np, extra, a, b, c: np.minimum(np.maximum(a, b), c),
        lambda torch, extra, a, b, c: torch.minimum(torch.maximum(a, b), c),
        lambda g, a, b, c: g.minimum(g.maximum(a, b), c),
        (
            lambda torch, extra, a, b, c, y: (a >= b) & (a <= c),
            lambda torch, extra, a, b, c, y: (a < b) & (b <= c),
            lambda torch, extra, a, b, c, y: (a > c) | (b > c),
        ),
    ),
    Primitive(
        "atan2",
        "float",
        50,
        "atan2",
        lambda np, extra, a, b: np.arctan2(a, b),
        lambda torch, extra, a, b: torch.atan2(a, b),
        lambda g, a, b: g.atan2(a, b),
        (lambda torch, extra, a, b, y: b / (a * a + b * b), lambda torch, extra, a, b, y: -a / (a * a + b * b)),
    ),
    _function("abs", 1, lambda g, a: g.Abs(a), lambda torch, extra, a, y: torch.sign(a), "arithmetic"),
    _function(
        "sign",
        4,
        lambda g, a: g.sign(a),
        None,
        "arithmetic",
        torch=lambda torch, extra, a: torch.where(a != a, a, torch.sign(a)),
    ),
    _function("floor", 1, lambda g, a: g.Floor(a), None, "rounding"),
    _function("ceil", 1, lambda g, a: g.Ceil(a), None, "rounding"),
    _function("round", 1, lambda g, a: g.Round(a), None, "rounding", numpy=lambda np, extra, a: np.rint(a)),
    _function("isnan", 1, lambda g, a: g.isnan(a), None, "test"),
    _function("sqrt", 8, lambda g, a: g.Sqrt(a), lambda torch, extra, a, y: 0.5 / y),
    _function(
        "rsqrt",
        14,
        lambda g, a: g.Reciprocal(g.Sqrt(a)),
        lambda torch, extra, a, y: -0.5 * y * y * y,
        numpy=lambda np, extra, a: 1 / np.sqrt(a),
    ),
    _function("exp", 14, lambda g, a: g.Exp(a), lambda torch, extra, a, y: y),
    _function("expm1", 30, lambda g, a: g.expm1(a), lambda torch, extra, a, y: y + 1),
    _of_a_base("exp2", 14, lambda g, a: g.Pow(2, a), lambda torch, extra, a, y: math.log(2) * y),
    _function("log", 24, lambda g, a: g.Log(a), lambda torch, extra, a, y: 1 / a),
    _function("log1p", 34, lambda g, a: g.log1p(a), lambda torch, extra, a, y: 1 / (1 + a)),
    _of_a_base("log2", 24, lambda g, a: g.logarithm(a, 2), lambda torch, extra, a, y: math.log2(math.e) / a),
    _of_a_base("log10", 26, lambda g, a: g.logarithm(a, 10), lambda torch, extra, a, y: math.log10(math.e) / a),
    _function("sin", 18, lambda g, a: g.Sin(a), lambda torch, extra, a, y: torch.cos(a)),
    _function("cos", 18, lambda g, a: g.Cos(a), lambda torch, extra, a, y: -torch.sin(a)),
    _function("tan", 28, lambda g, a: g.tan(a), lambda torch, extra, a, y: 1 + y * y),
    _inverse("asin", 26, lambda g, a: g.asin(a), lambda torch, extra, a, y: _one_less_square(torch, a).rsqrt()),
    _inverse("acos", 28, lambda g, a: g.acos(a), lambda torch, extra, a, y: -_one_less_square(torch, a).rsqrt()),
    _inverse("atan", 24, lambda g, a: g.atan(a), lambda torch, extra, a, y: 1 / (1 + a * a)),
    _function("sinh", 26, lambda g, a: g.sinh(a), _cosh, torch=_sinh),
    _function("cosh", 24, lambda g, a: g.cosh(a), _sinh, torch=_cosh),
    _function("tanh", 22, lambda g, a: g.Tanh(a), lambda torch, extra, a, y: 1 - y * y),
    _inverse("asinh", 50, lambda g, a: g.asinh(a), lambda torch, extra, a, y: 1 / torch.hypot(a, torch.ones_like(a))),
    _inverse("acosh", 44, lambda g, a: g.acosh(a), lambda torch, extra, a, y: (a - 1).rsqrt() * (a + 1).rsqrt()),
    _inverse("atanh", 42, lambda g, a: g.atanh(a), lambda torch, extra, a, y: 1 / _one_less_square(torch, a)),
    _function(
        "erf",
        24,
        lambda g, a: g.Erf(a),
        lambda torch, extra, a, y: 1.1283791670955126 * torch.exp(-a * a),
        numpy=lambda np, extra, a: extra.erf(a),
    ),
    _function(
        "erfc",
        50,
        lambda g, a: g.erfc(a),
        lambda torch, extra, a, y: -1.1283791670955126 * torch.exp(-a * a),
        numpy=lambda np, extra, a: np.vectorize(math.erfc, otypes=[a.dtype])(a),
    ),
    _function(
        "sigmoid",
        22,
        lambda g, a: g.sigmoid(a),
        lambda torch, extra, a, y: y * (1 - y),
        numpy=lambda np, extra, a: extra.sigmoid(a),
    ),
    _function(
        "softplus",
        28,
        lambda g, a: g.softplus(a),
        lambda torch, extra, a, y: torch.sigmoid(a),
        numpy=lambda np, extra, a: np.logaddexp(a, np.zeros_like(a)),
        torch=lambda torch, extra, a: torch.logaddexp(a, torch.zeros_like(a)),
    ),
    _function(
        "stop_gradient", 0, lambda g, a: a, None, numpy=lambda np, extra, a: a, torch=lambda torch, extra, a: a.detach()
    ),
]
_BITS = [
    _bits("bit_and", "&", operator.and_, lambda g, a, b: g.BitwiseAnd(a, b)),
    _bits("bit_or", "|", operator.or_, lambda g, a, b: g.BitwiseOr(a, b)),
    _bits("bit_xor", "^", operator.xor, lambda g, a, b: g.BitwiseXor(a, b)),
    _bits("bit_not", "~", operator.invert, lambda g, a: g.BitwiseNot(a)),
    _bits("left_shift", "<<", operator.lshift, lambda g, a, b: g.shift(a, b, "LEFT")),
    _bits("right_shift", ">>", operator.rshift, lambda g, a, b: g.right_shift(a, b)),
]
_FOR_LOOPS = [
    _for_loops("ceiling_divide", 20, 2),
    _for_loops("block_length", 60, 3),
    _for_loops("shift_right", 1, 2),
    _for_loops("low_bits", 1, 2),
    _for_loops("exp_of_negative", 14, 1),
]

PRIMITIVES = {row.name: row for row in _ROWS + _BITS + _FOR_LOOPS}
FUNCTIONS = {row.name: row for row in _ROWS if row.symbol is None}
OPERATORS = {row.symbol: row for row in _BITS + _ROWS if row.symbol}
ON_INTEGERS = {row.symbol: row for row in _BITS}
