"""Writes standard ONNX nodes. Where an ONNX Runtime kernel departs from the language, the difference is mended here."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from ..model.dtypes import integer_range, kind_of, numpy_dtype
from .nodes import element_type

_GIVES = dict.fromkeys(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"], "bool")
_GIVES |= dict.fromkeys(["Shape", "ArgMax", "ArgMin"], "int64")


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
        return a if a.dtype == dtype else self.node("Cast", a, dtype=dtype, to=element_type(dtype))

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

    def atan2(self, a: Wire, b: Wire) -> Wire:
        def is_negative(x: Wire) -> Wire:
            return self.Or(self.Less(x, 0), self.Less(self.Reciprocal(x), 0))

        rise, run = self.Abs(a), self.Abs(b)
        # Two zeros lie on the axis, and two infinities on the diagonal.
        slope = self.Where(self.Equal(rise, run), self.sign(rise), self.Div(rise, run))
        angle = self.Atan(slope)
        angle = self.Where(is_negative(b), self.Sub(math.pi, angle), angle)
        return self.Where(is_negative(a), self.Neg(angle), angle)

    def saturate(self, a: Wire, dtype: str) -> Wire:
        low, high = integer_range(dtype)
        if kind_of(a.dtype) != "float":
            whole = self.cast(a, "int64")
            return whole if dtype == "int64" else self.minimum(self.maximum(whole, low), high)
        inside = self.cast(self.Where(self.And(self.Greater(a, low), self.Less(a, high)), a, 0), "int64")
        return self.Where(self.GreaterOrEqual(a, high), high, self.Where(self.LessOrEqual(a, low), low, inside))
