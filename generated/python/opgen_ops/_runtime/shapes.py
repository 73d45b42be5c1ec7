"""Solves an op's sizes from its inputs' shapes, checks them, and gives the outputs' shapes.

It follows the same plan as the kernel's rule, and fails in the same words. What a size is depends on the caller: an
int, a symbol of ONNX's or one of torch's. `Sizes` says how to compute with them.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .definition import BATCH, Axis, Group, Op, Tensor
from .formulas import apply_plain, evaluate, names_in

Shape = Sequence[Any]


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


def is_exactly(size: Any, number: int) -> bool:
    return isinstance(size, int) and size == number


@dataclass
class _Match:
    tensor: Tensor
    label: str
    shape: Shape
    starts: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return f"input '{self.label}' has shape {list(self.shape)}"


class ShapeRule:
    def __init__(
        self, op: Op, shapes: Sequence[Shape | None], attributes: Mapping[str, Any], math: Sizes | None = None
    ) -> None:
        """`shapes` has None for an omitted input, and one entry for each tensor of a variadic."""
        self.op, self.attributes, self.math = op, attributes, math or Sizes()
        self.sizes: dict[str, Any] = {}
        self.groups: dict[str, Shape] = {}
        self._sources: dict[str, str] = {}
        self._axes: dict[tuple[str, ...], Any] = {}
        self._dynamic: dict[str, Any] = {}
        try:
            self._solve([*shapes, *[None] * (len(op.inputs) - len(shapes))])
        except ValueError as error:
            raise ValueError(f"{op.name}: {error}") from None

    def _solve(self, shapes: list[Shape | None]) -> None:
        op, matches = self.op, {}
        for position, shape in enumerate(shapes):
            tensor = op.input_at(position)
            if shape is not None:
                index = f"[{position - len(op.inputs) + 1}]" if tensor.variadic else ""
                matches[position] = _Match(tensor, tensor.name + index, shape)
            elif not tensor.omittable:
                raise ValueError(f"input '{tensor.name}' is required, but is missing")
        for name in op.dims:
            if name in self.attributes:
                self._apply_formula(name)
        for position in op.placing:
            self._place(matches[position])
        waiting = list(op.steps)
        while waiting:
            # Dividing by a size of 0 tells nothing, so a step may have to wait for a later one.
            left = [
                step
                for step in waiting
                if not (self._apply_formula(step) if isinstance(step, str) else self._bind(matches[step[0]], step[1]))
            ]
            if len(left) == len(waiting):
                axes = (op.inputs[step[0]].shape[step[1]] for step in left if not isinstance(step, str))
                name = next(name for axis in axes for name in self._unset(axis) if name not in op.dims)
                raise ValueError(f"the size {name} cannot be determined, because it is multiplied by 0")
            waiting = left
        for position, match in matches.items():
            if position not in op.placing:
                self._place(match)
                for place, item in enumerate(match.tensor.shape):
                    if isinstance(item, Axis):
                        self._bind(match, place)
        self.groups.setdefault(BATCH, ())
        self.sizes.setdefault(BATCH, 1)
        for requirement in op.requires:
            if not self.math.holds(self.evaluate(requirement)):
                raise ValueError(f"requires {requirement}, which does not hold{self._values_in(requirement)}")

    def _values(self) -> dict[str, Any]:
        # A keyword takes a trailing `_` in a formula.
        values = {**self.sizes, **self.attributes}
        return {**{f"{name}_": value for name, value in values.items()}, **values}

    def evaluate(self, formula: str) -> Any:
        return evaluate(formula, self._values(), self.math.apply)

    def _values_in(self, formula: str) -> str:
        values = self._values()
        names = sorted(names_in(formula), key=lambda name: name.rstrip("_") in self.attributes)
        shown = (
            f"{name} = {list(values[name]) if isinstance(values[name], tuple) else values[name]!r}" for name in names
        )
        return f" with {', '.join(shown)}" if names else ""

    def _explain(self, name: str) -> str:
        if name in self._sources:
            return f" (from input '{self._sources[name]}')"
        return " (the attribute)" if name in self.attributes else f" (from {self.op.dims.get(name)})"

    def _equal(self, size: Any, other: Any) -> bool:
        return self.math.holds(self.math.apply("eq", size, other))

    def _apply_formula(self, name: str) -> bool:
        formula = self.op.dims[name]
        if not set(names_in(formula)) <= self._values().keys():
            return False
        value = self.evaluate(formula)
        value = int(value) if isinstance(value, bool) else value
        if not self.math.holds(self.math.apply("ge", value, 0)):
            if name in self.attributes:
                raise ValueError(f"attribute '{name}' is a size, so it must be at least 0, but got {value}")
            raise ValueError(
                f"the size {name} = {formula} must be at least 0, but is {value}{self._values_in(formula)}"
            )
        if not self._equal(known := self.sizes.get(name, value), value):
            raise ValueError(
                f"the size {name} = {formula} is {value}{self._values_in(formula)}, "
                f"but must equal {known}{self._explain(name)}"
            )
        self.sizes[name] = self.math.better(known, value)
        return True

    def _has_rank(self, item: Axis | Group) -> bool:
        return isinstance(item, Axis) or (item.name != BATCH and item.name in self.groups)

    def _place(self, match: _Match) -> None:
        """Items marked with `@` cut the type into stretches, each with one open group at most."""
        items, rank = match.tensor.shape, len(match.shape)
        cuts = [(0, 0)]
        for index, item in enumerate(items):
            if item.at:
                axis, highest = self.attributes[item.at], rank - isinstance(item, Axis)
                if not -rank <= axis <= highest:
                    raise ValueError(
                        f"attribute '{item.at}' must be from {-rank} to {highest} as {match}, but got {axis}"
                    )
                cuts.append((index, axis + rank if axis < 0 else axis))
        for (first, start), (end, stop) in itertools.pairwise([*cuts, (len(items), rank)]):
            stretch = items[first:end]
            lengths = [
                (len(self.groups[item.name]) if isinstance(item, Group) else 1) if self._has_rank(item) else None
                for item in stretch
            ]
            settled = sum(filter(None, lengths))
            if stop - start < settled or (stop - start > settled and None not in lengths):
                raise ValueError(self._wrong_rank(match, settled if len(cuts) == 1 else None, None in lengths))
            position = start
            for item, length in zip(stretch, lengths, strict=True):
                match.starts.append(position)
                position += stop - start - settled if length is None else length
                if isinstance(item, Group) and item.name not in self.op.dynamic:
                    self._bind_group(match, item, match.shape[match.starts[-1] : position])

    def _wrong_rank(self, match: _Match, wanted: int | None, at_least: bool) -> str:
        facts = []
        for item in match.tensor.shape:
            if item.at:
                facts.append(f"{item.at} = {self.attributes[item.at]}")
            if isinstance(item, Group) and self._has_rank(item):
                facts.append(f"{item} = {list(self.groups[item.name])}{self._explain(item.name)}")
        described = match.tensor.type_text + (f" with {', '.join(facts)}" if facts else "")
        if wanted is None:
            return f"{match} of rank {len(match.shape)}, which does not fit {described}"
        return f"{match}: its rank must be {'at least ' * at_least}{wanted} for {described}, but is {len(match.shape)}"

    def _bind_group(self, match: _Match, group: Group, found: Shape) -> None:
        self._sources.setdefault(group.name, match.tensor.name)
        known = self.groups.get(group.name, found)
        broadcasts = group.name == BATCH and self.op.form != "cpp"
        if known is found:
            merged = list(found)
        elif broadcasts:
            pairs = itertools.zip_longest(reversed(known), reversed(found), fillvalue=1)
            merged = [self.math.broadcast(size, other) for size, other in pairs][::-1]
        else:
            merged = [
                self.math.better(size, other) if self._equal(size, other) else None
                for size, other in zip(known, found, strict=False)
            ]
        if any(size is None for size in merged) or (not broadcasts and len(known) != len(found)):
            verb = "broadcast with" if broadcasts else "equal"
            raise ValueError(
                f"{match}: its axes {group} must {verb} {list(known)}{self._explain(group.name)}, but are {list(found)}"
            )
        self.groups[group.name], self.sizes[group.name] = merged, self.math.product(merged)

    def _unset(self, axis: Axis | Group) -> list[str]:
        factors = axis.factors if isinstance(axis, Axis) else ()
        return [
            name for name in factors if isinstance(name, str) and name not in self.sizes and name not in self.op.dynamic
        ]

    def _bind(self, match: _Match, index: int) -> bool:
        """False if the axis has a factor that is still not set."""
        axis, found = match.tensor.shape[index], match.shape[match.starts[index]]
        assert isinstance(axis, Axis)
        is_free = any(factor in self.op.dynamic for factor in axis.factors)
        unset = self._unset(axis)
        # A size that is only a symbol so far can still be learnt.
        unknown = unset or [str(factor) for factor in axis.factors if isinstance(self.sizes.get(str(factor)), Symbol)]
        others = [factor for factor in axis.factors if factor not in unknown and factor not in self.op.dynamic]
        known = self.math.product([factor if isinstance(factor, int) else self.sizes[factor] for factor in others])
        divides = bool(unknown or is_free) and not is_exactly(known, 0)
        if not (divides and is_exactly(known, 1)) and not self._equal(
            *((self.math.apply("mod", found, known), 0) if divides else (found, known))
        ):
            raise ValueError(self._wrong_axis(match, index, known, divides))
        if not is_free:
            key = tuple(sorted(map(str, axis.factors)))
            self._axes[key] = self.math.better(self._axes.get(key, found), found)
        if len(unknown) == 1 and divides and not is_free:
            size = found if is_exactly(known, 1) else self.math.apply("floordiv", found, known)
            if unset:
                self._sources[unset[0]] = match.tensor.name
            self.sizes[unknown[0]] = self.math.better(self.sizes.get(unknown[0], size), size)
        return not self._unset(axis)

    def _wrong_axis(self, match: _Match, index: int, known: Any, divides: bool) -> str:
        axis = match.tensor.shape[index]
        assert isinstance(axis, Axis)
        named = [name for name in axis.factors if isinstance(name, str) and name in self.sizes]
        expected = (
            f"divisible by {known} to split as {axis}"
            if divides
            else f"{axis} = {known}"
            if named or len(axis.factors) > 1
            else known
        )
        if len(axis.factors) == 1:
            context = "".join(map(self._explain, named))
        else:
            context = " with " * bool(named) + ", ".join(
                f"{name} = {self.sizes[name]}{self._explain(name)}" for name in named
            )
        position = match.starts[index]
        return f"{match}: axis {position} must be {expected}{context}, but is {match.shape[position]}"

    def size(self, factor: str | int) -> Any:
        """Of a named or a fixed axis. A dynamic size is one new unknown, shared by the outputs that have it."""
        if isinstance(factor, int) or factor.isdigit():
            return int(factor)
        if factor in self.op.dynamic and factor not in self._dynamic:
            self._dynamic[factor] = self.math.dynamic()
        return self._dynamic[factor] if factor in self.op.dynamic else self.sizes[factor]

    def shape_of(self, tensor: Tensor) -> list[Any] | None:
        """None if even the rank is dynamic."""
        shape: list[Any] = []
        for item in tensor.shape:
            if isinstance(item, Axis):
                # An input with the same product has its symbol.
                twin = self._axes.get(tuple(sorted(map(str, item.factors)))) if len(item.factors) > 1 else None
                size = self.math.product([self.size(factor) for factor in item.factors])
                shape.append(size if twin is None or isinstance(size, int) else twin)
            elif item.name in self.op.dynamic:
                return None
            else:
                shape += self.groups[item.name]
        return shape
