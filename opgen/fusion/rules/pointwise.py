"""Ops that work element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from onnx import numpy_helper

from opgen.fusion.rules.base import Call, Layout, Result, need, rule
from opgen.fusion.sizes import Most, Quotient, as_size
from opgen.fusion.snippets import literal, math
from opgen.runtime.python.math.nodes import Cast, Const, Math, Pointwise
from opgen.runtime.python.model.dtypes import DTYPES, integer_range

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader

_TANH_GELU = "x * sigmoid(x * (sqrt(8 / pi) + sqrt(8 / pi) * 0.044715 * (x * x)))"
_SAME_NAME = "Abs Ceil Floor Round Sign Sqrt Exp Log Erf Sigmoid Softplus Relu IsNaN"
_SAME_NAME += " Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh"
# The inputs are x, y and z. Any other name is an attribute.
_FORMULAS = {
    **{op: f"{op.lower()}(x)" for op in _SAME_NAME.split()},
    "Add": "x + y",
    "Sub": "x - y",
    "Mul": "x * y",
    "Neg": "-x",
    "Reciprocal": "1 / x",
    "Equal": "x == y",
    "Less": "x < y",
    "LessOrEqual": "x <= y",
    "Greater": "x > y",
    "GreaterOrEqual": "x >= y",
    **dict.fromkeys(["And", "BitwiseAnd"], "x & y"),
    **dict.fromkeys(["Or", "BitwiseOr"], "x | y"),
    **dict.fromkeys(["Xor", "BitwiseXor"], "x ^ y"),
    **dict.fromkeys(["Not", "BitwiseNot"], "~x"),
    "Where": "where(x, y, z)",
    "PRelu": "where(x < 0, y * x, x)",
    "LeakyRelu": "where(x < 0, alpha * x, x)",
    "ThresholdedRelu": "where(x > alpha, x, 0)",
    "Elu": "where(x < 0, alpha * expm1(x), x)",
    "Celu": "where(x < 0, alpha * expm1(x / alpha), x)",
    "Selu": "gamma * where(x > 0, x, alpha * expm1(x))",
    "HardSigmoid": "clip(alpha * x + beta, 0, 1)",
    "HardSwish": "x * clip(x * (1 / 6) + 0.5, 0, 1)",
    "Softsign": "x / (1 + abs(x))",
    "Mish": "x * tanh(softplus(x))",
    "Swish": "x * sigmoid(alpha * x)",
    "Shrink": "where(x < -lambd, x + bias, where(x > lambd, x - bias, 0))",
    "com.microsoft::Gelu": "gelu(x)",
    "com.microsoft::BiasGelu": "gelu(x + y)",
}
_OVERFLOWING = {"Add", "Sub", "Mul", "Neg", "Abs", "BitwiseNot", "PRelu"}
_ATTRIBUTES = ("alpha", "beta", "gamma", "lambd", "bias")
_OF_SEVERAL = {"Max": "maximum(x, y)", "Min": "minimum(x, y)", "Sum": "x + y", "Mean": "x + y"}


def wrapped(value: Math, dtype: str) -> Math:
    """As an integer type narrower than math's own would hold it."""
    if value.kind != "int" or dtype == "int64":
        return value
    low, high = integer_range(dtype)
    return math("((x + half) & mask) - half" if low else "x & mask", x=value, half=-low, mask=high - low)


def unwrapped(value: Math, dtype: str) -> Math:
    """Storing a value wraps it."""
    match value:
        case Pointwise("bit_and", (inner, _)) | Pointwise("subtract", (Pointwise(_, (Pointwise(_, (inner, _)), _)), _)):
            return inner if wrapped(inner, dtype) is value else value
    return value


def each_element(call: Call, formula: Callable[..., Math]) -> list[Result]:
    """The formula gets None for an input that is omitted."""
    positions = range(len(call.inputs))

    def pull(reader: Reader, layout: Layout) -> Math:
        return formula(*(reader.broadcast(at, layout) if call.has(at) else None for at in positions))

    return [Result(call.broadcast(*(call.shape(at) for at in positions if call.has(at))), pull)]


def by_formula(call: Call, text: str, **numbers: Any) -> list[Result]:
    return each_element(call, lambda *inputs: math(text, **dict(zip("xyz", inputs, strict=False)), **numbers))


def number(call: Call, name: str, default: float | None = None) -> Const:
    return literal(call.attribute(name, default), "float64" if call.dtype == "float64" else "float32")


def is_float(call: Call, position: int = 0) -> bool:
    return "float" in (call.facts(position).dtype or "")


@rule("pointwise", *_FORMULAS)
def _plain(call: Call) -> list[Result]:
    text = _FORMULAS[call.node.op]
    numbers = {name: number(call, name) for name in _ATTRIBUTES if name in text}
    need(is_float(call) or not (numbers or call.node.op == "Erf"))
    [(shape, pull)] = by_formula(call, text, **numbers)
    if call.node.op not in _OVERFLOWING:
        return [Result(shape, pull)]
    return [Result(shape, lambda reader, layout: wrapped(pull(reader, layout), call.dtype))]


@rule("pointwise", *_OF_SEVERAL)
def _of_several(call: Call) -> list[Result]:
    def formula(*inputs: Math) -> Math:
        total = functools.reduce(lambda x, y: math(_OF_SEVERAL[call.node.op], x=x, y=y), inputs)
        return math("x / count", x=total, count=len(inputs)) if call.node.op == "Mean" else total

    return each_element(call, formula)


@rule("pointwise", "Div")
def _divide(call: Call) -> list[Result]:
    return by_formula(call, "x / y" if is_float(call) else "x // y + (((x < 0) != (y < 0)) & (x % y != 0))")


@rule("pointwise", "Mod")
def _modulo(call: Call) -> list[Result]:
    truncating = "where(x < 0, -(-x % abs(y)), x % abs(y))"
    need(call.attribute("fmod") or not is_float(call))
    return by_formula(call, truncating if call.attribute("fmod") else "x % y")


@rule("pointwise", "Pow")
def _power(call: Call) -> list[Result]:
    # The runtime takes an integer's powers through floats.
    need(is_float(call))
    return by_formula(call, "x ** y")


@rule("pointwise", "IsInf")
def _is_infinite(call: Call) -> list[Result]:
    sides = bool(call.attribute("detect_negative")), bool(call.attribute("detect_positive"))
    need(any(sides))
    return by_formula(call, "isinf(x)" if all(sides) else "x == -inf" if sides[0] else "x == inf")


@rule("pointwise", "Clip")
def _clip(call: Call) -> list[Result]:
    need(not call.node.attributes)

    def formula(x: Math, low: Math | None = None, high: Math | None = None) -> Math:
        text = "clip(x, low, high)" if low and high else "maximum(x, low)" if low else "minimum(x, high)"
        return math(text, x=x, low=low, high=high) if low or high else x

    return each_element(call, formula)


@rule("pointwise", "Gelu")
def _gelu(call: Call) -> list[Result]:
    return by_formula(call, _TANH_GELU if call.attribute("approximate") == "tanh" else "gelu(x)")


@rule("pointwise", "com.microsoft::FastGelu")
def _fast_gelu(call: Call) -> list[Result]:
    return each_element(call, lambda x, bias=None: math(_TANH_GELU, x=math("x + b", x=x, b=bias) if bias else x))


@rule("pointwise", "com.microsoft::QuickGelu")
def _quick_gelu(call: Call) -> list[Result]:
    return by_formula(call, "x * sigmoid(alpha * x)", alpha=number(call, "alpha", 1.702))


@rule("pointwise", "Cast", "CastLike")
def _cast(call: Call) -> list[Result]:
    source, target = DTYPES[call.facts(0).dtype or ""], DTYPES[call.dtype]
    is_wider = target.low <= source.low and source.high <= target.high and target.name != "bfloat16"
    is_idle = source is target or (source.kind == target.kind and is_wider)
    call.role = "view" if source is target else "pointwise"

    def pull(reader: Reader, layout: Layout) -> Math:
        value = reader.read(0, layout)
        if is_idle or source.kind == target.kind == "int":
            return value if is_idle else wrapped(value, target.name)
        return Cast(value, target.name, target.kind)

    return [Result(call.shape(), pull)]


@rule("move", "ConstantOfShape")
def _constant_of_shape(call: Call) -> list[Result]:
    given = call.attribute("value")
    value = literal(0 if given is None else numpy_helper.to_array(given).item(), call.dtype)
    return [Result(tuple(call.sizes(0)), lambda reader, layout: value)]


@rule("move", "Range")
def _range(call: Call) -> list[Result]:
    need(not is_float(call))
    [start], [limit], [step] = call.sizes(0), call.sizes(1), call.ints(2)
    need(step)
    length = Most(Quotient(as_size((limit - start) * (1 if step > 0 else -1) + abs(step) - 1), abs(step)), 0)

    def pull(reader: Reader, layout: Layout) -> Math:
        return math("start + step * i", start=reader.size(start), step=step, i=reader.index(layout[0]))

    return [Result((length,), pull)]


@rule("pointwise", "Trilu")
def _triangle(call: Call) -> list[Result]:
    [diagonal] = call.sizes(1) or [as_size(0)]
    text = "where(j >= i + k, x, zero)" if call.attribute("upper") else "where(j <= i + k, x, zero)"

    def pull(reader: Reader, layout: Layout) -> Math:
        i, j = map(reader.index, layout[-2:])
        return math(text, i=i, j=j, k=reader.size(diagonal), x=reader.read(0, layout), zero=literal(0, call.dtype))

    return [Result(call.shape(), pull)]
