"""Lets `torch.func.grad` and its kin differentiate an op. They refuse the gradient that the dispatcher knows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..model.op import Op
from . import private as torch_private
from .arguments import flat_outputs, packed_outputs


def differentiable(
    library: torch.library.Library,
    overload: Any,
    save: Callable[..., Any],
    backward: Callable[..., Any],
    recorded: Callable[..., Any] | None = None,
    op: Op | None = None,
) -> Callable[..., Any]:
    """Registers the gradient, and returns a function that calls the op. It must be given every argument."""
    torch_private.add_autograd(library, overload, save, backward, recorded)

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

    has_lists = op and any(tensor.variadic for tensor in op.tensors)
    transformed = _with_lists(op, overload, save, backward) if op and has_lists else Transformed.apply

    def call(*arguments: Any) -> Any:
        is_transformed = not torch.compiler.is_compiling() and torch_private.is_in_grad_transform()
        function: Callable[..., Any] = transformed if is_transformed else overload
        return function(*arguments)

    return call


def _with_lists(op: Op, overload: Any, save: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """A `Function` silently passes over the tensors in a list, so those of a variadic travel one by one."""
    last = len(op.inputs) - 1
    has_list = bool(op.inputs) and op.inputs[last].variadic

    def nested(count: int, flat: Sequence[Any]) -> tuple[Any, ...]:
        return (*flat[:last], list(flat[last : last + count]), *flat[last + count :]) if has_list else tuple(flat)

    def flattened(arguments: Sequence[Any]) -> tuple[Any, ...]:
        return (*arguments[:last], *arguments[last], *arguments[last + 1 :]) if has_list else tuple(arguments)

    class Flat(torch.autograd.Function):
        generate_vmap_rule = True

        @staticmethod
        def forward(count: int, *flat: Any) -> Any:
            return tuple(flat_outputs(op, overload(*nested(count, flat))))

        @staticmethod
        def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
            ctx.count = inputs[0]
            save(ctx, nested(inputs[0], inputs[1:]), packed_outputs(op, output))

        @staticmethod
        def backward(ctx: Any, *upstream: Any) -> Any:
            packed = packed_outputs(op, upstream)
            seen = _Needing(ctx, nested(ctx.count, ctx.needs_input_grad[1:]))
            return None, *flattened(backward(seen, *(packed if len(op.outputs) > 1 else [packed])))

    def call(*arguments: Any) -> Any:
        apply: Callable[..., Any] = Flat.apply
        return packed_outputs(op, apply(len(arguments[last]) if has_list else 0, *flattened(arguments)))

    return call


class _Needing:
    """A context with another `needs_input_grad`."""

    def __init__(self, ctx: Any, needs_input_grad: tuple[Any, ...]) -> None:
        self._ctx, self.needs_input_grad = ctx, needs_input_grad

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ctx, name)
