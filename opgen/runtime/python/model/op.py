"""An op as data. One definition drives its checks, its shape inference and each of its forms."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from .attributes import Attribute
from .dtypes import DTYPES, NOT_IN_TORCH, Combination, DType
from .formulas import Formula
from .names import code_name, snake_case
from .tensors import Axis, Tensor

if TYPE_CHECKING:
    from ..math import nodes


class Dim(NamedTuple):
    name: str
    formula: Formula | None
    """None for a `dynamic` size."""


class ShapePlan(NamedTuple):
    """The order in which an op's sizes are found."""

    placing: tuple[int, ...] = ()
    """The required inputs, ordered so that each one's groups can be told apart."""
    steps: tuple[tuple[int, int] | str, ...] = ()
    """An axis to read or check, as (input, position in its type), or the name of a `dims` formula to evaluate."""


class Math(NamedTuple):
    """An op's math in one type combination."""

    float_type: str
    build: Callable[[], Sequence[nodes.Math]]


class Signature(NamedTuple):
    """One type combination by its dtypes' names, with its math if there is any."""

    types: Mapping[str, str]
    float_type: str = "float32"
    math: Callable[[], Sequence[nodes.Math]] | None = None

    def dtype(self, tensor: Tensor) -> str:
        return self.types.get(tensor.dtype, tensor.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    name: str
    domain: str
    version: int
    form: Literal["compute", "cpp", "external"]
    doc: str = ""
    types: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    attributes: tuple[Attribute, ...] = ()
    dims: tuple[Dim, ...] = ()
    requires: tuple[Formula, ...] = ()
    plan: ShapePlan = ShapePlan()
    body_sizes: tuple[str, ...] = ()
    """Int attributes that only `compute` uses as axes."""
    replaces: tuple[str, ...] = ()
    """Overloads of torch's."""
    has_state: bool = False
    """Whether it has a `prepare`."""
    backward: str | None = None
    """The name of the op that gives its gradient in torch."""
    math: tuple[Math, ...] = ()
    """One for each of `combinations`. An op has none until its `compute` has been checked."""

    @property
    def snake_name(self) -> str:
        return snake_case(self.name)

    @cached_property
    def function_name(self) -> str:
        return code_name(self.snake_name)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs

    @cached_property
    def groups(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for tensor in self.tensors for name in tensor.groups))

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        """Every named size and group, `...` and the attributes that are sizes among them."""
        on_tensors = (
            name
            for tensor in self.tensors
            for item in tensor.shape
            for name in (item.names if isinstance(item, Axis) else (item.name,))
        )
        return tuple(dict.fromkeys([*on_tensors, *(dim.name for dim in self.dims), *self.body_sizes]))

    @cached_property
    def dynamic(self) -> frozenset[str]:
        return frozenset(dim.name for dim in self.dims if dim.formula is None)

    @cached_property
    def size_formulas(self) -> dict[str, Formula]:
        """Of the sizes that are attributes, and then of those under `dims`."""
        formulas = {name: Formula("attribute", "int", value=name) for name in self.sizes if self.attribute(name)}
        return formulas | {dim.name: dim.formula for dim in self.dims if dim.formula}

    @cached_property
    def combinations(self) -> list[Combination]:
        return [dict(zip(self.types, dtypes, strict=True)) for dtypes in itertools.product(*self.types.values())]

    @cached_property
    def signatures(self) -> list[Signature]:
        """One for each of `combinations`."""
        named = [{name: dtype.name for name, dtype in each.items()} for each in self.combinations]
        if not self.math:
            return [Signature(types) for types in named]
        return [Signature(types, math.float_type, math.build) for types, math in zip(named, self.math, strict=True)]

    @property
    def has_torch_form(self) -> bool:
        """Torch has no tensors of strings or of 4 bits, and no node that could say how many outputs to make."""
        lacks_a_dtype = any(set(self.dtype_names(tensor)).issubset(NOT_IN_TORCH) for tensor in self.tensors)
        is_uncounted = self.parts is not None and self.parts.count is None
        return not (lacks_a_dtype or is_uncounted) and all(attribute.dtype != "string" for attribute in self.attributes)

    @property
    def parts(self) -> Tensor | None:
        """The variadic output."""
        return self.outputs[-1] if self.outputs and self.outputs[-1].variadic else None

    @cached_property
    def choosers(self) -> dict[str, Attribute]:
        """The `dtype` attributes, by the type variable that each chooses."""
        return {attribute.of: attribute for attribute in self.attributes if attribute.of}

    def dtypes_of(self, tensor: Tensor) -> tuple[DType, ...]:
        return self.types.get(tensor.dtype) or (DTYPES[tensor.dtype],)

    def dtype_names(self, tensor: Tensor) -> list[str]:
        return [dtype.name for dtype in self.dtypes_of(tensor)]

    def tensor(self, name: str) -> Tensor:
        return next(tensor for tensor in self.tensors if tensor.name == name)

    def attribute(self, name: str) -> Attribute | None:
        return next((attribute for attribute in self.attributes if attribute.name == name), None)

    def input_at(self, position: int) -> Tensor:
        """The last input stands for every tensor of a variadic."""
        return self.inputs[min(position, len(self.inputs) - 1)]

    def output_at(self, position: int) -> Tensor:
        return self.outputs[min(position, len(self.outputs) - 1)]

    def signature_for(self, dtypes: Iterable[str | None], attributes: Mapping[str, Any]) -> Signature:
        """The combination for these dtypes of the inputs, where None is an omitted one, and checked attributes."""
        chosen = {name: (attributes[each.name], f"attribute '{each.name}'") for name, each in self.choosers.items()}
        for position, dtype in enumerate(dtypes):
            tensor = self.input_at(position)
            if dtype is None:
                continue
            if dtype not in (allowed := self.dtype_names(tensor)):
                wanted = allowed[0] if len(allowed) == 1 else f"one of {', '.join(allowed)}"
                raise TypeError(f"{self.name}: input '{tensor.name}' must be {wanted}, but is {dtype}")
            first, source = chosen.setdefault(tensor.dtype, (dtype, f"'{tensor.name}'"))
            if first != dtype:
                raise TypeError(
                    f"{self.name}: input '{tensor.name}' must be {first}, as {source} is, but is {dtype}"
                    f" (both are {tensor.dtype}: one of {', '.join(allowed)})"
                )
        matching = (
            each for each in self.signatures if all(each.types.get(key, key) == chosen[key][0] for key in chosen)
        )
        return next(matching)
