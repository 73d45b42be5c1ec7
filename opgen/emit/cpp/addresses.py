"""Spells the offset of a place as a person would: `(n * H + h) * W + w`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from opgen.emit.cpp import spelling
from opgen.emit.cpp.text import SUM, Text, infix
from opgen.loops.algebra import ZERO, factors_of
from opgen.loops.values import Place, Value
from opgen.runtime.python.math.nodes import Const


class Address(NamedTuple):
    offset: Text | None
    """Of the first lane. None for 0."""
    stride: str | None
    """From lane to lane; None if all lanes are the same element."""

    def within(self, pointer: str) -> str:
        return f"{pointer} + {self.offset.at(SUM)}" if self.offset else pointer

    @property
    def stride_argument(self) -> list[str]:
        return [] if self.stride == "Stride<1>{}" else [self.stride or "Stride<0>{}"]


class _Product(NamedTuple):
    number: int
    sizes: Counter[Value]

    def over(self, other: _Product) -> _Product | None:
        if not other.number or self.number % other.number or not other.sizes <= self.sizes:
            return None
        return _Product(self.number // other.number, self.sizes - other.sizes)


def _product(value: Value) -> _Product:
    factors = factors_of(value)
    number = math.prod(int(factor.value) for factor in factors if isinstance(factor, Const))
    return _Product(number, Counter(factor for factor in factors if not isinstance(factor, Const)))


def offset_text(place: Place, spell: Callable[[Value], Text]) -> Text | None:
    def times(text: Text | int, scale: _Product) -> Text:
        factors = [spell(size) for size in scale.sizes.elements()]
        number = scale.number * text if isinstance(text, int) else scale.number
        if not isinstance(text, int):
            factors.insert(0, text)
        if number != 1 or not factors:
            # No tensor is this large, and so no call that would use the offset is accepted.
            factors.append(Text(spelling.literal(min(number, 2**63 - 1))))
        result = factors[0]
        for factor in factors[1:]:
            result = infix(result, "*", factor)
        return result

    # Each run is a nested sum, and what is still to multiply it by.
    runs: list[tuple[Text | int, _Product]] = []
    for index, stride in zip(place.indices, place.strides, strict=True):
        if index is ZERO:
            continue
        term, scale = int(index.value) if isinstance(index, Const) else spell(index), _product(stride)
        if runs and not isinstance(runs[-1][0], int) and (ratio := runs[-1][1].over(scale)):
            term = infix(times(runs.pop()[0], ratio), "+", Text(str(term)) if isinstance(term, int) else term)
        runs.append((term, scale))
    total: Text | None = None
    for term, scale in runs:
        total = infix(total, "+", times(term, scale)) if total else times(term, scale)
    return total
