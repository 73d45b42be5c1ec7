"""The loop of a `scan` as one torch op, so that tracing a gradient neither unrolls it nor fixes its length."""

from __future__ import annotations

from typing import Any

import torch

from . import private as torch_private
from .transforms import differentiable


def times(gradient: Any, derivative: Any) -> Any:
    """The product, in which a zero gradient stays zero whatever the derivative is."""
    if isinstance(derivative, int | float):
        return gradient if derivative == 1 else gradient * derivative
    if derivative.dtype == torch.bool:
        return torch.where(derivative, gradient, 0)
    return gradient * torch.where((gradient == 0) & ~derivative.isfinite(), 0, derivative)


def _run(factor: Any, term: Any, initial: Any, keeps_zero: bool) -> Any:
    """`h[t] = factor[t] * h[t - 1] + term[t]`. With `keeps_zero`, the product is that of `times`."""
    multiply = times if keeps_zero and not factor.isfinite().all() else torch.mul
    states, state = term.new_empty(term.shape), initial
    for step in range(len(term)):
        state = torch.add(multiply(state, factor[step]), term[step], out=states[step])
    return states


def _fake(factor: Any, term: Any, initial: Any, keeps_zero: bool) -> Any:
    return term.new_empty(term.shape)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(inputs[0], inputs[2], output)


def recurrence_gradients(recurrence: Any, gradient: Any, factor: Any, initial: Any, states: Any) -> tuple[Any, ...]:
    """Of the factor, the term and the initial state. They come from the same recurrence, run backwards."""
    next_factor = factor.roll(-1, 0)
    carried = recurrence(next_factor.flip(0), gradient.flip(0), torch.zeros_like(initial), True).flip(0)
    previous = torch.cat([initial[None], states])[:-1]
    return times(carried, previous), carried, times(carried[:1], factor[:1]).sum(0)


def define_recurrence(library: torch.library.Library) -> Any:
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return (*recurrence_gradients(recurrence, gradient, *ctx.saved_tensors), None)

    schema = "_recurrence(Tensor factor, Tensor term, Tensor initial, bool keeps_zero) -> Tensor"
    recurrence = differentiable(library, torch_private.define(library, schema, _run, _fake), _save, backward)
    return recurrence
