"""The cases beyond row-wise ops. Their specs are in `benchmarks/specs`; each peer is the best that its library has."""

import dataclasses

import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from cases import Case, node
from onnx import helper
from torch import rand, randn


def heads(count, length, width):
    return [randn(1, count, length, width) for _ in range(3)]


def padded_attention_nodes(names):
    *tensors, keep = names
    return [
        helper.make_node("Constant", [], ["axes"], value_ints=[1, 2]),
        helper.make_node("Unsqueeze", [keep, "axes"], ["row"]),
        helper.make_node("Constant", [], ["shape"], value_ints=[1, 1, 128, 128]),
        helper.make_node("Expand", ["row", "shape"], ["mask"]),
        helper.make_node("Attention", [*tensors, "mask"], ["y"]),
    ]


ATTENTION = [
    Case(
        "Causal attention, 8 x 1024 x 64",
        "causal_attention",
        lambda _: heads(8, 1024, 64),
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        built_in=node("Attention", is_causal=1),
        kind="Attention",
    ),
    Case(
        "Padded attention, 12 x 128 x 64",
        "padded_attention",
        lambda _: [*heads(12, 128, 64), torch.arange(128)[None] < 100],
        lambda q, k, v, keep: F.scaled_dot_product_attention(q, k, v, keep[:, None, None]),
        built_in=padded_attention_nodes,
        kind="Attention",
    ),
    Case(
        "One token, 32 heads in 8, 2048 x 128",
        "plain_grouped_attention",
        lambda _: [randn(1, 32, 1, 128), *heads(8, 2048, 128)[:2]],
        # A group's heads as the queries of one head, which is several times faster than `enable_gqa`.
        lambda q, k, v: F.scaled_dot_product_attention(q.view(1, 8, 4, 128), k, v).reshape(q.shape),
        built_in=node("Attention"),
        kind="Attention",
    ),
]


def dense(rows, depth, columns, is_transposed=False):
    weight = randn(columns, depth) if is_transposed else randn(depth, columns)
    return lambda _: [randn(rows, depth), weight * depth**-0.5, randn(columns)]


def quantised_case(bits, function, rows=1):
    def inputs(_):
        packed = torch.randint(256, (4096, 128, 4 * bits), dtype=torch.uint8)
        return [randn(rows, 4096), packed, rand(4096, 128) * 2.0 ** -(bits + 4)]

    def in_torch(x, packed, scales):
        levels = packed if bits == 8 else torch.stack([packed.int() % 16, packed.int() // 16], -1).flatten(-2)
        return F.linear(x, ((levels.float() - 2 ** (bits - 1)) * scales[..., None]).flatten(-2))

    built_in = node("MatMulNBits", "com.microsoft", K=4096, N=4096, bits=bits, block_size=32)
    title = f"{'A row' if rows == 1 else f'{rows} rows'} times {bits}-bit weights, 4096 x 4096"
    return Case(title, function, inputs, in_torch, built_in=built_in, kind="Products", constants=(1, 2))


def int4_case():
    def as_int4(weights):
        levels = np.stack([weights["input1"] % 16, weights["input1"] // 16], -1).reshape(4096, 128, 32)
        return {**weights, "input1": (levels.astype(np.int8) - 8).astype(ml_dtypes.int4)}

    title = "A row times an int4 tensor, 4096 x 4096"
    return dataclasses.replace(quantised_case(4, "linear_of_int4"), title=title, own_weights=as_int4)


def nearest_centroid(x, centroids):
    return torch.addmm(centroids.square().sum(1), x, centroids.T, alpha=-2).argmin(1)


def clustered(_):
    centroids = randn(512, 64)
    return [centroids[torch.randint(512, (4096,))] + 0.3 * randn(4096, 64), centroids]


PRODUCTS = [
    Case(
        "Matrix product, 512 x 512 x 512",
        "matrix_product",
        lambda _: dense(512, 512, 512)(1)[:2],
        lambda a, b: a @ b,
        kind="Products",
        constants=(1,),
    ),
    Case(
        "Dense and Gelu, 256 x 512 x 2048",
        "dense_gelu",
        dense(256, 512, 2048),
        lambda x, w, bias: F.gelu(torch.addmm(bias, x, w)),
        kind="Products",
        constants=(1, 2),
    ),
    Case(
        "Linear and Gelu, 16 x 1024 x 1024",
        "linear_gelu",
        dense(16, 1024, 1024, is_transposed=True),
        lambda x, w, bias: F.gelu(F.linear(x, w, bias)),
        kind="Products",
        constants=(1, 2),
    ),
    quantised_case(4, "linear_of_nibbles"),
    int4_case(),
    quantised_case(8, "linear_of_bytes"),
    Case(
        "Nearest centroid, 4096 x 64 x 512",
        "nearest_centroid",
        clustered,
        nearest_centroid,
        kind="Products",
        constants=(1,),
    ),
]


def depthwise_case(stride):
    return Case(
        f"Depthwise 3 x 3, stride {stride}, 144 x 56 x 56",
        "depthwise_conv",
        lambda _: [randn(1, 144, 56, 56), randn(144, 1, 3, 3), randn(144)],
        lambda x, w, bias: F.conv2d(x, w, bias, stride, 1, groups=144),
        {"stride": stride, "pad": 1},
        kind="Windows",
        constants=(1, 2),
    )


WINDOWS = [
    depthwise_case(1),
    depthwise_case(2),
    Case(
        "Causal convolution of 4, 1536 x 512",
        "causal_conv",
        lambda _: [randn(1, 1536, 512), randn(1536, 1, 4), randn(1536)],
        lambda x, w, bias: F.conv1d(F.pad(x, (3, 0)), w, bias, groups=1536),
        kind="Windows",
        constants=(1, 2),
    ),
    Case(
        "Average pooling 2 x 2, 128 x 56 x 56",
        "mean_pool",
        lambda _: [randn(1, 128, 56, 56)],
        lambda x: F.avg_pool2d(x, 2),
        {"size": 2},
        kind="Windows",
    ),
    Case(
        "Dilated maximum 5 x 5, 256 x 20 x 20",
        "dilated_maximum",
        lambda _: [randn(1, 256, 20, 20)],
        lambda x: F.max_pool2d(F.pad(x, (4, 4, 4, 4), value=-torch.inf), 5, 1, dilation=2),
        {"dilation": 2},
        node("MaxPool", kernel_shape=[5, 5], dilations=[2, 2], pads=[4] * 4),
        kind="Windows",
    ),
]


def sampled(x, column, row):
    """`x` is N x C x H x W, and the positions are in pixels."""
    grid = torch.stack([column / (x.shape[-1] - 1), row / (x.shape[-2] - 1)], -1) * 2 - 1
    return F.grid_sample(x, grid, align_corners=True)


def rotated_roi_align(x, boxes):
    column, row, width, height, angle = boxes[:, None, None].unbind(-1)
    steps = (torch.arange(14) + 0.5) / 14 - 0.5
    u, v = steps * width, steps[:, None] * height
    columns, rows = column + u * angle.cos() - v * angle.sin(), row + u * angle.sin() + v * angle.cos()
    pooled = F.avg_pool2d(sampled(x[None], columns.view(1, -1, 14), rows.view(1, -1, 14)), 2)
    return pooled.view(len(x), -1, 7, 7).transpose(0, 1).contiguous()


def deformable_conv(x, w, offsets):
    taps, pixels = torch.arange(9)[:, None, None], torch.arange(40)
    rows, columns = pixels[:, None] + taps // 3 - 1 + offsets[0, 0::2], pixels + taps % 3 - 1 + offsets[0, 1::2]
    return (w.flatten(1) @ sampled(x, columns.view(1, 9, -1), rows.view(1, 9, -1)).view(64 * 9, -1)).view(x.shape)


GATHERS = [
    Case(
        "Bilinear resize, 3 x 720 x 1280 to 640 x 640",
        "bilinear_resize",
        lambda _: [rand(1, 3, 720, 1280)],
        lambda x: F.interpolate(x, (640, 640), mode="bilinear"),
        {"OH": 640, "OW": 640},
        kind="Gathers",
    ),
    Case(
        "Rotated RoIAlign, 100 x 256 x 7 x 7",
        "rotated_roi_align",
        lambda _: [rand(256, 50, 50), rand(100, 5) * torch.tensor([50, 50, 25, 25, 3])],
        rotated_roi_align,
        {"bins": 7, "samples": 2},
        kind="Gathers",
    ),
    Case(
        "Deformable convolution, 64 x 40 x 40",
        "plain_deformable_conv",
        lambda _: [rand(1, 64, 40, 40), randn(64, 64, 3, 3) / 24, randn(1, 18, 40, 40)],
        deformable_conv,
        built_in=node("DeformConv", pads=[1] * 4),
        kind="Gathers",
        constants=(1,),
    ),
    Case(
        "Pixel shuffle, 48 x 128 x 128",
        "pixel_shuffle",
        lambda _: [randn(1, 48, 128, 128)],
        lambda x: F.pixel_shuffle(x, 2),
        {"factor": 2},
        kind="Gathers",
    ),
    Case(
        "Window partition, 56 x 56 x 96 by 7",
        "window_partition",
        lambda _: [randn(1, 56, 56, 96)],
        lambda x: x.view(1, 8, 7, 8, 7, 96).transpose(2, 3).reshape(64, 49, 96),
        {"window": 7},
        kind="Gathers",
    ),
]

CASES = [*ATTENTION, *PRODUCTS, *WINDOWS, *GATHERS]
