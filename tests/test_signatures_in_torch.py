"""The same signatures in torch, and through both exporters to a plain session."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from signature_cases import load, plain_session

from opgen.runtime.python.model.dtypes import name_of_dtype
from opgen.verify.raw_values import from_value, to_value
from opgen.verify.subject import _from_torch

both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "script"])
pytestmark = pytest.mark.filterwarnings("error:a call of", "ignore::DeprecationWarning", "ignore::FutureWarning")
X, ONE = torch.tensor([[1, -300, 9.4], [2, 500, -3], [4, 5, 6]]), torch.tensor(1.0)


@pytest.fixture(scope="module")
def ops():
    return load()


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def exported(ops, tmp_path):
    """Checks the exported model against the function, and gives its custom nodes' names."""

    def check(function, x, dynamo, other=None):
        """With `other`, the sizes are dynamic, and the model is run on that."""
        path, options = tmp_path / "model.onnx", {"input_names": ["x"], "opset_version": 20}
        if other is not None and dynamo:
            options["dynamic_shapes"] = [dict.fromkeys(range(x.ndim), torch.export.Dim.DYNAMIC)]
        elif other is not None:
            options["dynamic_axes"] = {"x": {axis: f"size{axis}" for axis in range(x.ndim)}}
        ops.torch.export(Calling(function).eval(), x, path, dynamo=dynamo, **options)
        x = x if other is None else other
        got = plain_session(ops, path).run_with_ort_values(None, {"x": to_value(_from_torch(x))})
        wanted = torch.utils._pytree.tree_leaves(function(x))
        for value, tensor in zip(got, wanted, strict=True):
            tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
            assert name_of_dtype(from_value(value).dtype) == name_of_dtype(tensor.dtype)
            np.testing.assert_allclose(from_value(value).astype(float), tensor.double(), rtol=1e-5, atol=1e-4)
        return [node.op_type for node in onnx.load(path).graph.node if node.domain]

    return check


def test_a_torch_dtype_chooses_the_result(ops):
    assert ops.torch.quantize(X, ONE)[1][0].tolist() == [1, -128, 9]
    for to in (torch.uint8, np.uint8, "uint8", onnx.TensorProto.UINT8):
        assert ops.torch.quantize(X, ONE, to=to)[1].dtype == torch.uint8
    y = torch.ops.signature_ops.quantize(X, ONE, torch.float8_e4m3fn)[1]
    assert (y.dtype, y[1].float().tolist()) == (torch.float8_e4m3fn, [2, 448, -3])


@pytest.mark.parametrize(("to", "message"), [(torch.int16, "must be one of int8"), ("int4", "torch has no tensors")])
def test_another_dtype_is_refused(ops, to, message):
    with pytest.raises(Exception, match=f"Quantize: attribute 'to' .*{message}"):
        ops.torch.quantize(X, ONE, to=to)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: torch.compile(f, backend="aot_eager", fullgraph=True)])
def test_the_gradient_follows_a_chosen_dtype(ops, wrap):
    x = torch.tensor([1.06, 3.3], requires_grad=True)
    wrap(lambda x: ops.torch.round_through(x, like=torch.float8_e4m3fn))(x).sum().backward()
    torch.testing.assert_close(x.grad, x.detach() + torch.tensor([1, 3.25]))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: torch.compile(f, backend="aot_eager", fullgraph=True)])
def test_parts_are_a_list_and_have_a_named_gradient(ops, wrap):
    x = X.clone().requires_grad_()
    lengths, parts = wrap(lambda x: ops.torch.split_rows(x, pieces=2))(x)
    assert (lengths.tolist(), [each.tolist() for each in parts]) == ([1, 2], [X[:1].tolist(), X[1:].tolist()])
    (parts[0].sum() + 2 * parts[1].sum()).backward()
    assert x.grad[:, 0].tolist() == [1, 2, 2]


def test_torch_func_differentiates_parts(ops):
    assert torch.func.grad(lambda x: 3 * ops.torch.split_rows(x)[1][1].sum())(X)[:, 0].tolist() == [0, 3, 3]


def test_a_variadic_output_is_the_gradient_of_a_variadic_input(ops):
    def loss(x):
        return ops.torch.add_all(x, X[0], 2 * x, count=3).sum()

    x = X[1].clone().requires_grad_()
    assert torch.autograd.grad(loss(x), x)[0].tolist() == torch.func.grad(loss)(X[1]).tolist() == [3, 3, 3]
    with pytest.raises(Exception, match="AddAll: 'xs' has 3 tensors, but AddAllGrad gives 2 gradients"):
        ops.torch.add_all(x, x, x).sum().backward()


def test_an_op_whose_node_decides_has_no_torch_form(ops):
    assert not hasattr(ops.torch, "deal")
    assert not hasattr(ops.torch, "linear_of_int4")


def test_state_is_kept_for_each_set_of_values(ops):
    ids = torch.tensor([1, 0])
    made = ops.torch.look_up(ids)[1][0]
    spellings = [{"words": ["é", "b"]}, {"words": ("é", "b"), "missing": np.int64(-1)}] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda given: ops.torch.look_up(ids, **given), spellings))
    assert {(*lengths.tolist(), int(tables[0])) for lengths, tables in results} == {(1, 2, int(made) + 1)}
    with pytest.raises(Exception, match="LookUp: there are no words"):
        ops.torch.look_up(ids, words=[])
    with pytest.raises(Exception, match="LookUp: attribute 'words' has a NUL"):
        ops.torch.look_up(ids, words=["a\0b"])


@both_exporters
def test_chosen_and_narrow_dtypes_export(ops, exported, dynamo):
    def function(x):
        narrow = ops.torch.quantize(x, ONE, to=torch.float8_e5m2)[1]
        return (
            narrow,
            ops.torch.quantize(x, ONE, to=torch.uint8),
            ops.torch.scale_float8(ops.torch.to_float8(x[0], to=torch.float8_e4m3fn)[1]),
        )

    assert sorted(exported(function, X, dynamo, X[:2, :2])) == ["Quantize", "Quantize", "ScaleFloat8", "ToFloat8"]


@both_exporters
def test_parts_export(ops, exported, dynamo):
    def function(x):
        lengths, (first, second, third) = ops.torch.split_rows(x, pieces=3)
        return lengths, first + 1, third, second, ops.torch.unstack(x)[1]

    assert sorted(exported(function, X, dynamo)) == ["SplitRows", "Unstack"]


@both_exporters
def test_strings_state_and_a_library_export(ops, exported, dynamo):
    def function(x):
        return ops.torch.look_up(x.long(), words=["naïve", ""])[0], ops.torch.checksum(x)

    x = torch.tensor([0, 1, 2], dtype=torch.uint8)
    assert function(x)[1][0] == zlib.crc32(bytes([0, 1, 2]))
    assert sorted(exported(function, x, dynamo)) == ["Checksum", "LookUp"]


@both_exporters
def test_two_overloads_export_as_one_op(exported, dynamo):
    assert exported(lambda x: (torch.remainder(x, 7), torch.remainder(x, x.max())), X, dynamo) == ["Wrap", "Wrap"]


@both_exporters
def test_an_int_may_be_constant_or_come_from_a_size(exported, dynamo):
    def function(x):
        return torch.tril(x, -1), torch.tril(x, x.shape[1] - x.shape[0]), torch.roll(x, (1, x.shape[1] // 2), (0, 1))

    assert exported(function, torch.randn(4, 6), dynamo, torch.randn(5, 9)) == ["Lower", "Lower", "Roll"]


@both_exporters
def test_a_list_of_results_meets_a_variadic_output(exported, dynamo):
    assert exported(lambda x: [each * 2 for each in torch.unbind(x)], X, dynamo) == ["Unstack"]


def test_complex_tensors_have_a_last_axis_of_two(exported):
    def function(x):
        spectrum = torch.fft.rfftn(x, dim=[1])
        return spectrum, torch.angle(spectrum[:, 1:-1])

    assert exported(function, torch.randn(3, 8), True, torch.randn(2, 11)) == ["Spectrum", "Angle"]


def test_a_call_that_does_not_fit_keeps_torchs_translation(exported):
    with pytest.warns(UserWarning, match="aten::fft_rfftn keeps torch's own translation.*`norm`"):
        assert exported(lambda x: torch.fft.rfftn(x, dim=[1], norm="ortho"), torch.randn(3, 8), True) == []
