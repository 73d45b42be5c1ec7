"""Matches a pattern, whose inputs stand for any values, by trying each way to read the two."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy

from opgen.fusion.matching.forms import Factors, Forms, Number, Summed, leaves_in
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import (
    Argsort,
    Cast,
    Index,
    Input,
    Math,
    Part,
    Pointwise,
    Reduce,
    Scan,
    Stack,
    Take,
)

_COMMUTING = {"maximum", "minimum", "equal", "not_equal", "both", "either", "bit_and", "bit_or", "bit_xor"}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_MOST_LEAVES, _MOST_TRIES = 32, 4000


class Binding(NamedTuple):
    values: dict[Math, Math] = {}
    """For each part of the pattern that has been matched, its inputs among them."""
    equations: tuple[tuple[Number, Number], ...] = ()
    axes: tuple[tuple[frozenset[str], frozenset[str]], ...] = ()
    """The pattern's, with those that they must stand for together."""


class Miss(NamedTuple):
    progress: int
    wanted: str
    found: str


def is_close(a: Number, b: Number, tolerance: float) -> bool:
    if a == b or not (a.is_finite and b.is_finite) or 0 in (a, b):
        return bool(a == b or (a.is_zero and b.is_zero))
    ratio = sympy.cancel(a / b) if (a / b).free_symbols else a / b
    return bool(ratio.is_number and ratio.is_real) and math.isclose(float(ratio), 1, rel_tol=tolerance)


def described(value: Any) -> str:
    match value:
        case Pointwise(function) | Reduce(function):
            return f"`{function}`"
        case Summed():
            return "`sum`"
        case Input():
            return "an input"
        case sympy.Basic():
            return f"the number {sympy.N(value, 7)}"
    return f"`{type(value).__name__.lower()}`"


Step = Callable[[Any, Any, Binding], Iterator[Binding]]


class Matcher:
    def __init__(self, pattern: Forms, target: Forms, tolerance: float) -> None:
        """An input of the pattern can stand only for one of the target's `stops`."""
        self._pattern, self._target, self._tolerance = pattern, target, tolerance
        self._tries = 0
        self.closest = Miss(0, "", "")

    def _missed(self, binding: Binding, wanted: Any, found: Any) -> tuple[()]:
        if len(binding.values) >= self.closest.progress:
            words = (each if isinstance(each, str) else described(each) for each in (wanted, found))
            self.closest = Miss(len(binding.values), *words)
        return ()

    def _equal(self, wanted: Number, found: Number, binding: Binding) -> Sequence[Binding]:
        if wanted.free_symbols:
            return [binding._replace(equations=(*binding.equations, (wanted, found)))]
        return [binding] if is_close(wanted, found, self._tolerance) else self._missed(binding, wanted, found)

    def match(self, wanted: Math, found: Math, binding: Binding, ratio: int = 1) -> Iterator[Binding]:
        """Each way in which `wanted` is `ratio * found`."""
        self._tries += 1
        if self._tries > _MOST_TRIES:
            return
        if ratio == 1 and binding.values.get(wanted) is found:
            yield binding
            return
        is_matched = False
        number, factors = next(self._pattern.products(wanted, _MOST_LEAVES), (None, ()))
        for other, others in self._target.products(found, leaves_in(factors) + 1) if number is not None else ():
            for matched in self._products(factors, others, binding):
                for result in self._equal(number, ratio * other, matched):
                    is_matched = True
                    yield result._replace(values={wanted: found} | result.values) if ratio == 1 else result
        if not is_matched:
            yield from self._as_polynomials(wanted, found, binding, ratio)

    def _as_polynomials(self, wanted: Math, found: Math, binding: Binding, ratio: int) -> Sequence[Binding]:
        """In values that are already matched."""
        known = [each for each in walk([wanted], lambda it: () if it in binding.values else it.args) if each.axes]
        if any(isinstance(each, Input) and each not in binding.values for each in known):
            return ()
        symbols = {each: sympy.Dummy() for each in known if each in binding.values}
        theirs = self._target.expression(found, {binding.values[each]: name for each, name in symbols.items()})
        ours = theirs is not None and symbols and self._pattern.expression(wanted, symbols)
        if not isinstance(ours, sympy.Expr) or theirs is None:
            return ()
        polynomials = [each.as_poly(*symbols.values()) for each in (ours, ratio * theirs)]
        if None in polynomials or polynomials[0].monoms() != polynomials[1].monoms():
            return ()
        results: Sequence[Binding] = [binding]
        for a, b in zip(polynomials[0].coeffs(), polynomials[1].coeffs(), strict=True):
            results = [result for each in results for result in self._equal(a, b, each)]
        return results

    def _in_any_order(
        self, step: Step, wanted: Sequence[Any], found: Sequence[Any], binding: Binding
    ) -> Iterator[Binding]:
        if not wanted:
            yield binding
        for at, each in enumerate(found):
            for matched in step(wanted[0], each, binding):
                yield from self._in_any_order(step, wanted[1:], [*found[:at], *found[at + 1 :]], matched)

    def _products(self, wanted: Factors, found: Factors, binding: Binding) -> Iterator[Binding]:
        if len(wanted) != len(found):
            self._missed(binding, f"a product of {len(wanted)}", f"one of {len(found)}")
            return iter(())
        return self._in_any_order(self._factor, sorted(wanted, key=lambda each: _weight(each[0])), found, binding)

    def _factor(self, wanted: tuple[Any, Number], found: tuple[Any, Number], binding: Binding) -> Iterator[Binding]:
        (ours, power), (theirs, other_power) = wanted, found
        if power != other_power:
            self._missed(binding, f"a power of {power}", f"one of {other_power}")
        elif isinstance(ours, Summed) and isinstance(theirs, Summed):
            yield from self._products(ours.factors, theirs.factors, _with_axes(binding, ours.over, theirs.over))
        elif isinstance(ours, Summed) or isinstance(theirs, Summed):
            self._missed(binding, ours, theirs)
        elif binding.values.get(ours) is theirs:
            yield binding
        elif self._pattern.is_product(ours):
            yield from self.match(ours, theirs, binding)
        else:
            for matched in self._whole(self._pattern.plain(ours), theirs, binding):
                yield matched._replace(values={ours: theirs} | matched.values)

    def _whole(self, wanted: Math, found: Math, binding: Binding) -> Iterator[Binding]:
        """For a value that is no product."""
        if isinstance(wanted, Input):
            if found in self._target.stops and binding.values.get(wanted, found) is found:
                yield binding._replace(values=binding.values | {wanted: found})
        elif isinstance(wanted, Pointwise) and wanted.function in ("add", "subtract"):
            yield from self._sums(wanted, found, binding)
        elif (ours := _outline(wanted)) and (theirs := _outline(self._target.plain(found))) and ours[0] == theirs[0]:
            for pair in zip(ours[1], theirs[1], strict=True):
                binding = _with_axes(binding, *pair)
            if ours[0] in _COMMUTING:
                yield from self._in_any_order(self.match, ours[2], theirs[2], binding)
            else:
                yield from self._in_order(ours[2], theirs[2], binding)
        else:
            self._missed(binding, wanted, self._target.plain(found))

    def _in_order(self, wanted: Sequence[Math], found: Sequence[Math], binding: Binding) -> Iterator[Binding]:
        if not wanted:
            yield binding
            return
        for matched in self.match(wanted[0], found[0], binding):
            yield from self._in_order(wanted[1:], found[1:], matched)

    def _sums(self, wanted: Math, found: Math, binding: Binding) -> Iterator[Binding]:
        def term(ours: tuple[int, Math], theirs: tuple[int, Math], so_far: Binding) -> Iterator[Binding]:
            return self.match(ours[1], theirs[1], so_far, ours[0] * theirs[0])

        number, terms = next(self._pattern.sums(wanted, _MOST_LEAVES), (None, ()))
        for other, others in self._target.sums(found, len(terms)):
            if len(others) < len(terms):
                self._missed(binding, f"a sum of {len(terms)}", self._target.plain(found))
                continue
            for matched in self._in_any_order(term, sorted(terms, key=lambda it: _weight(it[1])), others, binding):
                yield from self._equal(number, other, matched)


@functools.lru_cache(4096)
def _weight(value: Math | Summed) -> int:
    """The small parts go first, since the large ones often hold them."""
    return 1 + sum(_weight(base) for base, _ in value.factors) if isinstance(value, Summed) else len(walk([value]))


def _with_axes(
    binding: Binding, ours: Sequence[str] | frozenset[str], theirs: Sequence[str] | frozenset[str]
) -> Binding:
    return binding._replace(axes=(*binding.axes, (frozenset(ours), frozenset(theirs))))


def _outline(node: Math) -> tuple[object, Sequence[Sequence[str]], Sequence[Math]] | None:
    """What two nodes must share, the axes that it names, and its operands."""
    match node:
        case Pointwise(function, operands):
            return (_MIRRORED[function], [], operands[::-1]) if function in _MIRRORED else (function, [], operands)
        case Reduce(how, over, value):
            return how, [over], [value]
        case Index(axis):
            return Index, [[axis]], []
        case Cast(value, dtype):
            return dtype, [], [value]
        case Part(value, axis, position):
            return (Part, position), [[axis]], [value]
        case Stack():
            return (Stack, node.axis), [[node.axis]], node.args
        case Take(_, along):
            return (Take, len(along), len(node.args)), [[axis] for axis in along], node.args
        case Scan(axis):
            return (Scan, node.combine), [[axis]], node.args
        case Argsort(value, axis):
            return Argsort, [[axis]], [value]
    return None
