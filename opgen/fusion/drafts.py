"""Gives lifted math a signature: which sizes the inputs show, which are attributes, and what the kernel must check."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any, NamedTuple

from opgen.fusion.idioms import Called, respelt
from opgen.fusion.inference import MATH_DTYPES
from opgen.fusion.lifting import Lifted, Place
from opgen.fusion.matching.fitting import TOLERANCE
from opgen.fusion.rules.base import Dim, Layout, axes_in, need
from opgen.fusion.rules.pointwise import unwrapped
from opgen.fusion.sizes import ONE, Broadcast, Least, Size, as_size, exact_quotient, is_static, symbol, volume
from opgen.runtime.python.math.graph import walk, with_args
from opgen.runtime.python.math.nodes import Cast, Const, Index, Input, Math, Pointwise, Reduce, Scalar, Scan, Take
from opgen.runtime.python.model.formulas import Formula
from opgen.spec import limits

_FLOAT64_TOLERANCE = 1e-15


class Declared(NamedTuple):
    name: str
    dtype: str
    layout: Layout


@dataclass(frozen=True)
class Draft:
    """An op. With its names in a standard form, it is equal for groups that can share one."""

    inputs: tuple[Declared, ...]
    outputs: tuple[Declared, ...]
    values: tuple[Math, ...]
    given_sizes: tuple[str, ...]
    dims: tuple[tuple[str, Size], ...]
    requires: tuple[tuple[Size, Size], ...]

    @property
    def axes(self) -> list[str]:
        """In order of appearance, without the fixed ones."""
        found = [axis for each in self.inputs + self.outputs for axis in axes_in(each.layout)]
        found += [axis for node in walk(self.values) for axis in _axes_named_by(node)]
        return [axis for axis in dict.fromkeys(found) if not axis.isdigit()]

    def renamed(self, names: Mapping[str, str], numbers: Mapping[Math, Math]) -> Draft:
        """`numbers` puts attributes in the place of constants, or the reverse."""

        def name(old: str) -> str:
            return names.get(old, old)

        def tensors(declared: Iterable[Declared]) -> tuple[Declared, ...]:
            return tuple(Declared(name(a), b, tuple(tuple(map(name, dim)) for dim in c)) for a, b, c in declared)

        symbols = {symbol(old): symbol(new) for old, new in names.items()}
        done: dict[Math, Math] = {}
        for node in walk(self.values):
            done[node] = numbers.get(node) or _with_names(with_args(node, done.__getitem__), name)
        return Draft(
            tensors(self.inputs),
            tensors(self.outputs),
            tuple(done[each] for each in self.values),
            tuple(map(name, self.given_sizes)),
            tuple((name(axis), size.xreplace(symbols)) for axis, size in self.dims),
            tuple((a.xreplace(symbols), b.xreplace(symbols)) for a, b in self.requires),
        )


def _axes_named_by(node: Any) -> Sequence[str]:
    match node:
        case Index(axis) | Scan(axis):
            return [axis]
        case Scalar(Formula("size", value=axis)):
            return [axis]
        case Take(along=axes) | Reduce(over=axes) | Called(over=axes):
            return axes
    return []


def _with_names(node: Any, name: Callable[[str], str]) -> Any:
    match node:
        case Input(own, kind, stored):
            return Input(name(own), kind, tuple(map(name, stored)))
        case Index() | Scan():
            return replace(node, axis=name(node.axis))
        case Scalar(formula):
            return Scalar(replace(formula, value=name(formula.value)))
        case Take():
            return replace(node, along=tuple(map(name, node.along)))
        case Reduce() | Called():
            return replace(node, over=tuple(sorted(map(name, node.over))))
    return node


def float_attribute(name: str) -> Math:
    return Scalar(Formula("attribute", "float", value=name))


class Drafted(NamedTuple):
    draft: Draft
    inputs: list[str]
    sizes: dict[str, Size]
    """Of each axis, in the model."""
    numbers: dict[str, float]
    """Constants, which become attributes if they differ between groups."""


def drafted(lifted: Lifted) -> Drafted:
    facts = lifted.model.facts
    dtypes = {place: facts[place.tensor].dtype or "" for place in lifted.values}
    is_double = "float64" in dtypes.values()
    stored = [_as_stored(lifted.values[place], dtypes[place]) for place in lifted.outputs]
    values = respelt(stored, _FLOAT64_TOLERANCE if is_double else TOLERANCE)
    read = {node.name: lifted.inputs[node] for node in walk(values) if isinstance(node, Input)}
    inputs = tuple(Declared(name, dtypes[place], place.layout) for name, place in read.items())
    outputs = tuple(Declared(f"y{at}", dtypes[place], place.layout) for at, place in enumerate(lifted.outputs))
    draft = Draft(inputs, outputs, tuple(values), (), (), ())
    signature = _Signature(lifted, draft.axes, list(read.values()))
    places = signature.inputs
    witnesses = (
        Declared(f"w{at}", facts[it.tensor].dtype or "", it.layout) for at, it in enumerate(places[len(read) :])
    )
    draft = Draft((*inputs, *witnesses), outputs, draft.values, *signature.declarations())
    tensors = draft.inputs + outputs
    # NumPy cannot carry a bfloat16 to the runtime, so a group that has one at its edge could not be checked.
    need(places and len(tensors) <= limits.DECLARATIONS and all(each.dtype != "bfloat16" for each in tensors))
    axes = {axis: f"A{at:02}" for at, axis in enumerate(draft.axes)}
    names = axes | {each.name: f"x{at}" for at, each in enumerate(draft.inputs)}
    numbers = {} if is_double else {each: f"c{at}" for at, each in enumerate(_tunable(values))}
    return Drafted(
        draft.renamed(names, {each: float_attribute(name) for each, name in numbers.items()}),
        [place.tensor for place in places],
        {name: lifted.axes.size_of(axis) for axis, name in axes.items()},
        {name: float(each.value) for each, name in numbers.items()},
    )


def _as_stored(value: Math, dtype: str) -> Math:
    is_rounding = isinstance(value, Cast) and value.dtype == dtype and value.value.kind == value.kind == "float"
    return value.args[0] if is_rounding else unwrapped(value, dtype)


def _tunable(values: Sequence[Math]) -> list[Const]:
    """The compiler makes use of knowing 0, 1, an infinity and an exponent."""
    nodes = walk(values)
    exponents = {each.args[1] for each in nodes if isinstance(each, Pointwise) and each.function == "power"}
    floats = (each for each in nodes if isinstance(each, Const) and each.kind == "float" and each not in exponents)
    return [each for each in floats if isfinite(each.value) and each.value not in (0, 1)]


class _Signature:
    """Every size that the nodes would give a tensor is proved from what the kernel checks, or is required."""

    def __init__(self, lifted: Lifted, used: list[str], inputs: list[Place]) -> None:
        self._axes, self._model, self.inputs = lifted.axes, lifted.model, inputs
        self._dynamic = [axis for axis in used if not is_static(self._axes.size_of(axis))]
        self._dims = {axis: self._axes.size_of(axis) for axis in used if axis in self._axes.pinned - set(self._dynamic)}
        self._given = self._attributes([axis for axis in used if axis not in self._dynamic])
        self._formulas: dict[Size, Size] = {}
        """A size of the model's, in the op's axes."""
        self._shown: set[str] = set()
        for place in inputs:
            self._learn(place)
        for axis in self._dynamic:
            formula = None if axis in self._shown else self._formula(self._axes.size_of(axis))
            if axis not in self._shown:
                self._dims[axis] = formula
        checked = set(self._sized_dims(inputs))
        self._requires: dict[tuple[Size, Size], None] = {}
        for size, dim in self._sized_dims(lifted.values):
            if (size, dim) not in checked and as_size((a := self._formula(size)) - (b := self._volume(dim))) != 0:
                self._requires[a, b] = None
        self._requires |= {(Least(self._formula(size), ONE), ONE): None for size in lifted.nonzero}

    def declarations(self) -> tuple[tuple[str, ...], tuple[tuple[str, Size], ...], tuple[tuple[Size, Size], ...]]:
        return tuple(self._given), tuple(self._dims.items()), tuple(self._requires)

    def _sized_dims(self, places: Iterable[Place]) -> list[tuple[Size, Dim]]:
        return [pair for each in places for pair in zip(self._model.shape(each.tensor), each.layout, strict=True)]

    def _attributes(self, static: list[str]) -> list[str]:
        dims = [dim for size, dim in self._sized_dims(self.inputs) if is_static(size)]
        unknown, given = [axis for axis in static if axis not in self._dims], []
        while unknown:
            alone = (found[0] for dim in dims if len(found := [axis for axis in dim if axis in unknown]) == 1)
            if (axis := next(alone, None)) is None:
                given.append(axis := unknown[0])
            unknown.remove(axis)
        return given

    def _learn(self, place: Place) -> None:
        for size, dim in self._sized_dims([place]):
            dynamic = [axis for axis in dim if not is_static(self._axes.size_of(axis))]
            # Of two, one would be found by dividing by the other, which may be 0.
            if not is_static(size) and len(dynamic) < 2:
                self._shown.update(dynamic)
                self._formulas.setdefault(size, self._volume(dim))
                rest = volume(self._axes.size_of(axis) for axis in dim if axis not in dynamic)
                if dynamic and (own := exact_quotient(size, rest)) is not None:
                    self._formulas.setdefault(own, symbol(dynamic[0]))

    def _volume(self, dim: Dim) -> Size:
        def size(axis: str) -> Size:
            if axis in self._shown:
                return symbol(axis)
            return self._formula(self._axes.size_of(axis))

        return volume(map(size, dim))

    def _formula(self, size: Size) -> Size:
        if is_static(size) or size in self._formulas:
            return self._formulas.get(size, size)
        if isinstance(size, Broadcast):
            # The inputs' own sizes may be such, and then their many parts need no other source.
            known = [each for each in self._formulas if Broadcast(size, each) == size]
            covered = {part for each in known for part in (each.args if isinstance(each, Broadcast) else [each])}
            return Broadcast(*map(self._formula, [*known, *(each for each in size.args if each not in covered)]))
        if not size.is_Symbol:
            return as_size(size.func(*map(self._formula, size.args)))
        self._witness(self._model.samples.origins[size][0])
        return self._formulas[size]

    def _witness(self, tensor: str) -> None:
        """An input that is there only for its shape."""
        need(self._model.facts[tensor].dtype in MATH_DTYPES)
        layout: list[Dim] = []
        for size in self._model.shape(tensor):
            unseen = (axis for axis in self._dynamic if axis not in {*self._shown, *self._dims, *axes_in(layout)})
            own = next((axis for axis in unseen if self._axes.size_of(axis) == size), None)
            layout.append(() if size == 1 else (own or self._axes.new(size, "witness"),))
        self.inputs.append(Place(tensor, tuple(layout)))
        for size, dim in self._sized_dims(self.inputs[-1:]):
            if not is_static(size):
                self._shown.update(dim)
                self._formulas.setdefault(size, symbol(dim[0]))
