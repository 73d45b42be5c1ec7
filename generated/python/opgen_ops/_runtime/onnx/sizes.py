"""Sizes that an ONNX graph works out as it runs, for inputs of any rank."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..shapes.evaluation import apply_plain, are_plain
from ..shapes.sizes import Shape, Sizes, is_exactly
from .graph import OnnxGraph, Wire

_FORMULA_OPS = {"add": "Add", "sub": "Sub", "mul": "Mul", "neg": "Neg", "floordiv": "floor_divide", "mod": "modulo"}
_FORMULA_OPS |= {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_FORMULA_OPS |= {"minimum": "minimum", "maximum": "maximum", "and_": "And", "or_": "Or", "not_": "Not"}


class GraphSizes(Sizes):
    """A size, a rank or a position is an int, or a wire of one int64. A shape is a wire of any number of them.

    A graph cannot refuse a call, so every check passes. The nodes that only a check would read are dropped later.
    """

    def __init__(self, g: OnnxGraph) -> None:
        self.g = g

    def wire(self, value: Any) -> Wire:
        """Of a size or a shape."""
        if isinstance(value, Wire):
            return value
        return self.g.const(value if isinstance(value, Sequence) else [value], "int64")

    def join(self, pieces: Sequence[Any]) -> Wire:
        """One shape, from sizes and shapes."""
        wires = [self.wire(piece) for piece in pieces] or [self.wire(())]
        return wires[0] if len(wires) == 1 else self.g.Concat(*wires, axis=0)

    def padded(self, shape: Wire, rank: Wire) -> Wire:
        """With leading axes of size 1."""
        return self.g.Concat(self.g.Expand([1], self.g.Sub(rank, self.g.Shape(shape))), shape, axis=0)

    def apply(self, name: str, *operands: Any) -> Any:
        if are_plain(*operands):
            return apply_plain(name, *operands)
        is_float = any(isinstance(each, float) or getattr(each, "dtype", "") == "float64" for each in operands)
        dtype = "bool" if name.endswith("_") else "float64" if is_float else "int64"
        wires = [
            self.g.cast(each, dtype) if isinstance(each, Wire) else self.g.const([each], dtype) for each in operands
        ]
        return self.g.Not(self.g.Equal(*wires)) if name == "ne" else getattr(self.g, _FORMULA_OPS[name])(*wires)

    def holds(self, condition: Any) -> bool:
        return True

    def equal(self, size: Any, other: Any) -> bool:
        return True

    def better(self, size: Any, other: Any) -> Any:
        # The later one is a formula or a plain axis, and so is right even where a quotient divided by 0.
        return size if isinstance(size, int) else other

    def product(self, sizes: Shape) -> Any:
        factors = [size for size in sizes if not is_exactly(size, 1)]
        return functools.reduce(lambda left, right: self.apply("mul", left, right), factors) if factors else 1

    def as_size(self, value: Any) -> Any:
        return self.g.cast(value, "int64") if isinstance(value, Wire) else int(value)

    def quotient(self, size: Any, factor: Any) -> Any:
        return self.g.Div(size, self.g.Max(self.wire(factor), [1]))

    def rank(self, shape: Shape) -> Any:
        return self.g.Shape(shape)

    def plus(self, position: Any, count: Any) -> Any:
        return count if is_exactly(position, 0) else self.apply("add", position, count)

    def minus(self, position: Any, count: Any) -> Any:
        return position if is_exactly(count, 0) else self.apply("sub", position, count)

    def axis(self, shape: Shape, position: Any) -> Any:
        return self.axes(shape, position, self.plus(position, 1))

    def axes(self, shape: Shape, start: Any, stop: Any) -> Shape:
        return self.g.Slice(shape, self.wire(start), self.wire(stop))

    def volume(self, shape: Shape) -> Any:
        return self.g.ReduceProd(self.g.Concat(shape, [1], axis=0), keepdims=1)

    def broadcast_shapes(self, shape: Shape, other: Shape) -> Shape:
        rank = self.g.Max(self.rank(shape), self.rank(other))
        shape, other = self.padded(shape, rank), self.padded(other, rank)
        return self.g.Where(self.g.Equal(shape, 1), other, shape)

    def equal_shapes(self, shape: Shape, other: Shape) -> Shape:
        return shape
