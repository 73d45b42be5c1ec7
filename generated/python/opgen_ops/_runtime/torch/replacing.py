"""Decides whether an op can serve a call of the torch op that it `replaces`. Both exporters ask."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..model.op import Op
from ..model.tensors import ELLIPSIS
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Sizes, Symbol
from .binding import Numbers, TensorType, TypeOf, bind
from .errors import OpError, as_op_error

_KEEP_SIGN = ("add", "mul", "floordiv", "mod", "minimum", "maximum")


@dataclass(frozen=True)
class Match:
    inputs: list[Any]
    """Tensors, `Numbers`, and None for an omitted one."""
    attributes: dict[str, Any]
    outputs: int
    doubt: str | None
    """Why the op might refuse the call when the model runs."""


def replaced(op: Op, target: str) -> Any:
    """The overload, or None while torch has none of that name. No module can be calling it then."""
    namespace, _, rest = target.partition("::")
    name, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), name, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else []  # type: ignore[union-attr]
    if (overload or "default") in overloads:
        return getattr(packet, overload or "default")
    # A library that is not installed is normal. These two are more likely misspelt.
    if overloads or namespace == "aten":
        known = f"; its overloads are {', '.join(overloads)}" if overloads else ""
        warnings.warn(f"{op.name} replaces {target}, which this torch does not have{known}", stacklevel=1)
    return None


def refusal(op: Op, target: str, reason: object) -> OpError:
    return OpError(f"this call of {target} cannot export as {op.name}, nor in torch's own way: {reason}")


def warn_of_fallback(op: Op, target: str, reason: object) -> None:
    warnings.warn(f"a call of {target} keeps torch's own translation, not {op.name}: {reason}", stacklevel=1)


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
    op: Op, overload: Any, given: Mapping[str, Any], type_of: TypeOf, results: Sequence[TensorType | None]
) -> Match:
    """Raises OpError with the reason if the op cannot give `results`."""
    inputs, values = bind(op, overload, given, type_of)
    types = [each.type if isinstance(each, Numbers) else None if each is None else type_of(each) for each in inputs]
    if len(results) < len(op.outputs) or (len(results) > len(op.outputs) and not op.parts):
        raise OpError(f"torch gives {len(results)} results, and the op has {len(op.outputs)} outputs")
    sizes, rule = _WarySizes(), None
    with as_op_error():
        signature = op.signature_for((each.dtype if each else None for each in types), values)
        if all(each.shape is not None for each in types if each):
            rule = ShapeRule(op, [each.shape if each else None for each in types], values, sizes)
        if rule and op.parts:
            sizes.is_proven &= isinstance(rule.count(len(results) - len(op.outputs) + 1), int)
    has_dtypes = all(each.dtype for each in types if each)
    for position, result in enumerate(results):
        tensor = op.output_at(position)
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
        return Match(inputs, values, len(results), "the exporter does not know the dtype or the rank of an input")
    return Match(
        inputs, values, len(results), None if sizes.is_proven else "the op would refuse some values of a dynamic size"
    )


def _takes_any_shape(op: Op, position: int) -> bool:
    is_unconditional = not op.requires and (op.form != "cpp" or len(op.inputs) == 1)
    return is_unconditional and [item.text for item in op.input_at(position).shape] == [ELLIPSIS]


def _differ(shape: Sequence[Any], other: Sequence[Any]) -> bool:
    pairs = zip(shape, other, strict=False)
    return len(shape) != len(other) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
