"""Writes standard ONNX nodes. Where an ONNX Runtime kernel departs from the language, the difference is mended here."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from ..model.dtypes import integer_range, kind_of, numpy_dtype
from .nodes import cast_attributes

_GIVES = dict.fromkeys(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"], "bool")
_GIVES |= dict.fromkeys(["Shape", "ArgMax", "ArgMin"], "int64")
# The first two have 30 bits, so their products with an integer below 2^23 are exact.
_HALF_PI_PARTS = (1.570796325802803, 9.920935791635221e-10, 5.170182981794105e-19)


@dataclass(frozen=True)
class Wire:
    name: str
    dtype: str


class OnnxGraph:
    """`g.Add(a, b)` appends a node, and gives its output. A Python number takes the dtype of the other operands."""

    def __init__(self, prefix: str = "v") -> None:
        self.nodes: list[NodeProto] = []
        self.prefix = prefix
        self._made: dict[str, Wire] = {}

    def __getattr__(self, op_type: str) -> Callable[..., Wire]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *inputs, **attributes: self.node(op_type, *inputs, **attributes)

    def node(self, op_type: str, *inputs: Any, dtype: str | None = None, **attributes: Any) -> Wire:
        """A list among the inputs is an int64 constant."""
        operands = inputs[1:] if op_type == "Where" else inputs
        like = next((each.dtype for each in operands if isinstance(each, Wire)), dtype or "int64")
        wires = [
            each if isinstance(each, Wire) else self.const(each, "int64" if isinstance(each, list) else like)
            for each in inputs
        ]
        node = helper.make_node(op_type, [wire.name for wire in wires], [], **attributes)
        key = node.SerializeToString().hex()
        if key not in self._made:
            self._made[key] = Wire(f"{self.prefix}{len(self.nodes)}", dtype or _GIVES.get(op_type, like))
            node.output.append(self._made[key].name)
            self.nodes.append(node)
        return self._made[key]

    def const(self, value: Any, dtype: str) -> Wire:
        with np.errstate(over="ignore"):
            return self.node(
                "Constant", dtype=dtype, value=numpy_helper.from_array(np.asarray(value).astype(numpy_dtype(dtype)))
            )

    def cast(self, a: Wire, dtype: str) -> Wire:
        return a if a.dtype == dtype else self.node("Cast", a, dtype=dtype, **cast_attributes(dtype))

    def where(self, mask: Wire, a: Any, b: Any) -> Wire:
        if getattr(a, "dtype", None) == "bool":
            return self.Or(self.And(mask, a), self.And(self.Not(mask), b))
        return self.Where(mask, a, b)

    def isnan(self, a: Wire) -> Wire:
        return self.Not(self.Equal(a, a))

    def minimum(self, a: Wire, b: Any) -> Wire:
        return self.Where(self._keeps(self.Less(a, b), a), a, b)

    def maximum(self, a: Wire, b: Any) -> Wire:
        return self.Where(self._keeps(self.Greater(a, b), a), a, b)

    def _keeps(self, wins: Wire, a: Wire) -> Wire:
        return self.Or(wins, self.isnan(a)) if kind_of(a.dtype) == "float" else wins

    def sign(self, a: Wire) -> Wire:
        return self.Where(self.Greater(a, 0), 1, self.Where(self.Less(a, 0), -1, a))

    def _remainder(self, a: Wire, b: Wire) -> tuple[Wire, Wire]:
        """The truncated quotient's remainder, and where Python's would differ."""
        is_float = kind_of(a.dtype) == "float"
        rest = self.Mod(a, b, fmod=1) if is_float else self.Sub(a, self.Mul(self._quotient(a, b), b))
        return rest, self.And(self.Not(self.Equal(rest, 0)), self.Xor(self.Less(rest, 0), self.Less(b, 0)))

    def _quotient(self, a: Wire, b: Wire) -> Wire:
        """Truncated. Dividing by 0, or the lowest integer by -1, would kill the process."""
        is_risky = self.Or(self.Equal(b, 0), self.Equal(b, -1))
        return self.Where(is_risky, self.Mul(a, b), self.Div(a, self.Where(is_risky, 1, b)))

    def modulo(self, a: Wire, b: Wire) -> Wire:
        rest, wraps = self._remainder(a, b)
        return self.Where(wraps, self.Add(rest, b), rest)

    def floor_divide(self, a: Wire, b: Wire) -> Wire:
        rest, wraps = self._remainder(a, b)
        if kind_of(a.dtype) == "int":
            return self.Sub(self._quotient(a, b), self.cast(wraps, a.dtype))
        whole = self.Round(self.Sub(self.Div(self.Sub(a, rest), b), self.cast(wraps, a.dtype)))
        return self.Where(self.Equal(b, 0), self.Div(a, b), whole)

    def power(self, a: Wire, b: Wire) -> Wire:
        if kind_of(a.dtype) == "float":
            return self.Pow(a, b)
        # Pow goes through doubles, which lose an int64's low bits and do not wrap.
        result = self.const(1, a.dtype)
        for _ in range(63):
            half = self.Div(b, 2)
            result = self.Where(self.Equal(self.Mul(half, 2), b), result, self.Mul(result, a))
            a, b = self.Mul(a, a), half
        return result

    def shift(self, a: Wire, count: Wire, direction: str) -> Wire:
        count = self.cast(self.BitwiseAnd(count, 63), "uint64")
        return self.cast(self.BitShift(self.cast(a, "uint64"), count, direction=direction), "int64")

    def right_shift(self, a: Wire, count: Wire) -> Wire:
        # BitShift brings in zeros, so a negative number is inverted before and after.
        sign = self.Neg(self.cast(self.Less(a, 0), "int64"))
        return self.BitwiseXor(self.shift(self.BitwiseXor(a, sign), count, "RIGHT"), sign)

    def log1p(self, a: Wire) -> Wire:
        total = self.Add(a, 1)
        correction = self.Where(self.Equal(total, a), 1, self.Div(a, self.Sub(total, 1)))
        return self.Where(self.Equal(total, 1), a, self.Mul(self.Log(total), correction))

    def expm1(self, a: Wire) -> Wire:
        # Near 0 the series is exact to a float64's precision, and further out the subtraction loses little.
        series = self.const(1, a.dtype)
        for order in range(11, 1, -1):
            series = self.Add(self.Mul(self.Div(a, order), series), 1)
        return self.Where(self.Less(self.Abs(a), 0.125), self.Mul(a, series), self.Sub(self.Exp(a), 1))

    def softplus(self, a: Wire) -> Wire:
        return self.Add(self.maximum(a, 0), self.log1p(self.Exp(self.Neg(self.Abs(a)))))

    def sigmoid(self, a: Wire) -> Wire:
        # Sigmoid is accurate only to about 1e-7 absolutely, so small results would be lost.
        return self.Reciprocal(self.Add(self.Exp(self.Neg(a)), 1))

    def logarithm(self, a: Wire, base: int) -> Wire:
        """The nearest power of the base is divided out first, so that such a power gives an integer."""
        info, scale = np.finfo(a.dtype), 1 / math.log(base)
        high = math.floor((info.maxexp - 1) * math.log(2, base))
        low = info.minexp - info.nmant if base == 2 else -high
        whole = self.minimum(self.maximum(self.Round(self.Mul(self.Log(a), scale)), low), high)
        return self.Add(whole, self.Mul(self.Log(self.Div(a, self.Pow(base, whole))), scale))

    # ONNX Runtime has Tan, and the inverse and hyperbolic functions but for Tanh, in float32 alone.

    def tan(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Tan(a)
        # Sin and Cos lose their relative accuracy near their zeros, so quarter turns are taken off first.
        rest = self.Abs(a)
        turns = self.Where(self.Less(rest, 1e7), self.Round(self.Mul(rest, 2 / math.pi)), 0)
        for part in _HALF_PI_PARTS:
            rest = self.Sub(rest, self.Mul(turns, part))
        sine, cosine = self.Sin(rest), self.Cos(rest)
        is_even = self.Equal(self.Mod(turns, 2, fmod=1), 0)
        return self.Mul(self.Where(is_even, self.Div(sine, cosine), self.Neg(self.Div(cosine, sine))), self.sign(a))

    def atan(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Atan(a)
        # What float32 misses is so small an angle that it equals its tangent.
        slope = self.minimum(self.Abs(a), 1e30)
        guess = self.cast(self.Atan(self.cast(slope, "float32")), a.dtype)
        sine, cosine = self.Sin(guess), self.Cos(guess)
        missed = self.Div(self.Sub(self.Mul(slope, cosine), sine), self.Add(self.Mul(slope, sine), cosine))
        return self.Mul(self.Add(guess, missed), self.sign(a))

    def asin(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Asin(a)
        return self.atan(self.Div(a, self.Sqrt(self.Mul(self.Sub(1, a), self.Add(1, a)))))

    def acos(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Acos(a)
        return self.Mul(self.atan(self.Sqrt(self.Div(self.Sub(1, a), self.Add(1, a)))), 2)

    def sinh(self, a: Wire) -> Wire:
        return self.Sinh(a) if a.dtype == "float32" else self.Mul(self.Tanh(a), self.cosh(a))

    def cosh(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Cosh(a)
        # exp(a) overflows a little before cosh(a) does.
        size = self.Abs(a)
        is_large = self.Greater(size, 700)
        half = self.Mul(
            self.Exp(self.Where(is_large, self.Sub(size, 1), size)),
            self.Where(is_large, self.const(math.e / 2, a.dtype), 0.5),
        )
        return self.Add(half, self.Div(0.25, half))

    def _area(self, a: Wire, excess: Wire) -> Wire:
        """log(1 + excess), which far out is log(2 a). There the excess may have overflowed."""
        return self.Where(self.Greater(a, 2.0**30), self.Add(self.Log(a), math.log(2)), self.log1p(excess))

    def asinh(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Asinh(a)
        size, square = self.Abs(a), self.Mul(a, a)
        excess = self.Add(size, self.Div(square, self.Add(self.Sqrt(self.Add(square, 1)), 1)))
        return self.Mul(self._area(size, excess), self.sign(a))

    def acosh(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Acosh(a)
        past = self.Sub(a, 1)
        return self._area(a, self.Add(past, self.Mul(self.Sqrt(past), self.Sqrt(self.Add(a, 1)))))

    def atanh(self, a: Wire) -> Wire:
        if a.dtype == "float32":
            return self.Atanh(a)
        size = self.Abs(a)
        return self.Mul(self.Mul(self.log1p(self.Div(self.Add(size, size), self.Sub(1, size))), 0.5), self.sign(a))

    def erfc(self, a: Wire) -> Wire:
        """The midpoint rule on erfc(x) = 2x/pi exp(-x^2) times the integral of exp(-t^2) / (t^2 + x^2) over t > 0.

        With a term for the integrand's pole, its error is about exp(-(pi / step)^2). All the terms are positive.
        """
        step, count = (0.6875, 6) if a.dtype == "float32" else (0.46875, 13)
        x = self.minimum(self.Abs(a), 28)
        square, total = self.Mul(x, x), self.const(0, a.dtype)
        for t in ((k + 0.5) * step for k in reversed(range(count))):
            total = self.Add(total, self.Div(2 * step / math.pi * math.exp(-t * t), self.Add(square, t * t)))
        # The tail magnifies any rounding of x^2, so that is an exact square and a small remainder.
        high = self.Div(self.Round(self.Mul(x, 128)), 128)
        total = self.Mul(self.Mul(total, x), self.Exp(self.Mul(self.Sub(high, x), self.Add(high, x))))
        total = self.Mul(total, self.Exp(self.Neg(self.Mul(high, high))))
        pole = self.Div(2, self.Add(self.Exp(self.Mul(x, 2 * math.pi / step)), 1))
        tail = self.Add(total, self.Where(self.Less(x, math.pi / step), pole, 0))
        return self.Where(self.Less(a, 0), self.Sub(2, tail), tail)

    def atan2(self, a: Wire, b: Wire) -> Wire:
        def is_negative(x: Wire) -> Wire:
            return self.Or(self.Less(x, 0), self.Less(self.Reciprocal(x), 0))

        rise, run = self.Abs(a), self.Abs(b)
        # Two zeros lie on the axis, and two infinities on the diagonal.
        slope = self.Where(self.Equal(rise, run), self.sign(rise), self.Div(rise, run))
        angle = self.atan(slope)
        angle = self.Where(is_negative(b), self.Sub(math.pi, angle), angle)
        return self.Where(is_negative(a), self.Neg(angle), angle)

    def saturate(self, a: Wire, dtype: str) -> Wire:
        low, high = integer_range(dtype)
        if kind_of(a.dtype) != "float":
            whole = self.cast(a, "int64")
            return whole if dtype == "int64" else self.minimum(self.maximum(whole, low), high)
        inside = self.cast(self.Where(self.And(self.Greater(a, low), self.Less(a, high)), a, 0), "int64")
        return self.Where(self.GreaterOrEqual(a, high), high, self.Where(self.LessOrEqual(a, low), low, inside))
