"""Eager calls: dtypes, autocast, in-place forms and faulty arguments."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import run_op
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_dtypes_and_their_gradients(ops, dtype):
    x, weight = (torch.randn(shape).to(dtype).requires_grad_() for shape in [(37, 5), (37,)])
    found = ops.torch.rms_norm(x.T, weight, epsilon=0.5)
    expected = F.rms_norm(x.T.double(), (37,), weight.double(), 0.5)
    torch.testing.assert_close(found, expected.to(dtype))
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), [x, weight]) for y in (found, expected)))


@pytest.mark.parametrize("threads", [1, 2])
def test_large_call_on_torchs_threads(ops, threads):
    x, before = torch.randn(512, 1024), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        torch.testing.assert_close(ops.torch.gelu(x), F.gelu(x))
    finally:
        torch.set_num_threads(before)


def test_a_lazily_negated_view_is_resolved(ops):
    x = torch.randn(1, dtype=torch.complex64).conj().imag
    assert x.is_neg()
    torch.testing.assert_close(ops.torch.gelu(x), F.gelu(x))


def test_modes_and_transforms_see_the_op(ops):
    seen, x = [], torch.randn(3, 4)

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function.name())
            return function(*args, **kwargs)

    with Recorder():
        ops.torch.gelu(x)
    assert seen == ["opgen_ops::gelu"]
    with torch.profiler.profile() as profile:
        ops.torch.gelu(x)
    assert "opgen_ops::gelu" in {event.name for event in profile.events()}
    assert "opgen_ops.gelu" in torch.fx.symbolic_trace(lambda x: ops.torch.gelu(x)).code
    torch.testing.assert_close(torch.vmap(ops.torch.gelu)(x), F.gelu(x))
    assert ops.torch.swi_glu(x.to("meta")).shape == (3, 2)
    with torch.inference_mode():
        torch.testing.assert_close(ops.torch.gelu(x + 0), F.gelu(x))


def test_attributes_that_look_alike_do_not_share_a_kernel(ops):
    x = torch.randn(2, 4)
    for epsilon in (np.int32(1065353216), np.float32(1), torch.tensor(1.00001), torch.tensor(1.00002), 1, 2.0):
        expected = ops.torch.rms_norm(x.clone().requires_grad_(), x[0], epsilon=float(epsilon))
        assert torch.equal(ops.torch.rms_norm(x, x[0], epsilon=epsilon), expected)
    ops.torch.pairwise_distance(x, x, p=1)
    with pytest.raises(RuntimeError, match="attribute 'p' must have type int, but got float"):
        ops.torch.pairwise_distance(x, x, p=1.0)


def test_a_forward_mode_derivative_is_refused_not_dropped(ops):
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="gelu has no forward-mode derivative"):
        ops.torch.gelu(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_distances_of_a_set_to_itself_have_the_gradient_of_cdist(ops):
    points, upstream = torch.randn(6, 3, dtype=torch.float64, requires_grad=True), torch.randn(6, 6).double()
    for p in (1, 2):
        found, expected = ops.torch.pairwise_distance(points, points, p=p), torch.cdist(points, points, p=p)
        torch.testing.assert_close(*(torch.autograd.grad(y, points, upstream) for y in (found, expected)))


def test_a_gradient_penalty_on_equal_rows_is_finite(ops):
    def penalty(points):
        distances = ops.torch.pairwise_distance(points, points)
        return torch.autograd.grad(distances.sum(), points, create_graph=True)[0].square().sum()

    assert torch.autograd.gradcheck(penalty, torch.randn(4, 3, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("create_graph", [False, True])
def test_attention_ignores_the_rest_of_a_cache_and_a_query_that_sees_nothing(ops, create_graph):
    q, k, v = (torch.randn(2, heads, length, 5) for heads, length in [(4, 3), (2, 9), (2, 9)])
    k[0, :, 4:] = v[0, :, 4:] = torch.nan
    mask, lengths = torch.zeros(2, 1, 3, 9), torch.tensor([4, 9])
    mask[1, 0, 1] = -torch.inf
    inputs = [each.requires_grad_() for each in (q, k, v)]
    y = ops.torch.grouped_attention(*inputs, mask, lengths, causal=True)
    rows = [
        torch.nn.functional.scaled_dot_product_attention(
            q[row], k[row, :, :n], v[row, :, :n], (mask[row, ..., :n] == 0).tril(n - 3), enable_gqa=True
        )
        for row, n in enumerate(lengths.tolist())
    ]
    torch.testing.assert_close(y, torch.stack(rows))
    upstream = torch.randn_like(y)
    found = torch.autograd.grad(y, inputs, upstream, create_graph=create_graph)
    torch.testing.assert_close(found, torch.autograd.grad(torch.stack(rows), inputs, upstream))
    assert not y[1, :, 1].any() and not found[0][1, :, 1].any()
    if create_graph:
        assert all(each.isfinite().all() for each in torch.autograd.grad(found[0].square().sum(), inputs))


def test_a_sure_prediction_has_a_loss_of_exactly_zero(ops):
    weight, target = torch.randn(300, 129), torch.randint(300, (70,))
    assert not ops.torch.linear_cross_entropy(weight[target] * 3, weight, target).any()


def test_the_gradient_of_a_product_never_holds_all_its_terms(ops):
    x, weight = torch.randn(30, 20, requires_grad=True), torch.randn(40, 20, requires_grad=True)
    target, sizes = torch.randint(40, (30,)), []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    loss = ops.torch.linear_cross_entropy(x, weight, target).sum()
    with Watch():
        found = torch.autograd.grad(loss, (x, weight))
    wanted = torch.nn.functional.cross_entropy(x @ weight.T, target, reduction="sum")
    torch.testing.assert_close(found, torch.autograd.grad(wanted, (x, weight)))
    assert max(sizes) == 30 * 40


@pytest.mark.parametrize(
    ("name", "given", "promoted"),
    [
        ("rms_norm", (torch.bfloat16, torch.float32), torch.float32),
        ("rms_norm", (torch.bfloat16, torch.bfloat16), torch.bfloat16),
        ("rms_norm", (torch.bfloat16, torch.float16), torch.float32),
        ("rms_norm", (torch.float32, torch.float64), torch.float64),
        ("snake", (torch.bfloat16, torch.bfloat16), torch.float32),
    ],
)
def test_autocast_promotes_to_a_dtype_with_a_kernel(ops, name, given, promoted):
    function = getattr(ops.torch, name)
    x, weight = torch.randn(2, 4).to(given[0]), torch.randn(4).to(given[1]).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        y = function(x, weight)
    torch.testing.assert_close(y, function(x.to(promoted), weight.to(promoted)), rtol=0, atol=0)
    assert torch.autograd.grad(y.sum(), weight)[0].dtype == given[1]


def test_in_place_writes_through_a_view_and_keeps_gradients(ops):
    x, weight = torch.randn(3, 4, requires_grad=True), torch.randn(3, requires_grad=True)
    found = x * 1
    column = found[:, 1]
    assert ops.torch.rms_norm_(column, weight, epsilon=0.5) is column
    expected = torch.cat([x[:, :1], F.rms_norm(x[:, 1], (3,), weight, 0.5)[:, None], x[:, 2:]], 1)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), [x, weight]) for y in (found, expected)))
    assert not hasattr(ops.torch, "swi_glu_") and not hasattr(ops.torch, "add_layer_norm_")


def test_in_place_compiles(ops):
    x = torch.randn(3, 4)
    expected = torch.cat([F.gelu(x[:1]), x[1:]])
    torch.compile(lambda x: ops.torch.gelu_(x[0]), fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes"),
    [
        ("rms_norm", [(2, 4), (5,)], {}),
        ("rms_norm", [(2, 4), (1, 4)], {}),
        ("swi_glu", [(2, 5)], {}),
        ("softmax_grad", [(2, 4), (2, 4)], {"axis": 3}),
        ("farthest_point_sampling", [(1, 2, 3)], {"samples": 3}),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_wrong_shapes_raise_the_kernels_words(ops, name, shapes, attributes, device):
    with pytest.raises(Exception) as from_runtime:
        run_op(ops, name, *(np.ones(shape, np.float32) for shape in shapes), **attributes)
    with pytest.raises(RuntimeError) as from_torch:
        getattr(ops.torch, name)(*(torch.ones(shape, device=device) for shape in shapes), **attributes)
    assert str(from_torch.value) in str(from_runtime.value)


X, W = torch.ones(2, 4), torch.ones(4)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("rms_norm", [X.long(), W], {}, "input 'x' must be one of float32, float64, float16, bfloat16, but is int64"),
        ("rms_norm", [X, W.double()], {}, "input 'weight' must be float32, as 'x' is, but is float64"),
        ("rms_norm", [X, None], {}, "input 'weight' is required"),
        ("rms_norm", [X, W.numpy()], {}, "input 'weight' must be a tensor, but is a ndarray"),
        ("rms_norm", [X, W.to("meta")], {}, "one device, but 'x' is on cpu and 'weight' is on meta"),
        ("rms_norm", [X, W], {"epsilon": -1}, "attribute 'epsilon' must be at least 0.*, but got -1"),
        ("rms_norm", [X, W], {"epsilon": "small"}, "attribute 'epsilon' must have type float, but got str"),
        ("gelu", [X], {"approximate": "fast"}, "attribute 'approximate' must be .*tanh.*, but got 'fast'"),
        ("group_norm_silu", [X, W], {"groups": 2.5}, "attribute 'groups' must have type int, but got float"),
        ("group_norm_silu", [X, W], {"groups": None}, "attribute 'groups' .int. is required"),
        ("search_sorted", [W, W], {"right": 2}, "attribute 'right' must be .*, but got 2"),
        ("embedding_bag", [X, torch.tensor([[2]])], {}, "index 2 is outside axis V"),
    ],
)
def test_faulty_calls_name_the_cause(ops, name, inputs, attributes, message):
    with pytest.raises(RuntimeError, match=message):
        getattr(ops.torch, name)(*inputs, **attributes)
