"""Each op from its textbook definition, in NumPy, for `opgen test`. None of it comes from a spec's `compute`.

Floats arrive as float64. A function named `<oracle>_inputs` makes data for an op that random values do not suit.
"""

import itertools
import math

import numpy as np


def _silu(x):
    return x / (1 + np.exp(-x))


def _mean(x, axis):
    return x.sum(axis, keepdims=True) / np.prod(np.take(x.shape, axis), dtype=np.float64)


def _standardise(x, axis, epsilon):
    deviation = x - _mean(x, axis)
    return deviation / np.sqrt(_mean(deviation**2, axis) + epsilon)


def _per_channel(values, like):
    return values.reshape(len(values), *[1] * (like.ndim - 2))


def pie(x):
    return np.full(x.shape, 3.145)


def gelu(x, bias, approximate):
    x = x + bias
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2))


def swi_glu(x):
    gate, up = np.split(x, 2, axis=-1)
    return _silu(gate) * up


def rms_norm(x, weight, bias, epsilon):
    return x / np.sqrt(_mean(x**2, -1) + epsilon) * weight + bias


def add_layer_norm(x, residual, weight, bias, epsilon):
    return _standardise(x + residual, -1, epsilon) * weight + bias, x + residual


def layer_norm2d(x, weight, bias, epsilon):
    return _standardise(x, 1, epsilon) * _per_channel(weight, x) + _per_channel(bias, x)


def group_norm_silu(x, weight, bias, groups, epsilon):
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    normal = _standardise(grouped, -1, epsilon).reshape(x.shape)
    return _silu(normal * _per_channel(weight, x) + _per_channel(bias, x))


def causal_softmax(x, scale):
    queries, keys = x.shape[-2:]
    scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), x * scale, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


def softmax_grad(upstream, result, axis):
    trailing = tuple(range(result.ndim))[axis:]
    return result * upstream - result * (result * upstream).sum(trailing, keepdims=True)


def rotary(x, cos, sin):
    first, second = np.split(x, 2, axis=-1)
    return x * np.hstack([cos, cos]) + np.concatenate([-second, first], axis=-1) * np.hstack([sin, sin])


def snake(x, alpha):
    alpha = _per_channel(alpha, x)
    return x + np.sin(alpha * x) ** 2 / np.where(alpha == 0, np.inf, alpha)


def block_quantize(x, block_size, T):
    # In float32, since which integer a value rounds to depends on the precision.
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // block_size, block_size)
    scale = (np.abs(blocks).max(-1) / np.float32(127)).astype(T)
    steps = np.rint(blocks / scale.astype(np.float32)[..., None])
    return np.nan_to_num(steps).clip(-127, 127).astype(np.int8).reshape(x.shape), scale


def pairwise_distance(a, b, p):
    return (np.abs(a[:, None] - b[None]) ** p).sum(-1) ** (1 / p)


def box_iou(a, b):
    iou = np.empty((len(a), len(b)))
    for (i, one), (j, other) in itertools.product(enumerate(a), enumerate(b)):
        overlap = np.prod(np.clip(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0, None))
        union = np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - overlap
        iou[i, j] = overlap / union if union != 0 else 0
    return iou


def box_iou_inputs(rng, N, M):
    corners = [rng.uniform(0, 4, (count, 2)) for count in (N, M)]
    return [np.hstack([corner, corner + rng.uniform(0.5, 4, corner.shape)]) for corner in corners]


def embedding_bag(table, ids, weights, mode):
    total = np.einsum("bk,bkd->bd", weights, table[ids])
    return total / max(ids.shape[1], 1) if mode == "mean" else total


def deformable_attention(value, shapes, starts, locations, weights):
    """Every pixel of a level has a tent-shaped share in a sample."""
    batch, queries, heads = weights.shape[:3]
    result = np.zeros((batch, queries, heads, value.shape[-1]))
    for level, ((height, width), start) in enumerate(zip(shapes, starts, strict=True)):
        rows, columns = np.divmod(np.arange(height * width), max(width, 1))
        x, y = (locations[:, :, :, level, :, axis, None] for axis in (0, 1))
        shares = np.clip(1 - np.abs(x * width - 0.5 - columns), 0, 1) * np.clip(
            1 - np.abs(y * height - 0.5 - rows), 0, 1
        )
        result += np.einsum(
            "bqmp,bqmps,bsmd->bqmd", weights[:, :, :, level], shares, value[:, start : start + len(rows)]
        )
    return result.reshape(batch, queries, heads * value.shape[-1])


def deformable_attention_inputs(rng, B, S, M, D, L, Q, P):
    pixels = S // max(L, 1)
    heights = rng.integers(1, math.isqrt(pixels) + 2, L)
    shapes = np.stack([heights, pixels // heights], axis=1)
    locations = rng.uniform(-0.2, 1.2, (B, Q, M, L, P, 2))
    return rng.normal(size=(B, S, M, D)), shapes, np.arange(L) * pixels, locations, rng.random((B, Q, M, L, P))


def selective_scan(u, delta, A, B, C, D, state):
    y = np.empty(u.shape)
    for step in range(u.shape[1]):
        size = delta[:, step, :, None]
        state = np.exp(size * A) * state + size * B[:, step, None] * u[:, step, :, None]
        y[:, step] = np.einsum("ncs,ns->nc", state, C[:, step]) + D * u[:, step]
    return y, state


def top_k_routing(logits, k, renormalise):
    likelihoods = np.exp(logits - logits.max(-1, keepdims=True))
    likelihoods /= likelihoods.sum(-1, keepdims=True)
    experts = np.argsort(-logits, kind="stable")[..., :k]
    weights = np.take_along_axis(likelihoods, experts, -1)
    return weights / weights.sum(-1, keepdims=True) if renormalise else weights, experts


def graph_conv(x, source, target, weight):
    y = np.zeros(x.shape)
    for start, end, strength in zip(source, target, weight, strict=True):
        y[end] += strength * x[start]
    return y


def gated_delta_rule(q, k, v, log_decay, beta, state):
    """As the paper has it: S = a (I - b k k') S + b k v'."""
    y = np.empty(v.shape)
    for step in range(q.shape[1]):
        key, strength = k[:, step, :, :, None], beta[:, step, :, None, None]
        erasing = np.eye(k.shape[-1]) - strength * key * key.swapaxes(-1, -2)
        state = np.exp(log_decay[:, step, :, None, None]) * erasing @ state + strength * key * v[:, step, :, None]
        y[:, step] = np.einsum("bhk,bhkv->bhv", q[:, step], state)
    return y, state


def sinkhorn(scores, rounds):
    matrix = np.exp(scores)
    for _ in range(rounds):
        matrix = matrix / matrix.sum(-1, keepdims=True)
        matrix = matrix / matrix.sum(-2, keepdims=True)
    return matrix


def _tents(positions, size):
    """The share of each pixel along an axis in a bilinear sample, as a new last axis."""
    return np.clip(1 - np.abs(positions[..., None] - np.arange(size)), 0, 1)


def roi_align_rotated(x, boxes, images, height, width, samples, spatial_scale):
    def shares(positions, size):
        return (
            _tents(positions.clip(0, size - 1), size)
            * (np.abs(positions - (size - 1) / 2) <= (size + 1) / 2)[..., None]
        )

    down, across = ((np.arange(bins * samples) + 0.5) / (bins * samples) - 0.5 for bins in (height, width))
    y = np.empty((len(boxes), x.shape[1], height, width))
    for pooled, (centre_x, centre_y, wide, high, angle), image in zip(y, boxes, images, strict=True):
        points = (across * wide + 1j * down[:, None] * high) * np.exp(1j * angle) + centre_x + 1j * centre_y
        points = points * spatial_scale - 0.5 - 0.5j
        rows, columns = shares(points.imag, x.shape[2]), shares(points.real, x.shape[3])
        sampled = np.einsum("ijh,ijw,chw->cij", rows, columns, x[image], optimize=True)
        pooled[...] = sampled.reshape(len(sampled), height, samples, width, samples).mean((2, 4))
    return y


def deformable_conv(x, weight, offsets, bias, mask, stride, pad, dilation, offset_groups):
    (batch, _, *outputs), taps = offsets.shape, weight.shape[2:]
    offsets, mask = (
        offsets.reshape(batch, offset_groups, *taps, 2, *outputs),
        mask.reshape(batch, offset_groups, *taps, *outputs),
    )
    y = np.zeros((batch, len(weight), *outputs)) + bias[:, None, None]
    for group, (maps, weights) in enumerate(
        zip(np.split(x, offset_groups, 1), np.split(weight, offset_groups, 1), strict=True)
    ):
        for i, j in np.ndindex(taps):
            starts = np.indices(outputs) * stride - pad + np.reshape([i, j], (2, 1, 1)) * dilation
            rows, columns = (starts + offsets[:, group, i, j]).swapaxes(0, 1)
            sampled = np.einsum(
                "nyxh,nyxw,nchw->ncyx", _tents(rows, x.shape[2]), _tents(columns, x.shape[3]), maps, optimize=True
            )
            y += np.einsum("oc,ncyx,nyx->noyx", weights[:, :, i, j], sampled, mask[:, group, i, j], optimize=True)
    return y


def causal_conv1d(x, weight, bias, activation):
    y, taps = np.zeros(x.shape) + bias[:, None], weight.shape[1]
    padded = np.pad(x, [(0, 0), (0, 0), (max(taps - 1, 0), 0)])
    for tap in range(taps):
        y += weight[:, tap, None] * padded[:, :, tap : tap + x.shape[2]]
    return _silu(y) if activation == "silu" else y


def search_sorted(sorted_rows, values, right, side):
    positions = np.empty(values.shape, np.int64)
    for row in np.ndindex(sorted_rows.shape[:-1]):
        positions[row] = np.searchsorted(sorted_rows[row], values[row], "right" if right else side)
    return positions


def search_sorted_inputs(rng, Rows, N, Each):
    return np.sort(rng.integers(-N, N + 1, (*Rows, N))), rng.integers(-N - 1, N + 2, (*Rows, *Each))


def nms_rotated(boxes, scores, iou_threshold):
    from shapely import affinity, box

    def polygon(x, y, width, height, angle):
        upright = box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return affinity.rotate(upright, angle, origin=(x, y), use_radians=True)

    def overlaps(one, other):
        shared = one.intersection(other).area if one.area and other.area else 0
        return shared > iou_threshold * (one.area + other.area - shared)

    polygons, keep = [polygon(*row) for row in boxes], []
    for index in np.argsort(-scores, kind="stable"):
        if not any(overlaps(polygons[kept], polygons[index]) for kept in keep):
            keep.append(index)
    return np.array(keep, np.int64)


def nms_rotated_inputs(rng, N):
    return rng.uniform([0, 0, 1, 1, -4], [6, 6, 5, 5, 4], (N, 5)), rng.random(N).round(1)


def farthest_point_sampling(points, samples):
    indices = np.zeros((len(points), samples), np.int64)
    for cloud, picked in zip(points, indices, strict=True):
        for sample in range(1, samples):
            distances = np.linalg.norm(cloud[:, None] - cloud[picked[:sample]], axis=-1).min(1)
            distances[picked[:sample]] = -1
            picked[sample] = distances.argmax()
    return indices


def grouped_attention(q, k, v, mask, lengths, causal, scale):
    y = np.zeros((*q.shape[:3], v.shape[3]))
    for row, head, query in np.ndindex(q.shape[:3]):
        keys, values = (each[row, head * k.shape[1] // q.shape[1], : max(lengths[row], 0)] for each in (k, v))
        scores = keys @ q[row, head, query] * (scale or max(q.shape[3], 1) ** -0.5) + mask[row, 0, query, : len(keys)]
        if causal:
            scores[max(len(keys) - (q.shape[2] - 1 - query), 0) :] = -np.inf
        is_blind = (scores == -np.inf).all()
        weights = np.zeros(len(keys)) if is_blind else np.exp(scores - np.logaddexp.reduce(scores))
        y[row, head, query] = (weights[:, None] * values).sum(0)
    return y


def add_rms_norm(x, residual, weight, epsilon):
    return rms_norm(x + residual, weight, 0, epsilon), x + residual


def silu_mul(gate, up):
    return _silu(gate) * up


def batched_rotary(x, cos, sin, interleaved):
    half = x.shape[-1] // 2
    first, second = (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., :half], np.s_[..., half:])
    turned = np.empty_like(x)
    turned[first], turned[second] = -x[second], x[first]
    return x * cos[..., None, :, :] + turned * sin[..., None, :, :]


def cross_entropy(logits, target, ignore_index):
    rows = np.broadcast_shapes(logits.shape[:-1], target.shape)
    logits, target = np.broadcast_to(logits, (*rows, logits.shape[-1])), np.broadcast_to(target, rows)
    loss = np.zeros(rows)
    for row in np.ndindex(rows):
        if target[row] != ignore_index:
            loss[row] = np.logaddexp.reduce(logits[row]) - logits[row][target[row]]
    return loss


def linear_cross_entropy(x, weight, target, ignore_index):
    return cross_entropy(x @ weight.T, target, ignore_index)


def segment_sum(data, ids):
    sums = np.zeros((ids.max(initial=-1) + 1, *data.shape[1:]))
    np.add.at(sums, ids, data)
    return sums


def segment_sum_grad(grad_sums, ids):
    return grad_sums[ids]


def string_upper(text):
    return np.array([item.encode().upper().decode() for item in text.flat], object).reshape(text.shape)
