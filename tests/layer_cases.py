"""The ops in tests/layers in plain torch, with sizes that span several tiles and blocks."""

import torch
import torch.nn.functional as F
from support import ROOT
from torch import einsum, randint

LAYERS = ROOT / "tests" / "layers"


def normal(*shape):
    return torch.randn(shape) / 4


def banded(q, k, v):
    keys, values = (F.pad(each, (0, 0, 10, 0), value=fill).unfold(0, 11, 1) for each, fill in [(k, 0.25), (v, 0)])
    return einsum("lk,ldk->ld", einsum("ld,ldk->lk", q, keys).softmax(1), values)


def modulated(x, w, s):
    weights = w * s[:, None]
    return (weights * (weights.square().sum(2, keepdim=True) + 1).rsqrt()) @ x


def sloped(q, k, slope):
    distances = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
    return (q @ k.mT + slope[:, None, None] * distances).softmax(-1) @ k


def groups_last(x, g, b):
    variance, mean = torch.var_mean(x, (1, 3), correction=0, keepdim=True)
    return (x - mean) * (variance + 0.01).rsqrt() * g + b


def two_choices(x, up, down, chosen):
    by_each = einsum("nef,egf->neg", einsum("nd,efd->nef", x, up).tanh(), down)
    return by_each[torch.arange(len(x))[:, None], chosen].sum(1)


ORACLES = {
    "banded": banded,
    "neighbours": lambda q, k, near: einsum("nhd,nrshd->nhrs", q, k[near]),
    "bag": lambda table, ids, w: einsum("nkd,nk->nd", F.pad(table, (0, 0, 0, 1))[ids], w),
    "triangle": lambda a, b: einsum("ikc,jkc->ijc", a, b),
    "outer_mean": lambda a, b: einsum("sic,sje->ijce", a, b) / len(a),
    "bilinear": F.bilinear,
    "gated": lambda x, gate, up, down: ((x @ gate.T).sigmoid() * (x @ up.T)) @ down.T,
    "modulated": modulated,
    "biased": lambda q, k, v, bias: (q @ k.mT * 0.5 + bias).softmax(-1) @ v,
    "sloped": sloped,
    "additive": lambda q, k, w, v: ((q[:, :, None] + k[:, None]).tanh() @ w).softmax(-1) @ v,
    "late_interaction": lambda q, d: einsum("bld,cmd->bclm", q, d).amax(3).sum(2),
    "groups_last": groups_last,
    "pooled_last": lambda x: F.max_pool2d(x.permute(2, 0, 1), 3, 2, 1).permute(1, 2, 0),
    "two_choices": two_choices,
    "basis": lambda x, c: einsum("nig,oig->no", (-(x[..., None] - torch.arange(c.shape[2]) / 4).square()).exp(), c),
}
INPUTS = {
    "banded": lambda: [[normal(rows, width) for _ in "qkv"] for rows, width in [(40, 19), (3, 8), (20, 3), (5, 2100)]],
    "neighbours": lambda: [
        [normal(7, 2, width), normal(9, 2, width).half(), randint(9, (7, 3, count))]
        for width, count in [(37, 7), (16, 1), (8, 8), (9, 2)]
    ],
    "bag": lambda: [[normal(rows, 21), randint(-1, rows + 1, (9, 17)), normal(9, 17)] for rows in (50, 1)],
    "triangle": lambda: [
        [normal(rows, depth, channels), normal(columns, depth, channels)]
        for rows, columns, depth, channels in [(101, 197, 9, 11), (3, 2, 270, 17), (1, 1, 1, 1)]
    ],
    "outer_mean": lambda: [[normal(9, 57, 7), normal(9, 3, 19)], [normal(1, 1, 2), normal(1, 5, 70)]],
    "bilinear": lambda: [
        [normal(rows, first), normal(rows, second), normal(columns, first, second)]
        for rows, columns, first, second in [(390, 70, 11, 50), (9, 3, 2, 300), (1, 5, 7, 7)]
    ],
    "gated": lambda: [[normal(110, size), normal(130, size), normal(130, size), normal(size, 130)] for size in (40, 5)],
    "modulated": lambda: [[normal(3, 21, count), normal(50, 21), normal(3, 21)] for count in (70, 1)],
    "biased": lambda: [
        [normal(9, 100, width), normal(9, 70, width), normal(9, 70, width), normal(100, 70)] for width in (19, 2)
    ],
    "sloped": lambda: [[normal(3, 2, 101, 9), normal(3, 2, 200, 9), normal(2) / 8]],
    "additive": lambda: [[normal(2, 200, 9), normal(2, 101, 9), normal(9), normal(2, 101, 5)]],
    "late_interaction": lambda: [[normal(3, 50, 19), normal(2, 70, 19)]],
    "groups_last": lambda: [
        [normal(2, pixels, groups, count), normal(groups, count), normal(count)]
        for pixels, groups, count in [(300, 35, 10), (16, 3, 1), (15, 3, 2), (20, 2, 70)]
    ],
    "basis": lambda: [[normal(390, 29), normal(21, 29, count)] for count in (5, 1, 17)],
    "pooled_last": lambda: [[normal(7, 10, channels)] for channels in (37, 3)],
    "two_choices": lambda: [
        [normal(rows, 70), normal(3, 130, 70), normal(3, 65, 130), randint(3, (rows, count))]
        for rows, count in [(450, 2), (1, 3)]
    ],
}
