"""Every kind of input and attribute, awkward names, external ops and `replaces`, in torch and in both exporters."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import AttributeProto, helper
from onnx.reference import ReferenceEvaluator
from support import ROOT, SPECS, declared, model_of, opgen_command, run_op, single_node_model, write_specs
from support import run as run_command
from torch_cases import Calling, allow_dynamic_outputs, assert_equal, dims_of, export, plain_session, run

import opgen

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])

AWKWARD = Path(__file__).parent / "awkward"
NAMES = {"name": 3, "inputs": 1, "g": 2, "class_": True, "dtype": 4, "device": "right", "out": [8], "keyset": 16}
EVERY_TYPE = {
    "whole": 2**40,
    "real": 2,
    "flag": False,
    "text": "é",
    "wholes": (3, 4),
    "reals": [],
    "table": [[1, 2, 3], [4, 5, 6]],
    "mask": [True, False],
}
ECHOED = [2**40, 2, 0, 2, 3, 4, 2, 3, 1, 2, 3, 4, 5, 6, 1, 0]


@pytest.fixture(scope="module")
def awkward():
    return opgen.load(AWKWARD)


@pytest.fixture(scope="module")
def everything(awkward):
    def calls(x, y, scale):
        ops = awkward.torch
        return (
            ops.lambda_(x, None, x, outputs=32, **NAMES),
            ops.dict(x, self=2, Any=1),
            ops.echo(scale, **EVERY_TYPE),
            ops.echo(scale),
            *ops.join(None, x, y, x),
            ops.join(scale, [y])[0],
            ops.list(x)[1],
            *ops.tuple(count=2),
        )

    return Calling(calls)


def inputs_and_outputs(count):
    x, y = torch.arange(float(count)), torch.ones(count + 2)
    outputs = (
        -10 * (4 * x + 63),
        2 * x + 1,
        torch.tensor([5, *ECHOED], dtype=torch.float64),
        torch.tensor([5, 1, 0.5, 1, 1, 7, 8, 1, 1, 9, 1], dtype=torch.float64),
        torch.cat([x, y, x]),
        torch.tensor(3),
        5 * y,
        x + 2,
        torch.tensor([0, 1]),
        torch.tensor([False, True]),
    )
    return [x, y, torch.tensor(5.0)], outputs


@allow_dynamic_outputs
def test_eager_and_compiled(everything):
    inputs, expected = inputs_and_outputs(3)
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(everything(inputs), expected)
    torch.testing.assert_close(compiled(inputs), expected)
    inputs[0].requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        found = everything([inputs[0], inputs[1].bfloat16(), inputs[2]])
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found[0].sum(), inputs[0])[0], torch.full([3], -40.0))


@both_exporters
def test_export(awkward, everything, tmp_path, dynamo):
    path = tmp_path / "model.onnx"
    model = export(awkward, everything, inputs_and_outputs(3)[0], path, dynamo, [{0: "a"}, {0: "b"}, {}])
    assert ("test.awkward", 3) in {(each.domain, each.version) for each in model.opset_import}
    inputs, expected = inputs_and_outputs(6)
    assert_equal(run(awkward.session(path), inputs), expected)
    assert not any(isinstance(size, int) for output in model.graph.output[2:5] for size in dims_of(output))


@both_exporters
def test_plain_export_imports_the_domain_at_its_version(awkward, tmp_path, dynamo):
    module, inputs = Calling(awkward.torch.lambda_), [torch.ones(2) * k for k in (1, 2, 3)]
    awkward.torch.register_symbolics()
    try:
        torch.onnx.export(module, (inputs,), tmp_path / "model.onnx", dynamo=dynamo, verbose=False)
    finally:
        awkward.torch.unregister_symbolics()
    imports = {each.domain: each.version for each in onnx.load(tmp_path / "model.onnx").opset_import}
    assert imports["test.awkward"] == 3 and "test.elsewhere" not in imports
    assert_equal(run(awkward.session(tmp_path / "model.onnx"), inputs), torch.full([2], 7.0))


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_a_tensor_attribute_may_be_an_array(awkward, convert):
    attributes = {**EVERY_TYPE, "table": convert(EVERY_TYPE["table"]), "mask": convert(EVERY_TYPE["mask"])}
    assert awkward.torch.echo(torch.tensor(5.0), **attributes).tolist() == [5, *ECHOED]


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize(
    "attribute",
    [{"table": [[1], [2, 3]]}, {"table": "text"}, {"mask": [2]}, {"wholes": [0.5]}, {"wholes": 1}, {"text": 1}],
)
def test_a_faulty_attribute_is_named(awkward, attribute, needs_gradient):
    with pytest.raises(RuntimeError, match=f"Echo: attribute '{next(iter(attribute))}' must have type"):
        awkward.torch.echo(torch.tensor(5.0, requires_grad=needs_gradient), **attribute)


def test_a_variadic_needs_one_tensor(awkward):
    with pytest.raises(RuntimeError, match="Join: input 'parts.*' is required"):
        awkward.torch.join(None)


def test_awkward_names_in_nodes_and_numpy(awkward):
    x = np.arange(3, dtype=np.float32)
    attributes = {**NAMES, "outputs": 32}
    model, feed = single_node_model(awkward, "lambda_", [x, None, x], **attributes)
    assert {each.name for each in model.graph.node[0].attribute} == {*attributes, "class"} - {"class_"}
    for found in (
        awkward.reference.lambda_(x, None, x, **attributes),
        awkward.session(model).run(None, feed)[0],
        plain_session(awkward.portable(model)).run(None, feed)[0],
        ReferenceEvaluator(model, new_ops=awkward.reference.evaluators()).run(None, feed)[0],
    ):
        np.testing.assert_array_equal(found, -10 * (4 * x + 63))
    model, feed = single_node_model(awkward, "dict", [x], self=2, domain=0)
    np.testing.assert_array_equal(
        ReferenceEvaluator(model, new_ops=awkward.reference.evaluators()).run(None, feed), [2 * x]
    )
    assert run_op(awkward, "echo", np.float32(5), **EVERY_TYPE).tolist() == [5, *ECHOED]


def test_portable_with_an_output_left_out_in_the_middle(awkward):
    x, y = (declared(name, "float32", [2]) for name in "xy")
    model = awkward.portable(model_of(awkward, [awkward.nodes.list(["x"], [None, "y"])], [x], [y]))
    onnx.checker.check_model(model, full_check=True)
    for session in (plain_session(model), awkward.session(model)):
        assert_equal(run(session, [torch.ones(2)]), torch.full([2], 3.0))


def test_the_discarded_branch_has_no_gradient(awkward):
    x = torch.tensor([-1, 0, 2], dtype=torch.float64, requires_grad=True)
    expected = torch.tensor([0, 0, 1 + np.log(2)])
    compiled = torch.compile(awkward.torch.entropy, fullgraph=True, backend="aot_eager")
    for function in (awkward.torch.entropy, compiled):
        torch.testing.assert_close(torch.autograd.grad(function(x).sum(), x)[0], expected)
    (first,) = torch.autograd.grad(awkward.torch.entropy(x).sum(), x, create_graph=True)
    torch.testing.assert_close(first, expected)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [0, 0, 0.5]


def test_gradients_of_reductions_and_scans(awkward):
    x = torch.tensor([[0, 2, 3], [4, 0, 0], [-1, 5, 2]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(awkward.torch.folds, x)


@both_exporters
def test_replacing_leaves_other_overloads_to_torch(awkward, tmp_path, dynamo):
    def calls(x, low):
        return torch.clamp_min(x, low), torch.clamp_min(x, 1.0), F.hardshrink(x), F.hardshrink(x, 1.5)

    inputs = [torch.arange(-3.0, 3), torch.linspace(2, -2, 6)]
    model = export(awkward, Calling(calls), inputs, tmp_path / "model.onnx", dynamo)
    assert [node.op_type for node in model.graph.node if node.domain] == ["Floor", "Shrink", "Shrink"]
    assert_equal(run(awkward.session(model), inputs), calls(*inputs))
    with pytest.warns(UserWarning, match="Shrink: input 'x' must be float32, but is float64"):
        model = export(awkward, Calling(F.hardshrink), [inputs[0].double()], tmp_path / "model.onnx", dynamo)
    assert_equal(run(plain_session(model), [inputs[0].double()]), F.hardshrink(inputs[0].double()))


@both_exporters
def test_external_ops_export(awkward, tmp_path, dynamo):
    inputs, path = [torch.linspace(-2, 2, 12).reshape(3, 4), torch.ones(4)], tmp_path / "model.onnx"
    model = export(awkward, Calling(awkward.torch.fast_gelu), inputs, path, dynamo, [{0: "b"}, {}])
    (found,) = run(plain_session(awkward.portable(model)), [inputs[0][:2], inputs[1]])
    torch.testing.assert_close(torch.tensor(found), F.gelu(inputs[0][:2] + 1, approximate="tanh"))

    labels = ["it's", "", "é"]
    model = export(awkward, Calling(lambda x: awkward.torch.lookup(x, labels=labels)), inputs[1:], path, dynamo)
    assert {each.name: (each.type, helper.get_attribute_value(each)) for each in model.graph.node[0].attribute} == {
        "labels": (AttributeProto.STRINGS, [label.encode() for label in labels]),
        "weights": (AttributeProto.FLOATS, []),
    }
    assert ("test.elsewhere", 2) in {(each.domain, each.version) for each in model.opset_import}
    rows, columns = dims_of(model.graph.output[0])
    assert rows == 4 and isinstance(columns, str)


def test_an_external_op_says_why_it_cannot_run(awkward):
    with pytest.raises(RuntimeError, match="FastGelu is external: .* com.microsoft::FastGelu, so it cannot run"):
        awkward.torch.fast_gelu(torch.ones(2))


def hiding_builtins(folder):
    rest = "inputs: {x: float32}\nattributes: {mode: string}\noutputs: {y: float32}\ncompute: y = x\n"
    return write_specs(folder, "hiding", "---\n".join(f"name: {name}\n{rest}" for name in ("Float", "Str", "Type")))


@pytest.mark.slow
def test_generated_python_passes_ruff_and_mypy(tmp_path):
    packages = []
    for specs in (SPECS, AWKWARD, hiding_builtins(tmp_path / "hiding")):
        output = tmp_path / specs.name / "generated"
        assert opgen_command("generate", specs, "-o", output).returncode == 0
        packages += (output / "python").iterdir()
    settings = ROOT / "pyproject.toml"
    # `_runtime` is a copy of source that is checked where it is written. mypy's cache spares it from reading torch.
    for command in (
        ["ruff", "check", "--no-cache", "--config", settings, "--ignore", "E501,E741,B008", "--exclude", "_runtime"],
        ["mypy", "--strict", "--exclude=_runtime", "--follow-imports=silent", "--cache-dir", ROOT / ".mypy_cache"],
    ):
        result = run_command([sys.executable, "-m", *command, *packages], cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
