"""Times calls side by side."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnxruntime

from opgen.verify.raw_values import from_value, needs_raw_memory, to_value

_BATCH_SECONDS = 0.003
_LEAST_ROUNDS = 5
# The last contender's idle threads spin for a while, so a turn must outlast that.
_THREADED_TURN_SECONDS = 0.15
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def bound_call(session: Any, feed: Mapping[str, Any]) -> tuple[Callable[[], object], list[Any]]:
    """A run whose inputs and outputs stay in place, so that no copy is timed. Also returns its results."""
    if needs_raw_memory(session):
        given = {name: to_value(array) for name, array in feed.items()}
        made = list(session.run_with_ort_values(None, given))
        return _bound(session, list(feed), [*given.values(), *made]), [from_value(each) for each in made]
    results = session.run(None, feed)
    if any(array.dtype == object for array in [*feed.values(), *results]):
        # Strings cannot be bound.
        return lambda: session.run(None, feed), results
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in packed([*feed.values(), *results])]
    return _bound(session, list(feed), values), results


def _bound(session: Any, inputs: list[str], values: list[Any]) -> Callable[[], object]:
    """`values` are those of the inputs, and then of the outputs."""
    binding = session.io_binding()
    for name, value in zip(inputs, values, strict=False):
        binding.bind_ortvalue_input(name, value)
    for output, value in zip(session.get_outputs(), values[len(inputs) :], strict=True):
        binding.bind_ortvalue_output(output.name, value)

    def call(held: list[Any] = values) -> object:
        return session.run_with_iobinding(binding)

    return call


def packed(arrays: list[Any]) -> list[Any]:
    """Copies that lie side by side, each from the start of a cache line, as the tensors within a model do.

    The block is large enough for NumPy to ask for huge pages. With small ones, how well the tensors fit a cache would
    depend on which pages the system chose, and a time would change by a tenth from one allocation to the next.
    """
    starts = [0, *itertools.accumulate(array.nbytes + -array.nbytes % _CACHE_LINE for array in arrays)]
    space = np.empty(starts[-1] + 2 * _HUGE_PAGE, np.uint8)
    block = space[-space.ctypes.data % _HUGE_PAGE :]
    copies = [np.ndarray(array.shape, array.dtype, block, start) for array, start in zip(arrays, starts, strict=False)]
    for copy, array in zip(copies, arrays, strict=True):
        copy[...] = array
    return copies


def best_times(calls: Mapping[str, Callable[[], object]], seconds: float, threads: int = 1) -> dict[str, float]:
    """Seconds per call: the best of many short batches, taken in turn so that all meet the same machine."""
    best = dict.fromkeys(calls, float("inf"))
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < _LEAST_ROUNDS or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            turn_ends = time.perf_counter() + (_THREADED_TURN_SECONDS if threads > 1 else 0)
            if best[name] < _BATCH_SECONDS or rounds == 1:
                call()
            while True:
                repeats, start = max(1, int(_BATCH_SECONDS / best[name])), time.perf_counter()
                for _ in range(repeats):
                    call()
                best[name] = min(best[name], ((now := time.perf_counter()) - start) / repeats)
                if now >= turn_ends:
                    break
    return best
