"""The gradient of an op whose spec names another under `backward`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..model.op import Op
from ..model.tensors import Tensor
from ..shapes.rule import ShapeRule
from .arguments import attribute_arguments, attribute_values, dtype_name, flat_inputs, flat_outputs, torch_dtype
from .errors import OpError, as_op_error
from .form import TorchSizes


class NamedBackward:
    def __init__(self, op: Op, backward: Op, call: Callable[[tuple[Any, ...]], Any]) -> None:
        self._op, self._backward, self._call = op, backward, call
        self._read = {tensor.name for tensor in backward.inputs}

    def save(self, ctx: Any, arguments: Sequence[Any], output: Any) -> None:
        """Only the tensors that the other op reads."""
        op, inputs = self._op, flat_inputs(self._op, arguments)
        named = [(op.input_at(position).name, each) for position, each in enumerate(inputs)]
        outputs = flat_outputs(op, output)
        named += [(op.output_at(position).name, each) for position, each in enumerate(outputs)]
        ctx.names = [name for name, _ in named if name in self._read]
        ctx.save_for_backward(*(each for name, each in named if name in self._read))
        ctx.attributes, ctx.device = attribute_values(op, arguments), outputs[0].device
        ctx.layouts = [None if each is None else (tuple(each.shape), each.dtype) for each in inputs]

    def gradients(self, ctx: Any, upstream: Sequence[Any]) -> list[Any]:
        op, backward = self._op, self._backward
        made = [tensor.name for tensor in backward.outputs]
        needed = [any(each) if isinstance(each, list) else each for each in ctx.needs_input_grad]
        for tensor, is_needed in zip(op.inputs, needed, strict=False):
            if is_needed and tensor.gradient_name not in made:
                raise OpError(
                    f"{op.name}: input '{tensor.name}' has no gradient, since {backward.name} has no output "
                    f"'{tensor.gradient_name}'; detach it"
                )
        given = [*zip(ctx.names, ctx.saved_tensors, strict=True)]
        upstream = flat_outputs(op, upstream if len(op.outputs) > 1 else upstream[0])
        given += [(op.output_at(position).gradient_name, each) for position, each in enumerate(upstream)]
        inputs = []
        for tensor in backward.inputs:
            found = [each for name, each in given if name == tensor.name and each is not None]
            inputs.append(found if tensor.variadic else found[0] if found else self._omitted(ctx, tensor))
        results = self._call((*inputs, *attribute_arguments(backward, ctx.attributes)))
        by_name = dict(zip(made, results if len(made) > 1 else [results], strict=True))
        for tensor, asked in zip(op.inputs, ctx.needs_input_grad, strict=False):
            if tensor.variadic and any(asked) and (count := len(by_name[tensor.gradient_name])) != len(asked):
                given_back = f"{backward.name} gives {count} gradients"
                raise OpError(f"{op.name}: '{tensor.name}' has {len(asked)} tensors, but {given_back}")
        return [
            by_name[tensor.gradient_name] if is_needed else [None] * len(asked) if isinstance(asked, list) else None
            for tensor, is_needed, asked in zip(op.inputs, needed, ctx.needs_input_grad, strict=False)
        ]

    def _omitted(self, ctx: Any, wanted: Tensor) -> Any:
        """What the forward op read in its place, unless the other op would read the same."""
        op, own = self._op, self._op.tensor(wanted.name)
        if own.default is None or own.default == wanted.default:
            return None
        with as_op_error():
            rule = ShapeRule(op, [each and each[0] for each in ctx.layouts], ctx.attributes, TorchSizes())
        signature = op.signature_for((each and dtype_name(each[1]) for each in ctx.layouts), ctx.attributes)
        shape = rule.shape_of(own)
        assert shape is not None and not isinstance(own.default, str)
        return torch.full(shape, own.default, dtype=torch_dtype(signature.dtype(own)), device=ctx.device)
