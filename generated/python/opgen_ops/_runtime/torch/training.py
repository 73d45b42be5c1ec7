"""The derived gradient of a `compute` op: by its compiled stages where they serve, and otherwise in torch's own ops.

Those serve for second gradients, `torch.func`, a device with no kernel, and a library that was built without gradients.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ..model.op import Signature
from ..shapes.rule import ShapeRule
from . import fast_paths
from . import gradients as torch_gradients
from . import memory as torch_memory
from . import private as torch_private
from .arguments import attribute_values
from .errors import OpError, as_op_error
from .form import TorchSizes
from .kernel import Kernel
from .shortcuts import Shortcuts
from .stages import SizedStages, Stages, find_stages

if TYPE_CHECKING:
    from .ops import TorchOp

_MOST_SHAPES = 256


class Training:
    def __init__(self, owner: TorchOp, recurrence: Any, traced: TracedStages) -> None:
        self.owner, self._op, self._recurrence, self.traced = owner, owner.op, recurrence, traced
        self._stages: dict[tuple[int, bool], Stages | None] = {}
        self._unbuilt: set[tuple[int, bool]] = set()
        self._sized: dict[Any, SizedStages] = {}
        self.shortcuts = Shortcuts()

    def stages(self, signature: Signature, on_cuda: bool = False, may_build: bool = True) -> Stages | None:
        key = id(signature), on_cuda
        if key not in self._stages and (may_build or key not in self._unbuilt):
            found = find_stages(self.owner.package, self._op, signature, on_cuda, may_build)
            self._unbuilt.add(key)
            if found or may_build:
                self._stages[key] = found
        return self._stages.get(key)

    def stages_for(self, inputs: Sequence[Any], attributes: Sequence[Any]) -> Stages | None:
        if not self.owner.has_kernel_for(inputs):
            return None
        return self.stages(self.owner.signature(inputs, attributes), self.owner.runs_on_cuda(inputs))

    def sized(self, kernel: Kernel, inputs: Sequence[Any], is_lean: bool) -> SizedStages | None:
        """With `is_lean`, the plan does not depend on the sizes."""
        key = (kernel, is_lean, *[None if each is None else each.shape for each in inputs])
        if (found := self._sized.get(key)) or not (stages := self.stages(kernel.signature, kernel.is_cuda)):
            return found
        if len(self._sized) >= _MOST_SHAPES:
            self._sized.clear()
        found = self._sized[key] = SizedStages(stages, kernel, key[2:], is_lean)
        return found

    def _sized_for_forward(self, kernel: Kernel, inputs: Sequence[Any], may_build: bool) -> SizedStages | None:
        stages = self.stages(kernel.signature, kernel.is_cuda, may_build)
        return self.sized(kernel, inputs, is_lean=stages.is_lean_for(_needing(inputs))) if stages else None

    def record(self, inputs: Sequence[Any], arguments: Sequence[Any]) -> Any:
        """An eager call on plain tensors, for which the op has a kernel."""
        return _apply(self._forward, self, tuple(arguments), *inputs)

    def prepare_shortcut(self, attributes: bytes, kernel: Kernel, inputs: Sequence[Any]) -> None:
        if not kernel.is_cuda and (sized := self._sized_for_forward(kernel, inputs, may_build=False)):
            self.shortcuts.add(attributes, inputs, sized, self._from_saved)

    def recorded(self, arguments: Sequence[Any]) -> Any:
        """The outputs of a call that autograd records, if the forward pass may save values. Otherwise None."""
        inputs = self.owner.inputs_of(arguments)
        if not fast_paths.is_recorded(inputs):
            return None
        if fast_paths.needs_no_dispatch(inputs, self.owner.takes_cuda):
            return self.record(inputs, (*inputs, *arguments[len(inputs) :]))
        if torch_private.is_compiling_for_itself():
            stages = self.stages_for(inputs, arguments[len(inputs) :])
            if stages and (stages.saved or stages.roomy):
                return _apply(self._traced_forward, self, tuple(arguments), *inputs)
        return None

    def _forward(self, ctx: Any, arguments: tuple[Any, ...], inputs: Sequence[Any]) -> list[Any]:
        kernel = self.owner.kernel_for(inputs, arguments)
        # Not the caller's own, whose lists may change before the backward pass.
        ctx.attributes, ctx.watched, ctx.is_lean = kernel.attribute_arguments, [], False
        # Checkpointing runs the forward pass again, and it must then save the same tensors.
        if not (sized := self._sized_for_forward(kernel, inputs, may_build=fast_paths.has_saving_hooks())):
            ctx.save_for_backward(*inputs)
            return kernel(inputs)
        outputs, saved = sized.forward(inputs)
        ctx.is_lean, ctx.watched = sized.is_lean, fast_paths.watch_outputs(saved, sized.stages.twins)
        ctx.save_for_backward(*inputs, *saved)
        return outputs

    def _traced_forward(self, ctx: Any, arguments: tuple[Any, ...], inputs: Sequence[Any]) -> list[Any]:
        ctx.attributes, ctx.watched = arguments[len(inputs) :], []
        name, attributes = self._op.function_name, json.dumps(ctx.attributes, default=str)
        stages = self.stages_for(inputs, ctx.attributes)
        ctx.is_lean = _has_symbolic_sizes(inputs) or bool(stages and stages.is_lean_for(_needing(inputs)))
        made = self.traced.forward(name, attributes, ctx.is_lean, list(inputs))
        ctx.save_for_backward(*inputs, *made[len(self._op.outputs) :])
        return list(made[: len(self._op.outputs)])

    def save_inputs(self, ctx: Any, arguments: Sequence[Any]) -> None:
        ctx.save_for_backward(*arguments[: len(self._op.inputs)])
        ctx.attributes, ctx.watched, ctx.is_lean = tuple(arguments[len(self._op.inputs) :]), [], False
        ctx.set_materialize_grads(False)

    def gradients(self, ctx: Any, upstream: Sequence[Any], needed: Sequence[bool]) -> list[Any]:
        return self._from_saved(ctx, list(ctx.saved_tensors), upstream, needed)

    def _from_saved(self, ctx: Any, saved: list[Any], upstream: Sequence[Any], needed: Sequence[bool]) -> list[Any]:
        count = len(self._op.inputs)
        inputs, needed = saved[:count], (*needed, *[False] * count)[:count]
        del saved[:count]
        for is_intact in ctx.watched:
            saved = saved if is_intact() else []
        if not torch.is_grad_enabled():
            if fast_paths.are_plain([*inputs, *upstream], self.owner.takes_cuda):
                fast_paths.let_go_of_saved(ctx)
                return self.eager_gradients(inputs, ctx.attributes, ctx.is_lean, saved, upstream, needed)
            if torch_private.is_compiling_for_itself() and self.stages_for(inputs, ctx.attributes):
                name, attributes = self._op.function_name, json.dumps(ctx.attributes, default=str)
                lists = map(list, (inputs, saved, upstream, needed))
                found = iter(self.traced.backward(name, attributes, ctx.is_lean, *lists))
                return [next(found) if is_needed else None for is_needed in needed]
        return self._in_torch_ops(inputs, ctx.attributes, upstream, needed)

    def eager_gradients(
        self,
        inputs: Sequence[Any],
        attributes: Sequence[Any],
        is_lean: bool,
        saved: list[Any],
        upstream: Sequence[Any],
        needed: Sequence[bool],
    ) -> list[Any]:
        # A stage may fail on a value that the forward pass did not need. A real fault is found again below.
        with contextlib.suppress(OpError):
            kernel = self.owner.kernel_for(inputs, (*inputs, *attributes))
            if not saved and (stages := self.stages(kernel.signature, kernel.is_cuda)):
                is_lean = is_lean or stages.is_lean_for(needed)
            sized = self.sized(kernel, inputs, is_lean)
            if sized and (found := sized.backward(inputs, saved, upstream, tuple(needed))):
                return found
        return self._in_torch_ops(inputs, attributes, upstream, needed)

    def _in_torch_ops(
        self, inputs: Sequence[Any], attributes: Sequence[Any], upstream: Sequence[Any], needed: Sequence[bool]
    ) -> list[Any]:
        op = self._op
        torch_memory.check_inputs(op, inputs, ", saved for the backward pass,")
        for tensor, gradient in zip(op.outputs, upstream, strict=True):
            torch_memory.check(op, f"the gradient of output '{tensor.name}'", gradient)
        values = attribute_values(op, (*inputs, *attributes))
        form = torch_gradients.GradientForm(
            op, self.owner.signature(inputs, attributes), inputs, values, self._recurrence
        )
        return torch_gradients.gradients(form, upstream, needed)


def _needing(inputs: Sequence[Any]) -> list[bool]:
    return [each is not None and each.requires_grad for each in inputs]


def _has_symbolic_sizes(inputs: Sequence[Any]) -> bool:
    """A graph that is traced for many sizes must save the same tensors for all of them."""
    return any(not isinstance(size, int) for each in inputs if each is not None for size in each.shape)


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Callable[..., list[Any]], training: Training, arguments: Any, *inputs: Any) -> Any:
        ctx.training = training
        ctx.set_materialize_grads(False)
        outputs = run(ctx, arguments, inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        return None, None, None, *ctx.training.gradients(ctx, upstream, ctx.needs_input_grad[3:])


_apply = fast_paths.plain_apply(_Recorded)


class TracedStages:
    """The stages of all of a package's ops as two torch ops, which `torch.compile` puts in its graphs."""

    def __init__(self, library: torch.library.Library) -> None:
        self.trainings: dict[str, Training] = {}
        call = "str op, str attributes, bool is_lean, Tensor?[] inputs"
        self.forward = torch_private.define(library, f"_saving({call}) -> Tensor[]", self._forward, self._fake_forward)
        schema = f"_gradients({call}, Tensor[] saved, Tensor?[] upstream, bool[] needed) -> Tensor[]"
        self.backward = torch_private.define(library, schema, self._backward, self._fake_backward)

    def _stages(self, name: str, attributes: str, inputs: Sequence[Any]) -> Stages:
        training = self.trainings[name]
        if not (stages := training.stages_for(inputs, json.loads(attributes))):
            raise OpError(f"{training.owner.op.name}: this graph was compiled with a library that had its gradient")
        return stages

    def _forward(self, name: str, attributes: str, is_lean: bool, inputs: list[Any]) -> list[Any]:
        training = self.trainings[name]
        self._stages(name, attributes, inputs)
        kernel = training.owner.kernel_for(inputs, (*inputs, *json.loads(attributes)))
        sized = training.sized(kernel, inputs, is_lean=is_lean)
        assert sized
        outputs, saved = sized.forward(inputs, with_twins=True)
        return outputs + saved

    def _fake_forward(self, name: str, attributes: str, is_lean: bool, inputs: list[Any]) -> list[Any]:
        op, stages = self.trainings[name].owner.op, self._stages(name, attributes, inputs)
        shapes = [None if each is None else tuple(each.shape) for each in inputs]
        with as_op_error():
            rule = ShapeRule(op, shapes, attribute_values(op, (*inputs, *json.loads(attributes))), TorchSizes())
        stages = stages if is_lean else stages.chosen_for(rule)
        tensors = stages.tensors_for(rule)
        layouts = (tensors[each] for each in [*(tensor.name for tensor in op.outputs), *stages.saved])
        device = self.trainings[name].owner.device_of(inputs)
        return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in layouts]

    def _backward(
        self,
        name: str,
        attributes: str,
        is_lean: bool,
        inputs: list[Any],
        saved: list[Any],
        upstream: list[Any],
        needed: list[bool],
    ) -> list[Any]:
        with torch.no_grad():
            found = self.trainings[name].eager_gradients(
                inputs, json.loads(attributes), is_lean, list(saved), upstream, needed
            )
        # An op's results share no memory, with each other or with its arguments.
        taken = {each.untyped_storage().data_ptr() for each in upstream if each is not None}
        results = []
        for gradient in (each.contiguous() for each in found if each is not None):
            results.append(gradient.clone() if gradient.untyped_storage().data_ptr() in taken else gradient)
            taken.add(gradient.untyped_storage().data_ptr())
        return results

    def _fake_backward(
        self,
        name: str,
        attributes: str,
        is_lean: bool,
        inputs: list[Any],
        saved: list[Any],
        upstream: list[Any],
        needed: list[bool],
    ) -> list[Any]:
        return [each.new_empty(each.shape) for each, is_needed in zip(inputs, needed, strict=True) if is_needed]
