"""The arithmetic that the shape rule does. Each kind of size has its own subclass of `Sizes`."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any

from .evaluation import apply_plain

Shape = Any
"""A sequence of sizes, unless a subclass of `Sizes` holds it otherwise."""


@dataclass(frozen=True)
class Symbol:
    """A size that is not known. Without a name, it is not known to equal any other."""

    name: str = ""

    def __repr__(self) -> str:
        return self.name or "?"


class Sizes:
    """Arithmetic on ints and `Symbol`s. A check that cannot be decided passes."""

    def apply(self, name: str, *operands: Any) -> Any:
        if not any(isinstance(operand, Symbol) for operand in operands):
            return apply_plain(name, *operands)
        if name in ("mul", "floordiv") and operands[1] == 1:
            return operands[0]
        if name == "mul" and (operands[0] in (0, 1) or operands[1] == 0):
            return operands[1] if operands[0] == 1 else 0
        return Symbol()

    def holds(self, condition: Any) -> bool:
        return isinstance(condition, Symbol) or bool(condition)

    def better(self, size: Any, other: Any) -> Any:
        """The more telling of two sizes that are equal."""
        return size if isinstance(size, int) or (size != Symbol() and not isinstance(other, int)) else other

    def broadcast(self, size: Any, other: Any) -> Any:
        """None if they do not broadcast."""
        if size == other or other == 1 or size == 1:
            return other if size == 1 else size
        known = [each for each in (size, other) if isinstance(each, int)]
        return None if len(known) == 2 else known[0] if known else Symbol()

    def dynamic(self) -> Any:
        return Symbol()

    def product(self, sizes: Shape) -> Any:
        return functools.reduce(lambda left, right: self.apply("mul", left, right), sizes, 1)

    def equal(self, size: Any, other: Any) -> bool:
        return self.holds(self.apply("eq", size, other))

    def as_size(self, value: Any) -> Any:
        """A formula may give a bool."""
        return int(value) if isinstance(value, bool) else value

    def quotient(self, size: Any, factor: Any) -> Any:
        """Of a size by one of its factors."""
        return self.apply("floordiv", size, factor)

    # The rest is for whole shapes, and for ranks and positions in them.

    def rank(self, shape: Shape) -> Any:
        return len(shape)

    def plus(self, position: Any, count: Any) -> Any:
        return position + count

    def minus(self, position: Any, count: Any) -> Any:
        return position - count

    def axis(self, shape: Shape, position: Any) -> Any:
        return shape[position]

    def axes(self, shape: Shape, start: Any, stop: Any) -> Shape:
        return list(shape[start:stop])

    def volume(self, shape: Shape) -> Any:
        return self.product(shape)

    def broadcast_shapes(self, shape: Shape, other: Shape) -> Shape | None:
        """None if they do not broadcast."""
        pairs = itertools.zip_longest(reversed(shape), reversed(other), fillvalue=1)
        merged = [self.broadcast(*pair) for pair in pairs]
        return None if any(size is None for size in merged) else merged[::-1]

    def equal_shapes(self, shape: Shape, other: Shape) -> Shape | None:
        """The more telling size of each pair. None if the shapes differ."""
        if len(shape) != len(other):
            return None
        pairs = list(zip(shape, other, strict=True))
        return [self.better(*pair) for pair in pairs] if all(self.equal(*pair) for pair in pairs) else None


def is_exactly(size: Any, number: int) -> bool:
    return isinstance(size, int) and size == number
