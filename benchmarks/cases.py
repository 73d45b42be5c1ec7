"""The benchmark cases: each op's inputs, the op as a torch user would write it, and ONNX Runtime's own kernel."""

import dataclasses
from collections.abc import Callable

import torch
import torch.nn.functional as F
from onnx import helper
from torch import rand, randn


@dataclasses.dataclass(frozen=True)
class Case:
    title: str
    function: str
    make_inputs: Callable
    """Takes a factor by which to enlarge the tensors, along their first large axis."""
    in_torch: Callable
    attributes: dict = dataclasses.field(default_factory=dict)
    built_in: Callable | None = None
    """Takes the input names, and gives the node, and the positions of our outputs among its own."""
    outputs: int = 1
    kind: str = "Row-wise"
    constants: tuple = ()
    """The positions of the inputs that a model would hold as weights."""
    built_in_outputs: tuple = ()
    """Where they are not those of the last built-in node."""
    is_traceable: bool = True
    """Whether `torch.compile` and the exporter can take `in_torch`, in a time that a user would wait."""

    own_weights: Callable | None = None
    """Gives the weights by name as opgen takes them, where that is in a dtype that torch lacks."""

    def has_peer(self, name):
        return bool(self.built_in) if name == "built_in" else self.is_traceable or name in ("eager", "copy")


def node(op_type, domain="", outputs=("y",), **attributes):
    return lambda names: helper.make_node(op_type, names, list(outputs), domain=domain, **attributes)


def swi_glu(x):
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate) * up


def rms_norm(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def add_layer_norm(x, residual, weight, bias):
    total = x + residual
    return F.layer_norm(total, total.shape[-1:], weight, bias, 1e-5), total


def layer_norm2d(x, weight, bias):
    return F.layer_norm(x.permute(0, 2, 3, 1), weight.shape, weight, bias, 1e-6).permute(0, 3, 1, 2).contiguous()


def causal_softmax(x):
    hidden = torch.ones(x.shape[-2:], dtype=torch.bool).triu(1)
    return (x * 0.125).masked_fill(hidden, float("-inf")).softmax(-1)


def rotary(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * torch.cat([cos, cos], -1) + torch.cat([-second, first], -1) * torch.cat([sin, sin], -1)


def rotary_node(names):
    # The built-in kernel wants a batch axis on its tables.
    unsqueezed = [helper.make_node("Unsqueeze", [name, "zero"], [f"{name}3"]) for name in names[1:]]
    zero = helper.make_node("Constant", [], ["zero"], value_ints=[0])
    return [
        zero,
        *unsqueezed,
        helper.make_node("RotaryEmbedding", [names[0], *(f"{name}3" for name in names[1:])], ["y"]),
    ]


def snake(x, alpha):
    return x + alpha[:, None].reciprocal() * torch.sin(alpha[:, None] * x).pow(2)


def block_quantize(x):
    blocks = x.unflatten(-1, (-1, 32))
    scale = blocks.abs().amax(-1, keepdim=True) / 127
    return (blocks / scale).round().clamp(-127, 127).to(torch.int8).flatten(-2), scale.squeeze(-1)


def box_iou(a, b):
    area_a, area_b = ((each[:, 2] - each[:, 0]) * (each[:, 3] - each[:, 1]) for each in (a, b))
    size = (torch.min(a[:, None, 2:], b[:, 2:]) - torch.max(a[:, None, :2], b[:, :2])).clamp(min=0)
    overlap = size[..., 0] * size[..., 1]
    return overlap / (area_a[:, None] + area_b - overlap)


def boxes(count):
    corner = rand(count, 2) * 100
    return torch.cat([corner, corner + 1 + rand(count, 2) * 50], 1)


LEVELS = (80, 40, 20)


def deformable_inputs(scale):
    pixels = torch.tensor(LEVELS) ** 2
    shapes = torch.tensor([[side, side] for side in LEVELS])
    locations, weights = rand(scale, 300, 8, 3, 4, 2), rand(scale, 300, 8, 3, 4)
    return [randn(scale, int(pixels.sum()), 8, 32), shapes, pixels.cumsum(0) - pixels, locations, weights]


def deformable_attention(value, shapes, starts, locations, weights):
    batch, _, heads, size = value.shape
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    samples = [
        F.grid_sample(
            level.permute(0, 2, 3, 1).reshape(batch * heads, size, side, side), grids[:, :, index], align_corners=False
        )
        for index, (side, level) in enumerate(zip(LEVELS, value.split([side**2 for side in LEVELS], 1), strict=True))
    ]
    weighted = torch.cat(samples, -1) * weights.transpose(1, 2).flatten(0, 1).flatten(-2)[:, None]
    return weighted.sum(-1).view(batch, heads * size, -1).transpose(1, 2).contiguous()


def scan_inputs(scale):
    steps = 128 * scale
    return [
        randn(1, steps, 768),
        rand(1, steps, 768) / 10,
        -rand(768, 16),
        randn(1, steps, 16),
        randn(1, steps, 16),
        randn(768),
    ]


def selective_scan(u, delta, A, B, C, D):
    decay, written = torch.exp(delta[..., None] * A), (delta * u)[..., None] * B[:, :, None]
    state, steps = torch.zeros_like(decay[:, 0]), []
    for step in range(u.shape[1]):
        state = decay[:, step] * state + written[:, step]
        steps.append((state @ C[:, step, :, None]).squeeze(-1))
    return torch.stack(steps, 1) + D * u


def rms_norm_case(title, rows, width, dtype=torch.float32):
    def inputs(scale):
        return [randn(rows * scale, width, dtype=dtype), randn(width, dtype=dtype)]

    return Case(title, "rms_norm", inputs, rms_norm, built_in=node("RMSNormalization", epsilon=1e-6))


def gelu_case(title, rows, width, approximate):
    def in_torch(x):
        return F.gelu(x, approximate=approximate)

    attributes = {"approximate": approximate}
    return Case(
        title,
        "gelu",
        lambda scale: [randn(rows * scale, width)],
        in_torch,
        attributes,
        node("Gelu", **attributes),
    )


def swi_glu_case(title, rows, width):
    return Case(
        title,
        "swi_glu",
        lambda scale: [randn(rows * scale, width)],
        swi_glu,
    )


def distance_case(title, rows, width, p):
    def in_torch(a, b):
        difference = a[:, None] - b
        return difference.abs().sum(-1) if p == 1 else difference.pow(2).sum(-1).sqrt()

    def inputs(scale):
        return [randn(rows * scale, width), randn(512, width)]

    return Case(
        title,
        "pairwise_distance",
        inputs,
        in_torch,
        {"p": p},
    )


def softmax_grad_case(title, rows, width):
    def in_torch(upstream, y):
        return y * (upstream - (y * upstream).sum(1, keepdim=True))

    return Case(
        title,
        "softmax_grad",
        lambda scale: [randn(rows * scale, width), randn(rows * scale, width).softmax(1)],
        in_torch,
    )


CATALOGUE = [
    gelu_case("Gelu, erf", 128, 3072, "none"),
    gelu_case("Gelu, tanh", 128, 3072, "tanh"),
    swi_glu_case("SwiGlu", 128, 3072),
    rms_norm_case("RmsNorm", 128, 768),
    Case(
        "AddLayerNorm",
        "add_layer_norm",
        lambda scale: [randn(128 * scale, 768), randn(128 * scale, 768), randn(768), randn(768)],
        add_layer_norm,
        built_in=node("SkipLayerNormalization", "com.microsoft", ["y", "", "", "total"], epsilon=1e-5),
        outputs=2,
    ),
    Case("LayerNorm2d", "layer_norm2d", lambda scale: [randn(scale, 96, 56, 56), randn(96), randn(96)], layer_norm2d),
    Case(
        "GroupNormSilu",
        "group_norm_silu",
        lambda scale: [randn(scale, 320, 32, 32), randn(320), randn(320)],
        lambda x, weight, bias: F.silu(F.group_norm(x, 32, weight, bias)),
        {"groups": 32},
    ),
    Case(
        "CausalSoftmax",
        "causal_softmax",
        lambda scale: [randn(12 * scale, 256, 256)],
        causal_softmax,
        {"scale": 0.125},
    ),
    softmax_grad_case("SoftmaxGrad", 128, 768),
    Case(
        "Rotary",
        "rotary",
        lambda scale: [randn(1, 12 * scale, 128, 64), randn(128, 32).cos(), randn(128, 32).sin()],
        rotary,
        built_in=rotary_node,
    ),
    Case(
        "Snake",
        "snake",
        lambda scale: [randn(scale, 96, 2048), rand(96) + 0.5],
        snake,
    ),
    Case("BlockQuantize", "block_quantize", lambda scale: [randn(128 * scale, 4096)], block_quantize, outputs=2),
    distance_case("PairwiseDistance, L1", 512, 64, 1),
    distance_case("PairwiseDistance, L2", 512, 64, 2),
    Case(
        "BoxIou",
        "box_iou",
        lambda scale: [boxes(1000 * scale), boxes(1000)],
        box_iou,
    ),
    Case(
        "EmbeddingBag",
        "embedding_bag",
        lambda scale: [randn(30000 * scale, 128), torch.randint(30000 * scale, (256 * scale, 32))],
        lambda table, ids: F.embedding_bag(ids, table, mode="sum"),
    ),
    Case("DeformableAttention", "deformable_attention", deformable_inputs, deformable_attention),
    Case(
        "SelectiveScan",
        "selective_scan",
        scan_inputs,
        selective_scan,
    ),
]

AWKWARD = [
    rms_norm_case("RmsNorm, 1 x 768", 1, 768),
    rms_norm_case("RmsNorm, 32768 x 3", 32768, 3),
    rms_norm_case("RmsNorm, 128 x 769", 128, 769),
    swi_glu_case("SwiGlu, 1 x 3072", 1, 3072),
    swi_glu_case("SwiGlu, 32768 x (2 x 3)", 32768, 6),
    swi_glu_case("SwiGlu, 128 x (2 x 769)", 128, 1538),
    softmax_grad_case("SoftmaxGrad, 1 x 768", 1, 768),
    softmax_grad_case("SoftmaxGrad, 32768 x 3", 32768, 3),
    softmax_grad_case("SoftmaxGrad, 128 x 769", 128, 769),
    distance_case("PairwiseDistance, L1, 1 x 64", 1, 64, 1),
    distance_case("PairwiseDistance, L1, 512 x 3", 512, 3, 1),
]

FLOAT16 = [rms_norm_case("float32", 128, 768), rms_norm_case("float16", 128, 768, torch.float16)]
