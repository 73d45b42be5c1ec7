"""Lets `torch.func.grad` and its kin differentiate an op. They refuse the gradient that the dispatcher knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import private as torch_private


def differentiable(
    library: torch.library.Library, overload: Any, save: Callable[..., Any], backward: Callable[..., Any]
) -> Callable[..., Any]:
    """Registers the gradient, and returns a function that calls the op. It must be given every argument."""
    torch_private.add_autograd(library, overload, save, backward)

    class Transformed(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(*arguments: Any) -> Any:
            return overload(*arguments)

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            save(ctx, inputs, output)

        @staticmethod
        def backward(ctx: Any, *upstream: Any) -> Any:
            return backward(ctx, *upstream)

    def call(*arguments: Any) -> Any:
        is_transformed = not torch.compiler.is_compiling() and torch_private.is_in_grad_transform()
        function: Callable[..., Any] = Transformed.apply if is_transformed else overload
        return function(*arguments)

    return call
