"""The cases with loops, scatters and sorts. Each peer is the best that its library has."""

import torch
import torch.nn.functional as F
from cases import Case, node
from onnx import helper
from torch import rand, randn

KIND = "Loops, scatters and sorts"
CHUNK = 64


def graph(scale):
    edges = 100_000 * scale
    return [randn(10_000, 64), torch.randint(10_000, (edges,)), torch.randint(10_000, (edges,)), rand(edges)]


def graph_conv(x, source, target, weight):
    return torch.zeros_like(x).index_add(0, target, x.index_select(0, source) * weight[:, None])


def top_k_routing(logits):
    best, experts = logits.softmax(-1).topk(8)
    return best / best.sum(-1, keepdim=True), experts


def separated_logits(scale):
    """No two of a row are so close that rounding could change their order."""
    return [rand(4096 * scale, 256).argsort(-1) / 32.0]


def delta_inputs(scale):
    steps = (1, 256 * scale, 16)
    q, k = (F.normalize(randn(*steps, 128), dim=-1) for _ in range(2))
    return [q, k, randn(*steps, 128), -rand(steps) / 4, rand(steps), randn(1, 16, 128, 128)]


def gated_delta_rule(q, k, v, log_decay, beta, state):
    """In chunks, as matrix products, which is several times faster than a step at a time."""
    q, k, v, log_decay, beta = (each.transpose(1, 2).unflatten(2, (-1, CHUNK)) for each in (q, k, v, log_decay, beta))
    so_far, beta = log_decay.cumsum(-1)[..., None], beta[..., None]
    decays = (so_far - so_far.mT).tril().exp().tril()
    earlier = (k * beta @ k.mT * decays).tril(-1)
    inverse = torch.linalg.solve_triangular(earlier, torch.eye(CHUNK).to(q), upper=False, unitriangular=True)
    values, erased, scores = inverse @ (v * beta), inverse @ (k * beta * so_far.exp()), q @ k.mT * decays
    reads, writes, parts = q * so_far.exp(), (k * (so_far[..., -1:, :] - so_far).exp()).mT, []
    for chunk in range(q.shape[2]):
        written = values[:, :, chunk] - erased[:, :, chunk] @ state
        parts.append(reads[:, :, chunk] @ state + scores[:, :, chunk] @ written)
        state = state * so_far[:, :, chunk, -1:].exp() + writes[:, :, chunk] @ written
    return torch.cat(parts, 2).transpose(1, 2), state


def linear_attention_nodes(names):
    *tensors, log_decay, beta, state = names
    return [
        helper.make_node("Constant", [], ["flat"], value_ints=[0, 0, -1]),
        helper.make_node("Constant", [], ["apart"], value_ints=[0, 0, 16, -1]),
        *(helper.make_node("Reshape", [name, "flat"], [f"flat_{name}"]) for name in tensors),
        helper.make_node(
            "LinearAttention",
            [*(f"flat_{name}" for name in tensors), state, log_decay, beta],
            ["flat_y", "last"],
            domain="com.microsoft",
            q_num_heads=16,
            kv_num_heads=16,
            scale=1.0,
        ),
        helper.make_node("Reshape", ["flat_y", "apart"], ["y"]),
    ]


def sinkhorn(scores):
    column = torch.zeros_like(scores[:, :1])
    for _ in range(20):
        row = (scores - column).logsumexp(-1, keepdim=True)
        column = (scores - row).logsumexp(-2, keepdim=True)
    return (scores - row - column).exp()


def weights(*shape):
    return randn(shape) * shape[-1] ** -0.5


def gru(x, w, r, bias):
    # torch has the first two gates the other way round.
    parameters = [each.unflatten(0, (3, -1))[[1, 0, 2]].flatten(0, 1) for each in (w[0], r[0], *bias[0].chunk(2))]
    start = x.new_zeros(1, x.shape[1], r.shape[-1])
    return torch.gru(x, start, parameters, True, 1, 0.0, False, False, False)[0][:, None]


def gru_case(batch, width):
    def inputs(scale):
        matrices = [weights(1, 3 * width, width) for _ in range(2)]
        return [randn(128 * scale, batch, width), *matrices, weights(1, 6 * width)]

    built_in = node("GRU", hidden_size=width, linear_before_reset=1)
    title = f"GRU, 128 steps of {batch} x {width}"
    return Case(title, "gru", inputs, gru, built_in=built_in, kind=KIND, constants=(1, 2, 3), is_traceable=False)


def gru_by_gates(x, wz, wr, wn, uz, ur, un):
    h, steps = x.new_zeros(len(x), len(uz)), []
    for xz, xr, xn in zip(*((x @ each).unbind(1) for each in (wz, wr, wn)), strict=True):
        keep, reset = (xz + h @ uz).sigmoid(), (xr + h @ ur).sigmoid()
        steps.append(h := torch.lerp((xn + reset * h @ un).tanh(), h, keep))
    return torch.stack(steps, 1)


def gru_by_gates_nodes(names):
    """ONNX Runtime folds all that is done to the weights."""
    x, *matrices = names
    nodes = [helper.make_node("Constant", [], [f"at{axis}"], value_ints=[axis]) for axis in (0, 1)]
    for name, parts in (("w", matrices[:3]), ("r", matrices[3:])):
        nodes.append(helper.make_node("Concat", parts, [f"{name}_joined"], axis=1))
        nodes.append(helper.make_node("Transpose", [f"{name}_joined"], [f"{name}_turned"]))
        nodes.append(helper.make_node("Unsqueeze", [f"{name}_turned", "at0"], [name]))
    return [
        *nodes,
        helper.make_node("Transpose", [x], ["steps"], perm=[1, 0, 2]),
        helper.make_node("GRU", ["steps", "w", "r"], ["all"], hidden_size=256),
        helper.make_node("Squeeze", ["all", "at1"], ["states"]),
        helper.make_node("Transpose", ["states"], ["y"], perm=[1, 0, 2]),
    ]


def lstm(x, w, r):
    parameters = [each[0].unflatten(0, (4, -1))[[0, 2, 3, 1]].flatten(0, 1) for each in (w, r)]
    start = [x.new_zeros(1, x.shape[1], r.shape[-1])] * 2
    return torch.lstm(x, start, parameters, False, 1, 0.0, False, False, False)[0][:, None]


CASES = [
    Case("GraphConv, 100,000 edges x 64", "graph_conv", graph, graph_conv, kind=KIND),
    Case("Top 8 of 256, 4096 rows", "top_k_routing", separated_logits, top_k_routing, {"k": 8}, outputs=2, kind=KIND),
    Case(
        "GatedDeltaRule, 256 steps of 16 x 128 x 128",
        "gated_delta_rule",
        delta_inputs,
        gated_delta_rule,
        built_in=linear_attention_nodes,
        built_in_outputs=("y", "last"),
        outputs=2,
        kind=KIND,
        is_traceable=False,
    ),
    Case("Sinkhorn, 20 rounds of 4 x 256 x 256", "sinkhorn", lambda _: [randn(4, 256, 256)], sinkhorn, kind=KIND),
    gru_case(1, 256),
    gru_case(8, 128),
    gru_case(32, 256),
    Case(
        "GRU with a matrix a gate, 128 steps of 16 x 256",
        "gru_by_gates",
        lambda _: [randn(16, 128, 256), *(weights(256, 256) for _ in range(6))],
        gru_by_gates,
        built_in=gru_by_gates_nodes,
        kind=KIND,
        constants=tuple(range(1, 7)),
        is_traceable=False,
    ),
    Case(
        "LSTM, 128 steps of 16 x 256",
        "lstm",
        lambda _: [randn(128, 16, 256), weights(1, 1024, 256), weights(1, 1024, 256)],
        lstm,
        built_in=node("LSTM", hidden_size=256),
        kind=KIND,
        constants=(1, 2),
        is_traceable=False,
    ),
]
GROWING = [CASES[0], CASES[2], CASES[5]]
"""Their inputs grow along the edges or the steps."""
