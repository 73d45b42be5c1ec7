"""Hands the arguments of a replaced torch op to the inputs and attributes of the op that replaces it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..model import attribute_checks
from ..model.dtypes import DTYPES
from ..model.op import Op
from ..model.tensors import Tensor
from ..shapes.sizes import Symbol
from . import private as torch_private
from .errors import OpError, as_op_error

_INTEGERS = ("int", "Optional[int]")
_INTEGER_LISTS = ("List[int]", "Optional[List[int]]")
_SCALARS = ("number", "Optional[number]")
_FLOATS = ("float", "Optional[float]")


@dataclass(frozen=True)
class TensorType:
    """What an exporter knows of a tensor. None is unknown, and a size is an int or a `Symbol`."""

    dtype: str | None
    shape: list[Any] | None


TypeOf = Callable[[Any], TensorType | None]
"""Gives None for what is no tensor."""


@dataclass(frozen=True)
class Computed:
    """A number that the model computes as it runs, as from a size. Or a whole list of them."""

    value: Any
    kind: str
    is_list: bool = False


@dataclass(frozen=True)
class Numbers:
    """An argument that is no tensor in torch, and that the exporter must make into one."""

    items: list[Any]
    """Python's numbers, and `Computed` ones."""
    is_list: bool
    dtype: str = ""

    @property
    def type(self) -> TensorType:
        is_counted = not any(isinstance(each, Computed) and each.is_list for each in self.items)
        return TensorType(self.dtype, [len(self.items) if is_counted else Symbol()] if self.is_list else [])


def arguments_of_inputs(op: Op, overload: Any) -> dict[str, int]:
    """For each argument that meets an input, its position.

    Numbers match by name. Tensors take the other inputs in order, and so does a Scalar that has no default.
    """
    arguments = torch_private.schema_of(overload).arguments
    names = {key: position for position, each in enumerate(op.inputs) for key in (each.name, each.parameter)}
    numbers = (*_INTEGERS, *_INTEGER_LISTS, *_SCALARS, *_FLOATS)
    found = {each.name: names[each.name] for each in arguments if each.name in names and str(each.type) in numbers}
    free = [position for position in range(len(op.inputs)) if position not in found.values()]
    attributes = {key for each in op.attributes for key in (each.name, each.parameter)}
    for argument in arguments:
        is_loose = str(argument.type) in _SCALARS and not argument.has_default_value()
        if free and ("Tensor" in str(argument.type) or (is_loose and argument.name not in {*found, *attributes})):
            found[argument.name] = free.pop(0)
    return found


def bind(op: Op, overload: Any, given: Mapping[str, Any], type_of: TypeOf) -> tuple[list[Any], dict[str, Any]]:
    """Attributes match by name. An argument that meets nothing must be at its default."""
    names = {key: attribute.name for attribute in op.attributes for key in (attribute.name, attribute.parameter)}
    positions, slots, values = arguments_of_inputs(op, overload), dict[int, list[Any]](), {}
    for argument in torch_private.schema_of(overload).arguments:
        value = given.get(argument.name, argument.default_value)
        if argument.name in positions:
            position = positions[argument.name]
            slots[position] = _tensors(op.inputs[position], str(argument.type), value)
        elif argument.name in names:
            values[names[argument.name]] = value
        elif type_of(value) or not argument.has_default_value() or value != argument.default_value:
            raise OpError(f"the op cannot be called with this `{argument.name}`, which must be at its default")
    inputs = [each for position in range(max(slots, default=-1) + 1) for each in slots.get(position, [None])]
    if len(inputs) > len(op.inputs) and not op.inputs[-1].variadic:
        raise OpError(f"it has {len(inputs)} tensors, and the op takes {len(op.inputs)}")
    inputs += [None] * (len(op.inputs) - len(inputs))
    for position, value in enumerate(inputs):
        tensor = op.input_at(position)
        if value is None and not tensor.omittable:
            raise OpError(f"input '{tensor.name}' is required, but is missing")
        if value is not None and not isinstance(value, Numbers) and not type_of(value):
            raise OpError(f"input '{tensor.name}' must be a plain tensor, but is a number or another value")
    with as_op_error():
        values = attribute_checks.resolve(op, values)
    return _with_dtypes(op, inputs, values, type_of), values


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Computed)


def _tensors(tensor: Tensor, kind: str, value: Any) -> list[Any]:
    if "Tensor" in kind:
        # Torch also takes a number for a tensor.
        if _is_number(value) and not tensor.shape:
            return [Numbers([value], is_list=False)]
        return list(value) if isinstance(value, list | tuple) else [value]
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not all(map(_is_number, items)):
        return [value]
    has_one_axis = len(tensor.shape) == 1 and not tensor.groups
    return [Numbers(items, kind in _INTEGER_LISTS or (kind in _INTEGERS and has_one_axis))]


def _with_dtypes(op: Op, inputs: list[Any], values: Mapping[str, Any], type_of: TypeOf) -> list[Any]:
    """Numbers take the dtype of the tensors of their type variable, or else the first that holds them."""
    settled = {variable: values[each.name] for variable, each in op.choosers.items()}
    for position, each in enumerate(inputs):
        if each is not None and not isinstance(each, Numbers) and (found := type_of(each)) and found.dtype:
            settled.setdefault(op.input_at(position).dtype, found.dtype)

    def typed(tensor: Tensor, numbers: Numbers) -> Numbers:
        allowed = [settled[tensor.dtype]] if tensor.dtype in settled else op.dtype_names(tensor)
        dtype = next((name for name in allowed if all(_holds(name, each) for each in numbers.items)), None)
        if dtype is None:
            raise OpError(f"input '{tensor.name}' is {' or '.join(allowed)}, which cannot hold this number")
        return replace(numbers, dtype=settled.setdefault(tensor.dtype, dtype))

    return [typed(op.input_at(at), each) if isinstance(each, Numbers) else each for at, each in enumerate(inputs)]


def _holds(dtype: str, number: Any) -> bool:
    if dtype not in DTYPES:
        return False
    if isinstance(number, Computed):
        return DTYPES[dtype].kind in ("float", number.kind)
    return DTYPES[dtype].holds(number)
