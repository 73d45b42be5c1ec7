"""How an op's inputs and attributes travel through torch's dispatcher.

All travel by position, since torch gives meanings of its own to keywords such as `dtype`, `device` and `out`.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..model import attribute_checks
from ..model.dtypes import DTYPES, NOT_IN_TORCH, array_spelling, kind_of, name_of_dtype, own_spelling
from ..model.op import Op
from . import memory as torch_memory
from . import private as torch_private
from .errors import OpError, as_op_error

# As a `bool`, 2 would become True unchecked. The TorchScript tracer cannot record a `str[]`.
_SCHEMA_TYPES = {"bool": "int", "string": "str", "ints": "int[]", "floats": "float[]", "strings": "str"}
_SCHEMA_TYPES |= {"dtype": "ScalarType"}
# Torch 2.9 cannot compile `isinstance` with a union of types.
_LISTS = (list, tuple)


def dtype_name(dtype: torch.dtype) -> str:
    return own_spelling(str(dtype))


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, array_spelling(name))
    return dtype


def schema(op: Op) -> str:
    """Every attribute is optional: None stands for its default, and the op itself names one that is missing."""
    arguments = []
    for position, tensor in enumerate(op.inputs):
        may_be_left_off = all(later.omittable for later in op.inputs[position:])
        kind = "Tensor[]" if tensor.variadic else "Tensor?" if tensor.omittable else "Tensor"
        default = "=None" if may_be_left_off else ""
        arguments.append(f"{kind} {tensor.parameter}{default}")
    for attribute in op.attributes:
        if attribute.type == "tensor":
            element = "float" if attribute.dtype and kind_of(attribute.dtype) == "float" else "int"
            arguments += [f"{element}[]? {attribute.parameter}=None", f"int[]? _{attribute.parameter}_shape=None"]
        else:
            arguments.append(f"{_SCHEMA_TYPES.get(attribute.type, attribute.type)}? {attribute.parameter}=None")
    kinds = ["Tensor[]" if tensor.variadic else "Tensor" for tensor in op.outputs]
    results = kinds[0] if len(kinds) == 1 else f"({', '.join(kinds)})"
    return f"{op.function_name}({', '.join(arguments)}) -> {results}"


def tensor_list(tensors: Sequence[Any]) -> list[Any]:
    """A variadic may be given as several tensors, or as one list of them."""
    return list(tensors[0] if len(tensors) == 1 and isinstance(tensors[0], _LISTS) else tensors)


def tensor_attribute(value: Any) -> tuple[Any, Any]:
    """A schema cannot hold a constant tensor, so one travels as its elements and its shape."""
    if value is None or torch_memory.fault(value):
        # The op refuses it, by name.
        return value, None
    if hasattr(value, "tolist"):
        return value.reshape(-1).tolist(), [int(size) for size in value.shape]
    shape, items = [], [value]
    while items and all(isinstance(row, _LISTS) and len(row) == len(items[0]) for row in items):
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return items, shape


def strings_attribute(value: Any) -> str | None:
    """A list of strings travels as its text in Python."""
    if value is None:
        return None
    return repr([str(item) if isinstance(item, str) else item for item in value] if _is_list(value) else value)


def dtype_attribute(value: Any) -> Any:
    """To the dispatcher a number would be one of torch's own codes, so a name or an ONNX code becomes a dtype."""
    if value is None or isinstance(value, torch.dtype):
        return value
    try:
        name = name_of_dtype(value)
    except TypeError:
        return value
    # The op refuses any other by name.
    return torch_dtype(name) if name in DTYPES and name not in NOT_IN_TORCH else name


def packed_outputs(op: Op, outputs: Sequence[Any]) -> Any:
    """As the op returns them, from one for each tensor. Those of a variadic are a list."""
    if op.parts:
        outputs = [*outputs[: len(op.outputs) - 1], list(outputs[len(op.outputs) - 1 :])]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def flat_outputs(op: Op, result: Any) -> list[Any]:
    """The reverse of `packed_outputs`."""
    outputs = list(result) if len(op.outputs) > 1 else [result]
    return [*outputs[:-1], *outputs[-1]] if op.parts else outputs


def _is_list(value: Any) -> bool:
    return not isinstance(value, (str, bytes)) and hasattr(value, "__iter__")


def flat_inputs(op: Op, arguments: Sequence[Any]) -> list[Any]:
    """One for each input, and for each tensor of a variadic. The dispatcher drops trailing defaults."""
    inputs = list(arguments[: len(op.inputs)])
    if op.inputs and op.inputs[-1].variadic:
        return [*inputs[:-1], *(inputs[-1] or [None])]
    return inputs + [None] * (len(op.inputs) - len(inputs))


def check_attribute_memory(op: Op, arguments: Sequence[Any]) -> None:
    """Before anything reads a tensor that was given as an attribute."""
    packed = iter(arguments[len(op.inputs) :])
    for attribute in op.attributes:
        if isinstance(value := next(packed, None), (torch.Tensor, list, tuple)):
            torch_memory.check(op, f"attribute '{attribute.name}'", value)
        if attribute.type == "tensor":
            next(packed, None)


def attribute_values(op: Op, arguments: Sequence[Any]) -> dict[str, Any]:
    """Checked, from all of a call's arguments."""
    check_attribute_memory(op, arguments)
    packed, given = iter(arguments[len(op.inputs) :]), {}
    for attribute in op.attributes:
        value = next(packed, None)
        # What cannot be unpacked stays as it is, and is refused below.
        with contextlib.suppress(TypeError, ValueError, SyntaxError):
            if attribute.type == "strings":
                value = ast.literal_eval(value or "None")
            if attribute.type == "tensor" and (shape := next(packed, None)) is not None:
                import numpy as np

                value = np.reshape(np.array(value), shape)
        given[attribute.name] = value
    with as_op_error():
        values = attribute_checks.resolve(op, given)
    for attribute in op.choosers.values():
        if (dtype := values[attribute.name]) in NOT_IN_TORCH:
            raise OpError(f"{op.name}: attribute '{attribute.name}' is {dtype}, of which torch has no tensors")
    return values


def attribute_arguments(op: Op, values: Mapping[str, Any]) -> list[Any]:
    """The reverse of `attribute_values`."""
    packed: list[Any] = []
    for attribute in op.attributes:
        value = values[attribute.name]
        if attribute.type == "tensor":
            packed += tensor_attribute(value)
        elif attribute.type == "dtype":
            packed.append(dtype_attribute(value))
        else:
            packed.append(strings_attribute(value) if attribute.type == "strings" else value)
    return packed


def explain(op: Op, arguments: Sequence[Any]) -> None:
    """After a failed call: the dispatcher refuses an argument of the wrong type before the op can name it."""
    for position, given in enumerate(flat_inputs(op, arguments)):
        if given is not None and not isinstance(given, torch.Tensor):
            name = op.input_at(position).name
            raise OpError(f"{op.name}: input '{name}' must be a tensor, but is a {type(given).__name__}") from None
    torch_memory.check_inputs(op, flat_inputs(op, arguments))
    attribute_values(op, arguments)


def by_name(overload: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument of the overload's schema, in order."""
    defaults = {each.name: each.default_value for each in torch_private.schema_of(overload).arguments}
    return {**defaults, **dict(zip(defaults, arguments, strict=False)), **keywords}


def without_trailing_gaps(inputs: list[Any]) -> list[Any]:
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    return inputs
