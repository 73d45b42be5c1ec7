"""Decides whether an op can serve a call of the torch op that it `replaces`. Both exporters ask."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..model import attribute_checks
from ..model.op import Op
from ..model.tensors import ELLIPSIS
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Sizes, Symbol
from . import private as torch_private
from .errors import OpError, as_op_error

_KEEP_SIGN = ("add", "mul", "floordiv", "mod", "minimum", "maximum")


@dataclass(frozen=True)
class TensorType:
    """What an exporter knows of a tensor. None is unknown, and a size is an int or a `Symbol`."""

    dtype: str | None
    shape: list[Any] | None


@dataclass(frozen=True)
class Match:
    inputs: list[Any]
    attributes: dict[str, Any]
    doubt: str | None
    """Why the op might refuse the call when the model runs."""


def replaced(op: Op) -> Any:
    """The overload, or None while torch has none of that name. No module can be calling it then."""
    assert op.replaces
    namespace, _, rest = op.replaces.partition("::")
    name, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), name, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else []  # type: ignore[union-attr]
    if (overload or "default") in overloads:
        return getattr(packet, overload or "default")
    # A library that is not installed is normal. These two are more likely misspelt.
    if overloads or namespace == "aten":
        known = f"; its overloads are {', '.join(overloads)}" if overloads else ""
        warnings.warn(f"{op.name} replaces {op.replaces}, which this torch does not have{known}", stacklevel=1)
    return None


def refusal(op: Op, reason: object) -> OpError:
    return OpError(f"this call of {op.replaces} cannot export as {op.name}, nor in torch's own way: {reason}")


def warn_of_fallback(op: Op, reason: object) -> None:
    warnings.warn(f"a call of {op.replaces} keeps torch's own translation, not {op.name}: {reason}", stacklevel=1)


class _WarySizes(Sizes):
    """Notes whether any check passed only because it could not be decided."""

    is_proven = True

    def apply(self, name: str, *operands: Any) -> Any:
        if name in ("eq", "le", "ge") and _same(*operands):
            return True
        if name == "ge" and isinstance(operands[0], Symbol) and operands[0].name and operands[1] == 0:
            return True
        found = super().apply(name, *operands)
        # Sums, products and quotients of sizes are sizes too: they get a name, and are not negative.
        is_size = all(
            each.name if isinstance(each, Symbol) else isinstance(each, int) and each >= 0 for each in operands
        )
        return Symbol(f"{name}{operands}") if found == Symbol() and is_size and name in _KEEP_SIGN else found

    def holds(self, condition: Any) -> bool:
        self.is_proven &= not isinstance(condition, Symbol)
        return super().holds(condition)

    def better(self, size: Any, other: Any) -> Any:
        self.is_proven &= _same(size, other)
        return super().better(size, other)

    def broadcast(self, size: Any, other: Any) -> Any:
        found = super().broadcast(size, other)
        return Symbol(f"broadcast{size, other}") if found == Symbol() else found


def _same(size: Any, other: Any) -> bool:
    return size is other or bool(size == other and size != Symbol())


def match(
    op: Op, given: Mapping[str, Any], type_of: Callable[[Any], TensorType | None], results: Sequence[TensorType | None]
) -> Match:
    """Raises OpError with the reason if the op cannot give `results`. `type_of` is None for what is no tensor."""
    inputs, values = _bind(op, given, type_of)
    types = [None if each is None else type_of(each) for each in inputs]
    if len(results) != len(op.outputs):
        raise OpError(f"torch gives {len(results)} results, and the op has {len(op.outputs)} outputs")
    sizes, rule = _WarySizes(), None
    with as_op_error():
        signature = op.signature_for(each.dtype if each else None for each in types)
        if all(each.shape is not None for each in types if each):
            rule = ShapeRule(op, [each.shape if each else None for each in types], values, sizes)
    has_dtypes = all(each.dtype for each in types if each)
    for tensor, result in zip(op.outputs, results, strict=True):
        if result is None:
            raise OpError(f"output '{tensor.name}' is a tensor, but torch's result is not")
        if has_dtypes and result.dtype not in (None, dtype := signature.dtype(tensor)):
            raise OpError(f"output '{tensor.name}' is {dtype}, but torch's result is {result.dtype}")
        shape = rule.shape_of(tensor) if rule else None
        if shape is not None and result.shape is not None and _differ(shape, result.shape):
            raise OpError(f"output '{tensor.name}' has shape {shape}, but torch's result has {result.shape}")
    if not has_dtypes or not (
        rule or all(_takes_any_shape(op, position) for position, each in enumerate(types) if each)
    ):
        return Match(inputs, values, "the exporter does not know the dtype or the rank of an input")
    return Match(inputs, values, None if sizes.is_proven else "the op would refuse some values of a dynamic size")


def _takes_any_shape(op: Op, position: int) -> bool:
    is_unconditional = not op.requires and (op.form != "cpp" or len(op.inputs) == 1)
    return is_unconditional and [item.text for item in op.input_at(position).shape] == [ELLIPSIS]


def _differ(shape: Sequence[Any], other: Sequence[Any]) -> bool:
    pairs = zip(shape, other, strict=False)
    return len(shape) != len(other) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)


def _bind(
    op: Op, given: Mapping[str, Any], type_of: Callable[[Any], TensorType | None]
) -> tuple[list[Any], dict[str, Any]]:
    """Tensors match by position and attributes by name. Anything else must be at its default."""
    names = {key: attribute.name for attribute in op.attributes for key in (attribute.name, attribute.parameter)}
    inputs: list[Any] = []
    values = {}
    for argument in torch_private.schema_of(replaced(op)).arguments:
        value = given.get(argument.name, argument.default_value)
        if "Tensor" in str(argument.type) and len(inputs) < len(op.inputs):
            inputs += value if isinstance(value, list | tuple) else [value]
        elif argument.name in names:
            values[names[argument.name]] = value
        elif type_of(value) or not argument.has_default_value() or value != argument.default_value:
            raise OpError(f"the op cannot be called with this `{argument.name}`, which must be at its default")
    if len(inputs) > len(op.inputs) and not op.inputs[-1].variadic:
        raise OpError(f"it has {len(inputs)} tensors, and the op takes {len(op.inputs)}")
    inputs += [None] * (len(op.inputs) - len(inputs))
    for position, value in enumerate(inputs):
        tensor = op.input_at(position)
        if value is None and not tensor.omittable:
            raise OpError(f"input '{tensor.name}' is required, but is missing")
        if value is not None and not type_of(value):
            raise OpError(f"input '{tensor.name}' must be a plain tensor, but is a number or another value")
    with as_op_error():
        return inputs, attribute_checks.resolve(op, values)
