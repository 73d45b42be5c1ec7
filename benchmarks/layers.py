"""Layers and losses outside the catalogue. They show whether derived gradients are fast in general."""

import torch
import torch.nn.functional as F
from cases import Case
from torch import rand, randn


def response_norm(x, gamma, beta):
    energy = torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True)
    return gamma * (x * (energy / (energy.mean(-1, keepdim=True) + 1e-6))) + beta + x


def distillation(student, teacher):
    ours, wanted = (F.log_softmax(each / 2, -1) for each in (student, teacher))
    return F.kl_div(ours, wanted, reduction="none", log_target=True).sum(-1)


def focal_loss(logits, target):
    signed = torch.where(torch.arange(logits.shape[1]) == target[:, None], logits, -logits)
    return (torch.sigmoid(-signed) ** 2 * F.softplus(-signed)).sum()


def contrastive_loss(a, b):
    logits = F.normalize(a) @ F.normalize(b).T / 0.07
    return F.cross_entropy(logits, torch.arange(len(a)), reduction="none")


def kernel_attention(q, k, v):
    q, k = q.relu(), k.relu()
    return q @ (k.transpose(1, 2) @ v) / (q @ k.sum(1)[..., None] + 1e-6)


def gated_recurrence(x, gate):
    share, state, states = torch.sigmoid(gate), 0, []
    for kept, added in zip((1 - share).unbind(1), (share * x).unbind(1), strict=True):
        states.append(state := kept * state + added)
    return torch.stack(states, 1)


def similarity(a, b):
    mean_a, mean_b, of_squares, of_products = (F.avg_pool2d(each, 7, 1) for each in (a, b, a * a + b * b, a * b))
    squares, product = mean_a * mean_a + mean_b * mean_b, mean_a * mean_b
    above = (2 * product + 1e-4) * (2 * (of_products - product) + 9e-4)
    return (above / ((squares + 1e-4) * (of_squares - squares + 9e-4))).mean()


def banded_attention(q, k, v):
    """Each block of 64 queries meets its own keys and those of the block before."""
    keys, values = (F.pad(each, (0, 0, 64, 0)).unfold(1, 128, 64) for each in (k, v))
    query, key = torch.arange(64, 128)[:, None], torch.arange(128)
    first = torch.arange(0, q.shape[1], 64)[:, None, None]
    is_seen = (key <= query) & (key > query - 64) & (first + key >= 64)
    scores = (q.unflatten(1, (-1, 64)) @ keys * 0.125).masked_fill(~is_seen, -torch.inf)
    return (scores.softmax(-1) @ values.transpose(2, 3)).flatten(1, 2)


def neighbour_attention(q, k, v, near):
    scores = torch.einsum("nhd,nkhd->nhk", q, k[near]) * 0.125
    return torch.einsum("nhk,nkhd->nhd", scores.softmax(-1), v[near])


def gated_experts(x, gate, up, down, chosen, share):
    y = x.new_zeros(len(x), down.shape[1])
    for expert, weights in enumerate(zip(gate.unbind(), up.unbind(), down.unbind(), strict=True)):
        rows, places = (chosen == expert).nonzero().T
        y.index_add_(0, rows, gated_feed_forward(x[rows], *weights) * share[rows, places, None])
    return y


def gated_feed_forward(x, gate, up, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


def radial_basis(x, c):
    basis = (-(x[..., None] - torch.arange(c.shape[2]) * 0.5 + 2).square()).exp()
    return F.linear(basis.flatten(1), c.flatten(1))


def group_norm_last(x, weight):
    planes = x.flatten(3).permute(0, 3, 1, 2)
    return F.group_norm(planes, len(weight), weight.flatten(), eps=1e-6).permute(0, 2, 3, 1).reshape(x.shape)


LAYERS = [
    Case(
        "GeGlu, 256 x 1536",
        "ge_glu",
        lambda _: [randn(256, 1536), randn(256, 1536)],
        lambda gate, up: F.gelu(gate, approximate="tanh") * up,
    ),
    Case(
        "Dynamic tanh, 512 x 768",
        "dynamic_tanh",
        lambda _: [randn(512, 768), torch.tensor(0.5), randn(768), randn(768)],
        lambda x, alpha, weight, bias: torch.tanh(alpha * x) * weight + bias,
    ),
    Case(
        "Modulated LayerNorm, 4 x 256 x 384",
        "modulated_norm",
        lambda _: [randn(4, 256, 384), randn(4, 384), randn(4, 384)],
        lambda x, shift, scale: F.layer_norm(x, (384,), eps=1e-6) * (1 + scale[:, None]) + shift[:, None],
    ),
    Case(
        "BatchNorm and Relu, 8 x 64 x 28 x 28",
        "batch_norm_relu",
        lambda _: [randn(8, 64, 28, 28), randn(64), randn(64)],
        lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True).relu(),
    ),
    Case(
        "Response norm, 4 x 14 x 14 x 768",
        "response_norm",
        lambda _: [randn(4, 14, 14, 768), randn(768), randn(768)],
        response_norm,
    ),
    Case(
        "Masked softmax, 4 x 12 x 128 x 128",
        "masked_softmax",
        lambda _: [randn(4, 12, 128, 128), rand(4, 128) < 0.9],
        lambda x, keep: (x * 0.125).masked_fill(~keep[:, None, None], -torch.inf).softmax(-1),
    ),
    Case("Distillation, 32 x 32000", "distillation", lambda _: [randn(32, 32000), randn(32, 32000)], distillation),
    Case("Focal loss, 8192 x 80", "focal_loss", lambda _: [randn(8192, 80), torch.randint(81, (8192,))], focal_loss),
    Case(
        "Contrastive loss, 512 x 256",
        "contrastive_loss",
        lambda _: [randn(512, 256), randn(512, 256)],
        contrastive_loss,
    ),
    Case(
        "Low-rank linear, 512 x 1024 by 16",
        "low_rank_linear",
        lambda _: [randn(512, 1024), randn(16, 1024) / 32, randn(1024, 16), randn(512, 1024)],
        lambda x, down, up, base: base + 2 * F.linear(F.linear(x, down), up),
    ),
    Case(
        "Feed-forward, 256 x 384 by 1536",
        "feed_forward",
        lambda _: [randn(256, 384), randn(1536, 384) / 20, randn(1536), randn(384, 1536) / 40],
        lambda x, up, bias, down: F.linear(F.gelu(F.linear(x, up, bias)), down),
        kind="Products",
        constants=(1, 2, 3),
    ),
    Case(
        "Linear attention, 8 x 1024 x 64",
        "kernel_attention",
        lambda _: [randn(8, 1024, 64) for _ in range(3)],
        kernel_attention,
        kind="Attention",
    ),
    Case(
        "Gated recurrence, 4 x 64 x 1024",
        "gated_recurrence",
        lambda _: [randn(4, 64, 1024), randn(4, 64, 1024)],
        gated_recurrence,
    ),
    Case(
        "Embeddings, 4 x 256 of 8000 x 256",
        "embeddings",
        lambda _: [torch.randint(8000, (4, 256)), randn(8000, 256), randn(256, 256)],
        lambda ids, words, places: F.embedding(ids, words) * 16 + places,
    ),
    Case(
        "Transposed convolution 4 x 4, stride 2, 128 x 28 x 28 to 64",
        "transposed_conv",
        lambda _: [randn(1, 128, 28, 28), randn(128, 64, 4, 4) / 16],
        lambda x, w: F.conv_transpose2d(x, w, stride=2, padding=1),
        {"stride": 2, "pad": 1},
        kind="Windows",
        constants=(1,),
    ),
    Case(
        "Structural similarity, 3 x 256 x 256",
        "similarity",
        lambda _: [rand(3, 256, 256), rand(3, 256, 256)],
        similarity,
        kind="Windows",
    ),
    Case(
        "Attention to the last 64, 8 x 1024 x 64",
        "banded_attention",
        lambda _: [randn(8, 1024, 64) for _ in range(3)],
        banded_attention,
        kind="Attention",
    ),
    Case(
        "Attention to 16 neighbours, 2048 x 4 x 32",
        "neighbour_attention",
        lambda _: [*(randn(2048, 4, 32) for _ in range(3)), torch.randint(2048, (2048, 16))],
        neighbour_attention,
        kind="Attention",
    ),
    Case(
        "Additive attention, 4 x 64 x 128",
        "additive_attention",
        lambda _: [randn(4, 64, 128), randn(4, 64, 128), randn(128) / 10, randn(4, 64, 128)],
        lambda q, k, w, v: ((q[:, :, None] + k[:, None]).tanh() @ w).softmax(-1) @ v,
        kind="Attention",
    ),
    Case(
        "Late interaction, 16 x 32 by 16 x 128",
        "late_interaction",
        lambda _: [randn(16, 32, 128), randn(16, 128, 128)],
        lambda q, d: torch.einsum("bld,cmd->bclm", q, d).amax(3).sum(2),
        kind="Products",
    ),
    Case(
        "Gated feed-forward, 256 x 384 by 1024",
        "gated_feed_forward",
        lambda _: [randn(256, 384), randn(1024, 384) / 20, randn(1024, 384) / 20, randn(384, 1024) / 30],
        gated_feed_forward,
        kind="Products",
    ),
    Case(
        "Two of 8 gated experts, 512 x 384 by 768",
        "gated_experts",
        lambda _: [
            randn(512, 384),
            *(randn(8, *shape) / 20 for shape in [(768, 384), (768, 384), (384, 768)]),
            torch.randint(8, (512, 2)),
            rand(512, 2),
        ],
        gated_experts,
        kind="Products",
        is_traceable=False,
    ),
    Case(
        "Radial basis layer, 512 x 128 x 8 to 128",
        "radial_basis",
        lambda _: [randn(512, 128), randn(128, 128, 8) / 30],
        radial_basis,
        kind="Products",
    ),
    Case(
        "GroupNorm with channels last, 2 x 32 x 32 x 320",
        "group_norm_last",
        lambda _: [randn(2, 32, 32, 32, 10), randn(32, 10)],
        group_norm_last,
    ),
    Case(
        "Max pooling with channels last, 2 x 56 x 56 x 64",
        "max_pool_last",
        lambda _: [randn(2, 56, 56, 64)],
        lambda x: F.max_pool2d(x.permute(0, 3, 1, 2), 3, 2, 1).permute(0, 2, 3, 1),
        kind="Windows",
    ),
]
