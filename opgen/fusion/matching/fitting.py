"""Turns matched math into a call: finds tensors whose axes fit the op's types, and solves for its attributes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from opgen.fusion.lifting import Lifted, Place
from opgen.fusion.matching.patterns import Pattern, number_of
from opgen.fusion.matching.unify import Binding, is_close
from opgen.fusion.rules.base import Dim, Layout
from opgen.fusion.sizes import Shape, is_static, volume
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Input, Math
from opgen.runtime.python.model import attribute_checks
from opgen.runtime.python.shapes.rule import ShapeRule
from opgen.spec.model import ELLIPSIS, Axis, Group, Tensor

# A constant of the model is a float32.
TOLERANCE = 2e-6
_MOST_CHOICES = 4096
Meaning = dict[str, Any]
"""The lifted axes that each of the op's stands for: a dim, or a group's layout. Also each `@` attribute's value."""


class Fit(NamedTuple):
    tensors: dict[str, str]
    """The model's name for each of the op's tensors that is there."""
    attributes: dict[str, Any]
    expanded: dict[str, Shape]
    """Inputs that the model broadcasts, and that the op takes whole."""


class Misfit(Exception):
    """Its text completes "the math is the same, but"."""


def _pieces(items: Sequence[Any], count: int) -> Iterator[list[Any]]:
    """Each way to cut them into so many stretches, with long first ones first."""
    for cuts in reversed(list(itertools.combinations_with_replacement(range(len(items) + 1), count - 1))):
        yield [items[start:end] for start, end in itertools.pairwise([0, *cuts, len(items)])]


def _flat(meant: Any) -> Dim:
    return tuple(axis for each in meant for axis in ([each] if isinstance(each, str) else each))


def _broadcasts(layout: Layout, whole: Layout) -> bool:
    pairs = zip(reversed(layout), reversed(whole), strict=False)
    return len(layout) <= len(whole) and all(own in ((), dim) for own, dim in pairs)


class Fitting:
    def __init__(self, pattern: Pattern, lifted: Lifted, places: Mapping[Math, list[Place]], binding: Binding) -> None:
        self._pattern, self._op, self._lifted, self._binding = pattern, pattern.op, lifted, binding
        self._facts = lifted.model.facts
        self._candidates: list[tuple[Tensor, list[Place]]] = []
        main, *others = sorted(pattern.outputs, key=lambda name: -len(walk([pattern.outputs[name]])))
        self._candidates.append((self._op.tensor(main), lifted.outputs))
        inputs = [each for each in walk(pattern.outputs.values()) if isinstance(each, Input)]
        if not all(each in binding.values for each in inputs):
            raise Misfit("the op has other outputs, from other inputs")
        for each in sorted(inputs, key=lambda each: (self._op.tensor(each.name).omittable, -len(each.axes))):
            self._candidates.append((self._op.tensor(each.name), places[binding.values[each]]))
        self._others = {
            name: places.get(found, []) for name in others if (found := binding.values.get(pattern.outputs[name]))
        }

    def fit(self) -> Fit:
        problem = Misfit("no tensors there have the op's layouts")
        choices = itertools.islice(self._choices(self._candidates, {}, {}), _MOST_CHOICES)
        # With fewer axes, the op reads what the model would repeat first.
        for meaning, chosen in sorted(choices, key=lambda it: sum(len(_flat(each.layout)) for each in it[1].values())):
            try:
                return self._call(meaning, chosen)
            except Misfit as misfit:
                problem = misfit
        raise problem

    def _choices(
        self, candidates: list[tuple[Tensor, list[Place]]], meaning: Meaning, chosen: dict[Tensor, Place]
    ) -> Iterator[tuple[Meaning, dict[Tensor, Place]]]:
        """The earliest tensor that has a value comes first, so that the op absorbs the most moves."""
        if not candidates:
            yield meaning, chosen
            return
        (tensor, places), *rest = candidates
        for place in places:
            for more in self._meanings(tensor.shape, place.layout, meaning, 0):
                yield from self._choices(rest, more, chosen | {tensor: place})
        if tensor.omittable and (whole := self._layout_of(tensor, meaning)) is not None:
            for place in places:
                if _broadcasts(place.layout, whole):
                    yield from self._choices(rest, meaning, chosen | {tensor: Place(place.tensor, whole)})

    def _layout_of(self, tensor: Tensor, meaning: Meaning) -> Layout | None:
        if not meaning.keys() >= set(tensor.axes):
            return None
        dims: list[Dim] = []
        for item in tensor.shape:
            if isinstance(item, Group):
                dims += meaning[item.name]
            else:
                dims.append(_flat([meaning.get(str(each), ()) for each in item.factors]))
        return tuple(dims)

    def _meanings(self, items: Sequence[Axis | Group], dims: Layout, meaning: Meaning, at: int) -> Iterator[Meaning]:
        if not items:
            yield from [meaning] * (not dims)
            return
        item = items[0]
        if item.at and (meaning := {item.at: at} | meaning)[item.at] != at:
            return
        if isinstance(item, Group):
            for count in range(len(dims) + 1):
                known = meaning.get(item.name, dims[:count])
                if known == dims[:count] or (item.name == ELLIPSIS and _broadcasts(dims[:count], known)):
                    yield from self._meanings(items[1:], dims[count:], meaning | {item.name: known}, at + count)
            return
        for pieces in _pieces(dims[0], len(item.factors)) if dims else ():
            pairs = list(zip(item.factors, pieces, strict=True))
            if all(meaning.get(str(factor), dim) == dim for factor, dim in pairs) and all(
                self._size(dim) == factor for factor, dim in pairs if isinstance(factor, int)
            ):
                more = meaning | {str(factor): dim for factor, dim in pairs}
                yield from self._meanings(items[1:], dims[1:], more, at + 1)

    def _size(self, meant: Any) -> Any:
        return volume(map(self._lifted.axes.size_of, _flat(meant)))

    def _call(self, meaning: Meaning, chosen: dict[Tensor, Place]) -> Fit:
        op, model = self._op, self._lifted.model
        for ours, theirs in self._binding.axes:
            if not meaning.keys() >= ours or set(_flat([_flat(meaning[axis]) for axis in ours])) != theirs:
                raise Misfit("it runs along other axes")
        for node in walk(self._pattern.outputs.values()):
            if len(axes := _flat([_flat(meaning.get(axis, ())) for axis in node.axes])) > len(set(axes)):
                raise Misfit("two of the op's axes are one there")
        expanded = {}
        for tensor, place in chosen.items():
            if place not in self._lifted.values:
                expanded[tensor.name] = tuple(map(self._size, place.layout))
        tensors = {tensor.name: place.tensor for tensor, place in chosen.items()}
        for name, places in self._others.items():
            whole = self._layout_of(op.tensor(name), meaning)
            if found := [place.tensor for place in places if place.layout == whole]:
                tensors[name] = found[0]
        attributes = self._attributes(meaning)
        for tensor in (each for each in op.tensors if each.name in tensors and each.dtype in op.choosers):
            attributes[op.choosers[tensor.dtype].name] = self._facts[tensors[tensor.name]].dtype
        shapes = {name: model.samples.shape(expanded.get(name) or model.shape(own)) for name, own in tensors.items()}
        try:
            values = attribute_checks.resolve(op, attributes)
            dtypes = (self._facts[tensors[it.name]].dtype if it.name in tensors else None for it in op.inputs)
            signature = op.signature_for(dtypes, values)
            rule = ShapeRule(op, [shapes.get(each.name) for each in op.inputs], values)
        except (TypeError, ValueError) as error:
            raise Misfit(str(error)) from None
        for output in (each for each in op.outputs if each.name in tensors):
            there = self._facts[tensors[output.name]].dtype, list(shapes[output.name])
            if (signature.dtype(output), rule.shape_of(output)) != there:
                raise Misfit(f"`{output.name}` has another dtype or shape there")
        return Fit(tensors, attributes, expanded)

    def _attributes(self, meaning: Meaning) -> dict[str, Any]:
        op = self._op
        sizes = {name: meant if isinstance(meant, int) else self._size(meant) for name, meant in meaning.items()}
        known = {number_of(op, name): sympy.sympify(size) for name, size in sizes.items() if not name.isdigit()}
        for name, formula in op.size_formulas.items():
            if formula.op == "attribute" and name in sizes:
                known.setdefault(number_of(op, formula.value), sizes[name])
        own = {number_of(op, each.name): each for each in op.attributes}
        for wanted, found in sorted(self._binding.equations, key=lambda pair: len(pair[0].free_symbols)):
            wanted = wanted.xreplace(known)
            if len(unknown := wanted.free_symbols & own.keys()) == 1:
                solutions = [each for each in sympy.solve(wanted - found, *unknown) if each.is_number and each.is_real]
                known |= dict(zip(unknown, sorted(solutions, reverse=True), strict=False))
        for name, each in own.items():
            if isinstance(default := self._pattern.attributes.get(each.name, each.default), int | float):
                known.setdefault(name, sympy.sympify(float(default)))
        for wanted, found in self._binding.equations:
            if not is_close(wanted.xreplace(known), found, TOLERANCE):
                raise Misfit(f"the op has {sympy.N(wanted, 7)} where the model has {sympy.N(found, 7)}")
        if any(is_close(a.xreplace(known), b, 0) for a, b in self._pattern.unequal):
            raise Misfit("the attribute's value would mean something else")
        attributes = dict(self._pattern.attributes)
        for name, each in own.items():
            if each.name not in attributes and name in known:
                if not known[name].is_number or (each.type == "int" and not is_static(sympy.nsimplify(known[name]))):
                    raise Misfit(f"`{each.name}` would have to be {known[name]}")
                attributes[each.name] = int(known[name]) if each.type == "int" else float(known[name])
        return attributes
