"""Times calls side by side."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnxruntime

_BATCH_SECONDS = 0.003
_LEAST_ROUNDS = 5


def bound_call(session: Any, feed: Mapping[str, Any]) -> tuple[Callable[[], object], list[Any]]:
    """A run whose inputs and outputs stay in place, so that no copy is timed. Also returns its results."""
    results = session.run(None, feed)
    if any(array.dtype == object for array in [*feed.values(), *results]):
        # Strings cannot be bound.
        return lambda: session.run(None, feed), results
    binding = session.io_binding()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(aligned(array)) for array in [*feed.values(), *results]]
    for name, value in zip(feed, values, strict=False):
        binding.bind_ortvalue_input(name, value)
    for output, value in zip(session.get_outputs(), values[len(feed) :], strict=True):
        binding.bind_ortvalue_output(output.name, value)
    return lambda held=values: session.run_with_iobinding(binding), results


def aligned(array: Any) -> Any:
    """A copy that starts on a cache line, as the tensors within a model do."""
    space = np.empty(array.nbytes + 64, np.uint8)
    copy = space[-space.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def best_times(calls: Mapping[str, Callable[[], object]], seconds: float, pause: float = 0) -> dict[str, float]:
    """Seconds per call: the best of many short batches, taken in turn so that all meet the same machine.

    `pause` lets one contender's idle threads stop spinning before the next starts.
    """
    best = dict.fromkeys(calls, float("inf"))
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            # Waiting busily, since a core that has slept starts slowly.
            resume = time.perf_counter() + pause
            while time.perf_counter() < resume:
                pass
            repeats = max(1, int(_BATCH_SECONDS / best[name]))
            if best[name] < _BATCH_SECONDS or rounds == 1:
                call()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            best[name] = min(best[name], (time.perf_counter() - start) / repeats)
    return best
