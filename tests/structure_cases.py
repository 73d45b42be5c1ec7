"""Calls of the ops in tests/structures, at sizes that span several tiles and blocks, with oracles in float64."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from support import ROOT

STRUCTURES = ROOT / "tests" / "structures"


class Call(NamedTuple):
    function: str
    inputs: list
    expected: list
    attributes: dict | None = None


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def attention(q, k, v, keep):
    (heads, queries, width), keys = q.shape, k.shape[1]
    k, v = (np.repeat(each.astype(np.float64), heads // len(k), 0) for each in (k, v))
    with np.errstate(invalid="ignore"):
        scores = np.where(
            np.tri(queries, keys, keys - queries, bool) & keep, q @ k.swapaxes(1, 2) / width**0.5, -np.inf
        )
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        # Not `@`, which may skip a zero.
        return np.einsum("hqk,hke->hqe", weights, v) / weights.sum(-1, keepdims=True)


def attention_calls(rng):
    for group, queries, keys, width in [
        (1, 97, 97, 16),
        (3, 33, 257, 9),
        (4, 1, 513, 33),
        (1, 200, 300, 5),
        (1, 9, 5, 64),
    ]:
        q, k, v = normal(rng, 2 * group, queries, width), normal(rng, 2, keys, width), normal(rng, 2, keys, width + 1)
        poisoned, late = v.copy(), np.arange(keys) > keys - min(queries, keys) // 2 - 2
        poisoned[0, -1, 0], poisoned[1, keys // 2, 1] = np.inf, np.nan
        # The last keys are hidden from most queries, and `late` leaves the first ones no key at all.
        for values, keep in [(v, rng.random(keys) < 0.9), (poisoned, np.ones(keys, bool)), (v, late)]:
            yield Call("attention", [q, k, values, keep], [attention(q, k, values, keep)])


def product_calls(rng):
    for rows, depth, columns in [
        (1, 300, 70),
        (4, 33, 129),
        (5, 257, 31),
        (25, 513, 65),
        (385, 7, 200),
        (9, 0, 3),
        (49, 40, 1),
    ]:
        x, w = normal(rng, rows, depth), normal(rng, depth, columns) / 16
        yield Call("product", [x, w], [x.astype(np.float64) @ w])
        halves = np.ascontiguousarray(w.T, np.float16)
        yield Call("linear", [x, halves], [np.maximum(x.astype(np.float64) @ halves.T, 0)])
    for rows, blocks, block, columns in [(1, 9, 32, 13), (3, 2, 17, 3), (4, 5, 16, 65), (30, 3, 40, 130)]:
        x, w = normal(rng, rows, blocks * block), rng.integers(-128, 128, (columns, blocks, block), np.int8)
        scales = normal(rng, columns, blocks) / 1024
        yield Call("quantised", [x, w, scales], [x @ (w * scales[..., None].astype(np.float64)).reshape(columns, -1).T])
        packed, x = w.view(np.uint8), normal(rng, rows, 2 * blocks * block)
        levels = np.stack([packed & 15, packed >> 4], -1) - 8.0
        yield Call("nibbles", [x, packed, scales], [x @ (levels * scales[..., None, None]).reshape(columns, -1).T])


def window_calls(rng):
    for height, width, taps, stride, pad in [
        (7, 7, 3, 1, 1),
        (8, 15, 3, 1, 1),
        (90, 65, 5, 1, 2),
        (57, 113, 3, 2, 1),
        (20, 50, 4, 3, 0),
        (30, 31, 2, 9, 40),
        (3, 5000, 1, 1, 0),
    ]:
        x, w = normal(rng, 2, height, width), normal(rng, 2, taps, taps)
        near = sliding_window_view(np.pad(x, [(0, 0), (pad, pad), (pad, pad)]), (taps, taps), (1, 2))
        y = np.einsum("cpqij,cij->cpq", near[:, ::stride, ::stride], w.astype(np.float64))
        yield Call("depthwise", [x, w], [y], {"stride": stride, "pad": pad})
    for height, width, step in [(20, 20, 2), (1, 1, 1), (150, 33, 3), (9, 17, 65)]:
        x = normal(rng, height, width)
        x[height // 2, -1] = np.nan
        near = sliding_window_view(np.pad(x, 2 * step, constant_values=-np.inf), (4 * step + 1,) * 2)
        yield Call("dilated", [x], [near[..., ::step, ::step].max((2, 3))], {"step": step})


def other_calls(rng):
    for width, count in [(31, 70), (32, 64), (200, 129), (1, 17)]:
        x, rising = normal(rng, 3, width), np.arange(count) * (width + 4) // count - 2
        for at in (rising, rng.permutation(rising)):
            yield Call("columns", [x, at], [np.where((at >= 0) & (at < width), x[:, at % width], -1)])
    for rows, columns in [(1, 1), (15, 100), (130, 33)]:
        a, b = normal(rng, rows, 3), normal(rng, columns, 3)
        distances = np.square(a[:, None].astype(np.float64) - b).sum(-1)
        yield Call("minima", [a, b], [distances.min(1), distances.min(0)])


def structure_calls():
    rng = np.random.default_rng(0)
    return [call for calls in (attention_calls, product_calls, window_calls, other_calls) for call in calls(rng)]
