"""Sums of products as matrix products, so that torch never stores all their terms."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from ..math import nodes
from ..math.form import Value
from ..math.nodes import Math


def factors_of(node: Math) -> tuple[Math, ...]:
    """The two factors, if the node sums a product that has more axes than either. Otherwise none."""
    match node:
        case nodes.Reduce("sum", over, nodes.Pointwise("multiply", factors, "float") as product):
            if all(set(over) <= each.axes < product.axes for each in factors):
                return factors
    return ()


def contract(left: Value, right: Value, axes: Sequence[str]) -> Any:
    """The sum of the products over every axis but these."""
    names = list(dict.fromkeys([*left.axes, *right.axes]))
    numbered = [[names.index(axis) for axis in each] for each in (left.axes, right.axes, axes)]
    device = left.array.device.type
    has_autocast = torch.amp.is_autocast_available(device)
    with torch.autocast(device, enabled=False) if has_autocast else contextlib.nullcontext():
        return torch.einsum(left.array, numbered[0], right.array, numbered[1], numbered[2])


def contract_gradient(gradient: Value, factor: Value, axes: Sequence[str]) -> Any:
    """As `contract`, but a factor that is not finite adds nothing where it meets only zero gradients."""
    meetings = contract(_marks(gradient, gradient.array != 0), _marks(factor, ~factor.array.isfinite()), axes)
    whole = contract(gradient, factor, axes).detach()
    return torch.where(meetings > 0, whole, contract(gradient, _finite(factor), axes))


def contract_finite(left: Value, right: Value, axes: Sequence[str]) -> Any:
    """As `contract`, but autograd sees only the finite factors, and so never multiplies 0 by infinity."""
    whole = contract(left, right, axes).detach()
    return torch.where(whole.isfinite(), contract(_finite(left), _finite(right), axes), whole)


def _finite(value: Value) -> Value:
    return Value(torch.where(value.array.isfinite(), value.array, 0), value.axes)


def _marks(like: Value, mask: Any) -> Value:
    return Value(mask.to(like.array.dtype), like.axes)
