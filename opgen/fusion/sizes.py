"""A tensor's sizes as SymPy expressions, over the sizes that the graph cannot derive."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import sympy

Size: TypeAlias = Any
Shape: TypeAlias = tuple[Size, ...]
ONE = sympy.Integer(1)
# Exporters write this or more for "to the end".
_ENDLESS = 2**31 - 1


def symbol(name: str) -> Size:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def as_size(value: Any) -> Size:
    return sympy.expand(value) if isinstance(value, sympy.Basic) else sympy.Integer(int(value))


def is_static(size: Size) -> bool:
    return bool(size.is_Integer)


def volume(sizes: Iterable[Size]) -> Size:
    return as_size(math.prod(sizes))


def at_most(a: Size, b: Size) -> bool:
    """Whether that holds for all sizes."""
    return bool(as_size(b - a).is_nonnegative)


@functools.cache
def exact_quotient(size: Size, part: Size) -> Size | None:
    """None unless `part` always divides it."""
    if part == 0:
        return None
    quotient = sympy.cancel(size / part) if not is_static(part) else as_size(size / part)
    return as_size(quotient) if quotient.as_numer_denom()[1] == 1 else None


class _Whole(sympy.Function):  # type: ignore[misc]
    is_integer = True

    def _eval_is_nonnegative(self) -> bool | None:
        return all(each.is_nonnegative for each in self.args) or None


class Quotient(_Whole):
    spelling = "a // b"

    @classmethod
    def eval(cls, size: Size, part: Size) -> Size | None:
        return size // part if is_static(size) and is_static(part) and part else exact_quotient(size, part)


class Least(_Whole):
    spelling = "minimum(a, b)"

    @classmethod
    def eval(cls, a: Size, b: Size) -> Size | None:
        for low, high in ((a, b), (b, a)):
            is_endless = is_static(high) and high >= _ENDLESS and not is_static(low)
            if at_most(low, high) or is_endless or (isinstance(low, Least) and high in low.args):
                return low
        return None


class Most(_Whole):
    spelling = "maximum(a, b)"

    @classmethod
    def eval(cls, a: Size, b: Size) -> Size | None:
        for low, high in ((a, b), (b, a)):
            if at_most(low, high) or (is_static(low) and low <= -_ENDLESS and not is_static(high)):
                return high
        return None

    def _eval_is_nonnegative(self) -> bool | None:
        return any(each.is_nonnegative for each in self.args) or None


class Broadcast(_Whole):
    """Of sizes that are equal or 1."""

    is_nonnegative = True

    @classmethod
    def eval(cls, *sizes: Size) -> Size | None:
        parts = {part for size in sizes for part in (size.args if isinstance(size, cls) else [size])} - {ONE}
        ordered = tuple(sorted(parts, key=sympy.default_sort_key))
        if len(ordered) < 2 or any(map(is_static, ordered)):
            return next(filter(is_static, ordered), ordered[0] if ordered else ONE)
        return None if ordered == sizes else cls(*ordered)


def in_plain_arithmetic(size: Size) -> Size:
    """Without `Broadcast`, which neither a spec nor ONNX has for sizes."""

    def of_two(a: Size, b: Size) -> Size:
        return Most(a, b) * Least(Least(a, b), ONE)

    return size.replace(Broadcast, lambda *sizes: functools.reduce(of_two, sizes))


def size_text(size: Size) -> str:
    """As a formula of a spec."""
    size = in_plain_arithmetic(size)
    parts = list(map(size_text, size.args))
    operands = [f"({text})" if each.is_Add else text for each, text in zip(size.args, parts, strict=True)]
    if isinstance(size, Least | Most):
        return f"{'minimum' if isinstance(size, Least) else 'maximum'}({', '.join(parts)})"
    if isinstance(size, Quotient):
        return f"({operands[0]} // {parts[1] if size.args[1].is_Atom else f'({parts[1]})'})"
    if size.is_Pow:
        return " * ".join([operands[0]] * int(size.exp))
    if size.is_Add:
        return " + ".join(map(size_text, size.as_ordered_terms())).replace("+ -1 * ", "- ").replace("+ -", "- ")
    return " * ".join(operands) if size.is_Mul else str(size)


class Samples:
    """The value of each symbol in each of a few real runs. The first is the user's."""

    def __init__(self, count: int) -> None:
        self._runs: list[dict[Size, Size]] = [{} for _ in range(count)]
        self._known: dict[Size, tuple[int, ...]] = {}
        self.origins: dict[Size, tuple[str, int]] = {}
        """A tensor that has it, and on which axis. No group can hold that tensor's node."""

    def new(self, name: str, tensor: str, axis: int, values: Iterable[int]) -> Size:
        while (size := symbol(name)) in self.origins:
            name += "'"
        self.origins[size] = tensor, axis
        for run, value in zip(self._runs, values, strict=True):
            run[size] = sympy.Integer(value)
        return size

    def of(self, size: Size) -> tuple[int, ...]:
        """-1 where it divides by zero."""
        if size not in self._known:
            values = (size.xreplace(run) for run in self._runs)
            self._known[size] = tuple(int(each) if is_static(each) else -1 for each in values)
        return self._known[size]

    def shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(self.of(size)[0] for size in shape)
