"""The catalogue's ops for language models, at the sizes of a small Llama."""

import torch
import torch.nn.functional as F
from cases import Case, node, rms_norm
from torch import randn

KIND = "Parts of a language model"
VALID = 500


def one_token(q, k, v, mask, lengths):
    # A group's heads as the queries of one head, which is several times faster than `enable_gqa`.
    return F.scaled_dot_product_attention(q.view(1, 8, 4, 64), k[:, :, :VALID], v[:, :, :VALID]).reshape(q.shape)


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]


def cross_entropy(logits, target):
    return F.cross_entropy(logits, target, reduction="none")


CASES = [
    Case(
        "GroupedAttention, causal, 9 heads in 3, 1024 x 64",
        "grouped_attention",
        lambda _: [randn(1, heads, 1024, 64) for heads in (9, 3, 3)],
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        {"causal": True},
        built_in=node("Attention", is_causal=1),
        kind=KIND,
    ),
    Case(
        f"GroupedAttention, one token, 32 heads in 8, {VALID} of 4096 x 64",
        "grouped_attention",
        lambda _: [randn(1, 32, 1, 64), *randn(2, 1, 8, 4096, 64), torch.zeros(1, 1, 1, 4096), torch.tensor([VALID])],
        one_token,
        {"causal": True},
        kind=KIND,
        is_traceable=False,
    ),
    Case(
        "AddRmsNorm, 256 x 576",
        "add_rms_norm",
        lambda _: [randn(256, 576), randn(256, 576), randn(576)],
        lambda x, residual, weight: (rms_norm(total := x + residual, weight), total),
        built_in=node("SkipSimplifiedLayerNormalization", "com.microsoft", ["y", "", "", "total"], epsilon=1e-6),
        outputs=2,
        kind=KIND,
    ),
    Case("SiluMul, 256 x 1536", "silu_mul", lambda _: [*randn(2, 256, 1536)], lambda a, b: F.silu(a) * b, kind=KIND),
    Case(
        "BatchedRotary, 2 x 9 x 128 x 64",
        "batched_rotary",
        lambda _: [randn(2, 9, 128, 64), *randn(2, 2, 128, 64)],
        rotary,
        kind=KIND,
    ),
    Case(
        "CrossEntropy, 64 x 49152",
        "cross_entropy",
        lambda _: [randn(64, 49152), torch.randint(49152, (64,))],
        cross_entropy,
        kind=KIND,
    ),
    Case(
        "LinearCrossEntropy, 256 x 576 x 16384",
        "linear_cross_entropy",
        lambda _: [randn(256, 576), randn(16384, 576) / 24, torch.randint(16384, (256,))],
        lambda x, weight, target: cross_entropy(F.linear(x, weight), target),
        kind=KIND,
        constants=(1,),
    ),
]
