"""Looks for a call that the old shape rule accepts and the new one refuses, or answers differently.

Formulas and conditions are arbitrary, so the rules are run, not compared.
Sizes are small numbers, and those around each number that either spec mentions.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from typing import Any

from opgen.compatibility.changes import Change
from opgen.compatibility.meaning import formula_key, names_by_position
from opgen.compatibility.signatures import accepts, show
from opgen.runtime.python.model.formula_text import formula_text
from opgen.runtime.python.shapes.evaluation import with_derived_sizes
from opgen.runtime.python.shapes.rule import ShapeRule
from opgen.spec.model import ELLIPSIS, Attribute, Axis, Op, Tensor

Shapes = list[list[int] | None]

_MOST_TRIES = 20_000
_ENOUGH_CALLS = 2_000
_FEW_CALLS = 50
_LONGEST_GROUP = 3


def _outputs(op: Op, inputs: Shapes, attributes: dict[str, Any]) -> list[list[int | None] | None]:
    """None stands for what is dynamic. Raises ValueError."""
    values = {each.name: attributes.get(each.name, each.default) for each in op.attributes}
    shapes = map(ShapeRule(op, inputs, values).shape_of, op.outputs)
    return [shape and [size if isinstance(size, int) else None for size in shape] for shape in shapes]


def _numbers_in(op: Op) -> Iterator[Any]:
    for formula in [*op.requires, *(dim.formula for dim in op.dims if dim.formula)]:
        yield from (part.value for part in formula.walk() if part.op == "literal")
    for tensor in op.tensors:
        yield from (factor for item in tensor.shape if isinstance(item, Axis) for factor in item.factors)
    for attribute in op.attributes:
        yield from (attribute.default, attribute.min, attribute.max, *attribute.choices)


class _Calls:
    """Random calls in the old op's layout, with attributes that both versions allow."""

    def __init__(self, old: Op, new: Op) -> None:
        self.old, self.new, self.random = old, new, random.Random(0)
        mentioned = [*_numbers_in(old), *_numbers_in(new)]
        integers = {abs(each) for each in mentioned if type(each) is int}
        self.sizes = sorted(
            {0, 1000, *(size for each in integers for size in (each - 1, each, each + 1, 2 * each))} - {-1}
        )
        floats = {float(each) for each in mentioned if type(each) in (int, float) and math.isfinite(each)}
        self.floats = sorted({0.0, *(value for each in floats for value in (each, each / 2, each * 2, -each - 1))})
        self.strings = sorted({"", *(each for each in mentioned if isinstance(each, str))})
        formulas = [each for op in (old, new) for each in (*op.requires, *(dim.formula for dim in op.dims)) if each]
        places = {item.at for op in (old, new) for tensor in op.tensors for item in tensor.shape}
        self.relevant = {*old.sizes, *new.sizes, *places, *(name for each in formulas for name in each.attributes)}
        items = [abs(part.value) for each in formulas for part in each.walk() if part.op == "item"]
        self.longest_list = min(max(items, default=0), 64) + 2

    def _size(self, is_plain: bool) -> int:
        return self.random.randint(1, 8) if is_plain or self.random.random() < 0.5 else self.random.choice(self.sizes)

    def _element(self, attribute: Attribute, is_plain: bool) -> Any:
        if attribute.choices or attribute.type == "bool":
            return self.random.choice(attribute.choices or (False, True))
        if attribute.type.startswith("int"):
            return self.random.choice([self._size(is_plain), self.random.randint(-4, 4)])
        return (
            self.random.choice(self.floats) if attribute.type.startswith("float") else self.random.choice(self.strings)
        )

    def _attribute(self, attribute: Attribute, is_plain: bool) -> Any:
        versions = [attribute, self.new.attribute(attribute.name) or attribute]
        length = next((each.length for each in versions if each.length is not None), None)
        is_list = attribute.type in ("ints", "floats", "strings")
        count = 1 if not is_list else self.random.randint(0, self.longest_list) if length is None else length
        elements = [self._element(attribute, is_plain) for _ in range(count)]
        if not all(accepts(version, each) for version in versions for each in elements):
            raise ValueError
        return tuple(elements) if is_list else elements[0]

    def draw(self, is_plain: bool) -> tuple[Shapes, dict[str, Any]]:
        """Raises ValueError if this draw is no call at all. A plain one is small, and so reads well."""
        op = self.old
        attributes = {
            each.name: self._attribute(each, is_plain) for each in op.attributes if each.name in self.relevant
        }
        lengths = {name: self.random.randint(0, _LONGEST_GROUP) for name in op.groups}
        groups = {name: [self._size(is_plain) for _ in range(length)] for name, length in lengths.items()}
        values: dict[str, Any] = {name: self._size(is_plain) for name in op.sizes}
        if self.random.random() < 0.2:
            # For conditions that want sizes to be equal.
            values = dict.fromkeys(values, self._size(is_plain))
        values |= {name: math.prod(sizes) for name, sizes in groups.items()} | attributes
        values = with_derived_sizes(op, values)
        tensors = [*op.inputs, *(each for each in op.inputs if each.variadic and self.random.random() < 0.5)]
        shapes = [
            None if each.omittable and self.random.random() < 0.3 else self._shape(each, values, groups, is_plain)
            for each in tensors
        ]
        if any(size < 0 for shape in shapes for size in shape or ()):
            raise ValueError
        return shapes, attributes

    def _shape(self, tensor: Tensor, values: dict[str, Any], groups: dict[str, list[int]], is_plain: bool) -> list[int]:
        shape: list[int] = []
        for item in tensor.shape:
            if isinstance(item, Axis):
                free = {name: self._size(is_plain) for name in item.names if name in self.old.dynamic}
                shape.append(
                    math.prod(each if isinstance(each, int) else (values | free)[each] for each in item.factors)
                )
            elif item.name in self.old.dynamic:
                shape += [self._size(is_plain) for _ in range(self.random.randint(0, _LONGEST_GROUP))]
            elif item.name == ELLIPSIS and self.old.form != "cpp" and self.random.random() < 0.3:
                shape += [self.random.choice([size, 1]) for size in groups[ELLIPSIS][self.random.randint(0, 1) :]]
            else:
                shape += groups[item.name]
        return shape


def _contradicts(old: list[int | None] | None, new: list[int | None] | None) -> bool:
    if old is None or new is None:
        return old is not None
    return len(old) != len(new) or any(a is not None and a != b for a, b in zip(old, new, strict=True))


def _show_shape(shape: list[int | None] | None) -> str:
    return "any" if shape is None else str(shape).replace("None", "dynamic")


def shape_change(old: Op, new: Op) -> Change:
    """For two rules that are written differently."""
    calls, accepted, is_tighter = _Calls(old, new), 0, False
    for attempt in range(_MOST_TRIES):
        try:
            inputs, attributes = calls.draw(is_plain=attempt < 200)
            before = _outputs(old, inputs, attributes)
        except ValueError:
            continue
        names = [*(each.name for each in old.inputs), *(each.name for each in old.inputs[-1:])]
        parts = [f"`{name}` {shape}" for name, shape in zip(names, inputs, strict=False) if shape is not None]
        call = ", ".join([*parts, *(f"{name} = {show(value)}" for name, value in attributes.items())]) or "any call"
        try:
            after = _outputs(new, inputs, attributes)
        except ValueError as error:
            refusal = str(error).removeprefix(f"{new.name}: ")
            return Change("breaking", f"its shapes are narrowed: {call} was accepted, and is now refused ({refusal})")
        for tensor, was, now in zip(new.outputs, before, after, strict=False):
            if _contradicts(was, now):
                reason = f"for {call} it was {_show_shape(was)}, and is now {_show_shape(now)}"
                return Change("breaking", f"the shape of output `{tensor.name}` changed: {reason}")
            is_tighter |= was != now
        if (accepted := accepted + 1) == _ENOUGH_CALLS:
            break

    if accepted < _FEW_CALLS:
        return Change("breaking", f"its shape rule changed, and only {accepted} valid calls were found to try it on")
    known = {formula_key(each, names) for names in ({}, names_by_position(old)) for each in old.requires}
    spellings: tuple[dict[str, str], ...] = ({}, names_by_position(new))
    added = [each for each in new.requires if known.isdisjoint(formula_key(each, names) for names in spellings)]
    evidence = f"all {accepted} old calls that were tried still work"
    if is_tighter:
        return Change("warning", f"an output's shape is no longer dynamic, so the kernel must agree; {evidence}")
    if added:
        return Change(
            "warning", f"it now requires {' and '.join(f'`{formula_text(each)}`' for each in added)}; {evidence}"
        )
    return Change("safe", f"its shapes are widened or rewritten; {evidence}")
