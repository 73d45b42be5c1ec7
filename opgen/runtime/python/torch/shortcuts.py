"""The autograd node of a training call that is like an earlier one, which replays both passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import fast_paths
from .errors import OpError
from .replays import Replay
from .stages import SizedStages

Gradients = Callable[[Any, list[Any], Sequence[Any], Sequence[bool]], list[Any]]
"""The general way. It takes the node, its saved tensors, the outputs' gradients, and which inputs need theirs."""

_MOST_OF_A_KIND, _MOST_KINDS = 16, 64


class Shortcut:
    """For calls with the same attributes, and tensors that are laid out alike."""

    def __init__(self, sized: SizedStages, forward: Replay, gradients: Gradients) -> None:
        self.sized, self.forward, self.gradients = sized, forward, gradients
        self.output_count = len(sized.stages.op.outputs)
        self.backward: dict[Any, Replay | None] = {}
        """By which inputs need gradients, and which outputs have them."""


class Shortcuts:
    """Those of one op."""

    def __init__(self) -> None:
        self._known: dict[Any, list[Shortcut]] = {}

    def may_serve(self) -> bool:
        return bool(self._known) and torch.is_grad_enabled() and fast_paths.needs_no_dispatch(())

    def call(self, attributes: bytes | None, inputs: Sequence[Any]) -> Any:
        """The outputs, or None if none of them fits."""
        for shortcut in self._known.get((attributes, *map(type, inputs)), ()):
            tensors = [each for each in inputs if each is not None]
            if addresses := shortcut.forward.addresses(tensors):
                return _apply((shortcut, tensors, addresses), *inputs)
        return None

    def add(self, attributes: bytes, inputs: Sequence[Any], sized: SizedStages, gradients: Gradients) -> None:
        if len(self._known) >= _MOST_KINDS:
            self._known.clear()
        others = self._known.setdefault((attributes, *map(type, inputs)), [])
        # Where the shapes keep changing, making more would only cost time.
        if len(others) < _MOST_OF_A_KIND and (forward := sized.forward_replay(inputs)):
            others.append(Shortcut(sized, forward, gradients))


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Shortcut, list[Any], list[int]], *inputs: Any) -> Any:
        shortcut, tensors, addresses = call
        made = shortcut.forward.run(tensors, addresses)
        count = shortcut.output_count
        saved = made[count:]
        ctx.shortcut, ctx.watched = shortcut, fast_paths.watch_outputs(saved, shortcut.sized.stages.twins)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *saved)
        return made[0] if count == 1 else tuple(made[:count])

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> Any:
        shortcut, saved, needed = ctx.shortcut, list(ctx.saved_tensors), ctx.needs_input_grad[1:]
        ctx.attributes, ctx.is_lean = shortcut.sized.kernel.attribute_arguments, shortcut.sized.is_lean
        is_plain = not torch.is_grad_enabled() and fast_paths.are_plain(()) and all(test() for test in ctx.watched)
        found = is_plain and _replayed(ctx, shortcut, saved, upstream, needed)
        return None, *(found or shortcut.gradients(ctx, saved, upstream, needed))


def _replayed(
    ctx: Any, shortcut: Shortcut, saved: list[Any], upstream: Sequence[Any], needed: tuple[bool, ...]
) -> list[Any] | None:
    """Once it has begun, `saved` holds only the inputs."""
    count = len(needed)
    tensors = [*saved[:count], *upstream, *saved[count:]]
    key = (needed, *map(type, upstream))
    if not (replay := shortcut.backward.get(key)) and fast_paths.are_plain(tensors):
        replay = shortcut.backward[key] = shortcut.sized.backward_replay(saved[:count], saved[count:], upstream, needed)
    tensors = [each for each in tensors if each is not None]
    if not replay or not (addresses := replay.addresses(tensors)):
        return None
    del saved[count:]
    fast_paths.let_go_of_saved(ctx)
    try:
        return replay.run(tensors, addresses)
    except OpError:
        return None


_apply = fast_paths.plain_apply(_Replayed)
