"""Runs the compiled stages of an op's gradient."""

from __future__ import annotations

import ctypes
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .. import library
from ..model.gradient_plan import Plan
from ..model.op import Op, Signature
from ..model.package import Package
from ..model.tensors import ELLIPSIS
from ..shapes.rule import ShapeRule
from .arguments import torch_dtype
from .errors import OpError, as_op_error
from .kernel import Kernel
from .memory import for_kernel, plain_address
from .replays import Replay, Step

# In outputs. A loss has next to none, so it keeps its logits only where they are no larger than its inputs.
_WIDEST_HIDDEN_LAYER = 4


def find_stages(package: Package, op: Op, signature: Signature, on_cuda: bool, may_build: bool) -> Stages | None:
    number = op.signatures.index(signature)
    found = _stages_in(library.handle(package), op, number, on_cuda)
    if found or not may_build or not library.late_gradients:
        return found
    try:
        path = library.late_gradients.build(op, number, on_cuda)
    except Exception as error:
        warnings.warn(f"{op.name}: its gradient runs as torch ops, since it could not be built: {error}", stacklevel=2)
        return None
    return _stages_in(library.opened(path), op, number, on_cuda)


def _stages_in(handle: ctypes.CDLL, op: Op, number: int, on_cuda: bool) -> Stages | None:
    text, kernels = ctypes.c_char_p(), ctypes.POINTER(ctypes.c_void_p)()
    if error := handle.opgen_find_gradient(
        op.name.encode(), number, on_cuda, ctypes.byref(text), ctypes.byref(kernels)
    ):
        raise OpError(error.decode())
    if not text.value:
        return None
    plan = Plan.read(text.value)
    count = len(plan.stages) + (len(plan.roomy.stages) if plan.roomy else 0)
    return Stages(op, op.signatures[number], plan, kernels[:count])


class Stages:
    """Of one op in one type combination."""

    def __init__(self, op: Op, signature: Signature, plan: Plan, kernels: Sequence[int]) -> None:
        self.op, self.signature, self.plan = op, signature, plan
        stages = list(zip(plan.stages, kernels, strict=False))
        self.roomy = Stages(op, signature, plan.roomy, kernels[len(stages) :]) if plan.roomy else None
        self.saving = stages[0] if plan.has_saving else None
        self.later = stages[1:] if plan.has_saving else stages
        self.saved = self.saving[0].writes[len(op.outputs) :] if self.saving else ()
        """The names of what the forward pass keeps."""
        outputs = {each.name: at for at, each in enumerate(op.outputs) if signature.dtype(each) == signature.float_type}
        twins = (plan.kept[name].twin or "" for name in self.saved)
        self.twins = {at: outputs[twin] for at, twin in enumerate(twins) if twin in outputs}
        """For the position of each of those that is an output, its position among the outputs."""

    def is_lean_for(self, needed: Sequence[bool]) -> bool:
        """Whether the roomy ones would gain nothing, where only these inputs need gradients."""
        names = self.roomy.plan.wanted_by if self.roomy else ()
        return bool(names) and not any(
            is_so and each.name in names for each, is_so in zip(self.op.inputs, needed, strict=False)
        )

    def chosen_for(self, rule: ShapeRule) -> Stages:
        """The roomy ones, if nothing that they keep is much larger than the op's own tensors."""
        if not self.roomy:
            return self
        inputs, outputs = (
            sum(math.prod(rule.shape_of(each) or ()) for each in tensors)
            for tensors in (self.op.inputs, self.op.outputs)
        )
        kept = (math.prod(map(rule.size, each.axes)) for each in self.roomy.plan.kept.values())
        return self.roomy if max(kept, default=0) <= inputs + _WIDEST_HIDDEN_LAYER * outputs else self

    def tensors_for(self, rule: ShapeRule) -> dict[str, tuple[Any, torch.dtype]]:
        """The shape and dtype of each tensor that the plan names."""
        op, plan = self.op, self.plan
        dtypes = {"float": self.signature.float_type, "int": "int64", "bool": "bool"}
        found = {name: (list(map(rule.size, each.axes)), dtypes[each.kind]) for name, each in plan.kept.items()}
        likes = [*((each.name, each.name) for each in op.outputs), *plan.upstream.items(), *plan.gradients.items()]
        for like, name in likes:
            found[name] = rule.shape_of(op.tensor(like)) or [], self.signature.dtype(op.tensor(like))
        return {name: (tuple(shape), torch_dtype(dtype)) for name, (shape, dtype) in found.items()}


class _Schedule(NamedTuple):
    """What the gradients of some inputs take."""

    steps: list[Step]
    reads_saved: bool


class SizedStages:
    """For calls with the same attributes and shapes. All that follows from those is worked out once."""

    def __init__(self, stages: Stages, kernel: Kernel, shapes: Sequence[Any], is_lean: bool) -> None:
        self.kernel, self.is_lean, self._op = kernel, is_lean, stages.op
        with as_op_error():
            rule = ShapeRule(self._op, [each if each is None else tuple(each) for each in shapes], kernel.attributes)
        self.stages = stages = stages if is_lean else stages.chosen_for(rule)
        self._tensors = stages.tensors_for(rule)
        self._is_empty = 0 in rule.sizes.values()
        self._batch_starts = [rule.batch_start(each) if ELLIPSIS in each.axes else 0 for each in self._op.inputs]
        self._given = [*(stages.plan.upstream.get(each.name, "") for each in self._op.outputs), *stages.saved]
        self._results = [stages.plan.gradients.get(each.name, "") for each in self._op.inputs]
        self._bytes = {name: math.prod(shape) * dtype.itemsize for name, (shape, dtype) in self._tensors.items()}
        self._schedules: dict[tuple[bool, ...], _Schedule] = {}

    def forward(
        self, inputs: Sequence[Any], with_twins: bool = False, is_backward: bool = False
    ) -> tuple[list[Any], list[Any]]:
        """The outputs, and what is saved. An output serves as its own twin, unless asked otherwise."""
        if not (saving := self.stages.saving):
            return self.kernel(inputs), []
        count, shared = len(self._op.outputs), {} if with_twins else self.stages.twins
        made = [
            None if at in shared else self._empty(*self._tensors[name])
            for at, name in enumerate(saving[0].writes, -count)
        ]
        if self._is_empty:
            made[:count] = self.kernel(inputs)
        else:
            held: list[Any] = []
            addresses = [0 if each is None else each.data_ptr() for each in made]
            packed = self.kernel.packed(inputs, held, is_backward)
            self.kernel.run_stage(saving[1], [*packed, 0, len(made), *addresses])
        for position, output in shared.items():
            made[count + position] = made[output]
        return made[:count], made[count:]

    def forward_replay(self, inputs: Sequence[Any]) -> Replay | None:
        """Its results are the outputs, and then what is saved."""
        if self._is_empty or not Replay.can_repeat(inputs):
            return None
        outputs, twins = tuple(each.name for each in self._op.outputs), self.stages.twins
        kernel, writes = (saving[1], saving[0].writes) if (saving := self.stages.saving) else (0, outputs)
        results = [writes[twins[at]] if at in twins else name for at, name in enumerate(writes, -len(outputs))]
        makes = [(name, *self._tensors[name]) for name in dict.fromkeys(results)]
        return Replay(self.kernel, inputs, [], [Step(kernel, (), writes, makes, [])], results)

    def backward_replay(
        self, inputs: Sequence[Any], saved: Sequence[Any], upstream: Sequence[Any], needed: tuple[bool, ...]
    ) -> Replay | None:
        """It takes the inputs, `upstream` and `saved`. None unless `backward` would do no more than run the stages."""
        schedule, others = self._schedules.get(needed) or self._schedule(needed), (*upstream, *saved)
        if len(others) != len(self._given) or not Replay.can_repeat([*inputs, *others]):
            return None
        given = {name: each for name, each in zip(self._given, others, strict=True) if name and each is not None}
        layouts = {name: (each.shape, each.dtype) for name, each in given.items()}
        if given.keys() <= set(self.stages.saved) or any(self._tensors[name] != layouts[name] for name in given):
            return None
        layouts |= {name: (shape, dtype) for step in schedule.steps for name, shape, dtype in step.makes}
        results = [name if is_needed else "" for name, is_needed in zip(self._results, needed, strict=True)]
        for name, each, is_needed in zip(results, inputs, needed, strict=True):
            if is_needed and layouts.get(name) != (each.shape, each.dtype):
                return None
        return Replay(self.kernel, [*inputs, *others], self._given, schedule.steps, results)

    def _empty(self, shape: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(*shape or [()], dtype=dtype, device=self.kernel.device)

    def _schedule(self, needed: tuple[bool, ...]) -> _Schedule:
        wanted = [each.name for each, is_needed in zip(self._op.inputs, needed, strict=True) if is_needed]
        names = self.stages.plan.needed_for(wanted)
        stages = [(address, *stage) for stage, address in self.stages.later if not names.isdisjoint(stage.writes)]
        last = {name: at for at, (_, reads, _) in enumerate(stages) for name in reads if name not in self._results}
        steps = [
            Step(
                kernel,
                reads,
                writes,
                [(name, *self._tensors[name]) for name in writes if name in names],
                [name for name in reads if last.get(name) == at],
            )
            for at, (kernel, reads, writes) in enumerate(stages)
        ]
        self._schedules[needed] = _Schedule(steps, not names.isdisjoint(self.stages.saved))
        return self._schedules[needed]

    def backward(
        self, inputs: Sequence[Any], saved: list[Any], upstream: Sequence[Any], needed: tuple[bool, ...]
    ) -> list[Any] | None:
        """One for each input. None for a call that the stages are not made for: one with an empty axis, say.

        It empties `saved`, so that each of those tensors can be freed once it has served.
        """
        schedule = self._schedules.get(needed) or self._schedule(needed)
        if self._is_empty or all(each is None for name, each in zip(self._given, upstream, strict=False) if name):
            return None
        if schedule.reads_saved and len(saved) != len(self.stages.saved):
            saved = self.forward(inputs, is_backward=True)[1]
        held: list[Any] = []
        packed, addresses = self.kernel.packed(inputs, held, is_backward=True), {}
        for name, tensor in zip(self._given, (*upstream, *saved), strict=False):
            if name and tensor is not None:
                # A stage takes only its address.
                if (
                    tensor.dtype is not self._tensors[name][1]
                    or tensor.nbytes != self._bytes[name]
                    or tensor.device != self.kernel.device
                ):
                    return None
                if not (address := plain_address(tensor)):
                    held.append(tensor := for_kernel(self._op, 0, tensor))
                addresses[name] = address or tensor.data_ptr()
        made = dict(zip(self._given, (*upstream, *saved), strict=False))
        saved.clear()
        for kernel, reads, writes, makes, frees in schedule.steps:
            for name, shape, dtype in makes:
                made[name] = tensor = self._empty(shape, dtype)
                addresses[name] = tensor.data_ptr()
            read, written = [addresses.get(name, 0) for name in reads], [addresses.get(name, 0) for name in writes]
            self.kernel.run_stage(kernel, [*packed, len(read), *read, len(written), *written])
            for name in frees:
                made.pop(name, None)
        return [
            _fitted(made.get(name) if name else None, given, start) if is_needed else None
            for name, given, start, is_needed in zip(self._results, inputs, self._batch_starts, needed, strict=True)
        ]


def _fitted(gradient: torch.Tensor | None, given: torch.Tensor, batch_start: int) -> torch.Tensor:
    """Summed over the axes along which the input was broadcast."""
    if gradient is None:
        return torch.zeros_like(given, memory_format=torch.contiguous_format)
    if gradient.shape == given.shape:
        return gradient
    shape = list(given.shape)
    shape[batch_start:batch_start] = [1] * (gradient.dim() - given.dim())
    return gradient.sum_to_size(shape).reshape(given.shape)
