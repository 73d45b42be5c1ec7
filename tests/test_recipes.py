"""Each listing of docs/recipes.md, as a kernel, against torch's own way to say it."""

import re

import pytest
import torch
import torch.nn.functional as F
from support import ROOT, write_specs
from torch_cases import as_tuple

import opgen

LISTINGS = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text(encoding="utf-8"), re.DOTALL)


def interpolate(x, position):
    grid = torch.stack([position / (x.shape[1] - 1) * 2 - 1, torch.zeros_like(position)], -1)
    return F.grid_sample(x[None, :, None], grid[None, None], align_corners=True)[0, :, 0]


def four_bit_linear(x, packed, scale):
    return F.linear(x, torch.stack([packed % 16, packed // 16], -1).flatten(1).to(x.dtype) - 8) * scale


def edge_softmax(score, target):
    return score.masked_fill(target[:, None] != target, -torch.inf).softmax(1).diagonal()


def powers_of(factor, count):
    steps = torch.arange(count, dtype=torch.float64)
    return (factor ** (steps[:, None] - steps)).tril()


def gru(x, w, u):
    layer = torch.nn.GRU(w.shape[1], u.shape[1], bias=False, dtype=x.dtype)
    return torch.func.functional_call(layer, {"weight_ih_l0": w, "weight_hh_l0": u}, x)[0]


def fake_quantize(x):
    steps = x.detach().abs().amax(1).float() / 127
    return torch.fake_quantize_per_channel_affine(x.float(), steps, torch.zeros(len(x)).int(), 0, -128, 127).double()


RANDOM = torch.Generator().manual_seed(0)
# The inputs, as shapes or tensors, and the oracle.
RECIPES = {
    "linear_gelu": ([(2, 9, 37), (70, 37), (70,)], lambda *given: F.gelu(F.linear(*given))),
    "causal_attention": (
        [(2, 70, 16), (2, 70, 16), (2, 70, 9)],
        lambda *given: F.scaled_dot_product_attention(*given, is_causal=True),
    ),
    "group_norm": ([(2, 6, 19)], lambda x: F.group_norm(x, 2)),
    "depthwise_conv": ([(3, 9, 21), (3, 3, 5)], lambda x, w: F.conv2d(x, w[:, None], padding="same", groups=3)),
    "interpolate": ([(3, 4), (23,)], interpolate),
    "four_bit_linear": ([(2, 38), torch.randint(256, (5, 19), generator=RANDOM).byte(), (5,)], four_bit_linear),
    "top_k": ([(4, 37)], lambda x: tuple(x.topk(3))),
    "edge_softmax": ([(23,), torch.randint(3, (23,), generator=RANDOM)], edge_softmax),
    "moving_average": ([(9, 21)], lambda x: powers_of(0.75, 9) @ x / 4),
    "gru": ([(5, 3, 7), (57, 7), (57, 19)], gru),
    "discounted_return": ([(3, 21)], lambda reward: reward @ powers_of(0.9, 21)),
    "leading_eigenvector": ([(19, 19)], lambda a: F.normalize(a.matrix_power(5).sum(1), dim=0)),
    "fake_quantize": ([(3, 37)], fake_quantize),
}


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    return opgen.load(
        write_specs(tmp_path_factory.mktemp("recipes"), "doc_recipes", "---\n".join(LISTINGS)), isa="native"
    )


def test_every_listing_has_an_oracle(recipes):
    assert {op.function_name for op in recipes._PACKAGE.ops} == set(RECIPES)


@pytest.mark.parametrize("name", RECIPES)
def test_values_and_gradients_agree_with_torch(recipes, name):
    torch.manual_seed(0)
    given, oracle = RECIPES[name]
    inputs = [torch.randn(each, requires_grad=True) if isinstance(each, tuple) else each for each in given]
    leaves = [each for each in inputs if each.requires_grad]
    found = as_tuple(getattr(recipes.torch, name)(*inputs))
    wanted = as_tuple(oracle(*(each.double() if each.requires_grad else each for each in inputs)))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4, check_dtype=False)
    upstream = torch.randn_like(found[0])
    found, wanted = (torch.autograd.grad((each[0] * upstream).sum(), leaves) for each in (found, wanted))
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)
