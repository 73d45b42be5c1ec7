"""Solves an op's sizes from its inputs' shapes, checks them, and gives the outputs' shapes.

It follows the same plan as the kernel's rule, and fails in the same words. What a size is depends on the caller: an
int, a symbol of ONNX's or of torch's, or a value in an ONNX graph. `Sizes` says how to compute with them.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..model.formula_text import formula_text
from ..model.formulas import Formula
from ..model.names import code_name
from ..model.op import Op
from ..model.tensors import ELLIPSIS, Axis, Group, Tensor
from .evaluation import evaluate
from .sizes import Shape, Sizes, Symbol, is_exactly

MOST_PARTS = 65536


@dataclass
class _Match:
    tensor: Tensor
    label: str
    shape: Shape
    starts: list[Any] = field(default_factory=list)
    pieces: list[Any] = field(default_factory=list)
    """For each item of the type: its size, or a group's shape."""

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
        self._matches: dict[int, _Match] = {}
        try:
            self._solve([*shapes, *[None] * (len(op.inputs) - len(shapes))])
        except ValueError as error:
            raise ValueError(f"{op.name}: {error}") from None

    def _solve(self, shapes: list[Shape | None]) -> None:
        op, matches = self.op, self._matches
        for position, shape in enumerate(shapes):
            tensor = op.input_at(position)
            if shape is not None:
                index = f"[{position - len(op.inputs) + 1}]" if tensor.variadic else ""
                matches[position] = _Match(tensor, tensor.name + index, shape)
            elif not tensor.omittable:
                raise ValueError(f"input '{tensor.name}' is required, but is missing")
        for name in op.size_formulas:
            if name in self.attributes:
                self._apply_formula(name)
        for position in op.plan.placing:
            self._place(matches[position])
        waiting = list(op.plan.steps)
        while waiting:
            # Dividing by a size of 0 tells nothing, so a step may have to wait for a later one.
            left = [
                step
                for step in waiting
                if not (self._apply_formula(step) if isinstance(step, str) else self._bind(matches[step[0]], step[1]))
            ]
            if len(left) == len(waiting):
                axes = (op.inputs[step[0]].shape[step[1]] for step in left if not isinstance(step, str))
                name = next(name for axis in axes for name in self._unset(axis) if name not in op.size_formulas)
                raise ValueError(f"the size {name} cannot be determined, because it is multiplied by 0")
            waiting = left
        for position, match in matches.items():
            if position not in op.plan.placing:
                self._place(match)
                for place, item in enumerate(match.tensor.shape):
                    if isinstance(item, Axis):
                        self._bind(match, place)
        self.groups.setdefault(ELLIPSIS, ())
        self.sizes.setdefault(ELLIPSIS, 1)
        for requirement in op.requires:
            if not self.math.holds(self.evaluate(requirement)):
                raise ValueError(
                    f"requires {formula_text(requirement)}, which does not hold{self._values_in(requirement)}"
                )

    def count(self, listed: int | None = None) -> Any:
        """Of the variadic output's tensors, of which a node may have `listed` some."""
        assert self.op.parts
        if self.op.parts.count is None:
            return listed
        wanted = self.math.as_size(self.evaluate(self.op.parts.count))
        if isinstance(wanted, int):
            check_count(self.op, wanted, listed)
        return wanted

    def shapes_of_outputs(self, parts: int = 0) -> list[list[Any] | None]:
        """With so many for a variadic, each of which has dynamic sizes of its own."""
        shapes = [self.shape_of(tensor) for tensor in self.op.outputs if not tensor.variadic]
        for _ in range(parts):
            self._dynamic = {}
            shapes.append(self.shape_of(self.op.outputs[-1]))
        return shapes

    def evaluate(self, formula: Formula) -> Any:
        return evaluate(formula, {**self.sizes, **self.attributes}, self.math.apply)

    def _values_in(self, formula: Formula) -> str:
        shown = [f"{code_name(name)} = {self.sizes[name]!r}" for name in formula.sizes]
        for name in formula.attributes:
            value = self.attributes[name]
            shown.append(f"{code_name(name)} = {list(value) if isinstance(value, tuple) else value!r}")
        return f" with {', '.join(shown)}" if shown else ""

    def _explain(self, name: str) -> str:
        if name in self._sources:
            return f" (from input '{self._sources[name]}')"
        if name in self.attributes:
            return " (the attribute)"
        return f" (from {formula_text(self.op.size_formulas[name])})"

    def _apply_formula(self, name: str) -> bool:
        """False if the formula has a size that is still not set."""
        formula = self.op.size_formulas[name]
        if any(size not in self.sizes for size in formula.sizes):
            return False
        value = self.math.as_size(self.evaluate(formula))
        if not self.math.holds(self.math.apply("ge", value, 0)):
            if name in self.attributes:
                raise ValueError(f"attribute '{name}' is a size, so it must be at least 0, but got {value}")
            raise ValueError(
                f"the size {name} = {formula_text(formula)} must be at least 0, "
                f"but is {value}{self._values_in(formula)}"
            )
        if not self.math.equal(known := self.sizes.get(name, value), value):
            raise ValueError(
                f"the size {name} = {formula_text(formula)} is {value}{self._values_in(formula)}, "
                f"but must equal {known}{self._explain(name)}"
            )
        self.sizes[name] = self.math.better(known, value)
        return True

    def _has_rank(self, item: Axis | Group) -> bool:
        return isinstance(item, Axis) or (item.name != ELLIPSIS and item.name in self.groups)

    def _place(self, match: _Match) -> None:
        """Items marked with `@` cut the type into stretches, each with one open group at most."""
        items, rank = match.tensor.shape, self.math.rank(match.shape)
        cuts: list[tuple[int, Any]] = [(0, 0)]
        for index, item in enumerate(items):
            if item.at:
                axis = self.attributes[item.at]
                if isinstance(rank, int):
                    # A group may be empty, and so may start at the very end.
                    highest = rank if isinstance(item, Group) else rank - 1
                    if not -rank <= axis <= highest:
                        raise ValueError(
                            f"attribute '{item.at}' must be from {-rank} to {highest} as {match}, but got {axis}"
                        )
                cuts.append((index, self.math.plus(rank, axis) if axis < 0 else axis))
        for (first, start), (end, stop) in itertools.pairwise([*cuts, (len(items), rank)]):
            self._place_stretch(match, items[first:end], start, stop)

    def _length(self, item: Axis | Group) -> Any:
        """How many axes the item takes. None for an open group."""
        if isinstance(item, Axis):
            return 1
        return self.math.rank(self.groups[item.name]) if self._has_rank(item) else None

    def _place_stretch(self, match: _Match, stretch: Sequence[Axis | Group], start: Any, stop: Any) -> None:
        math, lengths = self.math, [self._length(item) for item in stretch]
        settled: Any = 0
        for length in lengths:
            if length is not None:
                settled = math.plus(settled, length)
        spare, is_open = math.minus(math.minus(stop, start), settled), None in lengths
        if isinstance(math.rank(match.shape), int) and (spare < 0 or (spare > 0 and not is_open)):
            raise ValueError(self._wrong_rank(match, settled, is_open))
        for item, length in zip(stretch, lengths, strict=True):
            end = math.plus(start, spare if length is None else length)
            piece = math.axis(match.shape, start) if isinstance(item, Axis) else math.axes(match.shape, start, end)
            match.starts.append(start)
            match.pieces.append(piece)
            if isinstance(item, Group) and item.name not in self.op.dynamic:
                self._bind_group(match, item, piece)
            start = end

    def _wrong_rank(self, match: _Match, wanted: int, at_least: bool) -> str:
        facts = []
        for item in match.tensor.shape:
            if item.at:
                facts.append(f"{item.at} = {self.attributes[item.at]}")
            if isinstance(item, Group) and self._has_rank(item):
                facts.append(f"{item.text} = {list(self.groups[item.name])}{self._explain(item.name)}")
        described = match.tensor.type_text + (f" with {', '.join(facts)}" if facts else "")
        if any(item.at for item in match.tensor.shape):
            return f"{match} of rank {len(match.shape)}, which does not fit {described}"
        bound = f"at least {wanted}" if at_least else wanted
        return f"{match}: its rank must be {bound} for {described}, but is {len(match.shape)}"

    def _bind_group(self, match: _Match, group: Group, found: Shape) -> None:
        self._sources.setdefault(group.name, match.tensor.name)
        known, broadcasts = self.groups.get(group.name), group.name == ELLIPSIS and self.op.form != "cpp"
        if known is None:
            merged = found
        elif broadcasts:
            merged = self.math.broadcast_shapes(known, found)
        else:
            merged = self.math.equal_shapes(known, found)
        if merged is None:
            verb = "broadcast with" if broadcasts else "equal"
            raise ValueError(
                f"{match}: its axes {group.text} must {verb} {known}{self._explain(group.name)}, but are {found}"
            )
        self.groups[group.name], self.sizes[group.name] = merged, self.math.volume(merged)

    def _unset(self, axis: Axis | Group) -> list[str]:
        factors = axis.factors if isinstance(axis, Axis) else ()
        return [
            name for name in factors if isinstance(name, str) and name not in self.sizes and name not in self.op.dynamic
        ]

    def _bind(self, match: _Match, index: int) -> bool:
        """False if the axis has a factor that is still not set."""
        axis, found = match.tensor.shape[index], match.pieces[index]
        assert isinstance(axis, Axis)
        is_free = any(factor in self.op.dynamic for factor in axis.factors)
        unset = self._unset(axis)
        # A size that is only a symbol so far can still be learnt.
        unknown = unset or [str(factor) for factor in axis.factors if isinstance(self.sizes.get(str(factor)), Symbol)]
        others = [factor for factor in axis.factors if factor not in unknown and factor not in self.op.dynamic]
        known = self.math.product([factor if isinstance(factor, int) else self.sizes[factor] for factor in others])
        divides = bool(unknown or is_free) and not is_exactly(known, 0)
        if divides:
            fits = is_exactly(known, 1) or self.math.equal(self.math.apply("mod", found, known), 0)
        else:
            fits = self.math.equal(found, known)
        if not fits:
            raise ValueError(self._wrong_axis(match, index, known, divides))
        if not is_free:
            key = tuple(sorted(map(str, axis.factors)))
            self._axes[key] = self.math.better(self._axes.get(key, found), found)
        if len(unknown) == 1 and divides and not is_free:
            size = found if is_exactly(known, 1) else self.math.quotient(found, known)
            if unset:
                self._sources[unset[0]] = match.tensor.name
            self.sizes[unknown[0]] = self.math.better(self.sizes.get(unknown[0], size), size)
        return not self._unset(axis)

    def _wrong_axis(self, match: _Match, index: int, known: Any, divides: bool) -> str:
        axis = match.tensor.shape[index]
        assert isinstance(axis, Axis)
        named = [name for name in axis.factors if isinstance(name, str) and name in self.sizes]
        if divides:
            expected = f"divisible by {known} to split as {axis.text}"
        elif named or len(axis.factors) > 1:
            expected = f"{axis.text} = {known}"
        else:
            expected = str(known)
        if len(axis.factors) == 1:
            context = "".join(map(self._explain, named))
        else:
            facts = ", ".join(f"{name} = {self.sizes[name]}{self._explain(name)}" for name in named)
            context = f" with {facts}" if named else ""
        position = match.starts[index]
        return f"{match}: axis {position} must be {expected}{context}, but is {match.shape[position]}"

    def size(self, factor: str | int) -> Any:
        """Of a named or a fixed axis. A dynamic size is one new unknown, shared by the outputs that have it."""
        if isinstance(factor, int) or factor.isdigit():
            return int(factor)
        if factor in self.op.dynamic and factor not in self._dynamic:
            self._dynamic[factor] = self.math.dynamic()
        return self._dynamic[factor] if factor in self.op.dynamic else self.sizes[factor]

    def batch_start(self, tensor: Tensor) -> int:
        """The axis at which its `...` starts."""
        before = tensor.shape[: tensor.ellipsis_place]
        return sum(len(self.groups[item.name]) if isinstance(item, Group) else 1 for item in before)

    def given_pieces(self, position: int) -> list[Any]:
        """For each item of an input's type: its size, or a group's shape. `...` is as given, not broadcast."""
        return self._matches[position].pieces

    def piece(self, item: Axis | Group) -> Any:
        """An axis's size, or a group's shape."""
        if isinstance(item, Group):
            return self.groups[item.name]
        # An input with the same product has its symbol.
        twin = self._axes.get(tuple(sorted(map(str, item.factors)))) if len(item.factors) > 1 else None
        size = self.math.product([self.size(factor) for factor in item.factors])
        return size if twin is None or isinstance(size, int) else twin

    def shape_of(self, tensor: Tensor) -> list[Any] | None:
        """None if even the rank is dynamic."""
        shape: list[Any] = []
        for item in tensor.shape:
            if isinstance(item, Axis):
                shape.append(self.piece(item))
            elif item.name in self.op.dynamic:
                return None
            else:
                shape += self.piece(item)
        return shape


def check_count(op: Op, wanted: int, listed: int | None) -> None:
    """`wanted` is the value of the variadic output's `count`."""
    assert op.parts and op.parts.count
    subject, formula = f"{op.name}: output '{op.parts.name}'", f"{formula_text(op.parts.count)} = {int(wanted)}"
    if not 1 <= wanted <= MOST_PARTS:
        raise ValueError(f"{subject} must have from 1 to {MOST_PARTS} tensors, but its count is {formula}")
    if listed not in (None, wanted):
        raise ValueError(f"{subject} must have {formula} tensors, but has {listed}")
